/*
 * The one protocol by which strangers meet at a UDP port: a signed question, repeated until it gets
 * a signed answer. No answer is larger than its question, so a port cannot amplify traffic.
 */
#ifndef BRAID_BOOTSTRAP_EXCHANGE_H
#define BRAID_BOOTSTRAP_EXCHANGE_H

#include "base/ip.h"
#include "base/secret.h"
#include "wire/packet.h"

/* How FI_BRAID_STATS names the packets at these ports. */
#define BRAID_BOOTSTRAP_STATS_NAME "door"

struct braid_bootstrap_message {
	enum braid_bootstrap_kind kind;
	uint64_t nonce;
	struct iovec data, record;
};

enum braid_verdict {
	BRAID_MALFORMED,
	/* Of these two, only the nonce and the first bytes of the data can be read. */
	BRAID_OTHER_VERSION,
	BRAID_OTHER_KEY,
	BRAID_GENUINE,
};

struct braid_bootstrap_arrival {
	enum braid_verdict verdict;
	uint8_t version;
	struct braid_bootstrap_message message; /* it points into `packet` */
	struct braid_ip_port from;
	struct braid_bootstrap_packet packet;
};

/* These two set errno if they fail. */
bool braid_bootstrap_send(int socket, struct braid_secret secret,
			  const struct braid_bootstrap_message *message,
			  const struct braid_ip_port *to);
/* Reads a packet, and is the only judge of whether it can be believed. False if there is none. */
bool braid_bootstrap_receive(int socket, struct braid_secret secret,
			     struct braid_bootstrap_arrival *arrival);

/* Appends why a stranger cannot be talked to, in words that go after its name. */
void braid_bootstrap_explain(const struct braid_bootstrap_arrival *arrival, char *text,
			     size_t capacity);
/*
 * Whether it is a genuine question of this kind. One from a stranger is answered with a mismatch.
 */
bool braid_bootstrap_admit(int socket, const struct braid_bootstrap_arrival *arrival,
			   enum braid_bootstrap_kind kind);

#endif
