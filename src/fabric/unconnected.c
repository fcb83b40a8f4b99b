/* FI_EP_RDM and FI_EP_DGRAM: one endpoint of the core. */
#include "fabric/endpoint.h"
#include "fabric/unsupported.h"

struct unconnected {
	struct braid_addressed addressed;
	struct braid_owner owner;
};

static struct unconnected *unconnected_of(struct braid_ep *ep)
{
	return container_of(ep, struct unconnected, addressed.ep);
}

static int bind_object(struct braid_ep *ep, struct fid *object)
{
	return object->fclass == FI_CLASS_AV
		       ? braid_addressed_bind_av(&unconnected_of(ep)->addressed, object)
		       : braid_shared_bind(ep, object);
}

static int enable(struct braid_ep *ep, enum braid_endpoint_kind kind)
{
	struct braid_addressed *addressed = &unconnected_of(ep)->addressed;
	int error = addressed->av ? braid_ep_prepare(ep, ep->owner) : -FI_ENOAV;

	if (error || (error = braid_addressed_start(addressed, kind, &ep->owner, 1)))
		return error;
	ep->size_max = braid_endpoint_size_max(ep->owner->endpoint);
	ep->inject_max = braid_min(ep->size_max, BRAID_INJECT_MAX);
	if (ep->tx.cq)
		braid_side_open(ep, &ep->tx, ep->caps & BRAID_TX_DIRECTIONS);
	braid_ep_start_receiving(ep);
	return 0;
}

static int enable_reliable(struct braid_ep *ep)
{
	return enable(ep, BRAID_RELIABLE);
}

static int enable_datagrams(struct braid_ep *ep)
{
	return enable(ep, BRAID_DATAGRAMS);
}

static void close_unconnected(struct braid_ep *ep)
{
	braid_addressed_stop(&unconnected_of(ep)->addressed, ep->owner);
	braid_addressed_release(&unconnected_of(ep)->addressed);
	braid_ep_release_matcher(ep);
}

static int get_name(struct fid *fid, void *name, size_t *size)
{
	return braid_addressed_get_name(container_of(fid, struct braid_addressed, ep.fid.fid), name,
					size);
}

int braid_unconnected_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
			   void *context)
{
	static const struct braid_ep_type reliable = {
		.bind = bind_object, .enable = enable_reliable, .close = close_unconnected};
	static const struct braid_ep_type datagrams = {
		.bind = bind_object, .enable = enable_datagrams, .close = close_unconnected};
	static struct fi_ops_cm naming_ops = BRAID_NAMING_OPS(get_name, braid_addressed_set_name);
	struct braid_ep *ep;
	int error = braid_ep_create_for(domain, info,
					braid_type_of(info) == FI_EP_DGRAM ? &datagrams : &reliable,
					sizeof(struct unconnected), context, &ep);

	if (error)
		return error;
	ep->fid.cm = &naming_ops;
	ep->owner = &unconnected_of(ep)->owner;
	braid_owner_init(ep->owner, &ep->seat, ep->caps);
	if ((error = braid_addressed_init(&unconnected_of(ep)->addressed, info)))
		fi_close(&ep->fid.fid);
	else
		*opened = &ep->fid;
	return error;
}
