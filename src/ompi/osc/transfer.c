/* Puts and gets. */
#include "ompi/osc/window.h"

static void copy_by_runs(const struct osc_side *to, const struct osc_side *from, size_t length)
{
	struct osc_cursor sink, source;

	osc_cursor_open(&sink, to);
	osc_cursor_open(&source, from);
	for (size_t size; length; length -= size) {
		struct iovec *into = osc_cursor_run(&sink), *out_of = osc_cursor_run(&source);

		size = braid_min(length, braid_min(into->iov_len, out_of->iov_len));
		braid_copy(osc_take(into, size), osc_take(out_of, size), size);
	}
	osc_cursor_close(&sink);
	osc_cursor_close(&source);
}

static void copy(const struct osc_side *to, const struct osc_side *from, size_t length)
{
	struct iovec into, out_of;

	if (likely(pml_is_contiguous((void *)to->base, to->count, to->datatype, &into) &&
		   pml_is_contiguous((void *)from->base, from->count, from->datatype, &out_of)))
		braid_copy(into.iov_base, out_of.iov_base, length);
	else
		copy_by_runs(to, from, length);
}

int osc_transfer(const struct osc_call *call)
{
	const struct osc_target *target = &call->window->targets[call->rank];
	struct osc_side mapped = call->target;
	bool is_put = call->payload.datatype;

	if (!target->locks)
		return osc_start_pieces(
			call,
			(struct braid_access_head){.opcode = is_put ? BRAID_WRITE : BRAID_READ},
			BRAID_LENGTH_MAX);
	mapped.base += (uintptr_t)target->memory;
	copy(is_put ? &mapped : &call->result, is_put ? &call->payload : &mapped, osc_length(call));
	return OMPI_SUCCESS;
}

static __attribute__((noinline)) int
admit_and_transfer(struct osc_call *call, MPI_Op op BRAID_UNUSED, const void *compared BRAID_UNUSED)
{
	int error = osc_admit(call);

	return error ? error : osc_transfer(call);
}

static int put(const void *base, int count, ompi_datatype_t *datatype, int rank,
	       ptrdiff_t displacement, int target_count, ompi_datatype_t *target_datatype,
	       ompi_win_t *win)
{
	char *mapped = osc_find_mapped(win, rank, displacement, count, datatype);

	if (unlikely(!mapped || datatype != target_datatype || count != target_count ||
		     pml_is_on_accelerator(base, count, datatype)))
		return osc_run(
			&(struct osc_call){osc_window_of(win), rank,
					   .target = {displacement, target_count, target_datatype},
					   .payload = {(uintptr_t)base, count, datatype}},
			NULL, NULL, admit_and_transfer);
	braid_copy(mapped, base, count * datatype->super.size);
	return OMPI_SUCCESS;
}

static int get(void *base, int count, ompi_datatype_t *datatype, int rank, ptrdiff_t displacement,
	       int target_count, ompi_datatype_t *target_datatype, ompi_win_t *win)
{
	const char *mapped = osc_find_mapped(win, rank, displacement, count, datatype);

	if (unlikely(!mapped || datatype != target_datatype || count != target_count ||
		     pml_is_on_accelerator(base, count, datatype)))
		return osc_run(
			&(struct osc_call){osc_window_of(win), rank,
					   .target = {displacement, target_count, target_datatype},
					   .result = {(uintptr_t)base, count, datatype}},
			NULL, NULL, admit_and_transfer);
	braid_copy(base, mapped, count * datatype->super.size);
	return OMPI_SUCCESS;
}

static int put_with_request(const void *base, int count, ompi_datatype_t *datatype, int rank,
			    ptrdiff_t displacement, int target_count,
			    ompi_datatype_t *target_datatype, ompi_win_t *win,
			    ompi_request_t **handle)
{
	int error =
		put(base, count, datatype, rank, displacement, target_count, target_datatype, win);

	return error ? error : osc_flush_later(win, rank, handle);
}

static int get_with_request(void *base, int count, ompi_datatype_t *datatype, int rank,
			    ptrdiff_t displacement, int target_count,
			    ompi_datatype_t *target_datatype, ompi_win_t *win,
			    ompi_request_t **handle)
{
	int error =
		get(base, count, datatype, rank, displacement, target_count, target_datatype, win);

	return error ? error : osc_flush_later(win, rank, handle);
}

void osc_fill_transfer_calls(ompi_osc_base_module_t *module)
{
	module->osc_put = put;
	module->osc_get = get;
	module->osc_rput = put_with_request;
	module->osc_rget = get_with_request;
}
