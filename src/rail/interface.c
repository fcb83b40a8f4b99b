/* Finds UDP rails: the first usable address of each family on each interface. */
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/log.h"
#include "rail/discovery.h"

#define IPV4_UDP_HEADERS 28
#define IPV6_UDP_HEADERS 48
/* IFF_LOWER_UP, which libc lacks. IFF_RUNNING follows it by up to a second. */
#define HAS_CARRIER 0x10000
#define NOT_RUNNING "the interface is not running"

static bool address_of(const struct ifaddrs *interface, struct braid_ip *ip)
{
	return interface->ifa_addr && braid_ip_from_sockaddr(interface->ifa_addr, ip);
}

/* A link-local IPv6 address is useless without a scope, which has no meaning to a peer. */
static bool has_useful_address(const struct ifaddrs *interface, struct braid_ip *ip)
{
	return address_of(interface, ip) && (braid_ip_is_v4(ip) || !braid_ip_is_link_local(ip));
}

static bool is_running(const struct ifaddrs *interface)
{
	return interface->ifa_flags & IFF_UP && interface->ifa_flags & (IFF_RUNNING | HAS_CARRIER);
}

unsigned braid_interface_subnet_bits(const struct ifaddrs *interfaces, const struct braid_ip *ip)
{
	struct braid_ip address, mask;

	for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
		if (!address_of(at, &address) || memcmp(&address, ip, sizeof(*ip)) != 0 ||
		    !at->ifa_netmask || !braid_ip_from_sockaddr(at->ifa_netmask, &mask))
			continue;

		unsigned first = braid_ip_is_v4(ip) ? BRAID_IPV4_OFFSET : 0;
		unsigned bits = 8 * first;
		for (unsigned i = first; i < sizeof(mask.bytes); i++)
			bits += __builtin_popcount(mask.bytes[i]);
		return bits;
	}
	return braid_ip_is_v4(ip) ? BRAID_IP_BITS - 8 : 64;
}

struct braid_ip braid_interface_main_ip(bool is_v4)
{
	struct braid_ip best, ip;
	struct ifaddrs *interfaces;

	braid_ip_parse(is_v4 ? "127.0.0.1" : "::1", &best);
	if (getifaddrs(&interfaces))
		return best;
	for (const struct ifaddrs *at = interfaces; at && braid_ip_is_loopback(&best);
	     at = at->ifa_next)
		if (is_running(at) && has_useful_address(at, &ip) && braid_ip_is_v4(&ip) == is_v4)
			best = ip;
	freeifaddrs(interfaces);
	return best;
}

static int largest_datagram(const struct ifaddrs *interface)
{
	int family = interface->ifa_addr->sa_family;
	int probe = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = {0};

	if (probe < 0)
		return 0;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", interface->ifa_name);
	int mtu = ioctl(probe, SIOCGIFMTU, &request) ? 0 : request.ifr_mtu;
	close(probe);
	return mtu - (family == AF_INET ? IPV4_UDP_HEADERS : IPV6_UDP_HEADERS);
}

static bool has_twin(const struct braid_rails *rails, const struct braid_rail *rail)
{
	for (unsigned i = 0; i < rails->count; i++)
		if (rails->rails[i].rank == rail->rank && !strcmp(rails->rails[i].name, rail->name))
			return true;
	return false;
}

static void consider(struct braid_discovery *discovery, const struct ifaddrs *interface)
{
	struct braid_rail rail = {.locator.kind = BRAID_RAIL_UDP};
	struct braid_ip *ip = &rail.locator.ip;

	if (!has_useful_address(interface, ip))
		return;
	snprintf(rail.name, sizeof(rail.name), "%s", interface->ifa_name);
	snprintf(rail.interface, sizeof(rail.interface), "%s", interface->ifa_name);
	if (braid_ip_is_loopback(ip))
		rail.rank = BRAID_RANK_LOOPBACK;
	else
		rail.rank = braid_ip_is_v4(ip) ? BRAID_RANK_IPV4 : BRAID_RANK_IPV6;

	bool is_allowed = braid_discovery_allows(discovery, &rail, NULL);
	if (!is_allowed || has_twin(discovery->rails, &rail)) {
		braid_discovery_omit(discovery, &rail, false,
				     is_allowed ? "an earlier address of the interface is used"
						: BRAID_NOT_ALLOWED);
		return;
	}

	int mtu = largest_datagram(interface);
	if (mtu < BRAID_MTU_MIN) {
		braid_warn("interface %s is not used: it cannot carry %d-byte datagrams\n",
			   rail.name, BRAID_MTU_MIN);
		braid_discovery_omit(discovery, &rail, false, "it cannot carry 512-byte datagrams");
		return;
	}
	rail.locator.mtu = braid_min(mtu, UINT16_MAX);
	rail.subnet_bits = braid_interface_subnet_bits(discovery->interfaces, ip);
	rail.is_up = is_running(interface);
	rail.problem = rail.is_up ? NULL : NOT_RUNNING;
	braid_discovery_add(discovery, &rail);
}

static bool has_neighbour_on_subnet(const struct braid_rails *rails, const struct braid_rail *rail)
{
	for (const struct braid_rail *other = rails->rails; other < rails->rails + rails->count;
	     other++)
		if (other != rail && !other->nic && braid_rail_shares_subnet(rail, &other->locator))
			return true;
	return false;
}

void braid_discover_interfaces(struct braid_discovery *discovery)
{
	struct braid_rails *rails = discovery->rails;

	for (const struct ifaddrs *at = discovery->interfaces; at; at = at->ifa_next)
		consider(discovery, at);
	for (struct braid_rail *rail = rails->rails; rail < rails->rails + rails->count; rail++)
		if (!rail->nic && has_neighbour_on_subnet(rails, rail))
			rail->forced_interface = if_nametoindex(rail->interface);
}

const char *braid_examine_interface(struct braid_discovery *discovery, struct braid_rail *rail)
{
	struct braid_ip ip;

	for (const struct ifaddrs *at = discovery->interfaces; at; at = at->ifa_next)
		if (is_running(at) && address_of(at, &ip) &&
		    !memcmp(&ip, &rail->locator.ip, sizeof(ip)))
			return NULL;
	return NOT_RUNNING;
}
