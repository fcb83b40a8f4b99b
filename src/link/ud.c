/* The UD carrier: one GID of a port, with its address handles, on the port's queue pair. */
#include <stdlib.h>

#include "base/log.h"
#include "link/parking.h"
#include "link/ud_queue.h"

/*
 * Send completions are read once in this many idle polls, only to find failed sends. A full send
 * queue is emptied by the send that finds it so.
 */
#define POLLS_PER_REAPING 16

struct ud {
	struct braid_carrier carrier;
	struct braid_ud_queue *queue;
	struct braid_parking parking;
	struct braid_handles handles;
	uint8_t gid_index;
};

static struct ud *ud_of(struct braid_carrier *carrier)
{
	return container_of(carrier, struct ud, carrier);
}

static int aim(struct braid_carrier *carrier, const struct braid_locator *remote, unsigned flow,
	       struct braid_route *route)
{
	struct ud *ud = ud_of(carrier);
	struct braid_handle *handle =
		braid_handles_find(&ud->handles, remote, braid_locator_is_ip(remote) ? flow : 0);

	if (!handle)
		return -ENOMEM;
	*route = (struct braid_route){.carrier = carrier,
				      .mtu = braid_min(carrier->locator.mtu, remote->mtu),
				      .ud = {.handle = handle, .qp_number = remote->port}};
	return braid_handles_fill(&ud->handles, carrier->rail, handle) == -EHOSTUNREACH
		       ? -EHOSTUNREACH
		       : 0;
}

static void doubt(struct braid_route *route)
{
	braid_handles_renew(&ud_of(route->carrier)->handles, route->carrier->rail,
			    route->ud.handle);
}

/* A failed send halts the queue and flushes the rest, which the channel sees as loss. */
static BRAID_SLOW void note_failed_send(struct ud *ud, enum ibv_wc_status status)
{
	if (status != IBV_WC_WR_FLUSH_ERR)
		braid_warn("a UD send on %s failed: %s\n", ud->carrier.name,
			   ibv_wc_status_str(status));
	ud->queue->is_broken = true;
}

static __attribute__((noinline)) void reap_sends(struct ud *ud)
{
	struct ibv_wc completions[BRAID_POLL_BATCH];
	int count = braid_verbs_cq_poll(&ud->queue->send_cq, completions);

	for (int i = 0; i < count; i++) {
		braid_ud_queue_complete(ud->queue, completions[i].wr_id);
		if (unlikely(completions[i].status != IBV_WC_SUCCESS))
			note_failed_send(ud, completions[i].status);
	}
}

static unsigned send_room(const struct braid_ud_queue *queue)
{
	return queue->send_depth - (queue->posted - queue->completed);
}

/* -EAGAIN if the packets must wait. After any other error they are lost, as on any dead path. */
static __attribute__((noinline)) int get_ready(struct ud *ud, struct braid_handle *handle)
{
	if (!ud->queue->is_broken)
		reap_sends(ud);
	if (ud->queue->is_broken)
		return -EIO;
	/* The packets that have waited for the handle go first. */
	braid_parking_flush(&ud->parking, &ud->handles);

	int error = braid_handles_fill(&ud->handles, ud->carrier.rail, handle);
	if (error == -EAGAIN)
		braid_ask_for_promptness(ud->carrier.attention);
	return error;
}

static unsigned post(struct braid_route *route, const struct braid_packet *packets, unsigned count)
{
	struct braid_ud_queue *queue = ud_of(route->carrier)->queue;
	struct braid_work works[BRAID_BATCH_MAX];
	unsigned taken = 0;

	for (count = braid_min(count, send_room(queue)); taken < count; taken++) {
		const struct braid_packet *packet = &packets[taken];
		struct braid_send_buffer *buffer = NULL;

		if (!braid_fits_inline(packet, &queue->qp) &&
		    !(buffer = braid_send_buffers_share(&queue->sends, packet)) &&
		    !(buffer = braid_send_buffers_copy(&queue->sends, packet)))
			break;
		queue->held[queue->posted++ % BRAID_UD_SEND_DEPTH] = buffer;
		works[taken] = braid_send_work(packet, buffer);
		works[taken].id = queue->posted;
		works[taken].flags |= queue->posted & queue->signal_mask ? 0 : IBV_SEND_SIGNALED;
		works[taken].ah = route->ud.handle->ah;
		works[taken].key = route->ud.qp_number;
	}
	if (taken && unlikely(!braid_post(&queue->qp, works, taken, true)))
		queue->is_broken = true;
	return taken;
}

static unsigned send_packets(struct braid_route *route, const struct braid_packet *packets,
			     unsigned count)
{
	struct ud *ud = ud_of(route->carrier);

	if (unlikely(ud->queue->is_broken || count > send_room(ud->queue) ||
		     count > ud->queue->sends.stock.spare_count || !route->ud.handle->ah ||
		     !braid_parking_is_empty(&ud->parking))) {
		int error = get_ready(ud, route->ud.handle);

		if (error)
			return error == -EAGAIN
				       ? braid_parking_add(&ud->parking, route, packets, count)
				       : count;
	}
	return post(route, packets, count);
}

static void receive(struct ud *ud, const struct ibv_wc *completion)
{
	struct braid_receive_queue *receives = &ud->queue->receives;
	struct braid_carrier *carrier = &ud->carrier;

	if (likely(completion->status == IBV_WC_SUCCESS && completion->byte_len >= BRAID_GRH_SIZE))
		carrier->receive(carrier->owner, carrier,
				 braid_receive_queue_buffer(receives, completion->wr_id) +
					 BRAID_GRH_SIZE,
				 completion->byte_len - BRAID_GRH_SIZE);
	else
		carrier->stats.dropped++;
	braid_receive_queue_recycle(receives, completion->wr_id);
}

static unsigned poll_queue(struct braid_carrier *carrier)
{
	struct ud *ud = ud_of(carrier);
	struct braid_ud_queue *queue = ud->queue;
	struct ibv_wc completions[BRAID_POLL_BATCH];

	if (unlikely(queue->is_broken))
		return 0;

	int count = braid_verbs_cq_poll(&queue->cq, completions);
	for (int i = 0; i < count; i++) {
		/* A flushed buffer would be flushed again if it were posted now. */
		if (unlikely(completions[i].status == IBV_WC_WR_FLUSH_ERR))
			queue->is_broken = true;
		else
			receive(ud, &completions[i]);
	}
	if (count <= 0 && !(++queue->poll_count % POLLS_PER_REAPING))
		reap_sends(ud);
	if (unlikely(!braid_parking_is_empty(&ud->parking)))
		braid_parking_flush(&ud->parking, &ud->handles);
	return count > 0 ? count : 0;
}

static int arm_queue(struct braid_carrier *carrier)
{
	struct braid_ud_queue *queue = ud_of(carrier)->queue;

	return queue->is_broken ? -1 : braid_verbs_cq_arm(&queue->cq);
}

static void grow(struct braid_carrier *carrier, bool is_in_use)
{
	struct braid_ud_queue *queue = ud_of(carrier)->queue;

	braid_ud_queue_grow(queue, is_in_use);
	if (!queue->is_broken)
		carrier->capacity = braid_receive_capacity(queue->receives.stock.count);
}

/* The buffers keep their size, so a larger MTU is not taken up. */
static void copy_locator(struct ud *ud, const struct braid_rail *rail)
{
	uint32_t qp_number =
		ud->queue->is_broken ? ud->carrier.locator.port : ud->queue->qp.plain->qp_num;

	ud->gid_index = rail->gid_index;
	ud->carrier.locator = rail->locator;
	ud->carrier.locator.mtu = braid_min(rail->locator.mtu, ud->queue->sends.packet_max);
	ud->carrier.locator.port = qp_number;
}

static void follow_rail(struct braid_carrier *carrier)
{
	const struct braid_rail *rail = carrier->rail;
	struct ud *ud = ud_of(carrier);

	if (ud->gid_index != rail->gid_index ||
	    memcmp(&carrier->locator.ip, &rail->locator.ip, sizeof(rail->locator.ip)) != 0) {
		braid_parking_clear(&ud->parking);
		braid_handles_forget(&ud->handles);
	}
	braid_ud_queue_tend(ud->queue, rail);
	braid_handles_tend(&ud->handles, rail, ud->queue->completed);
	copy_locator(ud, rail);
}

static void close_carrier(struct braid_carrier *carrier)
{
	struct ud *ud = ud_of(carrier);

	braid_ud_queue_stop(ud->queue);
	braid_parking_clear(&ud->parking);
	braid_handles_destroy(&ud->handles, ud->queue->nic);
	braid_ud_queue_release(ud->queue);
	free(ud);
}

/* NULL if memory is short. */
static struct braid_carrier *create(const struct braid_rail *rail, struct braid_ud_queue *queue,
				    uint32_t qp_number)
{
	static const struct braid_carrier_ops ops = {.link = "ud",
						     .aim = aim,
						     .doubt = doubt,
						     .send = send_packets,
						     .arm = arm_queue,
						     .follow_rail = follow_rail,
						     .grow = grow,
						     .close = close_carrier};
	struct ud *ud = calloc(1, sizeof(*ud));

	if (!ud)
		return NULL;
	ud->carrier = (struct braid_carrier){
		.ops = &ops,
		.poll = poll_queue,
		.rail = rail,
		.name = rail->name,
		.locator.port = qp_number,
		.capacity = braid_receive_capacity(queue->receives.stock.count),
		.send_buffers = &queue->sends,
		.socket = -1};
	ud->queue = queue;
	braid_parking_init(&ud->parking, post);
	braid_handles_init(&ud->handles, &queue->posted);
	copy_locator(ud, rail);
	return &ud->carrier;
}

int braid_ud_open(const struct braid_rail *rail, bool starts_small, struct braid_carrier **carrier)
{
	struct braid_ud_queue *queue;
	int error = braid_ud_queue_open(rail, starts_small, &queue);

	if (error || (*carrier = create(rail, queue, 0)))
		return error;
	braid_ud_queue_release(queue);
	return -ENOMEM;
}

int braid_ud_join(const struct braid_rail *rail, struct braid_carrier *sibling,
		  struct braid_carrier **carrier)
{
	if (!(*carrier = create(rail, ud_of(sibling)->queue, sibling->locator.port)))
		return -ENOMEM;
	ud_of(sibling)->queue->users++;
	return 0;
}
