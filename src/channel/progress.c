/* Polls a hub's links and drives its timers. Idle links and idle peers cost a poll nothing. */
#include "channel/internal.h"

#define POLLS_PER_CLOCK 16
/* After so many idle polls, each also looks at a cold verbs queue. A wait on the node is shorter.
 */
#define POLLS_BEFORE_COLD 16
/* Thousands of remotes may wait for one full queue, and need not all try it in each poll. */
#define REFUSALS_PER_POLL 8
/*
 * Polling a cold socket is a system call. Ranks that share a core get a tick in nearly every time
 * slice, so between tends it is made only once in this many polls.
 */
#define POLLS_PER_COLD_SYSCALL 256
#define TICK_NS (50 * BRAID_US)
/* With more timers than this, the next tick is put off by a multiple of the time that one took. */
#define FEW_TIMERS 64
#define ARRIVALS_SHARE 7
#define TEND_NS BRAID_MS
/* Senders are counted, and unused carriers go cold, once in this time. */
#define EPOCH_NS (20 * BRAID_MS)
#define TRAFFIC_REVIEW_NS (250 * BRAID_MS)
/* After so long without a frame, spare frames go back to the C library. */
#define TRIM_AFTER_NS (2 * BRAID_SECOND)
/* The progress thread polls far more often than this, so a longer gap means we were stopped. */
#define GAP_MAX_NS (250 * BRAID_MS)

/* Between tends, the sockets and the listener for shared memory take turns at the system call. */
static unsigned poll_cold(struct braid_hub *hub, bool polls_all)
{
	bool is_due = braid_hub_poll_count(hub) - hub->syscall_at_poll >= POLLS_PER_COLD_SYSCALL;

	if (is_due || polls_all) {
		hub->syscall_at_poll = braid_hub_poll_count(hub);
		hub->is_listeners_turn = !hub->is_listeners_turn;
	}
	return braid_network_poll_cold(&hub->network,
				       polls_all || (is_due && !hub->is_listeners_turn)) +
	       (polls_all || (is_due && hub->is_listeners_turn) ? braid_shm_accept(&hub->shm) : 0);
}

static void start_epoch(struct braid_hub *hub)
{
	bool is_busy = braid_hub_sender_count(hub) || !braid_list_is_empty(&hub->agenda.timed);

	hub->epoch_at_ns = hub->local.now_ns + EPOCH_NS;
	braid_network_start_epoch(&hub->network, hub->shm.stats.messages != hub->shm_frames);
	hub->shm_frames = hub->shm.stats.messages;
	if (hub->local.now_ns >= hub->review_at_ns) {
		hub->review_at_ns = hub->local.now_ns + TRAFFIC_REVIEW_NS;
		braid_hub_review_traffic(hub);
	}
	if (is_busy) {
		hub->trim_at_ns = hub->local.now_ns + TRIM_AFTER_NS;
	} else if (hub->local.now_ns >= hub->trim_at_ns) {
		braid_reliable_common_trim(&hub->reliable);
		hub->trim_at_ns = UINT64_MAX;
	}
}

static void tend(struct braid_hub *hub)
{
	uint64_t now_ns = hub->local.now_ns;
	struct braid_channel *channel;

	hub->tend_at_ns = now_ns + TEND_NS;
	braid_shm_tend(&hub->shm);
	braid_network_tend(&hub->network);
	while ((channel = braid_list_first(&hub->channels, struct braid_channel, link)) &&
	       channel->visit_at_ns < now_ns) {
		braid_channel_schedule_visit(channel);
		braid_channel_visit(channel);
	}
	if (now_ns >= hub->epoch_at_ns)
		start_epoch(hub);
}

/* Thousands of timers could otherwise send probes faster than their answers are read. */
static void tick_channels(struct braid_hub *hub)
{
	unsigned count = 0;

	braid_list_each_safe (struct braid_channel, channel, &hub->agenda.timed, timed_link) {
		count++;
		if (!braid_channel_tick(channel))
			braid_list_remove(&channel->timed_link);
	}
	if (count > FEW_TIMERS)
		hub->tick_at_ns +=
			(1 + ARRIVALS_SHARE) *
			braid_min(braid_host_now_ns() - hub->local.host_now_ns, GAP_MAX_NS / 8);
}

static __attribute__((noinline)) unsigned read_clock(struct braid_hub *hub)
{
	struct braid_local *local = &hub->local;
	uint64_t host_now_ns = braid_host_now_ns(), gap_ns = host_now_ns - local->host_now_ns;
	bool is_seldom = gap_ns >= 4 * TICK_NS;

	local->host_now_ns = host_now_ns;
	local->now_ns += braid_min(gap_ns, GAP_MAX_NS);
	hub->polls_until_clock = is_seldom ? 1 : POLLS_PER_CLOCK;
	if (local->now_ns < hub->tick_at_ns)
		return 0;
	hub->tick_at_ns = local->now_ns + TICK_NS;

	bool is_tend_due = local->now_ns >= hub->tend_at_ns;
	/* Arrivals come before timers, which they may make needless. */
	unsigned events = poll_cold(hub, is_tend_due);
	tick_channels(hub);
	if (is_tend_due) {
		events += braid_port_poll(&hub->port);
		tend(hub);
	}
	return events;
}

/* A remote whose carrier is full puts itself back, and waits for the next poll. */
static __attribute__((noinline)) void serve_ready(struct braid_hub *hub)
{
	struct braid_list *ready = &hub->agenda.ready;
	const struct braid_list *last = ready->previous;
	struct braid_task *task;
	unsigned refusals = 0;

	do {
		task = braid_list_entry(braid_list_shift(ready), struct braid_task, ready_link);

		struct braid_channel *channel =
			container_of(task->timed_link, struct braid_channel, timed_link);
		if (braid_channel_has_ended(channel))
			continue;
		braid_reliable_serve(&channel->remote->reliable);
		braid_bulk_advance(&channel->remote->bulk);
		refusals += braid_list_is_linked(&task->ready_link);
	} while (&task->ready_link != last && refusals < REFUSALS_PER_POLL);
}

static BRAID_SLOW unsigned finish_channels(struct braid_hub *hub)
{
	struct braid_channel *channel;

	while ((channel = braid_list_pop(&hub->ending, struct braid_channel, ending_link)))
		braid_channel_finish(channel);
	return 1;
}

BRAID_FLAT unsigned braid_hub_poll(struct braid_hub *hub)
{
	unsigned events = braid_network_poll_hot(&hub->network, braid_shm_poll(&hub->shm));

	if (events)
		hub->idle_polls = 0;
	else if (hub->idle_polls < POLLS_BEFORE_COLD)
		hub->idle_polls++;
	else
		events = braid_network_poll_next_cold(&hub->network);
	if (unlikely(!--hub->polls_until_clock))
		events += read_clock(hub);
	if (!braid_list_is_empty(&hub->agenda.ready))
		serve_ready(hub);
	if (unlikely(!braid_list_is_empty(&hub->ending)))
		events += finish_channels(hub);
	return events;
}

bool braid_hub_is_quiet(const struct braid_hub *hub)
{
	return !braid_hub_has_frames_ready(hub) && braid_list_is_empty(&hub->agenda.timed) &&
	       !braid_port_is_open(&hub->port) && !hub->shm.short_since_ns;
}

/* Bootstrap ports are not watched: a sleeping thread would keep their ports taken after a close. */
bool braid_hub_arm(struct braid_hub *hub, struct braid_nap *nap)
{
	unsigned events = braid_shm_accept(&hub->shm);

	/*
	 * While a greeting waits for descriptors, the listener is readable and would end each nap.
	 */
	if (!hub->shm.short_since_ns)
		braid_nap_watch(nap, hub->shm.listener);
	events += braid_network_arm(&hub->network, nap);
	return braid_shm_arm(&hub->shm) && !events;
}
