/*
 * Sends and RDMA reads on RC connections. A queue pair completes its requests in order, so one
 * completion releases every earlier slot, and reads finish in the order of the list of pulls.
 */
#include "base/log.h"
#include "link/rc.h"

#define READ_SIZE_MAX BRAID_MIB
#define READS_POSTED_MAX 8

static struct braid_rc_slot *slot_of(struct braid_rc_connection *connection, uint32_t number)
{
	return &connection->slots[number % BRAID_RC_SEND_DEPTH];
}

static uint32_t free_slots(const struct braid_rc_connection *connection)
{
	return braid_rc_of(connection)->send_depth - (connection->posted - connection->completed);
}

/* Gives a request the next slot. `is_awaited` if it holds something that others may need. */
static void occupy_slot(struct braid_rc_connection *connection, struct ibv_send_wr *request,
			struct braid_rc_slot slot, bool is_awaited)
{
	*slot_of(connection, connection->posted++) = slot;
	request->wr_id = (uint64_t)connection->serial << 32 | connection->posted;
	if (is_awaited || ++connection->unsignalled == BRAID_SIGNAL_INTERVAL ||
	    !free_slots(connection)) {
		request->send_flags |= IBV_SEND_SIGNALED;
		connection->unsignalled = 0;
	}
}

static void post(struct braid_rc_connection *connection, struct ibv_send_wr *requests,
		 unsigned count)
{
	/* There was room, so a refusal means a dead queue pair. braid_rc_tend reports it. */
	if (unlikely(braid_post_sends(connection->qp, requests, count) < count))
		connection->events.has_failed = true;
}

unsigned braid_rc_send(struct braid_route *route, const struct braid_packet *packets,
		       unsigned count)
{
	struct braid_rc_connection *connection =
		container_of(route, struct braid_rc_connection, route);
	struct braid_rc *rc = braid_rc_of(connection);
	struct ibv_send_wr requests[BRAID_BATCH_MAX];
	struct ibv_sge entries[BRAID_BATCH_MAX];
	uint32_t held_before = connection->bounces_held;
	unsigned taken = 0;

	count = unlikely(connection->events.has_failed) ? 0
							: braid_min(count, free_slots(connection));
	for (; taken < count; taken++) {
		struct braid_rc_slot slot = {0};
		char *bounce = NULL;

		if (!braid_fits_inline(&packets[taken], connection->inline_max)) {
			/* No connection takes more than it leaves, in case its peer has stalled. */
			if (connection->bounces_held >= rc->spare_count)
				break;
			slot.bounce = rc->spare_bounces[--rc->spare_count] + 1;
			bounce = braid_slab_buffer(&rc->bounce, slot.bounce - 1);
			connection->bounces_held++;
		}
		braid_prepare_send(&requests[taken], &entries[taken], &packets[taken], bounce,
				   rc->bounce.key);
		occupy_slot(connection, &requests[taken], slot, false);
	}
	if (taken && connection->bounces_held != held_before) {
		requests[taken - 1].send_flags |= IBV_SEND_SIGNALED;
		connection->unsignalled = 0;
	}
	post(connection, requests, taken);
	return taken;
}

static void post_read(struct braid_rc_connection *connection, struct braid_pull *pull)
{
	const struct braid_span *span = pull->source.spans;
	const struct braid_region *region = pull->pinning->regions;
	size_t in_span = pull->posted, in_region = pull->posted;

	for (; in_span >= span->length; span++)
		in_span -= span->length;
	for (; in_region >= region->range.iov_len; region++)
		in_region -= region->range.iov_len;

	uint32_t size =
		braid_min(braid_min(span->length - in_span, region->range.iov_len - in_region),
			  braid_min(READ_SIZE_MAX, connection->rail->transfer_max));
	struct ibv_sge entry = {(uintptr_t)region->range.iov_base + in_region, size,
				region->registrations[connection->rail->nic->index]->lkey};
	struct ibv_send_wr request = {.sg_list = &entry,
				      .num_sge = 1,
				      .opcode = IBV_WR_RDMA_READ,
				      .wr.rdma = {span->address + in_span, span->key}};

	occupy_slot(connection, &request, (struct braid_rc_slot){.read_size = size}, true);
	connection->reads_posted++;
	pull->posted += size;
	post(connection, &request, 1);
}

/* A full send queue always holds a signalled request, whose completion brings us back here. */
static void post_reads(struct braid_rc_connection *connection)
{
	braid_list_each (struct braid_pull, pull, &connection->pulls, link) {
		while (pull->posted < pull->length) {
			if (connection->reads_posted == READS_POSTED_MAX ||
			    !free_slots(connection) || connection->events.has_failed)
				return;
			post_read(connection, pull);
		}
	}
}

int braid_rc_pull(struct braid_rc_connection *connection, struct braid_pull *pull)
{
	pull->pinning = braid_pin(pull->target, pull->length, IBV_ACCESS_LOCAL_WRITE,
				  connection->rail->nic);
	if (!pull->pinning)
		return -FI_ENOMEM;
	pull->posted = pull->completed = 0;
	braid_list_append(&connection->pulls, &pull->link);
	post_reads(connection);
	return 0;
}

static void finish_first_pull(struct braid_rc_connection *connection, bool has_succeeded)
{
	struct braid_pull *pull =
		braid_list_entry(braid_list_shift(&connection->pulls), struct braid_pull, link);

	braid_unpin(pull->pinning);
	pull->finish(pull, has_succeeded);
}

static void count_read(struct braid_rc_connection *connection, uint32_t size)
{
	struct braid_pull *pull = braid_list_entry(connection->pulls.next, struct braid_pull, link);

	braid_rc_of(connection)->carrier.stats.read_bytes += size;
	connection->reads_posted--;
	pull->completed += size;
	if (pull->completed == pull->length)
		finish_first_pull(connection, true);
}

static void release_slots(struct braid_rc_connection *connection, uint32_t until,
			  bool have_succeeded)
{
	struct braid_rc *rc = braid_rc_of(connection);

	while (connection->completed != until) {
		struct braid_rc_slot slot = *slot_of(connection, connection->completed++);

		if (slot.bounce) {
			rc->spare_bounces[rc->spare_count++] = slot.bounce - 1;
			connection->bounces_held--;
		} else if (slot.read_size && have_succeeded) {
			count_read(connection, slot.read_size);
		}
	}
}

void braid_rc_abandon_transfers(struct braid_rc_connection *connection)
{
	release_slots(connection, connection->posted, false);
	while (!braid_list_is_empty(&connection->pulls))
		finish_first_pull(connection, false);
}

static void complete_request(struct braid_rc *rc, const struct ibv_wc *completion)
{
	struct braid_rc_connection *connection =
		braid_map_get(&rc->by_serial, completion->wr_id >> 32);

	if (unlikely(!connection))
		return;
	if (likely(completion->status == IBV_WC_SUCCESS)) {
		release_slots(connection, (uint32_t)completion->wr_id, true);
		post_reads(connection);
		return;
	}
	/* Whatever is left stays in its slot until the queue pair is destroyed. */
	connection->events.has_failed = true;
	if (connection->owner) {
		braid_info("an RC connection on %s failed: %s\n", connection->rail->name,
			   ibv_wc_status_str(completion->status));
		rc->broken(connection->owner);
	}
}

unsigned braid_rc_poll(struct braid_carrier *carrier)
{
	struct braid_rc *rc = container_of(carrier, struct braid_rc, carrier);
	struct ibv_wc completions[BRAID_POLL_BATCH];
	int count = ibv_poll_cq(rc->cq, BRAID_POLL_BATCH, completions);

	for (int i = 0; i < count; i++) {
		if (completions[i].wr_id & BRAID_WORK_IS_RECEIVE)
			braid_inbox_deliver(&rc->inbox, carrier, &completions[i], 0);
		else
			complete_request(rc, &completions[i]);
	}
	return count > 0 ? count : 0;
}
