/* Memory regions, which all the workers of a context share. */
#include "core/internal.h"

/* Peers read what we send, so that needs remote access too. */
static int verbs_access_for(const struct braid_mr_config *config)
{
	bool is_read = config->rights & BRAID_MAY_READ || config->is_sent_from;
	bool is_written = config->rights & BRAID_MAY_WRITE || config->is_received_into;

	return (is_read ? IBV_ACCESS_REMOTE_READ : 0) | (is_written ? IBV_ACCESS_LOCAL_WRITE : 0) |
	       (config->rights & BRAID_MAY_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0);
}

static void locate(struct braid_context *context, struct braid_mr *mr)
{
	struct braid_region *region = &mr->entry.region;
	struct braid_buffer buffer;

	braid_buffer_init(&buffer, &region->range, 1);
	braid_locate(context, &buffer);
	if (buffer.memory == BRAID_HOST_MEMORY)
		return;
	region->gpus = buffer.gpus;
	mr->allows_rdma &=
		braid_gpus_find_shareable(buffer.gpus, region->range, &region->allocation);
}

int braid_mr_open(struct braid_context *context, const struct braid_mr_config *config,
		  struct braid_mr **opened)
{
	struct braid_mr *mr = malloc(sizeof(*mr) + config->owner_size);

	if (!mr)
		return -ENOMEM;
	*mr = (struct braid_mr){.key = config->key,
				.base = config->base,
				.rights = config->rights,
				.allows_rdma = config->keeps_its_pages};
	/* If the pages may change, a NIC would keep the old ones. Transfers then use the cache. */
	if (braid_cache_add_mr(&context->shared.cache, &mr->entry, config->range,
			       verbs_access_for(config), config->keeps_its_pages)) {
		free(mr);
		return -ENOMEM;
	}
	if (config->may_be_on_gpu)
		locate(context, mr);

	int error = mr->rights ? braid_mr_table_add(&context->mrs, mr) : 0;
	if (error)
		braid_cache_remove_mr(&mr->entry);
	else
		*opened = mr;
	return error;
}

static void let_go(struct braid_worker *worker, const struct braid_mr *mr)
{
	braid_each_endpoint (endpoint, worker)
		braid_accessor_let_go(braid_engine_accessor(&endpoint->engine), mr);
}

static void await_holders(struct braid_context *context, const struct braid_mr *mr)
{
	pthread_mutex_lock(&context->mutex);
	braid_list_each (struct braid_worker, worker, &context->active, active_link) {
		if (!mr->holder_count)
			break;
		braid_lock_for_control(&worker->lock);
		let_go(worker, mr);
		braid_leave_control(worker);
	}
	pthread_mutex_unlock(&context->mutex);
	/* Ends: an access needs only its initiator's provider, or else that channel fails. */
	for (uint64_t nap_ns = 0; mr->holder_count;)
		braid_context_nap_then_poll(context, &nap_ns);
}

void braid_mr_close(struct braid_context *context, struct braid_mr *mr)
{
	if (context->is_inherited)
		return;
	if (mr->rights)
		braid_mr_table_remove(&context->mrs, mr);
	if (mr->holder_count)
		await_holders(context, mr);
	braid_cache_remove_mr(&mr->entry);
}

void *braid_mr_descriptor(const struct braid_mr *mr)
{
	return (void *)&mr->entry;
}

void *braid_mr_owner(struct braid_mr *mr)
{
	return mr->owner;
}

void braid_mr_count_writes(struct braid_worker *worker, struct braid_mr *mr, void *counter)
{
	worker = braid_enter_for_control(worker);
	mr->counter = counter;
	/* RDMA would go uncounted, and must fail even before a peer has heard of this. */
	mr->allows_rdma = false;
	let_go(worker, mr);
	braid_cache_renew_mr(&mr->entry);
	braid_leave_control(worker);
}
