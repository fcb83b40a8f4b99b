/* The UD transport: one packet for each send, which completes whatever becomes of it. */
#include "tests/sim/verbs/objects.h"

#define USE_OWN_QKEY 0x80000000U

/* No program can help racing with a change of the MTU. */
static bool fits(const struct sim_device *device, size_t size)
{
	unsigned mtu = sim_mtu_bytes(device->port.active_mtu);

	SIM_REQUIRE(size <= mtu || device->nic->has_changed_mtu,
		    "a UD send of %zu bytes exceeds MTU %u", size, mtu);
	return size <= mtu;
}

/* The queue pair goes on receiving. */
static void halt_sends(struct sim_qp *qp)
{
	qp->verbs.state = IBV_QPS_SQE;
	qp->fails_next_send = false;
	sim_send_finish_oldest(qp, IBV_WC_LOC_LEN_ERR);
	while (qp->sends.count)
		sim_send_finish_oldest(qp, IBV_WC_WR_FLUSH_ERR);
}

uint64_t sim_ud_transmit(struct sim_qp *qp, struct sim_send *send)
{
	if (!fits(qp->port, send->scatter.size) || qp->fails_next_send) {
		halt_sends(qp);
		return 0;
	}

	struct sim_wire *wire = sim_wire_create(qp, SIM_WIRE_SEND, send->scatter.size);
	uint32_t qkey = send->request.wr.ud.remote_qkey;

	sim_scatter_read(&send->scatter, wire->payload);
	wire->key = qkey & USE_OWN_QKEY ? qp->attributes.qkey : qkey;

	uint64_t done_ns = sim_wire_send(qp, wire, &send->ah->path, send->request.wr.ud.remote_qpn);
	sim_send_finish_oldest(qp, IBV_WC_SUCCESS);
	return done_ns;
}

void sim_ud_arrive(struct sim_qp *qp, const struct sim_wire *wire)
{
	int sender = wire->packet.sender->rank, receiver = qp->context->owner->rank;

	if (sim_faults.watch_ud)
		sim_faults.watch_ud(sender, receiver);
	if (!fits(wire->destination, wire->packet.size))
		return;
	if (wire->key != qp->attributes.qkey) {
		SIM_TRACE("ud: rank %ld has the wrong Q_Key for rank %ld", sender, receiver);
	} else if (sim_receive_place(qp, wire)) {
		SIM_TRACE("ud: %ld bytes from rank %ld reach rank %ld", wire->packet.size, sender,
			  receiver);
	} else {
		SIM_TRACE("ud: rank %ld has no buffer for rank %ld", receiver, sender);
		wire->packet.sender->counters[SIM_RECEIVER_DROPS]++;
	}
}
