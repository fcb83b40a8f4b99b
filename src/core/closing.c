/* The calls that wait for peers: closes, and parts of them. They hold no lock while they nap. */
#include "engine/closing.h"

#include "core/connection.h"
#include "core/internal.h"
#include "engine/connection.h"

#define REVIEW_INTERVAL_NS (10 * BRAID_MS)

struct wait {
	struct braid_endpoint *endpoint;
	struct braid_worker *worker; /* locked */
	uint64_t nap_ns;
};

static bool take_turn(struct braid_worker *worker, bool watches_peers)
{
	bool was_busy = braid_worker_take_turn(worker);

	if (watches_peers)
		braid_each_endpoint (endpoint, worker)
			braid_engine_watch_peers(&endpoint->engine);
	return was_busy;
}

/* The peer that a wait needs may itself be waiting for another of our workers. */
static bool poll_workers(struct braid_context *context, const struct braid_worker *except,
			 bool watches_peers)
{
	bool was_busy = false;

	pthread_mutex_lock(&context->mutex);
	braid_list_each (struct braid_worker, worker, &context->active, active_link) {
		if (worker == except || !braid_lock_try_for_control(&worker->lock))
			continue;
		was_busy |= take_turn(worker, watches_peers);
		braid_leave_control(worker);
	}
	pthread_mutex_unlock(&context->mutex);
	return was_busy;
}

void braid_context_nap_then_poll(struct braid_context *context, uint64_t *nap_ns)
{
	if (*nap_ns)
		braid_host_nap(*nap_ns);
	*nap_ns = poll_workers(context, NULL, false) ? 0 : braid_next_nap(*nap_ns, false);
}

static bool poll_own(struct braid_endpoint *endpoint)
{
	braid_hub_expire_clock(braid_endpoint_hub(endpoint));
	return braid_sender_poll(braid_engine_sender(&endpoint->engine));
}

/* Most closes need only their own endpoint polled, and so cost the same however many there are. */
static struct wait begin(struct braid_endpoint *endpoint)
{
	return (struct wait){endpoint, braid_enter_for_control(endpoint->worker), 0};
}

static void nap_then_poll(struct wait *wait, bool watches_peers)
{
	struct braid_context *context = wait->worker->context;
	bool was_busy = false;

	if (!wait->nap_ns && poll_own(wait->endpoint)) {
		braid_leave_control(wait->worker);
		wait->worker = braid_enter_for_control(wait->worker);
		return;
	}
	braid_leave_control(wait->worker);
	if (wait->nap_ns)
		braid_host_nap(wait->nap_ns);
	if (context->active_count > 1)
		was_busy = poll_workers(context, wait->worker, watches_peers);
	wait->worker = braid_enter_for_control(wait->worker);
	was_busy |= take_turn(wait->worker, watches_peers);
	wait->nap_ns = was_busy ? 0 : braid_next_nap(wait->nap_ns, false);
}

/* Ends: each peer takes what it is owed, closes, dies or falls silent. */
static void await_work(struct wait *wait, struct braid_peer *only_peer)
{
	struct braid_engine *engine = &wait->endpoint->engine;
	const struct braid_hub *hub = braid_engine_hub(engine);
	struct braid_closing closing = {engine, only_peer,
					.is_in_this_process = braid_fork_has_endpoint};
	uint64_t review_at_ns = 0;

	poll_own(wait->endpoint);
	while (braid_closing_has_work(&closing)) {
		bool is_due = braid_hub_now_ns(hub) >= review_at_ns;

		if (is_due) {
			review_at_ns = braid_hub_now_ns(hub) + REVIEW_INTERVAL_NS;
			braid_engine_watch_peers(engine);
			braid_closing_review(&closing);
		}
		nap_then_poll(wait, is_due);
	}
}

void braid_endpoint_drain(struct braid_endpoint *endpoint)
{
	if (endpoint->worker->context->is_inherited)
		return;

	struct wait wait = begin(endpoint);
	await_work(&wait, NULL);
	braid_leave_control(wait.worker);
}

void braid_endpoint_stop_receiving(struct braid_endpoint *endpoint)
{
	if (endpoint->worker->context->is_inherited)
		return;

	struct wait wait = begin(endpoint);
	braid_engine_stop_receiving(&endpoint->engine);
	/* Ends: a matched receive needs only its sender's provider, or else that channel fails. */
	while (braid_engine_is_receiving(&endpoint->engine))
		nap_then_poll(&wait, false);
	braid_leave_control(wait.worker);
}

void braid_endpoint_start_receiving(struct braid_endpoint *endpoint)
{
	struct braid_worker *worker = braid_enter_for_control(endpoint->worker);

	braid_engine_start_receiving(&endpoint->engine);
	braid_leave_control(worker);
}

void braid_connection_shut_down(struct braid_endpoint *endpoint, struct braid_peer *peer)
{
	struct wait wait = begin(endpoint);

	await_work(&wait, peer);
	braid_channel_disconnect(braid_peer_channel(peer));
	/* Ends: what RDMA still holds fails when its retired queue pair is destroyed. */
	while (!braid_peer_is_idle(peer))
		nap_then_poll(&wait, false);
	braid_leave_control(wait.worker);
}

void braid_endpoint_close(struct braid_endpoint *endpoint)
{
	struct braid_context *context = endpoint->worker->context;
	struct braid_hub *hub = braid_endpoint_hub(endpoint);

	if (context->is_inherited)
		return;

	struct wait wait = begin(endpoint);
	braid_engine_start_closing(&endpoint->engine);
	await_work(&wait, NULL);
	braid_censuses_abandon(braid_engine_censuses(&endpoint->engine));
	braid_hub_leave(hub);
	while (!braid_hub_has_left(hub))
		nap_then_poll(&wait, false);
	braid_leave_control(wait.worker);

	braid_fork_unlist(&endpoint->context_link);
	pthread_mutex_lock(&context->mutex);
	wait.worker = braid_enter_for_control(wait.worker);
	braid_worker_remove(wait.worker, endpoint);
	pthread_mutex_unlock(&context->mutex);
	braid_engine_close(&endpoint->engine);
	braid_leave_control(wait.worker);
	braid_hub_release(hub);
	braid_worker_release(endpoint->worker);
	free(endpoint);
}
