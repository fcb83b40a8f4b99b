/* Calls whose origin has its buffers on an accelerator. */
#include "ompi/osc/window.h"

#if PML_KNOWS_ACCELERATORS
/* If the side is on an accelerator, points it at `*copy` instead. */
static int stage(struct osc_side *side, bool is_read, void **copy)
{
	struct iovec range;

	if (!osc_side_is_on_accelerator(side))
		return MPI_SUCCESS;

	bool is_contiguous =
		pml_is_contiguous((void *)side->base, side->count, side->datatype, &range);
	if (!is_contiguous && range.iov_len > INT_MAX)
		return MPI_ERR_COUNT;
	if (!(*copy = malloc(range.iov_len)))
		return MPI_ERR_NO_MEM;
	if (is_read)
		pml_copy_to_host(*copy, (void *)side->base, side->count, side->datatype,
				 range.iov_len);
	/* An atomic call on one element needs that element's type. */
	if (is_contiguous)
		side->base = (uintptr_t)*copy - side->datatype->super.true_lb;
	else
		*side = (struct osc_side){(uintptr_t)*copy, (int)range.iov_len, MPI_BYTE};
	return MPI_SUCCESS;
}

/* The core moves such a put or get by itself, and the call need not wait. */
static bool needs_no_copy(const struct osc_call *call, MPI_Op op)
{
	const struct osc_side *origin = call->payload.datatype ? &call->payload : &call->result;

	return !op && !call->window->targets[call->rank].locks &&
	       pml_core_reaches((void *)origin->base, origin->count, origin->datatype);
}

int osc_run_staged(struct osc_call call, MPI_Op op, const void *compared, osc_run_fn *run)
{
	if (needs_no_copy(&call, op))
		return run(&call, op, compared);

	struct osc_side comparand = {(uintptr_t)compared, !!compared, call.target.datatype};
	const struct osc_side result = call.result;
	void *payload_copy = NULL, *comparand_copy = NULL, *result_copy = NULL;
	int error = stage(&call.payload, true, &payload_copy);

	if (!error && !(error = stage(&comparand, true, &comparand_copy)) &&
	    !(error = stage(&call.result, false, &result_copy))) {
		error = run(&call, op, (void *)comparand.base);

		/* A call that failed may have started some of its pieces. */
		int flush_error = osc_flush(call.window, call.rank);
		error = error ? error : flush_error;
	}
	if (!error && result_copy)
		pml_copy_to_accelerator(result_copy, (void *)result.base, result.count,
					result.datatype, osc_length(&call));
	free(payload_copy);
	free(comparand_copy);
	free(result_copy);
	return error;
}
#endif
