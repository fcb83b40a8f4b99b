/* Polls a worker's endpoints, and rests an application that polls in vain. */
#include "core/internal.h"
#include "pmix/client.h"

/* Bounds the time for which a returning application can find the lock taken. */
#define POLLS_PER_TURN 16
/* Up to this many endpoints, each poll serves them all. More are a crowd. */
#define FEW_ENDPOINTS 16
/* In a crowd, a poll serves the hot endpoints and so many of the cold ones, in turn. */
#define COLD_PER_POLL 2
/* A hot endpoint cools after so many polls that find nothing. */
#define HOT_POLLS 1024

#define POLLS_PER_REST 512
/* Runtimes also poll once or twice between operations, which is not waiting. */
#define POLLS_PER_CROWDED_REST 8
/* The same, while the runtime is yielding this thread's processor itself. */
#define POLLS_PER_LOOK 64
/* A yield that takes this long has let another thread run, unless all system calls are slow. */
#define CROWDED_YIELD_NS (4 * BRAID_US)

BRAID_INLINE unsigned poll_endpoint(struct braid_endpoint *endpoint)
{
	return braid_sender_poll(braid_engine_sender(&endpoint->engine));
}

static void heat(struct braid_worker *worker, struct braid_endpoint *endpoint)
{
	if (!endpoint->hot_polls)
		braid_list_move(&worker->hot, &endpoint->turn_link);
	endpoint->hot_polls = HOT_POLLS;
}

/*
 * A poll of all would take so long that each found its cold links due, and made system calls. The
 * time for one would then grow much faster than their number.
 */
static __attribute__((noinline)) unsigned poll_crowd(struct braid_worker *worker)
{
	unsigned events = 0;

	if (worker->attention.has_deferred_frames)
		braid_each_endpoint (endpoint, worker)
			if (braid_sender_has_work(braid_engine_sender(&endpoint->engine)))
				heat(worker, endpoint);
	worker->attention.has_deferred_frames = false;
	braid_list_each_safe (struct braid_endpoint, endpoint, &worker->hot, turn_link) {
		unsigned found = poll_endpoint(endpoint);

		events += found;
		if (found)
			endpoint->hot_polls = HOT_POLLS;
		else if (!--endpoint->hot_polls)
			braid_list_move(&worker->cold, &endpoint->turn_link);
	}
	for (unsigned left = COLD_PER_POLL; left && !braid_list_is_empty(&worker->cold); left--) {
		struct braid_endpoint *endpoint =
			braid_list_entry(worker->cold.next, struct braid_endpoint, turn_link);

		braid_list_move(&worker->cold, &endpoint->turn_link);
		braid_hub_expire_clock(braid_endpoint_hub(endpoint));

		unsigned found = poll_endpoint(endpoint);
		events += found;
		if (found)
			heat(worker, endpoint);
	}
	return events;
}

static unsigned poll_all(struct braid_worker *worker)
{
	unsigned events = 0;

	worker->attention.has_deferred_frames = false;
	braid_each_endpoint (endpoint, worker)
		events += poll_endpoint(endpoint);
	return events;
}

__attribute__((noinline)) unsigned braid_worker_serve(struct braid_worker *worker)
{
	return worker->endpoint_count > FEW_ENDPOINTS ? poll_crowd(worker) : poll_all(worker);
}

BRAID_FLAT unsigned braid_poll(struct braid_worker *worker)
{
	unsigned count = atomic_load_explicit(&worker->poll_count, memory_order_relaxed);

	atomic_store_explicit(&worker->poll_count, count + 1, memory_order_relaxed);
	if (!worker->only)
		return braid_worker_serve(worker);
	worker->attention.has_deferred_frames = false;
	return poll_endpoint(worker->only);
}

unsigned braid_worker_polls_per_sweep(const struct braid_worker *worker)
{
	return worker->endpoint_count > FEW_ENDPOINTS ? worker->endpoint_count / COLD_PER_POLL : 1;
}

bool braid_worker_take_turn(struct braid_worker *worker)
{
	bool was_busy = false;

	braid_each_endpoint (endpoint, worker)
		braid_hub_expire_clock(braid_endpoint_hub(endpoint));
	for (unsigned polls = 0; polls < POLLS_PER_TURN && poll_all(worker); polls++) {
		was_busy = true;
		if (braid_lock_is_wanted(&worker->lock))
			break;
	}
	return was_busy;
}

/* Returns the idle polls until the next rest. */
static unsigned yield_if_useful(bool was_crowded)
{
	/* The runtime yields too, and each more yield would cost the caller a turn. */
	if (was_crowded && braid_host_was_displaced())
		return POLLS_PER_LOOK;

	uint64_t start_ns = braid_host_now_ns();
	braid_host_yield();
	return braid_host_now_ns() - start_ns >= CROWDED_YIELD_NS && braid_host_was_displaced()
		       ? POLLS_PER_CROWDED_REST
		       : POLLS_PER_REST;
}

/*
 * A runtime may wait on one worker while its peer needs another. The progress thread would serve
 * that one too, but only after 10 ms.
 */
static void serve_another(struct braid_context *context, const struct braid_worker *own)
{
	if (pthread_mutex_trylock(&context->mutex))
		return;

	struct braid_worker *other =
		braid_list_first(&context->active, struct braid_worker, active_link);
	unsigned count = other ? atomic_load_explicit(&other->poll_count, memory_order_relaxed) : 0;
	bool is_taken = other && other != own && count == other->poll_count_at_rest &&
			braid_lock_try_for_control(&other->lock);

	if (other) {
		other->poll_count_at_rest = count;
		braid_list_move(&context->active, &other->active_link);
	}
	if (is_taken) {
		braid_worker_take_turn(other);
		braid_leave_control(other);
	}
	pthread_mutex_unlock(&context->mutex);
}

/* Open MPI's blocking send spins on us and never yields, even with more ranks than cores. */
void braid_rest(struct braid_worker *worker)
{
	unsigned polls = atomic_load_explicit(&worker->polls_per_rest, memory_order_relaxed);

	/* A runtime that polls has finished publishing, even if it has inserted no address. */
	braid_pmix_commit();
	if (worker->context->active_count > 1)
		serve_another(worker->context, worker);
	atomic_store_explicit(&worker->polls_per_rest, yield_if_useful(polls < POLLS_PER_REST),
			      memory_order_relaxed);
}
