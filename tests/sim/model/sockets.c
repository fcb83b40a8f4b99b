/*
 * The life and options of a UDP socket. Its descriptor is a number that the kernel never gives
 * out, so a call that is not modelled fails and no IP packet can leave the simulator.
 */
#include "tests/sim/model/sockets.h"

#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_DESCRIPTOR (1 << 30)
#define FIRST_PORT 32768
#define DEFAULT_BUFFER 212992

/* By descriptor, which is never reused, so that use after close is seen. */
static struct sim_queue sockets;

struct sim_socket *sim_socket_find(int descriptor)
{
	if (descriptor < FIRST_DESCRIPTOR)
		return NULL;

	struct sim_socket *udp = sim_queue_at(&sockets, descriptor - FIRST_DESCRIPTOR);
	SIM_REQUIRE(udp && udp->owner == sim_self(), "used a closed socket");
	return udp;
}

SIM_WRAP(int, socket, int family, int type, int protocol)
{
	if (family == AF_UNIX)
		return real_socket(family, type, protocol);
	SIM_REQUIRE((family == AF_INET || family == AF_INET6) &&
			    (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_DGRAM,
		    "socket(%d, %#x) is not modelled", family, type);
	SIM_REQUIRE(type & SOCK_CLOEXEC, "a socket would be inherited across exec");

	struct sim_socket *udp = sim_allocate(sizeof(*udp));
	*udp = (struct sim_socket){.owner = sim_self(),
				   .family = family,
				   .is_nonblocking = type & SOCK_NONBLOCK,
				   .receive_buffer = DEFAULT_BUFFER,
				   .send_buffer = DEFAULT_BUFFER};
	udp->owner->held[SIM_SOCKET]++;
	sim_queue_push(&sockets, udp);
	return FIRST_DESCRIPTOR + sockets.count - 1;
}

SIM_WRAP(int, close, int descriptor)
{
	struct sim_socket *udp = sim_socket_find(descriptor);

	if (!udp) {
		sim_local_forget(descriptor);
		return real_close(descriptor);
	}
	if (udp->interface)
		sim_queue_remove(&udp->interface->sockets, udp);
	sim_queue_free(&udp->datagrams);
	udp->owner->held[SIM_SOCKET]--;
	udp->owner = NULL;
	return 0;
}

static bool port_is_taken(const struct sim_interface *interface, uint16_t port)
{
	const struct sim_socket *udp;

	for (size_t i = 0; (udp = sim_queue_at(&interface->sockets, i)); i++)
		if (udp->port == port)
			return true;
	return false;
}

static uint16_t choose_port(struct sim_host *host, const struct sim_interface *interface)
{
	uint16_t port = host->reuses_ports || !host->last_port ? FIRST_PORT : host->last_port + 1;

	while (port_is_taken(interface, port))
		port++;
	return host->last_port = port;
}

SIM_WRAP(int, bind, int descriptor, const struct sockaddr *encoded, socklen_t length)
{
	struct sim_socket *udp = sim_socket_find(descriptor);
	struct sockaddr_storage renamed;
	struct in6_addr address;
	uint16_t port;

	if (!udp) {
		length = sim_local_rename(&renamed, encoded, length);
		sim_local_remember(descriptor);
		return real_bind(descriptor, (struct sockaddr *)&renamed, length);
	}
	if (udp->interface || !sim_address_decode(encoded, length, udp->family, &address, &port))
		return sim_errno(EINVAL);

	struct sim_interface *interface = sim_interface_find(udp->owner->host, &address);
	if (!interface)
		return sim_errno(EADDRNOTAVAIL);
	if (port_is_taken(interface, port))
		return sim_errno(EADDRINUSE);
	udp->interface = interface;
	udp->port = port ? port : choose_port(udp->owner->host, interface);
	sim_queue_push(&interface->sockets, udp);
	return 0;
}

SIM_WRAP(int, getsockname, int descriptor, struct sockaddr *name, socklen_t *length)
{
	const struct sim_socket *udp = sim_socket_find(descriptor);
	struct sockaddr_storage encoded;

	if (!udp)
		return real_getsockname(descriptor, name, length);
	SIM_REQUIRE(udp->interface, "asked the name of an unbound socket");

	socklen_t needed = sim_address_encode(&encoded, &udp->interface->address, udp->port);
	memcpy(name, &encoded, needed < *length ? needed : *length);
	*length = needed;
	return 0;
}

static int *buffer_option(struct sim_socket *udp, int level, int option)
{
	SIM_REQUIRE(level == SOL_SOCKET && (option == SO_RCVBUF || option == SO_SNDBUF),
		    "socket option %d at level %d is not modelled", option, level);
	return option == SO_RCVBUF ? &udp->receive_buffer : &udp->send_buffer;
}

SIM_WRAP(int, setsockopt, int descriptor, int level, int option, const void *value, socklen_t size)
{
	struct sim_socket *udp = sim_socket_find(descriptor);

	if (!udp)
		return real_setsockopt(descriptor, level, option, value, size);
	if (size < sizeof(int))
		return sim_errno(EINVAL);

	const struct sim_host *host = udp->owner->host;
	int wanted = *(const int *)value;
	if (level == SOL_UDP && option == UDP_GRO) {
		udp->wants_gro = wanted && !host->refuses_gro;
		return host->refuses_gro ? sim_errno(ENOPROTOOPT) : 0;
	}
	if (level == SOL_UDP && option == UDP_SEGMENT) {
		SIM_REQUIRE(!wanted, "a segment size for the whole socket is not modelled");
		return host->predates_gso ? sim_errno(ENOPROTOOPT) : 0;
	}
	/* Linux caps the request silently, then doubles it to allow for its own overhead. */
	*buffer_option(udp, level, option) =
		2 * (wanted < host->socket_buffer_limit ? wanted : host->socket_buffer_limit);
	return 0;
}

SIM_WRAP(int, getsockopt, int descriptor, int level, int option, void *value, socklen_t *size)
{
	struct sim_socket *udp = sim_socket_find(descriptor);

	if (!udp)
		return real_getsockopt(descriptor, level, option, value, size);
	if (*size < sizeof(int))
		return sim_errno(EINVAL);
	*size = sizeof(int);
	*(int *)value = *buffer_option(udp, level, option);
	return 0;
}
