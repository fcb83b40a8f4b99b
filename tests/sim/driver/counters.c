/* An endpoint's counters, and the driver's own count of what they should show. */
#include "tests/sim/driver/operation.h"

static const struct {
	uint64_t flag;
	const char *name;
} tallies[SIM_TALLY_COUNT] = {
	[SIM_TALLY_SEND] = {FI_SEND, "sends"},
	[SIM_TALLY_RECEIVE] = {FI_RECV, "receives"},
	[SIM_TALLY_WRITE] = {FI_WRITE, "writes"},
	[SIM_TALLY_READ] = {FI_READ, "reads"},
	[SIM_TALLY_REMOTE_WRITE] = {FI_REMOTE_WRITE, "remote writes"},
	[SIM_TALLY_REMOTE_READ] = {FI_REMOTE_READ, "remote reads"},
};

void sim_counters_open(void)
{
	struct fi_cntr_attr attributes = {.wait_obj = FI_WAIT_UNSPEC};
	struct sim_rank *me = sim_me();

	for (unsigned i = 0; i < me->counter_count; i++) {
		SIM_MUST(fi_cntr_open(me->domain, &attributes, &me->counters[i], NULL));

		bool is_tx = tallies[i].flag & (FI_SEND | FI_WRITE | FI_READ);
		SIM_MUST(fi_ep_bind(is_tx ? me->ep : me->rx_ep, &me->counters[i]->fid,
				    tallies[i].flag));
	}
}

/*
 * A large read counts at its target only when word comes that it has ended, and a receive context
 * counts nothing once it is closed. The audit tells if this wait was in vain.
 */
void sim_counters_await_reads(void)
{
	struct sim_rank *me = sim_me();
	const enum sim_tally tally = SIM_TALLY_REMOTE_READ;

	if (me->counter_count > tally)
		fi_cntr_wait(me->counters[tally],
			     me->due[tally].successes - me->counted[tally].successes, 60000);
}

/* After the endpoint, whose close finishes the injects. */
void sim_counters_close(void)
{
	struct sim_rank *me = sim_me();

	for (unsigned i = 0; i < me->counter_count; i++) {
		me->counted[i].successes += fi_cntr_read(me->counters[i]);
		me->counted[i].failures += fi_cntr_readerr(me->counters[i]);
		SIM_MUST(fi_close(&me->counters[i]->fid));
	}
}

void sim_counters_note(const struct sim_operation *operation)
{
	const struct sim_request *request = &operation->request;
	enum sim_tally tally = sim_has_result(operation) ? SIM_TALLY_READ : SIM_TALLY_WRITE;
	int error = operation->result.err;

	/* A look at a message is no receive, and the parts of a multi-receive count for it. */
	if (error == FI_ENOMSG || (request->flags & (FI_PEEK | FI_DISCARD)) == FI_PEEK ||
	    request->flags & FI_MULTI_RECV)
		return;
	if (!sim_is_access(operation))
		tally = operation->kind == SIM_IS_SEND ? SIM_TALLY_SEND : SIM_TALLY_RECEIVE;
	else if (!error)
		sim_ranks[request->peer]
			.due[tally + SIM_TALLY_REMOTE_WRITE - SIM_TALLY_WRITE]
			.successes++;
	operation->owner->due[tally].successes += !error;
	operation->owner->due[tally].failures += error != 0;
}

/* Otherwise nobody knows how the operations without a completion ended. */
static bool has_known_outcomes(void)
{
	for (const struct sim_rank *rank = sim_ranks; rank < sim_ranks + sim_job_size; rank++)
		if (!rank->process->exited || rank->tolerates_orphan_errors ||
		    rank->has_abandoned_operations)
			return false;
	return true;
}

void sim_counters_audit(void)
{
	if (!has_known_outcomes())
		return;
	for (const struct sim_rank *rank = sim_ranks; rank < sim_ranks + sim_job_size; rank++) {
		for (unsigned i = 0; i < rank->counter_count; i++) {
			struct sim_count counted = rank->counted[i], due = rank->due[i];

			SIM_REQUIRE(counted.successes == due.successes &&
					    counted.failures == due.failures,
				    "rank %d counted %" PRIu64 " %s and %" PRIu64
				    " failures, not %" PRIu64 " and %" PRIu64,
				    rank->process->rank, counted.successes, tallies[i].name,
				    counted.failures, due.successes, due.failures);
			rank->process->counters[SIM_COUNTERS_CHECKED]++;
		}
	}
}
