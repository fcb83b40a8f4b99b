/* The UD transport: one packet for each send, which completes whatever becomes of it. */
#include "tests/sim/verbs/objects.h"

#define USE_OWN_QKEY 0x80000000U

static void check_fits(const struct sim_device *device, size_t size)
{
	SIM_REQUIRE(size <= sim_mtu_bytes(device->port.active_mtu),
		    "a UD send of %zu bytes exceeds MTU %u", size,
		    sim_mtu_bytes(device->port.active_mtu));
}

uint64_t sim_ud_transmit(struct sim_qp *qp, struct sim_send *send)
{
	struct sim_wire *wire = sim_wire_create(qp, SIM_WIRE_SEND, send->scatter.size);
	uint32_t qkey = send->request.wr.ud.remote_qkey;

	check_fits(qp->context->device, send->scatter.size);
	sim_scatter_read(&send->scatter, wire->payload);
	wire->key = qkey & USE_OWN_QKEY ? qp->attributes.qkey : qkey;

	uint64_t done_ns = sim_wire_send(wire, &send->ah->path, send->request.wr.ud.remote_qpn);
	sim_send_finish_oldest(qp, IBV_WC_SUCCESS);
	return done_ns;
}

void sim_ud_arrive(struct sim_qp *qp, const struct sim_wire *wire)
{
	int sender = wire->packet.sender->rank, receiver = qp->context->owner->rank;

	check_fits(wire->destination, wire->packet.size);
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
