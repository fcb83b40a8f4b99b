#include "memory/pinning.h"

#include <stdlib.h>

#include "gpu/staging.h"

enum state {
	PENDING,
	READY,
	ABANDONED /* while it was pending, so its chore must undo it */
};

struct braid_pinning {
	struct braid_chore chore;
	const struct braid_pinner *pinner;
	struct braid_cache *cache; /* an abandoned one may outlive its pinner */
	_Atomic enum state state;
	int access;
	unsigned nics, count;
	const void *descriptor;
	struct braid_gpus *gpus; /* NULL for the host's memory */
	const struct braid_allocation *allocation;
	struct iovec runs[BRAID_IOV_LIMIT];
	struct braid_cache_entry *entries[BRAID_IOV_LIMIT]; /* NULL where memory was short */
};

static void undo(struct braid_chore *chore)
{
	struct braid_pinning *pinning = container_of(chore, struct braid_pinning, chore);

	for (unsigned i = 0; i < pinning->count; i++)
		if (pinning->entries[i])
			braid_cache_release(pinning->entries[i]);
	free(pinning);
}

static struct braid_cache_entry *acquire(const struct braid_pinning *pinning, struct iovec run)
{
	struct braid_allocation allocation;

	if (likely(!pinning->gpus))
		return braid_cache_acquire(pinning->cache, run, pinning->access,
					   pinning->descriptor);
	if (!braid_gpus_find_shareable(pinning->gpus, run, &allocation))
		return NULL;
	return braid_cache_acquire_on_gpu(pinning->cache, pinning->gpus, run, pinning->access,
					  &allocation);
}

static void pin(struct braid_chore *chore)
{
	struct braid_pinning *pinning = container_of(chore, struct braid_pinning, chore);

	for (unsigned i = 0; i < pinning->count && pinning->state == PENDING; i++) {
		struct braid_cache_entry **entry = &pinning->entries[i];

		if (!*entry)
			*entry = acquire(pinning, pinning->runs[i]);
		for (unsigned nics = pinning->nics; nics && *entry; nics &= nics - 1)
			braid_cache_entry_on(*entry, &pinning->cache->nics[__builtin_ctz(nics)]);
	}
	if (atomic_exchange(&pinning->state, READY) == ABANDONED)
		undo(chore);
}

static struct braid_pinning *create(const struct braid_pinner *pinner, unsigned nics)
{
	struct braid_pinning *pinning = malloc(sizeof(*pinning));

	if (pinning)
		*pinning = (struct braid_pinning){
			.chore.run = pin, .pinner = pinner, .cache = pinner->cache, .nics = nics};
	return pinning;
}

unsigned braid_pinning_prefer(const struct braid_pinning *pinning, unsigned nics)
{
	return likely(!pinning->gpus)
		       ? nics
		       : braid_gpus_nearest_nics(pinning->gpus, pinning->allocation, nics);
}

static BRAID_SLOW void place_on_gpu(struct braid_pinning *pinning, struct braid_gpus *gpus,
				    const struct braid_allocation *allocation)
{
	pinning->gpus = gpus;
	pinning->allocation = allocation;
	pinning->nics = braid_pinning_prefer(pinning, pinning->nics);
}

struct braid_pinning *braid_pin(const struct braid_pinner *pinner,
				const struct braid_buffer *buffer, size_t length, int access,
				unsigned nics)
{
	struct braid_pinning *pinning = create(pinner, nics);

	if (!pinning)
		return NULL;
	pinning->count = braid_buffer_runs(buffer, 0, length, pinning->runs);
	pinning->access = access;
	pinning->descriptor = buffer->descriptor;
	if (unlikely(buffer->memory != BRAID_HOST_MEMORY))
		place_on_gpu(pinning, buffer->gpus, braid_direct_allocation(buffer));
	braid_do_chore(pinner->attention, &pinning->chore);
	return pinning;
}

struct braid_pinning *braid_pin_mr(const struct braid_pinner *pinner, struct braid_cache_entry *mr,
				   unsigned nics)
{
	struct braid_pinning *pinning = create(pinner, nics);

	if (!pinning)
		return NULL;
	mr->users++;
	pinning->count = 1;
	pinning->runs[0] = mr->region.range;
	pinning->entries[0] = mr;
	if (mr->region.gpus)
		place_on_gpu(pinning, mr->region.gpus, &mr->region.allocation);
	braid_do_chore(pinner->attention, &pinning->chore);
	return pinning;
}

bool braid_pinning_cover(struct braid_pinning *pinning, unsigned nics)
{
	if (pinning->state == READY && nics & ~pinning->nics) {
		pinning->nics |= nics;
		pinning->state = PENDING;
		braid_do_chore(pinning->pinner->attention, &pinning->chore);
	}
	return pinning->state == READY;
}

struct ibv_mr *braid_pinning_on(const struct braid_pinning *pinning, size_t offset,
				const struct braid_nic *nic)
{
	unsigned run = 0;

	BRAID_ASSERT(pinning->state == READY);
	for (; offset >= pinning->runs[run].iov_len; run++)
		offset -= pinning->runs[run].iov_len;

	const struct braid_cache_entry *entry = pinning->entries[run];
	return entry && pinning->nics >> nic->index & 1 ? entry->region.registrations[nic->index]
							: NULL;
}

void braid_unpin(struct braid_pinning *pinning)
{
	if (!pinning || atomic_exchange(&pinning->state, ABANDONED) == PENDING)
		return;
	pinning->chore.run = undo;
	braid_do_chore(pinning->pinner->attention, &pinning->chore);
}
