/* Between the files of this module. */
#ifndef BRAID_GPU_INTERNAL_H
#define BRAID_GPU_INTERNAL_H

#include "gpu/gpus.h"

/* A copy of this size takes a few times longer than starting it does. */
#define BRAID_SMALL_BOUNCE_SIZE (256 * BRAID_KIB)
/* The fastest link takes several round trips for this, so it can afford to wait one after each. */
#define BRAID_LARGE_BOUNCE_SIZE (4 * BRAID_MIB)

/* One of the driver's contexts. It lasts as long as `gpus`, even if it is lost. */
struct braid_gpu {
	struct braid_list link;
	struct braid_gpus *gpus;
	void *context;
	int number;
	struct braid_copier *copier;
	atomic_bool is_lost;
	struct braid_bounces {
		struct braid_list spare;
		size_t size, total_size;
	} small, large;
	unsigned measured_nic_count;
	uint8_t distances[BRAID_NIC_MAX];
};

/* gpus.c */
/* NULL if the driver cannot copy for it. */
struct braid_gpu *braid_gpu_of(struct braid_gpus *gpus, const struct braid_allocation *allocation);
bool braid_gpu_is_lost(struct braid_gpu *gpu);
/* A small one if that will do, or if no large one is left. NULL if all are taken. */
struct braid_bounce *braid_bounce_take(struct braid_gpu *gpu, size_t size);
/* No copy may be using it. */
void braid_bounce_give_back(struct braid_gpu *gpu, struct braid_bounce *bounce);

/* sharing.c */
void braid_mappings_close(struct braid_gpus *gpus);

#endif
