/*
 * Random jobs. A rank waits only for what its peers can finish without anything more from it than
 * polling, so a job that does not end is braid's fault.
 */
#include "tests/sim/core/runner.h"
#include "tests/sim/random/random.h"
#include "tests/support/tap.h"

#define SEED_COUNT 300
#define REPEATED_SEED_COUNT 8
#define LONGEST_COMPUTATION_NS (300 * BRAID_MS)
#define MOST_COMPUTATIONS 6
/* Generous, yet below FI_BRAID_TIMEOUT, which no fault here lasts long enough to reach. */
#define RECOVERY_NS (100 * BRAID_SECOND)
#define LONGEST_CLOSE_NS (25 * BRAID_SECOND)
#define MOST_PEEKS 4

#define DEPARTURE_SEED_COUNT 60
#define DEPARTURE_TIMEOUT "30"
/* A rank may begin to wait for the one that is gone only when another has stopped waiting. */
#define DISCOVERY_NS (35 * BRAID_SECOND)

static struct sim_queue rounds;
static int ranks_open;
static bool closes_together;
static unsigned computations[SIM_MOST_RANKS];

static int departing_rank = -1;
static uint64_t steps_until_departure;

static void kill_departing_rank(struct sim_event *event)
{
	(void)event;
	if (!sim_is_gone(sim_ranks[departing_rank].process))
		sim_kill_rank(departing_rank);
}

/* Dies a moment later, or closes at once with whatever is under way. */
static void depart_if_due(void)
{
	static struct sim_event death = {.fire = kill_departing_rank};

	if (sim_my_rank() != departing_rank || steps_until_departure--)
		return;
	if (sim_one_in(2)) {
		sim_schedule(&death, sim_now() + sim_spread(0, BRAID_MS));
		return;
	}
	sim_close();
	sim_exit();
}

/* Receives from a peer that closed in good order stay posted until they are cancelled. */
static void await_all(void)
{
	struct sim_operation *operation;

	while (sim_me()->pending &&
	       (departing_rank < 0 || !sim_ranks[departing_rank].process->exited))
		sim_poll();
	for (size_t i = 0;
	     sim_me()->pending && (operation = sim_queue_at(&sim_me()->operations, i)); i++)
		if (!operation->completed_at && !operation->is_send &&
		    operation->request.peer == departing_rank)
			sim_cancel_receive(operation);
	sim_await_all();
}

static void dawdle(unsigned per_mille)
{
	if (!sim_chance(per_mille))
		return;
	if (sim_one_in(8) && computations[sim_my_rank()]++ < MOST_COMPUTATIONS)
		sim_sleep(sim_spread(BRAID_MS, LONGEST_COMPUTATION_NS));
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

static void receive(struct sim_request request)
{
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

			if (round->transfers[index].receiver != sim_my_rank())
				continue;
			receive(round->transfers[index].receive);
		}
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
	await_all();
	if (closes_together) {
		sim_barrier();
	} else {
		/* The last ack cannot be made certain, so leaving alone is safe only in calm. */
		uint64_t calm_ns = sim_end_faults();

		sim_poll_for(calm_ns > sim_now() ? calm_ns - sim_now() : 0);
	}
	if (departing_rank < 0)
		check_nothing_is_left();

	uint64_t took_ns = sim_close();
	SIM_REQUIRE(took_ns < LONGEST_CLOSE_NS, "closing took %" PRIu64 " ns", took_ns);
}

static void play(void)
{
	const struct sim_round *round;

	dawdle(500);
	sim_open();
	if (++ranks_open == sim_job_size)
		sim_start_refusals();
	for (size_t i = 0; (round = sim_queue_at(&rounds, i)); i++) {
		dawdle(300);
		(round->is_lockstep ? play_in_lockstep : play_interleaved)(round);
		if (round->needs_barrier || sim_one_in(2))
			await_all();
		if (round->needs_barrier)
			sim_barrier();
	}
	finish();
}

static void random_job(void)
{
	sim_choose_cluster();
	sim_choose_rounds(&rounds, departing_rank);
	closes_together = sim_one_in(2);
	sim_run_job(play, sim_choose_faults() + RECOVERY_NS);
}

/* A fault that never strikes, or a path that is never taken, would make a pass worthless. */
static void random_jobs(void)
{
	const uint64_t *totals = sim_repeat("random_jobs", random_job, SEED_COUNT);

	for (int i = 0; totals && i < SIM_COUNTER_COUNT; i++)
		if (!totals[i])
			tap_fail(__FILE__, __LINE__, "no job counted %s", sim_counter_name(i));
}
SIM_REGISTER(random_jobs, random_jobs)

SIM_TEST(random_jobs_lose_a_rank, DEPARTURE_SEED_COUNT)
{
	sim_choose_cluster();
	departing_rank = sim_below(sim_job_size);
	steps_until_departure = sim_spread(0, 400);
	for (int i = 0; i < sim_job_size; i++) {
		sim_ranks[i].timeout = DEPARTURE_TIMEOUT;
		sim_ranks[i].tolerates_orphan_errors = true;
	}
	sim_choose_rounds(&rounds, departing_rank);
	closes_together = true;
	sim_run_job(play, sim_choose_faults() + RECOVERY_NS + sim_job_size * DISCOVERY_NS);
}

static void same_seed_gives_same_trace(void)
{
	uint64_t previous_hash = 0;

	for (uint64_t seed = 1; seed <= REPEATED_SEED_COUNT; seed++) {
		struct sim_outcome first, second;

		CHECK(sim_simulate(random_job, seed, &first));
		CHECK(sim_simulate(random_job, seed, &second));
		CHECK_EQ(second.trace_hash, first.trace_hash);
		CHECK(first.trace_hash != previous_hash);
		previous_hash = first.trace_hash;
	}
}
SIM_REGISTER(same_seed_gives_same_trace, same_seed_gives_same_trace)
