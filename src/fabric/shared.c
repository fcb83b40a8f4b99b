/*
 * Shared contexts. A receive context is a matcher that several endpoints use. A transmit context
 * has nothing to hold, since sends have no queue of their own and connections share an engine
 * anyway.
 */
#include "fabric/endpoint.h"
#include "fabric/fork.h"
#include "fabric/unsupported.h"

int braid_shared_rx_open(struct fid_domain *fid, struct fi_rx_attr *attributes,
			 struct fid_ep **opened, void *context)
{
	struct braid_domain *domain = container_of(fid, struct braid_domain, fid);

	if (attributes && !braid_info_is_served(&(struct fi_info){.rx_attr = attributes}))
		return -FI_EINVAL;

	struct braid_endpoint *shared = braid_endpoint_create(domain, context);
	if (!shared)
		return -FI_ENOMEM;
	shared->fid.fid.fclass = FI_CLASS_SRX_CTX;
	shared->matcher.is_shared = true;
	shared->receiver.bound = NULL;
	shared->rx.op_flags = attributes ? attributes->op_flags : 0;
	shared->rx.directions = domain->is_inherited ? 0 : FI_RECV;
	braid_fork_list(&domain->engineless, &shared->link);
	braid_domain_hold(domain);
	*opened = &shared->fid;
	return 0;
}

static int close_tx(struct fid *fid)
{
	struct braid_shared_tx *shared = container_of(fid, struct braid_shared_tx, fid.fid);
	int error = braid_domain_release(shared->domain, &shared->users);

	if (!error)
		free(shared);
	return error;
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
	braid_domain_hold(shared->domain);
	*opened = &shared->fid;
	return 0;
}

int braid_shared_bind(struct braid_endpoint *endpoint, struct fid *context)
{
	struct braid_shared_tx *tx = container_of(context, struct braid_shared_tx, fid.fid);
	struct braid_endpoint *rx = container_of(context, struct braid_endpoint, fid.fid);

	if (context->fclass == FI_CLASS_STX_CTX) {
		if (endpoint->shared_tx || tx->domain != endpoint->domain)
			return -FI_EINVAL;
		endpoint->shared_tx = tx;
		tx->users++;
		return 0;
	}
	if (endpoint->shared_rx || rx->domain != endpoint->domain)
		return -FI_EINVAL;
	endpoint->shared_rx = rx;
	rx->users++;
	return 0;
}

void braid_shared_choose_fallback(struct braid_endpoint *context)
{
	const struct braid_endpoint *first =
		braid_list_first(&context->members, struct braid_endpoint, member_link);

	context->bound.received = context->rx.cq ? &context->rx.cq->completions : NULL;
	context->matcher.fallback = context->rx.cq ? &context->bound : first ? &first->bound : NULL;
}

void braid_shared_join(struct braid_endpoint *endpoint)
{
	braid_list_append(&endpoint->shared_rx->members, &endpoint->member_link);
	braid_shared_choose_fallback(endpoint->shared_rx);
}

void braid_shared_leave(struct braid_endpoint *endpoint)
{
	if (endpoint->shared_tx)
		endpoint->shared_tx->users--;
	if (!endpoint->shared_rx)
		return;
	endpoint->shared_rx->users--;
	braid_list_remove(&endpoint->member_link);
	braid_shared_choose_fallback(endpoint->shared_rx);
}
