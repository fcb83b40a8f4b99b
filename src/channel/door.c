/*
 * Naming a peer by host and port. A knock at that UDP port is answered with the endpoint's record,
 * and nothing else travels there. The answer keeps no state, and is no larger than the knock.
 */
#include <unistd.h>

#include "channel/remote.h"
#include "link/socket.h"

#define KNOCKS_PER_POLL 64

struct packet {
	struct braid_knock knock;
	uint8_t record[BRAID_MTU_MIN - sizeof(struct braid_knock)];
};

_Static_assert(sizeof(struct braid_knock) + BRAID_RECORD_SIZE_MAX + BRAID_SIGNATURE_SIZE <=
		       BRAID_MTU_MIN,
	       "an answer fits the size of a knock");

int braid_door_open(struct braid_hub *hub, const struct braid_door *door)
{
	hub->self.door = *door;

	int file = braid_socket_listen(&hub->self.door, hub->settings->traffic_class);
	if (file < 0)
		return file;
	hub->door_sockets[BRAID_DOOR_OWN] = file;
	hub->self.has_door = true;
	return 0;
}

/* A knock that cannot be sent is lost like any other, and repeated. */
void braid_door_knock(struct braid_channel *channel)
{
	const struct braid_door *door = &channel->record->door;
	bool is_v4 = braid_ip_is_v4(&door->ip);
	int *file =
		&channel->hub->door_sockets[is_v4 ? BRAID_DOOR_CALLER_V4 : BRAID_DOOR_CALLER_V6];
	struct braid_ip wildcard = braid_ip_wildcard(is_v4);

	if (*file < 0)
		*file = braid_socket_open(&wildcard, &(uint16_t){0},
					  channel->hub->settings->traffic_class);
	if (*file < 0 || (!channel->knock_nonce && braid_host_random(&channel->knock_nonce)))
		return;

	struct packet packet = {.knock = {.version = BRAID_WIRE_VERSION,
					  .door_key = braid_door_key(door),
					  .nonce = channel->knock_nonce}};
	braid_secret_seal(channel->hub->secret, &packet, sizeof(packet) - BRAID_SIGNATURE_SIZE);
	braid_socket_send(*file, &packet, sizeof(packet), door);
}

/* False for a stranger, who learns only our version. */
static bool answer(struct braid_hub *hub, struct packet *packet, const struct braid_door *from)
{
	bool is_our_version = packet->knock.version == BRAID_WIRE_VERSION;
	bool is_admitted =
		is_our_version &&
		braid_secret_is_sealed(hub->secret, packet, sizeof(*packet) - BRAID_SIGNATURE_SIZE);
	size_t record_size = is_admitted ? hub->introduction_size : 1;
	size_t size = sizeof(packet->knock) + record_size + BRAID_SIGNATURE_SIZE;

	if (!is_our_version)
		braid_hub_explain_version(hub, packet->knock.version);
	packet->knock.version = BRAID_WIRE_VERSION;
	packet->knock.is_answer = true;
	memcpy(packet->record, hub->introduction, record_size);
	/*
	 * A stranger's bytes are not signed: that would let it test guesses at the key at leisure.
	 */
	if (is_admitted)
		braid_secret_seal(hub->secret, packet, size - BRAID_SIGNATURE_SIZE);
	else
		memset(packet->record + record_size, 0, BRAID_SIGNATURE_SIZE);
	braid_socket_send(hub->door_sockets[BRAID_DOOR_OWN], packet, size, from);
	return is_admitted;
}

static bool take_answer(struct braid_hub *hub, const struct packet *packet, size_t size)
{
	struct braid_channel *channel = braid_map_get(&hub->by_door, packet->knock.door_key);
	size_t record_size = size - sizeof(packet->knock) - BRAID_SIGNATURE_SIZE;

	if (!channel || !channel->knock_nonce || channel->knock_nonce != packet->knock.nonce)
		return false;
	/* Without a signature, an answer is taken only as a refusal of a knock that is pending. */
	if (packet->knock.version == BRAID_WIRE_VERSION && record_size > 1 &&
	    braid_secret_is_sealed(hub->secret, packet, size - BRAID_SIGNATURE_SIZE))
		braid_channel_take_record(channel, packet->record, record_size);
	else if (channel->record->id)
		return false;
	else if (packet->knock.version != BRAID_WIRE_VERSION)
		braid_channel_fail_for_version(channel, packet->knock.version);
	else
		braid_channel_fail(channel, "has another auth_key than this endpoint");
	return true;
}

static bool read_packet(struct braid_hub *hub, enum braid_door_socket which)
{
	struct braid_door from;
	struct packet packet;
	int file = hub->door_sockets[which];
	ssize_t got = file < 0 ? -1 : braid_socket_receive(file, &packet, sizeof(packet), &from);
	size_t size = got;

	if (got < 0)
		return false;
	if (which == BRAID_DOOR_OWN)
		hub->door_stats.dropped += size != sizeof(packet) || packet.knock.is_answer ||
					   !answer(hub, &packet, &from);
	else
		hub->door_stats.dropped += size <= sizeof(packet.knock) + BRAID_SIGNATURE_SIZE ||
					   !packet.knock.is_answer ||
					   !take_answer(hub, &packet, size);
	return true;
}

unsigned braid_door_poll(struct braid_hub *hub)
{
	unsigned events = 0;

	for (unsigned which = 0; which < BRAID_DOOR_SOCKETS; which++)
		for (unsigned count = 0; count < KNOCKS_PER_POLL && read_packet(hub, which);
		     count++)
			events++;
	return events;
}

void braid_door_close(struct braid_hub *hub)
{
	for (unsigned which = 0; which < BRAID_DOOR_SOCKETS; which++) {
		if (hub->door_sockets[which] >= 0)
			close(hub->door_sockets[which]);
		hub->door_sockets[which] = -1;
	}
}
