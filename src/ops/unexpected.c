/*
 * Keeps messages that came before their receives. A link is never left undrained, since the awaited
 * message may be behind a flood; instead, flooding peers are told to keep their payloads.
 */
#include "ops/state.h"

#define PAUSE_ABOVE_BYTES (32 * BRAID_MIB)
#define RESUME_BELOW_BYTES (16 * BRAID_MIB)

static size_t payload_size(const struct braid_label *label)
{
	return label->kind == BRAID_EAGER ? label->length : 0;
}

void braid_message_note_whole(struct braid_message *message)
{
	struct braid_peer *source = message->label.source;

	source->filling_message = NULL;
	braid_reply_done(&message->label, 0);
	message->label.ticket = 0;
}

void braid_message_refuse(const struct braid_label *label)
{
	braid_queue_reply(label->source,
			  (struct braid_reply){.kind = BRAID_REFUSED, .ticket = label->ticket});
}

void braid_message_keep(const struct braid_label *label, const char *bytes)
{
	struct braid_peer *peer = label->source;
	struct braid_engine *engine = braid_engine_of(peer);
	unsigned set = label->flags & BRAID_IS_TAGGED;

	if (unlikely(engine->is_closing) && label->kind == BRAID_REQUEST) {
		braid_message_refuse(label);
		return;
	}

	struct braid_message *message =
		malloc(sizeof(*message) + braid_max(payload_size(label), label->arrived));
	if (unlikely(!message)) {
		braid_give_up_for_memory(peer);
		return;
	}
	message->label = *label;
	braid_copy(message->bytes, bytes, label->arrived);
	braid_list_append(&peer->queues[set].unexpected, &message->source_link);
	braid_list_append(&engine->queues[set].unexpected, &message->link);
	if (unlikely(engine->message_index.table.count) && set)
		braid_table_add(&engine->message_index.table, &message->node,
				label->tag & ~engine->message_index.mask);
	if (label->kind == BRAID_REQUEST)
		return;
	if (label->arrived == label->length)
		braid_message_note_whole(message);
	else
		peer->filling_message = message;
	engine->unexpected_bytes += label->length;
	if (unlikely(engine->unexpected_bytes > PAUSE_ABOVE_BYTES) &&
	    !braid_list_is_linked(&peer->paused_link)) {
		braid_list_append(&engine->paused, &peer->paused_link);
		braid_queue_reply(peer, (struct braid_reply){.kind = BRAID_PAUSE});
	}
}

void braid_message_unlist(struct braid_message *message)
{
	struct braid_table *index = &braid_engine_of(message->label.source)->message_index.table;

	if (index->count && message->label.flags & BRAID_IS_TAGGED &&
	    braid_list_is_linked(&message->source_link))
		braid_table_remove(index, &message->node);
	braid_list_remove(&message->source_link);
	braid_list_remove(&message->link);
}

void braid_message_free(struct braid_message *message)
{
	struct braid_peer *peer = message->label.source;
	struct braid_engine *engine = braid_engine_of(peer);

	if (peer->filling_message == message)
		peer->filling_message = NULL;
	engine->unexpected_bytes -= payload_size(&message->label);
	braid_message_unlist(message);
	free(message);
	while (engine->unexpected_bytes < RESUME_BELOW_BYTES &&
	       (peer = braid_list_pop(&engine->paused, struct braid_peer, paused_link)))
		braid_queue_reply(peer, (struct braid_reply){.kind = BRAID_RESUME});
}
