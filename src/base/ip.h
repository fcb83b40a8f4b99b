/* IP addresses and GIDs in one 16-byte form, with IPv4 mapped into IPv6 as RoCE does it. */
#ifndef BRAID_BASE_IP_H
#define BRAID_BASE_IP_H

#include <netinet/in.h>

#include "base/common.h"

#define BRAID_IP_BITS 128
#define BRAID_IPV4_OFFSET 12

struct braid_ip {
	uint8_t bytes[16];
};

/* An IP address and a UDP port, such as an endpoint's bootstrap port. */
struct braid_ip_port {
	struct braid_ip ip;
	uint16_t port;
};

union braid_sockaddr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct braid_ip braid_ip_from_v4(const void *four_bytes);
/* False for a family other than IPv4 and IPv6. */
bool braid_ip_from_sockaddr(const struct sockaddr *address, struct braid_ip *ip);
BRAID_EXPORT socklen_t braid_ip_to_sockaddr(const struct braid_ip *ip, uint16_t port,
					    union braid_sockaddr *address);
BRAID_EXPORT bool braid_ip_port_from_sockaddr(const union braid_sockaddr *address,
					      struct braid_ip_port *ip_port);
BRAID_EXPORT bool braid_ip_parse(const char *text, struct braid_ip *ip);
BRAID_EXPORT const char *braid_ip_format(const struct braid_ip *ip, char text[INET6_ADDRSTRLEN]);

BRAID_EXPORT bool braid_ip_is_v4(const struct braid_ip *ip);
bool braid_ip_is_link_local(const struct braid_ip *ip);
bool braid_ip_is_loopback(const struct braid_ip *ip);
BRAID_EXPORT bool braid_ip_is_wildcard(const struct braid_ip *ip);
BRAID_EXPORT struct braid_ip braid_ip_wildcard(bool is_v4);
/* The number of leading bits that are equal. */
unsigned braid_ip_common_bits(const struct braid_ip *a, const struct braid_ip *b);

#endif
