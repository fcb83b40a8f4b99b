/*
 * A pinning holds the registrations of a buffer for one transfer. Making and undoing them are
 * chores, so that they delay no other thread of the worker.
 */
#ifndef BRAID_MEMORY_PINNING_H
#define BRAID_MEMORY_PINNING_H

#include "base/attention.h"
#include "memory/cache.h"

struct braid_pinning;

/* What the pinnings of one endpoint share. It must outlive them. */
struct braid_pinner {
	struct braid_cache *cache;
	struct braid_attention *attention;
};

/*
 * Pins the first `length` bytes of a direct buffer, and registers them with each NIC that it
 * prefers of those with a bit in `nics`. NULL if memory is short.
 */
struct braid_pinning *braid_pin(const struct braid_pinner *pinner,
				const struct braid_buffer *buffer, size_t length, int access,
				unsigned nics);
/* The same for all of an MR. */
struct braid_pinning *braid_pin_mr(const struct braid_pinner *pinner, struct braid_cache_entry *mr,
				   unsigned nics);
/* Of these NICs, all for the host's memory, and for a GPU's the nearest that may reach it. */
unsigned braid_pinning_prefer(const struct braid_pinning *pinning, unsigned nics);
/* Registers it with these NICs too. False until all its registrations have been tried. */
bool braid_pinning_cover(struct braid_pinning *pinning, unsigned nics);
/* The registration that covers the byte at `offset` and the rest of its run, or NULL. */
struct ibv_mr *braid_pinning_on(const struct braid_pinning *pinning, size_t offset,
				const struct braid_nic *nic);
/* Accepts NULL, and one that is not ready. */
void braid_unpin(struct braid_pinning *pinning);

#endif
