/* Registered memory, and reads and writes of it that check their completions and their bytes. */
#ifndef BRAID_TESTS_PROVIDER_AREA_H
#define BRAID_TESTS_PROVIDER_AREA_H

#include <rdma/fi_rma.h>

#include "tests/provider/support/operation.h"

#define ALL_RIGHTS (FI_REMOTE_READ | FI_REMOTE_WRITE)
/* What every MPI runtime offers. */
#define USUAL_MR_MODE (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

struct area {
	struct buffer buffer;
	struct fid_mr *mr;
	/* How a peer names it. */
	fi_addr_t owner;
	uint64_t base, key;
};

/* Gives later nodes RMA and atomics, with the usual registration mode. */
void ask_for_access(void);
void open_access_pair(void);

/* Blank, between guards. */
struct area area_open(struct node *node, size_t size, uint64_t rights);
/* Over the caller's memory. */
struct area area_over(struct node *node, void *start, size_t size, uint64_t rights);
/* The memory stays, for the test to look at. */
void area_close(struct area *area);
void area_fill(const struct area *area, size_t offset, struct message message);
/* Checks that it holds the message at the offset and is blank elsewhere, and blanks it again. */
void area_check(const struct area *area, size_t offset, struct message message);
/* After this, an access over RC has the keys for RDMA. It needs one right, and leaves it blank. */
void area_warm_up(const struct area *area, uint64_t right);

struct operation *write_start(struct node *node, const struct area *area, size_t offset,
			      struct message message, uint64_t flags);
struct operation *read_start(struct node *node, const struct area *area, size_t offset,
			     struct message message, uint64_t flags);
/* These wait for success and free the operation. `flags` are those its completion must have. */
void access_finish(struct operation *access, uint64_t flags);
void read_finish(struct operation *read);

#endif
