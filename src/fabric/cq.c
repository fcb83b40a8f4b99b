/* Completion queues. Reading one is how an application drives progress. */
#include <stdio.h>

#include "fabric/completion.h"
#include "fabric/unsupported.h"
#include "fabric/wait.h"

#define POOL_KEEP_BYTES (512 * BRAID_KIB)
/* The flags of a call that its entry shows. */
#define SHOWN_FLAGS (BRAID_MESSAGE_CAPS | BRAID_ACCESS_CAPS | BRAID_COUNTED | FI_MULTI_RECV)

static struct braid_cq *cq_of(struct fid_cq *fid)
{
	return container_of(fid, struct braid_cq, fid);
}

/* Every smaller format is a prefix of the tagged one. */
BRAID_INLINE void write_entry(struct fi_cq_tagged_entry *entry, size_t size,
			      struct braid_completion *completion)
{
	const struct braid_status *status = braid_completion_status(completion);

	entry->op_context = status->context;
	if (unlikely(size < sizeof(*entry)) && size == sizeof(struct fi_cq_entry))
		return;
	entry->flags = (completion->flags & SHOWN_FLAGS) |
		       (status->flags & BRAID_WITH_DATA ? FI_REMOTE_CQ_DATA : 0);
	entry->len = status->length;
	if (unlikely(size < sizeof(*entry)) && size == sizeof(struct fi_cq_msg_entry))
		return;
	entry->buf = completion->buffer;
	entry->data = status->data;
	if (likely(size == sizeof(*entry)))
		entry->tag = status->tag;
}

/* Returns the next one. */
BRAID_INLINE struct braid_completion *drop_first(struct braid_cq *cq)
{
	struct braid_completion *completion = cq->first, *next = completion->next;

	cq->first = next;
	if (!next)
		cq->end = &cq->first;
	if (completion->flags & BRAID_IS_NOTE) {
		cq->note_count--;
		braid_pool_put(&cq->notes, completion);
	} else {
		braid_pool_put(&cq->operations, completion);
	}
	return next;
}

BRAID_INLINE ssize_t copy_entries(struct braid_cq *cq, char *entries, size_t entry_size,
				  size_t limit, fi_addr_t *sources)
{
	struct braid_completion *completion = cq->first;
	size_t count = 0;

	if (!completion)
		return -FI_EAGAIN;
	if (unlikely(braid_completion_status(completion)->error))
		return -FI_EAVAIL;
	while (count < limit) {
		write_entry((struct fi_cq_tagged_entry *)entries, entry_size, completion);
		if (sources)
			sources[count] = braid_completion_status(completion)->source;
		count++;
		completion = drop_first(cq);
		if (!completion || braid_completion_status(completion)->error)
			break;
		entries += entry_size;
	}
	return (ssize_t)count;
}

BRAID_INLINE ssize_t poll_and_read(struct braid_cq *cq, void *entries, size_t entry_size,
				   size_t limit, fi_addr_t *sources)
{
	struct braid_worker *worker = braid_seat_enter(&cq->seat);
	bool is_idle = false;

	/* Entries go out first, but a queue that is never empty must not stop all polling. */
	if (!cq->first || braid_owes_poll(worker) || unlikely(!(++cq->reads_without_poll % 16)))
		is_idle = braid_progress(worker);

	ssize_t result = copy_entries(cq, entries, entry_size, limit, sources);
	braid_leave(worker);
	if (unlikely(is_idle))
		braid_rest(worker);
	return result;
}

static ssize_t read_entries(struct fid_cq *fid, void *entries, size_t limit)
{
	return poll_and_read(cq_of(fid), entries, cq_of(fid)->entry_size, limit, NULL);
}

/* The format that MPI uses. */
static ssize_t read_tagged_entries(struct fid_cq *fid, void *entries, size_t limit)
{
	return poll_and_read(cq_of(fid), entries, sizeof(struct fi_cq_tagged_entry), limit, NULL);
}

static ssize_t read_entries_from(struct fid_cq *fid, void *entries, size_t limit,
				 fi_addr_t *sources)
{
	return poll_and_read(cq_of(fid), entries, cq_of(fid)->entry_size, limit, sources);
}

struct reading {
	struct braid_cq *cq;
	void *entries;
	size_t limit;
	fi_addr_t *sources;
	bool has_begun;
	unsigned signals_taken;
	ssize_t result;
};

/* A signal ends every read that is waiting, or else the next one that would. */
static bool try_reading(void *argument)
{
	struct reading *reading = argument;
	struct braid_cq *cq = reading->cq;

	if (!reading->has_begun)
		reading->signals_taken = cq->signals_taken;
	reading->has_begun = true;
	reading->result = copy_entries(cq, reading->entries, cq->entry_size, reading->limit,
				       reading->sources);
	if (reading->result != -FI_EAGAIN)
		return true;
	cq->signals_taken = cq->signal_count;
	return reading->signals_taken != cq->signal_count;
}

/* A threshold in `condition` is only a hint, and any entry ends the wait. */
static ssize_t await_entries_from(struct fid_cq *fid, void *entries, size_t limit,
				  fi_addr_t *sources, const void *condition BRAID_UNUSED,
				  int timeout_ms)
{
	struct braid_cq *cq = cq_of(fid);
	struct reading reading = {.cq = cq, .entries = entries, .limit = limit, .sources = sources};

	if (cq->wait_object == FI_WAIT_NONE)
		return -FI_ENOSYS;
	braid_wait(braid_seat_worker(&cq->seat), &cq->waiter, try_reading, &reading,
		   braid_deadline_ns(timeout_ms));
	return reading.result;
}

static ssize_t await_entries(struct fid_cq *fid, void *entries, size_t limit, const void *condition,
			     int timeout_ms)
{
	return await_entries_from(fid, entries, limit, NULL, condition, timeout_ms);
}

/* fi_cq_signal comes from another thread by its nature, whatever the threading model. */
static int signal_readers(struct fid_cq *fid)
{
	struct braid_cq *cq = cq_of(fid);

	if (cq->wait_object == FI_WAIT_NONE)
		return -FI_ENOSYS;

	struct braid_worker *worker = braid_seat_enter_for_control(&cq->seat);
	cq->signal_count++;
	braid_waiter_note_change(&cq->waiter);
	braid_leave_control(worker);
	return 0;
}

/* Programs that expect these three errors often pass an entry that they have not initialised. */
static bool comes_with_text(int error)
{
	return error != FI_ECANCELED && error != FI_ETRUNC && error != FI_ENOMSG;
}

static void hand_over_text(struct braid_cq *cq, const char *text, struct fi_cq_err_entry *error)
{
	/* Before version 1.5 the entry had no size, and the buffer was always the provider's. */
	bool has_size = FI_VERSION_GE(cq->domain->fabric->fid.api_version, FI_VERSION(1, 5));
	size_t size = has_size && error->err_data ? error->err_data_size : 0;
	bool has_text = comes_with_text(error->err);

	if (!size) {
		error->err_data = has_text ? cq->error_text : NULL;
		size = sizeof(cq->error_text);
	}
	if (has_text)
		size = braid_min(size, snprintf(error->err_data, size, "%s",
						text ? text : fi_strerror(error->err)) +
					       1);
	if (has_size)
		error->err_data_size = has_text ? size : 0;
}

/* Version 1.20 added `src_addr`, which older headers lack. No error of ours has a use for it. */
static void hand_over_source(const struct braid_cq *cq, struct fi_cq_err_entry *error)
{
	if (FI_VERSION_GE(cq->domain->fabric->fid.api_version, FI_VERSION(1, 20)))
		memcpy((char *)error + offsetof(struct fi_cq_err_entry, err_data_size) +
			       sizeof(size_t),
		       &(fi_addr_t){FI_ADDR_NOTAVAIL}, sizeof(fi_addr_t));
}

/* The core's errors are errno values, and so are libfabric's but for these. */
static int translate(int error)
{
	return error == EMSGSIZE ? FI_ETRUNC : error == ENOKEY ? FI_ENOKEY : error;
}

static void drop_first_with_text(struct braid_cq *cq)
{
	const struct braid_status *status = braid_completion_status(cq->first);

	if (status->error)
		free((char *)status->text);
	drop_first(cq);
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *error,
			  uint64_t flags BRAID_UNUSED)
{
	struct braid_cq *cq = cq_of(fid);
	struct braid_worker *worker = braid_seat_enter(&cq->seat);
	const struct braid_status *status = cq->first ? braid_completion_status(cq->first) : NULL;
	bool has_error = status && status->error;
	struct fi_cq_tagged_entry entry;

	if (has_error) {
		_Static_assert(offsetof(struct fi_cq_err_entry, olen) == sizeof(entry),
			       "an error entry starts with a tagged one");
		write_entry(&entry, sizeof(entry), cq->first);
		memcpy(error, &entry, sizeof(entry));
		error->olen = cq->first->overflow;
		error->err = error->prov_errno = translate(status->error);
		hand_over_text(cq, status->text, error);
		hand_over_source(cq, error);
		drop_first_with_text(cq);
	}
	braid_leave(worker);
	return has_error ? 1 : -FI_EAGAIN;
}

static const char *explain(struct fid_cq *fid BRAID_UNUSED, int code, const void *error_data,
			   char *buffer, size_t size)
{
	const char *text = comes_with_text(code) && error_data && *(const char *)error_data
				   ? error_data
				   : fi_strerror(code);

	if (!buffer || !size)
		return text;
	snprintf(buffer, size, "%s", text);
	return buffer;
}

static int control(struct fid *fid, int command, void *argument)
{
	struct braid_cq *cq = container_of(fid, struct braid_cq, fid.fid);

	return braid_seat_wait_control(&cq->seat, &cq->waiter, cq->wait_object, command, argument);
}

static int close_cq(struct fid *fid)
{
	struct braid_cq *cq = container_of(fid, struct braid_cq, fid.fid);
	int error = braid_domain_release_waiter(cq->domain, &cq->users, &cq->seat, &cq->waiter);

	if (error)
		return error;
	while (cq->first)
		drop_first_with_text(cq);
	braid_pool_destroy(&cq->operations);
	braid_pool_destroy(&cq->notes);
	free(cq);
	return 0;
}

int braid_cq_open(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **opened,
		  void *context)
{
	static const size_t entry_sizes[] = {
		[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	static struct fi_ops generic_ops = BRAID_GENERIC_OPS(close_cq, BRAID_NO_BIND, control);
	static const struct fi_ops_cq ops = {.size = sizeof(ops),
					     .read = read_entries,
					     .readfrom = read_entries_from,
					     .readerr = read_error,
					     .sread = await_entries,
					     .sreadfrom = await_entries_from,
					     .signal = signal_readers,
					     .strerror = explain};

	if (!attributes || attributes->format >= BRAID_COUNT(entry_sizes))
		return -FI_EINVAL;
	if (!braid_wait_object_is_served(attributes->wait_obj) || attributes->flags & ~FI_AFFINITY)
		return -FI_ENOSYS;

	struct braid_cq *cq = braid_allocate_lines(sizeof(*cq));
	if (!cq || braid_domain_hold(container_of(domain, struct braid_domain, fid), &cq->seat)) {
		free(cq);
		return -FI_ENOMEM;
	}
	if (attributes->format == FI_CQ_FORMAT_UNSPEC)
		attributes->format = FI_CQ_FORMAT_CONTEXT;
	cq->fid = (struct fid_cq){{FI_CLASS_CQ, context, &generic_ops}, &cq->ops};
	cq->ops = ops;
	if (attributes->format == FI_CQ_FORMAT_TAGGED)
		cq->ops.read = read_tagged_entries;
	cq->domain = container_of(domain, struct braid_domain, fid);
	cq->entry_size = entry_sizes[attributes->format];
	cq->wait_object = attributes->wait_obj;
	cq->end = &cq->first;
	braid_pool_init(&cq->operations, sizeof(struct braid_operation), 2 * POOL_KEEP_BYTES);
	braid_pool_init(&cq->notes, sizeof(struct braid_note), POOL_KEEP_BYTES);
	braid_waiter_init(&cq->waiter);
	*opened = &cq->fid;
	return 0;
}
