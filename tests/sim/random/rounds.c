/* Plans the traffic of a random job: who sends what to whom, and how it is received. */
#include "tests/sim/random/random.h"

#define INJECT_SIZE (8 * SIM_KIB)
#define MOST_MERGED 8
#define LOW_TAG_BITS 0xffffU
/* Fewer bytes than this cannot tell the audit which sender a wildcard took. */
#define TELLING_SIZE 4

enum pattern {
	ONE_WAY,
	BOTH_WAYS,
	INCAST,
	FAN_OUT,
	ALL_TO_ALL,
	PATTERN_COUNT
};

enum matching {
	BY_TAG,	  /* a tag for each message, and receives in any order */
	IN_ORDER, /* one tag or none, and directed receives */
	WILDCARD, /* directed receives first, then some from any source; low tag bits ignored */
	MATCHING_COUNT
};

struct style {
	enum pattern pattern;
	enum matching matching;
	int first, second, departing_rank;
	uint64_t tag;
	size_t largest;
	bool is_untagged, is_plain;
};

static void choose_ends(const struct style *style, struct sim_transfer *transfer)
{
	bool is_reply = style->pattern == BOTH_WAYS && sim_one_in(2);

	transfer->sender = is_reply ? style->second : style->first;
	transfer->receiver = is_reply ? style->first : style->second;
	if (style->pattern == INCAST || style->pattern == ALL_TO_ALL)
		transfer->sender = sim_below(sim_job_size);
	if (style->pattern == FAN_OUT || style->pattern == ALL_TO_ALL)
		transfer->receiver = sim_below(sim_job_size);
}

/* Limits lie at powers of two or a header's length below them. */
size_t sim_choose_size(size_t largest)
{
	size_t size = sim_one_in(2) ? sim_spread(0, largest) : sim_below(largest + 1);

	if (size < 128 || !sim_one_in(3))
		return size;
	size = (size_t)1 << (63 - __builtin_clzll(size));
	size = sim_one_in(2) ? size + 1 - sim_below(3) : size - sim_below(100);
	return size < largest ? size : largest;
}

static void choose_send(const struct style *style, struct sim_request *send)
{
	send->size = sim_choose_size(style->largest);
	send->has_data =
		sim_one_in(3) || (style->matching == WILDCARD && send->size < TELLING_SIZE);
	send->is_inject = send->size <= INJECT_SIZE && sim_one_in(3);
	if (send->is_inject || style->is_plain)
		return;
	send->segments = sim_one_in(3) ? 1 + sim_below(SIM_MOST_SEGMENTS) : 0;
	if (sim_one_in(3))
		send->flags = SIM_PICK(FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
				       FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE);
	if (send->size <= INJECT_SIZE && sim_one_in(8))
		send->flags |= FI_INJECT;
}

static void choose_receive(const struct style *style, size_t size, struct sim_request *receive)
{
	receive->size =
		style->matching == WILDCARD ? style->largest : size + SIM_PICK(0, 0, 1, 300);
	if (style->is_plain)
		return;
	receive->segments = sim_one_in(3) ? 1 + sim_below(SIM_MOST_SEGMENTS) : 0;
	if (sim_one_in(15))
		receive->size = sim_spread(0, size) + (style->matching == WILDCARD) * TELLING_SIZE;
	if (style->is_untagged || !sim_one_in(6))
		return;
	receive->flags = SIM_PICK(FI_PEEK, FI_PEEK | FI_CLAIM);
	/* A discarded message leaves no bytes to show which sender it came from. */
	if (receive->peer != SIM_ANY_RANK && sim_one_in(3))
		receive->flags |= FI_DISCARD;
}

static void choose_transfer(const struct style *style, struct sim_round *round, size_t index)
{
	struct sim_transfer *transfer = &round->transfers[index];
	struct sim_request *send = &transfer->send, *receive = &transfer->receive;

	choose_ends(style, transfer);
	*send = (struct sim_request){
		.peer = transfer->receiver, .tag = style->tag, .is_untagged = style->is_untagged};
	*receive = *send;
	receive->peer = transfer->sender;
	transfer->receive_order = index;

	if (style->matching == BY_TAG) {
		struct sim_transfer *other = &round->transfers[sim_below(index + 1)];

		receive->tag = send->tag += index;
		transfer->receive_order = other->receive_order;
		other->receive_order = index;
		if (sim_one_in(3))
			receive->peer = SIM_ANY_RANK;
	} else if (style->matching == WILDCARD) {
		send->tag += sim_below(LOW_TAG_BITS);
		receive->ignore = LOW_TAG_BITS;
		/* With one sender, the two kinds may alternate and still leave none unmatched. */
		if (style->pattern == ONE_WAY ? sim_one_in(2) : index >= round->count / 3)
			receive->peer = SIM_ANY_RANK;
	}
	if (style->departing_rank >= 0)
		receive->peer = transfer->sender;
	if (transfer->sender == style->departing_rank ||
	    transfer->receiver == style->departing_rank)
		send->tolerated_error = receive->tolerated_error = FI_EHOSTUNREACH;
	choose_send(style, send);
	choose_receive(style, send->size, receive);
}

/* Makes a receive exactly fit the next few messages between its two ranks. */
static void merge_receives(struct sim_round *round, struct sim_transfer *first)
{
	unsigned left = sim_below(MOST_MERGED);

	if (first->is_merged || !first->send.size)
		return;
	first->receive.flags = FI_MULTI_RECV;
	first->receive.segments = 0;
	first->receive.size = first->send.size;
	for (struct sim_transfer *next = first + 1; left && next < round->transfers + round->count;
	     next++) {
		if (next->sender != first->sender || next->receiver != first->receiver)
			continue;
		/* A full buffer would not wait for an empty message. */
		if (!next->send.size)
			break;
		next->is_merged = true;
		first->receive.size += next->send.size;
		left--;
	}
}

static struct sim_round *choose_round(void)
{
	size_t budget = sim_plan.budget;
	struct sim_round *round = sim_allocate(sizeof(*round));
	struct style style = {.departing_rank = sim_plan.departing_rank};

	style.pattern = sim_below(PATTERN_COUNT);
	style.matching = sim_below(MATCHING_COUNT);
	style.first = sim_below(sim_job_size);
	style.second = sim_one_in(10) ? style.first : (style.first + 1) % sim_job_size;
	style.tag = sim_random() & ~(uint64_t)LOW_TAG_BITS;
	style.largest =
		SIM_PICK(64, 2 * SIM_KIB, 10 * SIM_KIB, 70 * SIM_KIB, 300 * SIM_KIB, budget);
	if (style.largest > budget)
		style.largest = budget;
	style.is_untagged = style.matching != BY_TAG && sim_one_in(3);
	style.is_plain = sim_one_in(4);

	round->count = SIM_PICK(3, 40, 40, 150, 600);
	if (round->count > sim_plan.most_transfers)
		round->count = sim_plan.most_transfers;
	if (round->count > budget / style.largest)
		round->count = budget / style.largest + 1;
	round->transfers = sim_allocate(round->count * sizeof(*round->transfers));
	round->needs_barrier = style.is_untagged && style.matching == WILDCARD;
	round->is_lockstep = style.matching == IN_ORDER && round->count < 100 && sim_one_in(2);
	for (size_t i = 0; i < round->count; i++)
		choose_transfer(&style, round, i);
	for (size_t i = 0; i < round->count; i++)
		if (style.is_untagged && style.matching == IN_ORDER && !round->is_lockstep &&
		    sim_one_in(3))
			merge_receives(round, &round->transfers[i]);
	return round;
}

void sim_choose_rounds(void)
{
	for (size_t left = 2 + sim_below(sim_plan.most_rounds - 1); left; left--)
		sim_queue_push(&sim_plan.rounds, choose_round());
}
