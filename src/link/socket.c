#include "link/socket.h"

#include <string.h>
#include <unistd.h>

#include "base/host.h"
#include "base/log.h"
#include "rail/rail.h"

#define DISCARD_PORT 9

/* Binds or connects a new socket, and reports its own address. */
static int open_socket(const struct braid_ip_port *place, bool connects, struct braid_ip_port *own)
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
	braid_ip_port_from_sockaddr(&address, own);
	return file;
}

int braid_socket_open(const struct braid_ip *ip, uint16_t *port, uint8_t traffic_class)
{
	struct braid_ip_port ip_port = {*ip, *port};
	int file = open_socket(&ip_port, false, &ip_port);

	*port = ip_port.port;
	if (file >= 0 && traffic_class &&
	    setsockopt(file, braid_ip_is_v4(ip) ? IPPROTO_IP : IPPROTO_IPV6,
		       braid_ip_is_v4(ip) ? IP_TOS : IPV6_TCLASS, &(int){traffic_class},
		       sizeof(int)))
		braid_notice("a socket refuses FI_BRAID_TRAFFIC_CLASS: %s", strerror(errno));
	return file;
}

bool braid_socket_find_source(const struct braid_ip *ip, struct braid_ip *source)
{
	struct braid_ip_port ip_port = {*ip, DISCARD_PORT};
	int file = open_socket(&ip_port, true, &ip_port);

	if (file < 0)
		return false;
	close(file);
	*source = ip_port.ip;
	return true;
}

int braid_socket_listen(struct braid_ip_port *ip_port, uint8_t traffic_class)
{
	char host[BRAID_NAME_SIZE], ip[INET6_ADDRSTRLEN];
	int file = braid_socket_open(&ip_port->ip, &ip_port->port, traffic_class);

	if (file < 0) {
		braid_host_name(host, sizeof(host));
		braid_notice("%s cannot listen on %s, UDP port %u: %s", host,
			     braid_ip_format(&ip_port->ip, ip), ip_port->port, strerror(-file));
	} else if (braid_ip_is_wildcard(&ip_port->ip)) {
		ip_port->ip = braid_interface_main_ip(braid_ip_is_v4(&ip_port->ip));
	}
	return file;
}

int braid_socket_open_to(struct braid_ip_port *from, const struct braid_ip_port *to,
			 uint8_t traffic_class)
{
	union braid_sockaddr address;
	socklen_t size = braid_ip_to_sockaddr(&to->ip, to->port, &address);

	if ((braid_ip_is_wildcard(&from->ip) ||
	     braid_ip_is_v4(&from->ip) != braid_ip_is_v4(&to->ip)) &&
	    !braid_socket_find_source(&to->ip, &from->ip))
		return -ENETUNREACH;

	int file = braid_socket_open(&from->ip, &from->port, traffic_class);
	if (file >= 0 && connect(file, &address.any, size)) {
		int error = -errno;

		close(file);
		return error;
	}
	return file;
}

ssize_t braid_socket_receive(int file, void *bytes, size_t capacity, struct braid_ip_port *from)
{
	union braid_sockaddr address;
	struct mmsghdr arrival = {.msg_hdr = {.msg_name = &address,
					      .msg_namelen = sizeof(address),
					      .msg_iov = &(struct iovec){bytes, capacity},
					      .msg_iovlen = 1}};

	if (recvmmsg(file, &arrival, 1, 0, NULL) != 1)
		return -1;
	if (from)
		braid_ip_port_from_sockaddr(&address, from);
	return arrival.msg_hdr.msg_flags & MSG_TRUNC ? 0 : arrival.msg_len;
}

bool braid_socket_send(int file, const void *bytes, size_t size, const struct braid_ip_port *to)
{
	union braid_sockaddr address;
	socklen_t address_size = braid_ip_to_sockaddr(&to->ip, to->port, &address);

	return sendto(file, bytes, size, 0, &address.any, address_size) >= 0;
}
