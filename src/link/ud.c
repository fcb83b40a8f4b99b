/*
 * The UD carrier: one queue pair that reaches every peer. Send slot N owns bounce buffer N, and
 * sends complete in order, so two counters say which buffers are free.
 */
#include <stdlib.h>
#include <unistd.h>

#include "base/errand.h"
#include "base/log.h"
#include "link/parking.h"
#include "link/queues.h"

#define SEND_DEPTH 256
/* Room for a hello and a frame from each of a thousand peers at once. */
#define RECEIVE_DEPTH 2048
/*
 * Send completions are read once in this many idle polls, only to find failed sends. A full send
 * queue is emptied by the send that finds it so.
 */
#define POLLS_PER_REAPING 16
#define GRH_SIZE 40
#define LAST_SEND_NS (50 * BRAID_US)
/* Any value below 2^31 will do; those above are privileged. */
#define QKEY 0x0b4a1d00
/* LIDs and queue pair numbers repeat between planes; the key keeps a datagram to its own rail. */
#define QKEY_OF(locator) (QKEY + (locator)->rail)

struct ud {
	struct braid_carrier carrier;
	struct ibv_qp *qp;
	/*
	 * Sends have their own queue, so that they can be reaped without reading a backlog of
	 * arrivals.
	 */
	struct ibv_cq *cq, *send_cq;
	unsigned poll_count;
	uint64_t posted, completed;
	uint32_t inline_max;
	uint32_t signal_mask;
	struct braid_slab bounce; /* a power of two of buffers */
	struct braid_receive_queue receives;
	uint8_t gid_index;
	struct ibv_qp_attr placement; /* the port and keys with which the queue pair starts */
	/* While it runs the carrier is broken, and nothing else touches the queues. */
	struct braid_errand *repair;
	bool is_repaired;
	/* Those from before the GID last moved are kept, since a send may still use them. */
	struct braid_handles handles, old_handles;
	struct braid_parking parking;
};

static struct ud *ud_of(struct braid_carrier *carrier)
{
	return container_of(carrier, struct ud, carrier);
}

/* The packets that have waited for it go first. */
static int get_handle(struct ud *ud, struct braid_route *route)
{
	int error = braid_handles_get(&ud->handles, route->ud.handle_key, ud->carrier.attention,
				      &route->ud.handle);

	if (!error)
		braid_parking_flush(&ud->parking, &ud->handles);
	return error;
}

static int aim(struct braid_carrier *carrier, const struct braid_locator *remote,
	       struct braid_route *route)
{
	struct ud *ud = ud_of(carrier);

	*route = (struct braid_route){.carrier = carrier,
				      .mtu = braid_min(carrier->locator.mtu, remote->mtu),
				      .ud = {.qp_number = remote->port, .qkey = QKEY_OF(remote)}};
	if (!braid_handles_order(&ud->handles, carrier->rail, remote, &route->ud.handle_key))
		return -ENOMEM;
	return get_handle(ud, route) == -EHOSTUNREACH ? -EHOSTUNREACH : 0;
}

/* A failed send halts the queue and flushes the rest, which the channel sees as loss. */
static BRAID_SLOW void resume_sending(struct ud *ud, enum ibv_wc_status status)
{
	struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTS};

	if (status == IBV_WC_WR_FLUSH_ERR)
		return;
	braid_warn("a UD send on %s failed: %s\n", ud->carrier.name, ibv_wc_status_str(status));
	if (ibv_modify_qp(ud->qp, &attributes, IBV_QP_STATE))
		ud->carrier.is_broken = true;
}

static __attribute__((noinline)) void reap_sends(struct ud *ud)
{
	struct ibv_wc completions[BRAID_POLL_BATCH];
	int count = ibv_poll_cq(ud->send_cq, BRAID_POLL_BATCH, completions);

	for (int i = 0; i < count; i++) {
		ud->completed = completions[i].wr_id;
		if (unlikely(completions[i].status != IBV_WC_SUCCESS))
			resume_sending(ud, completions[i].status);
	}
}

static unsigned send_room(const struct ud *ud)
{
	return ud->bounce.count - (ud->posted - ud->completed);
}

/* -EAGAIN if the packets must wait. After any other error they are lost, as on any dead path. */
static __attribute__((noinline)) int get_ready(struct ud *ud, struct braid_route *route)
{
	if (!ud->carrier.is_broken)
		reap_sends(ud);
	if (ud->carrier.is_broken)
		return -EIO;
	return route->ud.handle ? 0 : get_handle(ud, route);
}

static unsigned send_packets(struct braid_route *route, const struct braid_packet *packets,
			     unsigned count)
{
	struct ud *ud = ud_of(route->carrier);
	struct ibv_send_wr wrs[BRAID_BATCH_MAX];
	struct ibv_sge entries[BRAID_BATCH_MAX];

	if (unlikely(ud->carrier.is_broken || count > send_room(ud) || !route->ud.handle)) {
		int error = get_ready(ud, route);

		if (error)
			return error == -EAGAIN
				       ? braid_parking_add(&ud->parking, route, packets, count)
				       : count;
		count = braid_min(count, send_room(ud));
	}
	for (unsigned i = 0; i < count; i++) {
		struct ibv_send_wr *wr = &wrs[i];
		uint64_t number = ud->posted + i;
		char *bounce = NULL;

		if (!braid_fits_inline(&packets[i], ud->inline_max))
			bounce = braid_slab_buffer(&ud->bounce, number & (ud->bounce.count - 1));
		braid_prepare_send(wr, &entries[i], &packets[i], bounce, ud->bounce.key);
		wr->wr_id = number + 1;
		if (!(wr->wr_id & ud->signal_mask))
			wr->send_flags |= IBV_SEND_SIGNALED;
		wr->wr.ud.ah = route->ud.handle;
		wr->wr.ud.remote_qpn = route->ud.qp_number;
		wr->wr.ud.remote_qkey = route->ud.qkey;
	}
	count = braid_post_sends(ud->qp, wrs, count);
	ud->posted += count;
	return count;
}

static unsigned poll_queue(struct braid_carrier *carrier)
{
	struct ud *ud = ud_of(carrier);
	struct ibv_wc completions[BRAID_POLL_BATCH];

	if (unlikely(carrier->is_broken))
		return 0;

	int count = ibv_poll_cq(ud->cq, BRAID_POLL_BATCH, completions);
	for (int i = 0; i < count; i++) {
		const struct ibv_wc *completion = &completions[i];

		/*
		 * A flushed buffer would be flushed again if it were posted now, so `repair` posts
		 * it.
		 */
		if (unlikely(completion->status == IBV_WC_WR_FLUSH_ERR))
			carrier->is_broken = true;
		else
			braid_receive_queue_deliver(&ud->receives, carrier, completion, GRH_SIZE);
	}
	if (count <= 0 && !(++ud->poll_count % POLLS_PER_REAPING))
		reap_sends(ud);
	if (unlikely(!braid_parking_is_empty(&ud->parking)))
		braid_parking_flush(&ud->parking, &ud->handles);
	braid_receive_queue_catch_up(&ud->receives);
	return count > 0 ? count : 0;
}

static int arm_queue(struct braid_carrier *carrier)
{
	return braid_verbs_cq_arm(ud_of(carrier)->cq);
}

static void close_queue(struct braid_carrier *carrier)
{
	struct ud *ud = ud_of(carrier);

	braid_errand_cancel(&ud->repair);
	/* The last send is often a FIN or its reply, and goes down with the queue pair. */
	if (ud->posted != ud->completed)
		braid_host_nap(LAST_SEND_NS);
	if (ud->qp)
		ibv_destroy_qp(ud->qp);
	braid_verbs_cq_destroy(ud->cq);
	braid_verbs_cq_destroy(ud->send_cq);
	braid_parking_clear(&ud->parking);
	braid_handles_release(&ud->handles, carrier->rail->nic);
	braid_handles_release(&ud->old_handles, carrier->rail->nic);
	braid_slab_close(&ud->bounce);
	braid_receive_queue_close(&ud->receives);
	free(ud);
}

static int open_buffers(struct ud *ud, const struct braid_nic *nic)
{
	uint32_t limit = braid_min(nic->limits.max_qp_wr, nic->limits.max_cqe / 2);
	uint32_t mtu = ud->carrier.locator.mtu, send_depth = SEND_DEPTH;
	uint32_t receive_depth = braid_slab_share(nic, GRH_SIZE + mtu, RECEIVE_DEPTH);

	while (send_depth > braid_min(limit, receive_depth / 4))
		send_depth /= 2;
	/* With little lockable memory, each attempt leaves more of it for the receive side. */
	for (; send_depth; send_depth /= 4) {
		if (braid_slab_open(&ud->bounce, nic, mtu, send_depth))
			break;
		if (!braid_slab_open(&ud->receives.slab, nic, GRH_SIZE + mtu,
				     braid_min(receive_depth, limit)))
			return 0;
		braid_slab_close(&ud->bounce);
	}
	return -ENOMEM;
}

static void place_on(struct ud *ud, const struct braid_rail *rail)
{
	ud->placement = (struct ibv_qp_attr){.qp_state = IBV_QPS_INIT,
					     .pkey_index = rail->pkey_index,
					     .port_num = rail->port_number,
					     .qkey = QKEY_OF(&rail->locator)};
}

static int start_queue(struct ud *ud)
{
	struct ibv_qp_attr attributes = ud->placement;

	if (ibv_modify_qp(ud->qp, &attributes,
			  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY))
		return -EIO;
	attributes.qp_state = IBV_QPS_RTR;
	if (ibv_modify_qp(ud->qp, &attributes, IBV_QP_STATE))
		return -EIO;
	attributes.qp_state = IBV_QPS_RTS;
	if (ibv_modify_qp(ud->qp, &attributes, IBV_QP_STATE | IBV_QP_SQ_PSN))
		return -EIO;
	return braid_receive_queue_fill(&ud->receives);
}

static int open_queue(struct ud *ud, const struct braid_rail *rail)
{
	ud->cq = braid_verbs_cq_create(rail->nic, ud->receives.slab.count);
	if (ud->cq)
		ud->send_cq =
			ibv_create_cq(rail->nic->context, (int)ud->bounce.count, NULL, NULL, 0);
	if (!ud->send_cq)
		return errno == ENOMEM ? -ENOMEM : -ENOSPC;

	struct ibv_qp_init_attr init = {.send_cq = ud->send_cq,
					.recv_cq = ud->cq,
					.cap = {.max_send_wr = ud->bounce.count,
						.max_recv_wr = ud->receives.slab.count,
						.max_send_sge = 1,
						.max_recv_sge = 1},
					.qp_type = IBV_QPT_UD};
	ud->receives.qp = ud->qp = braid_create_qp(rail->nic, &init);
	if (!ud->qp)
		return errno == ENOMEM ? -ENOMEM : -ENOSPC;
	ud->inline_max = init.cap.max_inline_data;
	place_on(ud, rail);
	return start_queue(ud);
}

/* The queue pair keeps its number through a reset, so peers need not hear of it. */
static void restart_queue(void *argument)
{
	struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RESET};
	struct ibv_wc stale[BRAID_POLL_BATCH];
	struct ud *ud = argument;

	if (ibv_modify_qp(ud->qp, &attributes, IBV_QP_STATE))
		return;
	/* Ends: a queue pair in reset adds no completion. */
	while (ibv_poll_cq(ud->cq, BRAID_POLL_BATCH, stale) > 0 ||
	       ibv_poll_cq(ud->send_cq, BRAID_POLL_BATCH, stale) > 0)
		;
	ud->completed = ud->posted;
	ud->receives.spent_count = 0;
	ud->is_repaired = !start_queue(ud);
}

static bool has_left_partition(const struct ud *ud)
{
	return ud->placement.pkey_index != ud->carrier.rail->pkey_index;
}

static void repair(struct braid_carrier *carrier)
{
	struct ud *ud = ud_of(carrier);

	if (!ud->repair) {
		ud->is_repaired = false;
		place_on(ud, carrier->rail);
		ud->repair = braid_errand_start(carrier->attention, restart_queue, ud);
	}
	if (braid_errand_is_over(&ud->repair))
		carrier->is_broken = !ud->is_repaired || has_left_partition(ud);
}

/* The buffers keep their size, so a larger MTU is not taken up. */
static void follow_rail(struct braid_carrier *carrier)
{
	struct ud *ud = ud_of(carrier);

	braid_parking_clear(&ud->parking);
	/* Linux reuses no GID slot that a handle refers to. */
	if (ud->gid_index != carrier->rail->gid_index) {
		braid_handles_release(&ud->old_handles, carrier->rail->nic);
		ud->old_handles = ud->handles;
		ud->handles = (struct braid_handles){0};
		ud->gid_index = carrier->rail->gid_index;
	}
	carrier->locator = carrier->rail->locator;
	carrier->locator.mtu = braid_min(carrier->locator.mtu, ud->bounce.stride);
	carrier->locator.port = ud->qp->qp_num;
	carrier->is_broken |= has_left_partition(ud);
}

size_t braid_ud_least_locked(const struct braid_rail *rail)
{
	size_t stride = braid_round_up(GRH_SIZE + rail->locator.mtu, BRAID_CACHE_LINE);

	return braid_round_up(BRAID_SLAB_COUNT_MIN * stride, getpagesize()) +
	       braid_round_up(rail->locator.mtu, getpagesize());
}

int braid_ud_open(const struct braid_rail *rail, struct braid_carrier **carrier)
{
	static const struct braid_carrier_ops ops = {.link = "ud",
						     .aim = aim,
						     .send = send_packets,
						     .poll = poll_queue,
						     .arm = arm_queue,
						     .follow_rail = follow_rail,
						     .repair = repair,
						     .close = close_queue};
	struct ud *ud = calloc(1, sizeof(*ud));

	if (!ud)
		return -ENOMEM;
	ud->carrier = (struct braid_carrier){
		.ops = &ops, .rail = rail, .name = rail->name, .locator = rail->locator};
	braid_parking_init(&ud->parking);

	int error = open_buffers(ud, rail->nic);
	if (!error)
		error = open_queue(ud, rail);
	if (error) {
		close_queue(&ud->carrier);
		return error;
	}
	ud->gid_index = rail->gid_index;
	ud->signal_mask = braid_min(BRAID_SIGNAL_INTERVAL, (ud->bounce.count + 1) / 2) - 1;
	ud->carrier.locator.port = ud->qp->qp_num;
	ud->carrier.capacity = ud->receives.slab.count - ud->receives.batch;
	*carrier = &ud->carrier;
	return 0;
}
