/*
 * Judges a finished job. Taken in the order they were posted, a rank's receives have little choice:
 * from each source, only the oldest matching message that no earlier receive took is legal. A
 * receive must agree with one such message in tag, size, CQ data and every byte.
 *
 * So messages from different sources that one wildcard could match must differ in one of those.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/driver/operation.h"
#include "tests/sim/model/network.h"

/* By source: the messages to the rank under audit that no receive has taken yet. */
static struct sim_queue untaken[SIM_MOST_RANKS];

static struct sim_operation *oldest_match(const struct sim_request *wanted, int source)
{
	struct sim_operation *send;

	if (wanted->peer != SIM_ANY_RANK && wanted->peer != source)
		return NULL;
	for (size_t i = 0; (send = sim_queue_at(&untaken[source], i)); i++)
		if (send->request.is_untagged == wanted->is_untagged &&
		    (wanted->is_untagged || !((send->request.tag ^ wanted->tag) & ~wanted->ignore)))
			return send;
	return NULL;
}

static const char *compare_bytes(const struct sim_operation *receive,
				 const struct sim_operation *send)
{
	static char complaint[64];
	size_t size = receive->result.len, at = 0;
	uint8_t *expected = sim_message_bytes(send->number, size);
	bool is_equal = !memcmp(expected, receive->received, size);

	while (!is_equal && expected[at] == receive->received[at])
		at++;
	free(expected);
	if (!is_equal) {
		snprintf(complaint, sizeof(complaint), "byte %zu differs: %#x", at,
			 receive->received[at]);
		return complaint;
	}
	if (!sim_is_filled_with(receive->received + size, receive->request.size - size, SIM_BLANK))
		return "bytes after the message were overwritten";
	return NULL;
}

/* NULL if the receive is a faithful copy of the message. */
static const char *compare(const struct sim_operation *receive, const struct sim_operation *send)
{
	const struct fi_cq_err_entry *result = &receive->result;
	size_t size = send->request.size, capacity = receive->request.size;
	size_t excess = receive->received && size > capacity ? size - capacity : 0;

	if (send->number > receive->completed_at)
		return "it had not been sent yet";
	if (!send->request.is_untagged && result->tag != send->request.tag)
		return "the tag differs";
	if (!!(result->flags & FI_REMOTE_CQ_DATA) != send->request.has_data ||
	    (send->request.has_data && result->data != sim_data_of(send)))
		return "the CQ data differs";
	if (result->len != size - excess || result->olen != excess || !result->err != !excess)
		return "the size differs";
	return receive->received ? compare_bytes(receive, send) : NULL;
}

static struct sim_operation *identify(const struct sim_operation *receive)
{
	struct sim_operation *send;

	for (int source = 0; source < sim_job_size; source++)
		if ((send = oldest_match(&receive->request, source)) && !compare(receive, send))
			return send;
	for (int source = 0; source < sim_job_size; source++)
		if ((send = oldest_match(&receive->request, source)))
			printf("# not %s: %s\n", sim_describe(send).text, compare(receive, send));
	sim_fail("%s got %zu bytes with tag %#" PRIx64 " that are no message it could take",
		 sim_describe(receive).text, receive->result.len + receive->result.olen,
		 receive->result.tag);
}

/* A host and port may still be unresolved when a message from there matches a wildcard. */
static void audit_source(const struct sim_operation *receive, int sender)
{
	const struct sim_rank *rank = receive->owner;
	bool is_known = rank->inserted_at[sender] && rank->inserted_at[sender] < receive->number &&
			(rank->naming != SIM_BY_PORT || receive->request.peer == sender);

	if (!rank->reports_sources || receive->result.err)
		return;
	SIM_REQUIRE(receive->source == rank->addresses[sender] ||
			    (!is_known && receive->source == FI_ADDR_NOTAVAIL),
		    "%s names source %#" PRIx64 ", not rank %d", sim_describe(receive).text,
		    receive->source, sender);
	rank->process->counters[SIM_KNOWN_SOURCES] += is_known;
}

static void audit_receive(const struct sim_operation *receive)
{
	int error = receive->result.err;

	if (error == FI_ECANCELED || (error && receive->request.flags & FI_PEEK))
		return;
	/* Whether or not its message had come, no later receive can have had that one. */
	if (error && error != FI_ETRUNC) {
		int source = receive->request.peer;

		if (source != SIM_ANY_RANK)
			sim_queue_remove(&untaken[source], oldest_match(&receive->request, source));
		return;
	}

	const struct sim_operation *send = identify(receive);
	audit_source(receive, send->owner->process->rank);
	if ((receive->request.flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) == FI_PEEK)
		return;
	sim_queue_remove(&untaken[send->owner->process->rank], send);
	SIM_REQUIRE(!(send->request.flags & FI_MATCH_COMPLETE) || !send->completed_at ||
			    send->result.err || send->completed_at > receive->number,
		    "%s completed before it was matched", sim_describe(send).text);
}

static void audit_receives(int rank)
{
	struct sim_operation *operation;

	for (int source = 0; source < sim_job_size; source++) {
		sim_queue_clear(&untaken[source]);
		for (size_t i = 0; (operation = sim_queue_at(&sim_ranks[source].operations, i));
		     i++)
			if (operation->kind == SIM_IS_SEND && operation->request.peer == rank)
				sim_queue_push(&untaken[source], operation);
	}
	for (size_t i = 0; (operation = sim_queue_at(&sim_ranks[rank].operations, i)); i++) {
		if (operation->kind != SIM_IS_RECEIVE)
			continue;
		/* In a job that hung, nobody knows what an unfinished receive has taken. */
		if (!operation->completed_at)
			return;
		if (!(operation->request.flags & FI_MULTI_RECV))
			audit_receive(operation);
		for (size_t j = 0; j < operation->parts.count; j++)
			audit_receive(sim_queue_at(&operation->parts, j));
	}
}

static void audit_buffers(int rank)
{
	struct sim_operation *operation;

	for (size_t i = 0; (operation = sim_queue_at(&sim_ranks[rank].operations, i)); i++)
		SIM_REQUIRE(!operation->completed_at || (sim_buffer_destroy(&operation->buffer) &&
							 sim_buffer_destroy(&operation->operands)),
			    "%s wrote outside its buffer, or after it completed",
			    sim_describe(operation).text);
}

void sim_audit(void)
{
	for (int rank = 0; rank < sim_job_size; rank++) {
		if (!sim_faults.garbling)
			audit_receives(rank);
		audit_buffers(rank);
		for (size_t i = 0; i < sim_ranks[rank].regions.count; i++)
			sim_region_audit(sim_queue_at(&sim_ranks[rank].regions, i));
	}
	sim_counters_audit();
}
