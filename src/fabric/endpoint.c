/* The endpoint object: binding, enabling, naming and closing. Other files have its data calls. */
#include "fabric/endpoint.h"

#include "base/log.h"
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
	/* For a shared receive, the endpoint that takes it decides. */
	if (endpoint->matcher.is_shared) {
		endpoint->rx.forced_flags = 0;
		braid_shared_choose_fallback(endpoint);
	}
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
	else if (endpoint->matcher.is_shared)
		error = -FI_EINVAL;
	else if (object &&
		 (object->fclass == FI_CLASS_SRX_CTX || object->fclass == FI_CLASS_STX_CTX))
		error = braid_shared_bind(endpoint, object);
	else if (object && object->fclass == FI_CLASS_AV)
		error = bind_av(endpoint, container_of(object, struct braid_av, fid.fid));
	else if (object && object->fclass == FI_CLASS_CNTR)
		error = bind_cntr(endpoint, container_of(object, struct braid_cntr, fid.fid),
				  flags);
	else
		error = braid_eq_hold(&endpoint->eq, object);
	braid_unlock_control(&endpoint->domain->lock);
	return error;
}

static void gather_bindings(struct braid_endpoint *endpoint)
{
	struct braid_cq *tx = endpoint->tx.cq, *rx = endpoint->rx.cq;
	struct braid_bindings *bound = &endpoint->bound;

	*bound = (struct braid_bindings){
		.sent = tx ? &tx->completions : NULL,
		.received = rx ? &rx->completions : NULL,
		.inject_max = BRAID_INJECT_MAX,
		.size_max = BRAID_LENGTH_MAX,
		.matcher = &(endpoint->shared_rx ? endpoint->shared_rx : endpoint)->matcher,
		.receive_flags = endpoint->rx.forced_flags,
		.mrs = &endpoint->domain->mrs,
		.rights = endpoint->caps & BRAID_REMOTE_RIGHTS};
	if (endpoint->type == FI_EP_DGRAM)
		bound->inject_max = bound->size_max = braid_datagram_size_max(
			braid_datagram_frame_max(&endpoint->domain->site.rails));
	if (endpoint->caps & FI_SOURCE && !endpoint->connection)
		bound->find_names = braid_av_find_names;
	for (unsigned kind = 0; kind < BRAID_COUNTED_KINDS; kind++)
		if (endpoint->cntrs[kind])
			bound->counters[kind] = &endpoint->cntrs[kind]->counter;
}

/* Where addresses are hosts and ports, every endpoint needs a bootstrap port to have a name. */
static const struct braid_ip_port *bootstrap_of(struct braid_endpoint *endpoint)
{
	uint32_t format = endpoint->address_format;

	if (format == BRAID_NATIVE_FORMAT)
		return endpoint->has_bootstrap && endpoint->bootstrap.port ? &endpoint->bootstrap
									   : NULL;
	if (!endpoint->has_bootstrap)
		endpoint->bootstrap.ip = braid_ip_wildcard(format != FI_SOCKADDR_IN6);
	return &endpoint->bootstrap;
}

int braid_endpoint_start_engine(struct braid_endpoint *endpoint,
				const struct braid_hub_config *config)
{
	struct braid_domain *domain = endpoint->domain;
	int error = braid_engine_open(&endpoint->engine, &domain->site, config, &endpoint->bound);

	if (error)
		return error;
	if (endpoint->bound.find_names && braid_av_start_naming(endpoint)) {
		braid_engine_close(&endpoint->engine);
		return -FI_ENOMEM;
	}
	braid_fork_list(&domain->endpoints, &endpoint->link);
	if (endpoint->av)
		braid_list_append(&endpoint->av->endpoints, &endpoint->av_link);
	return 0;
}

static int start_unconnected(struct braid_endpoint *endpoint)
{
	struct braid_hub_config config = {
		.kind = endpoint->type == FI_EP_DGRAM ? BRAID_HUB_DATAGRAMS : BRAID_HUB_PEERS,
		.bootstrap = bootstrap_of(endpoint),
		.secret = endpoint->secret};
	int error = braid_endpoint_start_engine(endpoint, &config);

	if (!error && endpoint->tx.cq)
		endpoint->tx.directions = endpoint->caps & BRAID_TX_DIRECTIONS;
	return error;
}

int braid_endpoint_enable(struct braid_endpoint *endpoint)
{
	if (endpoint->domain->is_inherited)
		return -FI_EOPBADSTATE;
	if (endpoint->is_enabled || endpoint->matcher.is_shared)
		return 0;
	if (!endpoint->av && !endpoint->connection)
		return -FI_ENOAV;
	/* Programs bind a queue only to the side that they use. The other side stays closed. */
	if (!endpoint->rx.cq &&
	    (endpoint->shared_rx ||
	     (endpoint->caps & (BRAID_TX_DIRECTIONS | FI_RECV) && !endpoint->tx.cq)))
		return -FI_ENOCQ;
	gather_bindings(endpoint);

	int error =
		(endpoint->connection ? braid_msg_endpoint_enable : start_unconnected)(endpoint);
	if (error)
		return error;
	if (endpoint->shared_rx)
		braid_shared_join(endpoint);
	else if (endpoint->rx.cq)
		endpoint->rx.directions = endpoint->caps & FI_RECV;
	endpoint->is_enabled = true;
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
		error = braid_endpoint_enable(endpoint);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		error = access_op_flags(endpoint, command == FI_SETOPSFLAG, argument);
	braid_unlock_control(&endpoint->domain->lock);
	return error;
}

static int get_name(struct fid *fid, void *name, size_t *size)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);
	uint32_t format = endpoint->address_format;
	size_t capacity = *size;

	if (endpoint->is_enabled)
		braid_address_hand_over(format, braid_hub_self(&endpoint->engine.hub), name, size);
	else if (format != BRAID_NATIVE_FORMAT && endpoint->has_bootstrap &&
		 endpoint->bootstrap.port)
		braid_address_hand_over_ip_port(format, &endpoint->bootstrap, name, size);
	else if (format == BRAID_NATIVE_FORMAT && capacity < BRAID_ADDRESS_SIZE)
		*size = BRAID_ADDRESS_SIZE;
	else
		return -FI_EOPBADSTATE;
	return *size > capacity ? -FI_ETOOSMALL : 0;
}

static int take_bootstrap(struct braid_endpoint *endpoint, const void *name, size_t size)
{
	int error = braid_address_read_ip_port(endpoint->address_format, name, size,
					       &endpoint->bootstrap);

	endpoint->has_bootstrap |= !error;
	return error;
}

static int set_name(struct fid *fid, void *name, size_t size)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);

	return endpoint->is_enabled ? -FI_EOPBADSTATE : take_bootstrap(endpoint, name, size);
}

static ssize_t cancel(struct fid *fid, void *context)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);

	braid_lock(&endpoint->domain->lock);
	if (endpoint->shared_rx && endpoint->is_enabled)
		braid_cancel(endpoint->bound.matcher, context);
	else if (endpoint->rx.directions)
		braid_cancel(&endpoint->matcher, context);
	braid_unlock(&endpoint->domain->lock);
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
	struct braid_endpoint *endpoint = endpoint_of(fid);

	if (level == FI_OPT_ENDPOINT && name == FI_OPT_CM_DATA_SIZE && endpoint->connection)
		return braid_hand_over_size(BRAID_CM_DATA_MAX, value, size);
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	braid_lock_for_control(&endpoint->domain->lock);

	int error = braid_hand_over_size(endpoint->receiver.multi_receive_min, value, size);
	braid_unlock_control(&endpoint->domain->lock);
	return error;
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
	memcpy(&endpoint->receiver.multi_receive_min, value, size);
	braid_unlock_control(&endpoint->domain->lock);
	return 0;
}

void braid_endpoint_destroy(struct braid_endpoint *endpoint)
{
	if (!endpoint->domain->is_inherited)
		braid_matcher_close(&endpoint->matcher);
	free(endpoint->connection);
	free(endpoint);
}

static int close_endpoint(struct fid *fid)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);
	struct braid_domain *domain = endpoint->domain;

	if (endpoint->users)
		return -FI_EBUSY;
	if (endpoint->connection)
		braid_msg_endpoint_destroy(endpoint);
	else if (endpoint->is_enabled)
		braid_endpoint_drain(endpoint);
	braid_lock_for_control(&domain->lock);
	braid_fork_unlist(&endpoint->link);
	braid_shared_leave(endpoint);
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
	braid_endpoint_destroy(endpoint);
	domain->users--;
	braid_unlock_control(&domain->lock);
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

struct braid_endpoint *braid_endpoint_create(struct braid_domain *domain, void *context)
{
	struct braid_endpoint *endpoint = braid_fork_allocate(sizeof(*endpoint));

	if (!endpoint)
		return NULL;
	endpoint->fid = (struct fid_ep){.fid = {FI_CLASS_EP, context, &generic_ops},
					.ops = &endpoint_ops,
					.cm = &connection_ops,
					.msg = &braid_msg_ops,
					.rma = &braid_rma_ops,
					.tagged = &braid_tagged_ops,
					.atomic = &braid_atomic_ops,
					.collective = &braid_no_collective_ops};
	endpoint->domain = domain;
	endpoint->address_format = domain->address_format;
	endpoint->receiver =
		(struct braid_receiver){&endpoint->matcher, &endpoint->bound, MULTI_RECEIVE_MIN};
	braid_matcher_open(&endpoint->matcher);
	braid_list_init(&endpoint->link);
	braid_list_init(&endpoint->av_link);
	braid_list_init(&endpoint->members);
	braid_list_init(&endpoint->member_link);
	return endpoint;
}

int braid_endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **opened,
			void *context)
{
	struct braid_domain *domain = container_of(fid, struct braid_domain, fid);
	uint8_t traffic_class = domain->site.settings.traffic_class;

	if (!info || !braid_info_is_served(info))
		return -FI_EINVAL;
	if (braid_traffic_class_of(info, traffic_class) != traffic_class) {
		braid_notice("an endpoint cannot have another traffic class than its domain");
		return -FI_EINVAL;
	}

	struct braid_endpoint *endpoint = braid_endpoint_create(domain, context);
	if (!endpoint)
		return -FI_ENOMEM;
	endpoint->type = info->ep_attr && info->ep_attr->type ? info->ep_attr->type : FI_EP_RDM;
	endpoint->caps = braid_caps_for(info, endpoint->type);
	endpoint->tx.op_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
	endpoint->rx.op_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	endpoint->secret = braid_secret_of(info, domain->secret);
	if (endpoint->type == FI_EP_MSG)
		endpoint->address_format = braid_format_of(info);

	int error =
		info->src_addr ? take_bootstrap(endpoint, info->src_addr, info->src_addrlen) : 0;
	if (!error && endpoint->type == FI_EP_MSG)
		error = braid_msg_endpoint_prepare(endpoint, info);
	if (error) {
		braid_endpoint_destroy(endpoint);
		return error;
	}
	braid_domain_hold(domain);
	*opened = &endpoint->fid;
	return 0;
}
