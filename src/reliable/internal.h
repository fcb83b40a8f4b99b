/* Between the files of this module. */
#ifndef BRAID_RELIABLE_INTERNAL_H
#define BRAID_RELIABLE_INTERNAL_H

#include "reliable/reliable.h"

enum braid_frame_state {
	BRAID_FRAME_UNSENT,
	BRAID_FRAME_ON_DATAGRAM,
	BRAID_FRAME_ON_RC,
	BRAID_FRAME_LOST,
	BRAID_FRAME_SACKED, /* the peer has it, behind a gap */
};

/* The `pool` of a frame that lies in a send buffer of a carrier. */
#define BRAID_IN_SEND_BUFFER BRAID_FRAME_POOLS
#define BRAID_SMALL_BODY_MAX 120

struct braid_frame {
	struct braid_frame *next;
	struct iovec lent;
	uint32_t serial; /* of its last datagram */
	uint16_t body_size;
	uint16_t pieces_sent;
	uint8_t state, pool, lane;
	uint8_t doubted_lane;  /* 1 + the lane on which it was last taken for lost, or 0 */
	uint32_t overtaken_us; /* when a later datagram was first seen to have passed it, or 0 */
	struct braid_header header;
	char body[];
};

_Static_assert(offsetof(struct braid_frame, header) <= BRAID_HEADROOM, "it fits a send buffer");

struct braid_early_frame {
	uint64_t missing_units;
	uint16_t size;
	uint8_t kind;
	char body[];
};

/* The rest of its header is filled in when it is queued and sent. */
static inline void braid_frame_init(struct braid_frame *frame, unsigned pool)
{
	memset(frame, 0, offsetof(struct braid_frame, header));
	frame->pool = pool;
	frame->header.kind = BRAID_PACKET_FRAME;
}

static inline void braid_reliable_address(const struct braid_reliable *reliable,
					  struct braid_header *header)
{
	header->version = BRAID_WIRE_VERSION;
	header->to = reliable->peer_id;
	header->from = reliable->own_id;
}

static inline uint64_t braid_reliable_now_ns(const struct braid_reliable *reliable)
{
	return reliable->common->local->now_ns;
}

static inline void braid_reliable_make_ready(struct braid_reliable *reliable)
{
	braid_task_make_ready(braid_paths_task(&reliable->paths));
}

static inline void braid_reliable_ask_for_ticks(struct braid_reliable *reliable)
{
	braid_task_ask_for_ticks(braid_paths_task(&reliable->paths));
}

static inline void braid_reliable_use(struct braid_reliable *reliable,
				      const struct braid_route *route)
{
	braid_network_use(braid_paths_network(&reliable->paths), route->carrier);
}

/* The one whose window is granted, in a packet that leaves by this route. */
static inline const struct braid_carrier *braid_inbound_carrier(const struct braid_inbound *in,
								const struct braid_route *route)
{
	return braid_sender_carrier(&in->sender) ?: route->carrier;
}

/* The ack has left with a frame. */
static inline void braid_inbound_note_acked(struct braid_inbound *in)
{
	in->owed_count = 0;
	in->has_owed_for_a_tick = false;
}

/* reliable.c */
/* False if the carrier is full, and the hello is still owed. */
bool braid_reliable_send_hello(struct braid_reliable *reliable);

/* outbound.c */
void braid_outbound_init(struct braid_reliable *reliable);
bool braid_outbound_queue_control(struct braid_reliable *reliable,
				  const struct braid_control *control);
/* A frame in registered memory, which needs no second copy. NULL if the carrier has none. */
struct braid_frame *braid_frame_borrow(const struct braid_carrier *carrier, size_t body_size);
/* Puts it behind the others, with the next sequence number. */
void braid_frame_queue(struct braid_reliable *reliable, struct braid_frame *frame,
		       size_t body_size);
void braid_frame_free(struct braid_reliable *reliable, struct braid_frame *frame);
void braid_frame_lend_zeroes(struct braid_frame *frame);
bool braid_outbound_discard(struct braid_reliable *reliable);

/* transmit.c */
/* Sends one packet that has no sequence number, and may be lost. False if the carrier is full. */
bool braid_transmit_signal(struct braid_reliable *reliable, struct braid_route *route,
			   struct braid_header header, struct iovec body);
/* The common case on RC: the new frame is the only one to send, and the window stays open. */
bool braid_transmit_lone_frame(struct braid_reliable *reliable);

/* The frame has left, for the first time or again. */
void braid_frame_note_sent(struct braid_outbound *out, struct braid_lane *lane,
			   struct braid_frame *frame, struct braid_carrier *carrier, bool is_rc);

/* brief.c */
static inline bool braid_frame_is_brief(const struct braid_frame *frame)
{
	return frame->header.kind == BRAID_PACKET_FRAME && *frame->body & BRAID_IS_BRIEF;
}

/* In a copy of the start of a frame's body, puts back the word that a brief header has replaced. */
void braid_brief_restore(const struct braid_frame *frame, char *copy);
/* Sends frames whose packets are ready, each with a brief header if it may have one. */
unsigned braid_brief_send(struct braid_rc_connection *connection, struct braid_frame **frames,
			  struct braid_packet *packets, unsigned count);

/* datagram.c */
void braid_datagram_transmit(struct braid_reliable *reliable);

/* loss.c */
/* False if the ack is out of date. */
bool braid_loss_take_ack(struct braid_reliable *reliable, const struct braid_header *header);
/* Call it before the ack of an ACK packet is taken. */
void braid_loss_find_mistakes(struct braid_reliable *reliable, const struct braid_header *header,
			      const char *body);
void braid_loss_take_report(struct braid_reliable *reliable, const char *body, size_t size);
/* Frames that are on a way of this lane which is gone are lost. */
void braid_loss_follow_lane(struct braid_reliable *reliable, struct braid_lane *lane);

/* inbound.c */
void braid_inbound_send_ack(struct braid_reliable *reliable);
bool braid_inbound_tick(struct braid_reliable *reliable);
/* Takes a frame, with the ack and the window of its header. */
void braid_inbound_take_frame(struct braid_reliable *reliable, struct braid_carrier *carrier,
			      const struct braid_header *header, const char *body, size_t size);

/* reorder.c */
/* Keeps an early frame, or a piece of any frame. False if it is malformed or memory is short. */
bool braid_reorder_hold(struct braid_inbound *in, const struct braid_header *header,
			const char *body, size_t size);
/* Removes the frame with this number. NULL unless it is all there; the caller frees it. */
struct braid_early_frame *braid_reorder_take(struct braid_inbound *in, uint32_t sequence);
void braid_reorder_drop(struct braid_inbound *in, uint32_t sequence);
/* Bit N stands for frame `expected` + N. Returns the size in bytes. */
size_t braid_reorder_list(const struct braid_inbound *in, uint8_t bitmap[BRAID_WINDOW_MAX / 8]);
void braid_reorder_discard(struct braid_inbound *in);

/* timer.c */
bool braid_timer_tick(struct braid_reliable *reliable);
/* Times the round trip of the datagram with this serial, unless one is being timed. */
void braid_timer_time(struct braid_timer *timer, const struct braid_lane *lane, uint32_t serial);
void braid_timer_take_echoes(struct braid_reliable *reliable, const struct braid_echoes *echoes);
void braid_timer_take_sample(struct braid_timer *timer, uint64_t sample_ns);
void braid_timer_note_answer(struct braid_reliable *reliable);
uint64_t braid_timer_delay_ns(const struct braid_reliable *reliable);
void braid_timer_restart(struct braid_reliable *reliable);

/* fin.c */
bool braid_fin_tick(struct braid_reliable *reliable);
/* Takes a FIN or its reply, or any packet after a stop. */
void braid_fin_take(struct braid_reliable *reliable, const struct braid_header *header);

#endif
