/*
 * An endpoint with receives posted, sends under way and two regions open, whose peer says whatever
 * the input says. Its one carrier sends nowhere. Each buffer is a block of its own, so that
 * AddressSanitizer sees any step outside one.
 *
 * An input is a series of steps: a kind, a length of two bytes, and that many bytes.
 */
#include <stdlib.h>

#include "tests/fuzz/rig.h"

#define UNTOUCHED 0x5a
#define MR_SIZE 300

enum step {
	STEP_PACKET,	 /* as it is */
	STEP_OWN_PACKET, /* with the right version and ids, and numbers counted from the next due */
	STEP_FRAME,	 /* the body of the next frame in order */
	STEP_TIME,
	STEP_OPERATION,
	STEP_KINDS
};

static struct braid_peer *peer;
static void *blocks[64];
static unsigned block_count;

static struct iovec new_block(size_t size)
{
	blocks[block_count] = memset(malloc(size), UNTOUCHED, size);
	return (struct iovec){blocks[block_count++], size};
}

static int start_access(uint8_t choice, struct braid_request *request)
{
	struct braid_access access = {.head = {.opcode = choice & 1 ? BRAID_READ : BRAID_WRITE,
					       .range_count = 1,
					       .ranges = {{.length = request->buffer.length}}}};

	*(choice & 1 ? &access.result : &access.payload) = request->buffer;
	return braid_partner_access(braid_peer_partner(peer), &access, request);
}

static int start_receive(uint8_t choice, struct braid_request *request)
{
	static const unsigned flags[] = {BRAID_TAGGED, 0, BRAID_DIVISIBLE, BRAID_TAGGED};
	struct braid_inbox *source = choice & 0x10 ? braid_peer_inbox(peer) : NULL;
	uint64_t ignore = choice & 0x80 ? UINT64_MAX : 0;
	uint8_t variant = choice >> 2 & 3;

	request->flags = flags[variant];
	if (variant < 3)
		return braid_matcher_post(&matcher, source, 0, ignore, request);
	braid_matcher_probe(&matcher, source, 0, ignore, request, &request->status);
	return braid_matcher_take_claimed(&matcher, request, request);
}

static int start_send(uint8_t choice, struct braid_request *request)
{
	struct braid_peer *target = peer;

	if (choice & 0x40 && !(target = braid_map_get(&bindings.named_siblings, 1)))
		target = braid_engine_name_sibling(&engine, 0, 1);
	request->flags = BRAID_TAGGED | (choice & 0xc ? BRAID_AWAIT_ARRIVAL : 0);
	return braid_outbox_send(braid_peer_outbox(target), 0, 0, request);
}

static void start_operation(uint8_t choice)
{
	static const size_t sizes[] = {1, 100, 3000, 40000};
	struct braid_request *request = rig_request(0, new_block(sizes[choice & 3]));

	if (choice & 0x20   ? start_receive(choice, request)
	    : choice & 0x10 ? start_access(choice >> 2, request)
			    : start_send(choice, request))
		free(request);
}

static void take_packet(enum step step, const uint8_t *bytes, size_t size)
{
	const struct braid_remote *remote = braid_peer_channel(peer)->remote;
	size_t offset = step == STEP_FRAME ? sizeof(struct braid_header) : 0;
	struct braid_header header = {.window = 64};
	char *packet = malloc(offset + size);

	braid_copy(packet + offset, bytes, size);
	if (step != STEP_PACKET && offset + size >= sizeof(header) && remote) {
		if (step == STEP_OWN_PACKET)
			memcpy(&header, packet, sizeof(header));
		header.version = BRAID_WIRE_VERSION;
		header.to = hub->masked_id;
		header.from = PEER_ID;
		header.sequence += remote->reliable.in.expected;
		header.ack +=
			step == STEP_FRAME ? remote->reliable.out.sent : remote->reliable.out.acked;
		memcpy(packet, &header, sizeof(header));
	}
	carrier.receive(carrier.owner, &carrier, packet, offset + size);
	free(packet);
}

static void take_steps(const uint8_t *bytes, size_t size)
{
	while (size >= 3) {
		enum step step = bytes[0] % STEP_KINDS;
		size_t length =
			step < STEP_TIME ? braid_min(bytes[1] | bytes[2] << 8, size - 3) : 0;

		if (step == STEP_TIME)
			now_ns += bytes[1] * BRAID_MS;
		else if (step != STEP_OPERATION)
			take_packet(step, bytes + 3, length);
		else if (block_count < BRAID_COUNT(blocks))
			start_operation(bytes[1]);
		rig_poll();
		bytes += 3 + length;
		size -= 3 + length;
	}
}

static struct braid_mr *open_mr(uint64_t key, uint64_t base, unsigned rights)
{
	struct braid_mr *mr = malloc(sizeof(*mr));

	if (!mr)
		abort();
	*mr = (struct braid_mr){.key = key, .base = base, .rights = rights};
	braid_cache_add_mr(&shared.cache, &mr->entry, new_block(MR_SIZE), 0, false);
	braid_mr_table_add(&mrs, mr);
	return mr;
}

void fuzz_frames(const uint8_t *bytes, size_t size)
{
	struct braid_mr *open[2];

	rig_open(BRAID_LINK_UDP, &(struct braid_hub_config){0});
	open[0] = open_mr(0, 0, BRAID_MAY_READ | BRAID_MAY_WRITE);
	open[1] = open_mr(1, 4096, BRAID_MAY_READ);
	peer = braid_engine_name(&engine, 0, &peer_record);
	braid_channel_connect(braid_peer_channel(peer));
	take_steps(bytes, size);
	rig_close();
	for (size_t at = 0; at < MR_SIZE; at++)
		if (((uint8_t *)blocks[1])[at] != UNTOUCHED)
			abort();
	for (size_t i = 0; i < BRAID_COUNT(open); i++) {
		if (open[i]->holder_count)
			abort();
		braid_cache_remove_mr(&open[i]->entry);
	}
	while (block_count)
		free(blocks[--block_count]);
}
