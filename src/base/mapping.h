/* Memory that other processes of this user, on this node, can map too. It has no name to leak. */
#ifndef BRAID_BASE_MAPPING_H
#define BRAID_BASE_MAPPING_H

#include "base/common.h"

/* Where another process finds it. `process` is 0 if none can. */
struct braid_mapping_ticket {
	uint64_t node, device, inode;
	int32_t process, file;
};

/* Zeroed pages. Without a descriptor to spare they are private. NULL if memory is short. */
void *braid_mapping_create(size_t size, bool is_wanted_by_others,
			   struct braid_mapping_ticket *ticket);
/* NULL if it is on another node, or out of this process's reach. */
void *braid_mapping_join(const struct braid_mapping_ticket *ticket, size_t size);
/* For its creator, once the others have joined. */
void braid_mapping_withdraw(const struct braid_mapping_ticket *ticket);
void braid_mapping_leave(void *memory, size_t size);

#endif
