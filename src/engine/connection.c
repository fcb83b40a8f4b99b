/* The server accepts or refuses with a CM reply, which is its first message. */
#include "engine/connection.h"

#include "engine/internal.h"

_Static_assert(sizeof(struct braid_envelope) + BRAID_CM_DATA_MAX <= BRAID_FRAME_MIN,
	       "a CM reply is never cut");

struct braid_peer *braid_engine_add_connection(struct braid_engine *engine,
					       const struct braid_bindings *bound, uint64_t name)
{
	struct braid_channel *channel = braid_channel_for_connection(braid_engine_hub(engine));

	if (!channel)
		return NULL;
	braid_inbox_bind(braid_inbox_of(channel), bound);
	braid_inbox_set_name(braid_inbox_of(channel), name);
	braid_peer_of(channel)->name_count = 1;
	return braid_peer_of(channel);
}

static void set_connecting(struct braid_peer *peer, bool is_connecting)
{
	braid_engine_of(peer)->connecting_count += is_connecting - peer->is_connecting;
	peer->is_connecting = is_connecting;
}

void braid_connection_tell(struct braid_peer *peer, struct braid_cm_event event)
{
	const struct braid_bindings *bound = braid_peer_bindings(peer);

	set_connecting(peer, false);
	if (bound->tell)
		bound->tell(bound, &event);
}

int braid_peer_request_connection(struct braid_peer *peer, struct braid_ip_port *from,
				  const struct braid_ip_port *to, struct iovec data)
{
	int error = braid_channel_request_connection(braid_peer_channel(peer), from, to, data);

	set_connecting(peer, !error);
	return error;
}

static void free_reply(struct braid_request *reply)
{
	free(reply);
}

static int send_reply(struct braid_peer *peer, bool refuses, struct iovec data)
{
	struct braid_request *reply = calloc(1, sizeof(*reply));

	if (!reply)
		return -ENOMEM;
	reply->hook = free_reply;
	reply->flags = BRAID_INJECT | BRAID_UNAWAITED;
	braid_buffer_init(&reply->buffer, &data, 1);
	braid_send_prepare(reply, braid_peer_outbox(peer),
			   (struct braid_envelope){.flags = BRAID_IS_CM_REPLY, .tag = refuses},
			   NULL);

	int error = braid_send_start(reply, NULL);
	if (error)
		free(reply);
	return error;
}

int braid_peer_answer_connection(struct braid_peer *peer, const struct braid_client *client,
				 bool refuses, struct iovec data)
{
	int error = braid_channel_accept(braid_peer_channel(peer), client);

	if (error)
		return error;
	peer->is_established = !refuses;
	/*
	 * The event comes before the reply is sent: servers expect it ahead of the same client's
	 * next request.
	 */
	if (!refuses)
		braid_connection_tell(peer, (struct braid_cm_event){.is_open = true});
	if (send_reply(peer, refuses, data))
		braid_channel_give_up_for_memory(braid_peer_channel(peer));
	return 0;
}

void braid_connection_take_refusal(struct braid_channel *channel, int error, struct iovec data)
{
	braid_connection_tell(braid_peer_of(channel),
			      (struct braid_cm_event){.error = error,
						      .text = braid_channel_close_reason(channel),
						      .data = data});
}

void braid_connection_take_reply(struct braid_peer *peer, const struct braid_message_info *info,
				 const char *bytes)
{
	struct iovec data = {(void *)bytes, info->arrived};
	struct braid_channel *channel = braid_peer_channel(peer);

	if (!braid_channel_is_client(channel) || peer->is_established ||
	    info->kind != BRAID_EAGER || info->arrived != info->length ||
	    info->length > BRAID_CM_DATA_MAX) {
		braid_channel_reject_frame(channel);
	} else if (info->tag) {
		braid_channel_fail(channel, "has refused the connection");
		braid_connection_take_refusal(channel, ECONNREFUSED, data);
	} else {
		peer->is_established = true;
		braid_connection_tell(peer, (struct braid_cm_event){.is_open = true, .data = data});
	}
}

bool braid_peer_is_idle(struct braid_peer *peer)
{
	return !braid_partner_access_count(&peer->partner) &&
	       !braid_inbox_is_pulling(braid_peer_inbox(peer));
}

void braid_peer_drop_connection(struct braid_peer *peer)
{
	struct braid_inbox *inbox = braid_peer_inbox(peer);

	braid_inbox_fail_posted(inbox, BRAID_DISCARDED, NULL);
	braid_inbox_drop_messages(inbox, false);
	braid_inbox_bind(inbox, braid_engine_of(peer)->bound);
	peer->name_count = 0;
}
