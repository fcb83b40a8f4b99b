/* Reads completions, and makes the checks that need no knowledge of other ranks. */
#include <stdlib.h>
#include <string.h>

#include "tests/sim/driver/operation.h"

#define LARGEST_BATCH 8
#define BUSY_POLL_NS 60

void sim_finish(struct sim_operation *operation)
{
	const struct sim_request *request = &operation->request;

	operation->owner->pending--;
	operation->completed_at = sim_next_position();
	operation->completed_ns = sim_now();
	if (request->is_inject || request->flags & FI_INJECT)
		return;
	if (!operation->is_send && !(request->flags & (FI_PEEK | FI_DISCARD))) {
		operation->received = sim_allocate(request->size);
		sim_buffer_gather(&operation->buffer, operation->received);
	}
	sim_buffer_take_back(&operation->buffer);
}

/* Closing an endpoint ends its operations without completions, and gives their buffers back. */
void sim_abandon_pending(void)
{
	struct sim_operation *operation;

	for (size_t i = 0; (operation = sim_queue_at(&sim_me()->operations, i)); i++) {
		if (!operation->completed_at) {
			operation->result.err = FI_ESHUTDOWN;
			sim_finish(operation);
		}
	}
}

static bool is_legal_outcome(const struct sim_operation *operation, int error)
{
	if (!error || error == operation->request.tolerated_error)
		return true;
	if (operation->is_send)
		return false;
	if (operation->request.flags & FI_PEEK)
		return error == FI_ENOMSG;
	return error == FI_ETRUNC || (error == FI_ECANCELED && operation->was_cancelled);
}

static void complete(const struct fi_cq_err_entry *result, const char *error_text)
{
	const uint64_t kinds = FI_SEND | FI_RECV | FI_MSG | FI_TAGGED;
	struct sim_operation *operation = result->op_context;

	SIM_REQUIRE(operation && operation->owner == sim_me(),
		    "a completion belongs to no operation of this rank %s", error_text);
	SIM_TRACE("operation %ld completes: %ld bytes, error %ld", operation->number, result->len,
		  result->err);
	SIM_REQUIRE(!operation->completed_at, "%s completed twice", sim_describe(operation).text);
	SIM_REQUIRE(is_legal_outcome(operation, result->err), "%s failed: %s (%s)",
		    sim_describe(operation).text, fi_strerror(result->err), error_text);
	SIM_REQUIRE(
		(result->flags & kinds) == ((operation->is_send ? FI_SEND : FI_RECV) |
					    (operation->request.is_untagged ? FI_MSG : FI_TAGGED)),
		"%s completed with flags %#" PRIx64, sim_describe(operation).text, result->flags);
	sim_self()->counters[SIM_TRUNCATIONS] += result->err == FI_ETRUNC;
	sim_self()->counters[SIM_CANCELLATIONS] += result->err == FI_ECANCELED;
	operation->result = *result;
	if (result->err)
		operation->error_text = strdup(error_text);
	sim_finish(operation);
}

static void read_error(struct fid_cq *cq)
{
	struct fi_cq_err_entry entry = {0};

	SIM_REQUIRE(fi_cq_readerr(cq, &entry, 0) == 1 && entry.err, "an error entry is missing");
	if (!entry.op_context && entry.err == FI_EHOSTUNREACH && sim_me()->tolerates_orphan_errors)
		sim_me()->orphan_errors++;
	else
		complete(&entry, fi_cq_strerror(cq, entry.prov_errno, entry.err_data, NULL, 0));
}

static bool read_completions(struct fid_cq *cq)
{
	struct fi_cq_tagged_entry entries[LARGEST_BATCH];
	ssize_t count = fi_cq_read(cq, entries, 1 + sim_below(LARGEST_BATCH));

	if (count == -FI_EAGAIN)
		return false;
	if (count == -FI_EAVAIL)
		read_error(cq);
	else
		SIM_REQUIRE(count > 0, "fi_cq_read returned %zd", count);
	for (ssize_t i = 0; i < count; i++)
		complete(&(struct fi_cq_err_entry){.op_context = entries[i].op_context,
						   .flags = entries[i].flags,
						   .len = entries[i].len,
						   .data = entries[i].data,
						   .tag = entries[i].tag},
			 "");
	return true;
}

void sim_poll(void)
{
	if (sim_me()->ep && read_completions(sim_me()->cq)) {
		sim_stir(sim_self());
		sim_sleep(BUSY_POLL_NS);
	} else {
		sim_poll_gap();
	}
}

void sim_poll_for(uint64_t duration_ns)
{
	for (uint64_t until_ns = sim_now() + duration_ns; sim_now() < until_ns;)
		sim_poll();
}

int sim_await(const struct sim_operation *operation)
{
	while (!operation->completed_at)
		sim_poll();
	return operation->result.err;
}

void sim_await_all(void)
{
	while (sim_me()->pending)
		sim_poll();
}
