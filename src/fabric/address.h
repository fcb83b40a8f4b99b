/*
 * Address formats: braid's own, and those that name an endpoint's bootstrap port by host and port.
 */
#ifndef BRAID_FABRIC_ADDRESS_H
#define BRAID_FABRIC_ADDRESS_H

#include "core/core.h"
#include "fabric/compat.h"

#define BRAID_NATIVE_FORMAT FI_FORMAT_UNSPEC
#define BRAID_FORMATTED_SIZE_MAX 80

bool braid_format_is_served(uint32_t format);

/* FI_ADDR_IB_UD is opaque to programs, so braid's own format can go by that name too. */
static inline uint32_t braid_format_of(const struct fi_info *info)
{
	if (info->addr_format == BRAID_SOCKADDR_IP)
		return FI_SOCKADDR;
	return info->addr_format == FI_ADDR_IB_UD ? BRAID_NATIVE_FORMAT : info->addr_format;
}

/*
 * Reads an address of at most `*size` bytes, and sets `*size` to its length even if it is bad.
 * -FI_EINVAL if so, or -FI_ENOPROTOOPT if it is braid's own but of another version.
 */
int braid_address_read(uint32_t format, const void *address, size_t *size,
		       struct braid_contact *contact);
/*
 * Returns the length. In a format other than braid's own, the contact must have a bootstrap port.
 */
size_t braid_address_write(uint32_t format, const struct braid_contact *contact,
			   char address[BRAID_FORMATTED_SIZE_MAX]);
/* Copies what fits in `*size` bytes, and sets `*size` to the whole length. */
void braid_address_hand_over(uint32_t format, const struct braid_contact *contact, void *address,
			     size_t *size);

/* These three are for a bare host and port. In braid's own format that is a socket address. */
int braid_address_read_ip_port(uint32_t format, const void *address, size_t size,
			       struct braid_ip_port *bootstrap);
/* -FI_ETOOSMALL if it had to be cut. */
int braid_address_hand_over_ip_port(uint32_t format, const struct braid_ip_port *bootstrap,
				    void *address, size_t *size);
int braid_address_set_ip_ports(struct fi_info *info, const struct braid_ip_port *source,
			       const struct braid_ip_port *destination);

/*
 * Looks up a host and port, as getaddrinfo(3) does. `flags` may hold FI_SOURCE and FI_NUMERICHOST.
 */
int braid_address_resolve(uint32_t format, const char *node, const char *service, uint64_t flags,
			  struct braid_contact *contact);

#endif
