/* Between av.c, which keeps the table, and av_insert.c, which reads what the application gives. */
#ifndef BRAID_FABRIC_AV_H
#define BRAID_FABRIC_AV_H

#include "fabric/objects.h"

/* Call it with the lock. */
int braid_av_store(struct braid_av *av, const struct braid_address *address, fi_addr_t *index);

int braid_av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *results,
		    uint64_t flags, void *context);
int braid_av_insert_named(struct fid_av *fid, const char *node, const char *service,
			  fi_addr_t *result, uint64_t flags, void *context);
int braid_av_insert_range(struct fid_av *fid, const char *node, size_t node_count,
			  const char *service, size_t service_count, fi_addr_t *results,
			  uint64_t flags, void *context);

#endif
