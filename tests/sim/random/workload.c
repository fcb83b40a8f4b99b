/*
 * Plays the plan of a random job. A rank waits only for what its peers can finish without anything
 * more from it than polling, so a job that does not end is braid's fault.
 */
#include "tests/sim/random/random.h"

#define LONGEST_COMPUTATION_NS (300 * BRAID_MS)
#define MOST_COMPUTATIONS 6
#define LONGEST_CLOSE_NS (25 * BRAID_SECOND)
#define MOST_PEEKS 4
#define MOST_BURSTS 40

struct sim_plan sim_plan = {.departing_rank = -1};

static int ranks_open;
static unsigned computations[SIM_MOST_RANKS], bursts[SIM_MOST_RANKS];

static void kill_departing_rank(struct sim_event *event)
{
	(void)event;
	if (!sim_is_gone(sim_ranks[sim_plan.departing_rank].process))
		sim_kill_rank(sim_plan.departing_rank);
}

/* Dies a moment later, or closes at once with whatever is under way. */
static void depart_if_due(void)
{
	static struct sim_event death = {.fire = kill_departing_rank};

	if (sim_my_rank() != sim_plan.departing_rank || sim_plan.steps_until_departure--)
		return;
	if (sim_one_in(2)) {
		sim_schedule(&death, sim_now() + sim_spread(0, BRAID_MS));
		return;
	}
	sim_close();
	sim_exit();
}

/* Receives from a peer that closed in good order stay posted until they are cancelled. */
static void outlast_departing_rank(void)
{
	struct sim_operation *operation;

	while (sim_me()->pending && !sim_ranks[sim_plan.departing_rank].process->exited)
		sim_poll();
	for (size_t i = 0;
	     sim_me()->pending && (operation = sim_queue_at(&sim_me()->operations, i)); i++)
		if (!operation->completed_at && operation->kind == SIM_IS_RECEIVE &&
		    operation->request.peer == sim_plan.departing_rank)
			sim_cancel_receive(operation);
}

static void await_all(void)
{
	if (sim_plan.departing_rank >= 0)
		outlast_departing_rank();
	sim_await_all();
}

static void dawdle(unsigned per_mille)
{
	if (!sim_chance(per_mille))
		return;
	if (sim_one_in(8) && computations[sim_my_rank()]++ < MOST_COMPUTATIONS)
		sim_sleep(sim_spread(BRAID_MS,
				     sim_plan.is_brisk ? 2 * BRAID_MS : LONGEST_COMPUTATION_NS));
	else if (sim_one_in(2))
		sim_sleep(sim_spread(0, 100 * BRAID_US));
	else
		sim_poll_for(sim_spread(0, 100 * BRAID_US));
}

/* True if the peek took the message. */
static bool peek(struct sim_request request)
{
	bool discards_claim = request.flags == (FI_PEEK | FI_CLAIM | FI_DISCARD);

	if (discards_claim)
		request.flags &= ~FI_DISCARD;
	for (int attempt = 0; attempt < MOST_PEEKS; attempt++) {
		struct sim_operation *operation = sim_start_receive(request);

		if (sim_await(operation)) {
			sim_poll_for(sim_spread(0, 50 * BRAID_US));
			continue;
		}
		if (request.flags & FI_CLAIM) {
			dawdle(500);
			sim_claim(operation, discards_claim ? FI_DISCARD : 0);
		}
		return request.flags != FI_PEEK;
	}
	return false;
}

/* True if the message came before the cancellation. The receive may need its sender to finish. */
static bool race_cancellation(struct sim_request request)
{
	struct sim_operation *operation = sim_start_receive(request);

	dawdle(500);
	sim_cancel_receive(operation);
	return sim_await(operation) != FI_ECANCELED;
}

static void access_at_times(void)
{
	if (sim_chance(sim_plan.accesses_per_mille) && bursts[sim_my_rank()]++ < MOST_BURSTS)
		sim_start_random_accesses();
}

static void receive(struct sim_request request)
{
	if (request.flags & FI_MULTI_RECV) {
		sim_start_receive(request);
		return;
	}
	if (request.flags && peek(request))
		return;
	request.flags = sim_one_in(8) ? FI_COMPLETION : 0;
	if (!sim_one_in(40) || !race_cancellation(request))
		sim_start_receive(request);
}

static void play_in_lockstep(const struct sim_round *round)
{
	for (size_t i = 0; i < round->count; i++) {
		const struct sim_transfer *transfer = &round->transfers[i];

		if (transfer->sender == sim_my_rank())
			sim_start_send(transfer->send);
		if (transfer->receiver == sim_my_rank())
			receive(transfer->receive);
		access_at_times();
		depart_if_due();
		await_all();
	}
}

static void play_interleaved(const struct sim_round *round)
{
	unsigned sends_per_mille = SIM_PICK(0, 500, 500, 1000), idleness = SIM_PICK(0, 20, 300);
	size_t sent = 0, received = 0;

	while (sent < round->count || received < round->count) {
		if (received == round->count ||
		    (sent < round->count && sim_chance(sends_per_mille))) {
			const struct sim_transfer *transfer = &round->transfers[sent++];

			if (transfer->sender != sim_my_rank())
				continue;
			sim_start_send(transfer->send);
		} else {
			size_t index = round->transfers[received++].receive_order;

			if (round->transfers[index].receiver != sim_my_rank() ||
			    round->transfers[index].is_merged)
				continue;
			receive(round->transfers[index].receive);
		}
		access_at_times();
		dawdle(idleness);
		depart_if_due();
	}
}

static void check_nothing_is_left(void)
{
	const struct sim_operation *stray =
		SIM_RECEIVE(.peer = SIM_ANY_RANK, .ignore = UINT64_MAX, .flags = FI_PEEK);

	SIM_REQUIRE(sim_await(stray) == FI_ENOMSG, "a message with tag %#" PRIx64 " is left over",
		    stray->result.tag);
}

static void finish(void)
{
	sim_fence_injects();
	await_all();
	if (sim_plan.closes_together) {
		sim_barrier();
		if (sim_plan.before_closing)
			sim_plan.before_closing();
	} else {
		/* The last ack cannot be made certain, so leaving alone is safe only in calm. */
		uint64_t calm_ns = sim_end_faults();

		sim_poll_for(calm_ns > sim_now() ? calm_ns - sim_now() : 0);
	}
	if (sim_plan.departing_rank < 0)
		check_nothing_is_left();

	uint64_t took_ns = sim_close();
	SIM_REQUIRE(took_ns < LONGEST_CLOSE_NS, "closing took %" PRIu64 " ns", took_ns);
}

void sim_play(void)
{
	const struct sim_round *round;

	dawdle(500);
	sim_open();
	if (sim_plan.accesses_per_mille)
		sim_open_random_regions();
	if (++ranks_open == sim_job_size)
		sim_plan.once_all_are_open();
	for (size_t i = 0; (round = sim_queue_at(&sim_plan.rounds, i)); i++) {
		dawdle(300);
		(round->is_lockstep ? play_in_lockstep : play_interleaved)(round);
		if (round->needs_barrier || !sim_one_in(sim_plan.is_brisk ? 8 : 2))
			await_all();
		if (round->needs_barrier)
			sim_barrier();
		for (uint64_t left = sim_below(sim_plan.awaited_bursts + 1); left; left--) {
			sim_start_random_accesses();
			await_all();
		}
	}
	finish();
}
