/* Takes each completion, and makes the checks that need not wait for the end of the job. */
#include <stdlib.h>
#include <string.h>

#include "tests/sim/driver/operation.h"

static bool fills_buffer(const struct sim_operation *operation)
{
	if (operation->kind == SIM_IS_RECEIVE)
		return !(operation->request.flags & (FI_PEEK | FI_DISCARD));
	return sim_has_result(operation);
}

void sim_finish(struct sim_operation *operation)
{
	const struct sim_request *request = &operation->request;

	operation->owner->pending--;
	operation->completed_at = sim_next_position();
	operation->completed_ns = sim_now();
	if (request->flags & FI_MULTI_RECV) {
		sim_multi_check_layout(operation);
	} else if (fills_buffer(operation)) {
		operation->received = sim_allocate(request->size);
		sim_buffer_gather(&operation->buffer, operation->received);
	}
	if (!request->is_inject && !(request->flags & FI_INJECT))
		sim_buffer_take_back(&operation->buffer);
	if (operation->kind == SIM_IS_FETCH)
		sim_buffer_take_back(&operation->operands);
	if (sim_is_access(operation))
		sim_effect_check(operation);
	if (request->flags & FI_FENCE && !operation->result.err)
		sim_effect_check_fence(operation);
	sim_counters_note(operation);
}

/* Closing an endpoint ends its operations without completions, and gives their buffers back. */
void sim_abandon_pending(void)
{
	struct sim_operation *operation;

	for (size_t i = 0; (operation = sim_queue_at(&sim_me()->operations, i)); i++) {
		if (!operation->completed_at) {
			sim_me()->has_abandoned_operations = true;
			operation->result.err = FI_ESHUTDOWN;
			sim_finish(operation);
		}
	}
}

static bool is_legal_outcome(const struct sim_operation *operation, int error)
{
	if (error && error == operation->request.tolerated_error)
		return true;
	if (sim_is_access(operation))
		return sim_effect_is_legal(operation, error);
	if (!error || operation->kind == SIM_IS_SEND)
		return !error;
	if (operation->request.flags & FI_PEEK)
		return error == FI_ENOMSG;
	return error == FI_ETRUNC || (error == FI_ECANCELED && operation->was_cancelled);
}

static void check_flags(const struct sim_operation *operation, uint64_t flags)
{
	static const uint64_t by_kind[] = {
		[SIM_IS_SEND] = FI_SEND,
		[SIM_IS_RECEIVE] = FI_RECV,
		[SIM_IS_WRITE] = FI_RMA | FI_WRITE,
		[SIM_IS_READ] = FI_RMA | FI_READ,
		[SIM_IS_UPDATE] = FI_ATOMIC | FI_WRITE,
		[SIM_IS_FETCH] = FI_ATOMIC | FI_READ,
	};
	uint64_t wanted = by_kind[operation->kind];
	uint64_t optional = operation->request.flags & FI_MULTI_RECV;

	if (!sim_is_access(operation))
		wanted |= operation->request.is_untagged ? FI_MSG : FI_TAGGED;
	if (operation->kind == SIM_IS_RECEIVE)
		optional |= FI_REMOTE_CQ_DATA;
	SIM_REQUIRE((flags & ~optional) == wanted || (flags == FI_MULTI_RECV && flags & optional),
		    "%s completed with flags %#" PRIx64, sim_describe(operation).text, flags);
}

void sim_take_completion(const struct fi_cq_err_entry *result, fi_addr_t source,
			 const char *error_text)
{
	struct sim_operation *operation = result->op_context;

	if (!operation && !result->err) {
		sim_effect_take_announcement(result);
		return;
	}
	SIM_REQUIRE(operation && operation->owner == sim_me(),
		    "a completion belongs to no operation of this rank %s", error_text);
	SIM_TRACE("operation %ld completes: %ld bytes, error %ld", operation->number, result->len,
		  result->err);
	SIM_REQUIRE(!operation->completed_at, "%s completed twice", sim_describe(operation).text);
	SIM_REQUIRE(is_legal_outcome(operation, result->err), "%s may not end with: %s (%s)",
		    sim_describe(operation).text, fi_strerror(result->err), error_text);
	check_flags(operation, result->flags);
	sim_self()->counters[SIM_TRUNCATIONS] += result->err == FI_ETRUNC;
	sim_self()->counters[SIM_CANCELLATIONS] += result->err == FI_ECANCELED;
	if (operation->request.flags & FI_MULTI_RECV) {
		if (result->buf)
			sim_multi_take_part(operation, result, source);
		if (!(result->flags & FI_MULTI_RECV))
			return;
	}
	operation->result = *result;
	operation->source = source;
	if (result->err)
		operation->error_text = strdup(error_text);
	sim_finish(operation);
}
