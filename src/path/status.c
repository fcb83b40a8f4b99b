/*
 * How a peer's lanes stand, for braid-info. RC hides its losses and an idle lane shows none, so a
 * rail is *sounded*: numbered pings go to one peer. Only a gap before the last answer counts as a
 * loss, so a peer that is slow to poll adds none.
 */
#include "base/log.h"
#include "path/internal.h"

#define PINGS_MAX UINT8_MAX
/* Unanswered at any time, so that they overflow no queue. */
#define PINGS_UNDER_WAY 16
#define ROUND_SHIFT 8

static bool is_on(const struct braid_lane *lane, unsigned rail)
{
	return lane->state == BRAID_LANE_PROVEN && lane->path.way.rail == rail;
}

uint32_t braid_paths_working_rails(const struct braid_paths *paths)
{
	uint32_t rails = 0;

	braid_each_lane (lane, paths)
		rails |= lane->state == BRAID_LANE_PROVEN ? 1U << lane->path.way.rail : 0;
	return rails;
}

uint64_t braid_paths_round_trip_on(const struct braid_paths *paths, const struct braid_rail *rail)
{
	braid_each_lane (lane, paths)
		if (lane->state == BRAID_LANE_PROVEN && lane->health.round_trip_ns &&
		    braid_rails_share_port(&paths->local->rails->rails[lane->path.way.rail], rail))
			return lane->health.round_trip_ns;
	return 0;
}

static uint16_t serial_of(const struct braid_sounding *sounding, uint8_t number)
{
	return BRAID_RACE_PING | sounding->round << ROUND_SHIFT | number;
}

void braid_paths_sound(struct braid_paths *paths, unsigned rail)
{
	struct braid_sounding *sounding = &braid_network_record_of(paths->network, rail)->sounding;

	braid_each_lane (lane, paths) {
		if (!is_on(lane, rail))
			continue;
		while (sounding->sent < PINGS_MAX &&
		       sounding->sent - sounding->due < PINGS_UNDER_WAY &&
		       paths->upcalls->send_ping(paths, &lane->path.route, BRAID_PACKET_PING,
						 serial_of(sounding, sounding->sent + 1),
						 BRAID_SOUNDING_SIZE))
			sounding->sent++;
		return;
	}
}

void braid_sounding_take_pong(struct braid_lane *lane, uint16_t serial)
{
	struct braid_sounding *sounding =
		&braid_network_record_of(lane->paths->network, lane->path.way.rail)->sounding;
	uint8_t number = serial;

	if (serial != serial_of(sounding, number) || number > sounding->sent)
		return;
	sounding->due = braid_max(sounding->due, number);
	sounding->answered += sounding->answered < sounding->due;
}

void braid_paths_note_lanes(const struct braid_paths *paths, bool only_faults,
			    struct braid_note note, struct braid_account *account)
{
	braid_each_lane (lane, paths) {
		struct braid_note own = note;
		bool is_live = braid_lane_is_live(lane);

		if (lane->path.way.rail == BRAID_NO_RAIL ||
		    (!is_live && braid_lanes_on_pair(lane->paths, lane->path.way)) ||
		    (only_faults && lane->state != BRAID_LANE_DOWN))
			continue;
		braid_append(own.lane.rail, sizeof(own.lane.rail), "%s",
			     paths->local->rails->rails[lane->path.way.rail].name);
		if (is_live)
			braid_append(own.lane.link, sizeof(own.lane.link), "%s",
				     braid_lane_connection(lane)
					     ? "rc"
					     : lane->path.route.carrier->ops->link);
		own.lane.is_down = lane->state == BRAID_LANE_DOWN;
		own.lane.flow = lane->path.way.flow;
		own.lane.unacked = lane->congestion.datagram_count + lane->congestion.rc_count;
		braid_account_add(account, own);
	}
}
