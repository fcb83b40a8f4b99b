#include "link/socket.h"

#include <errno.h>
#include <unistd.h>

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

int braid_socket_open(const struct braid_ip *ip, uint16_t *port)
{
	struct braid_door door = {*ip, *port};
	int file = open_socket(&door, false, &door);

	*port = door.port;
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
