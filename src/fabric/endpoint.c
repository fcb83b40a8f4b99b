/* The endpoint object: binding, enabling, naming and closing. Other files have its data calls. */
#include "fabric/address.h"
#include "fabric/fork.h"
#include "fabric/progress.h"
#include "fabric/unsupported.h"

#define MULTI_RECEIVE_MIN 64

static struct braid_endpoint *endpoint_of(struct fid *fid)
{
	return container_of(fid, struct braid_endpoint, fid.fid);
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

static int bind_cntr(struct braid_endpoint *endpoint, struct braid_cntr *cntr, uint64_t flags)
{
	if (!flags || flags & ~BRAID_COUNTED)
		return -FI_EBADFLAGS;
	for (uint64_t left = flags; left; left &= left - 1)
		if (cntr->domain != endpoint->domain || endpoint->cntrs[braid_counted_kind(left)])
			return -FI_EINVAL;
	for (; flags; flags &= flags - 1) {
		endpoint->cntrs[braid_counted_kind(flags)] = cntr;
		cntr->users++;
	}
	return 0;
}

static int bind_object(struct fid *fid, struct fid *object, uint64_t flags)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);
	int error;

	braid_lock_for_control(&endpoint->domain->lock);
	if (endpoint->is_enabled)
		error = -FI_EOPBADSTATE;
	else if (object && object->fclass == FI_CLASS_CQ)
		error = bind_cq(endpoint, container_of(object, struct braid_cq, fid.fid), flags);
	else if (object && object->fclass == FI_CLASS_AV)
		error = bind_av(endpoint, container_of(object, struct braid_av, fid.fid));
	else if (object && object->fclass == FI_CLASS_CNTR)
		error = bind_cntr(endpoint, container_of(object, struct braid_cntr, fid.fid),
				  flags);
	else
		error = braid_eq_hold(&endpoint->eq, object);
	braid_lock_stand_down(&endpoint->domain->lock);
	return error;
}

static struct braid_bindings bindings_of(struct braid_endpoint *endpoint)
{
	struct braid_cq *tx = endpoint->tx.cq, *rx = endpoint->rx.cq;
	struct braid_bindings bindings = {.sent = tx ? &tx->completions : NULL,
					  .received = rx ? &rx->completions : NULL,
					  .areas = &endpoint->domain->areas,
					  .rights = endpoint->caps & BRAID_REMOTE_RIGHTS};

	if (endpoint->caps & FI_SOURCE)
		bindings.find_names = braid_av_find_names;
	for (unsigned kind = 0; kind < BRAID_COUNTED_KINDS; kind++)
		if (endpoint->cntrs[kind])
			bindings.counters[kind] = &endpoint->cntrs[kind]->counter;
	return bindings;
}

/* Where addresses are hosts and ports, every endpoint needs a door to have a name. */
static const struct braid_door *door_of(struct braid_endpoint *endpoint)
{
	uint32_t format = endpoint->domain->address_format;

	if (format == BRAID_NATIVE_FORMAT)
		return endpoint->has_door && endpoint->door.port ? &endpoint->door : NULL;
	if (!endpoint->has_door)
		endpoint->door.ip = braid_ip_wildcard(format != FI_SOCKADDR_IN6);
	return &endpoint->door;
}

static int enable(struct braid_endpoint *endpoint)
{
	struct braid_domain *domain = endpoint->domain;
	struct braid_bindings bindings = bindings_of(endpoint);

	if (domain->is_inherited)
		return -FI_EOPBADSTATE;
	if (endpoint->is_enabled)
		return 0;
	if (!endpoint->av)
		return -FI_ENOAV;
	/* Programs bind a queue only to the side that they use. The other side stays closed. */
	if (endpoint->caps & (BRAID_TX_DIRECTIONS | FI_RECV) && !bindings.sent &&
	    !bindings.received)
		return -FI_ENOCQ;

	struct braid_entrance entrance = {door_of(endpoint), endpoint->secret};
	int error = braid_engine_open(&endpoint->engine, &domain->site, &entrance, &bindings);
	if (error)
		return error;
	if (bindings.find_names && braid_av_start_naming(endpoint)) {
		braid_engine_close(&endpoint->engine);
		return -FI_ENOMEM;
	}
	endpoint->engine.multi_receive_min = endpoint->multi_receive_min;
	endpoint->tx.directions = bindings.sent ? endpoint->caps & BRAID_TX_DIRECTIONS : 0;
	endpoint->rx.directions = bindings.received ? endpoint->caps & FI_RECV : 0;
	endpoint->is_enabled = true;
	braid_fork_list_endpoint(endpoint);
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
	uint32_t format = endpoint->domain->address_format;
	size_t capacity = *size;

	if (endpoint->is_enabled)
		braid_address_hand_over(format, &endpoint->engine.hub.self, name, size);
	else if (format == BRAID_NATIVE_FORMAT && capacity < BRAID_ADDRESS_SIZE)
		*size = BRAID_ADDRESS_SIZE;
	else
		return -FI_EOPBADSTATE;
	return *size > capacity ? -FI_ETOOSMALL : 0;
}

static int take_door(struct braid_endpoint *endpoint, const void *name, size_t size)
{
	struct braid_record record;

	if (!name || braid_address_read(endpoint->domain->address_format, name, &size, &record) ||
	    !record.has_door)
		return -FI_EINVAL;
	endpoint->door = record.door;
	endpoint->has_door = true;
	return 0;
}

static int set_name(struct fid *fid, void *name, size_t size)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);

	return endpoint->is_enabled ? -FI_EOPBADSTATE : take_door(endpoint, name, size);
}

static ssize_t cancel(struct fid *fid, void *context)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);

	braid_lock(&endpoint->domain->lock);
	if (endpoint->rx.directions)
		braid_cancel(&endpoint->engine, context);
	braid_unlock(&endpoint->domain->lock);
	return 0;
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *size)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);
	size_t capacity = *size;

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	*size = sizeof(size_t);
	if (capacity < *size)
		return -FI_ETOOSMALL;
	braid_lock_for_control(&endpoint->domain->lock);
	memcpy(value, &endpoint->multi_receive_min, *size);
	braid_lock_stand_down(&endpoint->domain->lock);
	return 0;
}

/* MPICH sets this after enabling. */
static int set_option(struct fid *fid, int level, int name, const void *value, size_t size)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (size != sizeof(size_t))
		return -FI_EINVAL;
	braid_lock_for_control(&endpoint->domain->lock);
	memcpy(&endpoint->multi_receive_min, value, size);
	endpoint->engine.multi_receive_min = endpoint->multi_receive_min;
	braid_lock_stand_down(&endpoint->domain->lock);
	return 0;
}

static int close_endpoint(struct fid *fid)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);
	struct braid_domain *domain = endpoint->domain;

	if (endpoint->is_enabled)
		braid_endpoint_drain(endpoint);
	braid_lock_for_control(&domain->lock);
	if (endpoint->av)
		endpoint->av->users--;
	if (endpoint->tx.cq)
		endpoint->tx.cq->users--;
	if (endpoint->rx.cq)
		endpoint->rx.cq->users--;
	for (unsigned kind = 0; kind < BRAID_COUNTED_KINDS; kind++)
		if (endpoint->cntrs[kind])
			endpoint->cntrs[kind]->users--;
	braid_eq_release(endpoint->eq);
	domain->users--;
	braid_lock_stand_down(&domain->lock);
	free(endpoint);
	return 0;
}

static struct fi_ops generic_ops = BRAID_GENERIC_OPS(close_endpoint, bind_object, control);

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
	.setname = set_name,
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
					.rma = &braid_rma_ops,
					.tagged = &braid_tagged_ops,
					.atomic = &braid_atomic_ops,
					.collective = &braid_no_collective_ops};
	endpoint->domain = container_of(domain, struct braid_domain, fid);
	endpoint->caps = braid_caps_for(info->caps);
	endpoint->tx.op_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
	endpoint->rx.op_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	endpoint->multi_receive_min = MULTI_RECEIVE_MIN;
	endpoint->secret = endpoint->domain->secret;
	if (info->ep_attr && info->ep_attr->auth_key_size)
		endpoint->secret =
			braid_secret_from(info->ep_attr->auth_key, info->ep_attr->auth_key_size);
	if (info->src_addr && take_door(endpoint, info->src_addr, info->src_addrlen)) {
		free(endpoint);
		return -FI_EINVAL;
	}
	braid_domain_hold(endpoint->domain);
	*opened = &endpoint->fid;
	return 0;
}
