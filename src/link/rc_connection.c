/* The life of an RC queue pair. */
#include <stdlib.h>

#include "link/rc.h"

#define PSN_MASK 0xffffff
/* 4.096 us << 16 is 268 ms; with every retry, a dead path is reported within a few seconds. */
#define ACK_TIMEOUT 16
#define RETRY_COUNT 7
/* A full receive queue means a slow peer, never a dead one: retry for ever, every 0.64 ms. */
#define RNR_RETRY_FOREVER 7
#define RNR_TIMER 12
/* Some devices, and all dead ones, never report that a queue pair has drained. */
#define DRAIN_LIMIT_NS (100 * BRAID_MS)
#define STOP_TRIES 8
#define SIGNALS_PER_DEPTH 2

static void start_errand(struct braid_rc_connection *connection, void (*run)(void *connection))
{
	BRAID_ASSERT(!connection->errand);
	connection->errand =
		braid_errand_start(braid_rc_of(connection)->nic->helpers, run, connection);
}

static void list_by_number(struct braid_rc_connection *connection)
{
	uint32_t number = connection->qp.plain->qp_num;

	if (braid_map_put(&braid_rc_of(connection)->by_number, number, connection))
		connection->error = ENOMEM;
	else
		connection->number = number;
}

/* This comes before the queue pair is destroyed, since the next one may get its number. */
static void unlist(struct braid_rc_connection *connection)
{
	struct braid_rc *rc = braid_rc_of(connection);

	if (connection->number)
		braid_map_remove(&rc->by_number, connection->number);
	connection->number = 0;
	if (rc->last_found == connection)
		rc->last_found = NULL;
}

static bool has_finished_errand(struct braid_rc_connection *connection)
{
	if (!braid_errand_is_over(&connection->errand))
		return false;
	if (connection->is_building && !connection->error)
		list_by_number(connection);
	braid_rc_of(connection)->building_count -= connection->is_building;
	connection->is_building = false;
	return true;
}

static void destroy_qp(void *argument)
{
	struct braid_rc_connection *connection = argument;

	braid_qp_destroy(&connection->qp);
	if (connection->receives)
		braid_stock_close(&connection->receives->stock);
	free(connection->receives);
	connection->receives = NULL;
}

static void forget(struct braid_rc_connection *connection)
{
	struct braid_rc *rc = braid_rc_of(connection);

	BRAID_ASSERT(!connection->errand && !connection->qp.plain && !connection->receives);
	BRAID_ASSERT(!connection->number);
	if (rc->pausing == connection)
		rc->pausing = NULL;
	rc->connection_count--;
	braid_list_remove(&connection->link);
	braid_list_remove(&connection->unflushed_link);
	braid_rc_abandon_transfers(connection);
	free(connection);
}

/* Where that pauses the polls, they get a turn between one queue pair and the next. */
static void start_destroying(struct braid_rc_connection *connection)
{
	struct braid_rc *rc = braid_rc_of(connection);

	if (rc->pausing)
		return;
	if (rc->domain.thread) {
		rc->pausing = connection;
		rc->needs_care = true;
	}
	unlist(connection);
	start_errand(connection, destroy_qp);
	if (!connection->errand)
		forget(connection);
}

bool braid_rc_resume(struct braid_rc *rc)
{
	if (rc->pausing && has_finished_errand(rc->pausing))
		rc->pausing = NULL;
	return !rc->pausing && !rc->is_broken;
}

void braid_rc_destroy_now(struct braid_rc_connection *connection)
{
	struct braid_rc *rc = braid_rc_of(connection);

	if (rc->pausing)
		braid_errand_cancel(&rc->pausing->errand);
	braid_errand_cancel(&connection->errand);
	unlist(connection);
	destroy_qp(connection);
	forget(connection);
}

static bool open_own_buffers(struct braid_rc_connection *connection)
{
	const struct braid_rc *rc = braid_rc_of(connection);

	if (!(connection->receives = calloc(1, sizeof(*connection->receives))))
		return false;
	connection->receives->tag = BRAID_RC_WORK_IS_RECEIVE | connection->id_base;
	return !braid_stock_open(&connection->receives->stock, rc->nic, BRAID_PACKET_MAX,
				 rc->own_depth, rc->own_depth);
}

static void make_qp(void *argument)
{
	struct braid_rc_connection *connection = argument;
	const struct braid_rc *rc = braid_rc_of(connection);
	struct ibv_qp_init_attr init = {.qp_context = &connection->events,
					.send_cq = rc->cq.plain,
					.recv_cq = rc->cq.plain,
					.srq = rc->receives.srq,
					.cap = {.max_send_wr = rc->send_depth, .max_send_sge = 1},
					.qp_type = IBV_QPT_RC};

	if (!init.srq) {
		init.cap.max_recv_wr = rc->own_depth;
		init.cap.max_recv_sge = 1;
	}
	if (!(init.srq || open_own_buffers(connection)) ||
	    !braid_qp_create(&connection->qp, &rc->domain, &init)) {
		connection->error = errno ? errno : EIO;
		return;
	}
	connection->offer.qp_number = connection->qp.plain->qp_num;
	connection->error =
		ibv_modify_qp(connection->qp.plain, &connection->attributes,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	if (connection->error || !connection->receives)
		return;
	connection->receives->qp = connection->qp.plain;
	connection->error = -braid_receive_queue_fill(connection->receives);
}

struct braid_rc_connection *braid_rc_create(struct braid_rc *rc, const struct braid_rail *rail,
					    uint32_t first_psn, uint16_t mtu, void *owner)
{
	struct braid_rc_connection *connection = NULL;

	if (rc->connection_count < rc->connection_max && !rc->is_broken)
		connection = calloc(1, sizeof(*connection));
	if (!connection)
		return NULL;
	rc->connection_count++;
	rc->last_serial = rc->last_serial % (BRAID_RC_SERIAL_MASK >> 32) + 1;
	connection->id_base = (uint64_t)rc->last_serial << 32;
	/* The last slot is kept for a flush. */
	connection->posted_max = rc->send_depth - 1;
	connection->signal_mask = braid_max(rc->send_depth / SIGNALS_PER_DEPTH, 1) - 1;
	braid_list_init(&connection->unflushed_link);
	braid_list_append(&rc->connections, &connection->link);
	connection->route = (struct braid_route){.carrier = &rc->carrier, .mtu = BRAID_PACKET_MAX};
	connection->owner = owner;
	connection->rail = rail;
	connection->offer = (struct braid_rc_offer){
		.first_psn = first_psn & PSN_MASK,
		.read_depth = braid_min(BRAID_RC_READ_DEPTH, rc->nic->limits.max_qp_rd_atom),
		.mtu = mtu,
		.flush_key = braid_region_on(&rc->flush.region, rc->nic)->rkey,
		.flush_address = (uintptr_t)braid_slab_buffer(&rc->flush, 0)};
	connection->attributes = (struct ibv_qp_attr){.qp_state = IBV_QPS_INIT,
						      .pkey_index = rail->pkey_index,
						      .port_num = rail->port_number,
						      .qp_access_flags = IBV_ACCESS_REMOTE_READ |
									 IBV_ACCESS_REMOTE_WRITE};
	connection->is_building = true;
	rc->building_count++;
	start_errand(connection, make_qp);
	return connection;
}

static enum ibv_mtu path_mtu(uint32_t bytes)
{
	enum ibv_mtu mtu = IBV_MTU_4096;

	while (mtu > IBV_MTU_256 && 128U << mtu > bytes)
		mtu--;
	return mtu;
}

/* On RoCE, the first step waits for the kernel to find the neighbour. */
static void connect_qp(void *argument)
{
	struct braid_rc_connection *connection = argument;
	struct ibv_qp_attr *attributes = &connection->attributes;
	int error = ibv_modify_qp(connection->qp.plain, attributes,
				  IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					  IBV_QP_MIN_RNR_TIMER);

	connection->is_connected = !error;
	attributes->qp_state = IBV_QPS_RTS;
	if (!error)
		error = ibv_modify_qp(connection->qp.plain, attributes,
				      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
					      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
	connection->error = error;
}

void braid_rc_connect(struct braid_rc_connection *connection, const struct braid_locator *remote,
		      const struct braid_rc_offer *offer)
{
	const struct braid_rail *rail = connection->rail;

	connection->peer_offer = *offer;
	connection->attributes = (struct ibv_qp_attr){
		.qp_state = IBV_QPS_RTR,
		.path_mtu = path_mtu(braid_min(connection->offer.mtu, offer->mtu)),
		/* Each connection is another flow, whatever numbers its queue pairs have. */
		.ah_attr = braid_rail_path_to(rail, remote,
					      connection->offer.first_psn ^ offer->first_psn),
		.dest_qp_num = offer->qp_number,
		.rq_psn = offer->first_psn,
		.max_dest_rd_atomic = connection->offer.read_depth,
		.min_rnr_timer = RNR_TIMER,
		.sq_psn = connection->offer.first_psn,
		.max_rd_atomic = braid_min(braid_min(offer->read_depth, BRAID_RC_READ_DEPTH),
					   rail->nic->limits.max_qp_init_rd_atom),
		.timeout = ACK_TIMEOUT,
		.retry_cnt = RETRY_COUNT,
		.rnr_retry = RNR_RETRY_FOREVER,
	};
	start_errand(connection, connect_qp);
}

int braid_rc_outcome(struct braid_rc_connection *connection)
{
	return has_finished_errand(connection) ? -connection->error : -EINPROGRESS;
}

/*
 * This is no errand, since the write fence needs the queue pair stopped before the next frame is
 * read. A device that keeps refusing to stop it is gone, and writes nothing.
 */
static void stop_qp(struct braid_rc_connection *connection)
{
	struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_ERR};

	for (int try = 0;
	     try < STOP_TRIES && ibv_modify_qp(connection->qp.plain, &attributes, IBV_QP_STATE);)
		try++;
}

void braid_rc_retire(struct braid_rc_connection *connection)
{
	connection->owner = connection->reader = NULL;
	braid_rc_note_failure(connection);
	/* Until it is connected, the peer has not been told that it may send. */
	if (has_finished_errand(connection) && connection->is_connected)
		stop_qp(connection);
}

/* Destroying a queue pair discards its unread completions, and with them their buffers. */
static void drain_completions(struct braid_rc *rc)
{
	int unread_max = rc->cq.plain->cqe;

	while (unread_max > 0 && rc->carrier.poll(&rc->carrier) == BRAID_POLL_BATCH)
		unread_max -= BRAID_POLL_BATCH;
}

/* Returns whether its queue pair may be destroyed now. */
static bool tend_retired(struct braid_rc_connection *connection, uint64_t now_ns)
{
	bool had_errand = connection->errand;

	if (!has_finished_errand(connection))
		return false;
	/* A queue pair that was never connected holds no buffer of the shared queue. */
	if (!connection->qp.plain || !connection->is_connected)
		return true;
	if (had_errand)
		stop_qp(connection);
	/* The time to drain starts now, because the clock may be stale when a poll retires one. */
	if (!connection->destroy_by_ns)
		connection->destroy_by_ns = now_ns + DRAIN_LIMIT_NS;
	return connection->events.has_drained || now_ns >= connection->destroy_by_ns;
}

void braid_rc_tend_connections(struct braid_rc *rc, uint64_t now_ns)
{
	struct braid_rc_connection *finished;
	struct braid_list due;

	braid_list_init(&due);
	braid_list_each_safe (struct braid_rc_connection, connection, &rc->connections, link) {
		if (connection->owner && !connection->errand && connection->is_connected &&
		    connection->receives)
			braid_receive_queue_tend(connection->receives, 0);
		if (connection->owner && (connection->events.has_failed || rc->is_broken))
			rc->broken(connection->owner);
		else if (!connection->owner && tend_retired(connection, now_ns))
			braid_list_move(&due, &connection->link);
	}
	/* During a pause, the queue cannot be drained. */
	bool is_paused = !braid_rc_resume(rc) && rc->pausing;
	if (!braid_list_is_empty(&due))
		drain_completions(rc);
	while ((finished = braid_list_first(&due, struct braid_rc_connection, link))) {
		braid_list_move(&rc->connections, &finished->link);
		if (!finished->qp.plain && !finished->receives)
			forget(finished);
		else if (!is_paused)
			start_destroying(finished);
	}
}
