#include "tests/provider/support/node.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node_options node_options;
struct node nodes[MOST_NODES];
size_t node_count;

static char closing_lines[64 * KIB];

static void give_key(uint8_t **key, size_t *size, const char *text)
{
	*key = text ? (uint8_t *)strdup(text) : NULL;
	*size = text ? strlen(text) : 0;
}

struct fi_info *usual_hints(void)
{
	struct fi_info *hints = fi_allocinfo();

	CHECK(hints);
	hints->caps = (FI_MSG | FI_TAGGED | FI_DIRECTED_RECV) & ~node_options.without_caps;
	hints->caps |= node_options.with_caps;
	hints->addr_format = node_options.address_format;
	hints->domain_attr->mr_mode = node_options.mr_mode;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = node_options.type ?: FI_EP_RDM;
	if (hints->ep_attr->type != FI_EP_RDM || node_options.shares_contexts)
		hints->caps &= ~FI_DIRECTED_RECV;
	if (node_options.shares_contexts)
		hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	if (node_options.type != FI_EP_DGRAM)
		hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->tx_attr->op_flags = node_options.op_flags;
	hints->rx_attr->op_flags = node_options.op_flags & FI_COMPLETION;
	hints->domain_attr->threading = node_options.threading ?: FI_THREAD_DOMAIN;
	hints->domain_attr->av_type = node_options.av_type ?: FI_AV_TABLE;
	hints->domain_attr->cq_data_size = 4;
	give_key(&hints->ep_attr->auth_key, &hints->ep_attr->auth_key_size, node_options.auth_key);
	give_key(&hints->domain_attr->auth_key, &hints->domain_attr->auth_key_size,
		 node_options.domain_auth_key);
	return hints;
}

struct node *node_prepare(void)
{
	struct fi_info *hints = usual_hints();
	struct fi_eq_attr eq_attributes = {.wait_obj = FI_WAIT_UNSPEC};
	struct fi_av_attr av_attributes = {.type = hints->domain_attr->av_type,
					   .rx_ctx_bits = node_options.context_bits};
	struct fi_cq_attr cq_attributes = {.format = node_options.cq_format ?: FI_CQ_FORMAT_TAGGED,
					   .size = node_options.cq_size,
					   .wait_obj = node_options.wait_object};

	CHECK(node_count < MOST_NODES);
	struct node *node = &nodes[node_count];
	*node = (struct node){.address = node_count++};
	CHECK_EQ(fi_getinfo(API_VERSION, node_options.host, node_options.port,
			    node_options.lookup_flags, hints, &node->info),
		 0);
	fi_freeinfo(hints);

	/* Open MPI frees its copy while the endpoint lives on. */
	struct fi_info *copy = fi_dupinfo(node->info);
	CHECK(copy);
	CHECK_EQ(fi_fabric(copy->fabric_attr, &node->fabric, NULL), 0);
	CHECK_EQ(fi_domain(node->fabric, copy, &node->domain, NULL), 0);
	CHECK_EQ(fi_av_open(node->domain, &av_attributes, &node->av, NULL), 0);
	CHECK_EQ(fi_cq_open(node->domain, &cq_attributes, &node->cq, NULL), 0);
	if (node_options.type == FI_EP_MSG)
		CHECK_EQ(fi_eq_open(node->fabric, &eq_attributes, &node->eq, NULL), 0);
	fi_freeinfo(copy);
	return node;
}

struct node *node_create(void)
{
	struct node *node = node_prepare();
	struct fi_info *copy = fi_dupinfo(node->info);

	CHECK(copy);
	CHECK_EQ(fi_endpoint(node->domain, copy, &node->ep, NULL), 0);
	fi_freeinfo(copy);
	return node;
}

void node_enable(struct node *node)
{
	size_t size = sizeof(node->name);

	CHECK_EQ(fi_enable(node->ep), 0);
	CHECK_EQ(fi_getname(&node->ep->fid, &node->name, &size), 0);
	if (node->info->addr_format == FI_FORMAT_UNSPEC)
		CHECK_EQ(size, NAME_SIZE);
}

struct node *node_start(struct node *node)
{
	uint64_t flags = FI_TRANSMIT | FI_RECV | node_options.bind_flags;

	CHECK_EQ(fi_ep_bind(node->ep, &node->av->fid, 0), 0);
	CHECK_EQ(fi_ep_bind(node->ep, &node->cq->fid, flags), 0);
	node_enable(node);
	return node;
}

struct node *node_open(void)
{
	return node_start(node_create());
}

struct fid_ep *node_add_endpoint(struct node *node)
{
	struct node sibling = *node;

	CHECK_EQ(fi_endpoint(node->domain, node->info, &sibling.ep, NULL), 0);
	return node_start(&sibling)->ep;
}

fi_addr_t node_insert(struct node *node, const struct name *name)
{
	fi_addr_t address = FI_ADDR_NOTAVAIL;

	CHECK_EQ(fi_av_insert(node->av, name, 1, &address, 0, NULL), 1);
	CHECK(address != FI_ADDR_NOTAVAIL);
	return address;
}

struct node *node_introduce(struct node *node)
{
	for (struct node *other = nodes; other <= node; other++) {
		CHECK_EQ(node_insert(node, &other->name), other->address);
		if (other != node && other->ep)
			CHECK_EQ(node_insert(other, &node->name), node->address);
	}
	return node;
}

struct node *node_join(void)
{
	return node_introduce(node_open());
}

uint64_t closed_total(const char *link, const char *counter)
{
	char link_key[32], counter_key[32];
	uint64_t total = 0;

	snprintf(link_key, sizeof(link_key), " link=%s ", link);
	snprintf(counter_key, sizeof(counter_key), " %s=", counter);
	for (const char *at = closing_lines; (at = strstr(at, link_key));) {
		at = strstr(at, counter_key);
		CHECK(at);
		total += strtoull(at + strlen(counter_key), NULL, 10);
	}
	return total;
}

static void check_no_other_link(void)
{
	static const char *const links[] = {"shm", "ud", "rc", "udp"};

	for (size_t i = 0; i < COUNT_OF(links); i++) {
		bool is_implied = is_testing("rc") && strcmp(links[i], "ud") == 0;

		if (!is_testing(links[i]) && !is_implied && closed_total(links[i], "messages"))
			tap_fail(__FILE__, __LINE__, "traffic took %s: %s", links[i],
				 closing_lines);
	}
}

const char *node_close_endpoint(struct node *node)
{
	size_t used = strlen(closing_lines);

	capture_begin();
	int result = fi_close(&node->ep->fid);
	const char *printed = capture_end();

	CHECK_EQ(result, 0);
	node->ep = NULL;
	snprintf(closing_lines + used, sizeof(closing_lines) - used, "%s", printed);
	check_no_other_link();
	return printed;
}

void node_close_rest(struct node *node)
{
	CHECK_EQ(fi_close(&node->cq->fid), 0);
	CHECK_EQ(fi_close(&node->av->fid), 0);
	CHECK_EQ(fi_close(&node->domain->fid), 0);
	if (node->eq)
		CHECK_EQ(fi_close(&node->eq->fid), 0);
	CHECK_EQ(fi_close(&node->fabric->fid), 0);
	fi_freeinfo(node->info);
}

const char *node_close(struct node *node)
{
	const char *printed = node_close_endpoint(node);

	node_close_rest(node);
	return printed;
}

void close_all(void)
{
	while (node_count)
		if (nodes[--node_count].ep)
			node_close(&nodes[node_count]);
	CHECK(closed_total(link_under_test, "messages") > 0);
}

void forget_closed(void)
{
	closing_lines[0] = '\0';
}
