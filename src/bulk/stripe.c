/* Cuts transfers into fragments, and gives each to the lane that would finish it first. */
#include "bulk/bulk.h"

#define FRAGMENT_SIZE_MIN (32 * BRAID_KIB)
/* A fragment that ends is the only sign that its connection works, however slow the lane becomes.
 */
#define FRAGMENT_SIZE_MAX (8 * BRAID_MIB)
/* The flows of one port gain nothing by sharing out what it moves in so short a time. */
#define FLOW_SHARE_NS (20.0 * BRAID_US)
#define FLOW_SHARE_MAX (256 * BRAID_KIB)
#define FRAGMENT_UNIT (4 * BRAID_KIB)
/*
 * Fragments take about equal time on every lane, so that a slow one is never far behind. Those
 * under way also outlast a program that tests only every few milliseconds.
 */
#define FRAGMENT_NS (2.0 * BRAID_MS)
#define FRAGMENTS_UNDER_WAY 4
/* So many transfers are enough to keep any lane busy. */
#define TRANSFERS_COUNTED 16
#define NOTHING_LOST SIZE_MAX

struct fragment {
	struct braid_rdma rdma;
	struct braid_transfer *transfer;
	struct braid_lane *lane;
	size_t offset;
};

void braid_bulk_common_init(struct braid_bulk_common *common, const struct braid_pinner *pinner,
			    const struct braid_rail_view *rails)
{
	*common = (struct braid_bulk_common){.pinner = pinner, .rails = rails};
	braid_pool_init(&common->fragment_pool, sizeof(struct fragment), 64 * BRAID_KIB);
}

void braid_bulk_common_destroy(struct braid_bulk_common *common)
{
	braid_pool_destroy(&common->fragment_pool);
}

void braid_bulk_init(struct braid_bulk *bulk, struct braid_bulk_common *common,
		     struct braid_paths *paths)
{
	*bulk = (struct braid_bulk){.paths = paths, .common = common};
	braid_list_init(&bulk->waiting);
}

static size_t unstarted(const struct braid_transfer *transfer)
{
	return transfer->length - transfer->striping.started;
}

static bool is_on_gpu(const struct braid_transfer *transfer)
{
	return unlikely(transfer->local->memory != BRAID_HOST_MEMORY);
}

/* A transfer is on the waiting list until all of it has started, or a fragment has failed. */
static void finish_if_settled(struct braid_transfer *transfer)
{
	const struct braid_striping *striping = &transfer->striping;

	if (striping->fragment_count || braid_list_is_linked(&striping->link))
		return;
	BRAID_ASSERT(striping->has_failed || !unstarted(transfer));
	braid_unpin(striping->pinning);
	transfer->finish(transfer, !striping->has_failed);
}

static void fail(struct braid_transfer *transfer)
{
	transfer->striping.has_failed = true;
	braid_list_remove(&transfer->striping.link);
}

/* Only once its other fragments have ended, so that no two reads ever write the same bytes. */
static void rewind_to_loss(struct braid_transfer *transfer)
{
	struct braid_striping *striping = &transfer->striping;

	striping->started = striping->first_lost;
	striping->first_lost = NOTHING_LOST;
	if (braid_paths_are_stopped(striping->bulk->paths))
		fail(transfer);
	else
		braid_list_append(&striping->bulk->waiting, &striping->link);
}

/*
 * A read whose connection is gone goes on from there by the others. A write must wait for the
 * fence, and a refusal may be a bad key; both fall back to frames.
 */
static void finish_fragment(struct braid_rdma *rdma, bool has_succeeded)
{
	struct fragment fragment = *container_of(rdma, struct fragment, rdma);
	struct braid_transfer *transfer = fragment.transfer;
	struct braid_striping *striping = &transfer->striping;
	struct braid_bulk *bulk = striping->bulk;

	braid_pool_put(&bulk->common->fragment_pool, rdma);
	striping->fragment_count--;
	if (has_succeeded) {
		braid_lane_note_rc_progress(fragment.lane);
		if (fragment.rdma.registration)
			braid_lane_note_moved(fragment.lane, fragment.rdma.local.iov_len);
	} else if (transfer->is_write || fragment.rdma.was_refused) {
		fail(transfer);
	} else {
		striping->first_lost = braid_min(striping->first_lost, fragment.offset);
		braid_list_remove(&striping->link);
	}
	if (striping->first_lost != NOTHING_LOST && !striping->fragment_count &&
	    !striping->has_failed)
		rewind_to_loss(transfer);
	finish_if_settled(transfer);
	if (braid_bulk_has_waiting(bulk))
		braid_task_make_ready(braid_paths_task(bulk->paths));
}

static const uint32_t *keys_for(const struct braid_lane *lane,
				const struct braid_transfer *transfer)
{
	return braid_exposure_keys(&transfer->exposure, braid_lane_peer_rail(lane));
}

static bool can_carry(const struct braid_lane *lane, const struct braid_transfer *transfer)
{
	return braid_lane_connection(lane) && braid_lane_may_take_bulk(lane) &&
	       keys_for(lane, transfer);
}

static size_t full_fragment_size(const struct braid_lane *lane)
{
	size_t size = (size_t)(braid_lane_bytes_per_ns(lane) * FRAGMENT_NS);

	return braid_min(braid_min(braid_max(size - size % FRAGMENT_UNIT, FRAGMENT_SIZE_MIN),
				   FRAGMENT_SIZE_MAX),
			 braid_lane_connection(lane)->rail->transfer_max);
}

static size_t load_of(const struct braid_lane *lane)
{
	return braid_lane_connection(lane)->rdma_bytes;
}

/* Flows keep their port busy between them, and deeper queues would only delay small frames. */
static bool has_room(const struct braid_lane *lane)
{
	unsigned count =
		braid_lane_has_sibling(lane) ? FRAGMENTS_UNDER_WAY / 2 : FRAGMENTS_UNDER_WAY;

	return load_of(lane) < count * full_fragment_size(lane);
}

static size_t bytes_waiting(const struct braid_bulk *bulk)
{
	size_t bytes = 0, count = 0;

	braid_list_each (struct braid_transfer, transfer, &bulk->waiting, striping.link) {
		bytes += unstarted(transfer);
		if (++count == TRANSFERS_COUNTED)
			break;
	}
	return bytes;
}

/* As a set of one. */
static unsigned nic_of(const struct braid_lane *lane)
{
	return 1U << braid_lane_connection(lane)->rail->nic->index;
}

/* If no NIC can reach the GPU, any will do to find that out. */
static BRAID_SLOW unsigned nics_near_gpu(const struct braid_bulk *bulk,
					 const struct braid_transfer *transfer)
{
	unsigned nics = 0;

	braid_each_lane (lane, bulk->paths)
		nics |= can_carry(lane, transfer) ? nic_of(lane) : 0;
	return braid_pinning_prefer(transfer->striping.pinning, nics) ?: nics;
}

/*
 * A lane takes no fragment that would end later than another lane would end its share of the work.
 */
static struct braid_lane *lane_for_fragment(const struct braid_bulk *bulk,
					    const struct braid_transfer *transfer, size_t *size)
{
	struct braid_bid bids[BRAID_LANE_MAX];
	size_t waiting = bytes_waiting(bulk);
	unsigned rails = braid_paths_rdma_rails(bulk->paths);
	double total_speed = 0;
	unsigned far_nics = is_on_gpu(transfer) ? ~nics_near_gpu(bulk, transfer) : 0;
	unsigned count = 0;

	braid_each_lane (lane, bulk->paths) {
		if (!can_carry(lane, transfer) || (far_nics && far_nics & nic_of(lane)))
			continue;
		bids[count++] = (struct braid_bid){lane, load_of(lane), 0, 0};
		total_speed += braid_lane_bytes_per_ns(lane);
	}

	size_t flow_share = rails & (rails - 1) ? 0 : (size_t)(total_speed * FLOW_SHARE_NS);
	size_t least = braid_max(braid_min(flow_share, FLOW_SHARE_MAX), FRAGMENT_SIZE_MIN);
	for (struct braid_bid *bid = bids; bid < bids + count; bid++) {
		double share = braid_lane_bytes_per_ns(bid->lane) / total_speed;
		size_t part = braid_round_up(
			braid_max(1 + (size_t)((double)transfer->length * share), least),
			FRAGMENT_UNIT);

		part = braid_min(braid_min(part, full_fragment_size(bid->lane)),
				 unstarted(transfer));
		bid->size = has_room(bid->lane) ? part : 0;
		bid->bound = bid->load + part + (size_t)((double)waiting * share);
	}

	const struct braid_bid *chosen = braid_pick_lane(bids, count);
	if (!chosen)
		return NULL;
	*size = chosen->size;
	return chosen->lane;
}

/* Describes the next bytes that are contiguous on both sides. False if they cannot be reached. */
static bool cut(struct fragment *fragment, size_t size)
{
	const struct braid_transfer *transfer = fragment->transfer;
	const struct braid_rc_connection *connection = braid_lane_connection(fragment->lane);
	const uint32_t *keys = keys_for(fragment->lane, transfer);
	const struct braid_span *span = transfer->exposure.spans;
	size_t in_span = fragment->offset;

	for (; in_span >= span->length; span++, keys++)
		in_span -= span->length;
	fragment->rdma = (struct braid_rdma){
		.local = braid_buffer_run(transfer->local, fragment->offset,
					  braid_min(span->length - in_span, size)),
		.address = span->address + in_span,
		.key = *keys,
		.is_write = transfer->is_write,
		.may_share_flush = transfer->length < BRAID_BULK_SIZE,
		.finish = finish_fragment};
	if (!transfer->striping.pinning)
		return !braid_rc_is_starved(connection);
	fragment->rdma.registration = braid_pinning_on(transfer->striping.pinning, fragment->offset,
						       connection->rail->nic);
	return fragment->rdma.registration;
}

static bool can_be_carried(const struct braid_bulk *bulk, const struct braid_transfer *transfer)
{
	braid_each_lane (lane, bulk->paths)
		if (can_carry(lane, transfer))
			return true;
	return false;
}

/* False if the connection has no room now. */
static bool post(struct braid_bulk *bulk, struct fragment *fragment)
{
	struct braid_rc_connection *connection = braid_lane_connection(fragment->lane);
	struct braid_striping *striping = &fragment->transfer->striping;

	if (fragment->rdma.registration && !connection->rdma_bytes)
		braid_lane_start_timing(fragment->lane);
	if (!braid_rc_start(connection, &fragment->rdma)) {
		braid_pool_put(&bulk->common->fragment_pool, fragment);
		braid_task_make_ready(braid_paths_task(bulk->paths));
		return false;
	}
	braid_network_use(braid_paths_network(bulk->paths), connection->route.carrier);
	braid_task_ask_for_ticks(braid_paths_task(bulk->paths));
	striping->fragment_count++;
	striping->started += fragment->rdma.local.iov_len;
	if (!unstarted(fragment->transfer))
		braid_list_remove(&striping->link);
	return true;
}

/* False if the transfer must wait for room or for a registration. */
static bool start_fragment(struct braid_bulk *bulk, struct braid_transfer *transfer)
{
	struct braid_lane *lane = braid_paths_primary(bulk->paths);
	bool is_possible = can_be_carried(bulk, transfer);
	size_t size = unstarted(transfer);

	/* The peer's end of a new connection may open first. */
	if (!is_possible && braid_paths_test_connection(bulk->paths)) {
		braid_task_make_ready(braid_paths_task(bulk->paths));
		return false;
	}
	if (is_possible && (transfer->length >= BRAID_BULK_SIZE || !can_carry(lane, transfer)))
		lane = lane_for_fragment(bulk, transfer, &size);
	if (is_possible && (!lane || !has_room(lane)))
		return false;
	if (is_possible && transfer->striping.pinning &&
	    !braid_pinning_cover(transfer->striping.pinning, nic_of(lane))) {
		braid_task_make_ready(braid_paths_task(bulk->paths));
		return false;
	}

	struct fragment *fragment =
		is_possible ? braid_pool_get(&bulk->common->fragment_pool) : NULL;
	if (fragment)
		*fragment = (struct fragment){
			.transfer = transfer, .lane = lane, .offset = transfer->striping.started};
	if (fragment && cut(fragment, braid_min(size, full_fragment_size(lane))))
		return post(bulk, fragment);
	free(fragment);
	fail(transfer);
	finish_if_settled(transfer);
	return true;
}

void braid_bulk_advance(struct braid_bulk *bulk)
{
	struct braid_transfer *transfer;

	while ((transfer =
			braid_list_first(&bulk->waiting, struct braid_transfer, striping.link)) &&
	       start_fragment(bulk, transfer))
		;
	/* The application may compute now, and the progress thread must then post the rest. */
	if (transfer)
		braid_ask_for_promptness(bulk->common->pinner->attention);
}

void braid_bulk_abandon(struct braid_bulk *bulk)
{
	struct braid_transfer *transfer;

	while ((transfer = braid_list_pop(&bulk->waiting, struct braid_transfer, striping.link))) {
		fail(transfer);
		finish_if_settled(transfer);
	}
}

/* Where registering under the lock delays nobody, each NIC waits until it gets a fragment. */
static unsigned nics_to_prepare(const struct braid_bulk *bulk,
				const struct braid_transfer *transfer)
{
	const struct braid_lane *primary = braid_paths_primary(bulk->paths);

	if (!bulk->common->pinner->attention->is_shared)
		return 0;
	return transfer->length < BRAID_BULK_SIZE && can_carry(primary, transfer)
		       ? nic_of(primary)
		       : braid_bulk_nics(bulk);
}

void braid_bulk_start(struct braid_bulk *bulk, struct braid_transfer *transfer)
{
	struct braid_striping *striping = &transfer->striping;

	*striping = (struct braid_striping){
		.bulk = bulk, .started = transfer->start, .first_lost = NOTHING_LOST};
	/* Copying a short transfer through a bounce buffer costs less than registering it. */
	if ((transfer->length > BRAID_PACKET_MAX || is_on_gpu(transfer)) &&
	    !(striping->pinning = braid_pin(bulk->common->pinner, transfer->local, transfer->length,
					    transfer->is_write ? 0 : IBV_ACCESS_LOCAL_WRITE,
					    nics_to_prepare(bulk, transfer)))) {
		transfer->finish(transfer, false);
		return;
	}
	braid_paths_note_size(bulk->paths, transfer->length);
	braid_list_append(&bulk->waiting, &striping->link);
	braid_bulk_advance(bulk);
}
