#include "link/socket.h"

#include <string.h>
#include <unistd.h>

#include "base/log.h"

#define DISCARD_PORT 9

/* Binds or connects a new socket, and reports its own address. */
static int open_socket(const struct braid_door *place, bool connects, struct braid_door *own)
{
	union braid_sockaddr address;
	socklen_t size = braid_ip_to_sockaddr(&place->ip, place->port, &address);
	int file = socket(address.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (file < 0)
		return -errno;
	if ((connects ? connect(file, &address.any, size) : bind(file, &address.any, size)) ||
	    getsockname(file, &address.any, &size)) {
		int error = -errno;

		close(file);
		return error;
	}
	braid_door_from_sockaddr(&address, own);
	return file;
}

int braid_socket_open(const struct braid_ip *ip, uint16_t *port, uint8_t traffic_class)
{
	struct braid_door door = {*ip, *port};
	int file = open_socket(&door, false, &door);

	*port = door.port;
	if (file >= 0 && traffic_class &&
	    setsockopt(file, braid_ip_is_v4(ip) ? IPPROTO_IP : IPPROTO_IPV6,
		       braid_ip_is_v4(ip) ? IP_TOS : IPV6_TCLASS, &(int){traffic_class},
		       sizeof(int)))
		braid_notice("a socket refuses FI_BRAID_TRAFFIC_CLASS: %s", strerror(errno));
	return file;
}

bool braid_socket_find_source(const struct braid_ip *ip, struct braid_ip *source)
{
	struct braid_door door = {*ip, DISCARD_PORT};
	int file = open_socket(&door, true, &door);

	if (file < 0)
		return false;
	close(file);
	*source = door.ip;
	return true;
}
