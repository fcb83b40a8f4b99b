/*
 * An application's key names an area; each NIC has an RDMA key of its own for it. The first access
 * goes by frames, and the target then lends the RDMA keys until the area closes.
 */
#include "ops/state.h"

struct held_key {
	unsigned rails_asked; /* ours, when it last came or was asked for */
	struct braid_key frame;
};

static bool is_counted(const struct braid_bindings *bound)
{
	return braid_counter_of(bound, FI_REMOTE_READ) || braid_counter_of(bound, FI_REMOTE_WRITE);
}

void braid_keys_lend(struct braid_peer *peer, struct braid_area *area)
{
	struct braid_engine *engine = braid_engine_of(peer);
	uintptr_t rails = braid_channel_rdma_rails(&peer->channel);

	if (!rails || !area->allows_rdma || area->rights & ~peer->bound->rights ||
	    is_counted(peer->bound))
		return;

	uintptr_t lent_rails = (uintptr_t)braid_map_get(&peer->lent_keys, area->key);
	if (!(rails & ~lent_rails))
		return;
	braid_map_remove(&peer->lent_keys, area->key);
	if (braid_map_put(&peer->lent_keys, area->key, (void *)rails)) {
		braid_give_up_for_memory(peer);
		return;
	}
	braid_list_enlist(&engine->borrowers, &peer->borrower_link);
	braid_queue_reply(peer, (struct braid_reply){.kind = BRAID_KEY, .ticket = area->key});
}

size_t braid_keys_describe(struct braid_peer *peer, uint64_t key, struct braid_key *frame)
{
	struct braid_area *area = braid_map_get(peer->bound->areas, key);

	if (!area || !area->allows_rdma || !braid_map_get(&peer->lent_keys, key))
		return 0;
	*frame = (struct braid_key){.kind = BRAID_KEY,
				    .may_read = !!(area->rights & FI_REMOTE_READ),
				    .may_write = !!(area->rights & FI_REMOTE_WRITE),
				    .key = key,
				    .base = area->base};
	if (!braid_channel_expose_pool(&peer->channel, area->pool, &frame->source))
		return 0;
	return offsetof(struct braid_key, source) + braid_source_size(&frame->source);
}

void braid_engine_revoke(struct braid_engine *engine, uint64_t key)
{
	braid_list_each (struct braid_peer, peer, &engine->borrowers, borrower_link) {
		if (!braid_map_get(&peer->lent_keys, key))
			continue;
		braid_map_remove(&peer->lent_keys, key);
		braid_queue_reply(peer, (struct braid_reply){.kind = BRAID_REVOKE, .ticket = key});
		braid_pump(peer);
	}
}

/* Without memory for the key, accesses just keep going by frames. */
void braid_keys_take(struct braid_peer *peer, const char *frame, size_t size)
{
	const size_t fixed_size = offsetof(struct braid_key, source);
	struct held_key key = {.rails_asked = braid_channel_rdma_rails(&peer->channel)};
	uint64_t length;

	if (size < fixed_size ||
	    !braid_source_decode(&key.frame.source, frame + fixed_size, size - fixed_size,
				 &length) ||
	    key.frame.source.span_count != 1 || !key.frame.source.rail_count) {
		braid_reject_frame(peer);
		return;
	}
	memcpy(&key.frame, frame, fixed_size);

	/* The target may have made it just before it learnt of our newest connection. */
	const struct held_key *former = braid_map_get(&peer->held_keys, key.frame.key);
	if (key.frame.source.rail_count < __builtin_popcount(key.rails_asked))
		key.rails_asked = former ? former->rails_asked : 0;
	braid_keys_forget(peer, key.frame.key);

	struct held_key *held = malloc(sizeof(*held));
	if (held && !braid_map_put(&peer->held_keys, key.frame.key, held))
		*held = key;
	else
		free(held);
}

bool braid_keys_find(struct braid_peer *peer, const struct fi_rma_iov *range, bool is_write,
		     struct braid_source *source)
{
	struct held_key *held = braid_map_get(&peer->held_keys, range->key);
	unsigned rails = braid_channel_rdma_rails(&peer->channel);

	if (!held || !rails)
		return false;
	/* One access by frames brings the keys for a rail that has come up since. */
	if (rails & ~held->rails_asked) {
		held->rails_asked |= rails;
		return false;
	}

	const struct braid_key *key = &held->frame;
	const struct braid_span *whole = key->source.spans;
	if (!(is_write ? key->may_write : key->may_read) ||
	    !braid_range_is_within(range->addr, range->len, key->base, whole->length))
		return false;
	memcpy(source, &key->source, braid_source_size(&key->source));
	source->spans[0] =
		(struct braid_span){whole->address + (range->addr - key->base), range->len};
	return true;
}

void braid_keys_forget(struct braid_peer *peer, uint64_t key)
{
	void *held = braid_map_get(&peer->held_keys, key);

	braid_map_remove(&peer->held_keys, key);
	free(held);
}

void braid_keys_forget_all(struct braid_peer *peer)
{
	for (size_t i = 0; i < peer->held_keys.capacity; i++)
		free(peer->held_keys.slots[i].value);
	braid_map_destroy(&peer->held_keys);
	braid_map_destroy(&peer->lent_keys);
	braid_list_remove(&peer->borrower_link);
}
