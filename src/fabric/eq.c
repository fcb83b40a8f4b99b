/* Event queues. Each event is posted by the call that causes it, so reading needs no progress. */
#include <stdio.h>

#include "fabric/unsupported.h"
#include "fabric/wait.h"

struct event {
	struct braid_list link;
	uint32_t type;
	int error; /* if set, `bytes` is an fi_eq_entry */
	size_t size;
	char bytes[];
};

static struct braid_eq *eq_of(struct fid_eq *fid)
{
	return container_of(fid, struct braid_eq, fid);
}

int braid_eq_hold(struct braid_eq **slot, struct fid *object)
{
	if (*slot || !object || object->fclass != FI_CLASS_EQ)
		return -FI_EINVAL;
	*slot = container_of(object, struct braid_eq, fid.fid);
	atomic_fetch_add(&(*slot)->users, 1);
	return 0;
}

void braid_eq_release(struct braid_eq *eq)
{
	if (eq)
		atomic_fetch_sub(&eq->users, 1);
}

static int append(struct braid_eq *eq, uint32_t type, const void *bytes, size_t size, int error)
{
	struct event *event = malloc(sizeof(*event) + size);

	if (!event)
		return -FI_ENOMEM;
	*event = (struct event){.type = type, .error = error, .size = size};
	braid_copy(event->bytes, bytes, size);
	pthread_mutex_lock(&eq->mutex);
	braid_list_append(&eq->events, &event->link);
	braid_waiter_note_change(&eq->waiter);
	pthread_mutex_unlock(&eq->mutex);
	return 0;
}

int braid_eq_post(struct braid_eq *eq, uint32_t type, struct fi_eq_entry entry, int error)
{
	return append(eq, type, &entry, sizeof(entry), error);
}

static ssize_t write_event(struct fid_eq *fid, uint32_t type, const void *bytes, size_t size,
			   uint64_t flags BRAID_UNUSED)
{
	if (!eq_of(fid)->is_writable || size > SIZE_MAX / 2)
		return -FI_EINVAL;

	int error = append(eq_of(fid), type, bytes, size, 0);
	return error ? error : (ssize_t)size;
}

static void consume(struct braid_eq *eq, uint64_t flags)
{
	if (!(flags & FI_PEEK))
		free(braid_list_pop(&eq->events, struct event, link));
}

static ssize_t take_event(struct braid_eq *eq, uint32_t *type, void *bytes, size_t capacity,
			  uint64_t flags)
{
	const struct event *event = braid_list_first(&eq->events, struct event, link);

	if (!event)
		return -FI_EAGAIN;
	if (event->error)
		return -FI_EAVAIL;
	if (event->size > capacity)
		return -FI_ETOOSMALL;

	ssize_t size = (ssize_t)event->size;
	if (type)
		*type = event->type;
	braid_copy(bytes, event->bytes, size);
	consume(eq, flags);
	return size;
}

static ssize_t read_by(struct braid_eq *eq, uint32_t *type, void *bytes, size_t capacity,
		       uint64_t flags, uint64_t deadline_ns)
{
	ssize_t result;
	uint64_t now_ns;

	pthread_mutex_lock(&eq->mutex);
	while ((result = take_event(eq, type, bytes, capacity, flags)) == -FI_EAGAIN &&
	       (now_ns = braid_host_now_ns()) < deadline_ns) {
		unsigned entered = braid_waiter_enter(&eq->waiter);

		pthread_mutex_unlock(&eq->mutex);
		braid_waiter_sleep(&eq->waiter, entered, deadline_ns - now_ns);
		pthread_mutex_lock(&eq->mutex);
		braid_waiter_leave(&eq->waiter);
	}
	pthread_mutex_unlock(&eq->mutex);
	return result;
}

static ssize_t read_event(struct fid_eq *fid, uint32_t *type, void *bytes, size_t capacity,
			  uint64_t flags)
{
	return read_by(eq_of(fid), type, bytes, capacity, flags, 0);
}

static ssize_t await_event(struct fid_eq *fid, uint32_t *type, void *bytes, size_t capacity,
			   int timeout_ms, uint64_t flags)
{
	return read_by(eq_of(fid), type, bytes, capacity, flags, braid_deadline_ns(timeout_ms));
}

static ssize_t read_error(struct fid_eq *fid, struct fi_eq_err_entry *error, uint64_t flags)
{
	struct braid_eq *eq = eq_of(fid);
	ssize_t result = -FI_EAGAIN;

	pthread_mutex_lock(&eq->mutex);

	const struct event *event = braid_list_first(&eq->events, struct event, link);
	if (event && event->error) {
		_Static_assert(offsetof(struct fi_eq_err_entry, err) == sizeof(struct fi_eq_entry),
			       "an error entry starts with a plain one");
		memcpy(error, event->bytes, event->size);
		error->err = error->prov_errno = event->error;
		if (!error->err_data_size)
			error->err_data = NULL;
		error->err_data_size = 0;
		consume(eq, flags);
		result = sizeof(*error);
	}
	pthread_mutex_unlock(&eq->mutex);
	return result;
}

static const char *explain(struct fid_eq *fid BRAID_UNUSED, int code,
			   const void *error_data BRAID_UNUSED, char *buffer, size_t size)
{
	if (buffer && size)
		snprintf(buffer, size, "%s", fi_strerror(code));
	return buffer && size ? buffer : fi_strerror(code);
}

static int control(struct fid *fid, int command, void *argument)
{
	struct braid_eq *eq = container_of(fid, struct braid_eq, fid.fid);

	pthread_mutex_lock(&eq->mutex);

	int error = braid_wait_control(&eq->waiter, eq->wait_object, command, argument);
	pthread_mutex_unlock(&eq->mutex);
	return error;
}

static int close_eq(struct fid *fid)
{
	struct braid_eq *eq = container_of(fid, struct braid_eq, fid.fid);

	if (atomic_load(&eq->users))
		return -FI_EBUSY;
	while (!braid_list_is_empty(&eq->events))
		consume(eq, 0);
	braid_waiter_destroy(&eq->waiter);
	pthread_mutex_destroy(&eq->mutex);
	atomic_fetch_sub(&eq->fabric->users, 1);
	free(eq);
	return 0;
}

int braid_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attributes, struct fid_eq **opened,
		  void *context)
{
	static struct fi_ops generic_ops = BRAID_GENERIC_OPS(close_eq, BRAID_NO_BIND, control);
	static struct fi_ops_eq ops = {sizeof(ops), read_event,	 read_error,
				       write_event, await_event, explain};

	if (!attributes || attributes->flags & ~(FI_WRITE | FI_AFFINITY))
		return -FI_EINVAL;
	if (!braid_wait_object_is_served(attributes->wait_obj))
		return -FI_ENOSYS;

	struct braid_eq *eq = calloc(1, sizeof(*eq));
	if (!eq)
		return -FI_ENOMEM;
	eq->fid = (struct fid_eq){{FI_CLASS_EQ, context, &generic_ops}, &ops};
	eq->fabric = container_of(fabric, struct braid_fabric, fid);
	eq->wait_object = attributes->wait_obj;
	eq->is_writable = attributes->flags & FI_WRITE;
	pthread_mutex_init(&eq->mutex, NULL);
	braid_list_init(&eq->events);
	braid_waiter_init(&eq->waiter, NULL);
	atomic_fetch_add(&eq->fabric->users, 1);
	*opened = &eq->fid;
	return 0;
}
