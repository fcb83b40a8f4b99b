/*
 * Naming a peer by host and port. A knock at that UDP port is answered with the endpoint's record,
 * and nothing else travels there. The answer keeps no state, and is no larger than the knock.
 */
#include <unistd.h>

#include "base/log.h"
#include "channel/remote.h"
#include "link/socket.h"

#define KNOCKS_PER_POLL 64
#define SIGNATURE_SIZE sizeof(uint64_t)

struct packet {
	struct braid_knock knock;
	uint8_t record[BRAID_MTU_MIN - sizeof(struct braid_knock)];
};

_Static_assert(sizeof(struct braid_knock) + BRAID_RECORD_SIZE_MAX + SIGNATURE_SIZE <= BRAID_MTU_MIN,
	       "an answer fits the size of a knock");

static void sign(const struct braid_hub *hub, struct packet *packet, size_t size)
{
	uint64_t signature = braid_secret_sign(hub->secret, packet, size - SIGNATURE_SIZE);

	memcpy((char *)packet + size - SIGNATURE_SIZE, &signature, SIGNATURE_SIZE);
}

static bool is_signed(const struct braid_hub *hub, const struct packet *packet, size_t size)
{
	uint64_t signature;

	memcpy(&signature, (const char *)packet + size - SIGNATURE_SIZE, SIGNATURE_SIZE);
	return signature == braid_secret_sign(hub->secret, packet, size - SIGNATURE_SIZE);
}

int braid_door_open(struct braid_hub *hub, const struct braid_door *door)
{
	struct braid_door *own = &hub->self.door;
	char ip[INET6_ADDRSTRLEN];

	*own = *door;

	int file = braid_socket_open(&own->ip, &own->port, hub->settings->traffic_class);
	if (file < 0) {
		braid_notice("%s cannot listen on %s, UDP port %u: %s", hub->self.host,
			     braid_ip_format(&door->ip, ip), door->port, fi_strerror(-file));
		return file;
	}
	if (braid_ip_is_wildcard(&own->ip))
		own->ip = braid_interface_main_ip(braid_ip_is_v4(&own->ip));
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
	union braid_sockaddr address;
	socklen_t size = braid_ip_to_sockaddr(&door->ip, door->port, &address);

	if (*file < 0)
		*file = braid_socket_open(&wildcard, &(uint16_t){0},
					  channel->hub->settings->traffic_class);
	if (*file < 0 || (!channel->knock_nonce && braid_host_random(&channel->knock_nonce)))
		return;

	struct packet packet = {.knock = {.version = BRAID_WIRE_VERSION,
					  .door_key = braid_door_key(door),
					  .nonce = channel->knock_nonce}};
	sign(channel->hub, &packet, sizeof(packet));
	sendto(*file, &packet, sizeof(packet), 0, &address.any, size);
}

/* False for a stranger, who learns only our version. */
static bool answer(struct braid_hub *hub, struct packet *packet, const struct msghdr *from)
{
	bool is_our_version = packet->knock.version == BRAID_WIRE_VERSION;
	bool is_admitted = is_our_version && is_signed(hub, packet, sizeof(*packet));
	size_t record_size = is_admitted ? hub->introduction_size : 1;
	size_t size = sizeof(packet->knock) + record_size + SIGNATURE_SIZE;

	if (!is_our_version)
		braid_hub_explain_version(hub, packet->knock.version);
	packet->knock.version = BRAID_WIRE_VERSION;
	packet->knock.is_answer = true;
	memcpy(packet->record, hub->introduction, record_size);
	/* A stranger's bytes are not signed: that would let it test guesses at the key at leisure.
	 */
	if (is_admitted)
		sign(hub, packet, size);
	else
		memset(packet->record + record_size, 0, SIGNATURE_SIZE);
	sendto(hub->door_sockets[BRAID_DOOR_OWN], packet, size, 0, from->msg_name,
	       from->msg_namelen);
	return is_admitted;
}

static bool take_answer(struct braid_hub *hub, const struct packet *packet, size_t size)
{
	struct braid_channel *channel = braid_map_get(&hub->by_door, packet->knock.door_key);
	size_t record_size = size - sizeof(packet->knock) - SIGNATURE_SIZE;

	if (!channel || !channel->knock_nonce || channel->knock_nonce != packet->knock.nonce)
		return false;
	if (packet->knock.version != BRAID_WIRE_VERSION ||
	    (record_size > 1 && is_signed(hub, packet, size)))
		braid_channel_take_record(channel, packet->record, record_size);
	else if (!channel->record->id)
		braid_channel_fail(channel, "has another auth_key than this endpoint");
	return true;
}

static bool read_packet(struct braid_hub *hub, enum braid_door_socket which)
{
	union braid_sockaddr from;
	struct packet packet;
	struct mmsghdr arrival = {.msg_hdr = {.msg_name = &from,
					      .msg_namelen = sizeof(from),
					      .msg_iov = &(struct iovec){&packet, sizeof(packet)},
					      .msg_iovlen = 1}};

	if (hub->door_sockets[which] < 0 ||
	    recvmmsg(hub->door_sockets[which], &arrival, 1, 0, NULL) != 1)
		return false;

	size_t size = arrival.msg_hdr.msg_flags & MSG_TRUNC ? 0 : arrival.msg_len;
	if (which == BRAID_DOOR_OWN)
		hub->door_stats.dropped += size != sizeof(packet) || packet.knock.is_answer ||
					   !answer(hub, &packet, &arrival.msg_hdr);
	else
		hub->door_stats.dropped += size <= sizeof(packet.knock) + SIGNATURE_SIZE ||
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
