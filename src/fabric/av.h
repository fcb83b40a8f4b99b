/* Between the files of the address vector. */
#ifndef BRAID_FABRIC_AV_H
#define BRAID_FABRIC_AV_H

#include "fabric/objects.h"

/* Call these three with the lock. */
int braid_av_store(struct braid_av *av, const struct braid_address *address, fi_addr_t *index);
bool braid_av_read(const struct braid_av *av, fi_addr_t index, struct braid_record *record);
/* Makes a new entry known to the endpoints that report sources. */
int braid_av_announce(struct braid_av *av, fi_addr_t index);

int braid_av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *results,
		    uint64_t flags, void *context);
int braid_av_insert_named(struct fid_av *fid, const char *node, const char *service,
			  fi_addr_t *result, uint64_t flags, void *context);
int braid_av_insert_range(struct fid_av *fid, const char *node, size_t node_count,
			  const char *service, size_t service_count, fi_addr_t *results,
			  uint64_t flags, void *context);

#endif
