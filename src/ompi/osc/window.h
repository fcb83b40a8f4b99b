/*
 * An OSC on the PML's endpoint. The origin does all the work, by puts, gets and atomics, so a
 * target that computes stalls nobody. A window that is mapped into the origin is reached by the
 * processor, and any other through the core.
 */
#ifndef BRAID_OMPI_OSC_WINDOW_H
#define BRAID_OMPI_OSC_WINDOW_H

#include "ompi/front.h"

#include <ompi/mca/coll/coll.h>
#include <ompi/mca/osc/osc.h>
#include <ompi/win/win.h>

/* Each rank's part of a window has these words beside it. locks.c has their format. */
enum osc_lock {
	OSC_EPOCH_LOCK,
	OSC_ACCUMULATE_LOCK, /* for the types that have no atomic operations */
	OSC_LOCKS
};

/* What this process may do at a target. docs/architecture.md has the transitions. */
enum osc_state {
	OSC_CLOSED, /* nothing, except between fences */
	/* The first access waits for the target's post, or takes its shared lock. */
	OSC_NEEDS_POST,
	OSC_NEEDS_LOCK,
	OSC_OPENING, /* a thread is doing that */
	/* The rest allow access. */
	OSC_STARTED,
	OSC_UNCHECKED, /* a passive epoch with MPI_MODE_NOCHECK */
	OSC_SHARED,
	OSC_EXCLUSIVE,
};

struct osc_target {
	uint64_t key; /* of its memory; that of its locks is the next */
	uint64_t size;
	/* Both are set if the processor can reach them. */
	char *memory;
	uint64_t *locks;
	int unit;	 /* of a displacement */
	uint32_t ticket; /* of our exclusive lock */
	_Atomic uint8_t state;
	atomic_bool has_used_core; /* so a flush must ask it */
};

struct osc_window {
	ompi_osc_base_module_t module;
	ompi_communicator_t *comm; /* our own copy */
	int flavor;
	bool is_mapped_by_all; /* every rank has mapped every other's part */
	struct braid_mr *memory_mr, *locks_mr;
	uint64_t own_locks[OSC_LOCKS]; /* unless they are in the window's mapping */
	atomic_bool has_used_core;
	atomic_uint quiet_calls; /* since Open MPI's last turn */

	bool is_fenced, is_locked_all;
	atomic_int lock_count;
	/* The ranks of an access epoch from a start. `started` is NULL outside one. */
	int *started, started_count;
	/* The same for an exposure epoch, with a receive for each origin's end. */
	ompi_request_t **endings;
	int ending_count;
	struct osc_target targets[];
};

/* One side of a call. At the target, `base` is a displacement in bytes. */
struct osc_side {
	uintptr_t base;
	int count;
	ompi_datatype_t *datatype;
};

/* A call that moves data. A side that it does not have is all zeroes. */
struct osc_call {
	struct osc_window *window;
	int rank;
	struct osc_side target, payload, result;
};

static inline size_t osc_side_length(const struct osc_side *side)
{
	return side->datatype ? side->count * side->datatype->super.size : SIZE_MAX;
}

/* That of its shortest side, since one that receives may have room to spare. */
static inline size_t osc_length(const struct osc_call *call)
{
	return braid_min(osc_side_length(&call->target), braid_min(osc_side_length(&call->payload),
								   osc_side_length(&call->result)));
}

static inline struct osc_window *osc_window_of(const ompi_win_t *win)
{
	return container_of(win->w_osc_module, struct osc_window, module);
}

static inline int osc_barrier(ompi_communicator_t *comm)
{
	return comm->c_coll->coll_barrier(comm, comm->c_coll->coll_barrier_module);
}

OMPI_DECLSPEC extern ompi_osc_base_component_t mca_osc_braid_component;

/* access.c */
/* Starts it, and waits for room first if need be. `waiter` may be NULL; otherwise it is awaited. */
int osc_access(struct osc_window *window, int rank, struct braid_access *access,
	       struct pml_waiter *waiter);
/* `rank` is MPI_ANY_SOURCE for all. */
int osc_flush(struct osc_window *window, int rank);
/* A request that completes when the accesses so far to that rank have. */
int osc_flush_later(ompi_win_t *win, int rank, ompi_request_t **handle);
/* A program may spin on calls that need no poll, while its peers wait for Open MPI's progress. */
void osc_note_quiet_call(struct osc_window *window);

/* locks.c */
/* If it `may_yield`, it lets writers that are waiting go first, for a while. */
int osc_lock_shared(struct osc_window *window, int rank, bool may_yield);
int osc_unlock_shared(struct osc_window *window, int rank);
int osc_lock_exclusive(struct osc_window *window, int rank, enum osc_lock lock, uint32_t *ticket);
int osc_unlock_exclusive(struct osc_window *window, int rank, enum osc_lock lock, uint32_t ticket);

/* epochs.c */
int osc_open_target(struct osc_window *window, int rank);
void osc_fill_epoch_calls(ompi_osc_base_module_t *module);

/* Each call that moves data starts with this. It turns the displacement into bytes. */
BRAID_INLINE int osc_admit(struct osc_call *call)
{
	const struct osc_target *target = &call->window->targets[call->rank];
	const opal_datatype_t *type = &call->target.datatype->super;
	ptrdiff_t lowest = 0;
	size_t span = opal_datatype_span(type, call->target.count, &lowest);

	if (unlikely(type->ub < type->lb && span)) {
		ptrdiff_t reach = (call->target.count - 1) * (type->lb - type->ub);

		lowest -= reach;
		span = type->true_ub - type->true_lb + reach;
	}
	if (unlikely(__builtin_mul_overflow((intptr_t)call->target.base, target->unit,
					    (intptr_t *)&call->target.base) ||
		     (span &&
		      !braid_range_is_within(call->target.base + lowest, span, 0, target->size))))
		return OMPI_ERR_RMA_RANGE;
	return likely(target->state > OSC_OPENING) ? OMPI_SUCCESS
						   : osc_open_target(call->window, call->rank);
}

/*
 * Where the target's bytes are mapped, in the usual case: they are predefined elements with no
 * gaps, in range, and the target is open. Otherwise NULL, and the call must be admitted.
 */
BRAID_INLINE char *osc_find_mapped(const ompi_win_t *win, int rank, ptrdiff_t displacement,
				   int count, const ompi_datatype_t *datatype)
{
	const unsigned plain = OPAL_DATATYPE_FLAG_PREDEFINED | OPAL_DATATYPE_FLAG_NO_GAPS;
	const struct osc_target *target = &osc_window_of(win)->targets[rank];
	uint64_t offset;

	if (unlikely((datatype->super.flags & plain) != plain || !target->memory ||
		     target->state <= OSC_OPENING ||
		     __builtin_mul_overflow(displacement, target->unit, &offset) ||
		     !braid_range_is_within(offset, count * datatype->super.size, 0, target->size)))
		return NULL;
	return target->memory + offset;
}

/* pieces.c */
/*
 * Cuts a call that was admitted into accesses of at most `size_max` bytes, whose head is like the
 * one given, and starts them.
 */
int osc_start_pieces(const struct osc_call *call, struct braid_access_head head, size_t size_max);

/* The runs of contiguous bytes in one side, in order. */
struct osc_cursor {
	struct iovec runs[32];
	uint32_t at, count;
	bool has_convertor;
	opal_convertor_t convertor;
};

void osc_cursor_open(struct osc_cursor *cursor, const struct osc_side *side);
/* The rest of the current run. The side must have more. */
struct iovec *osc_cursor_run(struct osc_cursor *cursor);
void osc_cursor_close(struct osc_cursor *cursor);

/* Takes the first bytes of a run. */
static inline char *osc_take(struct iovec *run, size_t size)
{
	char *start = run->iov_base;

	*run = (struct iovec){(void *)((uintptr_t)start + size), run->iov_len - size};
	return start;
}

/* staging.c */
/* With `compared`, the call is a compare-and-swap. A put or a get has no `op` either. */
typedef int osc_run_fn(struct osc_call *call, MPI_Op op, const void *compared);
/* Unless the core reaches its buffers, runs the call on copies in the host's memory, and waits. */
int osc_run_staged(struct osc_call call, MPI_Op op, const void *compared, osc_run_fn *run);

BRAID_INLINE bool osc_side_is_on_accelerator(const struct osc_side *side)
{
	return side->datatype &&
	       pml_is_on_accelerator((void *)side->base, side->count, side->datatype);
}

BRAID_INLINE int osc_run(struct osc_call *call, MPI_Op op, const void *compared, osc_run_fn *run)
{
	if (osc_side_is_on_accelerator(&call->payload) ||
	    osc_side_is_on_accelerator(&call->result) ||
	    (compared && pml_is_on_accelerator(compared, 1, call->target.datatype)))
		return osc_run_staged(*call, op, compared, run);
	return run(call, op, compared);
}

/* transfer.c */
/* A put if it has a payload, and a get otherwise. It must have been admitted. */
int osc_transfer(const struct osc_call *call);
void osc_fill_transfer_calls(ompi_osc_base_module_t *module);

/* accumulate.c */
void osc_fill_accumulate_calls(ompi_osc_base_module_t *module);

#endif
