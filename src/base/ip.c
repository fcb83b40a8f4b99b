#include "base/ip.h"

#include <arpa/inet.h>
#include <string.h>

static const struct braid_ip v4_prefix = {{[10] = 0xff, [11] = 0xff}};

struct braid_ip braid_ip_from_v4(const void *four_bytes)
{
	struct braid_ip ip = v4_prefix;

	memcpy(ip.bytes + BRAID_IPV4_OFFSET, four_bytes, 4);
	return ip;
}

bool braid_ip_from_sockaddr(const struct sockaddr *address, struct braid_ip *ip)
{
	if (address->sa_family == AF_INET)
		*ip = braid_ip_from_v4(&((const struct sockaddr_in *)address)->sin_addr);
	else if (address->sa_family == AF_INET6)
		memcpy(ip, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof(*ip));
	else
		return false;
	return true;
}

socklen_t braid_ip_to_sockaddr(const struct braid_ip *ip, uint16_t port,
			       union braid_sockaddr *address)
{
	if (braid_ip_is_v4(ip)) {
		address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
		memcpy(&address->v4.sin_addr, ip->bytes + BRAID_IPV4_OFFSET, 4);
		return sizeof(address->v4);
	}
	address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
	memcpy(&address->v6.sin6_addr, ip, sizeof(*ip));
	return sizeof(address->v6);
}

bool braid_ip_port_from_sockaddr(const union braid_sockaddr *address, struct braid_ip_port *ip_port)
{
	if (!braid_ip_from_sockaddr(&address->any, &ip_port->ip))
		return false;
	ip_port->port = ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port
								: address->v6.sin6_port);
	return true;
}

bool braid_ip_parse(const char *text, struct braid_ip *ip)
{
	*ip = v4_prefix;
	return inet_pton(AF_INET, text, ip->bytes + BRAID_IPV4_OFFSET) == 1 ||
	       inet_pton(AF_INET6, text, ip->bytes) == 1;
}

const char *braid_ip_format(const struct braid_ip *ip, char text[INET6_ADDRSTRLEN])
{
	if (braid_ip_is_v4(ip))
		return inet_ntop(AF_INET, ip->bytes + BRAID_IPV4_OFFSET, text, INET6_ADDRSTRLEN);
	return inet_ntop(AF_INET6, ip->bytes, text, INET6_ADDRSTRLEN);
}

bool braid_ip_is_v4(const struct braid_ip *ip)
{
	return !memcmp(ip, &v4_prefix, BRAID_IPV4_OFFSET);
}

bool braid_ip_is_link_local(const struct braid_ip *ip)
{
	const uint8_t *v4 = ip->bytes + BRAID_IPV4_OFFSET;

	if (braid_ip_is_v4(ip))
		return v4[0] == 169 && v4[1] == 254;
	return ip->bytes[0] == 0xfe && (ip->bytes[1] & 0xc0) == 0x80;
}

bool braid_ip_is_loopback(const struct braid_ip *ip)
{
	if (braid_ip_is_v4(ip))
		return ip->bytes[BRAID_IPV4_OFFSET] == IN_LOOPBACKNET;
	return !memcmp(ip, &in6addr_loopback, sizeof(*ip));
}

struct braid_ip braid_ip_wildcard(bool is_v4)
{
	return is_v4 ? v4_prefix : (struct braid_ip){0};
}

bool braid_ip_is_wildcard(const struct braid_ip *ip)
{
	struct braid_ip wildcard = braid_ip_wildcard(braid_ip_is_v4(ip));

	return !memcmp(ip, &wildcard, sizeof(*ip));
}

unsigned braid_ip_common_bits(const struct braid_ip *a, const struct braid_ip *b)
{
	for (unsigned i = 0; i < sizeof(a->bytes); i++) {
		unsigned difference = a->bytes[i] ^ b->bytes[i];

		if (difference)
			return 8 * i + __builtin_clz(difference << 24);
	}
	return BRAID_IP_BITS;
}
