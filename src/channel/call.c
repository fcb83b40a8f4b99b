/* The caller's side of a connection, and the channel that each side makes for it. */
#include "channel/call.h"

#include <unistd.h>

#include "channel/remote.h"
#include "link/socket.h"

/* With no word at all from the listener. While it rings, FI_BRAID_TIMEOUT applies. */
#define SILENCE_MAX_NS (10 * BRAID_SECOND)
#define ANSWERS_PER_TICK 16

struct braid_call {
	int socket;
	bool has_rung, was_turned_away;
	uint64_t heard_at_ns; /* 0 until the first tick */
	struct braid_door to;
	struct braid_call_packet packet;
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

int braid_channel_call(struct braid_channel *channel, struct braid_door *from,
		       const struct braid_door *to, struct iovec data)
{
	const struct braid_hub *hub = channel->hub;
	struct braid_call *call = calloc(1, sizeof(*call));

	if (!call)
		return -FI_ENOMEM;
	call->to = *to;
	call->packet = (struct braid_call_packet){.version = BRAID_WIRE_VERSION,
						  .kind = BRAID_CALL,
						  .data_size = data.iov_len,
						  .record_size = hub->introduction_size};
	braid_copy(call->packet.data, data.iov_base, data.iov_len);
	memcpy(call->packet.record, hub->introduction, hub->introduction_size);
	call->socket = braid_socket_open_to(from, to, hub->settings->traffic_class);

	int error = call->socket < 0 ? call->socket : braid_host_random(&call->packet.token);
	channel->call = call;
	if (error || (error = list_by_token(channel, ~call->packet.token))) {
		braid_call_end(channel);
		return error;
	}
	braid_secret_seal(hub->secret, &call->packet, sizeof(call->packet));
	channel->is_caller = channel->record->has_door = true;
	channel->record->door = *to;
	braid_channel_connect(channel);
	return 0;
}

/* Where nobody listens, the host's refusal turns up on a later send or receive. */
static void note_error(struct braid_call *call)
{
	call->was_turned_away |= errno == ECONNREFUSED;
}

void braid_call_repeat(struct braid_channel *channel)
{
	struct braid_call *call = channel->call;

	if (!braid_socket_send(call->socket, &call->packet,
			       sizeof(call->packet) + BRAID_SIGNATURE_SIZE, &call->to))
		note_error(call);
}

static void take_answer(struct braid_channel *channel, const struct braid_call_packet *answer,
			size_t size)
{
	size_t body_size = offsetof(struct braid_call_packet, data) + answer->data_size;
	struct braid_hub *hub = channel->hub;
	struct iovec data = {0};

	if (size < offsetof(struct braid_call_packet, data) || answer->token != ~channel->token) {
		hub->door_stats.dropped++;
		return;
	}
	if (answer->version != BRAID_WIRE_VERSION) {
		braid_channel_fail_for_version(channel, answer->version);
	} else if (answer->data_size > BRAID_CALL_DATA_MAX ||
		   size != body_size + BRAID_SIGNATURE_SIZE ||
		   !braid_secret_is_sealed(hub->secret, answer, body_size)) {
		braid_channel_fail(channel, "has another auth_key than this endpoint");
	} else if (answer->kind == BRAID_CALL_RINGS) {
		channel->call->has_rung = true;
		channel->call->heard_at_ns = hub->now_ns;
		return;
	} else {
		braid_channel_fail(channel, "has refused the connection");
		data = (struct iovec){(void *)answer->data, answer->data_size};
	}
	hub->upcalls.refused(channel, FI_ECONNREFUSED, data);
}

static bool read_answer(struct braid_channel *channel)
{
	struct braid_call_packet answer = {0};
	ssize_t size = braid_socket_receive(channel->call->socket, &answer, sizeof(answer), NULL);

	if (size < 0)
		note_error(channel->call);
	else
		take_answer(channel, &answer, size);
	return size >= 0 && !braid_channel_has_ended(channel);
}

void braid_call_tick(struct braid_channel *channel)
{
	const struct braid_hub *hub = channel->hub;
	struct braid_call *call = channel->call;

	if (channel->record->id || braid_channel_has_ended(channel)) {
		braid_call_end(channel);
		return;
	}
	if (!call->heard_at_ns)
		call->heard_at_ns = hub->now_ns;
	/* Thousands may be calling, so each looks at its socket only before it calls again. */
	if (hub->now_ns < channel->retry_at_ns)
		return;
	for (unsigned count = 0; count < ANSWERS_PER_TICK && read_answer(channel);)
		count++;

	uint64_t silent_ns = hub->now_ns - call->heard_at_ns;
	/* A listener that has rung may have closed after accepting, with the welcome on its way. */
	if (braid_channel_has_ended(channel) ||
	    (silent_ns < braid_min(SILENCE_MAX_NS, hub->settings->timeout_ns) &&
	     (call->has_rung || !call->was_turned_away)))
		return;
	if (call->was_turned_away)
		braid_channel_fail(channel, "is not listening");
	else
		braid_channel_fail(channel, "did not answer for %.1f s",
				   (double)silent_ns / BRAID_SECOND);
	hub->upcalls.refused(channel, call->was_turned_away ? FI_ECONNREFUSED : FI_ETIMEDOUT,
			     (struct iovec){0});
}

void braid_call_end(struct braid_channel *channel)
{
	if (!channel->is_connection || !channel->call)
		return;
	if (channel->call->socket >= 0)
		close(channel->call->socket);
	free(channel->call);
	channel->call = NULL;
}

int braid_channel_answer(struct braid_channel *channel, const struct braid_caller *caller)
{
	int error = braid_channel_learn(channel, &caller->record);

	if (!error)
		error = list_by_token(channel, caller->token);
	if (!error)
		braid_channel_connect(channel);
	return error;
}
