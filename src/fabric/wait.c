#include "fabric/wait.h"

#include "fabric/progress.h"
#include "pmix/client.h"

/* About what it costs to fall asleep and be woken. */
#define SPIN_NS (30 * BRAID_US)

uint64_t braid_deadline_ns(int timeout_ms)
{
	return timeout_ms < 0 ? UINT64_MAX : braid_host_now_ns() + timeout_ms * BRAID_MS;
}

/* Entered and left with the lock. */
static void sleep_once(struct braid_domain *domain, struct braid_waiter *waiter, uint64_t limit_ns)
{
	unsigned entered = braid_waiter_enter(waiter);

	braid_unlock(&domain->lock);
	braid_pmix_commit();
	braid_host_rouse_ticker(domain->site.attention.progress_thread);
	braid_waiter_sleep(waiter, entered, limit_ns);
	braid_lock(&domain->lock);
	braid_waiter_leave(waiter);
}

bool braid_domain_wait(struct braid_domain *domain, struct braid_waiter *waiter,
		       bool (*is_over)(void *argument), void *argument, uint64_t deadline_ns)
{
	uint64_t spin_until_ns = braid_host_now_ns() + SPIN_NS;
	bool has_ended;

	braid_lock(&domain->lock);
	if (domain->site.attention.has_deferred_frames)
		braid_domain_poll(domain);
	while (!(has_ended = is_over(argument))) {
		unsigned events = braid_domain_poll(domain);
		uint64_t now_ns = braid_host_now_ns();

		if ((has_ended = is_over(argument)) || now_ns >= deadline_ns ||
		    domain->is_inherited)
			break;
		if (events)
			spin_until_ns = now_ns + SPIN_NS;
		if (now_ns >= spin_until_ns) {
			sleep_once(domain, waiter, deadline_ns - now_ns);
		} else {
			braid_unlock(&domain->lock);
			braid_host_yield();
			braid_lock(&domain->lock);
		}
	}
	braid_unlock(&domain->lock);
	return has_ended;
}

bool braid_wait_object_is_served(enum fi_wait_obj object)
{
	return object == FI_WAIT_NONE || object == FI_WAIT_UNSPEC || object == FI_WAIT_FD ||
	       object == FI_WAIT_YIELD;
}

static bool has_file(enum fi_wait_obj object)
{
	return object == FI_WAIT_UNSPEC || object == FI_WAIT_FD;
}

int braid_wait_control(struct braid_waiter *waiter, enum fi_wait_obj object, int command,
		       void *argument)
{
	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	if (!argument)
		return -FI_EINVAL;
	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)argument = has_file(object) ? FI_WAIT_FD : object;
		return 0;
	}

	int file = has_file(object) ? braid_waiter_file(waiter) : -FI_ENODATA;
	if (file < 0)
		return file;
	*(int *)argument = file;
	return 0;
}

int braid_domain_wait_control(struct braid_domain *domain, struct braid_waiter *waiter,
			      enum fi_wait_obj object, int command, void *argument)
{
	braid_lock_for_control(&domain->lock);

	int error = braid_wait_control(waiter, object, command, argument);
	braid_unlock_control(&domain->lock);
	return error;
}

static int arm(struct braid_waiter *waiter, enum fi_wait_obj object, bool has_news)
{
	if (!has_file(object))
		return -FI_EINVAL;
	return has_news ? -FI_EAGAIN : braid_waiter_arm_file(waiter);
}

static int hand_over_to_progress_thread(struct braid_domain *domain, int error)
{
	braid_unlock(&domain->lock);
	braid_pmix_commit();
	if (!error)
		braid_host_rouse_ticker(domain->site.attention.progress_thread);
	return error;
}

static int try_cq(struct braid_cq *cq)
{
	braid_lock(&cq->domain->lock);
	braid_domain_poll(cq->domain);
	return hand_over_to_progress_thread(
		cq->domain, arm(&cq->completions.waiter, cq->wait_object, cq->completions.count));
}

static int try_cntr(struct braid_cntr *cntr)
{
	braid_lock(&cntr->domain->lock);
	braid_domain_poll(cntr->domain);
	return hand_over_to_progress_thread(
		cntr->domain,
		arm(&cntr->counter.waiter, cntr->wait_object, braid_cntr_take_news(cntr)));
}

static int try_eq(struct braid_eq *eq)
{
	pthread_mutex_lock(&eq->mutex);

	int error = arm(&eq->waiter, eq->wait_object, !braid_list_is_empty(&eq->events));
	pthread_mutex_unlock(&eq->mutex);
	return error;
}

int braid_try_wait(struct fid_fabric *fabric BRAID_UNUSED, struct fid **objects, int count)
{
	int error = 0;

	for (int i = 0; i < count && !error; i++) {
		struct fid *object = objects[i];

		if (object->fclass == FI_CLASS_CQ)
			error = try_cq(container_of(object, struct braid_cq, fid.fid));
		else if (object->fclass == FI_CLASS_CNTR)
			error = try_cntr(container_of(object, struct braid_cntr, fid.fid));
		else if (object->fclass == FI_CLASS_EQ)
			error = try_eq(container_of(object, struct braid_eq, fid.fid));
		else
			error = -FI_EINVAL;
	}
	return error;
}
