/* The listener's side of a connection: each request is offered once, however often it comes. */
#include <unistd.h>

#include "channel/cm.h"
#include "link/socket.h"

#define CONNREQS_PER_POLL 64
/* Far longer than a client pauses between two tries. */
#define LINGER_NS (30 * BRAID_SECOND)

int braid_listener_open(struct braid_listener *listener, uint8_t traffic_class)
{
	braid_list_init(&listener->open);
	braid_list_init(&listener->settled);
	listener->socket = braid_socket_listen(&listener->bootstrap, traffic_class);
	return listener->socket < 0 ? listener->socket : 0;
}

/* An answer is shorter than its request, so a listener cannot be used to amplify traffic. */
static void answer(const struct braid_listener *listener, const struct braid_client *client,
		   enum braid_cm_kind kind, struct iovec data)
{
	struct braid_cm_packet packet = {.version = BRAID_WIRE_VERSION,
					 .kind = kind,
					 .data_size = data.iov_len,
					 .token = client->token};
	size_t size = offsetof(struct braid_cm_packet, data) + data.iov_len;

	braid_copy(packet.data, data.iov_base, data.iov_len);
	if (kind != BRAID_CM_MISMATCH) {
		braid_secret_sign_packet(listener->secret, &packet, size);
		size += BRAID_SIGNATURE_SIZE;
	}
	braid_socket_send(listener->socket, &packet, size, &client->address);
}

static void answer_connreq(const struct braid_listener *listener, struct braid_connreq *connreq)
{
	if (connreq->state == BRAID_CONNREQ_REFUSED)
		answer(listener, &connreq->client, BRAID_CM_REJECT,
		       (struct iovec){connreq->data, connreq->data_size});
	else
		answer(listener, &connreq->client, BRAID_CM_PENDING, (struct iovec){0});
}

static void linger(struct braid_listener *listener, struct braid_connreq *connreq)
{
	connreq->heard_at_ns = braid_host_now_ns();
	braid_list_move(&listener->settled, &connreq->link);
}

void braid_listener_take(struct braid_listener *listener, struct braid_connreq *connreq)
{
	if (connreq->state != BRAID_CONNREQ_OPEN)
		return;
	listener->open_count--;
	connreq->state = BRAID_CONNREQ_TAKEN;
	linger(listener, connreq);
}

void braid_listener_refuse(struct braid_listener *listener, struct braid_connreq *connreq,
			   struct iovec data)
{
	braid_listener_take(listener, connreq);
	connreq->state = BRAID_CONNREQ_REFUSED;
	connreq->data_size = data.iov_len;
	braid_copy(connreq->data, data.iov_base, data.iov_len);
	answer_connreq(listener, connreq);
}

static void forget(struct braid_listener *listener, struct braid_connreq *connreq)
{
	braid_map_remove(&listener->by_token, connreq->client.token);
	braid_list_remove(&connreq->link);
	listener->destroy(connreq);
}

/* With no room or no memory it does nothing, and the client tries again. */
static void offer(struct braid_listener *listener, const struct braid_client *client,
		  const struct braid_cm_packet *cm)
{
	struct braid_connreq *connreq =
		listener->open_count < listener->backlog ? listener->create(listener) : NULL;

	if (!connreq)
		return;
	*connreq = (struct braid_connreq){.client = *client, .data_size = cm->data_size};
	memcpy(connreq->data, cm->data, cm->data_size);
	braid_list_append(&listener->open, &connreq->link);
	if (braid_map_put(&listener->by_token, client->token, connreq) ||
	    !listener->offer(listener, connreq))
		forget(listener, connreq);
	else
		listener->open_count++;
}

static bool take_connreq(struct braid_listener *listener, const struct braid_cm_packet *cm,
			 struct braid_client *client)
{
	struct braid_connreq *connreq = braid_map_get(&listener->by_token, cm->token);

	client->token = cm->token;
	if (cm->version != BRAID_WIRE_VERSION ||
	    !braid_secret_verify_packet(listener->secret, cm, sizeof(*cm))) {
		answer(listener, client, BRAID_CM_MISMATCH, (struct iovec){0});
		return false;
	}
	if (!cm->token || !~cm->token || cm->data_size > sizeof(cm->data) ||
	    cm->record_size > sizeof(cm->record) ||
	    braid_record_decode(&client->record, cm->record, cm->record_size) ||
	    !client->record.is_whole)
		return false;
	if (!connreq) {
		answer(listener, client, BRAID_CM_PENDING, (struct iovec){0});
		offer(listener, client, cm);
		return true;
	}
	if (connreq->state != BRAID_CONNREQ_OPEN)
		linger(listener, connreq);
	answer_connreq(listener, connreq);
	return true;
}

void braid_listener_poll(struct braid_listener *listener)
{
	struct braid_connreq *oldest;
	struct braid_client client;
	struct {
		struct braid_cm_packet cm;
		uint8_t signature[BRAID_SIGNATURE_SIZE];
	} packet;

	for (unsigned count = 0; count < CONNREQS_PER_POLL; count++) {
		ssize_t size = braid_socket_receive(listener->socket, &packet, sizeof(packet),
						    &client.address);

		if (size < 0)
			break;
		listener->dropped += size != sizeof(packet) || packet.cm.kind != BRAID_CM_CONNREQ ||
				     !take_connreq(listener, &packet.cm, &client);
	}
	while ((oldest = braid_list_first(&listener->settled, struct braid_connreq, link)) &&
	       braid_host_now_ns() - oldest->heard_at_ns > LINGER_NS)
		forget(listener, oldest);
}

void braid_listener_close(struct braid_listener *listener)
{
	struct braid_connreq *connreq;

	while ((connreq = braid_list_first(&listener->open, struct braid_connreq, link)))
		braid_listener_refuse(listener, connreq, (struct iovec){0});
	while ((connreq = braid_list_pop(&listener->settled, struct braid_connreq, link)))
		forget(listener, connreq);
	braid_map_destroy(&listener->by_token);
	close(listener->socket);
}
