#include "fabric/wait.h"

uint64_t braid_deadline_ns(int timeout_ms)
{
	return timeout_ms < 0 ? UINT64_MAX : braid_host_now_ns() + timeout_ms * BRAID_MS;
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

int braid_seat_wait_control(struct braid_seat *seat, struct braid_waiter *waiter,
			    enum fi_wait_obj object, int command, void *argument)
{
	struct braid_worker *worker = braid_seat_enter_for_control(seat);
	int error = braid_wait_control(waiter, object, command, argument);

	braid_leave_control(worker);
	return error;
}

int braid_domain_release_waiter(struct braid_domain *domain, const unsigned *users,
				struct braid_seat *seat, struct braid_waiter *waiter)
{
	braid_domain_lock(domain, &domain->mutex);

	bool is_busy = *users;
	braid_domain_unlock(domain, &domain->mutex);
	if (is_busy)
		return -FI_EBUSY;
	braid_waiter_destroy(waiter);
	return braid_domain_release(domain, NULL, seat);
}

static int may_sleep(enum fi_wait_obj object, bool has_news)
{
	return !has_file(object) ? -FI_EINVAL : has_news ? -FI_EAGAIN : 0;
}

/* Entered with the lock, which it releases. */
static int arm_and_leave(struct braid_worker *worker, struct braid_waiter *waiter, int error)
{
	error = error ? error : braid_arm(worker, waiter);
	braid_leave(worker);
	if (error)
		braid_publish();
	else
		braid_hand_over(worker);
	return error;
}

static int try_cq(struct braid_cq *cq)
{
	struct braid_worker *worker = braid_seat_enter(&cq->seat);

	braid_poll(worker);
	return arm_and_leave(worker, &cq->waiter, may_sleep(cq->wait_object, cq->first));
}

static int try_cntr(struct braid_cntr *cntr)
{
	struct braid_worker *worker = braid_seat_enter(&cntr->seat);

	braid_poll(worker);
	return arm_and_leave(worker, &cntr->waiter,
			     may_sleep(cntr->wait_object, braid_cntr_take_news(cntr)));
}

static int try_eq(struct braid_eq *eq)
{
	pthread_mutex_lock(&eq->mutex);

	int error = may_sleep(eq->wait_object, !braid_list_is_empty(&eq->events));
	error = error ? error : braid_waiter_arm_file(&eq->waiter);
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
