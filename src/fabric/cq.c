/* Completion queues. Reading one is how an application drives progress. */
#include <stdio.h>

#include "fabric/progress.h"
#include "fabric/unsupported.h"
#include "fabric/wait.h"

static struct braid_cq *cq_of(struct fid_cq *fid)
{
	return container_of(fid, struct braid_cq, fid);
}

/* Every smaller format is a prefix of the tagged one. Fixed sizes make no call. */
BRAID_INLINE void copy_smaller_entry(char *to, const struct fi_cq_tagged_entry *from, size_t size)
{
	if (size == sizeof(struct fi_cq_data_entry))
		memcpy(to, from, sizeof(struct fi_cq_data_entry));
	else if (size == sizeof(struct fi_cq_msg_entry))
		memcpy(to, from, sizeof(struct fi_cq_msg_entry));
	else
		memcpy(to, from, sizeof(struct fi_cq_entry));
}

BRAID_INLINE ssize_t copy_entries(struct braid_cq *cq, char *entries, size_t limit,
				  fi_addr_t *sources)
{
	struct braid_completions *queue = &cq->completions;
	size_t entry_size = cq->entry_size, count = 0;

	if (!queue->count)
		return -FI_EAGAIN;

	const struct braid_completion *completion = braid_completions_first(queue);
	if (unlikely(completion->error))
		return -FI_EAVAIL;
	limit = braid_min(limit, braid_completions_in_a_row(queue));
	for (; count < limit && likely(!completion->error); count++, completion++) {
		if (likely(entry_size == sizeof(completion->entry)))
			braid_copy_entry((struct fi_cq_tagged_entry *)entries, &completion->entry);
		else
			copy_smaller_entry(entries, &completion->entry, entry_size);
		entries += entry_size;
		if (sources)
			sources[count] = completion->source;
	}
	braid_completions_pop(queue, count);
	return (ssize_t)count;
}

BRAID_INLINE ssize_t poll_and_read(struct braid_cq *cq, void *entries, size_t limit,
				   fi_addr_t *sources)
{
	struct braid_domain *domain = cq->domain;
	bool is_idle = false;

	braid_lock(&domain->lock);
	/* Entries go out first, but a queue that is never empty must not stop all polling. */
	if (!cq->completions.count || domain->site.attention.has_deferred_frames ||
	    unlikely(!(++cq->reads_without_poll % 16)))
		is_idle = braid_domain_poll_for_caller(domain);

	ssize_t result = copy_entries(cq, entries, limit, sources);
	braid_unlock(&domain->lock);
	if (unlikely(is_idle))
		braid_domain_rest(domain);
	return result;
}

static ssize_t read_entries(struct fid_cq *fid, void *entries, size_t limit)
{
	return poll_and_read(cq_of(fid), entries, limit, NULL);
}

static ssize_t read_entries_from(struct fid_cq *fid, void *entries, size_t limit,
				 fi_addr_t *sources)
{
	return poll_and_read(cq_of(fid), entries, limit, sources);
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
	reading->result = copy_entries(cq, reading->entries, reading->limit, reading->sources);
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
	braid_domain_wait(cq->domain, &cq->completions.waiter, try_reading, &reading,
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
	braid_lock_for_control(&cq->domain->lock);
	cq->signal_count++;
	braid_waiter_note_change(&cq->completions.waiter);
	braid_unlock_control(&cq->domain->lock);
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

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *error,
			  uint64_t flags BRAID_UNUSED)
{
	struct braid_cq *cq = cq_of(fid);
	ssize_t result = -FI_EAGAIN;

	braid_lock(&cq->domain->lock);

	struct braid_completion *completion = braid_completions_first(&cq->completions);
	if (completion && completion->error) {
		_Static_assert(offsetof(struct fi_cq_err_entry, olen) == sizeof(completion->entry),
			       "an error entry starts with a tagged one");
		memcpy(error, &completion->entry, sizeof(completion->entry));
		error->olen = completion->overflow;
		error->err = error->prov_errno = completion->error;
		hand_over_text(cq, completion->text, error);
		hand_over_source(cq, error);
		free(completion->text);
		braid_completions_pop(&cq->completions, 1);
		result = 1;
	}
	braid_unlock(&cq->domain->lock);
	return result;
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

	return braid_domain_wait_control(cq->domain, &cq->completions.waiter, cq->wait_object,
					 command, argument);
}

static int close_cq(struct fid *fid)
{
	struct braid_cq *cq = container_of(fid, struct braid_cq, fid.fid);
	int error = braid_domain_release(cq->domain, &cq->users);

	if (!error) {
		braid_completions_destroy(&cq->completions);
		free(cq);
	}
	return error;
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
	static struct fi_ops_cq ops = {.size = sizeof(ops),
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

	struct braid_cq *cq = calloc(1, sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	if (attributes->format == FI_CQ_FORMAT_UNSPEC)
		attributes->format = FI_CQ_FORMAT_CONTEXT;
	cq->fid = (struct fid_cq){{FI_CLASS_CQ, context, &generic_ops}, &ops};
	cq->domain = container_of(domain, struct braid_domain, fid);
	cq->entry_size = entry_sizes[attributes->format];
	cq->wait_object = attributes->wait_obj;
	braid_waiter_init(&cq->completions.waiter, &cq->domain->armed_count);
	braid_domain_hold(cq->domain);
	*opened = &cq->fid;
	return 0;
}
