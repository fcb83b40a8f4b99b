/* The life of an engine and of its peers, and what becomes of operations when either ends. */
#include "base/host.h"
#include "base/log.h"
#include "ops/state.h"

static struct braid_channel *create_peer(struct braid_hub *hub)
{
	struct braid_peer *peer = calloc(1, sizeof(*peer));

	if (!peer)
		return NULL;
	braid_queues_init(&peer->queues, peer);
	peer->bound = container_of(hub, struct braid_engine, hub)->bound;
	peer->matcher = peer->bound->matcher;
	peer->name = FI_ADDR_NOTAVAIL;
	braid_list_init(&peer->fenced);
	braid_list_init(&peer->outbox);
	braid_list_init(&peer->awaiting);
	braid_list_init(&peer->streams);
	braid_list_init(&peer->unconfirmed);
	braid_list_init(&peer->replies);
	braid_list_init(&peer->pending_link);
	braid_list_init(&peer->streaming);
	braid_list_init(&peer->pulling);
	braid_list_init(&peer->key_holder_link);
	return &peer->channel;
}

static struct braid_send *any_send(const struct braid_peer *peer)
{
	const struct braid_list *lists[] = {&peer->unconfirmed, &peer->awaiting, &peer->streams,
					    &peer->outbox, &peer->fenced};

	for (unsigned i = 0; i < BRAID_COUNT(lists); i++)
		if (!braid_list_is_empty(lists[i]))
			return braid_list_entry(lists[i]->next, struct braid_send, link);
	return NULL;
}

/*
 * A receive that is pulling is left out: it belongs to its link until that finishes the transfer.
 */
static struct braid_receive *unfinished_receive(const struct braid_peer *peer)
{
	return peer->filling_receive
		       ? peer->filling_receive
		       : braid_list_first(&peer->streaming, struct braid_receive, link);
}

static void stop_serving(struct braid_peer *peer)
{
	struct braid_queued_reply *queued;

	while ((queued = braid_list_pop(&peer->replies, struct braid_queued_reply, link)))
		braid_pool_put(&braid_engine_of(peer)->reply_pool, queued);
	braid_list_remove(&peer->pending_link);
	peer->receipts_owed = 0;
	peer->its_flow_limits &= ~BRAID_OVERRUN;
	braid_keys_forget_all(peer);
}

static void destroy_peer(struct braid_channel *channel)
{
	struct braid_peer *peer = braid_peer_of(channel);
	struct braid_receive *receive;
	struct braid_send *send;

	while ((receive = unfinished_receive(peer)) ||
	       (receive = braid_first_posted(&peer->queues)))
		braid_receive_fail(peer->matcher, receive, BRAID_DISCARDED, NULL);
	while ((send = any_send(peer)))
		braid_send_finish(send, BRAID_DISCARDED, NULL);
	braid_queues_retire(&peer->queues);
	stop_serving(peer);
	free(peer);
}

bool braid_peer_has_transfers(const struct braid_peer *peer)
{
	return any_send(peer) || !braid_list_is_empty(&peer->streaming) ||
	       !braid_list_is_empty(&peer->pulling) || !braid_list_is_empty(&peer->replies) ||
	       peer->receipts_owed;
}

static bool awaits_peer(struct braid_channel *channel)
{
	struct braid_peer *peer = braid_peer_of(channel);
	bool was_peeked_at = peer->was_peeked_at;

	peer->was_peeked_at = false;
	return was_peeked_at || braid_first_posted(&peer->queues) || peer->filling_receive ||
	       braid_peer_has_transfers(peer);
}

static bool has_unread(struct braid_channel *channel)
{
	return braid_peer_of(channel)->message_count;
}

static bool holds_peer(struct braid_channel *channel)
{
	const struct braid_peer *peer = braid_peer_of(channel);

	return peer->name_count || peer->message_count || peer->access_count ||
	       awaits_peer(channel);
}

/* Returns whether the application hears of any. */
static bool fail_operations(struct braid_peer *peer, bool *has_lost_sends, bool *has_lost_access)
{
	const struct braid_channel *channel = &peer->channel;
	const char *text = braid_channel_close_reason(channel);
	int error = braid_channel_state(channel) == BRAID_CHANNEL_DISCONNECTED ? FI_ECANCELED
									       : FI_EHOSTUNREACH;
	/*
	 * Receives that name a peer which closed in good order stay posted, for the application to
	 * cancel.
	 */
	bool fails_posted = braid_channel_has_failed(channel) ||
			    braid_channel_state(channel) == BRAID_CHANNEL_DISCONNECTED;
	struct braid_receive *receive;
	struct braid_send *send;
	bool is_reported = false;

	while ((send = any_send(peer))) {
		*has_lost_sends = true;
		*has_lost_access |= send->flags & (FI_RMA | FI_ATOMIC);
		is_reported |= braid_send_finish(send, error, text);
	}
	while ((receive = unfinished_receive(peer)) ||
	       (fails_posted && (receive = braid_first_posted(&peer->queues)))) {
		braid_receive_fail(peer->matcher, receive, error, text);
		is_reported = true;
	}
	/* Later receives must take the slow path, which fails them. */
	if (fails_posted)
		braid_queues_retire(&peer->queues);
	return is_reported;
}

static void end_peer(struct braid_channel *channel, bool has_lost_frames)
{
	struct braid_peer *peer = braid_peer_of(channel);
	const struct braid_bindings *bound = peer->bound;
	const char *text = braid_channel_close_reason(channel);
	bool has_failed = braid_channel_has_failed(channel), has_lost_access = false;
	bool is_reported = fail_operations(peer, &has_lost_frames, &has_lost_access);

	stop_serving(peer);
	if (bound->tell)
		bound->tell(bound,
			    &(struct braid_cm_event){.error = has_failed ? FI_EHOSTUNREACH : 0,
						     .text = text});
	if (braid_channel_is_connection(channel) && (!peer->is_established || !has_failed))
		return;
	has_lost_frames &= has_failed || has_lost_access;
	if (is_reported || has_lost_frames)
		braid_notice("%s", text);
	/*
	 * Sends that were lost after they completed have no context left, but must not pass unseen.
	 */
	if (has_lost_frames && !is_reported && !braid_engine_of(peer)->is_closing && bound->sent &&
	    braid_completions_promise(bound->sent))
		braid_completions_fail(bound->sent, braid_send_entry(NULL, 0), FI_EHOSTUNREACH,
				       text);
}

int braid_engine_open(struct braid_engine *engine, struct braid_site *site,
		      const struct braid_hub_config *config, const struct braid_bindings *bindings)
{
	static const struct braid_hub_upcalls upcalls = {.create = create_peer,
							 .destroy = destroy_peer,
							 .met = braid_name_newcomer,
							 .deliver = braid_take_frame,
							 .awaits = awaits_peer,
							 .void_frame = braid_void_frame,
							 .refused = braid_connection_take_refusal,
							 .ended = end_peer,
							 .merged = braid_merge_peer,
							 .has_unread = has_unread,
							 .holds = holds_peer};

	*engine = (struct braid_engine){.bound = bindings};
	braid_list_init(&engine->key_holders);
	braid_list_init(&engine->pending);
	braid_pool_init(&engine->send_pool, sizeof(struct braid_send), BRAID_POOL_KEEP_BYTES);
	braid_pool_init(&engine->reply_pool, sizeof(struct braid_queued_reply),
			BRAID_POOL_KEEP_BYTES);
	braid_pool_init(&engine->access_pool, sizeof(struct braid_access), BRAID_POOL_KEEP_BYTES);
	braid_service_open_pool(engine, BRAID_POOL_KEEP_BYTES);
	return braid_hub_open(&engine->hub, site, config, &upcalls);
}

static __attribute__((noinline)) unsigned pump_pending(struct braid_engine *engine)
{
	unsigned steps = 0;

	braid_list_each_safe (struct braid_peer, peer, &engine->pending, pending_link)
		steps += braid_pump(peer);
	return steps;
}

unsigned braid_engine_poll(struct braid_engine *engine)
{
	unsigned events = braid_hub_poll(&engine->hub);

	return braid_list_is_empty(&engine->pending) ? events : events + pump_pending(engine);
}

void braid_engine_close(struct braid_engine *engine)
{
	braid_each_peer (peer, engine)
		braid_messages_drop(peer, false);
	braid_hub_close(&engine->hub);
	braid_map_destroy(&engine->by_ticket);
	braid_pool_destroy(&engine->send_pool);
	braid_pool_destroy(&engine->reply_pool);
	braid_pool_destroy(&engine->access_pool);
	braid_pool_destroy(&engine->service_pool);
	free(engine->named);
}
