/* The front end's names for peers. */
#include "engine/internal.h"

static bool make_room(struct braid_bindings *bound, uint64_t name)
{
	size_t capacity = braid_max(braid_max(2 * bound->name_capacity, name + 1), 64);
	struct braid_peer **named = calloc(capacity, sizeof(struct braid_peer *));

	if (!named)
		return false;
	braid_copy(named, bound->named, bound->name_capacity * sizeof(struct braid_peer *));
	free(bound->named);
	bound->named = named;
	bound->name_capacity = capacity;
	return true;
}

/* Where the peer of a name is listed. NULL if there is no such place yet. */
static struct braid_peer **place_of(const struct braid_bindings *bound, uint64_t name)
{
	uint64_t key = name & ~BRAID_NAMES_SIBLING;

	if (key == name)
		return name < bound->name_capacity ? &bound->named[name] : NULL;
	return braid_map_get(&bound->named_siblings, key)
		       ? (struct braid_peer **)&braid_map_probe(&bound->named_siblings, key)->value
		       : NULL;
}

static void count_name(struct braid_peer *peer, int change)
{
	peer->name_count += change;
	braid_channel_set_unnamed(braid_peer_channel(peer), !peer->name_count);
}

bool braid_peer_give_name(struct braid_peer *peer, uint64_t name)
{
	struct braid_bindings *bound = braid_engine_of(peer)->bound;
	struct braid_peer **place = place_of(bound, name);
	struct braid_inbox *inbox = braid_peer_inbox(peer);

	if (place && *place)
		(*place)->name_count--;
	if (place)
		*place = peer;
	else if (braid_map_put(&bound->named_siblings, name & ~BRAID_NAMES_SIBLING, peer))
		return false;
	peer->last_name = name;
	count_name(peer, 1);
	if (bound->find_name && !(name & BRAID_NAMES_SIBLING) &&
	    braid_inbox_name(inbox) == BRAID_NO_NAME)
		braid_inbox_set_name(inbox, name);
	return true;
}

struct braid_peer *braid_engine_name(struct braid_engine *engine, uint64_t name,
				     const struct braid_record *record)
{
	if (name >= engine->bound->name_capacity && !make_room(engine->bound, name))
		return NULL;

	struct braid_channel *channel = braid_channel_to(braid_engine_hub(engine), record);
	if (!channel)
		return NULL;
	braid_peer_give_name(braid_peer_of(channel), name);
	return braid_peer_of(channel);
}

void braid_peer_pass_names(struct braid_peer *peer, struct braid_peer *to)
{
	const struct braid_bindings *bound = braid_engine_of(peer)->bound;
	const struct braid_map *siblings = &bound->named_siblings;
	struct braid_peer **last = place_of(bound, peer->last_name);

	/* Nearly every peer has one name, and then there is no need to search. */
	if (peer->name_count == 1 && last && *last == peer) {
		braid_peer_give_name(to, peer->last_name);
		return;
	}
	BRAID_ASSERT(bound->named || !bound->name_capacity);
	for (uint64_t name = 0; peer->name_count && name < bound->name_capacity; name++)
		if (bound->named[name] == peer)
			braid_peer_give_name(to, name);
	for (size_t at = 0; peer->name_count && at < siblings->capacity; at++)
		if (siblings->slots[at].value == peer)
			braid_peer_give_name(to, siblings->slots[at].key | BRAID_NAMES_SIBLING);
}

static void forget_siblings(struct braid_map *siblings, uint64_t name)
{
	for (unsigned number = 1; siblings->count && number < BRAID_SIBLINGS_MAX; number++) {
		struct braid_peer *peer = braid_map_get(siblings, braid_sibling_key(name, number));

		if (!peer)
			continue;
		braid_map_remove(siblings, braid_sibling_key(name, number));
		count_name(peer, -1);
	}
}

void braid_engine_forget_name(struct braid_engine *engine, uint64_t name, uint64_t id)
{
	struct braid_peer **place = place_of(engine->bound, name), *peer = place ? *place : NULL;

	/* A peer that has only sent to us has a channel, though its name was never used. */
	if (!peer) {
		struct braid_channel *channel = braid_hub_find(braid_engine_hub(engine), id);

		if (channel)
			count_name(braid_peer_of(channel), 0);
		return;
	}
	*place = NULL;
	count_name(peer, -1);
	forget_siblings(&engine->bound->named_siblings, name);
	if (braid_inbox_name(braid_peer_inbox(peer)) == name) {
		braid_inbox_set_name(braid_peer_inbox(peer), BRAID_NO_NAME);
		if (peer->name_count)
			braid_peer_pass_names(peer, peer);
		braid_peer_find_name(peer);
	}
}

void braid_peer_find_name(struct braid_peer *peer)
{
	struct braid_engine *engine = braid_engine_of(peer);
	const struct braid_record *known = braid_channel_record(braid_peer_channel(peer));
	const struct braid_bindings *bound = engine->bound;
	struct braid_address address;
	struct braid_record record;

	if (!bound->find_name || braid_inbox_name(braid_peer_inbox(peer)) != BRAID_NO_NAME)
		return;

	struct braid_contact contact = {
		.id = known->id,
		.job = braid_hub_has_in_job(braid_engine_hub(engine), known) ? known->job : 0,
		.rank = known->rank,
		.index = known->index};
	uint64_t name = bound->find_name(bound, &contact, &address);
	if (name != BRAID_NO_NAME && !braid_record_decode(&record, &address, sizeof(address)) &&
	    !braid_engine_name(engine, name, &record))
		braid_channel_give_up_for_memory(braid_peer_channel(peer));
}
