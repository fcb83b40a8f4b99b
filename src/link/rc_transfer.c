/*
 * Sends and RDMA on RC connections. A queue pair completes its work requests in order, so one
 * completion releases every earlier slot. Only RDMA that needs a flush waits for one.
 */
#include "base/log.h"
#include "link/rc_poll.h"

/* Going round more buffers than this would push them out of the processor's cache. */
#define HELD_UNSIGNALLED_MAX 32

/* Gives it the next slot. */
static void number(struct braid_rc_connection *connection, struct braid_work *work)
{
	work->id = connection->id_base | ++connection->posted;
	work->flags |= connection->posted & connection->signal_mask ? 0 : IBV_SEND_SIGNALED;
}

BRAID_INLINE void post(struct braid_rc_connection *connection, const struct braid_work *works,
		       unsigned count)
{
	if (unlikely(!braid_post(&connection->qp, works, count, false)))
		braid_rc_note_failure(connection);
}

static void hold(struct braid_rc_connection *connection, struct braid_rc_slot slot)
{
	connection->slots[connection->posted % BRAID_RC_SEND_DEPTH] = slot;
	connection->holding_count++;
	connection->copies_held += slot.buffer && !slot.buffer->is_lent;
}

/* A connection takes no more send buffers than it leaves, in case its peer has stalled. */
static bool may_copy(const struct braid_rc_connection *connection)
{
	return connection->copies_held < braid_rc_of(connection)->sends.stock.spare_count;
}

/* An unsignalled send keeps its buffer until more follow, which an idle peer must not do to many.
 */
static bool is_awaited(const struct braid_rc_connection *connection,
		       const struct braid_send_buffer *buffer)
{
	return !buffer->is_lent || buffer->pool->lent_count > buffer->pool->stock.count / 4 ||
	       !(connection->holding_count % HELD_UNSIGNALLED_MAX);
}

unsigned braid_rc_send(struct braid_route *route, const struct braid_packet *packets,
		       unsigned count)
{
	struct braid_rc_connection *connection =
		container_of(route, struct braid_rc_connection, route);
	struct braid_send_buffers *pool = &braid_rc_of(connection)->sends;
	struct braid_work works[BRAID_BATCH_MAX];
	bool needs_signal = false;
	unsigned taken = 0;

	for (; taken < count && braid_rc_has_room(connection); taken++) {
		const struct braid_packet *packet = &packets[taken];
		struct braid_send_buffer *buffer = NULL;

		if (!braid_fits_inline(packet, &connection->qp)) {
			if (!(buffer = braid_send_buffers_share(pool, packet)) &&
			    !(may_copy(connection) &&
			      (buffer = braid_send_buffers_copy(pool, packet))))
				break;
			hold(connection, (struct braid_rc_slot){.buffer = buffer});
			needs_signal |= is_awaited(connection, buffer);
		}
		works[taken] = braid_send_work(packet, buffer);
		number(connection, &works[taken]);
	}
	if (!taken)
		return 0;
	works[taken - 1].flags |= needs_signal ? IBV_SEND_SIGNALED : 0;
	post(connection, works, taken);
	return taken;
}

__attribute__((noinline)) void braid_rc_send_one(struct braid_rc_connection *connection,
						 void *packet, size_t size)
{
	struct braid_work work = braid_send_work(&(struct braid_packet){{packet, size}, {0}}, NULL);

	number(connection, &work);
	post(connection, &work, 1);
}

void braid_rc_send_in_place(struct braid_rc_connection *connection,
			    struct braid_send_buffer *buffer, void *packet, size_t size)
{
	struct braid_work work = {.data = {(uintptr_t)packet, size, braid_send_buffer_key(buffer)},
				  .opcode = IBV_WR_SEND};

	buffer->users++;
	hold(connection, (struct braid_rc_slot){.buffer = buffer});
	work.flags = is_awaited(connection, buffer) ? IBV_SEND_SIGNALED : 0;
	number(connection, &work);
	post(connection, &work, 1);
}

/* A read of the peer's flush word, which cannot pass an earlier write on its way to memory. */
static struct braid_work make_flush(struct braid_rc_connection *connection)
{
	const struct braid_slab *flush = &braid_rc_of(connection)->flush;
	struct braid_work work = {
		.data = {(uintptr_t)braid_slab_buffer(flush, 0) + sizeof(uint64_t),
			 sizeof(uint64_t), flush->key},
		.opcode = IBV_WR_RDMA_READ,
		.flags = IBV_SEND_SIGNALED,
		.address = connection->peer_offer.flush_address,
		.key = connection->peer_offer.flush_key};

	braid_list_remove(&connection->unflushed_link);
	number(connection, &work);
	work.id |= BRAID_RC_WORK_IS_FLUSH;
	return work;
}

void braid_rc_flush(struct braid_rc_connection *connection)
{
	struct braid_work work = make_flush(connection);

	post(connection, &work, 1);
}

/*
 * When a read's response comes out of sequence, Soft-RoCE reports success for the unfinished read
 * and then fails the queue pair. So there, a read counts only once another has ended behind it.
 */
static bool needs_flush(const struct braid_rc *rc, const struct braid_rdma *rdma)
{
	return rdma->is_write || braid_nic_is_soft_roce(rc->nic);
}

bool braid_rc_start(struct braid_rc_connection *connection, struct braid_rdma *rdma)
{
	struct braid_rc *rc = braid_rc_of(connection);
	struct braid_work works[2] = {
		{.data = {(uintptr_t)rdma->local.iov_base, rdma->local.iov_len, 0},
		 .opcode = rdma->is_write ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
		 .address = rdma->address,
		 .key = rdma->key}};
	struct braid_send_buffer *buffer = NULL;
	unsigned count = 1;

	if (!braid_rc_has_room(connection))
		return false;
	if (rdma->registration) {
		works[0].data.lkey = rdma->registration->lkey;
	} else if (rdma->is_write && rdma->local.iov_len <= connection->qp.inline_max) {
		works[0].flags = IBV_SEND_INLINE;
	} else {
		if (!may_copy(connection) || !(buffer = braid_send_buffers_take(&rc->sends)))
			return false;
		if (rdma->is_write)
			memcpy(buffer->packet, rdma->local.iov_base, rdma->local.iov_len);
		works[0].data = (struct ibv_sge){(uintptr_t)buffer->packet, rdma->local.iov_len,
						 braid_send_buffer_key(buffer)};
	}
	hold(connection, (struct braid_rc_slot){rdma, buffer});
	number(connection, &works[0]);
	connection->rdma_count++;
	connection->rdma_bytes += rdma->local.iov_len;
	if (!needs_flush(rc, rdma)) {
		works[0].flags |= IBV_SEND_SIGNALED;
	} else if (rdma->may_share_flush) {
		braid_list_enlist(&rc->unflushed, &connection->unflushed_link);
		rc->needs_care = true;
	} else {
		works[count++] = make_flush(connection);
	}
	post(connection, works, count);
	return true;
}

static void finish_rdma(struct braid_rc_connection *connection, struct braid_rdma *rdma,
			bool has_succeeded)
{
	struct braid_link_stats *stats = &braid_rc_of(connection)->carrier.stats;

	connection->rdma_count--;
	connection->rdma_bytes -= rdma->local.iov_len;
	if (has_succeeded)
		*(rdma->is_write ? &stats->written_bytes : &stats->read_bytes) +=
			rdma->local.iov_len;
	rdma->was_refused = connection->has_met_refusal;
	rdma->finish(rdma, has_succeeded);
}

enum outcome {
	FAILED,
	COMPLETED,
	FLUSHED
};

static void release(struct braid_rc_connection *connection, struct braid_rc_slot slot,
		    bool has_succeeded)
{
	connection->holding_count--;
	if (slot.buffer) {
		if (slot.rdma && has_succeeded && !slot.rdma->is_write)
			memcpy(slot.rdma->local.iov_base, slot.buffer->packet,
			       slot.rdma->local.iov_len);
		connection->copies_held -= !slot.buffer->is_lent;
		braid_send_buffer_release(slot.buffer);
	}
	if (slot.rdma)
		finish_rdma(connection, slot.rdma, has_succeeded);
}

static void release_slots(struct braid_rc_connection *connection, uint32_t until,
			  enum outcome outcome)
{
	while (connection->holding_count && connection->completed != until) {
		struct braid_rc_slot *place =
			&connection->slots[connection->completed % BRAID_RC_SEND_DEPTH];
		struct braid_rc_slot slot = *place;

		if (slot.rdma && outcome == COMPLETED &&
		    needs_flush(braid_rc_of(connection), slot.rdma))
			return;
		connection->completed++;
		*place = (struct braid_rc_slot){0};
		if (slot.rdma || slot.buffer)
			release(connection, slot, outcome != FAILED);
	}
	connection->completed = until;
}

void braid_rc_abandon_transfers(struct braid_rc_connection *connection)
{
	release_slots(connection, connection->posted, FAILED);
}

static BRAID_SLOW void take_failure(struct braid_rc_connection *connection,
				    enum ibv_wc_status status)
{
	braid_rc_note_failure(connection);
	connection->has_met_refusal |=
		status != IBV_WC_WR_FLUSH_ERR && status != IBV_WC_RETRY_EXC_ERR;
	if (!connection->owner)
		return;
	braid_info("an RC connection on %s failed: %s\n", connection->rail->name,
		   ibv_wc_status_str(status));
	braid_rc_of(connection)->broken(connection->owner);
}

/* The owner hears of a failure first, so that its write fence comes before any retry. */
__attribute__((noinline)) void braid_rc_take_own(struct braid_rc_connection *connection,
						 const struct ibv_wc *completion,
						 braid_rc_receive_fn *receive)
{
	uint64_t id = completion->wr_id;
	bool has_succeeded = completion->status == IBV_WC_SUCCESS;

	if (unlikely(!connection || (id & BRAID_RC_SERIAL_MASK) != connection->id_base))
		return;
	if (unlikely(!has_succeeded))
		take_failure(connection, completion->status);
	if (!(id & BRAID_RC_WORK_IS_RECEIVE)) {
		release_slots(connection, (uint32_t)id,
			      !has_succeeded		    ? FAILED
			      : id & BRAID_RC_WORK_IS_FLUSH ? FLUSHED
							    : COMPLETED);
	} else if (connection->owner) {
		/* A retired connection's buffers may be gone. Its peer sends those frames again. */
		receive(connection, braid_receive_queue_buffer(connection->receives, id),
			completion->byte_len);
		braid_receive_queue_recycle(connection->receives, id);
	}
}

BRAID_SLOW bool braid_rc_take_care(struct braid_rc *rc)
{
	struct braid_rc_connection *connection;

	while ((connection =
			braid_list_pop(&rc->unflushed, struct braid_rc_connection, unflushed_link)))
		if (!connection->events.has_failed)
			braid_rc_flush(connection);
	rc->needs_care = !braid_rc_resume(rc);
	return !rc->needs_care;
}
