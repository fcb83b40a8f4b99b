/* fi_getinfo: what braid offers, and whether that meets a caller's hints. libfabric checks none. */
#include <strings.h>

#include "base/log.h"
#include "channel/wire.h"
#include "fabric/address.h"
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
#define PROTOCOL (FI_PROV_SPECIFIC | 0xb4a1d)

#define PRIMARY_CAPS (BRAID_MESSAGE_CAPS | BRAID_ACCESS_CAPS | FI_DIRECTED_RECV)
#define REACH_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
/* These have a cost, and MPICH asks for whatever is listed unasked. */
#define ASKED_ONLY_CAPS (FI_SOURCE | FI_RMA_EVENT)
#define TX_CAPS (BRAID_MESSAGE_CAPS | BRAID_ACCESS_CAPS | BRAID_TX_DIRECTIONS | FI_FENCE)
#define RX_CAPS (PRIMARY_CAPS | FI_RECV | BRAID_REMOTE_RIGHTS | FI_MULTI_RECV | ASKED_ONLY_CAPS)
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
						 .max_msg_size = SIZE_MAX / 2,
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
						   .max_ep_tx_ctx = 1,
						   .max_ep_rx_ctx = 1,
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

static bool is_our_name(const char *name)
{
	return !name || !strcasecmp(name, braid_provider.name);
}

static bool serves_tx(const struct fi_tx_attr *tx)
{
	return MET(!(tx->caps & ~CAPS)) && MET(!(tx->op_flags & ~BRAID_TX_OP_FLAGS)) &&
	       MET(!(tx->msg_order & ~ORDERS)) && MET(!tx->comp_order) &&
	       MET(tx->inject_size <= BRAID_INJECT_MAX) && MET(tx->size <= QUEUE_SIZE_MAX) &&
	       MET(tx->iov_limit <= BRAID_IOV_LIMIT) && MET(tx->rma_iov_limit <= BRAID_IOV_LIMIT);
}

static bool serves_rx(const struct fi_rx_attr *rx)
{
	return MET(!(rx->caps & ~CAPS)) && MET(!(rx->op_flags & ~BRAID_RX_OP_FLAGS)) &&
	       MET(!(rx->msg_order & ~ORDERS)) && MET(!rx->comp_order) &&
	       MET(rx->size <= QUEUE_SIZE_MAX) && MET(rx->iov_limit <= BRAID_IOV_LIMIT);
}

/* Answering for other types would let ofi_rxm and ofi_rxd stack on braid, and outrank it. */
static bool serves_endpoint(const struct fi_ep_attr *ep)
{
	return MET(ep->type == FI_EP_UNSPEC || ep->type == FI_EP_RDM) &&
	       MET(ep->protocol == FI_PROTO_UNSPEC || ep->protocol == PROTOCOL) &&
	       MET(ep->protocol_version <= BRAID_WIRE_VERSION) &&
	       MET(ep->max_msg_size <= endpoint_offer.max_msg_size) &&
	       MET(ep->max_order_raw_size <= BRAID_ATOMIC_SIZE_MAX) &&
	       MET(ep->max_order_war_size <= BRAID_ATOMIC_SIZE_MAX) &&
	       MET(ep->max_order_waw_size <= BRAID_ATOMIC_SIZE_MAX) && MET(ep->tx_ctx_cnt <= 1) &&
	       MET(ep->rx_ctx_cnt <= 1) && MET(ep->auth_key_size <= BRAID_AUTH_KEY_MAX) &&
	       MET(ep->auth_key || !ep->auth_key_size);
}

static bool serves_domain(const struct fi_domain_attr *domain)
{
	return MET(domain->threading <= FI_THREAD_ENDPOINT) &&
	       MET(domain->av_type <= FI_AV_TABLE) &&
	       MET(domain->cq_data_size <= sizeof(uint64_t)) &&
	       MET(domain->mr_key_size <= sizeof(uint64_t)) && MET(domain->max_ep_tx_ctx <= 1) &&
	       MET(domain->max_ep_rx_ctx <= 1) && MET(!domain->max_ep_stx_ctx) &&
	       MET(!domain->max_ep_srx_ctx) && MET(domain->cntr_cnt <= OBJECT_COUNT_MAX) &&
	       MET(domain->mr_iov_limit <= 1) && MET(!(domain->caps & ~REACH_CAPS)) &&
	       MET(domain->auth_key_size <= BRAID_AUTH_KEY_MAX) &&
	       MET(domain->auth_key || !domain->auth_key_size);
}

bool braid_info_is_served(const struct fi_info *hints)
{
	return MET(!(hints->caps & ~CAPS)) && MET(braid_format_is_served(hints->addr_format)) &&
	       (!hints->tx_attr || serves_tx(hints->tx_attr)) &&
	       (!hints->rx_attr || serves_rx(hints->rx_attr)) &&
	       (!hints->ep_attr || serves_endpoint(hints->ep_attr)) &&
	       (!hints->domain_attr || serves_domain(hints->domain_attr)) &&
	       (!hints->fabric_attr || MET(is_our_name(hints->fabric_attr->name)));
}

uint64_t braid_caps_for(uint64_t asked)
{
	uint64_t caps = asked | REACH_CAPS | FI_FENCE;

	if (!(asked & PRIMARY_CAPS))
		caps |= PRIMARY_CAPS;
	if (!(caps & (BRAID_MESSAGE_CAPS | BRAID_ACCESS_CAPS)))
		caps |= BRAID_MESSAGE_CAPS;
	/* Directions that are all of the other kind leave out a kind that was not asked for. */
	if (!(asked & PRIMARY_CAPS) && asked & BRAID_MESSAGE_DIRECTIONS &&
	    !(asked & BRAID_ACCESS_DIRECTIONS))
		caps &= ~BRAID_ACCESS_CAPS;
	if (caps & BRAID_MESSAGE_CAPS && !(caps & BRAID_MESSAGE_DIRECTIONS))
		caps |= BRAID_MESSAGE_DIRECTIONS;
	if (caps & BRAID_ACCESS_CAPS && !(caps & BRAID_ACCESS_DIRECTIONS))
		caps |= BRAID_ACCESS_DIRECTIONS;
	return caps & FI_MSG && caps & FI_RECV ? caps | FI_MULTI_RECV : caps;
}

/* The modes let peers use RDMA, but Open MPI's tagged path would skip a provider that needs them.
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
		info->tx_attr->size = braid_max(info->tx_attr->size, hints->tx_attr->size);
	}
	if (hints->rx_attr) {
		info->rx_attr->op_flags = hints->rx_attr->op_flags;
		info->rx_attr->size = braid_max(info->rx_attr->size, hints->rx_attr->size);
	}
	if (hints->ep_attr && hints->ep_attr->mem_tag_format >= TAG_FORMAT_NAMES)
		info->ep_attr->mem_tag_format = hints->ep_attr->mem_tag_format;
	if (!asked)
		return;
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

/* libfabric's own copy may be longer than the structures that we were built with. */
static struct fi_info *make_answer(uint32_t version, const struct fi_info *hints)
{
	uint64_t caps = braid_caps_for(hints ? hints->caps : 0);
	const char *device = hints ? braid_device_of(hints) : NULL;
	struct fi_info *info = fi_allocinfo();

	if (!info)
		return NULL;
	*info->tx_attr = tx_offer;
	*info->rx_attr = rx_offer;
	*info->ep_attr = endpoint_offer;
	*info->domain_attr = domain_offer;
	info->caps = caps;
	info->tx_attr->caps = caps & TX_CAPS;
	info->rx_attr->caps = caps & RX_CAPS;
	info->domain_attr->mr_mode = mr_mode_for(version, hints, caps);
	if (hints)
		follow_hints(info, hints);
	info->domain_attr->name = strdup(device ? device : braid_provider.name);
	info->fabric_attr->name = strdup(braid_provider.name);
	if (info->domain_attr->name && info->fabric_attr->name &&
	    (!hints || copy_auth_keys(info, hints)))
		return info;
	fi_freeinfo(info);
	return NULL;
}

int braid_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		  const struct fi_info *hints, struct fi_info **info)
{
	struct braid_settings settings;

	if (hints && !braid_info_is_served(hints))
		return -FI_ENODATA;

	int error = braid_read_settings(&settings);
	if (error)
		return error;

	struct fi_info *answer = make_answer(version, hints);
	error = answer ? braid_fill_places(answer, node, service, flags, hints) : -FI_ENOMEM;
	if (!error)
		error = braid_fill_nic(answer, &settings);
	if (error)
		fi_freeinfo(answer);
	else
		*info = answer;
	return error;
}
