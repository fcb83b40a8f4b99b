/*
 * The packets on the network, little-endian; docs/wire.md explains them. Any change here,
 * in a record or in wire/frames.h needs a new BRAID_WIRE_VERSION, and goes in contrib/braid.lua
 * too.
 */
#ifndef BRAID_WIRE_PACKET_H
#define BRAID_WIRE_PACKET_H

#include "base/address.h"
#include "link/exposure.h"
#include "link/rc.h"

#define BRAID_OTHER_VERSION_TEXT "speaks wire version %u, and this process version %u"
/* No frame is sent further than this ahead of the cumulative ack. */
#define BRAID_WINDOW_MAX 1024
#define BRAID_LANE_MAX 16
#define BRAID_PIECE_UNIT 256
/* Every link takes a frame of this size. */
#define BRAID_FRAME_MIN 480

enum braid_packet_kind {
	/* These three have a sequence number. */
	BRAID_PACKET_FRAME,
	BRAID_PACKET_CONTROL,
	BRAID_PACKET_PIECE,

	BRAID_PACKET_ACK,
	BRAID_PACKET_PROBE,
	BRAID_PACKET_HELLO,
	BRAID_PACKET_HELLO_REPLY,
	BRAID_PACKET_PING, /* padded to any size */
	BRAID_PACKET_PONG, /* of the same size */
	BRAID_PACKET_FIN,
	BRAID_PACKET_FIN_REPLY,
	BRAID_PACKET_DATAGRAM, /* a frame that is sent once */
};

enum braid_packet_flags {
	BRAID_ACK_NOW = 1,
	BRAID_GAVE_UP = 2, /* on a FIN: frames may have been lost */
};

/* The high bits of `flags` number the sender's lane, within which `serial` counts. */
#define BRAID_LANE_SHIFT 4
_Static_assert(BRAID_LANE_MAX == 1 << (8 - BRAID_LANE_SHIFT), "any value names a lane");

struct braid_header {
	uint8_t version; /* this and `to` keep their places in every version */
	uint8_t kind;
	uint8_t flags;
	uint8_t window;	 /* frames that the sender will take beyond `ack`, in code */
	uint16_t way;	 /* 0 on RC; answers go back by the same */
	uint16_t serial; /* counts a lane's datagrams, rounds of hellos, or pings */
	uint64_t to, from;
	uint32_t sequence; /* on a hello, a bit for each rail where its sender has a backlog */
	uint32_t ack;	   /* the first frame not yet received */
};

/*
 * On RC, a packet may start with this instead. Its connection tells the rest: who sent it, and that
 * its frame follows the last one. That frame is a whole eager message, whose first word is left
 * out.
 */
struct braid_brief_header {
	uint8_t mark; /* BRAID_IS_BRIEF, a bit that no version and no kind of frame has */
	uint8_t message_flags;
	uint8_t window;
	uint8_t sequence; /* its low byte, as a check */
	uint32_t ack;
};

#define BRAID_IS_BRIEF 0x80

/* Windows of 128 and more are rounded down to a multiple of 8. */
static inline uint8_t braid_window_encode(uint32_t frames)
{
	return frames < 128 ? frames : 112 + frames / 8;
}

static inline uint32_t braid_window_decode(uint8_t code)
{
	return code < 128 ? braid_max(code, 1) : braid_min((code - 112) * 8, BRAID_WINDOW_MAX);
}

_Static_assert(BRAID_RAIL_MAX == 32 && BRAID_FLOW_MAX == 16, "any value names a way");

static inline uint16_t braid_way_encode(unsigned from_rail, unsigned to_rail, unsigned flow)
{
	return to_rail | from_rail << 5 | flow << 10;
}

static inline unsigned braid_way_to_rail(uint16_t way)
{
	return way % BRAID_RAIL_MAX;
}

static inline unsigned braid_way_from_rail(uint16_t way)
{
	return (way >> 5) % BRAID_RAIL_MAX;
}

static inline unsigned braid_way_flow(uint16_t way)
{
	return (way >> 10) % BRAID_FLOW_MAX;
}

static inline bool braid_packet_is_hello(const struct braid_header *header)
{
	return header->kind == BRAID_PACKET_HELLO || header->kind == BRAID_PACKET_HELLO_REPLY;
}

/* Rounds count from 1. Such a hello only tests a way, and is no sign of traffic to come on it. */
static inline bool braid_packet_is_of_round(const struct braid_header *header)
{
	return braid_packet_is_hello(header) && header->serial;
}

/* Starts the body of an ACK: the last serial seen on each of its receiver's lanes. */
struct braid_echoes {
	uint16_t serials[BRAID_LANE_MAX];
};

/* Part of a frame that was cut for a link with larger packets. Its bytes follow. */
struct braid_piece {
	uint16_t frame_size, offset;
	uint8_t frame_kind, unused[3];
};

enum braid_control_kind {
	BRAID_CONTROL_OFFER,
	BRAID_CONTROL_READY,
	BRAID_CONTROL_CLOSE,
};

/* A step in the life of an RC connection. Each end numbers its attempts, from 1. */
struct braid_control {
	uint8_t kind;
	uint8_t sender_rail, receiver_rail, flow;
	uint32_t sender_attempt, receiver_attempt; /* 0: none */
	uint32_t padding;
	struct braid_rc_offer offer;
};

/* Questions are padded to these sizes, in every version. */
#define BRAID_QUERY_SIZE 512
#define BRAID_CONNREQ_SIZE 792
/* A RECORD or a MISMATCH repeats so much of its question's data. */
#define BRAID_ECHOED_SIZE 8

enum braid_bootstrap_kind {
	BRAID_BOOTSTRAP_QUERY,
	BRAID_BOOTSTRAP_RECORD,
	BRAID_BOOTSTRAP_CONNREQ,
	BRAID_BOOTSTRAP_PENDING,
	BRAID_BOOTSTRAP_REJECT,
	BRAID_BOOTSTRAP_MISMATCH, /* to a question with another version or auth_key */
};

/* At a bootstrap port or a listener. The fields keep their places in every version. */
struct braid_bootstrap_packet {
	uint8_t version, kind;
	uint16_t data_size;
	uint32_t unused;
	uint64_t nonce; /* the asker's, and echoed */
	/* Data, a record, padding, and a signature of all the rest. That is 0 with no auth_key. */
	uint8_t body[BRAID_CONNREQ_SIZE - 16];
};

#define BRAID_FRAME_MAX (BRAID_PACKET_MAX - sizeof(struct braid_header))

_Static_assert(sizeof(struct braid_header) == 32, "wire layout");
_Static_assert(sizeof(struct braid_brief_header) == 8, "wire layout");
_Static_assert(sizeof(struct braid_piece) == 8, "wire layout");
_Static_assert(sizeof(struct braid_control) == 40, "wire layout");
_Static_assert(sizeof(struct braid_bootstrap_packet) == BRAID_CONNREQ_SIZE, "wire layout");
_Static_assert(BRAID_FRAME_MAX < 64 * BRAID_PIECE_UNIT, "one word lists a frame's units");

#endif
