/* Completion queues. Reading one is how an application drives progress. */
#include <stdio.h>

#include "fabric/progress.h"
#include "fabric/unsupported.h"
#include "pmix/client.h"

static struct braid_cq *cq_of(struct fid_cq *fid)
{
	return container_of(fid, struct braid_cq, fid);
}

/* Every smaller format is a prefix of the tagged one. */
BRAID_INLINE ssize_t copy_entries(struct braid_cq *cq, char *entries, size_t limit)
{
	struct braid_completion *completion;
	size_t count = 0;

	for (; (completion = braid_completions_first(&cq->completions)); count++) {
		if (unlikely(completion->error) && !count)
			return -FI_EAVAIL;
		if (completion->error || count == limit)
			break;
		if (likely(cq->entry_size == sizeof(completion->entry)))
			braid_copy_entry((struct fi_cq_tagged_entry *)entries, &completion->entry);
		else
			memcpy(entries, &completion->entry, cq->entry_size);
		entries += cq->entry_size;
		braid_completions_pop(&cq->completions);
	}
	return count || completion ? (ssize_t)count : -FI_EAGAIN;
}

static ssize_t read_entries(struct fid_cq *fid, void *entries, size_t limit)
{
	struct braid_cq *cq = cq_of(fid);
	struct braid_domain *domain = cq->domain;
	bool is_idle = false;

	braid_lock(&domain->lock);
	/* Entries go out first, but a queue that is never empty must not stop all polling. */
	if (!cq->completions.count || unlikely(!(++cq->reads_without_poll % 16))) {
		if (braid_domain_poll(domain))
			domain->idle_polls = 0;
		else if (unlikely(++domain->idle_polls >
				  atomic_load_explicit(&domain->idle_polls_per_yield,
						       memory_order_relaxed)))
			is_idle = true;
		if (unlikely(is_idle))
			domain->idle_polls = 0;
	}

	ssize_t result = copy_entries(cq, entries, limit);
	braid_unlock(&domain->lock);
	if (unlikely(is_idle)) {
		/* A runtime that polls has finished publishing, even if it has inserted no address.
		 */
		braid_pmix_commit();
		braid_domain_yield(domain);
	}
	return result;
}

static ssize_t read_entries_from(struct fid_cq *fid, void *entries, size_t limit,
				 fi_addr_t *sources)
{
	ssize_t count = read_entries(fid, entries, limit);

	for (ssize_t i = 0; sources && i < count; i++)
		sources[i] = FI_ADDR_NOTAVAIL;
	return count;
}

static void hand_over_text(struct braid_cq *cq, const char *text, struct fi_cq_err_entry *error)
{
	/* Before version 1.5 the entry had no size, and the buffer was always the provider's. */
	bool has_size = FI_VERSION_GE(cq->domain->fabric->fid.api_version, FI_VERSION(1, 5));
	size_t size = has_size && error->err_data ? error->err_data_size : 0;

	if (!size) {
		error->err_data = text ? cq->error_text : NULL;
		size = text ? sizeof(cq->error_text) : 0;
	}
	if (size)
		size = braid_min(size, snprintf(error->err_data, size, "%s", text ? text : "") + 1);
	if (has_size)
		error->err_data_size = text ? size : 0;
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
		free(completion->text);
		braid_completions_pop(&cq->completions);
		result = 1;
	}
	braid_unlock(&cq->domain->lock);
	return result;
}

static const char *explain(struct fid_cq *fid BRAID_UNUSED, int code, const void *error_data,
			   char *buffer, size_t size)
{
	const char *text = error_data && *(const char *)error_data ? error_data : fi_strerror(code);

	if (!buffer || !size)
		return text;
	snprintf(buffer, size, "%s", text);
	return buffer;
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
	static struct fi_ops generic_ops = BRAID_CLOSABLE(close_cq);
	static struct fi_ops_cq ops = {.size = sizeof(ops),
				       .read = read_entries,
				       .readfrom = read_entries_from,
				       .readerr = read_error,
				       BRAID_UNSUPPORTED(fi_ops_cq, sread),
				       BRAID_UNSUPPORTED(fi_ops_cq, sreadfrom),
				       BRAID_UNSUPPORTED(fi_ops_cq, signal),
				       .strerror = explain};

	if (!attributes || attributes->format >= BRAID_COUNT(entry_sizes))
		return -FI_EINVAL;
	if (attributes->wait_obj != FI_WAIT_NONE || attributes->flags & ~FI_AFFINITY)
		return -FI_ENOSYS;

	struct braid_cq *cq = calloc(1, sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	if (attributes->format == FI_CQ_FORMAT_UNSPEC)
		attributes->format = FI_CQ_FORMAT_CONTEXT;
	cq->fid = (struct fid_cq){{FI_CLASS_CQ, context, &generic_ops}, &ops};
	cq->domain = container_of(domain, struct braid_domain, fid);
	cq->entry_size = entry_sizes[attributes->format];
	braid_domain_hold(cq->domain);
	*opened = &cq->fid;
	return 0;
}
