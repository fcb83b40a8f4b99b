/* Which receives on a node have a choice between one copy and two. link/shm_choice.c makes it. */
#include "receive/internal.h"

/* An access has none, since its other side is seldom polling. */
static struct braid_choice *find_choice(const struct braid_buffer *buffer,
					const struct braid_message_info *info)
{
	if (info->length <= BRAID_EAGER_MAX || info->length > buffer->length ||
	    info->flags & (BRAID_IS_ACCESS | BRAID_IS_RESPONSE) || braid_buffer_is_packed(buffer))
		return NULL;
	return braid_channel_choice(braid_inbox_channel(braid_inbox_at(info->source)));
}

static struct braid_choice *choice_of(const struct braid_receive *receive)
{
	return find_choice(braid_receive_buffer(receive), &receive->info);
}

bool braid_copies_prefer_stream(const struct braid_receive *receive)
{
	const struct braid_choice *choice = choice_of(receive);
	struct braid_channel *channel = braid_inbox_channel(braid_inbox_at(receive->info.source));

	/* A poll that reads a stream keeps the lock for longer than other threads may wait. */
	return choice && !braid_hub_local(braid_channel_hub(channel))->attention->is_shared &&
	       braid_choice_favours_stream(choice, receive->info.length);
}

bool braid_copies_prefer_rts(const struct braid_request *request,
			     const struct braid_message_info *info)
{
	const struct braid_choice *choice = find_choice(&request->buffer, info);

	return choice && braid_choice_best(choice, info->length) == BRAID_ONE_COPY;
}

void braid_copies_note_start(struct braid_receive *receive, enum braid_copies copies)
{
	struct braid_choice *choice = choice_of(receive);

	if (!choice)
		return;
	receive->copies = copies;
	receive->start_ns = braid_host_now_ns();
	braid_choice_note_start(choice, copies, receive->info.length, receive->start_ns);
}

void braid_copies_note_end(const struct braid_receive *receive)
{
	struct braid_choice *choice = receive->copies ? choice_of(receive) : NULL;

	if (choice)
		braid_choice_note_end(choice, receive->copies, receive->info.length,
				      receive->start_ns, braid_host_now_ns());
}
