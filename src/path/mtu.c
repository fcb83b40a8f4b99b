/*
 * Finds a lane's path MTU by padded pings, with no help from ICMP. A lane starts at the smaller of
 * its ports' MTUs. That is checked when a large frame is lost, and before a connection is offered.
 *
 * Each try ends with a ping that has no padding. Its answer shows that the larger ones were lost
 * for their size, or by chance; so several tries are made, and a low result is checked again and
 * again.
 *
 * Padded pings obey no congestion window, and could keep a slow link's queue full by themselves. So
 * no more leave until the path has answered; meanwhile only bare pings ask.
 */
#include "path/internal.h"

#define TRIES_TO_CONCLUDE 4
/* The peer is silent, which is the search's business. */
#define TRIES_TO_ABANDON 12
#define TRY_GAP_MIN_NS BRAID_MS
/* Doubles each time that a low MTU is confirmed. */
#define CHECK_GAP_NS (100 * BRAID_MS)
#define DOUBLINGS_MAX 7
#define CONFIRMATIONS_TO_TELL 3

/* Jumbo frames, IPoIB, Ethernet, and Ethernet less the usual tunnels. */
static const uint16_t ip_mtus[] = {8192, 4096, 4000, 2044, 1500, 1450, 1400, 1280, 1024, 576};

static unsigned ceiling_of(const struct braid_lane *lane)
{
	const struct braid_locator *remote =
		braid_record_locator(lane->paths->record, lane->path.way.peer_rail);

	return braid_min(lane->path.route.carrier->locator.mtu, remote->mtu);
}

/* The next size to try below this one, or 0. */
static unsigned rung_below(const struct braid_lane *lane, unsigned size)
{
	const struct braid_rail *rail = braid_way_rail(lane->paths, lane->path.way);
	unsigned overhead = braid_udp_overhead(&rail->locator.ip);

	if (rail->nic)
		return size > BRAID_MTU_MIN ? size / 2 : 0;
	for (size_t i = 0; i < BRAID_COUNT(ip_mtus); i++)
		if (ip_mtus[i] - overhead < size)
			return ip_mtus[i] - overhead;
	return 0;
}

static bool has_other_mtu(const struct braid_lane *lane)
{
	const struct braid_rc_connection *connection = lane->rc.connection;

	return connection && connection->offer.mtu != lane->path.route.mtu;
}

/* A connection keeps the MTU that it was made with. */
static void set(struct braid_lane *lane, unsigned mtu)
{
	if (lane->path.route.mtu == mtu)
		return;
	lane->path.route.mtu = mtu;
	if (has_other_mtu(lane))
		braid_promotion_replace(lane);
	braid_task_make_ready(&lane->paths->task);
}

void braid_mtu_follow_ports(struct braid_lane *lane)
{
	struct braid_paths *paths = lane->paths;
	unsigned ceiling = ceiling_of(lane);

	if (!lane->mtu.confirmations || ceiling <= lane->path.route.mtu) {
		lane->mtu.is_known &= ceiling <= lane->path.route.mtu;
		lane->mtu.confirmations = 0;
		set(lane, ceiling);
	}
	if (lane->mtu.target > ceiling)
		lane->mtu.target = ceiling;
	if (lane->state == BRAID_LANE_PROVEN && paths->record->is_whole &&
	    ceiling < lane->path.route.carrier->locator.mtu)
		braid_network_report_mtu(paths->network, lane->path.way.rail, paths->record,
					 ceiling, "the port there has no more");
}

static void start(struct braid_lane *lane, unsigned target)
{
	struct braid_mtu_check *check = &lane->mtu;

	check->target = target;
	check->largest = check->tries = check->answers = 0;
	check->due_ns = 0;
	check->awaits_answer = false;
	braid_task_ask_for_ticks(&lane->paths->task);
}

void braid_mtu_doubt(struct braid_lane *lane)
{
	if (braid_lane_is_live(lane) && !lane->mtu.target &&
	    lane->paths->local->now_ns >= lane->mtu.checked_at_ns + CHECK_GAP_NS)
		start(lane, lane->path.route.mtu);
}

static void finish(struct braid_lane *lane)
{
	struct braid_mtu_check *check = &lane->mtu;

	check->target = 0;
	check->checked_at_ns = lane->paths->local->now_ns;
	check->due_ns = check->checked_at_ns +
			(CHECK_GAP_NS / 2 << braid_min(check->confirmations, DOUBLINGS_MAX));
}

static void conclude(struct braid_lane *lane)
{
	struct braid_mtu_check *check = &lane->mtu;
	struct braid_paths *paths = lane->paths;
	unsigned mtu = braid_max(check->largest, BRAID_MTU_MIN);

	if (mtu == ceiling_of(lane))
		check->confirmations = 0;
	else if (mtu != lane->path.route.mtu || !check->confirmations)
		check->confirmations = 1;
	else if (check->target > mtu)
		check->confirmations += check->confirmations < UINT8_MAX;
	check->is_known = true;
	finish(lane);
	set(lane, mtu);
	if (check->confirmations >= CONFIRMATIONS_TO_TELL)
		braid_network_report_mtu(paths->network, lane->path.way.rail, paths->record, mtu,
					 "a switch or a router drops larger packets");
}

/* Of the pings that follow an unanswered try. Their answers say nothing about its sizes. */
static uint16_t reminder_serial(const struct braid_mtu_check *check)
{
	return (check->serial + 1) % BRAID_RACE_PING;
}

void braid_mtu_take_pong(struct braid_lane *lane, uint16_t serial, size_t size)
{
	struct braid_mtu_check *check = &lane->mtu;

	if (!check->target || size > check->target)
		return;
	check->largest = braid_max(check->largest, size);
	if (size == sizeof(struct braid_header) && serial == check->serial)
		check->answers++;
	if (size == sizeof(struct braid_header) &&
	    (serial == check->serial || serial == reminder_serial(check)))
		check->awaits_answer = false;
	if (size == check->target || check->answers == TRIES_TO_CONCLUDE)
		conclude(lane);
}

static void ping(struct braid_lane *lane, uint16_t serial, size_t size)
{
	lane->paths->upcalls->send_ping(lane->paths, &lane->path.route, BRAID_PACKET_PING, serial,
					size);
}

/* Most checks find nothing wrong, so the first try has only the size in question. */
static void try_sizes(struct braid_lane *lane)
{
	struct braid_mtu_check *check = &lane->mtu;

	check->serial = (reminder_serial(check) + 1) % BRAID_RACE_PING;
	check->awaits_answer = true;
	for (unsigned size = check->target; size > check->largest;
	     size = check->tries ? rung_below(lane, size) : 0)
		ping(lane, check->serial, size);
	ping(lane, check->serial, sizeof(struct braid_header));
}

static void try_again(struct braid_lane *lane)
{
	struct braid_mtu_check *check = &lane->mtu;
	uint64_t gap_ns = braid_max(2 * braid_lane_round_trip_ns(lane), TRY_GAP_MIN_NS);

	if (check->awaits_answer)
		ping(lane, reminder_serial(check), sizeof(struct braid_header));
	else
		try_sizes(lane);
	check->due_ns =
		lane->paths->local->now_ns + (gap_ns << (check->tries++ - check->answers) / 2);
}

bool braid_mtu_tick(struct braid_lane *lane)
{
	struct braid_mtu_check *check = &lane->mtu;

	if (!braid_lane_is_live(lane) || (!check->target && !check->confirmations))
		return false;
	if (lane->paths->local->now_ns < check->due_ns)
		return check->target || check->confirmations < CONFIRMATIONS_TO_TELL;
	if (!check->target)
		start(lane, ceiling_of(lane));
	if (check->tries < TRIES_TO_ABANDON) {
		try_again(lane);
		return true;
	}
	finish(lane);
	return false;
}
