/* Checks what comes from the network, and hands it to the channel that it is for. */
#include "channel/internal.h"
#include "link/rc_poll.h"

/* Only a hello can bring a peer that the application has not named. */
static struct braid_channel *find_sender(struct braid_hub *hub, const struct braid_header *header,
					 const char *body, size_t size)
{
	struct braid_channel *channel = NULL;
	struct braid_record record;

	if (!braid_packet_is_hello(header))
		channel = braid_map_get(&hub->by_id, header->from);
	else if (braid_record_decode(&record, body, size) || !record.is_whole ||
		 braid_channel_introduced(hub, header->from, &record, &channel))
		return NULL;
	return channel && channel->record->id && header->from != hub->local.self.id ? channel
										    : NULL;
}

static __attribute__((noinline)) bool take_any(struct braid_hub *hub, struct braid_carrier *carrier,
					       const struct braid_header *header, const char *body,
					       size_t size)
{
	struct braid_channel *channel =
		braid_reliable_admits(&hub->reliable, carrier, header->kind, size)
			? find_sender(hub, header, body, size)
			: NULL;

	if (!channel || !braid_channel_remote(channel))
		return false;
	/* Datagrams start no timer, and so would leave their sender looking idle. */
	if (header->kind == BRAID_PACKET_DATAGRAM)
		channel->quiet_visits = 0;
	if (braid_packet_is_of_round(header))
		braid_network_count_hello(&hub->network);
	braid_reliable_take(&channel->remote->reliable, carrier, header, body, size);
	return true;
}

BRAID_INLINE bool take_usual(struct braid_hub *hub, struct braid_carrier *carrier,
			     const struct braid_header *header, const char *body, size_t size)
{
	struct braid_channel *channel = braid_map_get(&hub->by_id, header->from);

	return !braid_skips_fast_paths && channel && channel->remote &&
	       braid_reliable_take_usual(&channel->remote->reliable, carrier, header, body, size);
}

static BRAID_FLAT void receive(void *owner, struct braid_carrier *carrier, const char *packet,
			       size_t size)
{
	struct braid_hub *hub = owner;
	struct braid_header header;

	if (likely(size >= sizeof(header) && size <= BRAID_PACKET_MAX)) {
		memcpy(&header, packet, sizeof(header));
		packet += sizeof(header);
		size -= sizeof(header);
		if (unlikely(header.to != hub->masked_id))
			goto drop;
		if (unlikely(header.version != BRAID_WIRE_VERSION)) {
			braid_hub_explain_version(hub, header.version);
			goto drop;
		}

		unsigned rail = braid_way_to_rail(header.way);
		struct braid_carrier *meant =
			likely(rail == carrier->locator.rail)
				? carrier
				: braid_network_redirect(&hub->network, carrier, rail);
		if (likely(meant) && (take_usual(hub, meant, &header, packet, size) ||
				      take_any(hub, meant, &header, packet, size)))
			return;
	}
drop:
	carrier->stats.dropped++;
}

static __attribute__((noinline)) void receive_full(struct braid_rc_connection *connection,
						   const char *packet, size_t size)
{
	struct braid_carrier *carrier = connection->route.carrier;
	struct braid_hub *hub = carrier->owner;
	struct braid_header header = {0};

	if (likely(size >= sizeof(header)))
		memcpy(&header, packet, sizeof(header));

	const struct braid_channel *channel = braid_map_get(&hub->by_id, header.from);
	connection->reader = NULL;
	if (likely(channel && channel->remote && header.to == hub->masked_id))
		braid_reliable_keep_step(&channel->remote->reliable, connection, &header);
	receive(hub, carrier, packet, size);
}

/* After a brief packet that makes no sense, no other can be trusted until a full one comes. */
static void receive_by_rc(struct braid_rc_connection *connection, char *packet, size_t size)
{
	if (!(*packet & BRAID_IS_BRIEF)) {
		receive_full(connection, packet, size);
	} else if (unlikely(!braid_reliable_take_brief(connection, packet, size))) {
		connection->reader = NULL;
		connection->route.carrier->stats.dropped++;
	}
}

static BRAID_FLAT unsigned poll_rc(struct braid_carrier *carrier)
{
	return braid_rc_poll(carrier, receive_by_rc);
}

/* Only hosts on the packet's path have seen both ids, so nobody else can forge this. */
static void take_unreachable(void *owner, struct braid_carrier *carrier, const char *packet,
			     size_t size)
{
	struct braid_hub *hub = owner;
	struct braid_header header;

	if (size < sizeof(header))
		return;
	memcpy(&header, packet, sizeof(header));
	braid_list_each (struct braid_channel, channel, &hub->agenda.timed, timed_link) {
		if (channel->remote &&
		    braid_reliable_has_sent(&channel->remote->reliable, &header)) {
			braid_paths_note_unreachable(braid_remote_paths(channel->remote), carrier);
			return;
		}
	}
}

static void follow_rail(void *owner, unsigned rail, bool has_moved)
{
	struct braid_hub *hub = owner;

	braid_list_each (struct braid_channel, channel, &hub->channels, link)
		if (channel->remote)
			braid_paths_follow_rail(braid_remote_paths(channel->remote), rail,
						has_moved);
}

const struct braid_network_upcalls braid_hub_network_upcalls = {.receive = receive,
								.poll_rc = poll_rc,
								.unreachable = take_unreachable,
								.rail_changed = follow_rail};
