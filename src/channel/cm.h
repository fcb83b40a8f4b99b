/*
 * Connection management. The client repeats a connection request at a listener's UDP port, and the
 * listener keeps it until its application decides. A rejection goes back the same way; an
 * acceptance is the first frame of a channel that the server opens.
 */
#ifndef BRAID_CHANNEL_CM_H
#define BRAID_CHANNEL_CM_H

#include "channel/channel.h"
#include "wire/packet.h"

/* What a listener knows of a client. */
struct braid_client {
	uint64_t token;
	struct braid_ip_port address;
	struct braid_record record;
};

/* What does not fit is cut, as fi_cm(3) says. */
static inline struct iovec braid_cm_data(const void *bytes, size_t size)
{
	return (struct iovec){(void *)bytes, bytes ? braid_min(size, BRAID_CM_DATA_MAX) : 0};
}

/* connector.c */
/* The channel has no peer until one of the next two is called. NULL if memory is short. */
struct braid_channel *braid_channel_for_connection(struct braid_hub *hub);
/* Fills in whatever `from` leaves open. The `refused` upcall tells of any later failure. */
int braid_channel_request_connection(struct braid_channel *channel, struct braid_ip_port *from,
				     const struct braid_ip_port *to, struct iovec data);
int braid_channel_accept(struct braid_channel *channel, const struct braid_client *client);
/* Ends the channel now, and tells the peer. Never call it from an upcall. */
void braid_channel_disconnect(struct braid_channel *channel);

/* listener.c */
struct braid_connreq {
	struct braid_list link;
	enum {
		BRAID_CONNREQ_OPEN,
		BRAID_CONNREQ_TAKEN,
		BRAID_CONNREQ_REFUSED
	} state;
	uint64_t heard_at_ns;
	struct braid_client client;
	size_t data_size;
	uint8_t data[BRAID_CM_DATA_MAX]; /* the client's, and after a refusal ours */
};

struct braid_listener {
	int socket;
	struct braid_ip_port bootstrap;
	struct braid_secret secret;
	unsigned backlog, open_count;
	struct braid_map by_token;
	struct braid_list open, settled; /* the second in the order last heard */
	uint64_t dropped;
	/*
	 * These make and free the owner's object around a request, and offer it to the application.
	 */
	struct braid_connreq *(*create)(struct braid_listener *listener);
	bool (*offer)(struct braid_listener *listener, struct braid_connreq *connreq);
	void (*destroy)(struct braid_connreq *connreq);
};

/* The owner has set `bootstrap`, `secret`, `backlog` and the functions. */
int braid_listener_open(struct braid_listener *listener, uint8_t traffic_class);
void braid_listener_poll(struct braid_listener *listener);
/* After either of these, the request is kept until its client has been silent for half a minute. */
void braid_listener_take(struct braid_listener *listener, struct braid_connreq *connreq);
void braid_listener_refuse(struct braid_listener *listener, struct braid_connreq *connreq,
			   struct iovec data);
/* Refuses whatever is open. */
void braid_listener_close(struct braid_listener *listener);

#endif
