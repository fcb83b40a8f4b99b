/*
 * The target's side of RMA and atomics. An access is checked whole before any memory is touched.
 * Its payload then arrives as a message would, and its result leaves as one.
 */
#include "ops/arithmetic.h"
#include "ops/state.h"

struct service {
	struct braid_send response;
	struct braid_message_info info;
	uint8_t opcode, op, datatype;
	int refusal;
	struct braid_buffer memory;	       /* a segment for each range; none if refused */
	struct braid_mr *mrs[BRAID_IOV_LIMIT]; /* in use, or NULL */
	char *operands;			       /* and afterwards the old values */
	char few_operands[64];
};

void braid_service_open_pool(struct braid_engine *engine, size_t keep_bytes)
{
	braid_pool_init(&engine->service_pool, sizeof(struct service), keep_bytes);
}

static bool has_result(const struct service *service)
{
	return service->opcode == BRAID_READ || service->opcode == BRAID_FETCH;
}

static uint64_t rights_needed(const struct service *service)
{
	if (!has_result(service))
		return FI_REMOTE_WRITE;
	return service->opcode == BRAID_READ || service->op == FI_ATOMIC_READ
		       ? FI_REMOTE_READ
		       : FI_REMOTE_READ | FI_REMOTE_WRITE;
}

static uint64_t flags_of(const struct service *service)
{
	return (service->opcode >= BRAID_ATOMIC ? FI_ATOMIC : FI_RMA) |
	       (has_result(service) ? FI_REMOTE_READ : FI_REMOTE_WRITE);
}

static bool is_well_formed(const struct braid_message_info *info,
			   const struct braid_access_head *head)
{
	size_t element_size = braid_atomic_element_size(head->op, head->datatype);
	bool is_atomic = head->opcode >= BRAID_ATOMIC;
	uint64_t length = 0;

	if (head->opcode > BRAID_FETCH || (is_atomic && !element_size))
		return false;
	for (unsigned i = 0; i < head->range_count; i++)
		if (__builtin_add_overflow(length, head->ranges[i].len, &length) ||
		    (is_atomic && head->ranges[i].len % element_size))
			return false;
	if (!is_atomic)
		return info->length == (head->opcode == BRAID_WRITE ? length : 0);
	return info->kind == BRAID_EAGER && length <= BRAID_ATOMIC_SIZE_MAX &&
	       info->length == length * braid_atomic_operand_count(head->op);
}

/* Returns why the access is refused, or 0. An empty range touches nothing, and needs no key. */
static int reach(struct service *service, const struct braid_access_head *head)
{
	const struct braid_bindings *bound = service->info.source->bound;
	struct iovec segments[BRAID_IOV_LIMIT] = {0};

	for (unsigned i = 0; i < head->range_count; i++) {
		const struct fi_rma_iov *range = &head->ranges[i];
		struct braid_mr *mr = braid_map_get(bound->mrs, range->key);

		if (!mr || rights_needed(service) & ~(mr->rights & bound->rights) ||
		    !braid_range_is_within(range->addr, range->len, mr->base,
					   mr->entry->region.range.iov_len)) {
			if (range->len)
				return mr ? FI_EACCES : FI_ENOKEY;
			continue;
		}
		/* Integers, because an MR may start at address 0. */
		segments[i] = (struct iovec){(void *)((uintptr_t)mr->entry->region.range.iov_base +
						      (range->addr - mr->base)),
					     range->len};
		service->mrs[i] = mr;
		mr->users++;
	}
	braid_buffer_init(&service->memory, segments, head->range_count);
	service->memory.descriptor = service->mrs[0] ? service->mrs[0]->entry : NULL;
	return 0;
}

static void release_mrs(struct service *service)
{
	for (unsigned i = 0; i < BRAID_IOV_LIMIT; i++) {
		if (service->mrs[i])
			service->mrs[i]->users--;
		service->mrs[i] = NULL;
	}
}

static void end(struct service *service)
{
	release_mrs(service);
	if (service->operands != service->few_operands)
		free(service->operands);
	braid_pool_put(&braid_engine_of(service->info.source)->service_pool, service);
}

static bool is_first_use(const struct service *service, unsigned index)
{
	for (unsigned i = 0; i < index; i++)
		if (service->mrs[i] == service->mrs[index])
			return false;
	return service->mrs[index];
}

/* Tells the target's application, once the access has done with its memory. */
static void report(struct service *service)
{
	const struct braid_message_info *info = &service->info;
	const struct braid_bindings *bound = info->source->bound;
	struct braid_completions *received = bound->received;

	for (unsigned i = 0; i < BRAID_IOV_LIMIT; i++)
		if (is_first_use(service, i) && rights_needed(service) & FI_REMOTE_WRITE)
			braid_count(service->mrs[i]->write_counter, 0);
	braid_count(braid_counter_of(bound, flags_of(service)), 0);
	if (!(info->flags & BRAID_HAS_DATA) || !received)
		return;
	if (!braid_completions_promise(received)) {
		braid_give_up_for_memory(info->source);
		return;
	}

	struct fi_cq_tagged_entry entry = {.flags = flags_of(service) | FI_REMOTE_CQ_DATA,
					   .len = service->memory.length,
					   .data = info->data};
	braid_completions_push(received, entry)->source = info->source->name;
	braid_flow_control_review_cq(info->source);
}

void braid_service_finish_response(struct braid_send *response, int error)
{
	struct service *service = container_of(response, struct service, response);

	if (!error && service->opcode == BRAID_READ)
		report(service);
	end(service);
}

static void respond(struct service *service, const struct braid_buffer *result)
{
	struct braid_send *response = &service->response;

	*response = (struct braid_send){
		.peer = service->info.source,
		.state = BRAID_SEND_AWAY,
		.envelope = {.flags = BRAID_IS_RESPONSE, .tag = service->info.ticket},
		.buffer = *result};
	braid_list_init(&response->link);
	if (braid_send_choose_protocol(response)) {
		braid_send_queue(response);
	} else {
		braid_give_up_for_memory(response->peer);
		end(service);
	}
}

static void apply_atomic(struct service *service)
{
	const struct braid_buffer *memory = &service->memory;
	char *operands = service->operands;

	for (unsigned i = 0; i < memory->count; operands += memory->segments[i++].iov_len)
		braid_atomic_apply(service->op, service->datatype, memory->segments[i].iov_base,
				   operands, operands + memory->length,
				   memory->segments[i].iov_len);
}

/* Runs once the payload is here. Eager payloads end in the order sent, which orders atomics. */
static void carry_out(struct braid_receive *receive, int error, const char *text BRAID_UNUSED)
{
	struct service *service = receive->posting.context;
	struct braid_buffer old_values;

	if (error || service->refusal) {
		if (!error)
			braid_reply_done(&service->info, service->refusal);
		end(service);
		return;
	}
	if (service->opcode >= BRAID_ATOMIC)
		apply_atomic(service);
	else if (service->mrs[0])
		braid_keys_share(service->info.source, service->mrs[0]);
	if (service->opcode == BRAID_READ) {
		respond(service, &service->memory);
		return;
	}
	report(service);
	release_mrs(service);
	if (service->opcode == BRAID_FETCH) {
		braid_buffer_init(&old_values,
				  &(struct iovec){service->operands, service->memory.length}, 1);
		respond(service, &old_values);
	} else {
		braid_reply_done(&service->info, 0);
		end(service);
	}
}

/* Where the payload goes. A refused one goes nowhere. */
static bool find_landing(struct service *service, struct braid_buffer *landing)
{
	size_t size = 2 * service->memory.length;

	*landing = service->opcode == BRAID_WRITE ? service->memory : (struct braid_buffer){0};
	if (service->opcode < BRAID_ATOMIC || service->refusal)
		return true;
	if (size > sizeof(service->few_operands))
		service->operands = calloc(1, size);
	braid_buffer_init(landing, &(struct iovec){service->operands, service->info.length}, 1);
	return service->operands;
}

void braid_serve(const struct braid_message_info *info, const struct braid_access_head *head,
		 const char *bytes)
{
	struct braid_peer *peer = info->source;
	struct braid_receive *receive = NULL;
	struct braid_buffer landing;

	if (!is_well_formed(info, head)) {
		braid_reject_frame(peer);
		return;
	}

	struct service *service = braid_pool_get(&braid_engine_of(peer)->service_pool);
	if (!service) {
		braid_give_up_for_memory(peer);
		return;
	}
	*service = (struct service){.info = *info,
				    .opcode = head->opcode,
				    .op = head->op,
				    .datatype = head->datatype,
				    .operands = service->few_operands};
	service->refusal = reach(service, head);
	if (find_landing(service, &landing))
		receive = braid_receive_part(peer, service, &landing, carry_out);
	if (receive) {
		braid_receive_match(receive, info, bytes);
	} else {
		braid_give_up_for_memory(peer);
		end(service);
	}
}
