/* Event queues. Events are posted by calls and by braid's threads, so reading needs no progress. */
#include <stdio.h>

#include "base/log.h"
#include "fabric/unsupported.h"
#include "fabric/wait.h"

struct event {
	struct braid_list link;
	uint32_t type;
	int error; /* if set, `bytes` is an fi_eq_entry and then the error's data */
	/* Set on a CM event: its data may be cut, and it is dropped when this object closes. */
	const struct fid *subject;
	struct fi_info *info; /* ours until it is read */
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

static int append(struct braid_eq *eq, const struct event *head, struct iovec entry,
		  struct iovec data)
{
	struct event *event = malloc(sizeof(*event) + entry.iov_len + data.iov_len);

	if (!event)
		return -FI_ENOMEM;
	*event = *head;
	event->size = entry.iov_len + data.iov_len;
	braid_copy(event->bytes, entry.iov_base, entry.iov_len);
	braid_copy(event->bytes + entry.iov_len, data.iov_base, data.iov_len);
	pthread_mutex_lock(&eq->mutex);
	braid_list_append(&eq->events, &event->link);
	braid_waiter_note_change(&eq->waiter);
	pthread_mutex_unlock(&eq->mutex);
	return 0;
}

int braid_eq_post(struct braid_eq *eq, uint32_t type, struct fi_eq_entry entry, int error)
{
	return append(eq, &(struct event){.type = type, .error = error},
		      (struct iovec){&entry, sizeof(entry)}, (struct iovec){0});
}

/* An error's data is the other application's, so the reason can only be logged. */
int braid_eq_post_cm_event(struct braid_eq *eq, uint32_t type, struct fid *object,
			   struct fi_info *info, const struct braid_cm_event *cm_event)
{
	struct event head = {
		.type = type, .error = cm_event->error, .subject = object, .info = info};
	struct fi_eq_entry failure = {.fid = object, .context = object->context};
	struct fi_eq_cm_entry entry = {.fid = object, .info = info};

	if (!cm_event->error)
		return append(eq, &head, (struct iovec){&entry, sizeof(entry)}, cm_event->data);
	braid_warn("cannot connect: %s\n", cm_event->text);
	return append(eq, &head, (struct iovec){&failure, sizeof(failure)}, cm_event->data);
}

static void drop(struct event *event)
{
	braid_list_remove(&event->link);
	fi_freeinfo(event->info);
	free(event);
}

void braid_eq_forget(struct braid_eq *eq, const struct fid *object)
{
	pthread_mutex_lock(&eq->mutex);
	braid_list_each_safe (struct event, event, &eq->events, link)
		if (event->subject == object)
			drop(event);
	pthread_mutex_unlock(&eq->mutex);
}

static ssize_t write_event(struct fid_eq *fid, uint32_t type, const void *bytes, size_t size,
			   uint64_t flags BRAID_UNUSED)
{
	if (!eq_of(fid)->is_writable || size > SIZE_MAX / 2)
		return -FI_EINVAL;

	int error = append(eq_of(fid), &(struct event){.type = type},
			   (struct iovec){(void *)bytes, size}, (struct iovec){0});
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
	if (capacity < (event->subject ? sizeof(struct fi_eq_cm_entry) : event->size))
		return -FI_ETOOSMALL;

	ssize_t size = (ssize_t)braid_min(event->size, capacity);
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

static void hand_over_data(struct braid_eq *eq, const struct event *event,
			   struct fi_eq_err_entry *error)
{
	/* Before version 1.5 the entry had no size, and the buffer was always the provider's. */
	bool has_size = FI_VERSION_GE(eq->fabric->fid.api_version, FI_VERSION(1, 5));
	size_t size = event->size - sizeof(struct fi_eq_entry);

	if (has_size && error->err_data_size && error->err_data)
		size = braid_min(size, error->err_data_size);
	else
		error->err_data = size ? eq->error_data : NULL;
	braid_copy(error->err_data, event->bytes + sizeof(struct fi_eq_entry), size);
	error->err_data_size = size;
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
		memcpy(error, event->bytes, sizeof(struct fi_eq_entry));
		error->err = error->prov_errno = event->error;
		hand_over_data(eq, event, error);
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
	braid_list_each_safe (struct event, event, &eq->events, link)
		drop(event);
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
	braid_waiter_init(&eq->waiter);
	atomic_fetch_add(&eq->fabric->users, 1);
	*opened = &eq->fid;
	return 0;
}
