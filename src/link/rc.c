/* The life of the RC carrier. rc_connection.c has its queue pairs, and rc_transfer.c the data. */
#include "link/rc.h"

#include <stdlib.h>

#define FIRST_RECEIVES 384
/* One more would double the queue's ring. */
#define RECEIVE_DEPTH 4095
/* Of each connection, on a NIC with no shared receive queue. Some are always spent. */
#define OWN_RECEIVE_DEPTH 40
#define SEND_BUFFERS 256
#define SHALLOW_SEND_DEPTH 32
/* 64 bytes, in a ring that is rounded up to a power of two. */
#define COMPLETION_SIZE 128

static int build_queues(struct braid_rc *rc)
{
	uint32_t shared_depth = rc->receives.stock.limit;
	struct ibv_srq_init_attr init = {.srq_context = &rc->events,
					 .attr = {.max_wr = shared_depth, .max_sge = 1}};

	if (!braid_verbs_cq_create(&rc->cq, &rc->domain,
				   shared_depth +
					   rc->connection_max * (rc->send_depth + rc->own_depth),
				   &rc->events, true))
		return -ENOSPC;
	if (rc->carrier.has_queue_per_sender)
		return 0;
	rc->receives.srq = ibv_create_srq(rc->domain.protection, &init);
	if (!rc->receives.srq)
		return errno == EOPNOTSUPP ? -EOPNOTSUPP : -ENOSPC;
	return braid_receive_queue_fill(&rc->receives);
}

static void demolish_queues(struct braid_rc *rc)
{
	if (rc->receives.srq)
		ibv_destroy_srq(rc->receives.srq);
	rc->receives.srq = NULL;
	braid_verbs_cq_destroy(&rc->cq);
}

static void rebuild_queues(void *argument)
{
	struct braid_rc *rc = argument;

	demolish_queues(rc);
	rc->events.has_failed = false;
	rc->repair_error = build_queues(rc);
}

static void repair(struct braid_rc *rc, uint64_t now_ns)
{
	if (!braid_list_is_empty(&rc->connections) || now_ns < rc->repair_at_ns)
		return;
	if (!rc->repair)
		rc->repair = braid_errand_start(rc->nic->helpers, rebuild_queues, rc);
	if (!braid_errand_is_over(&rc->repair))
		return;
	rc->is_broken = rc->repair_error;
	rc->repair_at_ns = now_ns + BRAID_SECOND;
}

void braid_rc_tend(struct braid_rc *rc, uint64_t now_ns)
{
	braid_nic_read_events(rc->nic);
	rc->is_broken |= rc->events.has_failed;
	rc->needs_care |= rc->is_broken;
	braid_rc_tend_connections(rc, now_ns);
	if (rc->is_broken)
		repair(rc, now_ns);
}

void braid_rc_stop(struct braid_rc *rc)
{
	braid_list_each_safe (struct braid_rc_connection, connection, &rc->connections, link)
		if (connection->rdma_count)
			braid_rc_destroy_now(connection);
}

static int arm_carrier(struct braid_carrier *carrier)
{
	struct braid_rc *rc = container_of(carrier, struct braid_rc, carrier);

	return braid_rc_resume(rc) ? braid_verbs_cq_arm(&rc->cq) : -1;
}

static void grow(struct braid_carrier *carrier, bool is_in_use BRAID_UNUSED)
{
	struct braid_rc *rc = container_of(carrier, struct braid_rc, carrier);

	if (carrier->has_queue_per_sender || !braid_rc_resume(rc))
		return;
	braid_receive_queue_tend(&rc->receives, BRAID_RC_RECEIVES_EACH * rc->connection_count);
	carrier->capacity = braid_receive_capacity(rc->receives.stock.count);
}

/* The shared receive queue is destroyed too, so there is no need to wait for its buffers. */
static void close_carrier(struct braid_carrier *carrier)
{
	struct braid_rc *rc = container_of(carrier, struct braid_rc, carrier);

	braid_list_each_safe (struct braid_rc_connection, connection, &rc->connections, link)
		braid_rc_destroy_now(connection);
	braid_errand_cancel(&rc->repair);
	demolish_queues(rc);
	braid_slab_close(&rc->flush);
	braid_stock_close(&rc->receives.stock);
	braid_stock_close(&rc->sends.stock);
	braid_queue_domain_close(&rc->domain);
	braid_map_destroy(&rc->by_number);
	free(rc);
}

static int open_buffers(struct braid_rc *rc, uint32_t connection_max)
{
	const struct ibv_device_attr *limits = &rc->nic->limits;
	uint32_t wanted = braid_max(
		FIRST_RECEIVES,
		braid_min((uint64_t)connection_max * BRAID_RC_RECEIVES_EACH, RECEIVE_DEPTH));
	uint32_t depth =
		braid_min(braid_slab_share(rc->nic, BRAID_PACKET_MAX, wanted), limits->max_cqe / 2);

	if (braid_slab_open_readable(&rc->flush, rc->nic, BRAID_CACHE_LINE))
		return -ENOMEM;
	if (rc->carrier.has_queue_per_sender)
		rc->own_depth = braid_min(braid_min(depth, OWN_RECEIVE_DEPTH), limits->max_qp_wr);
	else if (braid_stock_open(&rc->receives.stock, rc->nic, BRAID_PACKET_MAX, FIRST_RECEIVES,
				  braid_min(depth, limits->max_srq_wr)))
		return -ENOMEM;
	else
		depth = rc->receives.stock.limit;
	depth = braid_min(depth / 2 + 1, SEND_BUFFERS);
	return braid_send_buffers_open(&rc->sends, rc->nic, BRAID_PACKET_MAX, depth, depth);
}

/*
 * A failing queue pair completes all its requests, signalled or not. Most NICs lock the queue's
 * memory, so where that is short, connections get shallower first and fewer second.
 */
static void fit_completion_queue(struct braid_rc *rc, uint32_t connection_max)
{
	const struct ibv_device_attr *limits = &rc->nic->limits;
	uint32_t own_depth = rc->own_depth;
	uint32_t room = braid_slab_share(rc->nic, COMPLETION_SIZE,
					 limits->max_cqe - rc->receives.stock.limit);

	for (rc->send_depth = BRAID_RC_SEND_DEPTH;
	     rc->send_depth > braid_min(limits->max_qp_wr, limits->max_cqe / 2);)
		rc->send_depth /= 2;
	while (rc->send_depth > SHALLOW_SEND_DEPTH &&
	       room / (rc->send_depth + own_depth) < connection_max)
		rc->send_depth /= 2;
	rc->connection_max =
		braid_min(connection_max, braid_max(room / (rc->send_depth + own_depth), 1));
}

static int open_carrier(const struct braid_rail *rail, uint32_t connection_max, bool has_srq,
			struct braid_rc **opened)
{
	static const struct braid_carrier_ops ops = {.link = "rc",
						     .send = braid_rc_send,
						     .arm = arm_carrier,
						     .grow = grow,
						     .close = close_carrier};
	struct braid_rc *rc = calloc(1, sizeof(*rc));

	if (!rc)
		return -ENOMEM;
	rc->carrier = (struct braid_carrier){.ops = &ops,
					     .rail = rail,
					     .name = rail->nic->name,
					     .has_queue_per_sender = !has_srq,
					     .send_buffers = &rc->sends,
					     .socket = -1};
	rc->nic = rail->nic;
	braid_list_init(&rc->connections);
	braid_list_init(&rc->unflushed);
	braid_queue_domain_open(&rc->domain, rc->nic);

	int error = open_buffers(rc, connection_max);
	fit_completion_queue(rc, connection_max);
	if (error || (error = build_queues(rc))) {
		close_carrier(&rc->carrier);
		return error;
	}
	rc->carrier.capacity = braid_receive_capacity(rc->receives.stock.count + rc->own_depth);
	rc->crossover = braid_crossover_measure(rail);
	*opened = rc;
	return 0;
}

/* A kernel may report shared receive queues that the user's driver cannot make. */
int braid_rc_open(const struct braid_rail *rail, uint32_t connection_max, struct braid_rc **rc)
{
	const struct ibv_device_attr *limits = &rail->nic->limits;

	if (!limits->max_qp_rd_atom || !limits->max_qp_init_rd_atom)
		return -EOPNOTSUPP;

	int error = limits->max_srq ? open_carrier(rail, connection_max, true, rc) : -EOPNOTSUPP;
	return error == -EOPNOTSUPP ? open_carrier(rail, connection_max, false, rc) : error;
}
