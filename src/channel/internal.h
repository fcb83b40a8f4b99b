/* Between the files of this module. */
#ifndef BRAID_CHANNEL_INTERNAL_H
#define BRAID_CHANNEL_INTERNAL_H

#include "channel/hub.h"

/* The network half of a channel, made on first contact. */
struct braid_remote {
	struct braid_reliable reliable;
	struct braid_bulk bulk;
};

static inline struct braid_paths *braid_remote_paths(struct braid_remote *remote)
{
	return braid_reliable_paths(&remote->reliable);
}

/* How the peer calls itself on the wire, which is the channel's key in `by_id`. */
static inline uint64_t braid_channel_key(const struct braid_channel *channel)
{
	return channel->is_connection ? channel->token : channel->record->id;
}

static inline uint64_t braid_channel_own_id(const struct braid_channel *channel)
{
	return channel->is_connection ? ~channel->token : channel->hub->local.self.id;
}

static inline void braid_channel_ask_for_ticks(struct braid_channel *channel)
{
	braid_list_enlist(&channel->hub->agenda.timed, &channel->timed_link);
}

/* Whether it has had a remote. */
static inline bool braid_channel_uses_network(const struct braid_channel *channel)
{
	return channel->remote || channel->snapshot;
}

/* hub.c */
/* How packets name an endpoint, so that only hubs of one kind and auth_key meet. */
uint64_t braid_hub_mask(const struct braid_hub *hub, uint64_t id);
void braid_hub_explain_version(struct braid_hub *hub, unsigned version);

/* aside.c. Makes the other end of an aside, or gives -EINVAL if the token is not that of one. */
int braid_aside_accept(struct braid_hub *hub, uint64_t token, const struct braid_record *record,
		       struct braid_channel **channel);
void braid_aside_visit(struct braid_channel *aside);

/* status.c */
void braid_hub_print_stats(const struct braid_hub *hub);
void braid_hub_review_traffic(struct braid_hub *hub);

/* channel.c */
/* The only function that changes `state`. */
void braid_channel_enter(struct braid_channel *channel, enum braid_channel_state state);
/* Returns whether a timer is still running. */
bool braid_channel_tick(struct braid_channel *channel);
void braid_channel_note_closed(struct braid_channel *channel);
void braid_channel_finish(struct braid_channel *channel);
void braid_channel_destroy(struct braid_channel *channel);

/* connect.c */
void braid_channel_connect(struct braid_channel *channel);
void braid_channel_keep_connecting(struct braid_channel *channel);
/* To append to the error for a peer that was never reached. It may be empty. */
const char *braid_channel_address_hint(const struct braid_channel *channel);
extern const struct braid_shm_upcalls braid_channel_shm_upcalls;

/* lookup.c */
/* Asks for the record of a peer that has no id yet. */
void braid_lookup_ask(struct braid_channel *channel, bool is_first_try);
bool braid_lookup_can_fetch(const struct braid_channel *channel);
/* Asks PMIx for the whole record, if it may have one. `refresh` bypasses its memory of a miss. */
void braid_lookup_fetch(struct braid_channel *channel, bool refresh);
void braid_lookup_stop_fetching(struct braid_channel *channel);
int braid_channel_list_by_token(struct braid_channel *channel, uint64_t token);
void braid_lookup_tick(struct braid_channel *channel);
void braid_lookup_end(struct braid_channel *channel);
extern const struct braid_port_upcalls braid_lookup_port_upcalls;

/* remote.c */
/* Makes or wakes the remote if there is none. NULL if memory is short. */
struct braid_remote *braid_channel_remote(struct braid_channel *channel);
/* Does nothing if the remote has work or more than one lane, or memory is short. */
void braid_channel_try_sleeping(struct braid_channel *channel);
/* Drops all that is under way, and tells the peer if need be. Returns whether frames were lost. */
bool braid_remote_finish(struct braid_channel *channel);
void braid_remote_destroy(struct braid_channel *channel);
extern const struct braid_reliable_upcalls braid_remote_upcalls;

/* receive.c */
extern const struct braid_network_upcalls braid_hub_network_upcalls;

/* visit.c */
void braid_channel_schedule_visit(struct braid_channel *channel);
/* May destroy the channel. */
void braid_channel_visit(struct braid_channel *channel);

/* directory.c */
/* Replaces a rank or a port by an address, or any of those by a newer whole record. */
int braid_channel_learn(struct braid_channel *channel, const struct braid_record *record);
/*
 * Finds or makes the channel of a peer that has sent this record. -EINVAL if it can have none.
 */
int braid_channel_introduced(struct braid_hub *hub, uint64_t key, const struct braid_record *record,
			     struct braid_channel **channel);
/* Nothing finds the channel any more. */
void braid_channel_unlist(struct braid_channel *channel);

#endif
