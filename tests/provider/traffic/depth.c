/* Matching in queues that are deep enough to be hashed, against a plain model of the rules. */
#include <stdlib.h>

#include "tests/provider/support/operation.h"

#define DEPTH 600
#define TAGS 150
#define SENDERS 2

struct wish {
	struct operation *receive;
	uint64_t tag, ignore;
	fi_addr_t from;
};

struct letter {
	uint64_t tag;
	fi_addr_t from;
	bool is_taken;
};

static struct wish wishes[DEPTH];
static struct letter letters[DEPTH];

static uint64_t below(unsigned limit)
{
	static unsigned seed;

	return rand_r(&seed) % limit;
}

/*
 * Mostly exact but for a protocol bit, as runtimes post them; and more masks than there are views.
 */
static struct wish make_wish(void)
{
	unsigned kind = below(8);

	return (struct wish){.tag = below(TAGS),
			     .ignore = kind == 0   ? 0xff
				       : kind == 1 ? below(16)
						   : 1ULL << 32,
			     .from = below(3) ? 1 + below(SENDERS) : FI_ADDR_UNSPEC};
}

static bool fits(const struct wish *wish, const struct letter *letter)
{
	return !((wish->tag ^ letter->tag) & ~wish->ignore) &&
	       (wish->from == FI_ADDR_UNSPEC || wish->from == letter->from);
}

static void post(struct wish *wish)
{
	wish->receive = receive_prepare((struct message){.tag = wish->tag}, 0);
	receive_post(receiver, wish->receive, wish->from, wish->ignore, 0);
}

/* Senders take turns in runs, and each run has arrived before the next leaves. */
static void send_letter(unsigned number)
{
	struct letter *letter = &letters[number];

	*letter = (struct letter){below(TAGS), 1 + number / 50 % SENDERS, false};
	POST(fi_tinjectdata(nodes[letter->from].ep, NULL, 0, number, receiver->address,
			    letter->tag));
	if (number % 50 == 49)
		settle(&nodes[letter->from], receiver);
}

static void expect_match(struct wish *wish, unsigned number)
{
	await_outcome(wish->receive, 0);
	CHECK_EQ(wish->receive->entry.data, number);
	operation_free(wish->receive);
	wish->receive = NULL;
	letters[number].is_taken = true;
}

static void cancel(struct wish *wish)
{
	CHECK_EQ(fi_cancel(&receiver->ep->fid, &wish->receive->context), 0);
	failure_finish(wish->receive, FI_ECANCELED);
}

static void open_three(void)
{
	open_pair();
	node_join();
	warm_up(sender, receiver);
}

static void deep_posted_receives_match_in_order(void)
{
	open_three();
	for (unsigned i = 0; i < DEPTH; i++) {
		wishes[i] = make_wish();
		post(&wishes[i]);
	}
	for (unsigned number = 0; number < DEPTH; number++)
		send_letter(number);
	for (unsigned number = 0; number < DEPTH; number++)
		for (unsigned i = 0; i < DEPTH && !letters[number].is_taken; i++)
			if (wishes[i].receive && fits(&wishes[i], &letters[number]))
				expect_match(&wishes[i], number);
	for (unsigned i = 0; i < DEPTH; i++)
		if (wishes[i].receive)
			cancel(&wishes[i]);
	close_all();
}

static void deep_unexpected_messages_match_in_order(void)
{
	open_three();
	for (unsigned sent = 0; sent < DEPTH;) {
		for (unsigned i = 0; i < DEPTH / 2; i++)
			send_letter(sent++);
		for (unsigned i = 0; i < DEPTH / 3; i++) {
			struct wish wish = make_wish();
			unsigned number = 0;

			while (number < sent &&
			       (letters[number].is_taken || !fits(&wish, &letters[number])))
				number++;
			post(&wish);
			if (number < sent)
				expect_match(&wish, number);
			else
				cancel(&wish);
		}
	}
	close_all();
}

const struct tap_test depth_tests[] = {
	TAP_TEST(deep_posted_receives_match_in_order),
	TAP_TEST(deep_unexpected_messages_match_in_order),
	{0},
};
