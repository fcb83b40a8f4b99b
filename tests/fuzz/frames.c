/*
 * An endpoint with receives posted, sends under way and two regions open, whose peer says whatever
 * the input says. Its one carrier sends nowhere. Each buffer is a block of its own, so that
 * AddressSanitizer sees any step outside one.
 *
 * An input is a series of steps: a kind, a length of two bytes, and that many bytes.
 */
#include <stdlib.h>

#include "ops/receive.h"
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

static void start_access(uint8_t choice, struct iovec block)
{
	struct braid_access_args args = {.head = {.opcode = choice & 1 ? BRAID_READ : BRAID_WRITE,
						  .range_count = 1,
						  .ranges = {{.len = block.iov_len}}},
					 .flags = FI_RMA | (choice & 1 ? FI_READ : FI_WRITE)};

	braid_buffer_init(choice & 1 ? &args.result : &args.payload, &block, 1);
	braid_access(peer, &args);
}

static void start_operation(uint8_t choice)
{
	static const size_t sizes[] = {1, 100, 3000, 40000};
	static const uint64_t receive_flags[] = {FI_TAGGED, FI_MSG, FI_MSG | FI_MULTI_RECV,
						 FI_TAGGED | FI_PEEK | FI_DISCARD};
	struct iovec block = new_block(sizes[choice & 3]);
	struct braid_operation operation = {&block, 1, .ignore = choice & 0x80 ? UINT64_MAX : 0,
					    .flags = FI_COMPLETION};
	uint8_t variant = choice >> 2 & 3;

	if (choice & 0x20) {
		operation.flags |= receive_flags[variant];
		braid_receive_slowly(&(struct braid_receiver){&matcher, &bindings, 1},
				     choice & 0x10 ? peer : NULL, &operation);
	} else if (choice & 0x10) {
		start_access(variant, block);
	} else {
		operation.flags |= FI_TAGGED | (variant ? FI_DELIVERY_COMPLETE : 0);
		braid_send_slowly(peer, &operation);
	}
}

static void take_packet(enum step step, const uint8_t *bytes, size_t size)
{
	const struct braid_remote *remote = peer->channel.remote;
	size_t offset = step == STEP_FRAME ? sizeof(struct braid_header) : 0;
	struct braid_header header = {.window = 64};
	char *packet = malloc(offset + size);

	braid_copy(packet + offset, bytes, size);
	if (step != STEP_PACKET && offset + size >= sizeof(header) && remote) {
		if (step == STEP_OWN_PACKET)
			memcpy(&header, packet, sizeof(header));
		header.version = BRAID_WIRE_VERSION;
		header.to = engine.hub.masked_id;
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

void fuzz_frames(const uint8_t *bytes, size_t size)
{
	struct braid_mr mrs[] = {{.key = 0, .rights = FI_REMOTE_READ | FI_REMOTE_WRITE},
				 {.key = 1, .base = 4096, .rights = FI_REMOTE_READ}};
	struct braid_map by_key = {0};

	for (size_t i = 0; i < BRAID_COUNT(mrs); i++) {
		mrs[i].entry = braid_cache_add_mr(&site.cache, new_block(MR_SIZE), 0, false);
		braid_map_put(&by_key, mrs[i].key, &mrs[i]);
	}
	rig_open(BRAID_LINK_UDP, &(struct braid_hub_config){0}, &by_key);
	peer = braid_engine_name(&engine, 0, &peer_record);
	braid_channel_connect(&peer->channel);
	take_steps(bytes, size);
	rig_close();
	for (size_t at = 0; at < MR_SIZE; at++)
		if (((uint8_t *)blocks[1])[at] != UNTOUCHED)
			abort();
	for (size_t i = 0; i < BRAID_COUNT(mrs); i++) {
		if (mrs[i].users)
			abort();
		braid_cache_remove_mr(mrs[i].entry);
	}
	braid_map_destroy(&by_key);
	while (block_count)
		free(blocks[--block_count]);
}
