/*
 * Scalable endpoints. The transmit and the receive context of each index share one endpoint of the
 * core, with a worker of its own. Those are siblings, so peers reach them all by one address.
 */
#include "fabric/av.h"
#include "fabric/unsupported.h"

struct slot {
	struct braid_owner owner;
	struct braid_seat seat;
	bool has_tx, has_rx; /* open contexts */
};

struct scalable {
	struct braid_addressed addressed;
	unsigned tx_count, rx_count;
	unsigned slot_count;
	struct slot *slots[];
};

struct context {
	struct braid_ep ep;
	struct scalable *scalable;
	bool *is_open; /* in its slot */
};

static struct scalable *scalable_of(struct braid_ep *ep)
{
	return container_of(ep, struct scalable, addressed.ep);
}

static struct context *context_of(struct braid_ep *ep)
{
	return container_of(ep, struct context, ep);
}

static int bind_av(struct braid_ep *ep, struct fid *object)
{
	return braid_addressed_bind_av(&scalable_of(ep)->addressed, object);
}

/* The first enable of any part opens all, since a peer may then send to any receive context. */
static int start(struct braid_ep *ep)
{
	struct scalable *scalable = scalable_of(ep);
	struct braid_owner *owners[BRAID_SIBLINGS_MAX];

	if (!scalable->addressed.av)
		return -FI_ENOAV;
	for (unsigned i = 0; i < scalable->slot_count; i++)
		owners[i] = &scalable->slots[i]->owner;
	return braid_addressed_start(&scalable->addressed, BRAID_RELIABLE, owners,
				     scalable->slot_count);
}

static void close_scalable(struct braid_ep *ep)
{
	struct scalable *scalable = scalable_of(ep);

	for (unsigned i = scalable->slot_count; i--;) {
		struct slot *slot = scalable->slots[i];

		braid_addressed_stop(&scalable->addressed, &slot->owner);
		if (!braid_domain_is_inherited(ep->domain)) {
			struct braid_worker *worker = braid_seat_enter_for_control(&slot->seat);

			braid_matcher_close(slot->owner.bound.matcher);
			braid_leave_control(worker);
		}
		braid_domain_release(ep->domain, NULL, &slot->seat);
		free(slot);
	}
	braid_addressed_release(&scalable->addressed);
}

/* Programs ask for it before they have enabled anything. */
static int get_name(struct fid *fid, void *name, size_t *size)
{
	struct braid_ep *ep = container_of(fid, struct braid_ep, fid.fid);
	struct scalable *scalable =
		fid->fclass == FI_CLASS_SEP ? scalable_of(ep) : context_of(ep)->scalable;

	braid_domain_lock(ep->domain, &ep->domain->mutex);

	bool may_start = scalable->addressed.av && !braid_domain_is_inherited(ep->domain);
	int error = may_start && !scalable->addressed.first ? start(&scalable->addressed.ep) : 0;
	braid_domain_unlock(ep->domain, &ep->domain->mutex);
	return error ? error : braid_addressed_get_name(&scalable->addressed, name, size);
}

static int add_slot(struct scalable *scalable)
{
	struct braid_ep *ep = &scalable->addressed.ep;
	struct slot *slot = braid_allocate_lines(sizeof(*slot));

	if (!slot || braid_domain_hold(ep->domain, &slot->seat)) {
		free(slot);
		return -FI_ENOMEM;
	}
	braid_owner_init(&slot->owner, &slot->seat, ep->caps);
	scalable->slots[scalable->slot_count++] = slot;
	slot->owner.bound.matcher = braid_matcher_open(braid_multi_divide);
	return slot->owner.bound.matcher ? 0 : -FI_ENOMEM;
}

int braid_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
			void *context)
{
	static const struct braid_ep_type type = {.bind = bind_av,
						  .enable = start,
						  .close = close_scalable,
						  .takes_no_queue = true,
						  .takes_no_counter = true};
	static struct fi_ops_cm naming_ops = BRAID_NAMING_OPS(get_name, braid_addressed_set_name);
	size_t tx_count = info && info->ep_attr ? braid_max(info->ep_attr->tx_ctx_cnt, 1) : 1;
	size_t rx_count = info && info->ep_attr ? braid_max(info->ep_attr->rx_ctx_cnt, 1) : 1;
	size_t count = braid_max(tx_count, rx_count);
	struct braid_ep *ep;

	if (!info || braid_type_of(info) != FI_EP_RDM || count > BRAID_SIBLINGS_MAX)
		return -FI_EINVAL;

	int error = braid_ep_create_for(domain, info, &type,
					sizeof(struct scalable) + count * sizeof(struct slot *),
					context, &ep);
	if (error)
		return error;

	struct scalable *scalable = scalable_of(ep);
	ep->fid.fid.fclass = FI_CLASS_SEP;
	ep->fid.cm = &naming_ops;
	scalable->tx_count = tx_count;
	scalable->rx_count = rx_count;
	/* Open MPI asks for FI_THREAD_DOMAIN, and then locks each context by itself. */
	if (count > 1)
		braid_worker_share(ep->seat.held);
	error = braid_addressed_init(&scalable->addressed, info);
	while (!error && scalable->slot_count < count)
		error = add_slot(scalable);
	if (error)
		fi_close(&ep->fid.fid);
	else
		*opened = &ep->fid;
	return error;
}

/* Some programs bind the address vector to each context too. */
static int bind_context(struct braid_ep *ep, struct fid *object)
{
	struct braid_addressed *addressed = &context_of(ep)->scalable->addressed;

	if (addressed->av && object == &addressed->av->fid.fid)
		return 0;
	return braid_addressed_bind_av(addressed, object);
}

static void set_place(struct braid_ep *ep, struct braid_ep **place, struct braid_ep *to)
{
	struct braid_worker *worker = braid_seat_enter_for_control(&ep->seat);

	*place = to;
	if (place == &ep->owner->rx)
		ep->owner->bound.sees_all_accesses = to && braid_ep_counts_accesses(ep);
	braid_leave_control(worker);
}

static int enable_context(struct braid_ep *ep)
{
	struct braid_addressed *addressed = &context_of(ep)->scalable->addressed;
	bool is_tx = ep->fid.fid.fclass == FI_CLASS_TX_CTX;

	if (is_tx ? !ep->tx.cq : !ep->rx.cq && ep->caps & FI_RECV)
		return -FI_ENOCQ;

	int error = addressed->first ? 0 : start(&addressed->ep);
	if (error)
		return error;
	set_place(ep, is_tx ? &ep->owner->tx : &ep->owner->rx, ep);
	if (is_tx) {
		braid_side_open(ep, &ep->tx, ep->caps & BRAID_TX_DIRECTIONS);
	} else {
		ep->matcher = ep->owner->bound.matcher;
		braid_endpoint_start_receiving(ep->owner->endpoint);
		braid_ep_start_receiving(ep);
	}
	return 0;
}

static void close_context(struct braid_ep *ep)
{
	bool is_tx = ep->fid.fid.fclass == FI_CLASS_TX_CTX;

	if (ep->is_enabled) {
		(is_tx ? braid_endpoint_drain : braid_endpoint_stop_receiving)(ep->owner->endpoint);
		set_place(ep, is_tx ? &ep->owner->tx : &ep->owner->rx, NULL);
	}
	braid_domain_lock(ep->domain, &ep->domain->mutex);
	if (context_of(ep)->is_open)
		*context_of(ep)->is_open = false;
	context_of(ep)->scalable->addressed.ep.users--;
	braid_domain_unlock(ep->domain, &ep->domain->mutex);
}

/* `op_flags` may be NULL. */
static int open_context(struct fid_ep *fid, size_t class, int index, const uint64_t *op_flags,
			struct fid_ep **opened, void *owner_context)
{
	static const struct braid_ep_type type = {
		.bind = bind_context, .enable = enable_context, .close = close_context};
	static struct fi_ops_cm naming_ops =
		BRAID_NAMING_OPS(get_name, BRAID_STUB(fi_ops_cm, setname));
	struct braid_ep *whole = braid_ep_of(fid);
	struct scalable *scalable = scalable_of(whole);
	bool is_tx = class == FI_CLASS_TX_CTX;

	if (fid->fid.fclass != FI_CLASS_SEP)
		return -FI_ENOSYS;
	if (index < 0 || (unsigned)index >= (is_tx ? scalable->tx_count : scalable->rx_count))
		return -FI_EINVAL;

	struct braid_ep *ep =
		braid_ep_create(whole->domain, &type, sizeof(struct context), owner_context);
	if (!ep)
		return -FI_ENOMEM;

	struct slot *slot = scalable->slots[index];
	bool *is_open = is_tx ? &slot->has_tx : &slot->has_rx;
	ep->fid.fid.fclass = class;
	ep->fid.cm = &naming_ops;
	ep->caps = whole->caps;
	ep->owner = &slot->owner;
	ep->tx.op_flags = is_tx && op_flags ? *op_flags : whole->tx.op_flags;
	ep->rx.op_flags = !is_tx && op_flags ? *op_flags : whole->rx.op_flags;
	ep->multi_receive_min = whole->multi_receive_min;
	context_of(ep)->scalable = scalable;
	braid_domain_lock(ep->domain, &ep->domain->mutex);
	whole->users++;
	if (!*is_open) {
		*is_open = true;
		context_of(ep)->is_open = is_open;
		braid_seat_join(&ep->seat, &slot->seat);
	}
	braid_domain_unlock(ep->domain, &ep->domain->mutex);
	if (!context_of(ep)->is_open) {
		fi_close(&ep->fid.fid);
		return -FI_EBUSY;
	}
	*opened = &ep->fid;
	return 0;
}

int braid_tx_context_open(struct fid_ep *scalable, int index, struct fi_tx_attr *attributes,
			  struct fid_ep **opened, void *context)
{
	if (attributes && !braid_info_is_served(&(struct fi_info){.tx_attr = attributes}))
		return -FI_EINVAL;
	return open_context(scalable, FI_CLASS_TX_CTX, index,
			    attributes ? &attributes->op_flags : NULL, opened, context);
}

int braid_rx_context_open(struct fid_ep *scalable, int index, struct fi_rx_attr *attributes,
			  struct fid_ep **opened, void *context)
{
	if (attributes && !braid_info_is_served(&(struct fi_info){.rx_attr = attributes}))
		return -FI_EINVAL;
	return open_context(scalable, FI_CLASS_RX_CTX, index,
			    attributes ? &attributes->op_flags : NULL, opened, context);
}
