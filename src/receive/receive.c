/* What the application does with receives: post, probe, claim and cancel. */
#include "receive/internal.h"

/* Those of the source, or for NULL those of anyone. */
BRAID_INLINE struct braid_queues *queues_of(struct braid_matcher *matcher,
					    struct braid_inbox *source)
{
	BRAID_ASSERT(!source || braid_queues_home(&source->queues) == &source->queues);
	return source ? &source->queues : braid_match_anyone(&matcher->match);
}

static void free_taken(struct braid_message *message)
{
	struct braid_inbox *inbox = braid_inbox_at(message->info.source);

	braid_message_free(message);
	/* The sender may be waiting for our reply, and the application may not poll for a while. */
	braid_outbox_flush_replies(&inbox->outbox);
}

static void take_message(struct braid_request *request, struct braid_message *message)
{
	braid_inbox_deliver(request, &message->info, message->bytes);
	free_taken(message);
}

int braid_matcher_take_claimed(struct braid_matcher *matcher, const void *claim,
			       struct braid_request *request)
{
	struct braid_message *message = braid_match_claimed(&matcher->match, claim);
	int error = message ? braid_stage_if_needed(request) : -EINVAL;

	if (!error)
		take_message(request, message);
	return error;
}

static bool has_failed(struct braid_inbox *source)
{
	return source && braid_channel_has_failed(braid_inbox_channel(source));
}

int braid_matcher_probe(struct braid_matcher *matcher, struct braid_inbox *source, uint64_t tag,
			uint64_t ignore, const void *claim, struct braid_status *status)
{
	struct braid_message *message =
		braid_match_find_message(&matcher->match, queues_of(matcher, source), true,
					 &(struct braid_posting){.tag = tag, .ignore = ignore});

	if (message) {
		braid_status_describe(status, &message->info);
		return claim ? braid_match_claim(&matcher->match, message, claim) : 0;
	}
	*status = (struct braid_status){
		.context = status->context, .tag = tag, .source = BRAID_NO_NAME, .error = ENOMSG};
	if (has_failed(source)) {
		status->error = EHOSTUNREACH;
		status->text = braid_channel_close_reason(braid_inbox_channel(source));
	} else if (source) {
		source->was_probed = true;
	}
	return 0;
}

BRAID_INLINE bool is_tagged(const struct braid_receive *receive)
{
	return braid_receive_request(receive)->flags & BRAID_TAGGED;
}

BRAID_INLINE struct braid_message *find_message(struct braid_matcher *matcher,
						struct braid_inbox *source,
						const struct braid_receive *receive)
{
	return braid_match_find_message(&matcher->match, queues_of(matcher, source),
					is_tagged(receive), &receive->posting);
}

BRAID_INLINE void list(struct braid_matcher *matcher, struct braid_inbox *source,
		       struct braid_receive *receive)
{
	if (unlikely(has_failed(source))) {
		braid_receive_end(matcher, receive, EHOSTUNREACH,
				  braid_channel_close_reason(braid_inbox_channel(source)));
		return;
	}
	braid_receive_enter(matcher, receive, BRAID_RECEIVE_POSTED);
	braid_match_add(&matcher->match, queues_of(matcher, source), is_tagged(receive),
			&receive->posting);
}

static __attribute__((noinline)) void post_divisible(struct braid_matcher *matcher,
						     struct braid_inbox *source,
						     struct braid_receive *whole)
{
	struct braid_message *message;
	bool is_spent = false;

	while (!is_spent && (message = find_message(matcher, source, whole)))
		if (braid_receive_divide(whole, &message->info, message->bytes, &is_spent))
			free_taken(message);
	if (!is_spent)
		list(matcher, source, whole);
}

void braid_receive_post(struct braid_matcher *matcher, struct braid_inbox *source,
			struct braid_receive *receive)
{
	struct braid_message *message;

	if (unlikely(braid_receive_request(receive)->flags & BRAID_DIVISIBLE))
		post_divisible(matcher, source, receive);
	else if ((message = find_message(matcher, source, receive)))
		take_message(braid_receive_request(receive), message);
	else
		list(matcher, source, receive);
}

static __attribute__((noinline)) int post_slowly(struct braid_matcher *matcher,
						 struct braid_inbox *source,
						 struct braid_receive *receive)
{
	struct braid_request *request = braid_receive_request(receive);
	/* Each part of a divisible one is staged by itself. */
	int error = request->flags & BRAID_DIVISIBLE ? 0 : braid_stage_if_needed(request);

	if (error)
		return error;
	receive->state = BRAID_RECEIVE_UNLISTED;
	braid_match_number(&matcher->match, &receive->posting);
	braid_receive_post(matcher, source, receive);
	return 0;
}

int braid_matcher_post(struct braid_matcher *matcher, struct braid_inbox *source, uint64_t tag,
		       uint64_t ignore, struct braid_request *request)
{
	struct braid_receive *receive = braid_receive_in(request);
	struct braid_queues *queues = queues_of(matcher, source);
	bool has_tag = is_tagged(receive);

	braid_posting_init(&receive->posting);
	receive->posting.tag = tag;
	receive->posting.ignore = ignore;
	receive->posting.context = request->status.context;
	if (unlikely(braid_skips_fast_paths || request->buffer.memory != BRAID_HOST_MEMORY ||
		     !braid_queues_take_quickly(queues, has_tag)))
		return post_slowly(matcher, source, receive);
	receive->state = BRAID_RECEIVE_UNLISTED;
	braid_receive_enter(matcher, receive, BRAID_RECEIVE_POSTED);
	braid_match_add_quickly(&matcher->match, queues, has_tag, &receive->posting);
	return 0;
}

bool braid_matcher_cancel(struct braid_matcher *matcher, const void *context)
{
	struct braid_posting *posting = braid_match_find_context(&matcher->match, context);

	if (posting)
		braid_receive_end(matcher, braid_receive_of(posting), ECANCELED, NULL);
	return posting;
}
