/* Measures the round trip, probes a peer that has gone quiet, and gives up on a dead one. */
#include "base/log.h"
#include "channel/remote.h"

#define FIRST_ROUND_TRIP_NS (10 * BRAID_MS)
/* Covers the peer's delayed ack. */
#define ACK_DELAY_NS (200 * BRAID_US)
#define TIMEOUT_MIN_NS BRAID_MS
#define TIMEOUT_MAX_NS BRAID_SECOND
#define BACKOFF_MAX 20
/* A queue pair may retry for ever towards a peer that answers us but does not hear it. */
#define RC_STUCK_NS (2 * BRAID_SECOND)

void braid_timer_time(struct braid_lane *lane, uint32_t serial)
{
	struct braid_timer *timer = &lane->remote->timer;

	if (timer->timed_at_ns)
		return;
	timer->timed_lane = lane->index;
	timer->timed_serial = serial;
	timer->timed_at_ns = braid_host_now_ns();
}

/*
 * A long sample is more often a busy process than a slow network, and an early timer costs only a
 * probe. So the estimate falls quickly and rises slowly.
 */
void braid_timer_take_sample(struct braid_timer *timer, uint64_t sample_ns)
{
	uint64_t smooth_ns = timer->round_trip_ns;

	if (!smooth_ns) {
		timer->round_trip_ns = braid_min(sample_ns, FIRST_ROUND_TRIP_NS) + 1;
		timer->deviation_ns = timer->round_trip_ns / 2;
		return;
	}
	sample_ns = braid_min(braid_min(sample_ns, 4 * smooth_ns + ACK_DELAY_NS), TIMEOUT_MAX_NS);
	timer->deviation_ns = (3ULL * timer->deviation_ns + braid_max(sample_ns, smooth_ns) -
			       braid_min(sample_ns, smooth_ns)) /
			      4;
	timer->round_trip_ns = sample_ns < smooth_ns ? (smooth_ns + sample_ns) / 2 + 1
						     : (7 * smooth_ns + sample_ns) / 8;
}

void braid_timer_note_answer(struct braid_remote *remote)
{
	struct braid_timer *timer = &remote->timer;

	timer->wants_answer = false;
	timer->has_progressed |= !remote->out.oldest;
	if (!timer->stuck_since_ns)
		timer->stuck_since_ns = remote->hub->now_ns;
}

void braid_timer_take_echoes(struct braid_remote *remote, const struct braid_echoes *echoes)
{
	struct braid_timer *timer = &remote->timer;
	uint32_t echo = braid_widen_echo(&remote->lanes[timer->timed_lane]->congestion,
					 echoes->serials[timer->timed_lane]);

	braid_timer_note_answer(remote);
	if (timer->timed_at_ns && !braid_is_before(echo, timer->timed_serial)) {
		braid_timer_take_sample(timer, braid_host_now_ns() - timer->timed_at_ns);
		timer->timed_at_ns = 0;
	}
}

uint64_t braid_timer_delay_ns(const struct braid_remote *remote)
{
	const struct braid_timer *timer = &remote->timer;
	uint64_t round_trip_ns = timer->round_trip_ns ? timer->round_trip_ns : FIRST_ROUND_TRIP_NS;
	uint64_t delay_ns = 2 * round_trip_ns + ACK_DELAY_NS;

	if (timer->backoff)
		delay_ns = braid_max(round_trip_ns + 4ULL * timer->deviation_ns, TIMEOUT_MIN_NS)
			   << (timer->backoff - 1);
	return braid_min(delay_ns,
			 braid_min(TIMEOUT_MAX_NS, remote->hub->settings->timeout_ns / 16));
}

void braid_timer_restart(struct braid_remote *remote)
{
	remote->timer.backoff = 0;
	remote->timer.stuck_since_ns = 0;
	/* A timer that is not running must be started by a tick, which also starts the timeout. */
	if (remote->timer.deadline_ns)
		remote->timer.deadline_ns = remote->hub->now_ns + braid_timer_delay_ns(remote);
}

static void give_up(struct braid_remote *remote, bool is_silent)
{
	const struct braid_hub *hub = remote->hub;
	char rails[BRAID_TEXT_SIZE] = "";

	for (unsigned i = 0; i < hub->rails->count; i++)
		if (remote->search.rails_tried >> i & 1)
			braid_append(rails, sizeof(rails), "%s%s", rails[0] ? ", " : "",
				     hub->rails->rails[i].name);
	braid_channel_fail(remote->channel, "%s for %.1f s (FI_BRAID_TIMEOUT); %s tried %s",
			   is_silent ? "did not answer"
				     : "answered but received no data (is an MTU too large?)",
			   (double)(hub->now_ns - remote->timer.progressed_at_ns) / BRAID_SECOND,
			   hub->self.host, rails);
}

static void probe(struct braid_lane *lane)
{
	struct braid_congestion *congestion = &lane->congestion;

	congestion->probe_serial = ++congestion->serial;
	congestion->is_probing = true;
	braid_timer_time(lane, congestion->serial);
	braid_remote_signal(lane->remote, &lane->path.route,
			    (struct braid_header){.kind = BRAID_PACKET_PROBE,
						  .flags = lane->index << BRAID_LANE_SHIFT,
						  .serial = congestion->serial},
			    (struct iovec){0});
}

static void expire(struct braid_remote *remote)
{
	struct braid_timer *timer = &remote->timer;
	uint64_t now_ns = remote->hub->now_ns;

	if (now_ns - timer->progressed_at_ns >= remote->hub->settings->timeout_ns) {
		give_up(remote, remote->search.is_urgent);
		return;
	}
	if (remote->search.is_urgent)
		timer->stuck_since_ns = 0;

	bool is_stuck = timer->stuck_since_ns && now_ns - timer->stuck_since_ns >= RC_STUCK_NS;
	braid_lanes_begin(remote);
	if (!remote->is_known && !remote->search.is_urgent)
		braid_search_send_hello(remote);
	timer->timed_at_ns = 0;
	braid_each_lane (lane, remote) {
		if (is_stuck && (lane == remote->primary || lane->congestion.rc_count))
			braid_promotion_drop(lane);
		if (braid_lane_is_live(lane) &&
		    (lane == remote->primary || lane->congestion.datagram_count))
			probe(lane);
	}
	timer->backoff += timer->backoff < BACKOFF_MAX;
	timer->deadline_ns = now_ns + braid_timer_delay_ns(remote);
}

bool braid_timer_tick(struct braid_remote *remote)
{
	struct braid_timer *timer = &remote->timer;

	if (!remote->out.oldest && !timer->wants_answer) {
		timer->deadline_ns = 0;
		return false;
	}
	/* Sending reads no clock: the first tick after it starts the timer. */
	if (timer->has_progressed || !timer->deadline_ns) {
		timer->has_progressed = false;
		timer->progressed_at_ns = timer->deadline_ns = remote->hub->now_ns;
		braid_timer_restart(remote);
	} else if (remote->hub->now_ns >= timer->deadline_ns) {
		expire(remote);
	}
	return true;
}
