/* The life of a peer's sequence space, and what the events of its paths mean for it. */
#include "base/log.h"
#include "reliable/internal.h"

static struct braid_reliable *owner_of(const struct braid_paths *paths)
{
	return container_of(paths, struct braid_reliable, paths);
}

static bool send_hello(struct braid_paths *paths, struct braid_route *route,
		       enum braid_packet_kind kind, uint16_t round)
{
	struct braid_header header = {
		.kind = kind,
		.serial = round,
		.sequence = braid_network_backlogged_rails(braid_paths_network(paths))};

	return braid_transmit_signal(owner_of(paths), route, header,
				     owner_of(paths)->common->local->encoded_self);
}

static bool send_ping(struct braid_paths *paths, struct braid_route *route,
		      enum braid_packet_kind kind, uint16_t serial, size_t size)
{
	static char padding[BRAID_FRAME_MAX];

	return braid_transmit_signal(owner_of(paths), route,
				     (struct braid_header){.kind = kind, .serial = serial},
				     (struct iovec){padding, size - sizeof(struct braid_header)});
}

static bool send_control(struct braid_paths *paths, const struct braid_control *control)
{
	return braid_outbound_queue_control(owner_of(paths), control);
}

static void follow_lane(struct braid_paths *paths, struct braid_lane *lane)
{
	braid_loss_follow_lane(owner_of(paths), lane);
	braid_timer_restart(owner_of(paths));
}

static void take_answer(struct braid_paths *paths, uint64_t round_trip_ns)
{
	if (round_trip_ns)
		braid_timer_take_sample(&owner_of(paths)->timer, round_trip_ns);
	braid_timer_note_answer(owner_of(paths));
}

static uint32_t count_arrivals(const struct braid_paths *paths)
{
	return owner_of(paths)->in.expected;
}

static void ask_for_record(struct braid_paths *paths)
{
	owner_of(paths)->common->upcalls.wants_record(owner_of(paths)->owner);
}

static void give_up(struct braid_paths *paths, const char *reason)
{
	owner_of(paths)->common->upcalls.give_up(owner_of(paths)->owner, reason);
}

void braid_reliable_init(struct braid_reliable *reliable, const struct braid_reliable_setup *setup)
{
	static const struct braid_paths_upcalls upcalls = {.send_hello = send_hello,
							   .send_ping = send_ping,
							   .send_control = send_control,
							   .rerouted = follow_lane,
							   .answered = take_answer,
							   .count_arrivals = count_arrivals,
							   .wants_record = ask_for_record,
							   .give_up = give_up};

	reliable->common = setup->common;
	reliable->owner = setup->owner;
	reliable->own_id = setup->own_id;
	reliable->peer_id = setup->masked_peer_id;
	/* Each direction starts at its sender's id, so no handshake need come before data. */
	reliable->in.expected = reliable->in.first = (uint32_t)setup->peer_id;
	braid_outbound_init(reliable);
	braid_paths_init(&reliable->paths, &setup->paths, &upcalls);
	braid_paths_count_frames_from(&reliable->paths, reliable->out.sent);
}

void braid_reliable_stop(struct braid_reliable *reliable, bool has_given_up)
{
	reliable->has_given_up = has_given_up;
	braid_paths_stop(&reliable->paths);
}

bool braid_reliable_discard(struct braid_reliable *reliable)
{
	reliable->fins_left = 0;
	braid_reorder_discard(&reliable->in);
	return braid_outbound_discard(reliable);
}

void braid_reliable_destroy(struct braid_reliable *reliable)
{
	braid_reliable_discard(reliable);
	braid_paths_destroy(&reliable->paths);
}

bool braid_reliable_is_idle(const struct braid_reliable *reliable)
{
	return !reliable->out.oldest && !reliable->in.early && !reliable->in.owed_count &&
	       braid_paths_are_idle(&reliable->paths);
}

struct braid_reliable_snapshot braid_reliable_save(const struct braid_reliable *reliable)
{
	return (struct braid_reliable_snapshot){.next_sequence = reliable->out.queued,
						.expected = reliable->in.expected,
						.round_trip_ns = reliable->timer.round_trip_ns,
						.paths = braid_paths_save(&reliable->paths)};
}

void braid_reliable_restore(struct braid_reliable *reliable,
			    const struct braid_reliable_snapshot *snapshot)
{
	reliable->out.acked = reliable->out.sent = reliable->out.queued = snapshot->next_sequence;
	reliable->in.expected = reliable->in.first = snapshot->expected;
	reliable->timer.round_trip_ns = snapshot->round_trip_ns;
	reliable->timer.deviation_ns = snapshot->round_trip_ns / 2;
	braid_paths_restore(&reliable->paths, &snapshot->paths);
	braid_paths_count_frames_from(&reliable->paths, reliable->out.sent);
}

/* After a second hello, a reply could be to either one, so only the first is timed. */
bool braid_reliable_send_hello(struct braid_reliable *reliable)
{
	return braid_paths_send_hello(&reliable->paths, !reliable->timer.deadline_ns);
}

void braid_reliable_introduce(struct braid_reliable *reliable)
{
	if (!braid_paths_are_known(&reliable->paths))
		braid_reliable_send_hello(reliable);
}

void braid_reliable_check_on_peer(struct braid_reliable *reliable)
{
	reliable->timer.wants_answer = true;
	braid_reliable_ask_for_ticks(reliable);
}

void braid_reliable_serve(struct braid_reliable *reliable)
{
	if (reliable->in.wants_ack_now)
		braid_inbound_send_ack(reliable);
	braid_reliable_transmit(reliable);
}

bool braid_reliable_tick(struct braid_reliable *reliable)
{
	if (braid_paths_are_stopped(&reliable->paths))
		return braid_fin_tick(reliable);

	bool is_running = braid_inbound_tick(reliable);
	if (reliable->common->local->is_leaving)
		return braid_fin_tick(reliable) || is_running;
	is_running |= braid_paths_tick(&reliable->paths, reliable->out.sent,
				       reliable->out.oldest || reliable->timer.wants_answer);
	return braid_timer_tick(reliable) || is_running;
}

uint64_t braid_reliable_silence_ns(const struct braid_reliable *reliable)
{
	const struct braid_timer *timer = &reliable->timer;

	return timer->deadline_ns && !timer->has_progressed
		       ? braid_reliable_now_ns(reliable) - timer->progressed_at_ns
		       : 0;
}
