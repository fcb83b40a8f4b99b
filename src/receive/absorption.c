/*
 * A message of eager size may come as an RTS, where reading it is faster than copying. Its sender
 * must still not wait for a match, or a program that sends before it receives would hang. So if no
 * receive awaits it, one of our own takes it in.
 */
#include "receive/internal.h"

struct braid_absorption {
	struct braid_request own;
	struct braid_request *waiting;	/* has matched it before it was whole */
	struct braid_message_info info; /* as if it had come eager */
	bool is_over, is_kept;
	char payload[];
};

static void hand_on(const struct braid_absorption *absorption, struct braid_request *request)
{
	const struct braid_status *outcome = &absorption->own.status;
	struct braid_receive *receive = braid_receive_in(request);

	if (!outcome->error) {
		braid_inbox_deliver(request, &absorption->info, absorption->payload);
		return;
	}
	receive->info = absorption->info;
	receive->state = BRAID_RECEIVE_MATCHED;
	braid_receive_end(braid_inbox_at(receive->info.source)->matcher, receive, outcome->error,
			  outcome->text);
}

static void finish(struct braid_request *own)
{
	struct braid_absorption *absorption = container_of(own, struct braid_absorption, own);

	absorption->is_over = true;
	if (absorption->waiting)
		hand_on(absorption, absorption->waiting);
	if (!absorption->is_kept)
		free(absorption);
}

struct braid_absorption *braid_absorption_start(const struct braid_message_info *info)
{
	struct braid_absorption *absorption = malloc(sizeof(*absorption) + info->length);
	struct braid_message_info unexposed = *info;

	if (!absorption)
		return NULL;
	*absorption = (struct braid_absorption){.own.hook = finish, .info = *info, .is_kept = true};
	absorption->info.kind = BRAID_EAGER;
	absorption->info.ticket = 0;
	absorption->info.arrived = info->length;
	braid_buffer_init(&absorption->own.buffer,
			  &(struct iovec){absorption->payload, info->length}, 1);
	/* A stream spares registering memory that is used once. */
	unexposed.arrived = 0;
	braid_inbox_deliver(&absorption->own, &unexposed, NULL);
	return absorption;
}

void braid_absorption_deliver(struct braid_absorption *absorption, struct braid_request *request)
{
	if (absorption->is_over)
		hand_on(absorption, request);
	else
		absorption->waiting = request;
}

void braid_absorption_let_go(struct braid_absorption *absorption)
{
	absorption->is_kept = false;
	if (absorption->is_over)
		free(absorption);
}
