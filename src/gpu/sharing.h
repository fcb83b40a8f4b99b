/* Copies from the GPU memory of another process on this node, which is mapped by an IPC handle. */
#ifndef BRAID_GPU_SHARING_H
#define BRAID_GPU_SHARING_H

#include "gpu/gpus.h"

/* An allocation, as its owner describes it on the wire. */
struct braid_gpu_offer {
	uint64_t owner; /* random, for each context */
	uint64_t id, start, size;
	struct braid_ipc_handle handle;
};

/* Both take a buffer on a GPU from braid_buffer_direct. False if the data must go by frames. */
bool braid_gpu_offer(const struct braid_buffer *direct, struct braid_gpu_offer *offer);
/* Copies `size` bytes from `address`, which is the owner's, to `offset`. It waits for the copy. */
bool braid_gpu_pull(const struct braid_buffer *direct, size_t offset,
		    const struct braid_gpu_offer *offer, uint64_t address, size_t size);

/* Lets go of mappings that are idle, or whose memory has been freed. One thread calls it. */
void braid_gpus_tend(struct braid_gpus *gpus, uint64_t now_ns);

#endif
