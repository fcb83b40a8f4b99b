/* Corners of libfabric's manual, some of which are newer than the oldest headers. */
#include <arpa/inet.h>
#include <netinet/ip.h>
#include <string.h>

#include "tests/provider/support/operation.h"

#define SOCKADDR_IP 17
#define TAGGED_DIRECTED_RECV (1ULL << 45)

static struct fi_info *ask(struct fi_info *hints, int expected)
{
	struct fi_info *info = NULL;

	CHECK_EQ(fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info), expected);
	return info;
}

static bool has_socket_with_class(int wanted)
{
	for (int file = 0, found; file < 1024; file++)
		if (!getsockopt(file, IPPROTO_IP, IP_TOS, &found, &(socklen_t){sizeof(found)}) &&
		    found == wanted)
			return true;
	return false;
}

static void a_traffic_class_is_met_or_refused(void)
{
	struct fi_info *hints = usual_hints();
	struct fid_ep *endpoint;

	for (uint32_t label = FI_TC_BEST_EFFORT; label <= FI_TC_NETWORK_CTRL; label++) {
		hints->tx_attr->tclass = label;
		fi_freeinfo(ask(hints, 0));
	}
	hints->tx_attr->tclass = FI_TC_DSCP | 64;
	ask(hints, -FI_ENODATA);
	hints->tx_attr->tclass = fi_tc_dscp_set(26);

	struct fi_info *info = ask(hints, 0);
	struct node node = *node_prepare();
	CHECK_EQ(fi_endpoint(node.domain, info, &endpoint, NULL), -FI_EINVAL);
	/* The endpoints' label must not hide the domain's DSCP. */
	info->domain_attr->tclass = info->tx_attr->tclass;
	info->tx_attr->tclass = FI_TC_LOW_LATENCY;
	CHECK_EQ(fi_domain(node.fabric, info, &node.domain, NULL), 0);
	CHECK_EQ(fi_av_open(node.domain, &(struct fi_av_attr){0}, &node.av, NULL), 0);
	CHECK_EQ(fi_cq_open(node.domain, &(struct fi_cq_attr){0}, &node.cq, NULL), 0);
	node.info = info;
	CHECK(!has_socket_with_class(26 << 2));
	node_add_endpoint(&node);
	CHECK(has_socket_with_class(26 << 2));
}

static void hints_may_name_an_open_domain(void)
{
	struct fi_info *hints = usual_hints();

	hints->domain_attr->domain = node_prepare()->domain;
	hints->fabric_attr->fabric = receiver->fabric;

	const struct fi_info *info = ask(hints, 0);
	CHECK(info->domain_attr->domain == receiver->domain);
	CHECK(info->fabric_attr->fabric == receiver->fabric);
	hints->domain_attr->domain = &(struct fid_domain){0};
	ask(hints, -FI_ENODATA);
}

static void any_ip_address_format_gets_an_answer(void)
{
	node_options.address_format = SOCKADDR_IP;
	CHECK_EQ(ask(usual_hints(), 0)->addr_format, FI_SOCKADDR_IN);
}

static void the_largest_message_is_the_true_one(void)
{
	CHECK_EQ(ask(usual_hints(), 0)->ep_attr->max_msg_size, (1ULL << 48) - 1);
}

static void only_tagged_receives_may_be_directed(void)
{
	struct message tagged = {.size = 8}, untagged = {.size = 8, .is_untagged = true};

	node_options.with_caps = TAGGED_DIRECTED_RECV;
	node_options.without_caps = FI_DIRECTED_RECV;
	open_pair();

	struct operation *from_self = receive_prepare(tagged, 8),
			 *any = receive_prepare(untagged, 8);
	receive_post(receiver, from_self, receiver->address, 0, 0);
	receive_post(receiver, any, receiver->address, 0, FI_TRANSMIT_COMPLETE);
	transfer(sender, tagged);
	send_finish(send_start(sender, untagged));
	receive_finish(any);
	CHECK(!from_self->is_complete);
	close_all();
}

static void an_assigned_name_is_known_before_enabling(void)
{
	struct sockaddr_in given = {AF_INET, htons(7001), {htonl(INADDR_LOOPBACK)}, {0}}, found;

	node_options.address_format = FI_SOCKADDR_IN;
	CHECK_EQ(fi_setname(&node_create()->ep->fid, &given, sizeof(given)), 0);
	CHECK_EQ(fi_getname(&receiver->ep->fid, &found, &(size_t){sizeof(found)}), 0);
	CHECK(!memcmp(&given, &found, sizeof(found)));
}

static void device_memory_is_refused(void)
{
	struct fi_mr_attr attributes = {
		.mr_iov = &(struct iovec){(void *)KIB, KIB}, .iov_count = 1, .iface = FI_HMEM_CUDA};
	struct fid_mr *region;

	CHECK_EQ(fi_mr_regattr(node_prepare()->domain, &attributes, 0, &region), -FI_ENOSYS);
}

/* The field came with version 1.20, and an older program's entry ends before it. */
static void an_error_has_a_source_only_where_there_is_room(void)
{
	const size_t offset = offsetof(struct fi_cq_err_entry, err_data_size) + sizeof(size_t);
	union {
		struct fi_cq_err_entry entry;
		fi_addr_t words[32];
	} room = {.words = {0}};

	node_open();
	for (int minor = 19; minor <= 20; minor++) {
		receiver->fabric->api_version = FI_VERSION(1, minor);
		POST(fi_recv(receiver->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, &room));
		CHECK_EQ(fi_cancel(&receiver->ep->fid, &room), 0);
		room.entry.err_data_size = 0;
		/* Newer headers' fi_cq_readerr would fill in the field itself. */
		CHECK_EQ(receiver->cq->ops->readerr(receiver->cq, &room.entry, 0), 1);
		CHECK_EQ(room.words[offset / sizeof(fi_addr_t)], minor < 20 ? 0 : FI_ADDR_NOTAVAIL);
	}
}

const struct tap_test conformance_tests[] = {
	TAP_TEST(a_traffic_class_is_met_or_refused),
	TAP_TEST(hints_may_name_an_open_domain),
	TAP_TEST(any_ip_address_format_gets_an_answer),
	TAP_TEST(the_largest_message_is_the_true_one),
	TAP_TEST(only_tagged_receives_may_be_directed),
	TAP_TEST(an_assigned_name_is_known_before_enabling),
	TAP_TEST(device_memory_is_refused),
	TAP_TEST(an_error_has_a_source_only_where_there_is_room),
	{0},
};
