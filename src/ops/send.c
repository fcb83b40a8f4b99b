/* Accepts sends that need state, follows the receiver's replies, and completes them. */
#include "ops/state.h"

static void release(struct braid_send *send)
{
	struct braid_engine *engine = braid_engine_of(send->peer);

	send->peer->outbox_count -= send->state <= BRAID_SEND_STARTED;
	braid_list_remove(&send->link);
	if (send->ticket)
		braid_map_remove(&engine->by_ticket, send->ticket);
	if (send->pinning)
		braid_unpin(send->pinning);
	free(send->copy);
	braid_pool_put(&engine->send_pool, send);
}

void braid_send_discard(struct braid_send *send)
{
	if (!(send->flags & BRAID_UNREPORTED))
		braid_completions_release(braid_engine_of(send->peer)->sent);
	release(send);
}

bool braid_send_finish(struct braid_send *send, int error, const char *text)
{
	struct braid_completions *sent = braid_engine_of(send->peer)->sent;
	struct fi_cq_tagged_entry entry = braid_send_entry(send->context, send->flags);

	if (send->flags & BRAID_UNREPORTED || (!error && !(send->flags & FI_COMPLETION))) {
		braid_send_discard(send);
		return false;
	}
	release(send);
	if (error)
		braid_completions_fail(sent, entry, error, text);
	else
		braid_completions_push(sent, entry);
	return true;
}

static bool take_ticket(struct braid_engine *engine, struct braid_send *send)
{
	if (braid_map_put(&engine->by_ticket, engine->ticket_count + 1, send))
		return false;
	send->ticket = ++engine->ticket_count;
	send->envelope.flags |= BRAID_HAS_TERMS;
	return true;
}

static bool copy_payload(struct braid_send *send)
{
	size_t length = send->buffer.length;

	send->copy = malloc(length);
	if (!send->copy)
		return false;
	braid_buffer_read(&send->buffer, 0, send->copy, length);
	braid_buffer_init(&send->buffer, &(struct iovec){send->copy, length}, 1);
	return true;
}

static bool prepare(struct braid_send *send, const struct braid_operation *operation)
{
	size_t length = send->buffer.length;
	bool is_request = length > BRAID_EAGER_MAX || operation->flags & FI_MATCH_COMPLETE ||
			  (send->peer->has_paused_us && length);

	braid_address_envelope(&send->envelope, operation, is_request ? 0 : length);
	if (is_request)
		send->envelope.kind = BRAID_REQUEST;
	if ((is_request || operation->flags & BRAID_NEEDS_REPLY) &&
	    !take_ticket(braid_engine_of(send->peer), send))
		return false;
	return !(operation->flags & FI_INJECT) || !length || copy_payload(send);
}

static ssize_t refuse(struct braid_peer *peer, const struct braid_operation *operation)
{
	struct braid_completions *sent = braid_engine_of(peer)->sent;

	if (operation->flags & BRAID_UNREPORTED)
		return -FI_EHOSTUNREACH;
	if (!braid_completions_promise(sent))
		return -FI_ENOMEM;
	braid_completions_fail(sent, braid_send_entry(operation->context, operation->flags),
			       FI_EHOSTUNREACH, braid_channel_epitaph(&peer->channel));
	return 0;
}

ssize_t braid_send_slowly(struct braid_peer *peer, const struct braid_operation *operation)
{
	struct braid_engine *engine = braid_engine_of(peer);
	struct braid_buffer buffer;

	braid_buffer_init(&buffer, operation->segments, operation->count);
	if (operation->flags & FI_INJECT && buffer.length > BRAID_INJECT_MAX)
		return -FI_EMSGSIZE;
	/* A sender that only injects never polls, and would never hear that there is room again. */
	if (peer->outbox_count)
		braid_engine_poll(engine);
	if (braid_channel_has_ended(&peer->channel))
		return refuse(peer, operation);
	if (peer->outbox_count >= BRAID_BACKLOG_MAX)
		return -FI_EAGAIN;

	struct braid_send *send = braid_pool_get(&engine->send_pool);
	if (!send)
		return -FI_ENOMEM;
	*send = (struct braid_send){.peer = peer,
				    .flags = operation->flags,
				    .context = operation->context,
				    .buffer = buffer};
	braid_list_append(&peer->outbox, &send->link);
	peer->outbox_count++;
	if (!prepare(send, operation) ||
	    (!(operation->flags & BRAID_UNREPORTED) && !braid_completions_promise(engine->sent))) {
		release(send);
		return -FI_ENOMEM;
	}
	if (peer->outbox_count == 1)
		braid_pump(peer);
	return 0;
}

static void take_grant(struct braid_send *send, size_t length)
{
	braid_unpin(send->pinning);
	send->pinning = NULL;
	send->end = length;
	send->state = BRAID_SEND_STREAMING;
	braid_list_move(&send->peer->streams, &send->link);
	braid_peer_make_pending(send->peer);
}

void braid_send_take_reply(struct braid_peer *peer, const struct braid_reply *reply)
{
	struct braid_send *send = braid_map_get(&braid_engine_of(peer)->by_ticket, reply->ticket);
	bool is_ours = send && send->peer == peer;
	bool is_requested = is_ours && send->state == BRAID_SEND_REQUESTED;

	if (reply->kind == BRAID_PAUSE || reply->kind == BRAID_RESUME)
		peer->has_paused_us = reply->kind == BRAID_PAUSE;
	else if (reply->kind == BRAID_GRANT && is_requested && reply->length &&
		 reply->length <= send->buffer.length)
		take_grant(send, reply->length);
	else if (reply->kind == BRAID_DONE &&
		 (is_requested || (is_ours && send->state == BRAID_SEND_SENT)))
		braid_send_finish(send, 0, NULL);
	else if (reply->kind == BRAID_REFUSED && is_requested)
		braid_send_finish(send, FI_EHOSTUNREACH,
				  "the peer closed its endpoint without receiving this message");
	else
		braid_reject_frame(peer);
}
