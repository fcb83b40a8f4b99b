/*
 * A child of fork shares its parent's rings, sockets and queue pairs, and must touch none of them.
 */
#include <unistd.h>

#include "core/internal.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct braid_list contexts = {&contexts, &contexts};
static bool is_watching;

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

/* Another thread may have held any lock, and the child has no other threads. */
static void disown(void)
{
	braid_list_each (struct braid_context, context, &contexts, link) {
		context->is_inherited = true;
		pthread_mutex_init(&context->mutex, NULL);
		braid_list_init(&context->active);
		context->active_count = 0;
		braid_list_each (struct braid_worker, worker, &context->workers, link)
			braid_worker_disown(worker);
		braid_list_each (struct braid_endpoint, endpoint, &context->endpoints, context_link)
			braid_hub_disown(braid_endpoint_hub(endpoint));
		braid_list_init(&context->endpoints);
	}
	unlock();
}

static void watch(void)
{
	is_watching = !pthread_atfork(lock, unlock, disown);
}

void *braid_fork_allocate(size_t size)
{
	size_t page_size = getpagesize();
	void *memory = aligned_alloc(page_size, braid_round_up(size, page_size));

	return memory ? memset(memory, 0, size) : NULL;
}

int braid_fork_list_context(struct braid_context *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch);
	if (!is_watching)
		return -ENOMEM;
	context->process_id = braid_host_process_id();
	braid_fork_list(&contexts, &context->link);
	return 0;
}

void braid_fork_list(struct braid_list *list, struct braid_list *link)
{
	lock();
	braid_list_append(list, link);
	unlock();
}

void braid_fork_unlist(struct braid_list *link)
{
	lock();
	braid_list_remove(link);
	unlock();
}

/* The simulator's processes share the list of contexts. */
bool braid_fork_has_endpoint(uint64_t id)
{
	bool is_found = false;

	lock();
	braid_list_each (struct braid_context, context, &contexts, link)
		braid_list_each (struct braid_endpoint, endpoint, &context->endpoints, context_link)
			is_found |= braid_hub_self(braid_endpoint_hub(endpoint))->id == id &&
				    context->process_id == braid_host_process_id();
	unlock();
	return is_found;
}
