/*
 * What an access should do to its target's memory, and whether it did. The driver sees every rank's
 * memory, so it looks at the first sign that an access is over, and then changes the bytes as the
 * target's application might. Whatever lands after that shows as a difference.
 */
#include <stdlib.h>
#include <string.h>

#include "tests/sim/driver/operation.h"

#define WORD sizeof(uint64_t)

static bool is_atomic(const struct sim_operation *access)
{
	return access->kind >= SIM_IS_UPDATE;
}

/* In the order of the access's ranges. The caller frees them. */
static uint8_t *bytes_of(const struct sim_operation *access, const uint8_t *memory)
{
	uint8_t *bytes = sim_allocate(access->request.size), *next = bytes;

	for (unsigned i = 0; i < access->range_count; i++)
		next = mempcpy(next, memory + access->ranges[i].offset, access->ranges[i].size);
	return bytes;
}

static uint64_t combine(enum fi_op op, uint64_t value, uint64_t operand, uint64_t compared)
{
	switch (op) {
	case FI_SUM:
		return value + operand;
	case FI_BXOR:
		return value ^ operand;
	case FI_ATOMIC_READ:
		return value;
	case FI_ATOMIC_WRITE:
		return operand;
	case FI_CSWAP:
		return compared == value ? operand : value;
	case FI_MSWAP:
		return (operand & compared) | (value & ~compared);
	default:
		sim_fail("the driver does not know atomic operation %d", op);
	}
}

/* One rank's atomics are ordered, so their effect is known when they start. */
static void predict_atomic(struct sim_operation *access)
{
	const struct sim_request *request = &access->request;
	const struct sim_buffer *buffer =
		access->kind == SIM_IS_FETCH ? &access->operands : &access->buffer;
	uint8_t *next = buffer->segments->iov_base;

	for (const struct sim_range *range = access->ranges;
	     range < access->ranges + access->range_count; range++) {
		for (size_t at = range->offset; at < range->offset + range->size;
		     at += WORD, next += WORD) {
			uint64_t value, operand = request->takes_ticket ? 1 : sim_random();

			memcpy(&value, request->region->expected + at, WORD);

			uint64_t compared = sim_one_in(2) ? value : sim_random();
			value = combine(request->op, value, operand, compared);
			memcpy(request->region->expected + at, &value, WORD);
			memcpy(next, &operand, WORD);
			if (access->kind == SIM_IS_FETCH)
				memcpy(next + request->size, &compared, WORD);
		}
	}
}

static uint64_t rights_needed(const struct sim_operation *access)
{
	if (!sim_has_result(access))
		return FI_REMOTE_WRITE;
	return access->kind == SIM_IS_READ || access->request.op == FI_ATOMIC_READ ? FI_REMOTE_READ
										   : SIM_ALL_RIGHTS;
}

static bool is_refused(const struct sim_operation *access)
{
	return access->lacks_key || access->lacks_right;
}

void sim_effect_predict(struct sim_operation *access)
{
	const struct sim_request *request = &access->request;
	struct sim_region *region = request->region;

	access->lacks_key = request->size && (request->flaw == SIM_WRONG_KEY || region->is_closed);
	access->lacks_right = request->size && (request->flaw > SIM_WRONG_KEY ||
						rights_needed(access) & ~region->rights);
	if (is_refused(access))
		return;
	if (!is_atomic(access)) {
		SIM_REQUIRE(sim_region_is_idle(region, request->offset, request->size),
			    "the test started %s on busy memory", sim_describe(access).text);
		sim_region_check(region, request->offset, request->size);
	}
	access->expected = access->kind == SIM_IS_WRITE
				   ? sim_message_bytes(access->number, request->size)
				   : bytes_of(access, region->expected);
	if (is_atomic(access))
		predict_atomic(access);
	if (request->size)
		sim_queue_push(&region->unsettled, access);
	if (request->has_data)
		sim_queue_push(&region->owner->unannounced, access);
}

bool sim_effect_is_legal(const struct sim_operation *access, int error)
{
	if (error == FI_ENOKEY)
		return access->lacks_key || !access->request.region->mr;
	return error ? error == FI_EACCES && access->lacks_right : !is_refused(access);
}

static bool has_landed(const struct sim_operation *write)
{
	const struct sim_region *region = write->request.region;

	if (region->is_closed)
		return write->had_landed || !write->request.size;

	uint8_t *bytes = bytes_of(write, region->memory);
	bool is_equal = !memcmp(bytes, write->expected, write->request.size);
	free(bytes);
	return is_equal;
}

/* An access that a close overtakes may have done all, some or none of its work. */
void sim_effect_note_closing(struct sim_operation *access)
{
	const struct sim_request *request = &access->request;

	if (access->kind == SIM_IS_WRITE)
		access->had_landed = has_landed(access);
	if (access->kind != SIM_IS_READ)
		memcpy(request->region->expected + request->offset,
		       request->region->memory + request->offset, request->size);
}

static void settle(struct sim_operation *access)
{
	const struct sim_request *request = &access->request;

	if (access->settled_at)
		return;
	SIM_REQUIRE(access->kind != SIM_IS_WRITE || has_landed(access),
		    "%s is over, but the target's memory holds other bytes",
		    sim_describe(access).text);
	access->settled_at = sim_next_position();
	free(access->expected);
	access->expected = NULL;
	sim_queue_remove(&request->region->unsettled, access);
	if (!is_atomic(access) && !request->region->is_closed)
		sim_region_overwrite(request->region, request->offset, request->size);
}

static void check_ticket(struct sim_operation *fetch)
{
	struct sim_queue *tickets = &fetch->request.region->tickets;
	const struct sim_operation *other;

	for (size_t i = 0; (other = sim_queue_at(tickets, i)); i++)
		SIM_REQUIRE(memcmp(other->received, fetch->received, WORD) != 0,
			    "%s got the ticket of another", sim_describe(fetch).text);
	sim_queue_push(tickets, fetch);
}

/* After any other error nobody knows what it did, and it stays unsettled. */
void sim_effect_check(struct sim_operation *access)
{
	const struct sim_request *request = &access->request;

	sim_self()->counters[SIM_REFUSED_ACCESSES] += is_refused(access);
	if (access->result.err || request->is_inject)
		return;
	if (sim_has_result(access) && request->takes_ticket)
		check_ticket(access);
	else if (sim_has_result(access))
		SIM_REQUIRE(!memcmp(access->received, access->expected, request->size),
			    "%s got the wrong bytes", sim_describe(access).text);
	settle(access);
	if (access->kind == SIM_IS_READ) {
		free(access->received);
		access->received = NULL;
	}
}

void sim_effect_check_fence(const struct sim_operation *fence)
{
	struct sim_operation *earlier;

	sim_self()->counters[SIM_FENCES]++;
	for (size_t i = 0; (earlier = sim_queue_at(&fence->owner->operations, i)) != fence; i++) {
		if (earlier->kind == SIM_IS_RECEIVE || earlier->request.peer != fence->request.peer)
			continue;
		SIM_REQUIRE(earlier->completed_at, "%s overtook %s", sim_describe(fence).text,
			    sim_describe(earlier).text);
		if (sim_is_access(earlier) && earlier->request.is_inject && !is_refused(earlier))
			settle(earlier);
	}
}

void sim_effect_take_announcement(const struct fi_cq_err_entry *entry)
{
	struct sim_queue *unannounced = &sim_me()->unannounced;
	struct sim_operation *access;

	for (size_t i = 0; (access = sim_queue_at(unannounced, i)); i++)
		if (sim_data_of(access) == entry->data)
			break;
	SIM_REQUIRE(access, "CQ data came twice, or from no access that was allowed");
	SIM_REQUIRE(entry->flags == ((is_atomic(access) ? FI_ATOMIC : FI_RMA) | FI_REMOTE_WRITE |
				     FI_REMOTE_CQ_DATA) &&
			    entry->len == access->request.size,
		    "%s was announced with flags %#" PRIx64 " and %zu bytes",
		    sim_describe(access).text, entry->flags, entry->len);
	SIM_TRACE("hears of access %ld", access->number);
	sim_self()->counters[SIM_ANNOUNCEMENTS]++;
	sim_queue_remove(unannounced, access);
	settle(access);
}

void sim_effect_check_announced(uint64_t position)
{
	const struct sim_operation *access;

	for (size_t i = 0; (access = sim_queue_at(&sim_me()->unannounced, i)); i++)
		SIM_REQUIRE(!access->settled_at || access->settled_at > position,
			    "the CQ data of %s never came", sim_describe(access).text);
}
