/*
 * What all links have in common, and the interface of those that cross a network. A carrier is one
 * such link on one rail: it moves packets and knows nothing of what is in them or of retries.
 */
#ifndef BRAID_LINK_LINK_H
#define BRAID_LINK_LINK_H

#include "base/attention.h"
#include "base/buffer.h"
#include "base/list.h"
#include "base/stats.h"
#include "rail/rail.h"

/* The largest packet on any carrier: 8 KiB of payload and its headers. */
#define BRAID_PACKET_MAX (8 * BRAID_KIB + 64)
/* The most packets that one call may send: two whole segmented UDP sends at MTU 1500. */
#define BRAID_BATCH_MAX 88
/* Each flow of a carrier has another UDP source port, and so may take another path. */
#define BRAID_FLOW_MAX 16
/* A peer is given up when the memory or descriptors that it needs have been lacking for so long. */
#define BRAID_SHORTAGE_MAX_NS (5 * BRAID_SECOND)

/*
 * The tail may be empty. A carrier has done with both parts when its send returns, unless the
 * packet lies in one of its send buffers.
 */
struct braid_packet {
	struct iovec head, tail;
};

/* A carrier and a destination on it. */
struct braid_route {
	struct braid_carrier *carrier;
	uint16_t mtu;
	uint16_t way; /* the owner's name for it */
	union {
		struct {
			union braid_sockaddr address;
			uint8_t address_size, flow;
			uint16_t plain_sends; /* to go before it tries segmentation again */
		} udp;
		struct {
			struct braid_handle *handle;
			uint32_t qp_number;
		} ud;
	};
};

/* Returns how many it took; the rest found its queue full. Delivers nothing. */
typedef unsigned braid_send_fn(struct braid_route *route, const struct braid_packet *packets,
			       unsigned count);

struct braid_carrier_ops {
	const char *link;
	/* Makes a route, which needs no release. Datagram carriers only. */
	int (*aim)(struct braid_carrier *carrier, const struct braid_locator *remote, unsigned flow,
		   struct braid_route *route);
	/* The route has long been silent, so what was learnt for it may be stale. May be NULL. */
	void (*doubt)(struct braid_route *route);
	braid_send_fn *send;
	/* Returns a descriptor that the next arrival makes readable. */
	int (*arm)(struct braid_carrier *carrier);
	/*
	 * Datagram carriers only, every few milliseconds while the rail is up. It repairs the
	 * carrier, and brings its locator up to date.
	 */
	void (*follow_rail)(struct braid_carrier *carrier);
	/* About every millisecond: grows its queues, and with them its capacity. May be NULL. */
	void (*grow)(struct braid_carrier *carrier, bool is_in_use);
	void (*close)(struct braid_carrier *carrier);
};

/* The packet is valid only during the call, and may have any alignment. */
typedef void braid_receive_fn(void *owner, struct braid_carrier *carrier, const char *packet,
			      size_t size);

/* Hands over a bounded batch of arrivals, and returns the number of events. */
typedef unsigned braid_poll_fn(struct braid_carrier *carrier);

struct braid_carrier {
	const struct braid_carrier_ops *ops;
	braid_poll_fn *poll;
	const struct braid_rail *rail;
	const char *name;
	struct braid_locator locator;
	uint32_t capacity;			 /* packets that can wait for a poll */
	bool has_queue_per_sender;		 /* each with that capacity */
	struct braid_send_buffers *send_buffers; /* or NULL */
	int socket; /* at which packets arrive, or -1 if a poll needs no system call */
	/* The last send stopped at a packet whose tail cannot be read. The owner clears this. */
	bool has_met_fault;

	/* The owner's: set after opening. */
	braid_receive_fn *receive;
	/* Gets the start of a packet that met a closed UDP port. It may run within a send. */
	braid_receive_fn *unreachable;
	void *owner;
	struct braid_attention *attention;
	struct braid_link_stats stats;
	struct braid_list hot_link;
	struct braid_carrier *elder; /* the first on its receive queue, which counts the senders */
	uint32_t sender_count, last_sender_count;
	uint8_t index, window;
	uint32_t streak; /* events since a poll last found none */
	bool was_used;
};

struct braid_udp_options {
	const struct braid_settings *settings; /* must outlive the carrier */
	uint16_t port;			       /* to take if it is free, or 0 */
	bool may_fragment;
};

int braid_udp_open(const struct braid_rail *rail, struct braid_udp_options options,
		   struct braid_carrier **carrier);
/* It may block. If it `starts_small`, it pins little until it is in use. */
int braid_ud_open(const struct braid_rail *rail, bool starts_small, struct braid_carrier **carrier);
/* A carrier on the same port as `sibling`, whose queue pair it shares. */
int braid_ud_join(const struct braid_rail *rail, struct braid_carrier *sibling,
		  struct braid_carrier **carrier);
/* The least memory that a UD carrier must lock for buffers. Some devices lock their queues too. */
size_t braid_ud_least_locked(const struct braid_rail *rail);

#endif
