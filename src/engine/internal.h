/* Between the files of this module. */
#ifndef BRAID_ENGINE_INTERNAL_H
#define BRAID_ENGINE_INTERNAL_H

#include "engine/engine.h"

/* Marks a `last_name` that is a braid_sibling_key. */
#define BRAID_NAMES_SIBLING (1ULL << 63)

static inline struct braid_peer *braid_peer_of(const struct braid_channel *channel)
{
	return container_of(braid_partner_of(channel), struct braid_peer, partner);
}

static inline struct braid_engine *braid_engine_at(const struct braid_hub *hub)
{
	return container_of(braid_accessor_of(hub), struct braid_engine, accessor);
}

static inline struct braid_engine *braid_engine_of(struct braid_peer *peer)
{
	return braid_engine_at(braid_channel_hub(braid_peer_channel(peer)));
}

static inline const struct braid_bindings *braid_peer_bindings(struct braid_peer *peer)
{
	return braid_inbox_bindings(braid_peer_inbox(peer));
}

/* The peer itself, unless it was merged into another. */
static inline struct braid_peer *braid_peer_survivor(struct braid_peer *peer)
{
	return braid_peer_of(braid_channel_survivor(braid_peer_channel(peer)));
}

/* engine.c */
/* Whether it has a send, an access, a reply or a matched receive under way. */
bool braid_peer_has_work(struct braid_peer *peer);

/* dispatch.c */
void braid_take_frame(void *channel, const char *frame, size_t size);

/* names.c */
/* `name` may have BRAID_NAMES_SIBLING. False if memory is short. */
bool braid_peer_give_name(struct braid_peer *peer, uint64_t name);
void braid_peer_pass_names(struct braid_peer *peer, struct braid_peer *to);
/* Asks the front end for its name, if that wants sources. */
void braid_peer_find_name(struct braid_peer *peer);

/* siblings.c */
/* For a peer whose record has turned out to be a sibling's. */
void braid_sibling_join(struct braid_peer *peer);
/* Harmless on a peer that is no sibling. */
void braid_sibling_leave(struct braid_peer *peer);
void braid_sibling_share_failure(struct braid_peer *peer);
void braid_sibling_ask(struct braid_channel *channel);
size_t braid_sibling_describe(struct braid_engine *engine, const struct braid_reply *reply,
			      char *frame);
void braid_sibling_take_record(struct braid_peer *first, uint64_t ticket, const char *bytes,
			       size_t size);

/* connection.c */
void braid_connection_tell(struct braid_peer *peer, struct braid_cm_event event);
void braid_connection_take_reply(struct braid_peer *peer, const struct braid_message_info *info,
				 const char *bytes);
void braid_connection_take_refusal(struct braid_channel *channel, int error, struct iovec data);

#endif
