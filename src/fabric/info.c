/* fi_getinfo: what braid offers, and whether that meets a caller's hints. libfabric checks none. */
#include <strings.h>

#include "base/log.h"
#include "channel/wire.h"
#include "fabric/objects.h"

/* Queues grow on demand, so any reasonable request for a size is met. */
#define QUEUE_SIZE_MAX ((size_t)1 << 30)
#define OBJECT_COUNT_MAX 65536
/* Any bit may be matched or ignored. Open MPI wants the top one set. */
#define TAG_FORMAT 0xaaaaaaaaaaaaaaaaULL
/* In libfabric 2, smaller values name formats instead of describing them. */
#define TAG_FORMAT_NAMES 0x10000
#define PROTOCOL (FI_PROV_SPECIFIC | 0xb4a1d)

static const struct fi_tx_attr tx_offer = {.msg_order = FI_ORDER_SAS,
					   .inject_size = BRAID_INJECT_MAX,
					   .size = BRAID_BACKLOG_MAX,
					   .iov_limit = BRAID_IOV_LIMIT};

static const struct fi_rx_attr rx_offer = {
	.msg_order = FI_ORDER_SAS, .size = 65536, .iov_limit = BRAID_IOV_LIMIT};

static const struct fi_ep_attr endpoint_offer = {.type = FI_EP_RDM,
						 .protocol = PROTOCOL,
						 .protocol_version = BRAID_WIRE_VERSION,
						 .max_msg_size = SIZE_MAX / 2,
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
						   .mr_iov_limit = BRAID_IOV_LIMIT,
						   .caps = BRAID_REACH_CAPS,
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
	return MET(!(tx->caps & ~BRAID_CAPS)) && MET(!(tx->op_flags & ~BRAID_TX_OP_FLAGS)) &&
	       MET(!(tx->msg_order & ~FI_ORDER_SAS)) && MET(!tx->comp_order) &&
	       MET(tx->inject_size <= BRAID_INJECT_MAX) && MET(tx->size <= QUEUE_SIZE_MAX) &&
	       MET(tx->iov_limit <= BRAID_IOV_LIMIT);
}

static bool serves_rx(const struct fi_rx_attr *rx)
{
	return MET(!(rx->caps & ~BRAID_CAPS)) && MET(!(rx->op_flags & ~BRAID_RX_OP_FLAGS)) &&
	       MET(!(rx->msg_order & ~FI_ORDER_SAS)) && MET(!rx->comp_order) &&
	       MET(rx->size <= QUEUE_SIZE_MAX) && MET(rx->iov_limit <= BRAID_IOV_LIMIT);
}

/* Answering for other types would let ofi_rxm and ofi_rxd stack on braid, and outrank it. */
static bool serves_endpoint(const struct fi_ep_attr *ep)
{
	return MET(ep->type == FI_EP_UNSPEC || ep->type == FI_EP_RDM) &&
	       MET(ep->protocol == FI_PROTO_UNSPEC || ep->protocol == PROTOCOL) &&
	       MET(ep->protocol_version <= BRAID_WIRE_VERSION) &&
	       MET(ep->max_msg_size <= endpoint_offer.max_msg_size) && MET(ep->tx_ctx_cnt <= 1) &&
	       MET(ep->rx_ctx_cnt <= 1) && MET(!ep->auth_key_size);
}

static bool serves_domain(const struct fi_domain_attr *domain)
{
	return MET(is_our_name(domain->name)) && MET(domain->threading <= FI_THREAD_ENDPOINT) &&
	       MET(domain->av_type <= FI_AV_TABLE) &&
	       MET(domain->cq_data_size <= sizeof(uint64_t)) &&
	       MET(domain->mr_key_size <= sizeof(uint64_t)) && MET(domain->max_ep_tx_ctx <= 1) &&
	       MET(domain->max_ep_rx_ctx <= 1) && MET(!domain->max_ep_stx_ctx) &&
	       MET(!domain->max_ep_srx_ctx) && MET(!domain->cntr_cnt) &&
	       MET(domain->mr_iov_limit <= BRAID_IOV_LIMIT) &&
	       MET(!(domain->caps & ~BRAID_REACH_CAPS)) && MET(!domain->auth_key_size);
}

bool braid_info_is_served(const struct fi_info *hints)
{
	return MET(!(hints->caps & ~BRAID_CAPS)) && MET(hints->addr_format == FI_FORMAT_UNSPEC) &&
	       MET(!hints->src_addr) &&
	       MET(!hints->dest_addr || hints->dest_addrlen == BRAID_ADDRESS_SIZE) &&
	       (!hints->tx_attr || serves_tx(hints->tx_attr)) &&
	       (!hints->rx_attr || serves_rx(hints->rx_attr)) &&
	       (!hints->ep_attr || serves_endpoint(hints->ep_attr)) &&
	       (!hints->domain_attr || serves_domain(hints->domain_attr)) &&
	       (!hints->fabric_attr || MET(is_our_name(hints->fabric_attr->name)));
}

uint64_t braid_caps_for(uint64_t asked)
{
	uint64_t caps = asked | BRAID_REACH_CAPS;

	if (!(asked & BRAID_PRIMARY_CAPS))
		caps |= BRAID_PRIMARY_CAPS;
	if (!(caps & (FI_MSG | FI_TAGGED)))
		caps |= FI_MSG | FI_TAGGED;
	return caps & BRAID_DIRECTIONS ? caps : caps | BRAID_DIRECTIONS;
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
	if (asked->mr_mode == FI_MR_BASIC || asked->mr_mode == FI_MR_SCALABLE)
		domain->mr_mode = asked->mr_mode;
}

/* libfabric's own copy may be longer than the structures that we were built with. */
static struct fi_info *make_answer(const struct fi_info *hints)
{
	uint64_t caps = braid_caps_for(hints ? hints->caps : 0);
	struct fi_info *info = fi_allocinfo();

	if (!info)
		return NULL;
	*info->tx_attr = tx_offer;
	*info->rx_attr = rx_offer;
	*info->ep_attr = endpoint_offer;
	*info->domain_attr = domain_offer;
	info->caps = caps;
	info->tx_attr->caps = caps & (FI_MSG | FI_TAGGED | FI_SEND);
	info->rx_attr->caps = caps & (BRAID_PRIMARY_CAPS | FI_RECV);
	if (hints)
		follow_hints(info, hints);
	info->domain_attr->name = strdup(braid_provider.name);
	info->fabric_attr->name = strdup(braid_provider.name);
	if (hints && hints->dest_addr) {
		info->dest_addrlen = BRAID_ADDRESS_SIZE;
		info->dest_addr = malloc(BRAID_ADDRESS_SIZE);
		if (info->dest_addr)
			memcpy(info->dest_addr, hints->dest_addr, BRAID_ADDRESS_SIZE);
	}
	if (info->domain_attr->name && info->fabric_attr->name &&
	    (info->dest_addr || !info->dest_addrlen))
		return info;
	fi_freeinfo(info);
	return NULL;
}

int braid_getinfo(uint32_t version BRAID_UNUSED, const char *node, const char *service,
		  uint64_t flags BRAID_UNUSED, const struct fi_info *hints, struct fi_info **info)
{
	struct braid_settings settings;

	if (!MET(!node && !service) || (hints && !braid_info_is_served(hints)))
		return -FI_ENODATA;

	int error = braid_read_settings(&settings);
	if (error)
		return error;
	*info = make_answer(hints);
	return *info ? 0 : -FI_ENOMEM;
}
