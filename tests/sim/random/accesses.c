/*
 * The RMA and atomics of a random job. They are chosen as it runs, because a range is free again
 * only when its last access is over. They need nothing of their target but progress.
 */
#include "tests/sim/random/random.h"

#define INJECT_SIZE (8 * SIM_KIB)
#define WORD sizeof(uint64_t)
#define FLEETING_SIZE (64 * SIM_KIB)
#define STRIPED_SIZE (64 * SIM_KIB)
#define MOST_REGIONS 12
#define PLACEMENT_TRIES 4
#define LONGEST_BURST 6

/* A rank's regions, in the order in which it opens them. Only the last one is ever replaced. */
enum region {
	WORDS, /* one for tickets, and then a run for each rank's atomics */
	LASTING,
	FLEETING
};

static size_t words_per_rank(void)
{
	return sim_plan.budget < SIM_MIB ? 16 : 1024;
}

static void open_region(size_t size, uint64_t rights)
{
	sim_open_region(size, rights, sim_random());
}

static void open_fleeting_region(void)
{
	open_region(sim_spread(SIM_KIB, FLEETING_SIZE),
		    SIM_PICK(SIM_ALL_RIGHTS, SIM_ALL_RIGHTS, SIM_ALL_RIGHTS, FI_REMOTE_READ,
			     FI_REMOTE_WRITE));
}

void sim_open_random_regions(void)
{
	open_region((1 + sim_job_size * words_per_rank()) * WORD, SIM_ALL_RIGHTS);
	open_region(sim_plan.budget, SIM_ALL_RIGHTS);
	open_fleeting_region();
}

static void choose_manner(struct sim_request *request, bool has_result, bool may_be_refused)
{
	bool may_inject = !has_result && request->size <= INJECT_SIZE;

	request->has_data = !has_result && sim_one_in(6);
	/* The error of a refused inject has no context to tell whose it is. */
	if (may_inject && !may_be_refused && sim_one_in(5)) {
		request->is_inject = true;
		return;
	}
	request->segments = sim_one_in(3) ? 1 + sim_below(SIM_MOST_SEGMENTS) : 0;
	request->ranges = sim_one_in(5) ? 1 + sim_below(SIM_MOST_SEGMENTS) : 0;
	if (sim_one_in(4))
		request->flags =
			SIM_PICK(FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE);
	if (may_inject && sim_one_in(8))
		request->flags |= FI_INJECT;
	if (sim_one_in(20))
		request->flags |= FI_FENCE;
}

static void start_rma(const struct sim_queue *regions, struct sim_request request)
{
	size_t index = sim_one_in(3) ? regions->count - 1 : LASTING;
	bool is_read = sim_one_in(3);

	if (index > FLEETING && sim_one_in(8))
		index--;
	request.region = sim_queue_at(regions, index);
	for (int tries = 0; tries < PLACEMENT_TRIES; tries++) {
		size_t room = request.region->size;

		request.size = sim_choose_size(SIM_PICK(64, SIM_KIB, room / 16, room / 16, room));
		if (sim_plan.stripes_accesses && room >= 2 * STRIPED_SIZE && sim_one_in(4))
			request.size = STRIPED_SIZE + sim_below(STRIPED_SIZE / 2);
		room -= request.size;
		request.offset = sim_one_in(8) ? SIM_PICK(0, room) : sim_below(room + 1);
		if (sim_region_is_idle(request.region, request.offset, request.size)) {
			choose_manner(&request, is_read, request.flaw || index != LASTING);
			sim_start_access(is_read ? SIM_IS_READ : SIM_IS_WRITE, request);
			return;
		}
	}
}

/* The operations do not commute, so any change of order shows. */
static void start_atomic(const struct sim_queue *regions, struct sim_request request)
{
	size_t count = sim_spread(1, words_per_rank());
	bool is_fetch = sim_one_in(2);

	request.region = sim_queue_at(regions, WORDS);
	request.takes_ticket = sim_one_in(4);
	request.size = request.takes_ticket ? WORD : count * WORD;
	if (!request.takes_ticket)
		request.offset = (1 + sim_my_rank() * words_per_rank() +
				  sim_spread(0, words_per_rank() - count)) *
				 WORD;
	request.op = SIM_PICK(FI_SUM, FI_SUM, FI_BXOR, FI_ATOMIC_WRITE);
	if (is_fetch && sim_one_in(2))
		request.op = SIM_PICK(FI_ATOMIC_READ, FI_CSWAP, FI_MSWAP);
	choose_manner(&request, is_fetch, request.flaw);
	request.has_data &= !request.is_inject;
	sim_start_access(is_fetch ? SIM_IS_FETCH : SIM_IS_UPDATE, request);
}

void sim_start_random_accesses(void)
{
	const struct sim_queue *own = &sim_me()->regions;
	int peer =
		sim_one_in(2) ? (sim_my_rank() + 1) % sim_job_size : (int)sim_below(sim_job_size);
	const struct sim_queue *regions = &sim_ranks[peer].regions;
	struct sim_request request = {0};

	if (peer == sim_plan.departing_rank || sim_my_rank() == sim_plan.departing_rank)
		request.tolerated_error = FI_EHOSTUNREACH;
	for (unsigned left = 1 + sim_below(LONGEST_BURST); left && regions->count > FLEETING;
	     left--) {
		request.flaw = sim_one_in(20)
				       ? SIM_PICK(SIM_WRONG_KEY, SIM_BEFORE_START, SIM_PAST_END)
				       : SIM_FLAWLESS;
		(sim_one_in(4) ? start_atomic : start_rma)(regions, request);
	}
	if (own->count < MOST_REGIONS && sim_one_in(12)) {
		sim_close_region(sim_queue_at(own, own->count - 1));
		open_fleeting_region();
	}
}
