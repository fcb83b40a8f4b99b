/* Cuts transfers into fragments, and gives each to the lane that would finish it first. */
#include <math.h>

#include "channel/remote.h"

#define BULK_SIZE (64 * BRAID_KIB)
#define FRAGMENT_SIZE_MIN (32 * BRAID_KIB)
#define FRAGMENT_SIZE_MAX BRAID_MIB
/* Fragments take about equal time on every lane, so that a slow one is never far behind. */
#define FRAGMENT_NS (2.0 * BRAID_MS)
#define FRAGMENTS_UNDER_WAY 4

struct fragment {
	struct braid_rdma rdma;
	struct braid_transfer *transfer;
	struct braid_lane *lane;
	size_t offset;
};

void braid_stripe_note_size(struct braid_remote *remote, size_t size)
{
	if (remote->moves_bulk || size < BULK_SIZE)
		return;
	remote->moves_bulk = true;
	braid_search_review(remote);
}

void braid_stripe_open_pool(struct braid_hub *hub)
{
	braid_pool_init(&hub->fragment_pool, sizeof(struct fragment), 64 * BRAID_KIB);
}

/* A transfer is on its remote's list until all of it has started, or it has failed. */
static void finish_if_settled(struct braid_transfer *transfer)
{
	if (transfer->fragment_count || braid_list_is_linked(&transfer->link))
		return;
	braid_unpin(transfer->pinning);
	transfer->finish(transfer, !transfer->has_failed);
}

static void fail(struct braid_transfer *transfer)
{
	transfer->has_failed = true;
	braid_list_remove(&transfer->link);
}

/*
 * A read whose rail has died goes on from there by the others. A write must wait for the fence,
 * and a failure on a live rail may be a bad key; both fall back to frames.
 */
static void finish_fragment(struct braid_rdma *rdma, bool has_succeeded)
{
	struct fragment fragment = *container_of(rdma, struct fragment, rdma);
	struct braid_transfer *transfer = fragment.transfer;
	struct braid_remote *remote = transfer->owner;

	braid_pool_put(&remote->hub->fragment_pool, rdma);
	transfer->fragment_count--;
	if (has_succeeded) {
		fragment.lane->health.has_progressed = true;
		if (fragment.rdma.registration)
			braid_pace_note_moved(&fragment.lane->pace, fragment.rdma.local.iov_len,
					      braid_host_now_ns());
	} else if (transfer->is_write || transfer->has_failed ||
		   braid_lane_is_live(fragment.lane) || braid_channel_has_ended(remote->channel)) {
		fail(transfer);
	} else {
		transfer->started = braid_min(transfer->started, fragment.offset);
		braid_list_enlist(&remote->transfers, &transfer->link);
	}
	finish_if_settled(transfer);
	if (!braid_list_is_empty(&remote->transfers))
		braid_remote_make_ready(remote);
}

static bool can_carry(const struct braid_lane *lane, const struct braid_transfer *transfer)
{
	return lane->rc.is_open &&
	       braid_exposure_keys(&transfer->exposure, lane->path.pair.peer_rail);
}

static size_t full_fragment_size(const struct braid_lane *lane)
{
	size_t size = (size_t)(braid_lane_bytes_per_ns(lane) * FRAGMENT_NS);

	return braid_min(braid_max(size, FRAGMENT_SIZE_MIN),
			 braid_min(FRAGMENT_SIZE_MAX, lane->rc.connection->rail->transfer_max));
}

static bool has_room(const struct braid_lane *lane)
{
	return lane->rc.connection->rdma_bytes < FRAGMENTS_UNDER_WAY * full_fragment_size(lane);
}

/* Counts only the first transfers, which are enough to keep any lane busy. */
static size_t bytes_waiting(const struct braid_remote *remote)
{
	size_t bytes = 0, count = 0;

	braid_list_each (struct braid_transfer, transfer, &remote->transfers, link) {
		bytes += transfer->length - transfer->started;
		if (++count == 16)
			break;
	}
	return bytes;
}

/* A lane takes no fragment that would end later than another lane could do all the work alone. */
static struct braid_lane *lane_for_fragment(const struct braid_transfer *transfer, size_t *size)
{
	struct braid_remote *remote = transfer->owner;
	double waiting = (double)bytes_waiting(remote), total_speed = 0, end_ns = INFINITY;
	struct braid_lane *chosen = NULL;

	braid_each_lane (lane, remote) {
		if (!can_carry(lane, transfer))
			continue;

		double alone_ns = ((double)lane->rc.connection->rdma_bytes + waiting) /
				  braid_lane_bytes_per_ns(lane);
		total_speed += braid_lane_bytes_per_ns(lane);
		end_ns = alone_ns < end_ns ? alone_ns : end_ns;
	}
	braid_each_lane (lane, remote) {
		if (!can_carry(lane, transfer) || !has_room(lane))
			continue;

		size_t load = lane->rc.connection->rdma_bytes;
		size_t share = 1 + (size_t)((double)transfer->length *
					    braid_lane_bytes_per_ns(lane) / total_speed);
		size_t its_size = braid_min(
			braid_min(braid_max(share, FRAGMENT_SIZE_MIN), full_fragment_size(lane)),
			transfer->length - transfer->started);
		double its_end_ns = (double)(load + its_size) / braid_lane_bytes_per_ns(lane);

		if (braid_lane_is_due_for_trial(lane, load, its_end_ns))
			its_end_ns = 0;
		if (its_end_ns <= end_ns) {
			end_ns = its_end_ns;
			chosen = lane;
			*size = its_size;
		}
	}
	return chosen;
}

/* Describes the next bytes that are contiguous on both sides. False if they cannot be reached. */
static bool cut(struct fragment *fragment, size_t size)
{
	const struct braid_transfer *transfer = fragment->transfer;
	const struct braid_rc_connection *connection = fragment->lane->rc.connection;
	const uint32_t *keys =
		braid_exposure_keys(&transfer->exposure, fragment->lane->path.pair.peer_rail);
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
		.finish = finish_fragment};
	if (!transfer->pinning)
		return !braid_rc_is_starved(connection);
	fragment->rdma.registration =
		braid_pinning_on(transfer->pinning, fragment->offset, connection->rail->nic);
	return fragment->rdma.registration;
}

static bool can_be_carried(const struct braid_transfer *transfer)
{
	braid_each_lane (lane, transfer->owner)
		if (can_carry(lane, transfer))
			return true;
	return false;
}

/* False if the transfer must wait for room. */
static bool start_fragment(struct braid_remote *remote, struct braid_transfer *transfer)
{
	struct braid_lane *lane = remote->primary;
	size_t size = transfer->length - transfer->started;
	bool is_possible = can_be_carried(transfer);

	if (is_possible && (transfer->length >= BULK_SIZE || !can_carry(lane, transfer)))
		lane = lane_for_fragment(transfer, &size);
	if (is_possible && (!lane || !has_room(lane)))
		return false;

	struct fragment *fragment =
		is_possible ? braid_pool_get(&remote->hub->fragment_pool) : NULL;
	if (fragment)
		*fragment = (struct fragment){
			.transfer = transfer, .lane = lane, .offset = transfer->started};
	if (!fragment || !cut(fragment, braid_min(size, full_fragment_size(lane)))) {
		free(fragment);
		fail(transfer);
		finish_if_settled(transfer);
		return true;
	}
	if (fragment->rdma.registration && !lane->rc.connection->rdma_bytes)
		lane->pace.since_ns = braid_host_now_ns();
	if (!braid_rc_start(lane->rc.connection, &fragment->rdma)) {
		braid_pool_put(&remote->hub->fragment_pool, fragment);
		braid_remote_make_ready(remote);
		return false;
	}
	braid_hub_use(remote->hub, lane->rc.connection->route.carrier);
	braid_channel_activate(remote->channel);
	transfer->fragment_count++;
	transfer->started += fragment->rdma.local.iov_len;
	if (transfer->started == transfer->length)
		braid_list_remove(&transfer->link);
	return true;
}

void braid_stripe_advance(struct braid_remote *remote)
{
	struct braid_transfer *transfer;

	while ((transfer = braid_list_first(&remote->transfers, struct braid_transfer, link)) &&
	       start_fragment(remote, transfer))
		;
}

void braid_stripe_abandon(struct braid_remote *remote)
{
	struct braid_transfer *transfer;

	while ((transfer = braid_list_pop(&remote->transfers, struct braid_transfer, link))) {
		fail(transfer);
		finish_if_settled(transfer);
	}
}

void braid_stripe_start(struct braid_remote *remote, struct braid_transfer *transfer)
{
	transfer->owner = remote;
	transfer->started = transfer->fragment_count = 0;
	transfer->has_failed = false;
	transfer->pinning = NULL;
	/* Copying a short transfer through a bounce buffer costs less than registering it. */
	if (transfer->length > BRAID_PACKET_MAX &&
	    !(transfer->pinning = braid_pin(remote->hub->cache, transfer->local, transfer->length,
					    transfer->is_write ? 0 : IBV_ACCESS_LOCAL_WRITE))) {
		transfer->finish(transfer, false);
		return;
	}
	braid_stripe_note_size(remote, transfer->length);
	braid_list_append(&remote->transfers, &transfer->link);
	braid_stripe_advance(remote);
}
