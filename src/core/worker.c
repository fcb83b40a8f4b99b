/* The life of a worker, and its lock. */
#include "core/internal.h"

/* Each poll may bring more chores. What is left then waits for the next thread that leaves. */
#define CHORE_ROUNDS_MAX 4

static void init(struct braid_worker *worker, bool is_shared)
{
	braid_lock_init(&worker->lock, is_shared);
	worker->attention.is_shared = is_shared;
	braid_list_init(&worker->attention.chores);
	braid_list_init(&worker->endpoints);
	braid_list_init(&worker->hot);
	braid_list_init(&worker->cold);
	braid_list_init(&worker->active_link);
	worker->endpoint_count = 0;
	worker->only = NULL;
}

struct braid_worker *braid_worker_open(struct braid_context *context, bool is_shared)
{
	struct braid_worker *worker = braid_fork_allocate(sizeof(*worker));

	if (!worker)
		return NULL;
	init(worker, is_shared || context->is_inherited);
	worker->context = context;
	worker->attention.progress_thread = context->progress_thread;
	worker->users = 1;
	pthread_mutex_lock(&context->mutex);
	braid_fork_list(&context->workers, &worker->link);
	pthread_mutex_unlock(&context->mutex);
	return worker;
}

/* As a mutex, its lock sends each call down the slow path, which can then refuse it. */
void braid_worker_disown(struct braid_worker *worker)
{
	init(worker, true);
}

static void run_chores(struct braid_list *chores)
{
	struct braid_chore *chore;

	while ((chore = braid_list_pop(chores, struct braid_chore, link)))
		chore->run(chore);
}

static void take_chores(struct braid_worker *worker, struct braid_list *chores)
{
	while (!braid_list_is_empty(&worker->attention.chores))
		braid_list_move(chores, worker->attention.chores.next);
}

void braid_worker_hold(struct braid_worker *worker)
{
	pthread_mutex_lock(&worker->context->mutex);
	worker->users++;
	pthread_mutex_unlock(&worker->context->mutex);
}

void braid_worker_release(struct braid_worker *worker)
{
	struct braid_context *context = worker->context;

	pthread_mutex_lock(&context->mutex);
	for (struct braid_worker *next; worker && !--worker->users; worker = next) {
		BRAID_ASSERT(!worker->endpoint_count);
		next = worker->successor;
		run_chores(&worker->attention.chores);
		braid_fork_unlist(&worker->link);
		braid_lock_destroy(&worker->lock);
		free(worker);
	}
	pthread_mutex_unlock(&context->mutex);
}

/* Ends: a chain of successors has no circle. */
static struct braid_worker *follow(struct braid_worker *worker)
{
	for (struct braid_worker *next; unlikely((next = worker->successor)); worker = next) {
		braid_unlock(&worker->lock);
		braid_lock_for_control(&next->lock);
	}
	return worker;
}

/* Once the progress thread has held the lock, the application's next call comes this way. */
static struct braid_worker *note_call(struct braid_worker *worker)
{
	worker->was_called = true;
	if (unlikely(worker->is_dozing))
		braid_worker_end_doze(worker);
	return worker;
}

static BRAID_SLOW struct braid_worker *name_call(struct braid_worker *worker)
{
	worker->wants_call = false;
	braid_name_mpi_call(worker->call);
	return worker;
}

struct braid_worker *braid_enter_slowly(struct braid_worker *worker)
{
	braid_lock_slowly(&worker->lock);
	worker = note_call(follow(worker));
	return unlikely(worker->wants_call) ? name_call(worker) : worker;
}

struct braid_worker *braid_enter_for_control(struct braid_worker *worker)
{
	braid_lock_for_control(&worker->lock);
	return note_call(follow(worker));
}

static BRAID_SLOW void leave_after_work(struct braid_worker *worker)
{
	struct braid_list chores;

	braid_list_init(&chores);
	for (unsigned round = 0;
	     round < CHORE_ROUNDS_MAX && !braid_list_is_empty(&worker->attention.chores); round++) {
		take_chores(worker, &chores);
		braid_unlock(&worker->lock);
		run_chores(&chores);
		worker = braid_enter_for_control(worker);
		/* In a crowd, this makes the poll find the endpoints that waited for them. */
		worker->attention.has_deferred_frames = true;
		braid_worker_serve(worker);
	}
	worker->attention.has_held_long = false;
	braid_unlock_and_give_way(&worker->lock);
}

void braid_leave_slowly(struct braid_worker *worker)
{
	if (unlikely(worker->attention.has_held_long ||
		     !braid_list_is_empty(&worker->attention.chores)))
		leave_after_work(worker);
	else
		braid_unlock(&worker->lock);
}

void braid_worker_share(struct braid_worker *worker)
{
	worker = braid_enter_for_control(worker);
	braid_lock_become_mutex(&worker->lock);
	worker->attention.is_shared = true;
	braid_unlock(&worker->lock);
}

void braid_worker_add(struct braid_worker *worker, struct braid_endpoint *endpoint)
{
	struct braid_context *context = worker->context;

	if (!worker->endpoint_count++) {
		braid_list_append(&context->active, &worker->active_link);
		context->active_count++;
	}
	worker->only = worker->endpoint_count == 1 ? endpoint : NULL;
	braid_list_append(&worker->endpoints, &endpoint->link);
	braid_list_append(&worker->cold, &endpoint->turn_link);
	endpoint->hot_polls = 0;
	braid_hub_attend(braid_endpoint_hub(endpoint), &worker->attention);
	/* The progress thread does not know of it, and may be dozing. */
	braid_worker_end_doze(worker);
}

void braid_worker_remove(struct braid_worker *worker, struct braid_endpoint *endpoint)
{
	braid_list_remove(&endpoint->link);
	braid_list_remove(&endpoint->turn_link);
	if (!--worker->endpoint_count) {
		braid_list_remove(&worker->active_link);
		worker->context->active_count--;
	}
	worker->only = worker->endpoint_count == 1
			       ? braid_list_first(&worker->endpoints, struct braid_endpoint, link)
			       : NULL;
}

static struct braid_worker *last_successor(struct braid_worker *worker)
{
	while (worker->successor)
		worker = worker->successor;
	return worker;
}

/* Call it with the context's mutex. The one with fewer users gives way, so chains stay short. */
static void merge(struct braid_worker *one, struct braid_worker *other)
{
	one = last_successor(one);
	other = last_successor(other);
	if (one == other)
		return;

	struct braid_worker *survivor = one->users >= other->users ? one : other;
	struct braid_worker *merged = survivor == one ? other : one;
	struct braid_endpoint *endpoint;

	BRAID_ASSERT(survivor->attention.is_shared && merged->attention.is_shared);
	braid_lock_for_control(&survivor->lock);
	braid_lock_for_control(&merged->lock);
	while ((endpoint = braid_list_first(&merged->endpoints, struct braid_endpoint, link))) {
		braid_worker_remove(merged, endpoint);
		braid_worker_add(survivor, endpoint);
	}
	take_chores(merged, &survivor->attention.chores);
	survivor->attention.has_deferred_frames |= merged->attention.has_deferred_frames;
	survivor->attention.has_census |= merged->attention.has_census;
	merged->successor = survivor;
	survivor->users++;
	braid_unlock(&merged->lock);
	braid_unlock(&survivor->lock);
}

void braid_worker_merge(struct braid_worker *worker, struct braid_worker *other)
{
	pthread_mutex_lock(&worker->context->mutex);
	merge(worker, other);
	pthread_mutex_unlock(&worker->context->mutex);
}

void braid_worker_merge_all(struct braid_worker *worker)
{
	pthread_mutex_lock(&worker->context->mutex);
	braid_list_each (struct braid_worker, other, &worker->context->workers, link)
		merge(worker, other);
	pthread_mutex_unlock(&worker->context->mutex);
}
