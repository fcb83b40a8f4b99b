/* The endpoint object: binding, enabling, naming and closing. message.c has its data calls. */
#include "fabric/progress.h"
#include "fabric/unsupported.h"

static struct braid_endpoint *endpoint_of(struct fid *fid)
{
	return container_of(fid, struct braid_endpoint, fid.fid);
}

static bool is_enabled(const struct braid_endpoint *endpoint)
{
	return endpoint->tx.is_ready || endpoint->rx.is_ready;
}

static void bind_side(struct braid_side *side, struct braid_cq *cq, uint64_t flags)
{
	side->cq = cq;
	side->forced_flags = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	cq->users++;
}

static int bind_cq(struct braid_endpoint *endpoint, struct braid_cq *cq, uint64_t flags)
{
	if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) ||
	    !(flags & (FI_TRANSMIT | FI_RECV)))
		return -FI_EBADFLAGS;
	if (cq->domain != endpoint->domain || (flags & FI_TRANSMIT && endpoint->tx.cq) ||
	    (flags & FI_RECV && endpoint->rx.cq))
		return -FI_EINVAL;
	if (flags & FI_TRANSMIT)
		bind_side(&endpoint->tx, cq, flags);
	if (flags & FI_RECV)
		bind_side(&endpoint->rx, cq, flags);
	return 0;
}

static int bind_av(struct braid_endpoint *endpoint, struct braid_av *av)
{
	if (av->domain != endpoint->domain || endpoint->av)
		return -FI_EINVAL;
	endpoint->av = av;
	av->users++;
	return 0;
}

static int bind_object(struct fid *fid, struct fid *object, uint64_t flags)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);
	int error = -FI_EINVAL;

	braid_lock_for_control(&endpoint->domain->lock);
	if (is_enabled(endpoint))
		error = -FI_EOPBADSTATE;
	else if (object && object->fclass == FI_CLASS_CQ)
		error = bind_cq(endpoint, container_of(object, struct braid_cq, fid.fid), flags);
	else if (object && object->fclass == FI_CLASS_AV)
		error = bind_av(endpoint, container_of(object, struct braid_av, fid.fid));
	braid_lock_stand_down(&endpoint->domain->lock);
	return error;
}

static int enable(struct braid_endpoint *endpoint)
{
	struct braid_domain *domain = endpoint->domain;
	struct braid_cq *tx = endpoint->tx.cq, *rx = endpoint->rx.cq;

	if (is_enabled(endpoint))
		return 0;
	if (!endpoint->av)
		return -FI_ENOAV;
	if ((endpoint->caps & FI_SEND && !tx) || (endpoint->caps & FI_RECV && !rx))
		return -FI_ENOCQ;

	int error = braid_engine_open(&endpoint->engine, &domain->settings, &domain->rails,
				      tx ? &tx->completions : NULL, rx ? &rx->completions : NULL);
	if (error)
		return error;
	endpoint->tx.is_ready = endpoint->caps & FI_SEND;
	endpoint->rx.is_ready = endpoint->caps & FI_RECV;
	braid_list_append(&domain->endpoints, &endpoint->link);
	return 0;
}

static int access_op_flags(struct braid_endpoint *endpoint, bool is_setting, uint64_t *flags)
{
	uint64_t direction = flags ? *flags & (FI_TRANSMIT | FI_RECV) : 0;
	struct braid_side *side = direction == FI_TRANSMIT ? &endpoint->tx : &endpoint->rx;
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
	struct braid_endpoint *endpoint = endpoint_of(fid);
	int error = -FI_ENOSYS;

	braid_lock_for_control(&endpoint->domain->lock);
	if (command == FI_ENABLE)
		error = enable(endpoint);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		error = access_op_flags(endpoint, command == FI_SETOPSFLAG, argument);
	braid_lock_stand_down(&endpoint->domain->lock);
	return error;
}

static int get_name(struct fid *fid, void *name, size_t *size)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);
	size_t capacity = *size;
	struct braid_address address;

	*size = sizeof(address);
	if (capacity < sizeof(address))
		return -FI_ETOOSMALL;
	if (!is_enabled(endpoint))
		return -FI_EOPBADSTATE;
	braid_record_to_address(&endpoint->engine.hub.self, &address);
	memcpy(name, &address, sizeof(address));
	return 0;
}

static ssize_t cancel(struct fid *fid, void *context)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);

	braid_lock(&endpoint->domain->lock);
	if (endpoint->rx.is_ready)
		braid_cancel(&endpoint->engine, context);
	braid_unlock(&endpoint->domain->lock);
	return 0;
}

static int get_option(struct fid *fid BRAID_UNUSED, int level BRAID_UNUSED, int name BRAID_UNUSED,
		      void *value BRAID_UNUSED, size_t *size BRAID_UNUSED)
{
	return -FI_ENOPROTOOPT;
}

static int set_option(struct fid *fid BRAID_UNUSED, int level BRAID_UNUSED, int name BRAID_UNUSED,
		      const void *value BRAID_UNUSED, size_t size BRAID_UNUSED)
{
	return -FI_ENOPROTOOPT;
}

static int close_endpoint(struct fid *fid)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);
	struct braid_domain *domain = endpoint->domain;

	if (is_enabled(endpoint))
		braid_endpoint_drain(endpoint);
	braid_lock_for_control(&domain->lock);
	if (endpoint->av)
		endpoint->av->users--;
	if (endpoint->tx.cq)
		endpoint->tx.cq->users--;
	if (endpoint->rx.cq)
		endpoint->rx.cq->users--;
	domain->users--;
	braid_lock_stand_down(&domain->lock);
	free(endpoint->peers);
	free(endpoint);
	return 0;
}

static struct fi_ops generic_ops = {
	.size = sizeof(generic_ops),
	.close = close_endpoint,
	.bind = bind_object,
	.control = control,
	BRAID_NO_EXTENSIONS,
};

static struct fi_ops_ep endpoint_ops = {
	.size = sizeof(endpoint_ops),
	.cancel = cancel,
	.getopt = get_option,
	.setopt = set_option,
	BRAID_UNSUPPORTED(fi_ops_ep, tx_ctx),
	BRAID_UNSUPPORTED(fi_ops_ep, rx_ctx),
	BRAID_UNSUPPORTED(fi_ops_ep, rx_size_left),
	BRAID_UNSUPPORTED(fi_ops_ep, tx_size_left),
};

static struct fi_ops_cm connection_ops = {
	.size = sizeof(connection_ops),
	.getname = get_name,
	BRAID_UNSUPPORTED(fi_ops_cm, setname),
	BRAID_UNSUPPORTED(fi_ops_cm, getpeer),
	BRAID_UNSUPPORTED(fi_ops_cm, connect),
	BRAID_UNSUPPORTED(fi_ops_cm, listen),
	BRAID_UNSUPPORTED(fi_ops_cm, accept),
	BRAID_UNSUPPORTED(fi_ops_cm, reject),
	BRAID_UNSUPPORTED(fi_ops_cm, shutdown),
	BRAID_UNSUPPORTED(fi_ops_cm, join),
};

int braid_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
			void *context)
{
	if (!info || !braid_info_is_served(info))
		return -FI_EINVAL;

	struct braid_endpoint *endpoint = calloc(1, sizeof(*endpoint));
	if (!endpoint)
		return -FI_ENOMEM;
	endpoint->fid = (struct fid_ep){.fid = {FI_CLASS_EP, context, &generic_ops},
					.ops = &endpoint_ops,
					.cm = &connection_ops,
					.msg = &braid_msg_ops,
					.rma = &braid_no_rma_ops,
					.tagged = &braid_tagged_ops,
					.atomic = &braid_no_atomic_ops,
					.collective = &braid_no_collective_ops};
	endpoint->domain = container_of(domain, struct braid_domain, fid);
	endpoint->caps = braid_caps_for(info->caps);
	endpoint->tx.op_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
	endpoint->rx.op_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	braid_domain_hold(endpoint->domain);
	*opened = &endpoint->fid;
	return 0;
}
