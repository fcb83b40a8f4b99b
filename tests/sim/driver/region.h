/* Memory that a rank opens to its peers, beside a copy of what it should hold. */
#ifndef BRAID_SIM_REGION_H
#define BRAID_SIM_REGION_H

#include "tests/sim/driver/buffer.h"
#include "tests/sim/driver/job.h"

#define SIM_ALL_RIGHTS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define SIM_RDMA_MODES (FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR)

struct sim_region {
	struct sim_rank *owner;
	struct fid_mr *mr; /* NULL from the start of its close */
	bool is_closed;
	uint64_t key, base, rights;
	size_t size;
	struct sim_buffer buffer;
	uint8_t *memory, *expected;
	struct sim_queue unsettled; /* accesses that may still touch it */
	struct sim_queue tickets;   /* finished fetches that took one */
};

/* These two act for the calling rank. sim_close closes the regions that are left. */
struct sim_region *sim_open_region(size_t size, uint64_t rights, uint64_t requested_key);
void sim_close_region(struct sim_region *region);

/* Waits until the rank has opened so many. */
struct sim_region *sim_region_of(int rank, size_t index);
bool sim_region_is_idle(const struct sim_region *region, size_t offset, size_t size);

/* Between the driver's files. */
void sim_region_check(const struct sim_region *region, size_t offset, size_t size);
/* Changes the bytes, as the application may once an access has done with them. */
void sim_region_overwrite(struct sim_region *region, size_t offset, size_t size);
void sim_region_audit(struct sim_region *region);

#endif
