/*
 * Accumulates, and the other atomic calls. All origins must use one way for an element, so that
 * way depends only on its window, type and address. A type that the core knows takes the core's
 * atomics, and any other is read, combined and written back under a lock.
 */
#include "ompi/osc/elements.h"

/* For memory that this process reaches itself. The operands are copied to the stack. */
#define STEP_SIZE 512

/* Another process's wide or unaligned element is guarded by a mutex of that process. */
static bool is_within_reach(const struct osc_call *call, uintptr_t offset, size_t element_size)
{
	return call->window->targets[call->rank].locks &&
	       (call->rank == ompi_comm_rank(call->window->comm) ||
		(element_size <= sizeof(uint64_t) && !(offset & (element_size - 1))));
}

/* For one run. `payload` and `result` may be NULL; `compared` is set only for one element. */
static int apply_run(const struct osc_call *call, struct braid_access_head head, struct iovec run,
		     const char *payload, const char *compared, char *result)
{
	const struct osc_target *target = &call->window->targets[call->rank];
	uintptr_t offset = (uintptr_t)run.iov_base;
	char operands[STEP_SIZE];

	if (likely(is_within_reach(call, offset,
				   braid_atomic_element_size(head.op, head.datatype)))) {
		if (payload)
			braid_copy(operands, payload, run.iov_len);
		braid_atomic_apply(head.op, head.datatype,
				   (char *)((uintptr_t)target->memory + offset), operands, compared,
				   run.iov_len);
		if (result)
			braid_copy(result, operands, run.iov_len);
		return OMPI_SUCCESS;
	}

	struct braid_access access = {.head = head};
	access.head.range_count = 1;
	access.head.ranges[0] = (struct braid_range){offset, run.iov_len, target->key};
	braid_buffer_init(&access.payload, &(struct iovec){(void *)payload, run.iov_len},
			  !!payload);
	braid_buffer_init(&access.compared, &(struct iovec){(void *)compared, run.iov_len},
			  !!compared);
	braid_buffer_init(&access.result, &(struct iovec){result, run.iov_len}, !!result);
	return osc_access(call->window, call->rank, &access, NULL);
}

static int apply_by_runs(const struct osc_call *call, struct braid_access_head head)
{
	size_t step = call->window->targets[call->rank].locks ? STEP_SIZE : BRAID_ATOMIC_SIZE_MAX;
	struct osc_cursor target, payload, result;
	int error = OMPI_SUCCESS;

	osc_cursor_open(&target, &call->target);
	osc_cursor_open(&payload, &call->payload);
	osc_cursor_open(&result, &call->result);
	for (size_t left = osc_length(call), size; left && !error; left -= size) {
		struct iovec *at = osc_cursor_run(&target), *from = osc_cursor_run(&payload),
			     *to = osc_cursor_run(&result);

		size = braid_min(braid_min(left, step),
				 braid_min(at->iov_len, braid_min(from->iov_len, to->iov_len)));
		error = apply_run(call, head, (struct iovec){osc_take(at, size), size},
				  call->payload.datatype ? osc_take(from, size) : NULL, NULL,
				  call->result.datatype ? osc_take(to, size) : NULL);
	}
	osc_cursor_close(&target);
	osc_cursor_close(&payload);
	osc_cursor_close(&result);
	return error;
}

static int convert(const struct osc_side *to, const struct osc_side *from)
{
	return ompi_datatype_sndrcv((void *)from->base, from->count, from->datatype,
				    (void *)to->base, to->count, to->datatype);
}

static int transfer_and_flush(struct osc_call call)
{
	int error = osc_transfer(&call), flush_error = osc_flush(call.window, call.rank);

	return error ? error : flush_error;
}

/* Call it with the lock. `values` and `operands` are arrays of the call's elements. */
static int combine(const struct osc_call *call, MPI_Op op, const void *compared,
		   struct osc_side values, struct osc_side operands)
{
	const mca_coll_base_comm_coll_t *coll = call->window->comm->c_coll;
	int error = OMPI_SUCCESS;

	if (op != MPI_REPLACE || call->result.datatype)
		error = transfer_and_flush((struct osc_call){call->window, call->rank, call->target,
							     .result = values});
	if (!error && call->payload.datatype)
		error = convert(&operands, &call->payload);
	if (!error && call->result.datatype)
		error = convert(&call->result, &values);
	if (error || op == MPI_NO_OP ||
	    (compared && memcmp(compared, (void *)values.base, values.datatype->super.size) != 0))
		return error;
	if (op != MPI_REPLACE)
		error = coll->coll_reduce_local((void *)operands.base, (void *)values.base,
						values.count, values.datatype, op,
						coll->coll_reduce_local_module);
	if (error)
		return error;
	return transfer_and_flush(
		(struct osc_call){call->window, call->rank, call->target,
				  .payload = op == MPI_REPLACE ? operands : values});
}

static int apply_under_lock(const struct osc_call *call, MPI_Op op, ompi_datatype_t *element,
			    const void *compared)
{
	size_t count = osc_length(call) / element->super.size;
	size_t size = count * (element->super.ub - element->super.lb);
	char *memory = count <= INT_MAX ? calloc(2, size) : NULL;
	uint32_t ticket;

	if (!memory)
		return MPI_ERR_NO_MEM;

	int error = osc_lock_exclusive(call->window, call->rank, OSC_ACCUMULATE_LOCK, &ticket);
	if (!error) {
		error = combine(call, op, compared,
				(struct osc_side){(uintptr_t)memory, (int)count, element},
				(struct osc_side){(uintptr_t)memory + size, (int)count, element});

		int unlock_error =
			osc_unlock_exclusive(call->window, call->rank, OSC_ACCUMULATE_LOCK, ticket);
		error = error ? error : unlock_error;
	}
	free(memory);
	return error;
}

/* An access must hold whole pairs. One with a gap takes two of its segments. */
static size_t piece_size_for_pairs(const opal_datatype_t *pair)
{
	bool has_gap = (size_t)(pair->true_ub - pair->true_lb) != pair->size;

	return pair->size * (has_gap ? BRAID_IOV_LIMIT / 2 : BRAID_ATOMIC_SIZE_MAX / pair->size);
}

/* With `compared`, it is a compare-and-swap, whose op is MPI_REPLACE. */
static int apply(struct osc_call *call, MPI_Op op, const void *compared)
{
	ompi_datatype_t *element = call->target.datatype;
	int error = osc_admit(call);

	if (unlikely(error || (!call->payload.datatype && !call->result.datatype) ||
		     !osc_length(call)))
		return error;

	bool is_single = ompi_datatype_is_predefined(element) && call->target.count == 1 &&
			 (!call->payload.datatype || call->payload.datatype == element) &&
			 (!call->result.datatype || call->result.datatype == element);
	if (!is_single && !(element = ompi_datatype_get_single_predefined_type_from_args(element)))
		return MPI_ERR_TYPE;

	int kind = kind_of(element), core_op = compared ? BRAID_CSWAP : core_op_of(op);
	/* Only its target's process can change a pair atomically. A mapped lock needs nobody. */
	if (unlikely(kind == UNKNOWN) && !call->window->is_mapped_by_all)
		kind = pair_kind_of(element);
	if (unlikely(kind == UNKNOWN))
		return op == MPI_REPLACE || op == MPI_NO_OP || ompi_op_ddt_map[element->id] >= 0
			       ? apply_under_lock(call, op, element, compared)
			       : MPI_ERR_OP;
	if (unlikely(core_op == UNKNOWN || !braid_atomic_element_size(core_op, kind)))
		return MPI_ERR_OP;

	struct braid_access_head head = {.opcode =
						 call->result.datatype ? BRAID_FETCH : BRAID_ATOMIC,
					 .op = core_op,
					 .datatype = kind};
	if (unlikely(braid_atomic_is_pair(kind)))
		return osc_start_pieces(call, head, piece_size_for_pairs(&element->super));
	if (is_single)
		return apply_run(call, head,
				 (struct iovec){(void *)call->target.base, element->super.size},
				 (char *)call->payload.base, compared, (char *)call->result.base);
	return call->window->targets[call->rank].locks
		       ? apply_by_runs(call, head)
		       : osc_start_pieces(call, head, BRAID_ATOMIC_SIZE_MAX);
}

BRAID_INLINE int start(struct osc_call *call, MPI_Op op, const void *compared)
{
	if (op == MPI_NO_OP)
		call->payload = (struct osc_side){0};
	return osc_run(call, op, compared, apply);
}

static int get_accumulate(const void *base, int count, ompi_datatype_t *datatype, void *result,
			  int result_count, ompi_datatype_t *result_datatype, int rank,
			  ptrdiff_t displacement, int target_count,
			  ompi_datatype_t *target_datatype, MPI_Op op, ompi_win_t *win)
{
	return start(&(struct osc_call){osc_window_of(win),
					rank,
					{displacement, target_count, target_datatype},
					{(uintptr_t)base, count, datatype},
					{(uintptr_t)result, result_count, result_datatype}},
		     op, NULL);
}

static int accumulate(const void *base, int count, ompi_datatype_t *datatype, int rank,
		      ptrdiff_t displacement, int target_count, ompi_datatype_t *target_datatype,
		      MPI_Op op, ompi_win_t *win)
{
	return get_accumulate(base, count, datatype, NULL, 0, NULL, rank, displacement,
			      target_count, target_datatype, op, win);
}

static __attribute__((noinline)) int fetch(const void *operand, const void *compared, void *result,
					   ompi_datatype_t *datatype, int rank,
					   ptrdiff_t displacement, MPI_Op op, ompi_win_t *win)
{
	return start(&(struct osc_call){osc_window_of(win),
					rank,
					{displacement, 1, datatype},
					{(uintptr_t)operand, 1, datatype},
					{(uintptr_t)result, 1, datatype}},
		     op, compared);
}

#define FETCH_AND_ADD(word) \
	do { \
		word value; \
\
		memcpy(&value, operand, sizeof(value)); \
		value = __atomic_fetch_add((word *)counter, value, __ATOMIC_ACQ_REL); \
		memcpy(result, &value, sizeof(value)); \
	} while (0)

/* A shared counter takes one instruction, which never has to try again. False for other types. */
BRAID_INLINE bool add_to_counter(void *counter, const void *operand, void *result,
				 const ompi_datatype_t *datatype)
{
	int kind = kind_of(datatype);

	if (kind < BRAID_INT32 || kind > BRAID_UINT64 ||
	    (uintptr_t)counter & (datatype->super.size - 1))
		return false;
	if (kind >= BRAID_INT64)
		FETCH_AND_ADD(uint64_t);
	else
		FETCH_AND_ADD(uint32_t);
	return true;
}

static int fetch_and_op(const void *operand, void *result, ompi_datatype_t *datatype, int rank,
			ptrdiff_t displacement, MPI_Op op, ompi_win_t *win)
{
	char *mapped = op == MPI_SUM ? osc_find_mapped(win, rank, displacement, 1, datatype) : NULL;

	if (mapped && !pml_is_on_accelerator(operand, 1, datatype) &&
	    !pml_is_on_accelerator(result, 1, datatype) &&
	    add_to_counter(mapped, operand, result, datatype))
		return OMPI_SUCCESS;
	return fetch(operand, NULL, result, datatype, rank, displacement, op, win);
}

static int compare_and_swap(const void *operand, const void *compared, void *result,
			    ompi_datatype_t *datatype, int rank, ptrdiff_t displacement,
			    ompi_win_t *win)
{
	return ompi_datatype_is_predefined(datatype) ? fetch(operand, compared, result, datatype,
							     rank, displacement, MPI_REPLACE, win)
						     : MPI_ERR_TYPE;
}

static int get_accumulate_with_request(const void *base, int count, ompi_datatype_t *datatype,
				       void *result, int result_count,
				       ompi_datatype_t *result_datatype, int rank,
				       ptrdiff_t displacement, int target_count,
				       ompi_datatype_t *target_datatype, MPI_Op op, ompi_win_t *win,
				       ompi_request_t **handle)
{
	int error = get_accumulate(base, count, datatype, result, result_count, result_datatype,
				   rank, displacement, target_count, target_datatype, op, win);

	return error ? error : osc_flush_later(win, rank, handle);
}

static int accumulate_with_request(const void *base, int count, ompi_datatype_t *datatype, int rank,
				   ptrdiff_t displacement, int target_count,
				   ompi_datatype_t *target_datatype, MPI_Op op, ompi_win_t *win,
				   ompi_request_t **handle)
{
	return get_accumulate_with_request(base, count, datatype, NULL, 0, NULL, rank, displacement,
					   target_count, target_datatype, op, win, handle);
}

void osc_fill_accumulate_calls(ompi_osc_base_module_t *module)
{
	module->osc_accumulate = accumulate;
	module->osc_get_accumulate = get_accumulate;
	module->osc_fetch_and_op = fetch_and_op;
	module->osc_compare_and_swap = compare_and_swap;
	module->osc_raccumulate = accumulate_with_request;
	module->osc_rget_accumulate = get_accumulate_with_request;
}
