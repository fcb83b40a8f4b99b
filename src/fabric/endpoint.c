/* Binding, enabling, options and closing, as far as they are the same for every type. */
#include "fabric/endpoint.h"

#include "base/log.h"
#include "fabric/totals.h"
#include "fabric/unsupported.h"

#define MULTI_RECEIVE_MIN 64

static struct braid_ep *ep_of(struct fid *fid)
{
	return container_of(fid, struct braid_ep, fid.fid);
}

static void bind_side(struct braid_side *side, struct braid_cq *cq, uint64_t flags)
{
	side->cq = cq;
	side->forced_flags = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	cq->users++;
}

static int bind_cq(struct braid_ep *ep, struct braid_cq *cq, uint64_t flags)
{
	if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) ||
	    !(flags & (FI_TRANSMIT | FI_RECV)))
		return -FI_EBADFLAGS;
	if (ep->type->takes_no_queue || cq->domain != ep->domain ||
	    (flags & FI_TRANSMIT && ep->tx.cq) || (flags & FI_RECV && ep->rx.cq))
		return -FI_EINVAL;
	braid_seat_join(&ep->seat, &cq->seat);

	/*
	 * A shared context may have receives already. For each, the endpoint that takes it decides.
	 */
	struct braid_worker *worker = braid_seat_enter_for_control(&ep->seat);
	if (ep->fid.fid.fclass == FI_CLASS_SRX_CTX)
		flags |= FI_SELECTIVE_COMPLETION;
	if (flags & FI_TRANSMIT)
		bind_side(&ep->tx, cq, flags);
	if (flags & FI_RECV) {
		bind_side(&ep->rx, cq, flags);
		ep->receive_pool = &cq->operations;
	}
	braid_leave_control(worker);
	return 0;
}

static int bind_cntr(struct braid_ep *ep, struct braid_cntr *cntr, uint64_t flags)
{
	if (ep->type->takes_no_counter)
		return -FI_EINVAL;
	if (!flags || flags & ~BRAID_COUNTED)
		return -FI_EBADFLAGS;
	for (uint64_t left = flags; left; left &= left - 1)
		if (cntr->domain != ep->domain || ep->cntrs[braid_counted_kind(left)])
			return -FI_EINVAL;
	braid_seat_join(&ep->seat, &cntr->seat);

	/* An enabled endpoint may be completing operations on another thread. */
	struct braid_worker *worker = braid_seat_enter_for_control(&ep->seat);
	if (flags & FI_RECV)
		ep->has_usual_receives = false;
	for (; flags; flags &= flags - 1) {
		ep->cntrs[braid_counted_kind(flags)] = cntr;
		cntr->users++;
	}
	braid_leave_control(worker);
	return 0;
}

/*
 * fi_endpoint(3) allows no binding after fi_enable, but Sandia OpenSHMEM makes these. Accesses by
 * peers cannot be counted so late, since the peers may have RDMA keys by then.
 */
static bool may_bind_late(const struct braid_ep *ep, const struct fid *object, uint64_t flags)
{
	return object && !braid_domain_is_inherited(ep->domain) &&
	       (object->fclass == FI_CLASS_STX_CTX ||
		(object->fclass == FI_CLASS_CNTR && !(flags & BRAID_REMOTE_RIGHTS)));
}

static int bind_object(struct fid *fid, struct fid *object, uint64_t flags)
{
	struct braid_ep *ep = ep_of(fid);
	int error;

	braid_domain_lock(ep->domain, &ep->domain->mutex);
	if (ep->is_enabled && !may_bind_late(ep, object, flags))
		error = -FI_EOPBADSTATE;
	else if (!object)
		error = -FI_EINVAL;
	else if (object->fclass == FI_CLASS_CQ)
		error = bind_cq(ep, container_of(object, struct braid_cq, fid.fid), flags);
	else if (object->fclass == FI_CLASS_CNTR)
		error = bind_cntr(ep, container_of(object, struct braid_cntr, fid.fid), flags);
	else if (object->fclass == FI_CLASS_EQ && ep->type->bind)
		error = braid_eq_hold(&ep->eq, object);
	else
		error = ep->type->bind ? ep->type->bind(ep, object) : -FI_EINVAL;
	braid_domain_unlock(ep->domain, &ep->domain->mutex);
	return error;
}

void braid_owner_init(struct braid_owner *owner, struct braid_seat *seat, uint64_t caps)
{
	*owner = (struct braid_owner){.bound = {.route = "libfabric",
						.rights = braid_rights_of(caps),
						.lost = braid_report_lost,
						.served = braid_report_served,
						.count_unread = braid_count_unread},
				      .seat = seat};
	braid_list_init(&owner->av_link);
}

int braid_ep_prepare(struct braid_ep *ep, struct braid_owner *owner)
{
	/* Programs bind a queue only to the side that they use. The other side stays closed. */
	if (!ep->rx.cq &&
	    (ep->shared_rx || (ep->caps & (BRAID_TX_DIRECTIONS | FI_RECV) && !ep->tx.cq)))
		return -FI_ENOCQ;
	if (!ep->matcher)
		ep->matcher = ep->shared_rx ? braid_shared_matcher(ep->shared_rx)
					    : braid_matcher_open(braid_multi_divide);
	owner->bound.matcher = ep->matcher;
	owner->bound.sees_all_accesses = braid_ep_counts_accesses(ep);
	owner->tx = owner->rx = ep;
	return ep->matcher ? 0 : -FI_ENOMEM;
}

void braid_ep_start_receiving(struct braid_ep *ep)
{
	ep->has_usual_receives = ep->rx.forced_flags && !ep->cntrs[braid_counted_kind(FI_RECV)];
	if (ep->shared_rx)
		braid_shared_join(ep);
	else if (ep->rx.cq)
		braid_side_open(ep, &ep->rx, ep->caps & FI_RECV);
}

void braid_ep_release_matcher(struct braid_ep *ep)
{
	if (ep->shared_rx || braid_domain_is_inherited(ep->domain))
		return;

	struct braid_worker *worker = braid_seat_enter_for_control(&ep->seat);
	braid_matcher_close(ep->matcher);
	braid_leave_control(worker);
}

int braid_ep_enable(struct braid_ep *ep)
{
	if (braid_domain_is_inherited(ep->domain))
		return -FI_EOPBADSTATE;
	if (ep->is_enabled || !ep->type->enable)
		return 0;

	int error = ep->type->enable(ep);
	ep->is_enabled = !error;
	return error;
}

static int access_op_flags(struct braid_ep *ep, bool is_setting, uint64_t *flags)
{
	uint64_t direction = flags ? *flags & (FI_TRANSMIT | FI_RECV) : 0;
	struct braid_side *side = direction == FI_TRANSMIT ? &ep->tx : &ep->rx;
	uint64_t allowed = direction == FI_TRANSMIT ? BRAID_TX_OP_FLAGS : BRAID_RX_OP_FLAGS;

	if (direction != FI_TRANSMIT && direction != FI_RECV)
		return -FI_EINVAL;
	if (is_setting && *flags & ~(direction | allowed))
		return -FI_EBADFLAGS;
	if (is_setting)
		side->op_flags = *flags & allowed;
	else
		*flags = side->op_flags;
	return 0;
}

static int control(struct fid *fid, int command, void *argument)
{
	struct braid_ep *ep = ep_of(fid);
	int error = -FI_ENOSYS;

	braid_domain_lock(ep->domain, &ep->domain->mutex);
	if (command == FI_ENABLE)
		error = braid_ep_enable(ep);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		error = access_op_flags(ep, command == FI_SETOPSFLAG, argument);
	braid_domain_unlock(ep->domain, &ep->domain->mutex);
	return error;
}

static ssize_t cancel(struct fid *fid, void *context)
{
	struct braid_ep *ep = ep_of(fid);
	struct braid_worker *worker;

	if (!ep->matcher || !braid_seat_enter_to_post(&ep->seat, &worker))
		return 0;
	braid_cancel(ep->matcher, context);
	braid_leave(worker);
	return 0;
}

int braid_hand_over_size(size_t answer, void *value, size_t *size)
{
	size_t capacity = *size;

	*size = sizeof(answer);
	if (capacity < *size)
		return -FI_ETOOSMALL;
	memcpy(value, &answer, *size);
	return 0;
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *size)
{
	struct braid_ep *ep = ep_of(fid);

	if (level == FI_OPT_ENDPOINT && name == FI_OPT_CM_DATA_SIZE && ep->type->is_connected)
		return braid_hand_over_size(BRAID_CM_DATA_MAX, value, size);
	if (level == FI_OPT_ENDPOINT && name == BRAID_OPT_TOTALS && ep->owner &&
	    ep->owner->endpoint && *size == sizeof(struct braid_link_stats)) {
		*(struct braid_link_stats *)value = braid_endpoint_totals(ep->owner->endpoint);
		return 0;
	}
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;

	struct braid_worker *worker = braid_seat_enter_for_control(&ep->seat);
	int error = braid_hand_over_size(ep->multi_receive_min, value, size);
	braid_leave_control(worker);
	return error;
}

/* braid chooses the way to a GPU by itself, and cannot do without its driver. */
static int set_gpu_option(int name, const void *value, size_t size)
{
	if (size != (name == FI_OPT_FI_HMEM_P2P ? sizeof(int) : sizeof(bool)))
		return -FI_EINVAL;

	bool is_met = name == FI_OPT_FI_HMEM_P2P
			      ? *(const int *)value == FI_HMEM_P2P_ENABLED ||
					*(const int *)value == FI_HMEM_P2P_PREFERRED
			      : *(const bool *)value;
	return is_met ? 0 : -FI_EOPNOTSUPP;
}

/* MPICH sets FI_OPT_MIN_MULTI_RECV after enabling. */
static int set_option(struct fid *fid, int level, int name, const void *value, size_t size)
{
	struct braid_ep *ep = ep_of(fid);

	if (level == FI_OPT_ENDPOINT && ep->takes_gpu_memory &&
	    (name == FI_OPT_FI_HMEM_P2P || name == BRAID_OPT_CUDA_API_PERMITTED))
		return set_gpu_option(name, value, size);
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (size != sizeof(size_t))
		return -FI_EINVAL;

	struct braid_worker *worker = braid_seat_enter_for_control(&ep->seat);
	memcpy(&ep->multi_receive_min, value, size);
	braid_leave_control(worker);
	return 0;
}

static bool is_in_use(struct braid_ep *ep)
{
	braid_domain_lock(ep->domain, &ep->domain->mutex);

	bool has_users = ep->users;
	braid_domain_unlock(ep->domain, &ep->domain->mutex);
	return has_users;
}

static int close_ep(struct fid *fid)
{
	struct braid_ep *ep = ep_of(fid);
	struct braid_domain *domain = ep->domain;

	if (is_in_use(ep))
		return -FI_EBUSY;
	ep->type->close(ep);
	braid_domain_lock(domain, &domain->mutex);
	braid_shared_leave(ep);
	if (ep->tx.cq)
		ep->tx.cq->users--;
	if (ep->rx.cq)
		ep->rx.cq->users--;
	for (unsigned kind = 0; kind < BRAID_COUNTED_KINDS; kind++)
		if (ep->cntrs[kind])
			ep->cntrs[kind]->users--;
	braid_domain_unlock(domain, &domain->mutex);
	braid_eq_release(ep->eq);
	braid_domain_release(domain, NULL, &ep->seat);
	free(ep);
	return 0;
}

static struct fi_ops_ep ep_ops = {
	.size = sizeof(ep_ops),
	.cancel = cancel,
	.getopt = get_option,
	.setopt = set_option,
	.tx_ctx = braid_tx_context_open,
	.rx_ctx = braid_rx_context_open,
	BRAID_UNSUPPORTED(fi_ops_ep, rx_size_left),
	BRAID_UNSUPPORTED(fi_ops_ep, tx_size_left),
};

struct braid_ep *braid_ep_create(struct braid_domain *domain, const struct braid_ep_type *type,
				 size_t size, void *context)
{
	static struct fi_ops generic_ops = BRAID_GENERIC_OPS(close_ep, bind_object, control);
	struct braid_ep *ep = braid_allocate_lines(size);

	if (!ep || braid_domain_hold(domain, &ep->seat)) {
		free(ep);
		return NULL;
	}
	ep->fid = (struct fid_ep){.fid = {FI_CLASS_EP, context, &generic_ops},
				  .ops = &ep_ops,
				  .cm = &braid_no_cm_ops,
				  .msg = &braid_msg_ops,
				  .rma = &braid_rma_ops,
				  .tagged = &braid_tagged_ops,
				  .atomic = &braid_atomic_ops,
				  .collective = &braid_no_collective_ops};
	ep->type = type;
	ep->domain = domain;
	ep->takes_gpu_memory = domain->takes_gpu_memory;
	ep->inject_max = BRAID_INJECT_MAX;
	ep->size_max = BRAID_LENGTH_MAX;
	ep->multi_receive_min = MULTI_RECEIVE_MIN;
	braid_list_init(&ep->member_link);
	return ep;
}

int braid_ep_create_for(struct fid_domain *fid, const struct fi_info *info,
			const struct braid_ep_type *type, size_t size, void *context,
			struct braid_ep **created)
{
	struct braid_domain *domain = container_of(fid, struct braid_domain, fid);

	if (!braid_info_is_served(info) || (info->caps & FI_HMEM && !domain->takes_gpu_memory))
		return -FI_EINVAL;
	if (braid_traffic_class_of(info, domain->traffic_class) != domain->traffic_class) {
		braid_notice("an endpoint cannot have another traffic class than its domain");
		return -FI_EINVAL;
	}

	struct braid_ep *ep = *created = braid_ep_create(domain, type, size, context);
	if (!ep)
		return -FI_ENOMEM;
	ep->caps = braid_caps_for(info, braid_type_of(info));
	ep->tx.op_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
	ep->rx.op_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	return 0;
}
