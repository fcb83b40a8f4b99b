/* The server accepts or refuses with a CM reply, which is its first message. */
#include "ops/connection.h"

#include "ops/state.h"

_Static_assert(sizeof(struct braid_envelope) + BRAID_CM_DATA_MAX <= BRAID_FRAME_MIN,
	       "a CM reply is never cut");

struct braid_peer *braid_connection_open(struct braid_engine *engine,
					 const struct braid_bindings *bound, fi_addr_t name)
{
	struct braid_channel *channel = braid_channel_for_connection(&engine->hub);

	if (!channel)
		return NULL;

	struct braid_peer *peer = braid_peer_of(channel);
	peer->bound = bound;
	peer->matcher = bound->matcher;
	peer->name = name;
	peer->name_count = 1;
	return peer;
}

static bool queue_cm_reply(struct braid_peer *peer, bool refuses, struct iovec data)
{
	struct braid_send *send = braid_pool_get(&braid_engine_of(peer)->send_pool);
	void *copy = send ? malloc(data.iov_len + 1) : NULL;

	if (!copy) {
		free(send);
		return false;
	}
	braid_copy(copy, data.iov_base, data.iov_len);
	*send = (struct braid_send){
		.peer = peer,
		.state = BRAID_SEND_AWAY,
		.envelope = {.flags = BRAID_IS_CM_REPLY, .length = data.iov_len, .tag = refuses},
		.flags = BRAID_UNREPORTED,
		.copy = copy};
	braid_buffer_init(&send->buffer, &(struct iovec){copy, data.iov_len}, 1);
	braid_list_init(&send->link);
	braid_send_queue(send);
	return true;
}

int braid_connection_answer(struct braid_peer *peer, const struct braid_client *client,
			    bool refuses, struct iovec data)
{
	int error = braid_channel_accept(&peer->channel, client);

	if (error)
		return error;
	peer->is_established = !refuses;
	/*
	 * The event comes before the reply is sent: servers expect it ahead of the same client's
	 * next request.
	 */
	if (!refuses)
		peer->bound->tell(peer->bound, &(struct braid_cm_event){.is_open = true});
	if (queue_cm_reply(peer, refuses, data))
		braid_pump(peer);
	else
		braid_give_up_for_memory(peer);
	return 0;
}

void braid_connection_take_refusal(struct braid_channel *channel, int error, struct iovec data)
{
	const struct braid_bindings *bound = braid_peer_of(channel)->bound;

	if (bound->tell)
		bound->tell(bound,
			    &(struct braid_cm_event){.error = error,
						     .text = braid_channel_close_reason(channel),
						     .data = data});
}

void braid_connection_take_reply(const struct braid_message_info *info, const char *bytes)
{
	struct iovec data = {(void *)bytes, info->arrived};
	struct braid_peer *peer = info->source;
	struct braid_channel *channel = &peer->channel;

	if (!braid_channel_is_client(channel) || peer->is_established ||
	    info->kind != BRAID_EAGER || info->arrived != info->length ||
	    info->length > BRAID_CM_DATA_MAX) {
		braid_reject_frame(peer);
	} else if (info->tag) {
		braid_channel_fail(channel, "has refused the connection");
		braid_connection_take_refusal(channel, FI_ECONNREFUSED, data);
	} else {
		peer->is_established = true;
		peer->bound->tell(peer->bound,
				  &(struct braid_cm_event){.is_open = true, .data = data});
	}
}

bool braid_connection_is_idle(const struct braid_peer *peer)
{
	return !peer->access_count && braid_list_is_empty(&peer->pulling);
}

void braid_connection_close(struct braid_peer *peer)
{
	struct braid_receive *receive;

	while ((receive = braid_first_posted(&peer->queues)))
		braid_receive_fail(peer->matcher, receive, BRAID_DISCARDED, NULL);
	braid_queues_retire(&peer->queues);
	braid_messages_drop(peer, false);
	peer->bound = braid_engine_of(peer)->bound;
	peer->matcher = peer->bound->matcher;
	peer->name_count = 0;
}
