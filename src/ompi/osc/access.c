/* Gives accesses to the core, and waits for them. */
#include "ompi/osc/window.h"

int osc_access(struct osc_window *window, int rank, struct braid_access *access,
	       struct pml_waiter *waiter)
{
	int error = pml_resolve(window->comm, rank);

	if (error)
		return error;
	atomic_store_explicit(&window->targets[rank].has_used_core, true, memory_order_relaxed);
	atomic_store_explicit(&window->has_used_core, true, memory_order_relaxed);
	access->flags |= BRAID_MAY_REFUSE;
	/* Ends: the backlog shrinks with each answer, or else the peer is given up. */
	for (;; opal_progress()) {
		braid_enter(pml.worker);
		braid_note_busy(pml.worker);
		error = -braid_access(pml_peer(window->comm, rank), access,
				      waiter ? &waiter->core : NULL);
		if (!error && waiter)
			return pml_error_code(pml_await(waiter), NULL, window->comm, rank);
		braid_leave(pml.worker);
		if (error != EAGAIN)
			return pml_error_code(error, NULL, window->comm, rank);
	}
}

void osc_note_quiet_call(struct osc_window *window)
{
	unsigned count = atomic_load_explicit(&window->quiet_calls, memory_order_relaxed) + 1;

	atomic_store_explicit(&window->quiet_calls, count, memory_order_relaxed);
	if (unlikely(!(count % PML_POLLS_PER_TURN)))
		opal_progress();
}

static bool has_used_core(const struct osc_window *window, int rank)
{
	return atomic_load_explicit(rank < 0 ? &window->has_used_core
					     : &window->targets[rank].has_used_core,
				    memory_order_relaxed);
}

static __attribute__((noinline)) int flush_core(struct osc_window *window, int rank)
{
	struct pml_waiter waiter;

	pml_waiter_init(&waiter);
	braid_enter(pml.worker);
	braid_flush(pml.endpoint, pml_peer(window->comm, rank), &waiter.core);
	return pml_error_code(pml_await(&waiter), NULL, window->comm, rank);
}

BRAID_FLAT int osc_flush(struct osc_window *window, int rank)
{
	atomic_thread_fence(memory_order_seq_cst);
	osc_note_quiet_call(window);
	return has_used_core(window, rank) ? flush_core(window, rank) : OMPI_SUCCESS;
}

int osc_flush_later(ompi_win_t *win, int rank, ompi_request_t **handle)
{
	struct osc_window *window = osc_window_of(win);

	if (!has_used_core(window, rank)) {
		*handle = &ompi_request_empty;
		return osc_flush(window, rank);
	}

	struct pml_request *request =
		pml_request_create(NULL, 0, MPI_BYTE, rank, 0, window->comm, false);
	if (!request)
		return OMPI_ERR_OUT_OF_RESOURCE;
	request->mpi.req_type = OMPI_REQUEST_WIN;
	request->mpi.req_mpi_object.win = win;
	*handle = &request->mpi;
	pml_request_activate(request);
	braid_enter(pml.worker);
	braid_flush(pml.endpoint, pml_peer(window->comm, rank), &request->core);
	pml_leave();
	return OMPI_SUCCESS;
}
