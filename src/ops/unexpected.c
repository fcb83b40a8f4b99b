/* Keeps messages that came before their receives. */
#include "ops/state.h"

/* A datagram endpoint has no way to slow its senders, and drops what comes beyond these. */
#define DATAGRAMS_MAX 1024
/* The unit in which malloc gives memory. */
#define GRAIN 16

/* The size of the whole eager payload, or else of the RTS's exposure. */
static size_t stored_size(const struct braid_message_info *info)
{
	return braid_round_up(info->kind == BRAID_EAGER ? info->length : info->arrived, GRAIN);
}

static bool awaits_match(const struct braid_message *message)
{
	return braid_awaits_match(message->info.kind, message->info.length);
}

static void drop(struct braid_message *message)
{
	if (awaits_match(message))
		braid_message_refuse(&message->info);
	braid_message_free(message);
}

void braid_message_note_whole(struct braid_message *message)
{
	struct braid_peer *source = message->info.source;

	source->filling_message = NULL;
	if (awaits_match(message) && braid_engine_of(source)->is_closing)
		drop(message);
}

void braid_message_refuse(const struct braid_message_info *info)
{
	braid_queue_reply(info->source,
			  (struct braid_reply){.kind = BRAID_REFUSED, .ticket = info->ticket});
}

void braid_message_keep(const struct braid_message_info *info, const char *bytes)
{
	struct braid_peer *peer = info->source;
	struct braid_engine *engine = braid_engine_of(peer);

	if (unlikely(braid_hub_sends_datagrams(&engine->hub)) &&
	    engine->unexpected_count >= DATAGRAMS_MAX)
		return;
	if (unlikely(engine->is_closing) && info->kind == BRAID_RTS) {
		braid_message_refuse(info);
		return;
	}

	/* Without its exposure, an RTS is answered with a CTS once it is matched. */
	struct braid_message_info kept = *info;
	if (unlikely(info->kind == BRAID_RTS) && !braid_may_keep_exposure(engine))
		kept.arrived = 0;

	struct braid_message *message = malloc(sizeof(*message) + stored_size(&kept));
	if (unlikely(!message)) {
		braid_give_up_for_memory(peer);
		return;
	}
	message->info = kept;
	braid_copy(message->bytes, bytes, kept.arrived);
	braid_match_keep(&peer->matcher->match, &peer->queues, message);
	peer->message_count++;
	engine->unexpected_count++;
	engine->unexpected_bytes += stored_size(&kept);
	braid_flow_control_tighten(peer);
	if (kept.kind == BRAID_EAGER && kept.arrived == kept.length)
		braid_message_note_whole(message);
	else if (kept.kind == BRAID_EAGER)
		peer->filling_message = message;
}

void braid_message_free(struct braid_message *message)
{
	struct braid_peer *peer = message->info.source;
	struct braid_engine *engine = braid_engine_of(peer);

	if (peer->filling_message == message)
		peer->filling_message = NULL;
	peer->message_count--;
	engine->unexpected_count--;
	engine->unexpected_bytes -= stored_size(&message->info);
	braid_match_forget(&peer->matcher->match, message);
	free(message);
	braid_flow_control_relax(engine);
}

void braid_messages_drop(struct braid_peer *peer, bool keeps_unfinished)
{
	struct braid_message *unfinished = keeps_unfinished ? peer->filling_message : NULL;
	struct braid_message *message;

	while ((message = braid_queues_any_message(&peer->queues, unfinished)))
		drop(message);
}
