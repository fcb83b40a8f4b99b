/* Tells which step of braid's protocol a packet is. Only this file knows the wire format. */
#include <string.h>

#include "tests/sim/random/rails.h"
#include "tests/sim/verbs/control.h"
#include "wire/frames.h"
#include "wire/packet.h"

/* The first counter is no step, so a gap in a table reads as one that it does not list. */
#define LOOK_UP(table, index) \
	((index) < SIM_LENGTH(table) && (table)[index] ? (table)[index] : SIM_AT_OTHER)

static const enum sim_counter by_operation[] = {
	[SIM_WIRE_WRITE] = SIM_AT_RDMA_WRITE,
	[SIM_WIRE_READ] = SIM_AT_RDMA_READ,
	[SIM_WIRE_READ_RESPONSE] = SIM_AT_READ_RESPONSE,
	[SIM_WIRE_ACK] = SIM_AT_RC_ACK,
};

static const enum sim_counter by_packet[] = {
	[BRAID_PACKET_PIECE] = SIM_AT_PIECE,
	[BRAID_PACKET_ACK] = SIM_AT_ACK,
	[BRAID_PACKET_PROBE] = SIM_AT_PROBE,
	[BRAID_PACKET_HELLO] = SIM_AT_HELLO,
	[BRAID_PACKET_HELLO_REPLY] = SIM_AT_HELLO_REPLY,
	[BRAID_PACKET_FIN] = SIM_AT_FIN,
	[BRAID_PACKET_FIN_REPLY] = SIM_AT_FIN,
};

static const enum sim_counter by_control[] = {
	[BRAID_CONTROL_OFFER] = SIM_AT_OFFER,
	[BRAID_CONTROL_READY] = SIM_AT_READY,
	[BRAID_CONTROL_CLOSE] = SIM_AT_CLOSE,
};

static const enum sim_counter by_frame[] = {
	[BRAID_EAGER] = SIM_AT_EAGER, [BRAID_RTS] = SIM_AT_RTS,	      [BRAID_MORE] = SIM_AT_MORE,
	[BRAID_DATA] = SIM_AT_DATA,   [BRAID_KEY] = SIM_AT_KEY,	      [BRAID_CTS] = SIM_AT_CTS,
	[BRAID_DONE] = SIM_AT_DONE,   [BRAID_REVOKE] = SIM_AT_REVOKE,
};

static enum sim_counter step_of_frame(const uint8_t *frame)
{
	uint8_t flags = *frame <= BRAID_RTS ? frame[offsetof(struct braid_envelope, flags)] : 0;

	if (flags & BRAID_IS_ACCESS)
		return SIM_AT_ACCESS;
	return flags & BRAID_IS_RESPONSE ? SIM_AT_RESPONSE : LOOK_UP(by_frame, *frame);
}

enum sim_counter sim_step_of(struct sim_packet *packet)
{
	enum sim_wire_kind operation = sim_wire_kind_of(packet);
	struct braid_header header;

	if (operation == SIM_WIRE_SEND && packet->carrier == SIM_RC && packet->size &&
	    *sim_packet_payload(packet) & BRAID_IS_BRIEF)
		return SIM_AT_EAGER;
	if (operation != SIM_WIRE_SEND || packet->size < sizeof(header))
		return LOOK_UP(by_operation, operation);
	memcpy(&header, sim_packet_payload(packet), sizeof(header));

	const uint8_t *body = sim_packet_payload(packet) + sizeof(header);
	if (header.kind == BRAID_PACKET_FRAME)
		return step_of_frame(body);
	if (header.kind == BRAID_PACKET_CONTROL)
		return LOOK_UP(by_control, body[offsetof(struct braid_control, kind)]);
	return LOOK_UP(by_packet, header.kind);
}
