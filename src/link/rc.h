/*
 * The RC carrier of one NIC: connections that share a completion queue, send buffers and, if
 * the NIC has such a thing, a receive queue. The owner exchanges the offers; this link only builds,
 * uses and destroys queue pairs.
 */
#ifndef BRAID_LINK_RC_H
#define BRAID_LINK_RC_H

#include "base/errand.h"
#include "base/map.h"
#include "link/receive_queue.h"
#include "link/send_buffers.h"
#include "memory/crossover.h"

#define BRAID_RC_SEND_DEPTH 128
/* The reads that a connection carries out at once. Later requests wait behind any more. */
#define BRAID_RC_READ_DEPTH 16
/* The receive queue grows to have so many buffers for each connection. */
#define BRAID_RC_RECEIVES_EACH 32

/* What one end must know to connect to the other. This crosses the wire. */
struct braid_rc_offer {
	uint32_t qp_number;
	uint32_t first_psn;
	uint16_t read_depth; /* reads that the offerer can serve at once */
	uint16_t mtu;	     /* of the path, as far as the offerer knows */
	/* A word to read after a write: the read cannot pass the write on its way to memory. */
	uint32_t flush_key;
	uint64_t flush_address;
};

/* One RDMA read or write. It belongs to the link until `finish` runs. */
struct braid_rdma {
	struct iovec local;
	/* NULL to copy through a send buffer, if it is at most BRAID_PACKET_MAX long. */
	const struct ibv_mr *registration;
	uint64_t address;
	uint32_t key;
	bool is_write;
	bool may_share_flush; /* with others that start before the next poll */
	bool was_refused;     /* set before a failure's `finish`, if another path would not help */
	/* A write that succeeded is in the peer's memory. Nothing touches `local` any more. */
	void (*finish)(struct braid_rdma *rdma, bool has_succeeded);
};

struct braid_rc {
	struct braid_carrier carrier;
	struct braid_nic *nic;
	/* Tells a connection's owner to retire it. */
	void (*broken)(void *connection_owner);

	struct braid_queue_domain domain;
	struct braid_verbs_cq cq;
	/* A queue has failed. Until both are made anew, only the repair touches them. */
	bool is_broken;
	bool needs_care; /* before the next poll, which may be broken, paused, or owe flushes */
	struct braid_rc_connection *pausing; /* whose destruction cleans a queue that has no lock */
	struct braid_list unflushed;
	struct braid_receive_queue receives; /* unused with no SRQ */
	uint32_t own_depth;		     /* of each connection, with no SRQ */
	struct braid_send_buffers sends;
	struct braid_slab flush;
	struct braid_crossover crossover;
	uint32_t send_depth; /* a power of two */

	uint32_t connection_count, connection_max; /* what the completion queue has room for */
	uint32_t last_serial;
	struct braid_map by_number; /* of the queue pair */
	struct braid_rc_connection *last_found;
	struct braid_list connections; /* retiring ones too */
	unsigned building_count;
	struct braid_queue_events events;
	struct braid_errand *repair;
	int repair_error;
	uint64_t repair_at_ns;
};

/* What a work request holds until it has completed. A free slot is all zeroes. */
struct braid_rc_slot {
	struct braid_rdma *rdma;
	struct braid_send_buffer *buffer;
};

struct braid_rc_connection {
	struct braid_route route;
	struct braid_qp qp;
	void *owner; /* NULL once retired */
	/*
	 * The owner's, for packets that leave out what the connection tells. A retired connection
	 * has no reader.
	 */
	void *reader;
	uint32_t next_sent, next_received;
	uint32_t brief_max; /* for a fast send, inline; 0 until a full header has left */

	uint32_t posted, completed, posted_max;
	uint32_t signal_mask; /* only a later signalled completion frees a slot, so some are */
	/* Work ids carry the serial too, since a completion can outlive its queue pair's number. */
	uint64_t id_base;
	uint32_t number;		  /* by which the carrier finds it, or 0 */
	uint32_t holding_count;		  /* slots that are not free */
	uint32_t copies_held, rdma_count; /* among them */
	size_t rdma_bytes;		  /* under way */
	struct braid_list unflushed_link;
	const struct braid_rail *rail;
	struct braid_rc_offer offer, peer_offer;
	bool is_building, is_connected, has_met_refusal;
	struct braid_queue_events events;
	struct braid_receive_queue *receives; /* NULL with an SRQ */
	uint64_t destroy_by_ns;
	/* An errand makes, connects or destroys the queue pair, with these attributes. */
	struct braid_errand *errand;
	struct ibv_qp_attr attributes;
	int error; /* of the last one, as an errno */
	struct braid_list link;
	struct braid_rc_slot slots[BRAID_RC_SEND_DEPTH];
};

static inline struct braid_rc *braid_rc_of(const struct braid_rc_connection *connection)
{
	return container_of(connection->route.carrier, struct braid_rc, carrier);
}

/* The owner must then set the carrier's `poll`; see link/rc_poll.h. */
int braid_rc_open(const struct braid_rail *rail, uint32_t connection_max, struct braid_rc **rc);
/* Reads events and destroys retired connections. A system call; run it every few milliseconds. */
void braid_rc_tend(struct braid_rc *rc, uint64_t now_ns);
/* Fails the RDMA that is still under way, so that closing the carrier runs nobody's `finish`. */
void braid_rc_stop(struct braid_rc *rc);

/* A device makes one queue pair at a time, and other errands must not wait behind hundreds. */
static inline bool braid_rc_is_busy(const struct braid_rc *rc)
{
	return rc->building_count >= 2;
}

/* Starts to make its queue pair. NULL if the carrier has no room, or memory is short. */
struct braid_rc_connection *braid_rc_create(struct braid_rc *rc, const struct braid_rail *rail,
					    uint32_t first_psn, uint16_t mtu, void *owner);
/* Starts to connect it. It then receives, and may send once the other end has done the same. */
void braid_rc_connect(struct braid_rc_connection *connection, const struct braid_locator *remote,
		      const struct braid_rc_offer *offer);
/* Of the last of those two: 0, -EINPROGRESS, or the device's refusal. */
int braid_rc_outcome(struct braid_rc_connection *connection);
/* Reads the peer's flush word. As a connection's first work, that tests it. */
void braid_rc_flush(struct braid_rc_connection *connection);

static inline bool braid_rc_has_passed_test(const struct braid_rc_connection *connection)
{
	return connection->completed && !connection->events.has_failed;
}

/* Gives the connection up. Its unfinished RDMA fails later, when no read can land any more. */
void braid_rc_retire(struct braid_rc_connection *connection);

/* Whether others hold every send buffer, so that waiting would depend on them. */
static inline bool braid_rc_is_starved(const struct braid_rc_connection *connection)
{
	return !braid_rc_of(connection)->sends.stock.spare_count && !connection->copies_held;
}

/* For one more work request. */
static inline bool braid_rc_has_room(const struct braid_rc_connection *connection)
{
	return connection->posted - connection->completed < connection->posted_max;
}

/* Nothing more is posted on it, and braid_rc_tend reports it. */
static inline void braid_rc_note_failure(struct braid_rc_connection *connection)
{
	connection->events.has_failed = true;
	connection->posted_max = 0;
}

/* The packet must fit inline, and the connection have room. */
void braid_rc_send_one(struct braid_rc_connection *connection, void *packet, size_t size);

/* Its fast path. */
BRAID_INLINE void braid_rc_send_inline(struct braid_rc_connection *connection, void *packet,
				       size_t size)
{
	struct ibv_qp_ex *qp = connection->qp.extended;

	if (!qp) {
		braid_rc_send_one(connection, packet, size);
		return;
	}
	ibv_wr_start(qp);
	qp->wr_id = connection->id_base | ++connection->posted;
	qp->wr_flags = IBV_SEND_INLINE;
	if (unlikely(!(connection->posted & connection->signal_mask)))
		qp->wr_flags |= IBV_SEND_SIGNALED;
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, packet, size);
	if (unlikely(ibv_wr_complete(qp)))
		braid_rc_note_failure(connection);
}

/* The same for a packet in a buffer that the carrier has lent. */
void braid_rc_send_in_place(struct braid_rc_connection *connection,
			    struct braid_send_buffer *buffer, void *packet, size_t size);
/* False if the connection has no room now. Never calls `finish` itself. */
bool braid_rc_start(struct braid_rc_connection *connection, struct braid_rdma *rdma);

/* Between this link's files. */
/* A failed completion has no valid opcode, so the work id tells. */
#define BRAID_RC_WORK_IS_RECEIVE (1ULL << 63)
#define BRAID_RC_WORK_IS_FLUSH (1ULL << 62)
#define BRAID_RC_SERIAL_MASK (((1ULL << 30) - 1) << 32)

/* Reports failed connections, and takes retired ones a step towards their end. */
void braid_rc_tend_connections(struct braid_rc *rc, uint64_t now_ns);
void braid_rc_destroy_now(struct braid_rc_connection *connection);
/* Whether the completion queue may be polled. */
bool braid_rc_resume(struct braid_rc *rc);
unsigned braid_rc_send(struct braid_route *route, const struct braid_packet *packets,
		       unsigned count);
void braid_rc_abandon_transfers(struct braid_rc_connection *connection);

#endif
