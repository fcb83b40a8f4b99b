/* What unconnected and scalable endpoints share: a name, and an address vector. */
#include "fabric/address.h"
#include "fabric/av.h"
#include "fabric/mpich.h"

int braid_addressed_bind_av(struct braid_addressed *addressed, struct fid *object)
{
	struct braid_av *av = container_of(object, struct braid_av, fid.fid);

	if (object->fclass != FI_CLASS_AV || av->domain != addressed->ep.domain || addressed->av)
		return -FI_EINVAL;
	addressed->av = av;
	av->users++;
	return 0;
}

void braid_addressed_release(struct braid_addressed *addressed)
{
	struct braid_domain *domain = addressed->ep.domain;

	braid_domain_lock(domain, &domain->mutex);
	if (addressed->av)
		addressed->av->users--;
	domain->addressed_count--;
	braid_domain_unlock(domain, &domain->mutex);
}

/* Where addresses are hosts and ports, every endpoint needs a bootstrap port to have a name. */
static const struct braid_ip_port *bootstrap_of(struct braid_addressed *addressed)
{
	uint32_t format = addressed->ep.domain->address_format;

	if (format == BRAID_NATIVE_FORMAT)
		return addressed->has_bootstrap && addressed->bootstrap.port ? &addressed->bootstrap
									     : NULL;
	if (!addressed->has_bootstrap)
		addressed->bootstrap.ip = braid_ip_wildcard(format != FI_SOCKADDR_IN6);
	return &addressed->bootstrap;
}

static int open_endpoints(struct braid_addressed *addressed, enum braid_endpoint_kind kind,
			  struct braid_owner **owners, unsigned count)
{
	struct braid_endpoint_config config = {kind, bootstrap_of(addressed), addressed->secret};
	struct braid_sibling *siblings = calloc(count, sizeof(*siblings));

	if (!siblings)
		return -FI_ENOMEM;
	for (unsigned i = 0; i < count; i++) {
		owners[i]->av = addressed->av;
		owners[i]->bound.find_name =
			addressed->ep.caps & FI_SOURCE ? braid_av_find_name : NULL;
		owners[i]->bound.list_addresses = braid_av_list;
		owners[i]->bound.explain =
			addressed->has_mpich_tags ? braid_explain_mpich_tag : NULL;
		siblings[i] =
			(struct braid_sibling){owners[i]->seat->held, &owners[i]->bound, NULL};
	}

	int error = braid_endpoints_open(&config, siblings, count);
	for (unsigned i = 0; i < count; i++)
		owners[i]->endpoint = siblings[i].opened;
	free(siblings);
	return error;
}

int braid_addressed_start(struct braid_addressed *addressed, enum braid_endpoint_kind kind,
			  struct braid_owner **owners, unsigned count)
{
	bool wants_sources = addressed->ep.caps & FI_SOURCE;
	int error = wants_sources ? braid_av_build_index(addressed->av) : 0;

	/* After a failure below, the endpoints stay open for the next try or the close. */
	if (!error && !addressed->first)
		error = open_endpoints(addressed, kind, owners, count);
	addressed->first = owners[0]->endpoint;
	for (unsigned i = 0; i < count && !error; i++) {
		braid_list_enlist(&addressed->av->owners, &owners[i]->av_link);
		error = wants_sources ? braid_av_name_those_due(owners[i]) : 0;
	}
	return error;
}

void braid_addressed_stop(struct braid_addressed *addressed, struct braid_owner *owner)
{
	struct braid_domain *domain = addressed->ep.domain;

	braid_domain_lock(domain, &domain->mutex);
	braid_list_remove(&owner->av_link);
	braid_domain_unlock(domain, &domain->mutex);
	if (owner->endpoint)
		braid_endpoint_close(owner->endpoint);
}

int braid_addressed_get_name(struct braid_addressed *addressed, void *name, size_t *size)
{
	uint32_t format = addressed->ep.domain->address_format;
	struct braid_contact self;
	size_t capacity = *size;

	if (addressed->first && !braid_domain_is_inherited(addressed->ep.domain)) {
		braid_endpoint_contact(addressed->first, &self);
		braid_address_hand_over(format, &self, name, size);
	} else if (format != BRAID_NATIVE_FORMAT && addressed->has_bootstrap &&
		   addressed->bootstrap.port) {
		braid_address_hand_over_ip_port(format, &addressed->bootstrap, name, size);
	} else if (format == BRAID_NATIVE_FORMAT && capacity < BRAID_ADDRESS_SIZE) {
		*size = BRAID_ADDRESS_SIZE;
	} else {
		return -FI_EOPBADSTATE;
	}
	return *size > capacity ? -FI_ETOOSMALL : 0;
}

int braid_addressed_set_name(struct fid *fid, void *name, size_t size)
{
	struct braid_addressed *addressed = container_of(fid, struct braid_addressed, ep.fid.fid);
	int error = addressed->first
			    ? -FI_EOPBADSTATE
			    : braid_address_read_ip_port(addressed->ep.domain->address_format, name,
							 size, &addressed->bootstrap);

	addressed->has_bootstrap |= !error;
	return error;
}

/*
 * Chapel asks for FI_THREAD_DOMAIN, and then gives each of its threads an endpoint. So only a
 * domain with one endpoint, such as MPICH opens, keeps the lock that is nearly free.
 */
static void count_in_domain(struct braid_ep *ep)
{
	braid_domain_lock(ep->domain, &ep->domain->mutex);
	if (++ep->domain->addressed_count == 2)
		braid_worker_share(ep->seat.held);
	braid_domain_unlock(ep->domain, &ep->domain->mutex);
}

int braid_addressed_init(struct braid_addressed *addressed, const struct fi_info *info)
{
	count_in_domain(&addressed->ep);
	addressed->has_mpich_tags =
		info->ep_attr && braid_is_mpich_tag_format(info->ep_attr->mem_tag_format);
	addressed->secret = braid_secret_of(info, addressed->ep.domain->secret);
	return info->src_addr ? braid_addressed_set_name(&addressed->ep.fid.fid, info->src_addr,
							 info->src_addrlen)
			      : 0;
}
