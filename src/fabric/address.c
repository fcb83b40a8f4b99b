#include "fabric/address.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

#define URL_START "fi_sockaddr"
#define URL_SIZE_MAX 300

bool braid_format_is_served(uint32_t format)
{
	return format == BRAID_NATIVE_FORMAT || format == FI_SOCKADDR || format == FI_SOCKADDR_IN ||
	       format == FI_SOCKADDR_IN6 || format == FI_ADDR_STR || format == FI_ADDR_IB_UD ||
	       format == BRAID_SOCKADDR_IP;
}

static int from_sockaddr(const void *bytes, size_t size, struct braid_contact *contact)
{
	union braid_sockaddr address = {0};

	memcpy(&address, bytes, braid_min(size, sizeof(address)));
	memset(contact, 0, sizeof(*contact));
	contact->has_bootstrap = braid_ip_port_from_sockaddr(&address, &contact->bootstrap);
	return contact->has_bootstrap ? 0 : -FI_EINVAL;
}

static int look_up(int family, const char *node, const char *service, uint64_t flags,
		   struct braid_contact *contact)
{
	struct addrinfo hints = {.ai_flags = (flags & FI_SOURCE ? AI_PASSIVE : 0) |
					     (flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0),
				 .ai_family = family,
				 .ai_socktype = SOCK_DGRAM};
	struct addrinfo *results;

	/* getaddrinfo would cut a larger port to 16 bits. */
	if ((service && strtoull(service, NULL, 10) > UINT16_MAX) ||
	    getaddrinfo(node, service ? service : "0", &hints, &results) || !results)
		return -FI_EINVAL;

	/* Both ends must choose alike, and IPv4 is what most hosts have. */
	const struct addrinfo *best = results;
	for (const struct addrinfo *at = results; at && best->ai_family != AF_INET;
	     at = at->ai_next)
		if (at->ai_family == AF_INET)
			best = at;

	int error = from_sockaddr(best->ai_addr, best->ai_addrlen, contact);
	freeaddrinfo(results);
	return error;
}

static bool is_url(const char *text)
{
	return text && !strncmp(text, URL_START, strlen(URL_START)) && strstr(text, "://");
}

/* fi_sockaddr_in://10.0.0.1:7000, fi_sockaddr_in6://[fd00::1]:7000 or fi_sockaddr://host:7000 */
static int from_url(const char *url, uint64_t flags, struct braid_contact *contact)
{
	char text[URL_SIZE_MAX], *service = NULL;
	int family = AF_UNSPEC;

	if (!is_url(url) || snprintf(text, sizeof(text), "%s", url) >= (int)sizeof(text))
		return -FI_EINVAL;

	char *scheme_end = text + strlen(URL_START), *node = strstr(text, "://");
	*node = '\0';
	node += strlen("://");
	if (*scheme_end && strcmp(scheme_end, "_in") != 0 && strcmp(scheme_end, "_in6") != 0)
		return -FI_EINVAL;
	if (*scheme_end)
		family = strchr(scheme_end, '6') ? AF_INET6 : AF_INET;
	node[strcspn(node, "/?")] = '\0';

	char *after_node = *node == '[' ? strchr(node++, ']') : node;
	if (!after_node)
		return -FI_EINVAL;
	if ((service = strchr(after_node, ':')))
		*service++ = '\0';
	if (*after_node == ']')
		*after_node = '\0';
	return look_up(family, *node ? node : NULL, service, flags, contact);
}

int braid_address_resolve(uint32_t format, const char *node, const char *service, uint64_t flags,
			  struct braid_contact *contact)
{
	if (is_url(node))
		return service ? -FI_EINVAL : from_url(node, flags, contact);
	return look_up(format == FI_SOCKADDR_IN	   ? AF_INET
		       : format == FI_SOCKADDR_IN6 ? AF_INET6
						   : AF_UNSPEC,
		       node, service, flags, contact);
}

/*
 * A program that names a port gets socket addresses, while its peer may have braid's own format. A
 * socket address has a second byte of 0, the high half of its family, and braid's own never has.
 */
static uint32_t actual_format(uint32_t format, const uint8_t *address, size_t size)
{
	if (format == FI_ADDR_STR || size < 2)
		return format;
	if (address[1])
		return address[0] == BRAID_WIRE_VERSION ? BRAID_NATIVE_FORMAT : format;
	return format == BRAID_NATIVE_FORMAT && (address[0] == AF_INET || address[0] == AF_INET6)
		       ? FI_SOCKADDR
		       : format;
}

int braid_address_read(uint32_t format, const void *address, size_t *size,
		       struct braid_contact *contact)
{
	size_t capacity = *size;
	sa_family_t family = AF_UNSPEC;

	format = actual_format(format, address, capacity);
	if (format == BRAID_NATIVE_FORMAT) {
		*size = BRAID_ADDRESS_SIZE;
		return *size > capacity ? -FI_EINVAL : braid_contact_read(contact, address);
	}
	if (format == FI_ADDR_STR) {
		*size = strnlen(address, braid_min(capacity, URL_SIZE_MAX)) + 1;
		return *size > braid_min(capacity, URL_SIZE_MAX) ? -FI_EINVAL
								 : from_url(address, 0, contact);
	}
	if (capacity >= sizeof(family))
		memcpy(&family, address, sizeof(family));

	bool is_v6 = format == FI_SOCKADDR ? family == AF_INET6 : format == FI_SOCKADDR_IN6;
	*size = is_v6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
	if (*size > capacity || (family == AF_INET6 && !is_v6))
		return -FI_EINVAL;
	return from_sockaddr(address, *size, contact);
}

size_t braid_address_write(uint32_t format, const struct braid_contact *contact,
			   char address[BRAID_FORMATTED_SIZE_MAX])
{
	const struct braid_ip_port *bootstrap = &contact->bootstrap;
	union braid_sockaddr socket_address;
	char ip[INET6_ADDRSTRLEN];

	if (format == BRAID_NATIVE_FORMAT) {
		struct braid_address native = braid_contact_address(contact);

		memcpy(address, &native, sizeof(native));
		return sizeof(native);
	}
	if (format == FI_ADDR_STR)
		return 1 + snprintf(address, BRAID_FORMATTED_SIZE_MAX,
				    braid_ip_is_v4(&bootstrap->ip) ? URL_START "_in://%s:%u"
								   : URL_START "_in6://[%s]:%u",
				    braid_ip_format(&bootstrap->ip, ip), bootstrap->port);

	size_t size = braid_ip_to_sockaddr(&bootstrap->ip, bootstrap->port, &socket_address);
	memcpy(address, &socket_address, size);
	return size;
}

void braid_address_hand_over(uint32_t format, const struct braid_contact *contact, void *address,
			     size_t *size)
{
	char whole[BRAID_FORMATTED_SIZE_MAX];
	size_t capacity = *size;

	*size = braid_address_write(format, contact, whole);
	if (capacity)
		memcpy(address, whole, braid_min(capacity, *size));
}

int braid_address_read_ip_port(uint32_t format, const void *address, size_t size,
			       struct braid_ip_port *bootstrap)
{
	struct braid_contact contact;

	if (!address || braid_address_read(format, address, &size, &contact) ||
	    !contact.has_bootstrap)
		return -FI_EINVAL;
	*bootstrap = contact.bootstrap;
	return 0;
}

int braid_address_hand_over_ip_port(uint32_t format, const struct braid_ip_port *bootstrap,
				    void *address, size_t *size)
{
	size_t capacity = *size;

	braid_address_hand_over(format == FI_ADDR_STR ? format : FI_SOCKADDR,
				&(struct braid_contact){.bootstrap = *bootstrap}, address, size);
	return *size > capacity ? -FI_ETOOSMALL : 0;
}

static int set_bootstrap(uint32_t format, const struct braid_ip_port *bootstrap, void **address,
			 size_t *size)
{
	char whole[BRAID_FORMATTED_SIZE_MAX];

	*size = sizeof(whole);
	braid_address_hand_over_ip_port(format, bootstrap, whole, size);

	void *room = realloc(*address, *size);
	if (!room)
		return -FI_ENOMEM;
	*address = memcpy(room, whole, *size);
	return 0;
}

int braid_address_set_ip_ports(struct fi_info *info, const struct braid_ip_port *source,
			       const struct braid_ip_port *destination)
{
	int error = set_bootstrap(info->addr_format, source, &info->src_addr, &info->src_addrlen);

	return error ? error
		     : set_bootstrap(info->addr_format, destination, &info->dest_addr,
				     &info->dest_addrlen);
}
