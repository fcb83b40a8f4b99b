/*
 * Shared contexts. A receive context is a matcher that several endpoints use, so they share a
 * worker. A transmit context has nothing to hold, since sends have no queue of their own. So it may
 * close before its endpoints, as Sandia OpenSHMEM needs.
 */
#include "fabric/endpoint.h"
#include "fabric/unsupported.h"

struct braid_shared_rx {
	struct braid_ep ep;
	struct braid_owner nobody; /* it names no peer */
	struct braid_list members; /* the enabled endpoints; under the worker's lock */
	struct braid_pool no_pool; /* keeps nothing, for while there is no queue */
};

struct braid_shared_tx {
	struct fid_stx fid;
	struct braid_domain *domain;
};

static struct braid_shared_rx *shared_rx_of(struct braid_ep *ep)
{
	return container_of(ep, struct braid_shared_rx, ep);
}

int braid_shared_rx_open(struct fid_domain *domain, struct fi_rx_attr *attributes,
			 struct fid_ep **opened, void *context)
{
	static const struct braid_ep_type type = {.close = braid_ep_release_matcher,
						  .takes_no_counter = true};

	if (attributes && !braid_info_is_served(&(struct fi_info){.rx_attr = attributes}))
		return -FI_EINVAL;

	struct braid_ep *ep = braid_ep_create(container_of(domain, struct braid_domain, fid), &type,
					      sizeof(struct braid_shared_rx), context);
	if (!ep)
		return -FI_ENOMEM;

	struct braid_shared_rx *shared = shared_rx_of(ep);
	braid_list_init(&shared->members);
	braid_pool_init(&shared->no_pool, sizeof(struct braid_operation), 0);
	ep->fid.fid.fclass = FI_CLASS_SRX_CTX;
	ep->owner = &shared->nobody;
	ep->receive_pool = &shared->no_pool;
	ep->rx.op_flags = attributes ? attributes->op_flags : 0;
	braid_side_open(ep, &ep->rx, FI_RECV);
	ep->matcher = braid_matcher_open(braid_multi_divide);
	if (!ep->matcher) {
		fi_close(&ep->fid.fid);
		return -FI_ENOMEM;
	}
	*opened = &ep->fid;
	return 0;
}

static int close_tx(struct fid *fid)
{
	struct braid_shared_tx *shared = container_of(fid, struct braid_shared_tx, fid.fid);

	braid_domain_release(shared->domain, NULL, NULL);
	free(shared);
	return 0;
}

int braid_shared_tx_open(struct fid_domain *domain, struct fi_tx_attr *attributes,
			 struct fid_stx **opened, void *context)
{
	static struct fi_ops ops = BRAID_GENERIC_OPS(close_tx, BRAID_NO_BIND, BRAID_NO_CONTROL);

	if (attributes && !braid_info_is_served(&(struct fi_info){.tx_attr = attributes}))
		return -FI_EINVAL;

	struct braid_shared_tx *shared = calloc(1, sizeof(*shared));
	if (!shared)
		return -FI_ENOMEM;
	shared->fid.fid = (struct fid){FI_CLASS_STX_CTX, context, &ops};
	shared->domain = container_of(domain, struct braid_domain, fid);
	braid_domain_hold(shared->domain, NULL);
	*opened = &shared->fid;
	return 0;
}

int braid_shared_bind(struct braid_ep *ep, struct fid *context)
{
	struct braid_shared_tx *tx = container_of(context, struct braid_shared_tx, fid.fid);
	struct braid_ep *rx = container_of(context, struct braid_ep, fid.fid);

	if (context->fclass == FI_CLASS_STX_CTX && !ep->has_shared_tx && tx->domain == ep->domain) {
		ep->has_shared_tx = true;
		return 0;
	}
	/* An enable that failed has left it a matcher of its own. */
	if (context->fclass != FI_CLASS_SRX_CTX || ep->shared_rx || rx->domain != ep->domain ||
	    ep->matcher)
		return -FI_EINVAL;
	ep->shared_rx = shared_rx_of(rx);
	rx->users++;
	braid_seat_join(&ep->seat, &rx->seat);
	return 0;
}

struct braid_matcher *braid_shared_matcher(const struct braid_shared_rx *shared)
{
	return shared->ep.matcher;
}

struct braid_ep *braid_shared_fallback(struct braid_ep *context)
{
	return context->rx.cq ? context
			      : braid_list_first(&shared_rx_of(context)->members, struct braid_ep,
						 member_link);
}

/* Its receives come from the pool of a queue, since reading their completions refills that. */
static void set_member(struct braid_ep *ep, bool is_member)
{
	struct braid_shared_rx *shared = ep->shared_rx;
	struct braid_worker *worker = braid_seat_enter_for_control(&ep->seat);

	braid_list_remove(&ep->member_link);
	if (is_member)
		braid_list_append(&shared->members, &ep->member_link);

	const struct braid_ep *fallback = braid_shared_fallback(&shared->ep);
	shared->ep.receive_pool = fallback ? &fallback->rx.cq->operations : &shared->no_pool;
	braid_leave_control(worker);
}

void braid_shared_join(struct braid_ep *ep)
{
	set_member(ep, true);
}

void braid_shared_leave(struct braid_ep *ep)
{
	if (!ep->shared_rx)
		return;
	set_member(ep, false);
	ep->shared_rx->ep.users--;
}
