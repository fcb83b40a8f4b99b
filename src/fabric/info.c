/* fi_getinfo: what braid offers, and whether that meets a caller's hints. libfabric checks none. */
#include <inttypes.h>
#include <strings.h>

#include "base/log.h"
#include "fabric/address.h"
#include "fabric/endpoint.h"
#include "fabric/nic.h"
#include "fabric/objects.h"
#include "fabric/places.h"

/* Queues grow on demand, so any reasonable request for a size is met. */
#define QUEUE_SIZE_MAX ((size_t)1 << 30)
#define OBJECT_COUNT_MAX 65536
/* Any bit may be matched or ignored. Open MPI wants the top one set. */
#define TAG_FORMAT 0xaaaaaaaaaaaaaaaaULL
/* In libfabric 2, smaller values name formats instead of describing them. */
#define TAG_FORMAT_NAMES 0x10000
/* Far above libfabric's own, but without FI_PROV_SPECIFIC, since Mercury needs a positive int. */
#define PROTOCOL 0xb4a1d

/* libfabric's own flag, set when ofi_rxm or ofi_rxd looks for a provider to stack on. */
#define ASKED_BY_A_LAYER (1ULL << 59)

#define PRIMARY_CAPS (BRAID_MESSAGE_CAPS | BRAID_ACCESS_CAPS | FI_DIRECTED_RECV)
#define DIRECTED_CAPS (FI_DIRECTED_RECV | FI_TAGGED_DIRECTED_RECV)
#define REACH_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
/*
 * These capabilities have a cost, and MPICH would turn on any that we listed, so they are given
 * only if asked for.
 */
#define ASKED_ONLY_CAPS (FI_SOURCE | FI_RMA_EVENT | FI_HMEM)
#define TX_CAPS \
	(BRAID_MESSAGE_CAPS | BRAID_ACCESS_CAPS | BRAID_TX_DIRECTIONS | FI_FENCE | \
	 FI_NAMED_RX_CTX | FI_HMEM)
#define RX_CAPS \
	(PRIMARY_CAPS | FI_NAMED_RX_CTX | DIRECTED_CAPS | FI_RECV | BRAID_REMOTE_RIGHTS | \
	 FI_MULTI_RECV | ASKED_ONLY_CAPS)
#define CAPS (TX_CAPS | RX_CAPS | REACH_CAPS)
/* Ordered RMA would forbid striping. */
#define ORDERS \
	(FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | \
	 FI_ORDER_ATOMIC_WAW)

static const struct fi_tx_attr tx_offer = {.msg_order = ORDERS,
					   .inject_size = BRAID_INJECT_MAX,
					   .size = BRAID_BACKLOG_MAX,
					   .iov_limit = BRAID_IOV_LIMIT,
					   .rma_iov_limit = BRAID_IOV_LIMIT};

static const struct fi_rx_attr rx_offer = {
	.msg_order = ORDERS, .size = 65536, .iov_limit = BRAID_IOV_LIMIT};

static const struct fi_ep_attr endpoint_offer = {.type = FI_EP_RDM,
						 .protocol = PROTOCOL,
						 .protocol_version = BRAID_WIRE_VERSION,
						 .max_msg_size = BRAID_LENGTH_MAX,
						 .max_order_raw_size = BRAID_ATOMIC_SIZE_MAX,
						 .max_order_war_size = BRAID_ATOMIC_SIZE_MAX,
						 .max_order_waw_size = BRAID_ATOMIC_SIZE_MAX,
						 .mem_tag_format = TAG_FORMAT,
						 .tx_ctx_cnt = 1,
						 .rx_ctx_cnt = 1};

static const struct fi_domain_attr domain_offer = {.threading = FI_THREAD_SAFE,
						   .control_progress = FI_PROGRESS_AUTO,
						   .data_progress = FI_PROGRESS_MANUAL,
						   .resource_mgmt = FI_RM_ENABLED,
						   .mr_key_size = sizeof(uint64_t),
						   .cq_data_size = sizeof(uint64_t),
						   .cq_cnt = OBJECT_COUNT_MAX,
						   .ep_cnt = OBJECT_COUNT_MAX,
						   .tx_ctx_cnt = OBJECT_COUNT_MAX,
						   .rx_ctx_cnt = OBJECT_COUNT_MAX,
						   .max_ep_tx_ctx = BRAID_SIBLINGS_MAX,
						   .max_ep_rx_ctx = BRAID_SIBLINGS_MAX,
						   .max_ep_stx_ctx = OBJECT_COUNT_MAX,
						   .max_ep_srx_ctx = OBJECT_COUNT_MAX,
						   .cntr_cnt = OBJECT_COUNT_MAX,
						   .mr_iov_limit = 1,
						   .caps = REACH_CAPS,
						   .max_err_data = BRAID_TEXT_SIZE,
						   .mr_cnt = QUEUE_SIZE_MAX};

static bool is_met(bool condition, const char *text)
{
	if (!condition)
		braid_info("the hints fail this condition: %s\n", text);
	return condition;
}

/* FI_LOG_LEVEL=info then shows which hint ruled braid out. */
#define MET(condition) is_met(condition, #condition)

static bool has_all(uint64_t asked, uint64_t offered, enum fi_type type)
{
	uint64_t lacking = asked & ~offered;
	char names[BRAID_TEXT_SIZE] = "";

	if (lacking)
		braid_info("the hints ask for what braid lacks: %s (0x%" PRIx64 ")\n",
			   fi_tostr_r(names, sizeof(names), &lacking, type), lacking);
	return !lacking;
}

static bool is_our_name(const char *name)
{
	return !name || !strcasecmp(name, BRAID_PROVIDER_NAME);
}

/*
 * A label only describes the traffic, and leaves its class to the provider. Every label gets the
 * site's class, since only the site knows what its switches do with the others.
 */
static bool is_our_class(uint32_t tclass)
{
	return !tclass || (tclass >= FI_TC_BEST_EFFORT && tclass <= FI_TC_NETWORK_CTRL) ||
	       (tclass & ~0x3fU) == FI_TC_DSCP;
}

static uint32_t class_of(const struct fi_info *info)
{
	uint32_t tclass = info->tx_attr ? info->tx_attr->tclass : 0;

	return tclass & FI_TC_DSCP || !info->domain_attr ? tclass : info->domain_attr->tclass;
}

int braid_traffic_class_of(const struct fi_info *info, int otherwise)
{
	return class_of(info) & FI_TC_DSCP ? fi_tc_dscp_get(class_of(info)) << 2 : otherwise;
}

static bool serves_gpus(uint64_t caps)
{
	struct braid_settings settings;

	if (!(caps & FI_HMEM) ||
	    (!braid_read_settings(&settings) && braid_takes_gpu_memory(&settings)))
		return true;
	braid_info("FI_HMEM needs FI_BRAID_GPU=1, and a process that has loaded a GPU's driver\n");
	return false;
}

static bool serves_tx(const struct fi_tx_attr *tx)
{
	return has_all(tx->caps, CAPS, FI_TYPE_CAPS) && serves_gpus(tx->caps) &&
	       has_all(tx->op_flags, BRAID_TX_OP_FLAGS, FI_TYPE_OP_FLAGS) &&
	       has_all(tx->msg_order, ORDERS, FI_TYPE_MSG_ORDER) && MET(!tx->comp_order) &&
	       MET(is_our_class(tx->tclass)) && MET(tx->inject_size <= BRAID_INJECT_MAX) &&
	       MET(tx->size <= QUEUE_SIZE_MAX) && MET(tx->iov_limit <= BRAID_IOV_LIMIT) &&
	       MET(tx->rma_iov_limit <= BRAID_IOV_LIMIT);
}

static bool serves_rx(const struct fi_rx_attr *rx)
{
	return has_all(rx->caps, CAPS, FI_TYPE_CAPS) && serves_gpus(rx->caps) &&
	       has_all(rx->op_flags, BRAID_RX_OP_FLAGS, FI_TYPE_OP_FLAGS) &&
	       has_all(rx->msg_order, ORDERS, FI_TYPE_MSG_ORDER) && MET(!rx->comp_order) &&
	       MET(rx->size <= QUEUE_SIZE_MAX) && MET(rx->iov_limit <= BRAID_IOV_LIMIT);
}

static bool serves_contexts(size_t count, size_t most)
{
	return count <= most || count == FI_SHARED_CONTEXT;
}

static bool serves_endpoint(const struct fi_ep_attr *ep)
{
	return MET(ep->type <= FI_EP_RDM) &&
	       MET(ep->protocol == FI_PROTO_UNSPEC || ep->protocol == PROTOCOL) &&
	       MET(ep->protocol_version <= BRAID_WIRE_VERSION) &&
	       MET(ep->max_msg_size <= endpoint_offer.max_msg_size) &&
	       MET(ep->max_order_raw_size <= BRAID_ATOMIC_SIZE_MAX) &&
	       MET(ep->max_order_war_size <= BRAID_ATOMIC_SIZE_MAX) &&
	       MET(ep->max_order_waw_size <= BRAID_ATOMIC_SIZE_MAX) &&
	       MET(serves_contexts(ep->tx_ctx_cnt, BRAID_SIBLINGS_MAX)) &&
	       MET(serves_contexts(ep->rx_ctx_cnt, BRAID_SIBLINGS_MAX)) &&
	       MET(ep->auth_key_size <= BRAID_AUTH_KEY_MAX) &&
	       MET(ep->auth_key || !ep->auth_key_size);
}

static bool serves_domain(const struct fi_domain_attr *domain)
{
	return MET(domain->threading <= FI_THREAD_ENDPOINT) &&
	       MET(domain->av_type <= FI_AV_TABLE) &&
	       MET(domain->cq_data_size <= sizeof(uint64_t)) &&
	       MET(domain->mr_key_size <= sizeof(uint64_t)) &&
	       MET(domain->max_ep_tx_ctx <= BRAID_SIBLINGS_MAX) &&
	       MET(domain->max_ep_rx_ctx <= BRAID_SIBLINGS_MAX) &&
	       MET(domain->max_ep_stx_ctx <= OBJECT_COUNT_MAX) &&
	       MET(domain->max_ep_srx_ctx <= OBJECT_COUNT_MAX) &&
	       MET(domain->cntr_cnt <= OBJECT_COUNT_MAX) && MET(domain->mr_iov_limit <= 1) &&
	       has_all(domain->caps, REACH_CAPS, FI_TYPE_CAPS) &&
	       MET(is_our_class(domain->tclass)) &&
	       MET(domain->auth_key_size <= BRAID_AUTH_KEY_MAX) &&
	       MET(domain->auth_key || !domain->auth_key_size);
}

bool braid_info_is_served(const struct fi_info *hints)
{
	return has_all(hints->caps, CAPS, FI_TYPE_CAPS) && serves_gpus(hints->caps) &&
	       MET(braid_format_is_served(hints->addr_format)) &&
	       (!hints->tx_attr || serves_tx(hints->tx_attr)) &&
	       (!hints->rx_attr || serves_rx(hints->rx_attr)) &&
	       (!hints->ep_attr || serves_endpoint(hints->ep_attr)) &&
	       (!hints->domain_attr || serves_domain(hints->domain_attr)) &&
	       (!hints->fabric_attr || MET(is_our_name(hints->fabric_attr->name)));
}

static uint64_t caps_for(uint64_t asked)
{
	uint64_t caps = asked | REACH_CAPS | FI_FENCE;

	if (!(asked & PRIMARY_CAPS))
		caps |= PRIMARY_CAPS;
	if (!(caps & (BRAID_MESSAGE_CAPS | BRAID_ACCESS_CAPS)))
		caps |= BRAID_MESSAGE_CAPS;
	/*
	 * If the directions asked for all belong to one kind, messages or accesses, the other kind
	 * is left out.
	 */
	if (!(asked & PRIMARY_CAPS) && asked & BRAID_MESSAGE_DIRECTIONS &&
	    !(asked & BRAID_ACCESS_DIRECTIONS))
		caps &= ~BRAID_ACCESS_CAPS;
	if (caps & BRAID_MESSAGE_CAPS && !(caps & BRAID_MESSAGE_DIRECTIONS))
		caps |= BRAID_MESSAGE_DIRECTIONS;
	if (caps & BRAID_ACCESS_CAPS && !(caps & BRAID_ACCESS_DIRECTIONS))
		caps |= BRAID_ACCESS_DIRECTIONS;
	return caps & FI_MSG && caps & FI_RECV ? caps | FI_MULTI_RECV : caps;
}

/* A connection has one source, and on a shared context an address would mean several peers. */
static uint64_t caps_lacking(const struct fi_info *hints, enum fi_ep_type type)
{
	bool is_shared = hints && hints->ep_attr && hints->ep_attr->rx_ctx_cnt == FI_SHARED_CONTEXT;

	if (type == FI_EP_DGRAM)
		return BRAID_ACCESS_CAPS | BRAID_ACCESS_DIRECTIONS | FI_RMA_EVENT | FI_FENCE |
		       DIRECTED_CAPS | FI_NAMED_RX_CTX;
	if (type == FI_EP_MSG)
		return DIRECTED_CAPS | FI_NAMED_RX_CTX;
	return is_shared ? DIRECTED_CAPS : 0;
}

uint64_t braid_caps_for(const struct fi_info *hints, enum fi_ep_type type)
{
	return caps_for(hints ? hints->caps : 0) & ~caps_lacking(hints, type);
}

struct braid_secret braid_secret_of(const struct fi_info *info, struct braid_secret of_domain)
{
	const struct fi_ep_attr *ep = info->ep_attr;

	return ep && ep->auth_key_size ? braid_secret_from(ep->auth_key, ep->auth_key_size)
				       : of_domain;
}

static bool serves_datagrams(const struct fi_info *hints)
{
	return (!hints->tx_attr ||
		(MET(!hints->tx_attr->msg_order) &&
		 MET(!(hints->tx_attr->op_flags & (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE))))) &&
	       (!hints->rx_attr || MET(!hints->rx_attr->msg_order));
}

/* Only an FI_EP_RDM can be scalable. */
static bool asks_for_one_context(const struct fi_info *hints)
{
	const struct fi_domain_attr *domain = hints->domain_attr;
	const struct fi_ep_attr *ep = hints->ep_attr;

	return (!ep ||
		(serves_contexts(ep->tx_ctx_cnt, 1) && serves_contexts(ep->rx_ctx_cnt, 1))) &&
	       (!domain || (domain->max_ep_tx_ctx <= 1 && domain->max_ep_rx_ctx <= 1));
}

static bool serves_type(const struct fi_info *hints, enum fi_ep_type type)
{
	if (hints->ep_attr && hints->ep_attr->type && hints->ep_attr->type != type)
		return false;
	return MET(!(hints->caps & caps_lacking(hints, type))) &&
	       (type == FI_EP_RDM || MET(asks_for_one_context(hints))) &&
	       (type != FI_EP_MSG || MET(!braid_domain_is_for_datagrams(hints))) &&
	       (type != FI_EP_DGRAM || serves_datagrams(hints));
}

/*
 * The modes let peers use RDMA, but Open MPI's tagged path would skip a provider that needs them.
 */
static int mr_mode_for(uint32_t version, const struct fi_info *hints, uint64_t caps)
{
	int offered = !hints		   ? BRAID_MR_MODES
		      : hints->domain_attr ? hints->domain_attr->mr_mode
					   : 0;

	if (offered == FI_MR_BASIC || offered == FI_MR_SCALABLE)
		return offered;
	/* MPICH and Intel MPI first ask with version 0.0, which is not an old one. */
	if (version && FI_VERSION_LT(version, FI_VERSION(1, 5)))
		return FI_MR_BASIC;
	/*
	 * Chapel offers this when it has no fixed heap, and stops if any mode is taken. None would
	 * give RDMA without FI_MR_ALLOCATED.
	 */
	if (offered & FI_MR_LOCAL && !(offered & FI_MR_ALLOCATED))
		return 0;
	/* fabtests offers every mode with FI_RMA_EVENT, and then uses its own keys and offsets. */
	if (caps & FI_RMA_EVENT)
		offered &= FI_MR_ALLOCATED;
	return caps & BRAID_ACCESS_CAPS ? offered & BRAID_MR_MODES : 0;
}

/* Runtimes rely on getting back exactly the flags and models that they asked for. */
static void follow_hints(struct fi_info *info, const struct fi_info *hints)
{
	const struct fi_domain_attr *asked = hints->domain_attr;
	struct fi_domain_attr *domain = info->domain_attr;

	if (hints->tx_attr) {
		info->tx_attr->op_flags = hints->tx_attr->op_flags;
		info->tx_attr->tclass = hints->tx_attr->tclass;
		info->tx_attr->size = braid_max(info->tx_attr->size, hints->tx_attr->size);
	}
	if (hints->rx_attr) {
		info->rx_attr->op_flags = hints->rx_attr->op_flags;
		info->rx_attr->size = braid_max(info->rx_attr->size, hints->rx_attr->size);
	}
	if (hints->ep_attr && hints->ep_attr->mem_tag_format >= TAG_FORMAT_NAMES)
		info->ep_attr->mem_tag_format = hints->ep_attr->mem_tag_format;
	if (hints->ep_attr && hints->ep_attr->tx_ctx_cnt)
		info->ep_attr->tx_ctx_cnt = hints->ep_attr->tx_ctx_cnt;
	if (hints->ep_attr && hints->ep_attr->rx_ctx_cnt)
		info->ep_attr->rx_ctx_cnt = hints->ep_attr->rx_ctx_cnt;
	if (info->ep_attr->type == FI_EP_MSG)
		info->handle = hints->handle;
	if (hints->fabric_attr)
		info->fabric_attr->fabric = hints->fabric_attr->fabric;
	if (!asked)
		return;
	domain->domain = asked->domain;
	domain->tclass = asked->tclass;
	domain->av_type = asked->av_type;
	if (asked->threading)
		domain->threading = asked->threading;
	if (asked->control_progress)
		domain->control_progress = asked->control_progress;
	if (asked->data_progress)
		domain->data_progress = asked->data_progress;
	if (asked->resource_mgmt)
		domain->resource_mgmt = asked->resource_mgmt;
}

static bool copy_auth_key(uint8_t **to, size_t *to_size, const uint8_t *key, size_t size)
{
	if (!size)
		return true;
	*to = malloc(size);
	*to_size = size;
	return *to && memcpy(*to, key, size);
}

static bool copy_auth_keys(struct fi_info *info, const struct fi_info *hints)
{
	const struct fi_domain_attr *domain = hints->domain_attr;
	const struct fi_ep_attr *ep = hints->ep_attr;

	return (!ep || copy_auth_key(&info->ep_attr->auth_key, &info->ep_attr->auth_key_size,
				     ep->auth_key, ep->auth_key_size)) &&
	       (!domain ||
		copy_auth_key(&info->domain_attr->auth_key, &info->domain_attr->auth_key_size,
			      domain->auth_key, domain->auth_key_size));
}

/* libfabric's own copy may be longer or shorter than the structures that we were built with. */
static struct fi_info *make_answer(uint32_t version, const struct fi_info *hints,
				   enum fi_ep_type type)
{
	uint64_t caps = braid_caps_for(hints, type);
	const char *name = hints && hints->domain_attr ? hints->domain_attr->name : NULL;
	struct fi_info *info = fi_allocinfo();

	if (!info)
		return NULL;
	*info->tx_attr = tx_offer;
	*info->rx_attr = rx_offer;
	memcpy(info->ep_attr, &endpoint_offer, BRAID_EP_ATTR_SIZE);
	memcpy(info->domain_attr, &domain_offer, BRAID_DOMAIN_ATTR_SIZE);
	info->ep_attr->type = type;
	if (type != FI_EP_RDM)
		info->domain_attr->max_ep_tx_ctx = info->domain_attr->max_ep_rx_ctx = 1;
	info->caps = caps;
	info->tx_attr->caps = caps & TX_CAPS;
	info->rx_attr->caps = caps & RX_CAPS;
	info->domain_attr->mr_mode = mr_mode_for(version, hints, caps);
	if (hints)
		follow_hints(info, hints);
	info->domain_attr->name = strdup(is_our_name(name) ? BRAID_PROVIDER_NAME : name);
	info->fabric_attr->name = strdup(BRAID_PROVIDER_NAME);
	if (info->domain_attr->name && info->fabric_attr->name &&
	    (!hints || copy_auth_keys(info, hints)))
		return info;
	fi_freeinfo(info);
	return NULL;
}

static int fit_to_datagrams(struct fi_info *answer, const struct fi_info *hints, size_t size_max)
{
	struct fi_ep_attr *ep = answer->ep_attr;

	if (!MET(size_max))
		return -FI_ENODATA;
	ep->max_msg_size = answer->tx_attr->inject_size = size_max;
	ep->max_order_raw_size = ep->max_order_war_size = ep->max_order_waw_size = 0;
	answer->tx_attr->msg_order = answer->rx_attr->msg_order = 0;
	answer->tx_attr->rma_iov_limit = 0;
	if (hints && ((hints->ep_attr && !MET(hints->ep_attr->max_msg_size <= ep->max_msg_size)) ||
		      (hints->tx_attr && !MET(hints->tx_attr->inject_size <= ep->max_msg_size))))
		return -FI_ENODATA;
	return 0;
}

static bool names_only_our_objects(const struct fi_info *hints)
{
	const struct fid_domain *domain = hints->domain_attr ? hints->domain_attr->domain : NULL;
	const struct fid_fabric *fabric = hints->fabric_attr ? hints->fabric_attr->fabric : NULL;

	return (!domain || domain->mr == &braid_mr_ops) &&
	       (!fabric || fabric->ops->domain == braid_domain_open);
}

int braid_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		  const struct fi_info *hints, struct fi_info **info)
{
	/*
	 * MPI takes the first answer. A layer that stacked on the other types would be listed
	 * before it.
	 */
	static const enum fi_ep_type types[] = {FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM};
	size_t type_count = flags & ASKED_BY_A_LAYER ? 1 : BRAID_COUNT(types), size_max;
	struct fi_info *answers = NULL, **last = &answers;
	struct braid_settings settings;

	if (hints && !(braid_info_is_served(hints) && MET(names_only_our_objects(hints))))
		return -FI_ENODATA;

	int error = braid_read_settings(&settings);
	for (size_t i = 0; i < type_count && !error; i++) {
		if (hints && !serves_type(hints, types[i]))
			continue;

		struct fi_info *answer = make_answer(version, hints, types[i]);
		error = answer ? braid_fill_places(answer, node, service, flags, hints)
			       : -FI_ENOMEM;
		if (!error)
			error = braid_fill_nic(answer, settings, &size_max);
		if (!error && types[i] == FI_EP_DGRAM)
			error = fit_to_datagrams(answer, hints, size_max);
		if (error) {
			fi_freeinfo(answer);
			error = error == -FI_ENODATA ? 0 : error;
		} else {
			*last = answer;
			last = &answer->next;
		}
	}
	if (error)
		fi_freeinfo(answers);
	else if (answers)
		*info = answers;
	return error || answers ? error : -FI_ENODATA;
}
