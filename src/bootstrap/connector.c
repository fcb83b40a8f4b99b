/* The client's side of a connection, and the channel that each side makes for it. */
#include "channel/cm.h"

#include <unistd.h>

#include "channel/remote.h"
#include "link/socket.h"

/* The limit for a listener that says nothing. While it says PENDING, FI_BRAID_TIMEOUT applies. */
#define SILENCE_MAX_NS (10 * BRAID_SECOND)
#define ANSWERS_PER_TICK 16

struct braid_connector {
	int socket;
	bool is_pending, was_turned_away;
	uint64_t heard_at_ns; /* 0 until the first tick */
	struct braid_ip_port to;
	struct braid_cm_packet packet;
	uint8_t signature[BRAID_SIGNATURE_SIZE];
};

struct braid_channel *braid_channel_for_connection(struct braid_hub *hub)
{
	struct braid_channel *channel = braid_channel_create(hub, &(struct braid_record){0});

	if (channel)
		channel->is_connection = true;
	return channel;
}

static int list_by_token(struct braid_channel *channel, uint64_t token)
{
	struct braid_map *by_id = &channel->hub->by_id;

	if (!token || braid_map_get(by_id, token))
		return -FI_EALREADY;
	if (braid_map_put(by_id, token, channel))
		return -FI_ENOMEM;
	channel->token = token;
	return 0;
}

int braid_channel_request_connection(struct braid_channel *channel, struct braid_ip_port *from,
				     const struct braid_ip_port *to, struct iovec data)
{
	const struct braid_hub *hub = channel->hub;
	struct braid_connector *connector = calloc(1, sizeof(*connector));

	if (!connector)
		return -FI_ENOMEM;
	connector->to = *to;
	connector->packet = (struct braid_cm_packet){.version = BRAID_WIRE_VERSION,
						     .kind = BRAID_CM_CONNREQ,
						     .data_size = data.iov_len,
						     .record_size = hub->encoded_record_size};
	braid_copy(connector->packet.data, data.iov_base, data.iov_len);
	memcpy(connector->packet.record, hub->encoded_record, hub->encoded_record_size);
	connector->socket = braid_socket_open_to(from, to, hub->settings->traffic_class);

	int error = connector->socket < 0 ? connector->socket
					  : braid_host_random(&connector->packet.token);
	channel->connector = connector;
	if (error || (error = list_by_token(channel, ~connector->packet.token))) {
		braid_connector_end(channel);
		return error;
	}
	braid_secret_sign_packet(hub->secret, &connector->packet, sizeof(connector->packet));
	channel->is_client = channel->record->has_bootstrap = true;
	channel->record->bootstrap = *to;
	braid_channel_connect(channel);
	return 0;
}

/* Where nobody listens, the host's refusal turns up on a later send or receive. */
static void note_error(struct braid_connector *connector)
{
	connector->was_turned_away |= errno == ECONNREFUSED;
}

void braid_connector_repeat(struct braid_channel *channel)
{
	struct braid_connector *connector = channel->connector;

	if (!braid_socket_send(connector->socket, &connector->packet,
			       sizeof(connector->packet) + BRAID_SIGNATURE_SIZE, &connector->to))
		note_error(connector);
}

static void take_answer(struct braid_channel *channel, const struct braid_cm_packet *answer,
			size_t size)
{
	size_t body_size = offsetof(struct braid_cm_packet, data) + answer->data_size;
	struct braid_hub *hub = channel->hub;
	struct iovec data = {0};

	if (size < offsetof(struct braid_cm_packet, data) || answer->token != ~channel->token) {
		hub->bootstrap_stats.dropped++;
		return;
	}
	if (answer->version != BRAID_WIRE_VERSION) {
		braid_channel_fail_for_version(channel, answer->version);
	} else if (answer->data_size > BRAID_CM_DATA_MAX ||
		   size != body_size + BRAID_SIGNATURE_SIZE ||
		   !braid_secret_verify_packet(hub->secret, answer, body_size)) {
		braid_channel_fail(channel, "has another auth_key than this endpoint");
	} else if (answer->kind == BRAID_CM_PENDING) {
		channel->connector->is_pending = true;
		channel->connector->heard_at_ns = hub->now_ns;
		return;
	} else {
		braid_channel_fail(channel, "has refused the connection");
		data = (struct iovec){(void *)answer->data, answer->data_size};
	}
	hub->upcalls.refused(channel, FI_ECONNREFUSED, data);
}

static bool read_answer(struct braid_channel *channel)
{
	struct braid_cm_packet answer = {0};
	ssize_t size =
		braid_socket_receive(channel->connector->socket, &answer, sizeof(answer), NULL);

	if (size < 0)
		note_error(channel->connector);
	else
		take_answer(channel, &answer, size);
	return size >= 0 && !braid_channel_has_ended(channel);
}

void braid_connector_tick(struct braid_channel *channel)
{
	const struct braid_hub *hub = channel->hub;
	struct braid_connector *connector = channel->connector;

	if (channel->record->id || braid_channel_has_ended(channel)) {
		braid_connector_end(channel);
		return;
	}
	if (!connector->heard_at_ns)
		connector->heard_at_ns = hub->now_ns;
	/*
	 * Thousands may be connecting, so each reads its socket only before it repeats its request.
	 */
	if (hub->now_ns < channel->retry_at_ns)
		return;
	for (unsigned count = 0; count < ANSWERS_PER_TICK && read_answer(channel);)
		count++;

	uint64_t silent_ns = hub->now_ns - connector->heard_at_ns;
	/*
	 * A listener that said PENDING may have accepted and then closed, with its reply on the
	 * way.
	 */
	if (braid_channel_has_ended(channel) ||
	    (silent_ns < braid_min(SILENCE_MAX_NS, hub->settings->timeout_ns) &&
	     (connector->is_pending || !connector->was_turned_away)))
		return;
	if (connector->was_turned_away)
		braid_channel_fail(channel, "is not listening");
	else
		braid_channel_fail(channel, "did not answer for %.1f s",
				   (double)silent_ns / BRAID_SECOND);
	hub->upcalls.refused(channel, connector->was_turned_away ? FI_ECONNREFUSED : FI_ETIMEDOUT,
			     (struct iovec){0});
}

void braid_connector_end(struct braid_channel *channel)
{
	if (!channel->is_connection || !channel->connector)
		return;
	if (channel->connector->socket >= 0)
		close(channel->connector->socket);
	free(channel->connector);
	channel->connector = NULL;
}

int braid_channel_accept(struct braid_channel *channel, const struct braid_client *client)
{
	int error = braid_channel_learn(channel, &client->record);

	if (!error)
		error = list_by_token(channel, client->token);
	if (!error)
		braid_channel_connect(channel);
	return error;
}
