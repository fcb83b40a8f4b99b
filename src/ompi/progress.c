/* Polling: for Open MPI's progress engine, and for a blocking call that waits by itself. */
#include "ompi/front.h"

static __attribute__((noinline)) BRAID_FLAT int leave_and_complete(void)
{
	/* A send that was held back for a batch must leave before it completes. */
	if (unlikely(braid_owes_poll(pml.worker)))
		braid_poll(pml.worker);

	struct pml_request *finished = pml.finished;
	int count = 0;

	pml.finished = NULL;
	pml.finished_end = &pml.finished;
	braid_leave(pml.worker);
	for (struct pml_request *next; finished; finished = next, count++) {
		next = finished->next_finished;
		pml_request_end(finished, finished->core.status.error);
	}
	return count;
}

int pml_leave(void)
{
	if (pml.finished)
		return leave_and_complete();
	braid_leave(pml.worker);
	return 0;
}

/* Call it with the lock, which it releases. */
BRAID_INLINE int poll_and_leave(void)
{
	bool is_idle = braid_progress(pml.worker);
	int count = pml_leave();

	if (unlikely(is_idle) && !count)
		braid_rest(pml.worker);
	return count;
}

BRAID_FLAT int pml_progress(void)
{
	braid_enter(pml.worker);
	return poll_and_leave();
}

static void wake(struct braid_request *core)
{
	atomic_store_explicit(&container_of(core, struct pml_waiter, core)->is_finished, true,
			      memory_order_release);
}

void pml_waiter_init(struct pml_waiter *waiter)
{
	waiter->core.hook = wake;
	waiter->core.flags = PML_MESSAGE_FLAGS;
	waiter->core.status.context = waiter;
	atomic_init(&waiter->is_finished, false);
}

BRAID_INLINE bool is_finished(struct pml_waiter *waiter)
{
	return atomic_load_explicit(&waiter->is_finished, memory_order_acquire);
}

/* Ends: as the MPI call does. A peer that dies gives an error. */
int pml_await(struct pml_waiter *waiter)
{
	if (is_finished(waiter)) {
		pml_leave();
		return waiter->core.status.error;
	}
	for (unsigned polls = 1;; polls++) {
		/* What has completed may be a step of a nonblocking collective. */
		bool has_news = poll_and_leave();

		if (is_finished(waiter))
			return waiter->core.status.error;
		if (has_news || !(polls % PML_POLLS_PER_TURN))
			opal_progress();
		braid_enter(pml.worker);
	}
}
