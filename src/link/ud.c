/*
 * The UD carrier: one queue pair that reaches every peer. Send slot N owns bounce buffer N, and
 * sends complete in order, so two counters say which buffers are free.
 */
#include <stdlib.h>

#include "base/host.h"
#include "base/log.h"
#include "base/map.h"
#include "link/queues.h"

#define SEND_DEPTH 256
#define RECEIVE_DEPTH 1024
#define GRH_SIZE 40
#define LAST_SEND_NS (50 * BRAID_US)
/* Any value below 2^31 will do; those above are privileged. */
#define QKEY 0x0b4a1d00
/* LIDs and queue pair numbers repeat between planes; the key keeps a datagram to its own rail. */
#define QKEY_OF(locator) (QKEY + (locator)->rail)

/* One per remote port, shared by its processes. Kept until close, as a send may still use it. */
struct handle {
	struct ibv_ah *ah;
	struct braid_ip gid;
	uint16_t lid;
};

struct ud {
	struct braid_carrier carrier;
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	uint64_t posted, completed;
	uint32_t inline_max;
	uint32_t signal_mask;
	struct braid_slab bounce; /* a power of two of buffers */
	struct braid_inbox inbox;
	struct braid_map handles;
};

static struct ud *ud_of(struct braid_carrier *carrier)
{
	return container_of(carrier, struct ud, carrier);
}

static struct ibv_ah *handle_for(struct ud *ud, const struct braid_locator *remote)
{
	uint64_t key = braid_hash(BRAID_HASH_START + remote->lid, &remote->ip, sizeof(remote->ip));
	struct handle *handle;

	for (; (handle = braid_map_get(&ud->handles, key)); key++)
		if (handle->lid == remote->lid &&
		    !memcmp(&handle->gid, &remote->ip, sizeof(remote->ip)))
			return handle->ah;

	const struct braid_rail *rail = ud->carrier.rail;
	struct ibv_ah_attr path = braid_rail_path_to(rail, remote);
	struct ibv_ah *ah = ibv_create_ah(rail->nic->protection, &path);
	if (!ah) {
		char local_gid[INET6_ADDRSTRLEN], remote_gid[INET6_ADDRSTRLEN];

		braid_warn("%s has no address handle from GID %s to GID %s: %s\n", rail->name,
			   braid_ip_format(&rail->locator.ip, local_gid),
			   braid_ip_format(&remote->ip, remote_gid), strerror(errno));
		return NULL;
	}
	handle = malloc(sizeof(*handle));
	if (!handle || braid_map_put(&ud->handles, key, handle)) {
		free(handle);
		ibv_destroy_ah(ah);
		return NULL;
	}
	*handle = (struct handle){ah, remote->ip, remote->lid};
	return ah;
}

static int aim(struct braid_carrier *carrier, const struct braid_locator *remote,
	       struct braid_route *route)
{
	struct ibv_ah *handle = handle_for(ud_of(carrier), remote);

	if (!handle)
		return -FI_EHOSTUNREACH;
	*route = (struct braid_route){.carrier = carrier,
				      .mtu = braid_min(carrier->locator.mtu, remote->mtu),
				      .ud = {handle, remote->port, QKEY_OF(remote)}};
	return 0;
}

static unsigned send_packets(struct braid_route *route, const struct braid_packet *packets,
			     unsigned count)
{
	struct ud *ud = ud_of(route->carrier);
	struct ibv_send_wr requests[BRAID_BATCH_MAX];
	struct ibv_sge entries[BRAID_BATCH_MAX];

	count = braid_min(count, ud->bounce.count - (ud->posted - ud->completed));
	for (unsigned i = 0; i < count; i++) {
		struct ibv_send_wr *request = &requests[i];
		uint64_t number = ud->posted + i;
		char *bounce = NULL;

		if (!braid_fits_inline(&packets[i], ud->inline_max))
			bounce = braid_slab_buffer(&ud->bounce, number & (ud->bounce.count - 1));
		braid_prepare_send(request, &entries[i], &packets[i], bounce, ud->bounce.key);
		request->wr_id = number + 1;
		if (!(request->wr_id & ud->signal_mask))
			request->send_flags |= IBV_SEND_SIGNALED;
		request->wr.ud.ah = route->ud.handle;
		request->wr.ud.remote_qpn = route->ud.qp_number;
		request->wr.ud.remote_qkey = route->ud.qkey;
	}
	count = braid_post_sends(ud->qp, requests, count);
	ud->posted += count;
	return count;
}

/* A failed send halts the queue and flushes the rest, which the channel sees as loss. */
static BRAID_SLOW void resume_sending(struct ud *ud, enum ibv_wc_status status)
{
	struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTS};

	if (status == IBV_WC_WR_FLUSH_ERR)
		return;
	braid_warn("a UD send on %s failed: %s\n", ud->carrier.name, ibv_wc_status_str(status));
	if (ibv_modify_qp(ud->qp, &attributes, IBV_QP_STATE))
		braid_warn("the UD queue pair on %s cannot resume\n", ud->carrier.name);
}

static unsigned poll_queue(struct braid_carrier *carrier)
{
	struct ud *ud = ud_of(carrier);
	struct ibv_wc completions[BRAID_POLL_BATCH];
	int count = ibv_poll_cq(ud->cq, BRAID_POLL_BATCH, completions);

	for (int i = 0; i < count; i++) {
		const struct ibv_wc *completion = &completions[i];

		if (completion->wr_id & BRAID_WORK_IS_RECEIVE) {
			braid_inbox_deliver(&ud->inbox, carrier, completion, GRH_SIZE);
			continue;
		}
		ud->completed = completion->wr_id;
		if (unlikely(completion->status != IBV_WC_SUCCESS))
			resume_sending(ud, completion->status);
	}
	return count > 0 ? count : 0;
}

static int arm_queue(struct braid_carrier *carrier)
{
	return braid_cq_arm(ud_of(carrier)->cq);
}

static void close_queue(struct braid_carrier *carrier)
{
	struct ud *ud = ud_of(carrier);

	/* The last send is often a FIN or its reply, and goes down with the queue pair. */
	if (ud->posted != ud->completed)
		braid_host_nap(LAST_SEND_NS);
	if (ud->qp)
		ibv_destroy_qp(ud->qp);
	braid_cq_destroy(ud->cq);
	for (size_t i = 0; i < ud->handles.capacity; i++) {
		struct handle *handle = ud->handles.slots[i].value;

		if (handle)
			ibv_destroy_ah(handle->ah);
		free(handle);
	}
	braid_map_destroy(&ud->handles);
	braid_slab_close(&ud->bounce);
	braid_slab_close(&ud->inbox.slab);
	free(ud);
}

static int open_buffers(struct ud *ud, const struct braid_nic *nic)
{
	uint32_t limit = braid_min(nic->limits.max_qp_wr, nic->limits.max_cqe / 2);
	uint32_t mtu = ud->carrier.locator.mtu, send_depth = SEND_DEPTH;

	while (send_depth > limit)
		send_depth /= 2;
	/* With little lockable memory, each attempt leaves more of it for the receive side. */
	for (; send_depth; send_depth /= 4) {
		if (braid_slab_open(&ud->bounce, nic, mtu, send_depth))
			break;
		if (!braid_slab_open(&ud->inbox.slab, nic, GRH_SIZE + mtu,
				     braid_min(RECEIVE_DEPTH, limit)))
			return 0;
		braid_slab_close(&ud->bounce);
	}
	return -FI_ENOMEM;
}

static int open_queue(struct ud *ud, const struct braid_rail *rail)
{
	ud->cq = braid_cq_create(rail->nic, ud->bounce.count + ud->inbox.slab.count);
	if (!ud->cq)
		return -FI_ENOSPC;

	struct ibv_qp_init_attr init = {.send_cq = ud->cq,
					.recv_cq = ud->cq,
					.cap = {.max_send_wr = ud->bounce.count,
						.max_recv_wr = ud->inbox.slab.count,
						.max_send_sge = 1,
						.max_recv_sge = 1},
					.qp_type = IBV_QPT_UD};
	ud->inbox.qp = ud->qp = braid_create_qp(rail->nic, &init);
	if (!ud->qp)
		return -FI_ENOSPC;
	ud->inline_max = init.cap.max_inline_data;

	struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT,
					 .pkey_index = rail->pkey_index,
					 .port_num = rail->port_number,
					 .qkey = QKEY_OF(&rail->locator)};
	if (ibv_modify_qp(ud->qp, &attributes,
			  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY))
		return -FI_EIO;
	attributes.qp_state = IBV_QPS_RTR;
	if (ibv_modify_qp(ud->qp, &attributes, IBV_QP_STATE))
		return -FI_EIO;
	attributes.qp_state = IBV_QPS_RTS;
	if (ibv_modify_qp(ud->qp, &attributes, IBV_QP_STATE | IBV_QP_SQ_PSN))
		return -FI_EIO;
	return braid_inbox_fill(&ud->inbox);
}

int braid_ud_open(const struct braid_rail *rail, struct braid_carrier **carrier)
{
	static const struct braid_carrier_ops ops = {"ud",	 aim,	    send_packets,
						     poll_queue, arm_queue, close_queue};
	struct ud *ud = calloc(1, sizeof(*ud));

	if (!ud)
		return -FI_ENOMEM;
	ud->carrier = (struct braid_carrier){
		.ops = &ops, .rail = rail, .name = rail->name, .locator = rail->locator};

	int error = open_buffers(ud, rail->nic);
	if (!error)
		error = open_queue(ud, rail);
	if (error) {
		close_queue(&ud->carrier);
		return error;
	}
	ud->signal_mask = braid_min(BRAID_SIGNAL_INTERVAL, (ud->bounce.count + 1) / 2) - 1;
	ud->carrier.locator.port = ud->qp->qp_num;
	ud->carrier.capacity = ud->inbox.slab.count - ud->inbox.batch;
	*carrier = &ud->carrier;
	return 0;
}
