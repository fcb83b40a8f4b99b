/* The lives of matchers and inboxes, and what they have under way. */
#include "receive/internal.h"

static struct braid_receive *first_posted(const struct braid_queues *queues)
{
	struct braid_posting *untagged = braid_queues_first_posting(queues, false);

	return braid_receive_of(untagged ? untagged : braid_queues_first_posting(queues, true));
}

static bool fail_posted(struct braid_matcher *matcher, struct braid_queues *queues, int error,
			const char *text)
{
	bool has_any = first_posted(queues);

	for (struct braid_receive *receive; (receive = first_posted(queues));)
		braid_receive_end(matcher, receive, error, text);
	/* Later receives take the slow path, which looks at the state of the channel. */
	braid_queues_retire(queues);
	return has_any;
}

void braid_matcher_init(struct braid_matcher *matcher, braid_divide_fn *divide)
{
	braid_match_init(&matcher->match);
	matcher->divide = divide;
}

void braid_matcher_discard(struct braid_matcher *matcher)
{
	fail_posted(matcher, braid_match_anyone(&matcher->match), BRAID_DISCARDED, NULL);
}

void braid_matcher_destroy(struct braid_matcher *matcher)
{
	braid_matcher_discard(matcher);
	braid_match_destroy(&matcher->match);
}

void braid_receiver_init(struct braid_receiver *receiver)
{
	braid_pool_init(&receiver->pull_pool, sizeof(struct braid_pull), BRAID_POOL_KEEP_BYTES);
}

void braid_receiver_destroy(struct braid_receiver *receiver)
{
	braid_pool_destroy(&receiver->pull_pool);
}

void braid_inbox_bind(struct braid_inbox *inbox, const struct braid_bindings *bound)
{
	BRAID_ASSERT(!inbox->message_count && !first_posted(&inbox->queues));
	inbox->bound = bound;
	inbox->matcher = bound->matcher;
}

void braid_inbox_init(struct braid_inbox *inbox, const struct braid_bindings *bound)
{
	braid_outbox_init(&inbox->outbox);
	braid_queues_init(&inbox->queues);
	braid_list_init(&inbox->streaming);
	braid_list_init(&inbox->pulling);
	braid_inbox_bind(inbox, bound);
	inbox->name = BRAID_NO_NAME;
}

void braid_inbox_match_as(struct braid_inbox *inbox, struct braid_inbox *first)
{
	BRAID_ASSERT(!inbox->message_count);
	braid_queues_set_home(&inbox->queues, &first->queues);
}

static struct braid_receive *first_unfinished(const struct braid_inbox *inbox)
{
	return inbox->filling_receive
		       ? inbox->filling_receive
		       : braid_list_first(&inbox->streaming, struct braid_receive, link);
}

bool braid_inbox_fail_unfinished(struct braid_inbox *inbox, int error, const char *text)
{
	bool has_any = first_unfinished(inbox);

	for (struct braid_receive *receive; (receive = first_unfinished(inbox));)
		braid_receive_end(inbox->matcher, receive, error, text);
	return has_any;
}

bool braid_inbox_fail_posted(struct braid_inbox *inbox, int error, const char *text)
{
	return fail_posted(inbox->matcher, &inbox->queues, error, text);
}

void braid_inbox_hand_over(struct braid_inbox *inbox, struct braid_inbox *survivor)
{
	for (struct braid_receive *receive; (receive = first_posted(&inbox->queues));) {
		braid_receive_enter(inbox->matcher, receive, BRAID_RECEIVE_UNLISTED);
		braid_receive_post(survivor->matcher, survivor, receive);
	}
}

bool braid_inbox_awaits_message(struct braid_inbox *inbox)
{
	bool was_probed = inbox->was_probed;

	inbox->was_probed = false;
	return was_probed || first_posted(&inbox->queues);
}

static void list(const struct braid_receive *first, size_t count, enum braid_wait_kind kind,
		 struct braid_waits *waits)
{
	if (first)
		braid_waits_add(waits, (struct braid_wait){
					       .kind = kind,
					       .count = count,
					       .is_tagged = !!(braid_receive_request(first)->flags &
							       BRAID_TAGGED),
					       .tag = first->posting.tag,
					       .ignore = first->posting.ignore,
					       .length = braid_receive_buffer(first)->length});
}

static void list_matched(struct braid_list *receives, struct braid_waits *waits)
{
	list(braid_list_first(receives, struct braid_receive, link), braid_list_length(receives),
	     BRAID_AWAITS_DATA, waits);
}

static void list_posted(const struct braid_queues *queues, struct braid_waits *waits)
{
	for (unsigned is_tagged = 0; is_tagged < 2; is_tagged++)
		list(braid_receive_of(braid_queues_first_posting(queues, is_tagged)),
		     braid_queues_count_postings(queues, is_tagged), BRAID_AWAITS_MESSAGE, waits);
}

void braid_matcher_list_waits(struct braid_matcher *matcher, struct braid_waits *waits)
{
	list_posted(braid_match_anyone(&matcher->match), waits);
}

void braid_inbox_list_waits(struct braid_inbox *inbox, struct braid_waits *waits)
{
	const struct braid_queues *queues = &inbox->queues;

	list_posted(queues, waits);
	list_matched(&inbox->streaming, waits);
	list_matched(&inbox->pulling, waits);
	for (unsigned is_tagged = 0; is_tagged < 2; is_tagged++) {
		const struct braid_message *first = braid_queues_first_message(queues, is_tagged);

		if (first)
			braid_waits_add(waits,
					(struct braid_wait){.kind = BRAID_IS_UNRECEIVED,
							    .count = braid_queues_count_messages(
								    queues, is_tagged),
							    .is_tagged = is_tagged,
							    .tag = first->info.tag,
							    .length = first->info.length});
	}
}
