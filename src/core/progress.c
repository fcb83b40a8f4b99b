/* The progress thread, which polls the workers that the application does not. */
#include "core/internal.h"

#define NAP_MIN_NS (100 * BRAID_US)
#define NAP_MAX_NS (10 * BRAID_MS)
/* After the progress thread has had work, arrivals wake it for so long, since more may follow. */
#define ALERT_NS (20 * BRAID_MS)
/* For so long after a hub has asked for it, the progress thread takes shorter naps. */
#define PROMPT_NS BRAID_SECOND
#define PROMPT_NAP_NS BRAID_MS
/* Meanwhile, an application that only tests now and then is taken to be computing. */
#define PROMPT_SWEEPS 8
/*
 * After so long with no call and no work, the progress thread dozes: it takes long naps, which an
 * arrival or the application's next call ends.
 */
#define QUIET_NS (200 * BRAID_MS)
#define DOZE_NS (125 * BRAID_MS)

uint64_t braid_next_nap(uint64_t nap_ns, bool was_busy)
{
	return was_busy ? NAP_MIN_NS : braid_min(braid_max(2 * nap_ns, NAP_MIN_NS), NAP_MAX_NS);
}

static bool arm_links(struct braid_worker *worker, struct braid_nap *nap)
{
	bool is_quiet = true;

	braid_each_endpoint (endpoint, worker)
		is_quiet &= braid_hub_arm(braid_endpoint_hub(endpoint), nap);
	return is_quiet;
}

static bool review_promptness(struct braid_worker *worker, uint64_t now_ns)
{
	struct braid_attention *attention = &worker->attention;

	if (atomic_exchange_explicit(&attention->was_asked, false, memory_order_relaxed)) {
		worker->prompt_until_ns = now_ns + PROMPT_NS;
		worker->trusted_until_ns =
			braid_min(worker->trusted_until_ns, now_ns + PROMPT_NAP_NS);
	}

	bool is_prompt = now_ns < worker->prompt_until_ns;
	atomic_store_explicit(&attention->is_prompt, is_prompt, memory_order_relaxed);
	return is_prompt;
}

/*
 * Arrivals wake the progress thread only if someone may be waiting for it: a sleeper here, or a
 * peer that accesses an MR, connects, wants receipts or is closing. A mere message to a process
 * that is computing is not worth interrupting it for.
 */
static bool is_needed(struct braid_worker *worker)
{
	braid_each_endpoint (endpoint, worker)
		if (braid_engine_is_connecting(&endpoint->engine))
			return true;
	return worker->armed_count || !braid_mr_table_is_empty(&worker->context->mrs);
}

static bool may_doze(struct braid_worker *worker, bool was_busy, uint64_t now_ns)
{
	bool is_quiet = !was_busy && !worker->was_called;

	worker->was_called = false;
	braid_each_endpoint (endpoint, worker)
		is_quiet &= braid_sender_is_quiet(braid_engine_sender(&endpoint->engine));
	if (!is_quiet)
		worker->busy_at_ns = now_ns;
	return is_quiet && now_ns - worker->busy_at_ns >= QUIET_NS;
}

BRAID_SLOW void braid_worker_end_doze(struct braid_worker *worker)
{
	worker->is_dozing = false;
	if (worker->attention.progress_thread)
		braid_host_rouse_ticker(worker->attention.progress_thread);
}

/* Call it with the worker's lock. Returns the time until it needs the next look. */
static uint64_t stand_in(struct braid_worker *worker, bool is_prompt, uint64_t now_ns,
			 struct braid_nap *nap)
{
	worker->attention.is_computing = !worker->armed_count;

	bool was_busy = braid_worker_take_turn(worker);
	worker->attention.is_computing = false;
	if (was_busy)
		worker->alert_until_ns = now_ns + ALERT_NS;
	worker->nap_ns = braid_next_nap(worker->nap_ns, was_busy);
	worker->is_dozing = may_doze(worker, was_busy || is_prompt, now_ns);
	if (worker->is_dozing)
		worker->nap_ns = DOZE_NS;
	if ((is_prompt || worker->is_dozing || (!was_busy && now_ns < worker->alert_until_ns) ||
	     is_needed(worker)) &&
	    !arm_links(worker, nap))
		worker->nap_ns = 0;
	/* The chores that leaving does may start more work. */
	if (!braid_list_is_empty(&worker->attention.chores))
		worker->nap_ns = 0;
	worker->poll_count_at_look =
		atomic_load_explicit(&worker->poll_count, memory_order_relaxed);
	/* The application may come back at any time, defer a receipt, and leave again. */
	return is_prompt ? braid_min(worker->nap_ns, PROMPT_NAP_NS) : worker->nap_ns;
}

/* Returns the time until it needs the next look. */
static uint64_t look_at(struct braid_worker *worker, uint64_t now_ns, struct braid_nap *nap)
{
	bool is_prompt = review_promptness(worker, now_ns), is_awaited = worker->armed_count;
	uint64_t trust_ns = is_prompt ? PROMPT_NAP_NS : NAP_MAX_NS;

	/* Another worker may need looks so often that this one would seem never to be polled. */
	if (worker->context->active_count > 1 && !is_awaited && now_ns < worker->trusted_until_ns)
		return worker->trusted_until_ns - now_ns;

	unsigned count = atomic_load_explicit(&worker->poll_count, memory_order_relaxed);
	unsigned enough = braid_worker_polls_per_sweep(worker) * (is_prompt ? PROMPT_SWEEPS : 1);
	bool was_polled = count - worker->poll_count_at_look >= enough;

	if (was_polled) {
		worker->poll_count_at_look = count;
		worker->trusted_until_ns = now_ns + trust_ns;
		worker->nap_ns = 0;
	}
	if ((was_polled && !is_awaited) || !braid_lock_try_for_control(&worker->lock))
		return is_awaited ? NAP_MIN_NS : trust_ns;

	uint64_t nap_ns = stand_in(worker, is_prompt, now_ns, nap);
	braid_leave_control(worker);
	return nap_ns;
}

void braid_progress_thread_tick(void *argument, struct braid_nap *nap)
{
	struct braid_context *context = argument;
	uint64_t now_ns = braid_host_now_ns();

	braid_cache_tend(&context->shared.cache, now_ns);
	braid_gpus_tend(&context->shared.gpus, now_ns);
	braid_rails_tend(&context->shared.rails, now_ns);
	if (pthread_mutex_trylock(&context->mutex)) {
		nap->duration_ns = NAP_MIN_NS;
		return;
	}
	nap->duration_ns = DOZE_NS;
	braid_list_each (struct braid_worker, worker, &context->active, active_link)
		nap->duration_ns = braid_min(nap->duration_ns, look_at(worker, now_ns, nap));
	braid_inquiries_serve(context, nap);
	pthread_mutex_unlock(&context->mutex);
}
