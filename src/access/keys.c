/*
 * An application's key names an MR; each NIC has an RDMA key of its own for it. The first access
 * goes by frames, and the target then shares the RDMA keys until the MR closes.
 */
#include "access/internal.h"

struct braid_keys {
	struct braid_map known, granted; /* both by the application's key */
	struct braid_pinning *pinning;	 /* for the BRAID_KEY that is next to be sent */
};

struct known_key {
	unsigned rails_asked; /* ours, when it last came or was asked for */
	struct braid_key frame;
};

struct grant {
	struct braid_list link; /* on its hold */
	struct braid_partner *partner;
	struct braid_hold *hold;
	unsigned rails;
};

static struct braid_keys *keys_of(struct braid_partner *partner)
{
	if (!partner->keys)
		partner->keys = calloc(1, sizeof(*partner->keys));
	return partner->keys;
}

static struct grant *find_or_add(struct braid_partner *partner, struct braid_hold *hold)
{
	struct braid_keys *keys = keys_of(partner);
	struct grant *grant = keys ? braid_map_get(&keys->granted, hold->mr->key) : NULL;

	if (grant || !keys)
		return grant;
	grant = malloc(sizeof(*grant));
	if (!grant || braid_map_put(&keys->granted, hold->mr->key, grant)) {
		free(grant);
		return NULL;
	}
	*grant = (struct grant){.partner = partner, .hold = hold};
	braid_list_append(&hold->grants, &grant->link);
	return grant;
}

/* Without memory for a grant, accesses just keep coming by frames. */
void braid_keys_grant(struct braid_partner *partner, struct braid_hold *hold)
{
	const struct braid_bindings *bound = braid_inbox_bindings(&partner->inbox);
	unsigned rails = braid_channel_rdma_rails(braid_partner_channel(partner));
	const struct braid_mr *mr = hold->mr;

	if (!rails || !mr->allows_rdma || mr->rights & ~bound->rights || bound->sees_all_accesses ||
	    braid_map_get(&braid_partner_accessor(partner)->holds, mr->key) != hold)
		return;

	struct grant *grant = find_or_add(partner, hold);
	if (!grant || !(rails & ~grant->rails))
		return;
	grant->rails = rails;
	braid_outbox_reply(braid_partner_outbox(partner),
			   (struct braid_reply){.kind = BRAID_KEY, .ticket = mr->key});
}

static void unpin(struct braid_keys *keys)
{
	braid_unpin(keys->pinning);
	keys->pinning = NULL;
}

ssize_t braid_keys_describe(struct braid_partner *partner, uint64_t key, struct braid_key *frame)
{
	struct braid_channel *channel = braid_partner_channel(partner);
	struct braid_keys *keys = partner->keys;
	const struct grant *grant = keys ? braid_map_get(&keys->granted, key) : NULL;

	if (!grant)
		return 0;

	struct braid_mr *mr = grant->hold->mr;
	if (!keys->pinning && !(keys->pinning = braid_channel_pin_mr(channel, &mr->entry)))
		return 0;
	if (!braid_channel_is_pinned(channel, keys->pinning))
		return -EAGAIN;
	*frame = (struct braid_key){.kind = BRAID_KEY,
				    .may_read = !!(mr->rights & BRAID_MAY_READ),
				    .may_write = !!(mr->rights & BRAID_MAY_WRITE),
				    .key = key,
				    .base = mr->base};

	bool is_exposed = braid_channel_expose_mr(channel, mr->entry.region.range, keys->pinning,
						  &frame->exposure);
	unpin(keys);
	return is_exposed ? (ssize_t)(offsetof(struct braid_key, exposure) +
				      braid_exposure_size(&frame->exposure))
			  : 0;
}

void braid_keys_revoke(struct braid_hold *hold)
{
	uint64_t key = hold->mr->key;
	struct grant *grant;

	while ((grant = braid_list_pop(&hold->grants, struct grant, link))) {
		struct braid_partner *partner = grant->partner;

		braid_map_remove(&partner->keys->granted, key);
		free(grant);
		/* The pinning may be of this MR, and must not pass for that of the next key. */
		unpin(partner->keys);
		braid_outbox_reply(braid_partner_outbox(partner),
				   (struct braid_reply){.kind = BRAID_REVOKE, .ticket = key});
		braid_outbox_pump(braid_partner_outbox(partner));
	}
}

/* Without memory for the key, accesses just keep going by frames. */
void braid_keys_take(struct braid_partner *partner, const char *frame, size_t size)
{
	const size_t fixed_size = offsetof(struct braid_key, exposure);
	struct braid_channel *channel = braid_partner_channel(partner);
	struct known_key key = {.rails_asked = braid_channel_rdma_rails(channel)};
	uint64_t length;

	if (size < fixed_size ||
	    !braid_exposure_decode(&key.frame.exposure, frame + fixed_size, size - fixed_size,
				   &length) ||
	    key.frame.exposure.span_count != 1 || !key.frame.exposure.rail_count) {
		braid_channel_reject_frame(channel);
		return;
	}
	if (!keys_of(partner))
		return;
	memcpy(&key.frame, frame, fixed_size);

	/* The target may have sent these keys just before it learnt of our newest connection. */
	const struct known_key *former = braid_map_get(&partner->keys->known, key.frame.key);
	if (key.frame.exposure.rail_count < __builtin_popcount(key.rails_asked))
		key.rails_asked = former ? former->rails_asked : 0;
	braid_keys_forget(partner, key.frame.key);

	struct known_key *known = malloc(sizeof(*known));
	if (known && !braid_map_put(&partner->keys->known, key.frame.key, known))
		*known = key;
	else
		free(known);
}

bool braid_keys_find(struct braid_partner *partner, const struct braid_range *range, bool is_write,
		     struct braid_exposure *exposure)
{
	struct known_key *known = braid_map_get(&partner->keys->known, range->key);
	unsigned rails = braid_channel_rdma_rails(braid_partner_channel(partner));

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
	    !braid_range_is_within(range->address, range->length, key->base, whole->length))
		return false;
	memcpy(exposure, &key->exposure, braid_exposure_size(&key->exposure));
	exposure->spans[0] =
		(struct braid_span){whole->address + (range->address - key->base), range->length};
	return true;
}

void braid_keys_forget(struct braid_partner *partner, uint64_t key)
{
	if (!partner->keys)
		return;

	void *known = braid_map_get(&partner->keys->known, key);
	braid_map_remove(&partner->keys->known, key);
	free(known);
}

void braid_keys_forget_all(struct braid_partner *partner)
{
	struct braid_keys *keys = partner->keys;

	if (!keys)
		return;
	for (size_t i = 0; i < keys->known.capacity; i++)
		free(keys->known.slots[i].value);
	for (size_t i = 0; i < keys->granted.capacity; i++) {
		struct grant *grant = keys->granted.slots[i].value;

		if (grant)
			braid_list_remove(&grant->link);
		free(grant);
	}
	braid_map_destroy(&keys->known);
	braid_map_destroy(&keys->granted);
	unpin(keys);
	free(keys);
	partner->keys = NULL;
}
