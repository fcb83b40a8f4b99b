/*
 * Naming a peer by host and port. A query at that UDP port is answered with the endpoint's record,
 * and nothing else travels there. The answer keeps no state, and is no larger than the query.
 */
#include <unistd.h>

#include "channel/remote.h"
#include "link/socket.h"

#define QUERIES_PER_POLL 64

struct packet {
	struct braid_query query;
	uint8_t record[BRAID_MTU_MIN - sizeof(struct braid_query)];
};

_Static_assert(sizeof(struct braid_query) + BRAID_RECORD_SIZE_MAX + BRAID_SIGNATURE_SIZE <=
		       BRAID_MTU_MIN,
	       "an answer fits the size of a query");

int braid_bootstrap_open(struct braid_hub *hub, const struct braid_ip_port *bootstrap)
{
	hub->self.bootstrap = *bootstrap;

	int file = braid_socket_listen(&hub->self.bootstrap, hub->settings->traffic_class);
	if (file < 0)
		return file;
	hub->bootstrap_sockets[BRAID_BOOTSTRAP_OWN] = file;
	hub->self.has_bootstrap = true;
	return 0;
}

/* A query that cannot be sent is lost like any other, and repeated. */
void braid_bootstrap_query(struct braid_channel *channel)
{
	const struct braid_ip_port *bootstrap = &channel->record->bootstrap;
	bool is_v4 = braid_ip_is_v4(&bootstrap->ip);
	int *file = &channel->hub->bootstrap_sockets[is_v4 ? BRAID_BOOTSTRAP_QUERY_V4
							   : BRAID_BOOTSTRAP_QUERY_V6];
	struct braid_ip wildcard = braid_ip_wildcard(is_v4);

	if (*file < 0)
		*file = braid_socket_open(&wildcard, &(uint16_t){0},
					  channel->hub->settings->traffic_class);
	if (*file < 0 || (!channel->query_nonce && braid_host_random(&channel->query_nonce)))
		return;

	struct packet packet = {.query = {.version = BRAID_WIRE_VERSION,
					  .bootstrap_key = braid_bootstrap_key(bootstrap),
					  .nonce = channel->query_nonce}};
	braid_secret_sign_packet(channel->hub->secret, &packet,
				 sizeof(packet) - BRAID_SIGNATURE_SIZE);
	braid_socket_send(*file, &packet, sizeof(packet), bootstrap);
}

/* False for an asker with another version or auth_key, who learns only our version. */
static bool answer(struct braid_hub *hub, struct packet *packet, const struct braid_ip_port *from)
{
	bool is_our_version = packet->query.version == BRAID_WIRE_VERSION;
	bool is_admitted = is_our_version &&
			   braid_secret_verify_packet(hub->secret, packet,
						      sizeof(*packet) - BRAID_SIGNATURE_SIZE);
	size_t record_size = is_admitted ? hub->encoded_record_size : 1;
	size_t size = sizeof(packet->query) + record_size + BRAID_SIGNATURE_SIZE;

	if (!is_our_version)
		braid_hub_explain_version(hub, packet->query.version);
	packet->query.version = BRAID_WIRE_VERSION;
	packet->query.is_answer = true;
	memcpy(packet->record, hub->encoded_record, record_size);
	/*
	 * A refusal is not signed, since a signature would let the asker test guesses at the key
	 * offline.
	 */
	if (is_admitted)
		braid_secret_sign_packet(hub->secret, packet, size - BRAID_SIGNATURE_SIZE);
	else
		memset(packet->record + record_size, 0, BRAID_SIGNATURE_SIZE);
	braid_socket_send(hub->bootstrap_sockets[BRAID_BOOTSTRAP_OWN], packet, size, from);
	return is_admitted;
}

static bool take_answer(struct braid_hub *hub, const struct packet *packet, size_t size)
{
	struct braid_channel *channel =
		braid_map_get(&hub->by_bootstrap, packet->query.bootstrap_key);
	size_t record_size = size - sizeof(packet->query) - BRAID_SIGNATURE_SIZE;

	if (!channel || !channel->query_nonce || channel->query_nonce != packet->query.nonce)
		return false;
	/* Without a signature, an answer is taken only as a refusal of a query that is pending. */
	if (packet->query.version == BRAID_WIRE_VERSION && record_size > 1 &&
	    braid_secret_verify_packet(hub->secret, packet, size - BRAID_SIGNATURE_SIZE))
		braid_channel_take_record(channel, packet->record, record_size);
	else if (channel->record->id)
		return false;
	else if (packet->query.version != BRAID_WIRE_VERSION)
		braid_channel_fail_for_version(channel, packet->query.version);
	else
		braid_channel_fail(channel, "has another auth_key than this endpoint");
	return true;
}

static bool read_packet(struct braid_hub *hub, enum braid_bootstrap_socket which)
{
	struct braid_ip_port from;
	struct packet packet;
	int file = hub->bootstrap_sockets[which];
	ssize_t got = file < 0 ? -1 : braid_socket_receive(file, &packet, sizeof(packet), &from);
	size_t size = got;

	if (got < 0)
		return false;
	if (which == BRAID_BOOTSTRAP_OWN)
		hub->bootstrap_stats.dropped += size != sizeof(packet) || packet.query.is_answer ||
						!answer(hub, &packet, &from);
	else
		hub->bootstrap_stats.dropped +=
			size <= sizeof(packet.query) + BRAID_SIGNATURE_SIZE ||
			!packet.query.is_answer || !take_answer(hub, &packet, size);
	return true;
}

unsigned braid_bootstrap_poll(struct braid_hub *hub)
{
	unsigned events = 0;

	for (unsigned which = 0; which < BRAID_BOOTSTRAP_SOCKETS; which++)
		for (unsigned count = 0; count < QUERIES_PER_POLL && read_packet(hub, which);
		     count++)
			events++;
	return events;
}

void braid_bootstrap_close(struct braid_hub *hub)
{
	for (unsigned which = 0; which < BRAID_BOOTSTRAP_SOCKETS; which++) {
		if (hub->bootstrap_sockets[which] >= 0)
			close(hub->bootstrap_sockets[which]);
		hub->bootstrap_sockets[which] = -1;
	}
}
