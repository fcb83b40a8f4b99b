/* Blocking calls. While an application sleeps, the progress thread watches the links. */
#include "core/internal.h"
#include "pmix/client.h"

/* About what it costs to fall asleep and be woken. */
#define SPIN_NS (30 * BRAID_US)

void braid_hand_over(struct braid_worker *worker)
{
	braid_pmix_commit();
	if (!worker->context->is_inherited)
		braid_host_rouse_ticker(worker->context->progress_thread);
}

int braid_arm(struct braid_worker *worker, struct braid_waiter *waiter)
{
	braid_waiter_move(waiter, &worker->armed_count);
	return braid_waiter_arm_file(waiter);
}

/* Entered and left with the lock. */
static struct braid_worker *sleep_once(struct braid_worker *worker, struct braid_waiter *waiter,
				       uint64_t limit_ns)
{
	braid_waiter_move(waiter, &worker->armed_count);

	unsigned entered = braid_waiter_enter(waiter);
	braid_leave(worker);
	braid_hand_over(worker);
	braid_waiter_sleep(waiter, entered, limit_ns);
	worker = braid_enter(worker);
	braid_waiter_leave(waiter);
	return worker;
}

bool braid_wait(struct braid_worker *worker, struct braid_waiter *waiter,
		bool (*is_over)(void *argument), void *argument, uint64_t deadline_ns)
{
	uint64_t spin_until_ns = braid_host_now_ns() + SPIN_NS;
	bool has_ended;

	worker = braid_enter(worker);
	if (braid_owes_poll(worker))
		braid_poll(worker);
	while (!(has_ended = is_over(argument))) {
		unsigned events = braid_poll(worker);
		uint64_t now_ns = braid_host_now_ns();

		if ((has_ended = is_over(argument)) || now_ns >= deadline_ns ||
		    worker->context->is_inherited)
			break;
		if (events)
			spin_until_ns = now_ns + SPIN_NS;
		if (now_ns >= spin_until_ns) {
			worker = sleep_once(worker, waiter, deadline_ns - now_ns);
		} else {
			braid_leave(worker);
			braid_host_yield();
			worker = braid_enter(worker);
		}
	}
	braid_leave(worker);
	return has_ended;
}
