#include "fabric/places.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "fabric/address.h"

struct place {
	bool is_known;
	struct braid_contact contact;
};

static bool read_hint(uint32_t format, const void *address, size_t size, struct place *place)
{
	if (!address)
		return true;
	return place->is_known = !braid_address_read(format, address, &size, &place->contact);
}

static bool is_ours(const struct braid_contact *source)
{
	return source->has_bootstrap && braid_is_own_ip(&source->bootstrap.ip);
}

static void choose_source(uint32_t format, const struct place *destination, struct place *source)
{
	const struct braid_contact *peer = &destination->contact;
	struct braid_ip *ip = &source->contact.bootstrap.ip;

	if (source->is_known)
		return;
	source->is_known = source->contact.has_bootstrap = true;
	/*
	 * Every answer has a source. In braid's own format, one without a port opens no bootstrap
	 * port.
	 */
	if (format == BRAID_NATIVE_FORMAT && !peer->has_bootstrap)
		*ip = braid_ip_wildcard(true);
	else if (peer->has_bootstrap)
		*ip = braid_own_ip(&peer->bootstrap.ip, braid_ip_is_v4(&peer->bootstrap.ip));
	else
		*ip = braid_own_ip(NULL, format != FI_SOCKADDR_IN6);
}

static bool hand_over(uint32_t format, const struct place *place, void **address, size_t *size)
{
	if (!place->is_known)
		return true;
	*address = malloc(BRAID_FORMATTED_SIZE_MAX);
	if (*address)
		*size = braid_address_write(format, &place->contact, *address);
	return *address;
}

int braid_fill_places(struct fi_info *answer, const char *node, const char *service, uint64_t flags,
		      const struct fi_info *hints)
{
	uint32_t format = hints ? braid_format_of(hints) : BRAID_NATIVE_FORMAT;
	bool is_ib_ud = hints && hints->addr_format == FI_ADDR_IB_UD;
	struct place source = {0}, destination = {0};
	struct place *named = !node && !service ? NULL : flags & FI_SOURCE ? &source : &destination;

	if (named && !(named->is_known = !braid_address_resolve(format, node, service, flags,
								&named->contact))) {
		braid_info("cannot resolve node %s, service %s\n", node ? node : "(none)",
			   service ? service : "(none)");
		return -FI_ENODATA;
	}
	if (hints && ((named != &source &&
		       !read_hint(format, hints->src_addr, hints->src_addrlen, &source)) ||
		      (named != &destination &&
		       !read_hint(format, hints->dest_addr, hints->dest_addrlen, &destination)))) {
		braid_info("an address in the hints is not of their format\n");
		return -FI_ENODATA;
	}
	if (source.is_known && !is_ours(&source.contact)) {
		braid_info("the source address is not one of this host's\n");
		return -FI_ENODATA;
	}
	if (answer->ep_attr->type == FI_EP_MSG) {
		if (is_ib_ud || (destination.is_known && !destination.contact.has_bootstrap))
			return -FI_ENODATA;
		format = format == BRAID_NATIVE_FORMAT ? FI_SOCKADDR : format;
	}
	choose_source(format, &destination, &source);
	/*
	 * Programs that name a port expect to exchange socket addresses, and leave room for no
	 * more.
	 */
	if (format == FI_SOCKADDR || (format == BRAID_NATIVE_FORMAT && service && !is_ib_ud &&
				      (!destination.is_known || destination.contact.has_bootstrap)))
		format = braid_ip_is_v4(&source.contact.bootstrap.ip) ? FI_SOCKADDR_IN
								      : FI_SOCKADDR_IN6;
	answer->addr_format = is_ib_ud ? FI_ADDR_IB_UD : format;
	return hand_over(format, &source, &answer->src_addr, &answer->src_addrlen) &&
			       hand_over(format, &destination, &answer->dest_addr,
					 &answer->dest_addrlen)
		       ? 0
		       : -FI_ENOMEM;
}
