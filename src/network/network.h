/*
 * An endpoint's carriers: a datagram one on each rail, and an RC one on each NIC that needs it.
 * This module opens them, polls them, shares their receive buffers among the senders, and follows
 * the rails as they go down and come up. It knows no peer.
 */
#ifndef BRAID_NETWORK_NETWORK_H
#define BRAID_NETWORK_NETWORK_H

#include "link/rc.h"
#include "network/local.h"

/* So many arrivals with no idle poll between them show that the receive queue has a backlog. */
#define BRAID_BACKLOG_STREAK 16

struct braid_network_upcalls {
	braid_receive_fn *receive, *unreachable;
	braid_poll_fn *poll_rc;
	/* If it `has_moved`, routes over it are invalid. Otherwise only its MTU or speed is new. */
	void (*rail_changed)(void *owner, unsigned rail, bool has_moved);
};

/* What the user has been told of a rail. */
struct BRAID_PRIVATE braid_rail_log {
	uint64_t paid_until_ns;	  /* each line moves it on */
	uint64_t lost_peer_at_ns; /* when it last lost a peer, if it has regained none since */
	unsigned revision;
	bool was_up, has_told_mtu;
};

/* Pings to one peer on one rail, numbered from 1. path/status.c sends them. */
struct braid_sounding {
	uint64_t peer_id; /* 0 for none */
	uint8_t round, sent, answered;
	uint8_t due; /* the highest number that was answered */
};

/* What braid-info is told of a rail. */
struct braid_rail_record {
	uint64_t failovers;
	struct braid_sounding sounding;
};

/* A carrier that is opened in mid-job. It registers megabytes, so that is an errand. */
struct BRAID_PRIVATE braid_opening {
	struct braid_errand *errand;
	struct braid_rail rail;	 /* a copy, which does not change under the errand */
	uint32_t connection_max; /* of an RC carrier; 0 for a datagram one */
	bool starts_small;
	void (*broken)(void *connection_owner);
	struct braid_carrier *carrier;
	int error;
};

/* Where a peer has been counted as a sender. */
struct BRAID_PRIVATE braid_sender_note {
	struct braid_carrier *carrier; /* of its last frame */
	uint64_t counted;	       /* a bit for each elder carrier, in that epoch */
	uint32_t epoch;
};

_Static_assert(BRAID_RAIL_MAX + BRAID_NIC_MAX <= 64, "one word lists the carriers");

struct BRAID_PRIVATE braid_network {
	struct braid_list hot; /* carriers to poll every time */
	uint32_t epoch, sender_count;
	unsigned queue_count, queue_turn;
	unsigned hello_count; /* of rounds, in this poll of a cold carrier */

	struct braid_local *local;
	unsigned links; /* that it may use */
	const struct braid_network_upcalls *upcalls;
	void *owner;
	unsigned carrier_count;
	struct braid_carrier *carriers[BRAID_RAIL_MAX + BRAID_NIC_MAX];
	struct braid_carrier *queues[BRAID_RAIL_MAX + BRAID_NIC_MAX]; /* the elders of verbs */
	struct braid_carrier *by_rail[BRAID_RAIL_MAX];
	struct braid_rc *rc_by_nic[BRAID_NIC_MAX];
	bool nic_lacks_rc[BRAID_NIC_MAX];
	struct braid_opening opening; /* one at a time */
	struct braid_rail_log rail_logs[BRAID_RAIL_MAX];
	struct braid_rail_record rail_records[BRAID_RAIL_MAX];
	/* A bit for each rail that has reached some peer, and for each that has failed to. */
	uint32_t reaching_rails, missing_rails;
	uint64_t early_round_at_ns, silent_round_at_ns;
	uint64_t longest_delay_ns, delayed_at_ns;
	char rejections[BRAID_TEXT_SIZE];
	bool has_explained_udp, has_explained_memlock;
};

static inline unsigned braid_link_of(const struct braid_rail *rail)
{
	if (rail->locator.kind == BRAID_RAIL_ROCE_WITHOUT_UD)
		return BRAID_LINK_RC;
	return rail->nic ? BRAID_LINK_UD : BRAID_LINK_UDP;
}

static inline bool braid_carrier_is_rc(const struct braid_carrier *carrier)
{
	return !carrier->ops->aim;
}

/* Adds a locator to the local record for each rail that opens. There may be none. */
void braid_network_open(struct braid_network *network, struct braid_local *local, unsigned links,
			const struct braid_network_upcalls *upcalls, void *owner);
/* The local attention has changed. */
void braid_network_attend(struct braid_network *network);
/* Finishes the transfers. The close that follows may block, but needs no lock and calls nobody. */
void braid_network_stop(struct braid_network *network);
void braid_network_close(struct braid_network *network);

static inline unsigned braid_network_carrier_count(const struct braid_network *network)
{
	return network->carrier_count;
}

static inline struct braid_carrier *braid_network_carrier(const struct braid_network *network,
							  unsigned index)
{
	return network->carriers[index];
}

/* The rail's datagram carrier, or NULL. */
static inline struct braid_carrier *braid_network_on_rail(const struct braid_network *network,
							  unsigned rail)
{
	return rail < BRAID_RAIL_MAX ? network->by_rail[rail] : NULL;
}

/*
 * The rails of a port share its queue, so any of their carriers may bring a packet for `rail`. NULL
 * if this one cannot: LIDs and queue pair numbers repeat between planes, so packets do stray.
 */
struct braid_carrier *braid_network_redirect(const struct braid_network *network,
					     const struct braid_carrier *carrier, unsigned rail);

static inline void braid_network_note_reach(struct braid_network *network, unsigned rail,
					    bool reaches)
{
	*(reaches ? &network->reaching_rails : &network->missing_rails) |= 1U << rail;
}

static inline struct braid_rail_record *braid_network_record_of(const struct braid_network *network,
								unsigned rail)
{
	return (struct braid_rail_record *)&network->rail_records[rail];
}

static inline void braid_network_restart_sounding(struct braid_network *network, unsigned rail,
						  uint64_t peer_id)
{
	struct braid_sounding *sounding = &network->rail_records[rail].sounding;

	*sounding = (struct braid_sounding){.peer_id = peer_id, .round = sounding->round + 1};
}

/* Whether it has been tried, and has never reached anyone. */
static inline bool braid_network_is_dead_end(const struct braid_network *network, unsigned rail)
{
	return (network->missing_rails & ~network->reaching_rails) >> rail & 1;
}

/* Most short silences are those of busy peers, so an endpoint asks about only so many at a time. */
bool braid_network_may_ask_early(struct braid_network *network);
/*
 * When a peer that has long been silent may get its next round. Such peers take turns, since the
 * hellos of thousands would overflow the queues that their answers need.
 */
uint64_t braid_network_book_round(struct braid_network *network);

/* A queue kept a working lane waiting for so long. Other peers' lanes may meet it too. */
void braid_network_note_delay(struct braid_network *network, uint64_t delay_ns);
/* The longest of those, halved for each ten seconds that have passed since. */
uint64_t braid_network_recent_delay_ns(const struct braid_network *network);

/* Whether a rail that has worked is down, and so may come back. */
bool braid_network_has_lost_rail(const struct braid_network *network);
/* Why RDMA ports are unusable. Empty if none is. */
const char *braid_network_rejections(const struct braid_network *network);

/*
 * Gives the RC carrier of the rail's NIC, or -EINPROGRESS until that is open. From then on,
 * `broken` hears of its failures.
 */
int braid_network_open_rc(struct braid_network *network, const struct braid_rail *rail,
			  void (*broken)(void *connection_owner), struct braid_rc **rc);
/* NULL unless it is open. */
const struct braid_rc *braid_network_rc_on(const struct braid_network *network, unsigned nic);
/* Queue pairs that are being connected or retired count too. */
size_t braid_network_connection_count(const struct braid_network *network);
/* Whether the settings allow one more. */
bool braid_network_may_connect(const struct braid_network *network);

/* Keeps the carrier hot until the end of the next epoch. */
static inline void braid_network_use(struct braid_network *network, struct braid_carrier *carrier)
{
	carrier->was_used = true;
	braid_list_enlist(&network->hot, &carrier->hot_link);
}

/* Tells of a packet that is no reason to keep its carrier hot. */
static inline void braid_network_count_hello(struct braid_network *network)
{
	network->hello_count++;
}

static inline bool braid_carrier_has_backlog(const struct braid_carrier *carrier)
{
	return carrier->streak >= BRAID_BACKLOG_STREAK;
}

/* A bit for each. */
uint32_t braid_network_backlogged_rails(const struct braid_network *network);

/* Returns the number of events. */
BRAID_INLINE unsigned braid_carrier_poll(struct braid_carrier *carrier)
{
	unsigned events = carrier->poll(carrier);

	carrier->streak = events ? carrier->streak + events : 0;
	return events;
}

/* Returns `events`, with its own added. */
BRAID_INLINE unsigned braid_network_poll_hot(struct braid_network *network, unsigned events)
{
	braid_list_each (struct braid_carrier, carrier, &network->hot, hot_link) {
		unsigned own = braid_carrier_poll(carrier);

		if (own)
			carrier->was_used = true;
		events += own;
	}
	return events;
}

/* Polls one verbs queue that is not hot, and another the next time. */
unsigned braid_network_poll_next_cold(struct braid_network *network);
/* Polls the carriers that are not hot. All their sockets together take one system call. */
unsigned braid_network_poll_cold(struct braid_network *network, bool may_use_syscall);
/* Lets any arrival end the nap, and returns the events that have come already. */
unsigned braid_network_arm(struct braid_network *network, struct braid_nap *nap);

/* Reads the devices' events. Run it about every millisecond. */
void braid_network_tend(struct braid_network *network);
/*
 * Follows the rails and counts senders anew. Unused carriers go cold if they delay other traffic,
 * which `is_node_busy` tells of.
 */
void braid_network_start_epoch(struct braid_network *network, bool is_node_busy);

void braid_network_add_sender(struct braid_network *network, struct braid_sender_note *note,
			      struct braid_carrier *carrier);
/* Counts a peer once in each epoch, on each receive queue that its frames come by. */
BRAID_INLINE void braid_network_count_sender(struct braid_network *network,
					     struct braid_sender_note *note,
					     struct braid_carrier *carrier)
{
	if (unlikely(note->epoch != network->epoch || note->carrier != carrier))
		braid_network_add_sender(network, note, carrier);
}

/* That of its last frame, or NULL. */
static inline const struct braid_carrier *braid_sender_carrier(const struct braid_sender_note *note)
{
	return note->carrier;
}

/* In this epoch. */
static inline unsigned braid_network_sender_count(const struct braid_network *network)
{
	return network->sender_count;
}

/* Whether the user should hear that it is down. */
bool braid_network_cares_for(const struct braid_network *network, const struct braid_rail *rail);
/* Prints that a rail has lost or regained a peer. False if that would flood the log. */
bool braid_network_report_reach(struct braid_network *network, unsigned rail,
				const struct braid_record *peer, bool reaches);
/* Prints, once for each rail, that only smaller datagrams than its own reach a peer. */
void braid_network_report_mtu(struct braid_network *network, unsigned rail,
			      const struct braid_record *peer, unsigned mtu, const char *cause);
/* Whether the user might expect RDMA, and has not been told of a peer that it misses. */
bool braid_network_should_explain_udp(const struct braid_network *network);
void braid_network_explain_udp(struct braid_network *network, const struct braid_record *peer,
			       bool has_matching_rail);

/* Between this module's files. */
/* Call it only if no other carrier is being opened. */
void braid_network_add_rail(struct braid_network *network, const struct braid_rail *rail);
void braid_network_note_locator(struct braid_network *network, const struct braid_locator *locator);
void braid_network_follow_rails(struct braid_network *network);

#endif
