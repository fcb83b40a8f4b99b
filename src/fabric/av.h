/* Address vectors. */
#ifndef BRAID_FABRIC_AV_H
#define BRAID_FABRIC_AV_H

#include "fabric/endpoint.h"

/* Finds entries by their peer, for FI_SOURCE. It has no slots until an endpoint needs that. */
struct braid_av_index {
	uint32_t
		*slots; /* an entry's number plus 1; stale ones stay until the table is made anew */
	size_t capacity, used;
};

struct braid_av {
	struct fid_av fid;
	struct braid_domain *domain;
	unsigned context_bits; /* at the top of an fi_addr_t, which choose a receive context */
	bool reports_insertions;
	struct braid_eq *eq;
	/* The domain's mutex guards these two. */
	unsigned users;
	struct braid_list owners;

	/*
	 * To change the rest needs this and the domain's mutex, and to read it either. It is a
	 * leaf.
	 */
	pthread_mutex_t mutex;
	struct braid_address *addresses; /* a removed one starts with 0 */
	size_t count, capacity;
	fi_addr_t lowest_gap; /* the root of the heap of removed entries */
	struct braid_av_index index;
};

bool braid_av_read(const struct braid_av *av, fi_addr_t index, struct braid_contact *contact);
/* Call these four with the domain's mutex. */
int braid_av_store(struct braid_av *av, const struct braid_address *address, fi_addr_t *index);
/* Makes a new entry known to the endpoints that report sources. */
int braid_av_announce(struct braid_av *av, fi_addr_t index);
/* For FI_SOURCE, a peer must get its name before the application has used that. */
int braid_av_build_index(struct braid_av *av);
int braid_av_name_those_due(struct braid_owner *owner);
/* These two are for the bindings. */
void braid_av_list(const struct braid_bindings *bound,
		   void (*take)(void *argument, const struct braid_address *address),
		   void *argument);
uint64_t braid_av_find_name(const struct braid_bindings *bound, const struct braid_contact *peer,
			    struct braid_address *address);

int braid_av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *results,
		    uint64_t flags, void *context);
int braid_av_insert_named(struct fid_av *fid, const char *node, const char *service,
			  fi_addr_t *result, uint64_t flags, void *context);
int braid_av_insert_range(struct fid_av *fid, const char *node, size_t node_count,
			  const char *service, size_t service_count, fi_addr_t *results,
			  uint64_t flags, void *context);

#endif
