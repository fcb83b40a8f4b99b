/* A hub holds an endpoint's links and its channels, and is what a poll serves. */
#ifndef BRAID_CHANNEL_HUB_H
#define BRAID_CHANNEL_HUB_H

#include "base/map.h"
#include "bootstrap/listener.h"
#include "bootstrap/port.h"
#include "channel/channel.h"
#include "channel/departed.h"

struct braid_hub_upcalls {
	/* These two make and free the layer above's own object, which holds the channel. */
	struct braid_channel *(*create)(struct braid_hub *hub);
	void (*destroy)(struct braid_channel *channel);
	/* The peer's id has become known. */
	void (*met)(struct braid_channel *channel);
	/* The channel was made for a sibling, and needs braid_channel_take_record. It repeats. */
	void (*ask_for_sibling)(struct braid_channel *channel);
	/* Must not send. The frame is valid only during the call, and may have any alignment. */
	void (*deliver)(void *channel, const char *frame, size_t size);
	/* Marks the prefix of a frame whose lent bytes cannot be read. Zeroes go in their place. */
	void (*void_frame)(void *prefix);
	/* Whether anything depends on the peer being alive. */
	bool (*awaits)(struct braid_channel *channel);
	/* Before `ended`: a connection request has failed. `error` is positive. */
	void (*refused)(struct braid_channel *channel, int error, struct iovec data);
	/*
	 * Runs after the last delivery, and again if another channel is merged into this one. No
	 * frame refers to lent memory any more.
	 */
	void (*ended)(struct braid_channel *channel, bool has_lost_frames);
	/* Instead of `ended`: the channel, which has carried nothing, was merged into another. */
	void (*merged)(struct braid_channel *channel);
	/* Whether messages from the peer still await their receives. */
	bool (*has_unread)(struct braid_channel *channel);
	/* Whether anything still refers to a channel that has ended. If not, it is destroyed. */
	bool (*holds)(struct braid_channel *channel);
};

/* What the hubs of a context share. */
struct braid_shared {
	struct braid_settings settings;
	struct braid_rails rails;
	struct braid_gpus gpus;
	struct braid_cache cache;
};

enum braid_hub_kind {
	BRAID_HUB_PEERS,
	BRAID_HUB_DATAGRAMS,   /* frames are sent once, whole, and may be lost */
	BRAID_HUB_CONNECTIONS, /* it has no address, and a channel for each connection */
};

/* Who may reach a hub. */
struct braid_hub_config {
	enum braid_hub_kind kind;
	const struct braid_ip_port *bootstrap; /* NULL for none */
	struct braid_secret secret;
	/* For a sibling: its number, and the record of the first. */
	unsigned sibling;
	const struct braid_record *first;
};

struct BRAID_PRIVATE braid_hub {
	struct braid_agenda agenda;
	struct braid_list ending; /* channels */
	unsigned polls_until_clock, idle_polls;
	enum braid_hub_kind kind;
	uint64_t masked_id; /* by which packets name this hub */
	struct braid_map by_id, by_rank, by_bootstrap;
	struct braid_reliable_common reliable;
	struct braid_network network;
	struct braid_shm shm;

	struct braid_hub_upcalls upcalls;
	struct braid_list channels; /* in the order of their next visit */
	uint64_t tick_at_ns, tend_at_ns, epoch_at_ns, trim_at_ns;
	uint64_t shm_frames; /* sent before this epoch */
	/* The application's traffic, as last counted, and when that count last rose. */
	int64_t traffic;
	uint64_t moved_at_ns, review_at_ns;
	uint64_t aside_count, aside_frames;
	uint64_t silences_paid_until_ns; /* each line about a silent peer moves it on */
	unsigned syscall_at_poll;
	bool is_listeners_turn, has_explained_version;
	struct braid_pinner pinner;
	struct braid_secret secret;
	struct braid_bulk_common bulk;
	struct braid_port port;
	uint64_t dropped_answers; /* to connection requests */
	struct braid_departed departed;
	struct braid_local local;
	struct braid_rail_view rails;
};

/* Opens the links, and the bootstrap port if there is one. `shared` must outlive the hub. */
int braid_hub_open(struct braid_hub *hub, struct braid_shared *shared,
		   const struct braid_hub_config *config, const struct braid_hub_upcalls *upcalls);
/* Says who polls it. This must come before the first poll, and may come again. */
void braid_hub_attend(struct braid_hub *hub, struct braid_attention *attention);

static inline const struct braid_local *braid_hub_local(const struct braid_hub *hub)
{
	return &hub->local;
}

static inline uint64_t braid_hub_now_ns(const struct braid_hub *hub)
{
	return hub->local.now_ns;
}

static inline const struct braid_record *braid_hub_self(const struct braid_hub *hub)
{
	return &hub->local.self;
}

static inline bool braid_hub_sends_datagrams(const struct braid_hub *hub)
{
	return hub->kind == BRAID_HUB_DATAGRAMS;
}

/* The peers that have sent by the network in the last few milliseconds. */
static inline unsigned braid_hub_sender_count(const struct braid_hub *hub)
{
	return braid_network_sender_count(&hub->network);
}

/* The layers above keep this at the size of the address vector. */
static inline void braid_hub_expect_peers(struct braid_hub *hub, size_t count)
{
	braid_reliable_expect_peers(&hub->reliable, count);
}

/* Returns the number of events. */
unsigned braid_hub_poll(struct braid_hub *hub);
/* Each poll starts with shared memory, so that link keeps the count. */
static inline unsigned braid_hub_poll_count(const struct braid_hub *hub)
{
	return hub->shm.poll_count;
}

static inline bool braid_hub_has_frames_ready(const struct braid_hub *hub)
{
	return !braid_list_is_empty(&hub->agenda.ready);
}

/* Whether nothing but its visits needs a poll, until an arrival ends a nap. */
bool braid_hub_is_quiet(const struct braid_hub *hub);
/* Lets any arrival end the nap. False if one has come already, and needs a poll. */
bool braid_hub_arm(struct braid_hub *hub, struct braid_nap *nap);
/* Makes the next poll read the clock, for callers that poll seldom. */
static inline void braid_hub_expire_clock(struct braid_hub *hub)
{
	hub->polls_until_clock = 1;
}

/* Closing: poll until nothing is undelivered, leave, poll until it has left, close. */
void braid_hub_leave(struct braid_hub *hub);
/* Ends within a second of polling, whatever the peers do. */
bool braid_hub_has_left(const struct braid_hub *hub);
void braid_hub_close(struct braid_hub *hub);
/* Gives its devices back, after the close. This may block, so call it with no lock. */
void braid_hub_release(struct braid_hub *hub);
/* In the child of a fork: lets go of the sockets by which peers judge that the parent lives. */
void braid_hub_disown(struct braid_hub *hub);

/* The first channel if `channel` is NULL. NULL after the last. */
struct braid_channel *braid_hub_next_channel(const struct braid_hub *hub,
					     const struct braid_channel *channel);
/* NOLINTBEGIN(bugprone-macro-parentheses): `channel` is declared. */
#define braid_each_channel(channel, hub) \
	for (struct braid_channel *channel = braid_hub_next_channel(hub, NULL); channel; \
	     channel = braid_hub_next_channel(hub, channel))
/* NOLINTEND(bugprone-macro-parentheses) */
/* Finds or makes the channel, and connects to nobody. NULL if memory is short. */
struct braid_channel *braid_channel_to(struct braid_hub *hub, const struct braid_record *record);
/* Makes a channel that nothing finds until it has an id. NULL if memory is short. */
struct braid_channel *braid_channel_create(struct braid_hub *hub,
					   const struct braid_record *record);
/* Takes in a record that was asked for. The channel may be merged into another. */
void braid_channel_take_record(struct braid_channel *channel, const void *bytes, size_t size);
/* NULL if there is none. */
struct braid_channel *braid_hub_find(const struct braid_hub *hub, uint64_t id);
bool braid_hub_has_in_job(const struct braid_hub *hub, const struct braid_record *record);
/* The one that braid_channel_to would find, or NULL. */
struct braid_channel *braid_hub_channel_of(const struct braid_hub *hub,
					   const struct braid_record *record);
/* The number of ranks that it can name through PMIx, which may be 0. */
uint32_t braid_hub_job_size(const struct braid_hub *hub);
/* The port is queried again when it is next named, in case it has a new owner. */
void braid_hub_forget_bootstrap(struct braid_hub *hub, const struct braid_ip_port *bootstrap);

/* The channel has no peer until one of the next two is called. NULL if memory is short. */
struct braid_channel *braid_channel_for_connection(struct braid_hub *hub);
/* Fills in whatever `from` leaves open. The `refused` upcall tells of any later failure. */
int braid_channel_request_connection(struct braid_channel *channel, struct braid_ip_port *from,
				     const struct braid_ip_port *to, struct iovec data);
int braid_channel_accept(struct braid_channel *channel, const struct braid_client *client);

/* aside.c */

/* Whether anyone can have its record for the asking. */
static inline bool braid_hub_is_public(const struct braid_hub *hub)
{
	return hub->local.self.has_bootstrap;
}

static inline bool braid_hub_takes_censuses(const struct braid_hub *hub)
{
	return hub->kind == BRAID_HUB_PEERS && !hub->local.self.sibling && !hub->local.is_leaving &&
	       !braid_hub_is_public(hub);
}

/* Its first reservation connects it, and braid_channel_disconnect ends it. NULL if memory is short.
 */
struct braid_channel *braid_aside_open(struct braid_hub *hub, const struct braid_record *record);
/* In place of braid_channel_send, so that the frame does not count as the application's. */
void braid_aside_send(struct braid_channel *aside, size_t size);
/*
 * Ends one whose peer is silent, or on this node *parks* it until the peer reads it or dies. Its
 * greeting holds descriptors, which count against all of the user's processes, so a stopped peer
 * must not get one for each question.
 */
void braid_aside_give_up(struct braid_channel *aside);
/* NULL unless that peer still has one to read. */
const struct braid_channel *braid_aside_find_parked(const struct braid_hub *hub,
						    const struct braid_record *record);

/* status.c */

/* The sums of what FI_BRAID_STATS prints for its links. */
struct braid_link_stats braid_hub_totals(const struct braid_hub *hub);
/* The time since the application last sent or read anything, to within a quarter second. */
uint64_t braid_hub_quiet_ns(struct braid_hub *hub);
/* Prints its links and rails. */
void braid_hub_announce(const struct braid_hub *hub, const char *route);
void braid_hub_note_links(const struct braid_hub *hub, struct braid_account *account);
/* Forgets the last sounding, and if another `is_wanted`, picks a peer on each rail for that. */
void braid_hub_start_sounding(struct braid_hub *hub, bool is_wanted);
/* Run it every few milliseconds. The links' notes then have the result. */
void braid_hub_sound(struct braid_hub *hub);

#endif
