#include "fabric/fork.h"

#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct braid_list domains = {&domains, &domains};
static bool is_watching;

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static void disown_all(struct braid_list *endpoints, bool have_engines)
{
	struct braid_endpoint *endpoint;

	while ((endpoint = braid_list_pop(endpoints, struct braid_endpoint, link))) {
		endpoint->is_enabled = false;
		endpoint->tx.directions = endpoint->rx.directions = 0;
		if (have_engines)
			braid_hub_disown(&endpoint->engine.hub);
	}
}

static void disown(void)
{
	struct braid_domain *domain;

	while ((domain = braid_list_pop(&domains, struct braid_domain, link))) {
		domain->is_inherited = true;
		/* Another thread may have held it, and the child has no other threads. */
		braid_lock_init(&domain->lock, true);
		disown_all(&domain->endpoints, true);
		disown_all(&domain->engineless, false);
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

int braid_fork_list_domain(struct braid_domain *domain)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch);
	if (!is_watching)
		return -FI_ENOMEM;
	domain->process_id = braid_host_process_id();
	braid_fork_list(&domains, &domain->link);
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

/* The simulator's processes share the list of domains. */
bool braid_fork_has_endpoint(uint64_t id)
{
	bool is_found = false;

	lock();
	braid_list_each (struct braid_domain, domain, &domains, link)
		braid_list_each (struct braid_endpoint, endpoint, &domain->endpoints, link)
			is_found |= braid_hub_self(&endpoint->engine.hub)->id == id &&
				    domain->process_id == braid_host_process_id();
	unlock();
	return is_found;
}
