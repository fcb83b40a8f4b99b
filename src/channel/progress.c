/* Polls a hub's links and drives its timers. Idle links and idle peers cost a poll nothing. */
#include "channel/remote.h"

#define POLLS_PER_CLOCK 16
/* Thousands of remotes may wait for one full queue, and need not all try it in each poll. */
#define REFUSALS_PER_POLL 8
/*
 * Polling a cold socket is a system call. Ranks that share a core get a tick in nearly every time
 * slice, so between tends it is made only once in this many polls.
 */
#define POLLS_PER_COLD_SYSCALL 256
#define TICK_NS (50 * BRAID_US)
/*
 * With more timers than this, the next tick is put off by a multiple of the time that this one
 * took.
 */
#define FEW_TIMERS 64
#define ARRIVALS_SHARE 7
#define TEND_NS BRAID_MS
/* Senders are counted, and unused carriers go cold, once in this time. */
#define EPOCH_NS (20 * BRAID_MS)
/* After this many epochs without a frame, spare frames go back to the C library. */
#define SILENT_EPOCHS 100
/* The progress thread polls far more often than this, so a longer gap means we were stopped. */
#define GAP_MAX_NS (250 * BRAID_MS)

BRAID_INLINE unsigned poll_carrier(struct braid_hub *hub, struct braid_carrier *carrier)
{
	unsigned events = carrier->ops->poll(carrier);

	carrier->streak = events ? carrier->streak + events : 0;
	if (events)
		braid_hub_use(hub, carrier);
	return events;
}

/* A look at a socket is a system call, while one at a verbs queue costs next to nothing. */
static unsigned poll_cold(struct braid_hub *hub, bool is_seldom, bool is_tend_due)
{
	bool may_use_syscall = is_tend_due || braid_hub_poll_count(hub) - hub->syscall_at_poll >=
						      POLLS_PER_COLD_SYSCALL;
	unsigned events = 0;

	if (may_use_syscall)
		hub->syscall_at_poll = braid_hub_poll_count(hub);
	for (unsigned turns = is_seldom || is_tend_due ? hub->carrier_count + 1 : 1; turns;
	     turns--) {
		unsigned at = hub->next_cold++ % (hub->carrier_count + 1);

		if (at == hub->carrier_count)
			events += may_use_syscall ? braid_shm_accept(&hub->shm) : 0;
		else if (!braid_list_is_linked(&hub->carriers[at]->hot_link) &&
			 (may_use_syscall || hub->carriers[at]->rail->nic))
			events += poll_carrier(hub, hub->carriers[at]);
	}
	return events;
}

static void start_epoch(struct braid_hub *hub)
{
	hub->epoch_at_ns = hub->now_ns + EPOCH_NS;
	hub->epoch++;
	braid_outage_tend(hub);
	braid_cache_tend(hub->cache);
	hub->silent_epochs = hub->sender_count || !braid_list_is_empty(&hub->active)
				     ? 0
				     : hub->silent_epochs + 1;
	if (hub->silent_epochs == SILENT_EPOCHS)
		braid_outbound_empty_pools(hub);
	hub->last_sender_count = hub->sender_count;
	hub->sender_count = 0;
	braid_hub_share_windows(hub);
	braid_list_each_safe (struct braid_carrier, carrier, &hub->hot, hot_link) {
		if (!carrier->was_used)
			braid_list_remove(&carrier->hot_link);
		carrier->was_used = false;
	}
}

static void tend(struct braid_hub *hub)
{
	struct braid_channel *channel;

	hub->tend_at_ns = hub->now_ns + TEND_NS;
	braid_shm_tend(&hub->shm);
	for (unsigned i = 0; i < hub->rails->nic_count; i++)
		if (hub->rc_by_nic[i])
			braid_rc_tend(hub->rc_by_nic[i], hub->now_ns);
	while ((channel = braid_list_first(&hub->channels, struct braid_channel, link)) &&
	       channel->visit_at_ns < hub->now_ns) {
		braid_channel_schedule_visit(channel);
		braid_channel_visit(channel);
	}
	if (hub->now_ns >= hub->epoch_at_ns)
		start_epoch(hub);
}

/* Thousands of timers could otherwise send probes faster than their answers are read. */
static void tick_channels(struct braid_hub *hub)
{
	unsigned count = 0;

	braid_list_each_safe (struct braid_channel, channel, &hub->active, active_link) {
		count++;
		if (!braid_channel_tick(channel))
			braid_list_remove(&channel->active_link);
	}
	if (count > FEW_TIMERS)
		hub->tick_at_ns +=
			(1 + ARRIVALS_SHARE) *
			braid_min(braid_host_now_ns() - hub->host_now_ns, GAP_MAX_NS / 8);
}

static __attribute__((noinline)) unsigned read_clock(struct braid_hub *hub)
{
	uint64_t host_now_ns = braid_host_now_ns(), gap_ns = host_now_ns - hub->host_now_ns;
	bool is_seldom = gap_ns >= 4 * TICK_NS;

	hub->host_now_ns = host_now_ns;
	hub->now_ns += braid_min(gap_ns, GAP_MAX_NS);
	hub->polls_until_clock = is_seldom ? 1 : POLLS_PER_CLOCK;
	if (hub->now_ns < hub->tick_at_ns)
		return 0;
	hub->tick_at_ns = hub->now_ns + TICK_NS;

	bool is_tend_due = hub->now_ns >= hub->tend_at_ns;
	/* Arrivals come before timers, which they may make needless. */
	unsigned events = poll_cold(hub, is_seldom, is_tend_due);
	tick_channels(hub);
	if (is_tend_due) {
		events += braid_bootstrap_poll(hub);
		tend(hub);
	}
	return events;
}

/* A remote whose carrier is full puts itself back, and waits for the next poll. */
static __attribute__((noinline)) void serve_ready(struct braid_hub *hub)
{
	const struct braid_list *last = hub->ready.previous;
	struct braid_remote *remote;
	unsigned refusals = 0;

	do {
		remote = braid_list_entry(braid_list_shift(&hub->ready), struct braid_remote,
					  ready_link);
		if (braid_channel_has_ended(remote->channel))
			continue;
		if (remote->in.wants_ack_now)
			braid_remote_send_ack(remote);
		braid_remote_transmit(remote);
		braid_stripe_advance(remote);
		refusals += braid_list_is_linked(&remote->ready_link);
	} while (&remote->ready_link != last && refusals < REFUSALS_PER_POLL);
}

static BRAID_SLOW unsigned finish_channels(struct braid_hub *hub)
{
	struct braid_channel *channel;

	while ((channel = braid_list_pop(&hub->ending, struct braid_channel, ending_link)))
		braid_channel_finish(channel);
	return 1;
}

unsigned braid_hub_poll(struct braid_hub *hub)
{
	unsigned events = braid_shm_poll(&hub->shm);

	braid_list_each (struct braid_carrier, carrier, &hub->hot, hot_link)
		events += poll_carrier(hub, carrier);
	if (unlikely(!--hub->polls_until_clock))
		events += read_clock(hub);
	if (!braid_list_is_empty(&hub->ready))
		serve_ready(hub);
	if (unlikely(!braid_list_is_empty(&hub->ending)))
		events += finish_channels(hub);
	return events;
}

/* Bootstrap ports are not watched: a sleeping thread would keep their ports taken after a close. */
bool braid_hub_arm(struct braid_hub *hub, struct braid_nap *nap)
{
	unsigned events = braid_shm_accept(&hub->shm);

	/*
	 * While a greeting waits for descriptors, the listener stays readable and would end every
	 * nap.
	 */
	if (!hub->shm.short_since_ns)
		braid_nap_watch(nap, hub->shm.listener);
	/* Polling may open one more carrier. */
	for (unsigned i = 0; i < hub->carrier_count; i++) {
		braid_nap_watch(nap, hub->carriers[i]->ops->arm(hub->carriers[i]));
		events += poll_carrier(hub, hub->carriers[i]);
	}
	return braid_shm_arm(&hub->shm) && !events;
}
