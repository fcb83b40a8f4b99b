/* A host's IP interfaces as the C library shows them, and the forms of an IP address. */
#include <ifaddrs.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "tests/sim/model/sockets.h"

#define MAPPED_PREFIX_BYTES 12

struct listed_interface {
	struct ifaddrs entry;
	struct sockaddr_storage address, netmask;
};

socklen_t sim_address_encode(struct sockaddr_storage *encoded, const struct in6_addr *address,
			     uint16_t port)
{
	struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};
	struct sockaddr_in6 ipv6 = {
		.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = *address};

	if (!IN6_IS_ADDR_V4MAPPED(address)) {
		memcpy(encoded, &ipv6, sizeof(ipv6));
		return sizeof(ipv6);
	}
	memcpy(&ipv4.sin_addr, address->s6_addr + MAPPED_PREFIX_BYTES, sizeof(ipv4.sin_addr));
	memcpy(encoded, &ipv4, sizeof(ipv4));
	return sizeof(ipv4);
}

bool sim_address_decode(const struct sockaddr *encoded, socklen_t length, int family,
			struct in6_addr *address, uint16_t *port)
{
	const struct sockaddr_in *ipv4 = (const void *)encoded;
	const struct sockaddr_in6 *ipv6 = (const void *)encoded;

	if (length < (family == AF_INET ? sizeof(*ipv4) : sizeof(*ipv6)) ||
	    encoded->sa_family != family)
		return false;
	if (family == AF_INET6) {
		*address = ipv6->sin6_addr;
		*port = ntohs(ipv6->sin6_port);
		return true;
	}
	*address = (struct in6_addr){.s6_addr = {[10] = 0xff, 0xff}};
	memcpy(address->s6_addr + MAPPED_PREFIX_BYTES, &ipv4->sin_addr, sizeof(ipv4->sin_addr));
	*port = ntohs(ipv4->sin_port);
	return true;
}

struct sim_interface *sim_interface_find(const struct sim_host *host,
					 const struct in6_addr *address)
{
	struct sim_interface *interface;

	for (size_t i = 0; (interface = sim_queue_at(&host->interfaces, i)); i++)
		if (IN6_ARE_ADDR_EQUAL(&interface->address, address))
			return interface;
	return NULL;
}

struct in6_addr sim_wildcard_address(int family)
{
	return family == AF_INET ? (struct in6_addr){.s6_addr = {[10] = 0xff, 0xff}} : in6addr_any;
}

int sim_family_of(const struct in6_addr *address)
{
	return IN6_IS_ADDR_V4MAPPED(address) ? AF_INET : AF_INET6;
}

const struct sim_interface *sim_interface_reached(const struct sim_interface *source,
						  const struct in6_addr *address)
{
	const struct sim_interface *found = sim_interface_find(source->nic->host, address);
	const struct sim_host *host;

	if (found || source->loopback)
		return found;
	for (size_t i = 0; !found && (host = sim_queue_at(&sim_hosts, i)); i++)
		found = sim_interface_find(host, address);
	return found && found->nic->plane == source->nic->plane ? found : NULL;
}

const struct sim_interface *sim_interface_towards(const struct sim_host *host,
						  const struct in6_addr *address)
{
	const struct sim_interface *interface = sim_interface_find(host, address);

	if (interface)
		return interface;
	for (size_t i = 0; (interface = sim_queue_at(&host->interfaces, i)); i++)
		if (sim_family_of(&interface->address) == sim_family_of(address) &&
		    sim_interface_reached(interface, address))
			break;
	return interface;
}

static void describe(struct listed_interface *listed, struct sim_interface *interface)
{
	struct in6_addr mask = {0};

	if (IN6_IS_ADDR_V4MAPPED(&interface->address))
		memset(mask.s6_addr + 10, 0xff, interface->loopback ? 3 : 4);
	else
		memset(mask.s6_addr, 0xff, 8);
	sim_address_encode(&listed->address, &interface->address, 0);
	sim_address_encode(&listed->netmask, &mask, 0);
	listed->entry = (struct ifaddrs){
		.ifa_name = interface->name,
		.ifa_flags = IFF_UP | (interface->nic->down ? 0 : IFF_RUNNING) |
			     (interface->loopback ? IFF_LOOPBACK : IFF_BROADCAST),
		.ifa_addr = (struct sockaddr *)&listed->address,
		.ifa_netmask = (struct sockaddr *)&listed->netmask,
		.ifa_next = &listed[1].entry,
	};
}

SIM_WRAP(int, getifaddrs, struct ifaddrs **list)
{
	if (SIM_REFUSES())
		return -1;

	const struct sim_queue *interfaces = &sim_self()->host->interfaces;
	struct listed_interface *listed = sim_allocate((interfaces->count + 1) * sizeof(*listed));

	for (size_t i = 0; i < interfaces->count; i++)
		describe(&listed[i], sim_queue_at(interfaces, i));
	/* A tunnel is listed with no address at all. */
	listed[interfaces->count].entry =
		(struct ifaddrs){.ifa_name = "tun0", .ifa_flags = IFF_UP | IFF_RUNNING};
	sim_self()->held[SIM_INTERFACE_LIST]++;
	*list = &listed->entry;
	return 0;
}

SIM_WRAP(void, freeifaddrs, struct ifaddrs *list)
{
	sim_self()->held[SIM_INTERFACE_LIST]--;
	free(list);
}

SIM_WRAP(char *, if_indextoname, unsigned index, char *name)
{
	const struct sim_interface *interface =
		sim_queue_at(&sim_self()->host->interfaces, (size_t)index - 1);

	if (!interface) {
		errno = ENXIO;
		return NULL;
	}
	snprintf(name, IF_NAMESIZE, "%s", interface->name);
	return name;
}

static const struct sim_interface *find_named(const char *name)
{
	const struct sim_interface *interface;

	for (size_t i = 0; (interface = sim_queue_at(&sim_self()->host->interfaces, i)); i++)
		if (!strncmp(interface->name, name, IF_NAMESIZE))
			break;
	return interface;
}

SIM_WRAP(unsigned, if_nametoindex, const char *name)
{
	const struct sim_interface *interface = find_named(name);

	return interface ? interface->index : 0;
}

static int get_mtu(struct ifreq *request)
{
	const struct sim_interface *interface = find_named(request->ifr_name);

	if (!interface)
		return sim_errno(ENODEV);
	request->ifr_mtu = interface->mtu;
	return 0;
}

SIM_WRAP(int, ioctl, int descriptor, unsigned long request, ...)
{
	va_list arguments;

	va_start(arguments, request);
	void *argument = va_arg(arguments, void *);
	va_end(arguments);
	if (request == SIOCGIFMTU)
		return get_mtu(argument);
	SIM_REQUIRE(!sim_socket_find(descriptor), "ioctl %#lx is not modelled", request);
	return real_ioctl(descriptor, request, argument);
}
