/* Random work on the matcher, in queues that grow deep and empty again, against a plain search. */
#include "match/match.h"

#include <stdlib.h>

#include "tests/support/tap.h"

#define SOURCES 4
#define MOST 400
#define TAGS 300
#define STEPS 60000
#define ANYONE SOURCES

struct receive {
	struct braid_posting posting;
	unsigned source;
	bool is_posted, is_tagged;
	uint64_t order;
};

static struct braid_match match;
static struct braid_queues sources[SOURCES];
static struct receive receives[MOST];
/* In the order of arrival. */
static struct braid_message *messages[MOST];
static size_t message_count;
static uint64_t posting_count;
static unsigned seed;

static unsigned below(unsigned limit)
{
	return rand_r(&seed) % limit;
}

static struct braid_queues *queues_of(unsigned source)
{
	return source == ANYONE ? braid_match_anyone(&match) : braid_queues_home(&sources[source]);
}

static bool fits(const struct receive *receive, const struct braid_message_info *info)
{
	return receive->is_tagged == info->flags &&
	       (receive->source == ANYONE ||
		queues_of(receive->source) == braid_queues_home(info->source)) &&
	       (!receive->is_tagged || braid_posting_matches(&receive->posting, info->tag));
}

static void remove_receive(struct receive *receive)
{
	braid_match_remove(&match, &receive->posting);
	receive->is_posted = false;
}

static void take_message(size_t at)
{
	struct braid_message *message = messages[at];

	if (!below(4)) {
		CHECK(!braid_match_claim(&match, message, &seed));
		CHECK(braid_match_claimed(&match, &seed) == message);
	}
	braid_match_forget(&match, message);
	free(message);
	for (message_count--; at < message_count; at++)
		messages[at] = messages[at + 1];
}

static void post(struct receive *receive)
{
	static const uint64_t masks[] = {0, 0, 0, 0xf, 1, 2, 4, 8, 0x10, 0x20, 0x40, 0x80, 3, 5, 6};
	size_t at = 0;

	*receive = (struct receive){
		.posting = {below(TAGS), masks[below(BRAID_COUNT(masks))], receive, {{0}}},
		.source = below(SOURCES + 1),
		.is_tagged = below(20),
		.order = posting_count++};

	struct braid_queues *queues = queues_of(receive->source);
	while (at < message_count && !fits(receive, &messages[at]->info))
		at++;
	CHECK(braid_match_find_message(&match, queues, receive->is_tagged, &receive->posting) ==
	      (at < message_count ? messages[at] : NULL));
	receive->is_posted = at == message_count;
	if (!receive->is_posted) {
		take_message(at);
	} else if (braid_queues_take_quickly(queues, receive->is_tagged)) {
		braid_match_add_quickly(&match, queues, receive->is_tagged, &receive->posting);
	} else {
		braid_match_number(&match, &receive->posting);
		braid_match_add(&match, queues, receive->is_tagged, &receive->posting);
	}
}

static void arrive(void)
{
	unsigned source = below(SOURCES);
	struct braid_message_info info = {&sources[source], below(TAGS), .flags = below(20) != 0};
	struct receive *first = NULL;

	for (struct receive *receive = receives; receive < receives + MOST; receive++)
		if (receive->is_posted && fits(receive, &info) &&
		    (!first || receive->order < first->order))
			first = receive;
	CHECK(braid_match_find(&match, queues_of(source), info.flags, info.tag) ==
	      (first ? &first->posting : NULL));
	if (first) {
		remove_receive(first);
	} else if (message_count < MOST) {
		struct braid_message *message = malloc(sizeof(*message));

		CHECK(message);
		message->info = info;
		messages[message_count++] = message;
		braid_match_keep(&match, message);
	}
}

static void cancel(struct receive *receive)
{
	CHECK(braid_match_find_context(&match, receive) ==
	      (receive->is_posted ? &receive->posting : NULL));
	if (receive->is_posted)
		remove_receive(receive);
}

/* As when two peers turn out to be one: the receive keeps its turn. */
static void move_to_another_source(struct receive *receive)
{
	braid_match_remove(&match, &receive->posting);
	receive->source = below(SOURCES);
	braid_match_add(&match, queues_of(receive->source), receive->is_tagged, &receive->posting);
}

static void empty(void)
{
	for (struct receive *receive = receives; receive < receives + MOST; receive++)
		cancel(receive);
	while (message_count)
		take_message(below(message_count));
}

static void searches_agree_with_a_plain_one(void)
{
	braid_match_init(&match);
	for (unsigned source = 0; source < SOURCES; source++)
		braid_queues_init(&sources[source]);
	braid_queues_set_home(&sources[1], &sources[0]);
	for (unsigned step = 0, arrival_share = 0; step < STEPS; step++) {
		struct receive *receive = &receives[below(MOST)];

		if (step % 2000 == 0) {
			empty();
			arrival_share = 10 + below(70);
		}
		if (below(100) < arrival_share)
			arrive();
		else if (!below(10))
			cancel(receive);
		else if (!receive->is_posted)
			post(receive);
		else if (!below(10))
			move_to_another_source(receive);
	}
	empty();
	for (unsigned source = 0; source < SOURCES; source++)
		braid_queues_retire(&sources[source]);
	braid_match_destroy(&match);
}

int main(int argc, char **argv)
{
	static const struct tap_test tests[] = {TAP_TEST(searches_agree_with_a_plain_one)};

	return tap_main(tests, 1, argc, argv);
}
