/* The application's names for peers, and what happens when two peers turn out to be one. */
#include "ops/state.h"

static bool make_room(struct braid_engine *engine, fi_addr_t name)
{
	size_t capacity = braid_max(braid_max(2 * engine->name_capacity, name + 1), 64);
	struct braid_peer **named = calloc(capacity, sizeof(struct braid_peer *));

	if (!named)
		return false;
	braid_copy(named, engine->named, engine->name_capacity * sizeof(struct braid_peer *));
	free(engine->named);
	engine->named = named;
	engine->name_capacity = capacity;
	return true;
}

static void give_name(struct braid_engine *engine, struct braid_peer *peer, fi_addr_t name)
{
	if (engine->named[name])
		engine->named[name]->name_count--;
	engine->named[name] = peer;
	peer->last_name = name;
	peer->name_count++;
	braid_channel_set_unnamed(&peer->channel, false);
	if (engine->bound->find_names && peer->name == FI_ADDR_NOTAVAIL)
		peer->name = name;
}

struct braid_peer *braid_engine_name(struct braid_engine *engine, fi_addr_t name,
				     const struct braid_record *record)
{
	if (name >= engine->name_capacity && !make_room(engine, name))
		return NULL;

	struct braid_channel *channel = braid_channel_to(&engine->hub, record);
	if (!channel)
		return NULL;
	give_name(engine, braid_peer_of(channel), name);
	return engine->named[name];
}

static void rename_all(struct braid_engine *engine, const struct braid_peer *from,
		       struct braid_peer *to)
{
	/* Nearly every peer has one name, and then there is no need to search. */
	if (from->name_count == 1 && engine->named[from->last_name] == from) {
		give_name(engine, to, from->last_name);
		return;
	}
	for (fi_addr_t name = 0; from->name_count && name < engine->name_capacity; name++)
		if (engine->named[name] == from)
			give_name(engine, to, name);
}

void braid_engine_forget_name(struct braid_engine *engine, fi_addr_t name, uint64_t id)
{
	struct braid_peer *peer = name < engine->name_capacity ? engine->named[name] : NULL;

	/* A peer that has only sent to us has a channel, though its name was never used. */
	if (!peer) {
		struct braid_channel *channel = braid_hub_find(&engine->hub, id);

		if (channel)
			braid_channel_set_unnamed(channel, !braid_peer_of(channel)->name_count);
		return;
	}
	engine->named[name] = NULL;
	braid_channel_set_unnamed(&peer->channel, !--peer->name_count);
	if (peer->name == name) {
		peer->name = FI_ADDR_NOTAVAIL;
		if (peer->name_count)
			rename_all(engine, peer, peer);
		braid_name_newcomer(&peer->channel);
	}
}

void braid_name_newcomer(struct braid_channel *channel)
{
	struct braid_peer *peer = braid_peer_of(channel);
	struct braid_engine *engine = braid_engine_of(peer);

	if (engine->bound->find_names && peer->name == FI_ADDR_NOTAVAIL &&
	    engine->bound->find_names(engine, braid_channel_record(channel)))
		braid_give_up_for_memory(peer);
}

static void hand_over_sends(struct braid_list *sends, struct braid_peer *survivor)
{
	struct braid_send *send;

	while ((send = braid_list_first(sends, struct braid_send, link))) {
		braid_send_move(send, BRAID_SEND_AWAY, NULL);
		send->peer = survivor;
		braid_send_queue(send);
	}
}

void braid_merge_peer(struct braid_channel *channel)
{
	struct braid_peer *peer = braid_peer_of(channel);
	struct braid_peer *survivor = braid_peer_follow(peer);
	struct braid_engine *engine = braid_engine_of(peer);
	struct braid_receive *receive;

	rename_all(engine, peer, survivor);
	hand_over_sends(&peer->outbox, survivor);
	hand_over_sends(&peer->fenced, survivor);
	survivor->access_count += peer->access_count;
	peer->access_count = peer->unfenced_count = 0;
	while ((receive = braid_first_posted(&peer->queues))) {
		braid_receive_enter(peer->matcher, receive, BRAID_RECEIVE_UNLISTED);
		braid_receive_post(survivor->matcher, survivor, receive);
	}
}
