/*
 * The target's side of RMA and atomics. An access is checked whole before any memory is touched.
 * Its payload then arrives as a message would, and its result leaves as one.
 */
#include "access/internal.h"

struct service {
	struct braid_request request; /* receives the payload, and then sends the response */
	struct braid_message_info info;
	uint8_t opcode, op, datatype;
	int refusal;
	struct braid_buffer memory;		   /* a segment for each range; none if refused */
	struct braid_hold *holds[BRAID_IOV_LIMIT]; /* in use, or NULL */
	char *operands;				   /* and afterwards the old values */
	char few_operands[64];
};

void braid_service_init_pool(struct braid_pool *pool)
{
	braid_pool_init(pool, sizeof(struct service), BRAID_POOL_KEEP_BYTES);
}

static struct braid_partner *initiator_of(const struct service *service)
{
	return braid_partner_at(&service->info);
}

static unsigned rights_needed(const struct service *service)
{
	if (!braid_has_result(service->opcode))
		return BRAID_MAY_WRITE;
	return service->opcode == BRAID_READ || service->op == BRAID_ATOMIC_READ
		       ? BRAID_MAY_READ
		       : BRAID_MAY_READ | BRAID_MAY_WRITE;
}

static bool is_well_formed(const struct braid_message_info *info,
			   const struct braid_access_head *head)
{
	size_t element_size = braid_atomic_element_size(head->op, head->datatype);
	bool is_atomic = head->opcode >= BRAID_ATOMIC;
	bool has_whole_ranges = is_atomic && !braid_atomic_is_pair(head->datatype);
	uint64_t length = 0;

	if (head->opcode > BRAID_FETCH || (is_atomic && !element_size))
		return false;
	for (unsigned i = 0; i < head->range_count; i++)
		if (__builtin_add_overflow(length, head->ranges[i].length, &length) ||
		    (has_whole_ranges && head->ranges[i].length % element_size))
			return false;
	if (!is_atomic)
		return info->length == (head->opcode == BRAID_WRITE ? length : 0);
	return info->kind == BRAID_EAGER && length <= BRAID_ATOMIC_SIZE_MAX &&
	       length % element_size == 0 &&
	       info->length == length * braid_atomic_operand_count(head->op);
}

/* Returns why the access is refused, or 0. An empty range touches nothing, and needs no key. */
static int reach(struct service *service, const struct braid_access_head *head)
{
	struct braid_partner *partner = initiator_of(service);
	unsigned rights = braid_inbox_bindings(&partner->inbox)->rights;
	struct iovec segments[BRAID_IOV_LIMIT] = {0};
	struct braid_gpus *gpus = NULL;

	for (unsigned i = 0; i < head->range_count; i++) {
		const struct braid_range *range = &head->ranges[i];
		struct braid_hold *hold;
		int error = braid_hold_find(braid_partner_accessor(partner), range->key, &hold);
		const struct braid_mr *mr = error ? NULL : hold->mr;

		if (!mr || rights_needed(service) & ~(mr->rights & rights) ||
		    !braid_range_is_within(range->address, range->length, mr->base,
					   mr->entry.region.range.iov_len)) {
			if (range->length || error == -ENOMEM)
				return error ? -error : EACCES;
			continue;
		}
		/* Integers, because an MR may start at address 0. */
		segments[i] = (struct iovec){(void *)((uintptr_t)mr->entry.region.range.iov_base +
						      (range->address - mr->base)),
					     range->length};
		service->holds[i] = hold;
		hold->users++;
		if (unlikely(mr->entry.region.gpus) && range->length)
			gpus = mr->entry.region.gpus;
	}
	braid_buffer_init(&service->memory, segments, head->range_count);
	service->memory.descriptor = service->holds[0] ? &service->holds[0]->mr->entry : NULL;
	if (unlikely(gpus)) {
		service->memory.memory = BRAID_GPU_MEMORY;
		service->memory.gpus = gpus;
	}
	return 0;
}

static void release_mrs(struct service *service)
{
	for (unsigned i = 0; i < BRAID_IOV_LIMIT; i++) {
		if (service->holds[i])
			braid_hold_release(service->holds[i]);
		service->holds[i] = NULL;
	}
}

static void end(struct service *service)
{
	release_mrs(service);
	if (service->operands != service->few_operands)
		free(service->operands);
	braid_pool_put(&braid_partner_accessor(initiator_of(service))->service_pool, service);
}

static void end_for_memory(struct service *service)
{
	braid_channel_give_up_for_memory(braid_partner_channel(initiator_of(service)));
	end(service);
}

static void refuse(struct service *service, int error)
{
	braid_reply_done(&service->info, error);
	end(service);
}

static bool is_first_use(const struct service *service, unsigned index)
{
	for (unsigned i = 0; i < index; i++)
		if (service->holds[i] == service->holds[index])
			return false;
	return service->holds[index];
}

/* Tells the target's front end, once the access has done with its memory. */
static void report(struct service *service)
{
	struct braid_inbox *inbox = &initiator_of(service)->inbox;
	const struct braid_bindings *bound = braid_inbox_bindings(inbox);
	struct braid_served served = {.opcode = service->opcode,
				      .has_data = service->info.flags & BRAID_HAS_DATA,
				      .length = service->memory.length,
				      .data = service->info.data,
				      .source = braid_inbox_name(inbox)};

	for (unsigned i = 0; i < service->memory.count; i++)
		if (is_first_use(service, i) && rights_needed(service) & BRAID_MAY_WRITE)
			served.counters[i] = service->holds[i]->mr->counter;
	if (bound->served && !bound->served(bound, &served))
		braid_channel_give_up_for_memory(braid_inbox_channel(inbox));
	else if (served.has_data)
		braid_inbox_review_overrun(inbox);
}

static void finish_response(struct braid_request *response)
{
	struct service *service = container_of(response, struct service, request);

	if (!response->status.error && service->opcode == BRAID_READ)
		report(service);
	end(service);
}

static void respond(struct service *service, const struct braid_buffer *result)
{
	struct braid_request *response = &service->request;

	response->hook = finish_response;
	response->flags = BRAID_UNAWAITED;
	response->buffer = *result;
	braid_send_prepare(
		response, braid_partner_outbox(initiator_of(service)),
		(struct braid_envelope){.flags = BRAID_IS_RESPONSE, .tag = service->info.ticket},
		NULL);

	int error = braid_send_queue(response, NULL);
	if (error == -EIO)
		refuse(service, EIO);
	else if (error)
		end_for_memory(service);
}

/* `operands` are those for this part of the access. */
static void apply(const struct service *service, const struct braid_buffer *memory, char *operands)
{
	if (braid_atomic_is_pair(service->datatype)) {
		braid_atomic_apply_to_pairs(service->op, service->datatype, memory, operands);
		return;
	}
	for (unsigned i = 0; i < memory->count; operands += memory->segments[i++].iov_len)
		braid_atomic_apply(service->op, service->datatype, memory->segments[i].iov_base,
				   operands, operands + service->memory.length,
				   memory->segments[i].iov_len);
}

/* One that changes nothing writes nothing, and so cannot undo a store of a kernel's. */
static bool apply_to_copy(const struct service *service, const struct braid_buffer *memory,
			  char *operands)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static _Alignas(16) char before[BRAID_ATOMIC_SIZE_MAX], after[BRAID_ATOMIC_SIZE_MAX];
	struct braid_buffer copy;

	braid_buffer_init(&copy, &(struct iovec){after, memory->length}, 1);
	pthread_mutex_lock(&mutex);

	bool is_done = braid_gpu_read(memory, before);
	if (is_done) {
		memcpy(after, before, memory->length);
		apply(service, &copy, operands);
		is_done = !memcmp(after, before, memory->length) || braid_gpu_write(memory, after);
	}
	pthread_mutex_unlock(&mutex);
	return is_done;
}

/* Ranges may overlap, or be the host's, so each goes by itself. A pair may straddle two. */
static BRAID_SLOW bool apply_on_gpu(const struct service *service)
{
	struct braid_buffer part = service->memory;
	char *operands = service->operands;

	if (braid_atomic_is_pair(service->datatype))
		return apply_to_copy(service, &part, operands);
	for (unsigned i = 0; i < service->memory.count; i++, operands += part.length) {
		part.count = 1;
		part.segments[0] = service->memory.segments[i];
		part.length = part.segments[0].iov_len;
		if (!part.length || !service->holds[i]->mr->entry.region.gpus)
			apply(service, &part, operands);
		else if (!apply_to_copy(service, &part, operands))
			return false;
	}
	return true;
}

static bool apply_atomic(const struct service *service)
{
	if (unlikely(service->memory.memory != BRAID_HOST_MEMORY))
		return apply_on_gpu(service);
	apply(service, &service->memory, service->operands);
	return true;
}

/* Runs once the payload is here. Eager payloads end in the order sent, which orders atomics. */
static void carry_out(struct braid_request *receive)
{
	struct service *service = container_of(receive, struct service, request);
	/* A refused payload has nowhere to land, and so is cut. */
	int error = receive->status.error == EMSGSIZE ? 0 : receive->status.error;
	struct braid_buffer old_values;

	/* After any other error the initiator has had its answer, or has gone. */
	if (error && error != EIO) {
		end(service);
		return;
	}
	if (error || service->refusal ||
	    (service->opcode >= BRAID_ATOMIC && !apply_atomic(service))) {
		refuse(service, service->refusal ?: EIO);
		return;
	}
	if (service->opcode < BRAID_ATOMIC && service->holds[0])
		braid_keys_grant(initiator_of(service), service->holds[0]);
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
static bool find_landing(struct service *service)
{
	struct braid_buffer *landing = &service->request.buffer;
	size_t size = 2 * service->memory.length;

	*landing = service->opcode == BRAID_WRITE ? service->memory : (struct braid_buffer){0};
	if (braid_stage_if_needed(&service->request)) {
		service->refusal = EIO;
		*landing = (struct braid_buffer){0};
	}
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
	struct braid_partner *partner = braid_partner_at(info);

	if (!is_well_formed(info, head)) {
		braid_channel_reject_frame(braid_partner_channel(partner));
		return;
	}

	struct service *service = braid_pool_get(&braid_partner_accessor(partner)->service_pool);
	if (!service) {
		braid_channel_give_up_for_memory(braid_partner_channel(partner));
		return;
	}
	service->request.hook = carry_out;
	service->request.status.context = NULL;
	service->request.flags = BRAID_REPLIES_ITSELF;
	service->info = *info;
	service->opcode = head->opcode;
	service->op = head->op;
	service->datatype = head->datatype;
	braid_buffer_init(&service->memory, NULL, 0);
	memset(service->holds, 0, sizeof(service->holds));
	service->operands = memset(service->few_operands, 0, sizeof(service->few_operands));
	service->refusal = reach(service, head);
	if (service->refusal != ENOMEM && find_landing(service))
		braid_inbox_deliver(&service->request, info, bytes);
	else
		end_for_memory(service);
}
