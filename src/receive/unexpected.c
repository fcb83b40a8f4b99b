/* Keeps messages that came before their receives. */
#include "receive/internal.h"

/* A datagram endpoint has no way to slow its senders, and drops what comes beyond these. */
#define DATAGRAMS_MAX 1024
/* The unit in which malloc gives memory. */
#define GRAIN 16

/* The size of the whole eager payload, or else of the RTS's exposure. */
static size_t stored_size(const struct braid_message_info *info)
{
	return braid_round_up(info->kind == BRAID_EAGER ? info->length : info->arrived, GRAIN);
}

static size_t charged_size(const struct braid_message_info *info)
{
	return braid_is_absorbed(info) ? info->length : stored_size(info);
}

static bool awaits_match(const struct braid_message *message)
{
	return message->info.ticket;
}

static void refuse(const struct braid_message_info *info)
{
	braid_outbox_reply(&braid_inbox_at(info->source)->outbox,
			   (struct braid_reply){.kind = BRAID_REFUSED, .ticket = info->ticket});
}

static void drop(struct braid_message *message)
{
	if (awaits_match(message))
		refuse(&message->info);
	braid_message_free(message);
}

void braid_message_note_whole(struct braid_message *message)
{
	struct braid_inbox *inbox = braid_inbox_at(message->info.source);

	inbox->filling_message = NULL;
	if (awaits_match(message) && braid_inbox_receiver(inbox)->is_closed)
		drop(message);
}

void braid_message_keep(const struct braid_message_info *info, const char *bytes)
{
	struct braid_inbox *inbox = braid_inbox_at(info->source);
	struct braid_receiver *receiver = braid_inbox_receiver(inbox);

	if (unlikely(braid_hub_sends_datagrams(braid_sender_hub(&receiver->sender))) &&
	    receiver->unexpected_count >= DATAGRAMS_MAX)
		return;

	struct braid_message_info kept = *info;
	struct braid_absorption *absorption = NULL;

	if (unlikely(info->kind == BRAID_RTS)) {
		bool has_room = braid_may_keep_exposure(receiver);

		if (has_room && info->flags & BRAID_WANTS_RECEIPT &&
		    (absorption = braid_absorption_start(info))) {
			kept.ticket = 0;
			kept.arrived = sizeof(void *);
			bytes = (const char *)&absorption;
		} else if (receiver->is_closed) {
			refuse(info);
			return;
		} else if (!has_room) {
			/* Without its exposure, it is answered with a CTS once it is matched. */
			kept.arrived = 0;
		}
	}

	struct braid_message *message = malloc(sizeof(*message) + stored_size(&kept));
	if (unlikely(!message)) {
		if (absorption)
			braid_absorption_let_go(absorption);
		braid_channel_give_up_for_memory(braid_inbox_channel(inbox));
		return;
	}
	message->info = kept;
	braid_copy(message->bytes, bytes, kept.arrived);
	braid_match_keep(&inbox->matcher->match, message);
	inbox->message_count++;
	receiver->unexpected_count++;
	receiver->unexpected_bytes += charged_size(&kept);
	braid_flow_control_tighten(inbox);
	if (kept.kind == BRAID_EAGER && kept.arrived == kept.length)
		braid_message_note_whole(message);
	else if (kept.kind == BRAID_EAGER)
		inbox->filling_message = message;
}

void braid_message_free(struct braid_message *message)
{
	struct braid_inbox *inbox = braid_inbox_at(message->info.source);
	struct braid_receiver *receiver = braid_inbox_receiver(inbox);

	if (inbox->filling_message == message)
		inbox->filling_message = NULL;
	inbox->message_count--;
	receiver->unexpected_count--;
	receiver->unexpected_bytes -= charged_size(&message->info);
	if (unlikely(braid_is_absorbed(&message->info)))
		braid_absorption_let_go(*(struct braid_absorption **)message->bytes);
	braid_match_forget(&inbox->matcher->match, message);
	free(message);
	braid_flow_control_relax(receiver);
}

void braid_receiver_set_closed(struct braid_receiver *receiver, bool is_closed)
{
	receiver->is_closed = is_closed;
}

static void drop_if_whole(struct braid_message *message)
{
	if (braid_inbox_at(message->info.source)->filling_message != message)
		drop(message);
}

/* The messages of siblings are in the queues of the first, and go with its own. */
void braid_inbox_drop_messages(struct braid_inbox *inbox, bool keeps_unfinished)
{
	braid_queues_each_message(&inbox->queues, keeps_unfinished ? drop_if_whole : drop);
}
