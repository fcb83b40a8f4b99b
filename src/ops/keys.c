/*
 * An application's key names an MR; each NIC has an RDMA key of its own for it. The first access
 * goes by frames, and the target then shares the RDMA keys until the MR closes.
 */
#include "ops/state.h"

struct known_key {
	unsigned rails_asked; /* ours, when it last came or was asked for */
	struct braid_key frame;
};

static bool is_counted(const struct braid_bindings *bound)
{
	return braid_counter_of(bound, FI_REMOTE_READ) || braid_counter_of(bound, FI_REMOTE_WRITE);
}

void braid_keys_share(struct braid_peer *peer, struct braid_mr *mr)
{
	struct braid_engine *engine = braid_engine_of(peer);
	uintptr_t rails = braid_channel_rdma_rails(&peer->channel);

	if (!rails || !mr->allows_rdma || mr->rights & ~peer->bound->rights ||
	    is_counted(peer->bound))
		return;

	uintptr_t shared_rails = (uintptr_t)braid_map_get(&peer->shared_keys, mr->key);
	if (!(rails & ~shared_rails))
		return;
	braid_map_remove(&peer->shared_keys, mr->key);
	if (braid_map_put(&peer->shared_keys, mr->key, (void *)rails)) {
		braid_give_up_for_memory(peer);
		return;
	}
	braid_list_enlist(&engine->key_holders, &peer->key_holder_link);
	braid_queue_reply(peer, (struct braid_reply){.kind = BRAID_KEY, .ticket = mr->key});
}

size_t braid_keys_describe(struct braid_peer *peer, uint64_t key, struct braid_key *frame)
{
	struct braid_mr *mr = braid_map_get(peer->bound->mrs, key);

	if (!mr || !mr->allows_rdma || !braid_map_get(&peer->shared_keys, key))
		return 0;
	*frame = (struct braid_key){.kind = BRAID_KEY,
				    .may_read = !!(mr->rights & FI_REMOTE_READ),
				    .may_write = !!(mr->rights & FI_REMOTE_WRITE),
				    .key = key,
				    .base = mr->base};
	if (!braid_channel_expose_mr(&peer->channel, mr->entry, &frame->exposure))
		return 0;
	return offsetof(struct braid_key, exposure) + braid_exposure_size(&frame->exposure);
}

void braid_engine_revoke(struct braid_engine *engine, uint64_t key)
{
	braid_list_each (struct braid_peer, peer, &engine->key_holders, key_holder_link) {
		if (!braid_map_get(&peer->shared_keys, key))
			continue;
		braid_map_remove(&peer->shared_keys, key);
		braid_queue_reply(peer, (struct braid_reply){.kind = BRAID_REVOKE, .ticket = key});
		braid_pump(peer);
	}
}

/* Without memory for the key, accesses just keep going by frames. */
void braid_keys_take(struct braid_peer *peer, const char *frame, size_t size)
{
	const size_t fixed_size = offsetof(struct braid_key, exposure);
	struct known_key key = {.rails_asked = braid_channel_rdma_rails(&peer->channel)};
	uint64_t length;

	if (size < fixed_size ||
	    !braid_exposure_decode(&key.frame.exposure, frame + fixed_size, size - fixed_size,
				   &length) ||
	    key.frame.exposure.span_count != 1 || !key.frame.exposure.rail_count) {
		braid_reject_frame(peer);
		return;
	}
	memcpy(&key.frame, frame, fixed_size);

	/* The target may have sent these keys just before it learnt of our newest connection. */
	const struct known_key *former = braid_map_get(&peer->known_keys, key.frame.key);
	if (key.frame.exposure.rail_count < __builtin_popcount(key.rails_asked))
		key.rails_asked = former ? former->rails_asked : 0;
	braid_keys_forget(peer, key.frame.key);

	struct known_key *known = malloc(sizeof(*known));
	if (known && !braid_map_put(&peer->known_keys, key.frame.key, known))
		*known = key;
	else
		free(known);
}

bool braid_keys_find(struct braid_peer *peer, const struct fi_rma_iov *range, bool is_write,
		     struct braid_exposure *exposure)
{
	struct known_key *known = braid_map_get(&peer->known_keys, range->key);
	unsigned rails = braid_channel_rdma_rails(&peer->channel);

	if (!known || !rails)
		return false;
	/* One access by frames brings the keys for a rail that has come up since. */
	if (rails & ~known->rails_asked) {
		known->rails_asked |= rails;
		return false;
	}

	const struct braid_key *key = &known->frame;
	const struct braid_span *whole = key->exposure.spans;
	if (!(is_write ? key->may_write : key->may_read) ||
	    !braid_range_is_within(range->addr, range->len, key->base, whole->length))
		return false;
	memcpy(exposure, &key->exposure, braid_exposure_size(&key->exposure));
	exposure->spans[0] =
		(struct braid_span){whole->address + (range->addr - key->base), range->len};
	return true;
}

void braid_keys_forget(struct braid_peer *peer, uint64_t key)
{
	void *known = braid_map_get(&peer->known_keys, key);

	braid_map_remove(&peer->known_keys, key);
	free(known);
}

void braid_keys_forget_all(struct braid_peer *peer)
{
	for (size_t i = 0; i < peer->known_keys.capacity; i++)
		free(peer->known_keys.slots[i].value);
	braid_map_destroy(&peer->known_keys);
	braid_map_destroy(&peer->shared_keys);
	braid_list_remove(&peer->key_holder_link);
}
