/* Says in words what an engine waits for, and on which peer. */
#include "base/log.h"
#include "engine/internal.h"

#define PEERS_SHOWN 64

/* Takes back a heading that has got no line. */
static bool keep_if(bool has_lines, char *heading)
{
	if (!has_lines)
		*heading = '\0';
	return has_lines;
}

static bool describe_peer(struct braid_peer *peer, char *text, size_t capacity)
{
	const struct braid_channel *channel = braid_peer_channel(peer);
	unsigned access_count = braid_partner_access_count(&peer->partner);
	char *heading = text + strlen(text);

	braid_append(text, capacity, "  peer ");
	braid_record_describe(braid_channel_record(channel), text, capacity);
	braid_append(text, capacity, "\n");

	bool has_lines = braid_inbox_describe(braid_peer_inbox(peer), text, capacity);
	has_lines |= braid_outbox_describe(braid_peer_outbox(peer), text, capacity);
	if (access_count)
		braid_append(text, capacity, "    unfinished RMA and atomics: %u\n", access_count);
	braid_channel_describe(channel, text, capacity);
	return keep_if(has_lines || access_count || braid_channel_unread(channel), heading);
}

void braid_engine_describe(struct braid_engine *engine, char *text, size_t capacity)
{
	char *heading = text + strlen(text);
	size_t count = 0;

	braid_append(text, capacity, "  any peer\n");

	bool awaits_anyone =
		keep_if(braid_matcher_describe(engine->bound->matcher, text, capacity), heading);
	braid_each_channel (channel, braid_engine_hub(engine))
		count += count < PEERS_SHOWN
				 ? describe_peer(braid_peer_of(channel), text, capacity)
				 : describe_peer(braid_peer_of(channel), (char[1]){""}, 1);
	if (count > PEERS_SHOWN)
		braid_append(text, capacity, "  and %zu more peers\n", count - PEERS_SHOWN);
	if (!count && !awaits_anyone)
		braid_append(text, capacity, "  waits for nothing\n");
}
