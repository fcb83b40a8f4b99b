/*
 * All that braid asks of a GPU's driver. Any thread may call, with no context of the driver's, and
 * is left as it was found. No call waits for the application's kernels, unless it says so.
 */
#ifndef BRAID_GPU_VENDOR_H
#define BRAID_GPU_VENDOR_H

#include "base/common.h"

#define BRAID_BUS_ID_SIZE 16

struct braid_allocation {
	uintptr_t start;
	size_t size;
	uint64_t id;   /* never 0, and never used again in this process */
	void *context; /* the driver's, or NULL if the memory belongs to the whole GPU */
	int gpu;
	bool is_shareable; /* with a NIC or a process: it never moves, and its id covers all of it
			    */
	bool is_ordered;   /* see `order` */
};

/* What another process needs to map an allocation. */
struct braid_ipc_handle {
	uint8_t bytes[64];
};

/* Pinned memory of the host, and the end of the last copy that used it. */
struct braid_bounce {
	char *bytes;
	size_t size;
	void *event;
};

struct braid_gpu_facts {
	char name[96], bus_id[BRAID_BUS_ID_SIZE];
	bool has_dmabuf, has_peer_memory; /* the ways in which it lets a NIC reach it */
};

/* The means to copy within one of the driver's contexts. */
struct braid_copier;

struct braid_vendor {
	/*
	 * The other calls may follow once this has succeeded. Only with `may_start` does it load
	 * and start a driver that the process does not have.
	 */
	bool (*attach)(bool may_start);
	/* False past the last. */
	bool (*describe)(int gpu, struct braid_gpu_facts *facts);

	/* False for the host's memory, pinned or not. */
	bool (*find)(const void *address, struct braid_allocation *allocation);
	/*
	 * Makes the application's synchronous copies finish before they return. It waits for those
	 * that have returned early, and so for the kernels before them.
	 */
	void (*order)(const struct braid_allocation *allocation);
	/* The next two are for a shareable one. This gives a descriptor for whole pages, or -1. */
	int (*export_dmabuf)(const struct braid_allocation *allocation, void *start, size_t size);
	bool (*export_handle)(const struct braid_allocation *allocation,
			      struct braid_ipc_handle *handle);

	struct braid_copier *(*open_copier)(const struct braid_allocation *allocation);
	/* Whether the application has reset its context. All that it had made has then gone. */
	bool (*is_lost)(const struct braid_copier *copier);
	/* Pins its bytes, which are the caller's, and gives it an event. */
	bool (*open_bounce)(struct braid_copier *copier, struct braid_bounce *bounce);
	/* NULL if it cannot be mapped. */
	void *(*open_handle)(struct braid_copier *copier, const struct braid_ipc_handle *handle);
	/* These three may wait for kernels. The first also takes a copier that is lost. */
	void (*close_copier)(struct braid_copier *copier);
	void (*close_bounce)(struct braid_copier *copier, struct braid_bounce *bounce);
	void (*close_handle)(struct braid_copier *copier, void *mapped);

	/* Without a bounce it returns when the next kernel would see the result. */
	bool (*copy)(struct braid_copier *copier, void *to, const void *from, size_t size,
		     struct braid_bounce *bounce);
	/* The same for the copies that named this bounce. */
	bool (*await)(struct braid_copier *copier, struct braid_bounce *bounce);
};

extern const struct braid_vendor braid_cuda;

/* The first that attaches, or NULL. */
const struct braid_vendor *braid_find_vendor(bool may_start);

#endif
