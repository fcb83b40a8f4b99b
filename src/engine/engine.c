/* The life of an engine and of its peers, and what becomes of operations when either ends. */
#include "base/log.h"
#include "engine/internal.h"

static struct braid_channel *create_peer(struct braid_hub *hub)
{
	struct braid_peer *peer = calloc(1, sizeof(*peer));

	if (!peer)
		return NULL;
	braid_inbox_init(braid_peer_inbox(peer), braid_engine_at(hub)->bound);
	return braid_peer_channel(peer);
}

static void destroy_peer(struct braid_channel *channel)
{
	struct braid_peer *peer = braid_peer_of(channel);

	braid_inbox_fail_unfinished(braid_peer_inbox(peer), BRAID_DISCARDED, NULL);
	braid_inbox_fail_posted(braid_peer_inbox(peer), BRAID_DISCARDED, NULL);
	braid_outbox_fail(braid_peer_outbox(peer), BRAID_DISCARDED, NULL);
	braid_keys_forget_all(&peer->partner);
	braid_sibling_leave(peer);
	free(peer);
}

static void meet_peer(struct braid_channel *channel)
{
	if (braid_channel_record(channel)->sibling)
		braid_sibling_join(braid_peer_of(channel));
	else
		braid_peer_find_name(braid_peer_of(channel));
}

static void merge_peer(struct braid_channel *channel)
{
	struct braid_peer *peer = braid_peer_of(channel), *survivor = braid_peer_survivor(peer);

	braid_peer_pass_names(peer, survivor);
	braid_outbox_hand_over(braid_peer_outbox(peer), braid_peer_outbox(survivor));
	braid_partner_hand_over(&peer->partner, &survivor->partner);
	braid_inbox_hand_over(braid_peer_inbox(peer), braid_peer_inbox(survivor));
}

bool braid_peer_has_work(struct braid_peer *peer)
{
	return braid_outbox_has_work(braid_peer_outbox(peer)) ||
	       braid_inbox_is_receiving(braid_peer_inbox(peer)) ||
	       braid_partner_access_count(&peer->partner);
}

static bool awaits_peer(struct braid_channel *channel)
{
	return braid_inbox_awaits_message(braid_inbox_of(channel)) ||
	       braid_peer_has_work(braid_peer_of(channel));
}

static bool has_unread(struct braid_channel *channel)
{
	return braid_inbox_has_messages(braid_inbox_of(channel));
}

static bool holds_peer(struct braid_channel *channel)
{
	const struct braid_peer *peer = braid_peer_of(channel);

	return peer->name_count || peer->sibling_count || has_unread(channel) ||
	       awaits_peer(channel);
}

static void end_peer(struct braid_channel *channel, bool has_lost_frames)
{
	struct braid_peer *peer = braid_peer_of(channel);
	const struct braid_bindings *bound = braid_peer_bindings(peer);
	const char *text = braid_channel_close_reason(channel);
	bool has_failed = braid_channel_has_failed(channel);
	bool is_disconnected = braid_channel_state(channel) == BRAID_CHANNEL_DISCONNECTED;
	int error = is_disconnected ? ECANCELED : EHOSTUNREACH;
	struct braid_losses losses = braid_outbox_fail(braid_peer_outbox(peer), error, text);
	bool is_reported = losses.has_awaited_sends;

	is_reported |= braid_inbox_fail_unfinished(braid_peer_inbox(peer), error, text);
	/*
	 * Receives that name a peer which closed in good order stay posted, for the application to
	 * cancel.
	 */
	if (has_failed || is_disconnected)
		is_reported |= braid_inbox_fail_posted(braid_peer_inbox(peer), error, text);
	if (has_failed)
		braid_sibling_share_failure(peer);
	braid_keys_forget_all(&peer->partner);
	braid_connection_tell(peer, (struct braid_cm_event){.error = has_failed ? EHOSTUNREACH : 0,
							    .text = text});
	if (braid_channel_is_connection(channel) && (!peer->is_established || !has_failed))
		return;
	has_lost_frames =
		(has_lost_frames || losses.has_sends) && (has_failed || losses.has_accesses);
	if (is_reported || has_lost_frames)
		braid_notice("%s", text);
	if (has_lost_frames && !is_reported && !braid_engine_of(peer)->is_closing && bound->lost)
		bound->lost(bound, text);
}

static void end_channel(struct braid_channel *channel, bool has_lost_frames)
{
	if (braid_channel_is_aside(channel))
		braid_census_take_end(&braid_engine_at(braid_channel_hub(channel))->censuses,
				      channel);
	else
		end_peer(channel, has_lost_frames);
}

static ssize_t describe_reply(struct braid_outbox *outbox, const struct braid_reply *reply,
			      void *frame)
{
	struct braid_peer *peer = braid_peer_of(braid_outbox_channel(outbox));

	_Static_assert(sizeof(struct braid_key) <= BRAID_FRAME_MIN, "a key is never cut");
	return reply->kind == BRAID_KEY
		       ? braid_keys_describe(&peer->partner, reply->ticket, frame)
		       : (ssize_t)braid_sibling_describe(braid_engine_of(peer), reply, frame);
}

static void review_peer(struct braid_outbox *outbox)
{
	braid_inbox_review_overrun(braid_inbox_of(braid_outbox_channel(outbox)));
}

int braid_engine_open(struct braid_engine *engine, struct braid_shared *shared,
		      struct braid_mr_table *mrs, const struct braid_hub_config *config,
		      struct braid_bindings *bound)
{
	static const struct braid_hub_upcalls from_hub = {.create = create_peer,
							  .destroy = destroy_peer,
							  .met = meet_peer,
							  .ask_for_sibling = braid_sibling_ask,
							  .deliver = braid_take_frame,
							  .awaits = awaits_peer,
							  .void_frame = braid_void_frame,
							  .refused = braid_connection_take_refusal,
							  .ended = end_channel,
							  .merged = merge_peer,
							  .has_unread = has_unread,
							  .holds = holds_peer};
	static const struct braid_sender_upcalls from_sender = {.try_rdma = braid_access_try_rdma,
								.describe = describe_reply,
								.review = review_peer};

	engine->bound = bound;
	braid_censuses_init(&engine->censuses, braid_engine_hub(engine), bound);
	braid_accessor_init(&engine->accessor, mrs);
	braid_receiver_init(braid_accessor_receiver(&engine->accessor));
	braid_sender_init(braid_engine_sender(engine), &from_sender);
	return braid_hub_open(braid_engine_hub(engine), shared, config, &from_hub);
}

void braid_engine_close(struct braid_engine *engine)
{
	struct braid_bindings *bound = engine->bound;

	braid_censuses_abandon(&engine->censuses);
	/* The peers go in any order, so none may lead to another by then. */
	braid_each_channel (channel, braid_engine_hub(engine))
		braid_inbox_drop_messages(braid_inbox_of(channel), false);
	braid_each_channel (channel, braid_engine_hub(engine))
		braid_sibling_leave(braid_peer_of(channel));
	braid_hub_close(braid_engine_hub(engine));
	braid_accessor_destroy(&engine->accessor);
	braid_receiver_destroy(braid_accessor_receiver(&engine->accessor));
	braid_sender_destroy(braid_engine_sender(engine));
	braid_map_destroy(&engine->asking);
	free(engine->siblings);
	braid_map_destroy(&bound->named_siblings);
	free(bound->named);
	bound->named = NULL;
	bound->name_capacity = 0;
}
