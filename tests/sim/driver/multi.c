/* FI_MULTI_RECV. Each message becomes a receive of its own, which the audit judges as any other. */
#include <string.h>

#include "tests/sim/driver/operation.h"

/* Parts may complete in any order. An empty one shares its address with the one after it. */
static bool lies_before(const struct fi_cq_err_entry *part, const struct fi_cq_err_entry *other)
{
	return part->buf != other->buf ? part->buf < other->buf : part->len < other->len;
}

static void insert(struct sim_queue *parts, struct sim_operation *part)
{
	struct sim_queue later = {0};
	struct sim_operation *last;

	while ((last = sim_queue_at(parts, parts->count - 1)) &&
	       lies_before(&part->result, &last->result))
		sim_queue_push(&later, sim_queue_take(parts, parts->count - 1));
	sim_queue_push(parts, part);
	while (later.count)
		sim_queue_push(parts, sim_queue_take(&later, later.count - 1));
	sim_queue_clear(&later);
}

void sim_multi_take_part(struct sim_operation *whole, const struct fi_cq_err_entry *result,
			 fi_addr_t source)
{
	size_t offset = (uintptr_t)result->buf - (uintptr_t)whole->buffer.given->iov_base;
	char *bytes = (char *)whole->buffer.segments->iov_base + offset;
	struct sim_operation *part = sim_allocate(sizeof(*part));

	SIM_REQUIRE(offset <= whole->request.size && result->len <= whole->request.size - offset,
		    "a part of %s lies outside it", sim_describe(whole).text);
	*part = (struct sim_operation){
		.owner = whole->owner,
		.kind = SIM_IS_RECEIVE,
		.request = {.peer = whole->request.peer, .size = result->len, .is_untagged = true},
		.number = whole->number,
		.completed_at = sim_next_position(),
		.result = *result,
		.source = source,
		.received = memcpy(sim_allocate(result->len), bytes, result->len)};
	part->result.buf = bytes;
	sim_self()->counters[SIM_MULTI_RECEIVE_PARTS]++;
	sim_counters_note(part);
	insert(&whole->parts, part);
}

void sim_multi_check_layout(const struct sim_operation *whole)
{
	const uint8_t *start = whole->buffer.segments->iov_base, *end = start;
	const struct sim_operation *part;

	for (size_t i = 0; (part = sim_queue_at(&whole->parts, i)); i++) {
		SIM_REQUIRE((const uint8_t *)part->result.buf >= end &&
				    !memcmp(part->result.buf, part->received, part->result.len),
			    "the parts of %s overlap, or changed after they completed",
			    sim_describe(whole).text);
		end = (const uint8_t *)part->result.buf + part->result.len;
	}
}
