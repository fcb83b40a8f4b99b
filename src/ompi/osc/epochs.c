/*
 * MPI's synchronisation calls. An epoch from a start or a lock-all opens each target only at its
 * first access, so that it costs nothing at the targets that it leaves alone.
 */
#include "ompi/osc/window.h"

/* Empty messages on the window's own communicator. */
enum notice {
	POSTED,
	COMPLETED
};

static void set_state(struct osc_target *target, enum osc_state state)
{
	BRAID_ASSERT(state == OSC_CLOSED || target->state == OSC_CLOSED ||
		     (target->state == OSC_OPENING && state > OSC_OPENING));
	atomic_store_explicit(&target->state, state, memory_order_release);
}

static bool is_in_passive_epoch(const struct osc_window *window)
{
	return window->is_locked_all || window->lock_count;
}

static int tell(struct osc_window *window, int rank, enum notice notice)
{
	ompi_request_t *request;
	int error = MCA_PML_CALL(isend(NULL, 0, MPI_BYTE, rank, notice, MCA_PML_BASE_SEND_STANDARD,
				       window->comm, &request));

	return error ? error : ompi_request_free(&request);
}

int osc_open_target(struct osc_window *window, int rank)
{
	struct osc_target *target = &window->targets[rank];
	uint8_t state = target->state;

	if (state == OSC_CLOSED)
		return window->is_fenced ? OMPI_SUCCESS : OMPI_ERR_RMA_SYNC;
	if (state >= OSC_OPENING ||
	    !atomic_compare_exchange_strong(&target->state, &state, OSC_OPENING)) {
		/* Ends: as the other thread's wait does. */
		while (target->state == OSC_OPENING)
			opal_progress();
		return OMPI_SUCCESS;
	}

	int error = state == OSC_NEEDS_LOCK ? osc_lock_shared(window, rank, false)
					    : MCA_PML_CALL(recv(NULL, 0, MPI_BYTE, rank, POSTED,
								window->comm, MPI_STATUS_IGNORE));
	set_state(target, state == OSC_NEEDS_LOCK ? OSC_SHARED : OSC_STARTED);
	return error;
}

static int fence(int mode, ompi_win_t *win)
{
	struct osc_window *window = osc_window_of(win);

	if (is_in_passive_epoch(window) || window->started)
		return OMPI_ERR_RMA_SYNC;

	int error = osc_flush(window, MPI_ANY_SOURCE);
	window->is_fenced = !(mode & MPI_MODE_NOSUCCEED);
	return error ? error : osc_barrier(window->comm);
}

/* Gives the window's ranks of the group's members, for free(). */
static int translate(const struct osc_window *window, ompi_group_t *group, int **ranks)
{
	int count = ompi_group_size(group), *members = calloc(count + 1, sizeof(*members));
	int error = OMPI_ERR_OUT_OF_RESOURCE;

	*ranks = calloc(count + 1, sizeof(**ranks));
	for (int i = 0; members && i < count; i++)
		members[i] = i;
	if (members && *ranks)
		error = ompi_group_translate_ranks(group, count, members,
						   window->comm->c_local_group, *ranks);
	for (int i = 0; !error && i < count; i++)
		if ((*ranks)[i] == MPI_UNDEFINED)
			error = MPI_ERR_GROUP;
	free(members);
	if (error) {
		free(*ranks);
		*ranks = NULL;
	}
	return error;
}

static int start(ompi_group_t *group, int mode, ompi_win_t *win)
{
	struct osc_window *window = osc_window_of(win);

	if (is_in_passive_epoch(window) || window->started)
		return OMPI_ERR_RMA_SYNC;

	int error = translate(window, group, &window->started);
	if (!window->started)
		return error;
	window->started_count = ompi_group_size(group);
	for (int i = 0; i < window->started_count; i++)
		set_state(&window->targets[window->started[i]],
			  mode & MPI_MODE_NOCHECK ? OSC_STARTED : OSC_NEEDS_POST);
	return OMPI_SUCCESS;
}

static int complete(ompi_win_t *win)
{
	struct osc_window *window = osc_window_of(win);

	if (!window->started)
		return OMPI_ERR_RMA_SYNC;

	int error = osc_flush(window, MPI_ANY_SOURCE);
	for (int i = 0; i < window->started_count && !error; i++)
		error = tell(window, window->started[i], COMPLETED);
	for (int i = 0; i < window->started_count; i++) {
		/* The post of a target that was never accessed must not pass for its next one. */
		error = error ? error : osc_open_target(window, window->started[i]);
		set_state(&window->targets[window->started[i]], OSC_CLOSED);
	}
	free(window->started);
	window->started = NULL;
	return error;
}

static int post(ompi_group_t *group, int mode, ompi_win_t *win)
{
	struct osc_window *window = osc_window_of(win);
	int count = ompi_group_size(group), *ranks;

	if (window->endings)
		return OMPI_ERR_RMA_SYNC;

	int error = translate(window, group, &ranks);
	if (!error && !(window->endings = calloc(count + 1, sizeof(ompi_request_t *))))
		error = OMPI_ERR_OUT_OF_RESOURCE;
	atomic_thread_fence(memory_order_seq_cst);
	window->ending_count = 0;
	for (int i = 0; i < count && !error; i++) {
		error = MCA_PML_CALL(irecv(NULL, 0, MPI_BYTE, ranks[i], COMPLETED, window->comm,
					   &window->endings[i]));
		window->ending_count += !error;
		if (!error && !(mode & MPI_MODE_NOCHECK))
			error = tell(window, ranks[i], POSTED);
	}
	free(ranks);
	/* This sends any notices that wait for a batch, since the application may now compute. */
	pml_progress();
	return error;
}

static int await_origins(ompi_win_t *win)
{
	struct osc_window *window = osc_window_of(win);
	int error = window->endings ? OMPI_SUCCESS : OMPI_ERR_RMA_SYNC;

	for (int i = 0; window->endings && i < window->ending_count; i++) {
		int result = pml_request_wait(window->endings[i], MPI_STATUS_IGNORE);

		error = error ? error : result;
	}
	free(window->endings);
	window->endings = NULL;
	return error;
}

static int test_origins(ompi_win_t *win, int *is_over)
{
	const struct osc_window *window = osc_window_of(win);

	opal_progress();
	*is_over = false;
	for (int i = 0; window->endings && i < window->ending_count; i++)
		if (!REQUEST_COMPLETE(window->endings[i]))
			return OMPI_SUCCESS;
	*is_over = true;
	return await_origins(win);
}

static int lock(int type, int rank, int mode, ompi_win_t *win)
{
	struct osc_window *window = osc_window_of(win);
	struct osc_target *target = &window->targets[rank];
	enum osc_state state = mode & MPI_MODE_NOCHECK	    ? OSC_UNCHECKED
			       : type == MPI_LOCK_EXCLUSIVE ? OSC_EXCLUSIVE
							    : OSC_SHARED;
	int error = OMPI_SUCCESS;

	if (target->state != OSC_CLOSED || window->started)
		return OMPI_ERR_RMA_SYNC;
	if (state == OSC_EXCLUSIVE)
		error = osc_lock_exclusive(window, rank, OSC_EPOCH_LOCK, &target->ticket);
	else if (state == OSC_SHARED)
		error = osc_lock_shared(window, rank, !window->lock_count);
	if (error)
		return error;
	set_state(target, state);
	window->lock_count++;
	return OMPI_SUCCESS;
}

/* The target's accesses must have been flushed. */
static int close_target(struct osc_window *window, int rank)
{
	struct osc_target *target = &window->targets[rank];
	enum osc_state state = target->state;
	uint32_t ticket = target->ticket;

	set_state(target, OSC_CLOSED);
	if (state == OSC_EXCLUSIVE)
		return osc_unlock_exclusive(window, rank, OSC_EPOCH_LOCK, ticket);
	return state == OSC_SHARED ? osc_unlock_shared(window, rank) : OMPI_SUCCESS;
}

static int unlock(int rank, ompi_win_t *win)
{
	struct osc_window *window = osc_window_of(win);

	if (window->targets[rank].state < OSC_UNCHECKED || window->is_locked_all)
		return OMPI_ERR_RMA_SYNC;

	int error = osc_flush(window, rank), unlock_error = close_target(window, rank);
	window->lock_count--;
	/* A rank that locks itself in a loop must serve the others while the lock is free. */
	if (rank == ompi_comm_rank(window->comm))
		pml_progress();
	return error ? error : unlock_error;
}

static int lock_all(int mode, ompi_win_t *win)
{
	struct osc_window *window = osc_window_of(win);

	if (is_in_passive_epoch(window) || window->started)
		return OMPI_ERR_RMA_SYNC;
	window->is_locked_all = true;
	for (int rank = 0; rank < ompi_comm_size(window->comm); rank++)
		set_state(&window->targets[rank],
			  mode & MPI_MODE_NOCHECK ? OSC_UNCHECKED : OSC_NEEDS_LOCK);
	/* The application may now load and store in its own part. */
	return osc_open_target(window, ompi_comm_rank(window->comm));
}

static int unlock_all(ompi_win_t *win)
{
	struct osc_window *window = osc_window_of(win);

	if (!window->is_locked_all)
		return OMPI_ERR_RMA_SYNC;

	int error = osc_flush(window, MPI_ANY_SOURCE);
	for (int rank = 0; rank < ompi_comm_size(window->comm); rank++) {
		int result = close_target(window, rank);

		error = error ? error : result;
	}
	window->is_locked_all = false;
	pml_progress();
	return error;
}

static int synchronise(ompi_win_t *win)
{
	osc_note_quiet_call(osc_window_of(win));
	atomic_thread_fence(memory_order_seq_cst);
	return OMPI_SUCCESS;
}

static int flush_all(ompi_win_t *win)
{
	struct osc_window *window = osc_window_of(win);

	return is_in_passive_epoch(window) ? osc_flush(window, MPI_ANY_SOURCE) : OMPI_ERR_RMA_SYNC;
}

static int flush(int rank, ompi_win_t *win)
{
	struct osc_window *window = osc_window_of(win);

	if (unlikely(ompi_win_peer_invalid(win, rank)))
		return rank == MPI_PROC_NULL ? OMPI_SUCCESS : MPI_ERR_RANK;
	return is_in_passive_epoch(window) ? osc_flush(window, rank) : OMPI_ERR_RMA_SYNC;
}

void osc_fill_epoch_calls(ompi_osc_base_module_t *module)
{
	module->osc_fence = fence;
	module->osc_start = start;
	module->osc_complete = complete;
	module->osc_post = post;
	module->osc_wait = await_origins;
	module->osc_test = test_origins;
	module->osc_lock = lock;
	module->osc_unlock = unlock;
	module->osc_lock_all = lock_all;
	module->osc_unlock_all = unlock_all;
	module->osc_sync = synchronise;
	/* The core gives a buffer back only when its access has taken effect. */
	module->osc_flush = module->osc_flush_local = flush;
	module->osc_flush_all = module->osc_flush_local_all = flush_all;
}
