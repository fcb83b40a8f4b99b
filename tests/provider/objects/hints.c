/* libfabric leaves all matching of hints to the provider, and MPI runtimes rely on the details. */
#include <string.h>

#include "tests/provider/support/node.h"

#define MPI_MR_MODE (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
#define NOT_OFFERED (FI_SOURCE | FI_RMA_EVENT | FI_NAMED_RX_CTX | FI_HMEM)

/* Changes one field of the usual hints. */
#define CHECK_REFUSED(field, value) \
	do { \
		struct fi_info *changed = usual_hints(), *found; \
		changed->field = (value); \
		CHECK_EQ(fi_getinfo(API_VERSION, NULL, NULL, 0, changed, &found), -FI_ENODATA); \
		fi_freeinfo(changed); \
	} while (0)

/* A type has one entry for all rails, with nothing of libfabric's own layered over it. */
static struct fi_info *answer(uint32_t version, const struct fi_info *hints)
{
	struct fi_info *info;

	CHECK_EQ(fi_getinfo(version, NULL, NULL, 0, hints, &info), 0);
	CHECK_EQ(info->ep_attr->type, FI_EP_RDM);
	for (const struct fi_info *entry = info; entry; entry = entry->next) {
		CHECK(strcmp(entry->fabric_attr->prov_name, "braid") == 0);
		CHECK(entry == info || entry->ep_attr->type != FI_EP_RDM);
	}
	return info;
}

static struct fi_info *check_satisfies(uint32_t version, const struct fi_info *hints)
{
	struct fi_info *info = answer(version, hints);

	CHECK_EQ(info->caps & hints->caps, hints->caps);
	CHECK_EQ(info->mode & ~hints->mode, 0);
	/* Only RMA and atomics have a use for the modes. */
	CHECK_EQ(info->domain_attr->mr_mode, hints->caps & (FI_RMA | FI_ATOMIC)
						     ? hints->domain_attr->mr_mode & MPI_MR_MODE
						     : 0);
	CHECK_EQ(info->domain_attr->threading, hints->domain_attr->threading);
	CHECK_EQ(info->domain_attr->av_type, hints->domain_attr->av_type);
	CHECK(info->domain_attr->cq_data_size >= hints->domain_attr->cq_data_size);
	CHECK_EQ(info->tx_attr->op_flags, hints->tx_attr->op_flags);
	CHECK_EQ(info->rx_attr->op_flags, hints->rx_attr->op_flags);
	CHECK(info->tx_attr->msg_order & info->rx_attr->msg_order & FI_ORDER_SAS);
	return info;
}

static void no_hints(void)
{
	struct fi_info *info = answer(API_VERSION, NULL);
	uint64_t needed = FI_MSG | FI_TAGGED | FI_SEND | FI_RECV | FI_DIRECTED_RECV |
			  FI_LOCAL_COMM | FI_REMOTE_COMM | FI_RMA | FI_ATOMIC | FI_MULTI_RECV |
			  FI_FENCE;

	CHECK_EQ(info->caps & needed, needed);
	/* MPICH asks for everything that is listed here. */
	CHECK_EQ(info->caps & NOT_OFFERED, 0);
	CHECK_EQ(info->tx_attr->inject_size, 8192);
	CHECK_EQ(info->tx_attr->iov_limit, 4);
	CHECK_EQ(info->rx_attr->iov_limit, 4);
	CHECK(info->domain_attr->cq_data_size >= 4);
	/* Open MPI refuses longer messages. */
	CHECK(info->ep_attr->max_msg_size >= (size_t)1 << 40);
	CHECK_EQ(info->domain_attr->max_ep_tx_ctx, 256);
	/* MPICH follows these pointers unchecked. */
	CHECK(!info->nic || (info->nic->bus_attr && info->nic->link_attr));
}

static void every_answer_has_a_source_address(void)
{
	struct fi_info *bare = answer(API_VERSION, NULL),
		       *hinted = answer(API_VERSION, usual_hints());

	CHECK(bare->src_addr && bare->src_addrlen && !bare->dest_addr);
	CHECK(hinted->src_addr && hinted->src_addrlen && !hinted->dest_addr);
}

/* fabtests' fi_multi_mr offers every mode, and then names memory by offset and its own keys. */
static void rma_events_leave_keys_to_the_application(void)
{
	node_options.with_caps = FI_RMA | FI_RMA_EVENT;
	node_options.mr_mode = MPI_MR_MODE;
	CHECK_EQ(answer(API_VERSION, usual_hints())->domain_attr->mr_mode, FI_MR_ALLOCATED);
}

static void empty_hints(void)
{
	struct fi_info *info = answer(API_VERSION, fi_allocinfo());

	CHECK(info->caps & FI_TAGGED);
	CHECK_EQ(info->mode, 0);
}

static void hints_without_attributes(void)
{
	struct fi_info hints = {.caps = FI_TAGGED};

	CHECK(answer(API_VERSION, &hints)->caps & FI_TAGGED);
}

static void an_answer_serves_as_hints(void)
{
	struct fi_info *first = answer(API_VERSION, NULL);

	CHECK_EQ(answer(API_VERSION, first)->caps, first->caps);
	first = answer(API_VERSION, usual_hints());
	check_satisfies(API_VERSION, first);
}

/* MPICH and Intel MPI begin with version 0.0. */
static void any_api_version(void)
{
	const uint32_t versions[] = {FI_VERSION(0, 0), FI_VERSION(1, 0), FI_VERSION(1, 5),
				     fi_version()};

	for (size_t i = 0; i < COUNT_OF(versions); i++)
		fi_freeinfo(answer(versions[i], NULL));
}

static void hints_of_open_mpi(void)
{
	struct fi_info *hints = usual_hints();

	hints->caps = FI_TAGGED | FI_DIRECTED_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM;
	hints->tx_attr->op_flags = hints->rx_attr->op_flags = FI_COMPLETION;
	hints->domain_attr->av_type = FI_AV_MAP;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	/* Without the top bit, Open MPI finds too little room for communicators. */
	CHECK(check_satisfies(FI_VERSION(1, 5), hints)->ep_attr->mem_tag_format >> 63);

	hints->caps |= FI_MSG;
	hints->domain_attr->mr_mode = FI_MR_ALLOCATED;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	CHECK(check_satisfies(API_VERSION, hints)->ep_attr->mem_tag_format >> 63);
}

static void hints_of_mpich(void)
{
	struct fi_info *hints = usual_hints();

	hints->caps = answer(FI_VERSION(0, 0), NULL)->caps;
	hints->tx_attr->op_flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
	hints->rx_attr->op_flags = FI_COMPLETION;
	hints->domain_attr->mr_mode = MPI_MR_MODE | FI_MR_ENDPOINT;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
	hints->ep_attr->mem_tag_format = 0x00c000007fffffff;

	struct fi_info *info = check_satisfies(API_VERSION, hints);
	CHECK(info->ep_attr->mem_tag_format >= hints->ep_attr->mem_tag_format);
}

/* Its table of providers keeps the protocol in an int, and gives it back as a hint. */
static void hints_of_mercury(void)
{
	int protocol = (int)answer(API_VERSION, NULL)->ep_attr->protocol;

	CHECK(protocol > UINT16_MAX);
	node_options.with_caps = FI_RMA | FI_MULTI_RECV;
	node_options.mr_mode = MPI_MR_MODE | FI_MR_LOCAL | FI_MR_ENDPOINT;
	node_options.address_format = FI_SOCKADDR_IN;
	node_options.threading = FI_THREAD_SAFE;
	node_options.av_type = FI_AV_MAP;
	node_options.op_flags = FI_INJECT_COMPLETE;

	struct fi_info *hints = usual_hints();
	hints->ep_attr->protocol = protocol;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->control_progress = hints->domain_attr->data_progress =
		FI_PROGRESS_MANUAL;
	hints->domain_attr->tclass = FI_TC_BULK_DATA;

	struct fi_info *info = check_satisfies(API_VERSION, hints);
	CHECK_EQ(info->ep_attr->protocol, protocol);
	CHECK_EQ(info->addr_format, FI_SOCKADDR_IN);
	CHECK_EQ(info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
}

/* From libfabric 2.0, small values name a format instead of marking bits. */
static void a_named_tag_format_is_not_a_mask(void)
{
	struct fi_info *hints = usual_hints();

	hints->ep_attr->mem_tag_format = 1;
	CHECK(answer(API_VERSION, hints)->ep_attr->mem_tag_format >> 63);
}

/* MPICH rejects an answer that is safer than it asked for. */
static void threading_is_echoed(void)
{
	const enum fi_threading models[] = {FI_THREAD_SAFE, FI_THREAD_FID, FI_THREAD_DOMAIN,
					    FI_THREAD_COMPLETION, FI_THREAD_ENDPOINT};

	for (size_t i = 0; i < COUNT_OF(models); i++) {
		node_options.threading = models[i];
		check_satisfies(API_VERSION, usual_hints());
	}
}

static void primary_caps_come_only_on_request(void)
{
	struct fi_info *hints = usual_hints();

	hints->caps = FI_TAGGED;
	CHECK_EQ(answer(API_VERSION, hints)->caps & (FI_MSG | FI_DIRECTED_RECV), 0);
	CHECK_EQ(answer(API_VERSION, hints)->caps & (FI_RMA | FI_ATOMIC), 0);
	hints->caps = FI_RMA;
	CHECK_EQ(answer(API_VERSION, hints)->caps & (FI_MSG | FI_TAGGED | FI_ATOMIC), 0);
	hints->caps = FI_MSG;
	CHECK_EQ(answer(API_VERSION, hints)->caps & (FI_TAGGED | FI_DIRECTED_RECV), 0);
}

static void unsupported_caps_are_refused(void)
{
	/* Bits 46 and 48 have other meanings in later versions. */
	const uint64_t caps[] = {FI_HMEM,	FI_TRIGGER, FI_MULTICAST, 1ULL << 46,
				 FI_COLLECTIVE, 1ULL << 48, FI_SHARED_AV};

	for (size_t i = 0; i < COUNT_OF(caps); i++)
		CHECK_REFUSED(caps, FI_MSG | FI_TAGGED | caps[i]);
	CHECK_REFUSED(tx_attr->caps, FI_MSG | FI_TRIGGER);
	CHECK_REFUSED(rx_attr->caps, FI_MSG | FI_HMEM);
}

static void each_type_has_an_entry(void)
{
	const struct fi_info *connected = answer(API_VERSION, NULL)->next;

	CHECK(connected && connected->next && !connected->next->next);
	CHECK_EQ(connected->ep_attr->type, FI_EP_MSG);
	CHECK_EQ(connected->caps & (FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV), FI_RMA | FI_ATOMIC);
	CHECK_EQ(connected->next->ep_attr->type, FI_EP_DGRAM);
	CHECK_EQ(connected->next->caps & (FI_MSG | FI_RMA | FI_ATOMIC), FI_MSG);
}

/* They would come ahead of braid itself, and MPI takes the first entry. */
static void utility_providers_do_not_stack_on_braid(void)
{
	static const char *const stacks[] = {"braid;ofi_rxm", "braid;ofi_rxd"};

	for (size_t i = 0; i < COUNT_OF(stacks); i++) {
		struct fi_info *hints = fi_allocinfo(), *found;

		hints->fabric_attr->prov_name = strdup(stacks[i]);
		CHECK_EQ(fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &found), -FI_ENODATA);
		fi_freeinfo(hints);
	}
}

/* The two types of socket, whose names newer headers lack. */
static void other_endpoint_types_are_refused(void)
{
	CHECK_REFUSED(ep_attr->type, FI_EP_RDM + 1);
	CHECK_REFUSED(ep_attr->type, FI_EP_RDM + 2);
}

static void demands_beyond_the_limits_are_refused(void)
{
	struct fi_info *limits = answer(API_VERSION, NULL);

	CHECK_REFUSED(tx_attr->inject_size, limits->tx_attr->inject_size + 1);
	CHECK_REFUSED(tx_attr->iov_limit, limits->tx_attr->iov_limit + 1);
	CHECK_REFUSED(rx_attr->iov_limit, limits->rx_attr->iov_limit + 1);
	CHECK_REFUSED(domain_attr->cq_data_size, limits->domain_attr->cq_data_size + 1);
	CHECK_REFUSED(ep_attr->tx_ctx_cnt, limits->domain_attr->max_ep_tx_ctx + 1);
	CHECK_REFUSED(ep_attr->rx_ctx_cnt, limits->domain_attr->max_ep_rx_ctx + 1);
	CHECK_REFUSED(ep_attr->protocol, FI_PROTO_IWARP);
	CHECK_REFUSED(addr_format, FI_ADDR_PSMX2);
}

static void other_names_are_refused(void)
{
	CHECK_REFUSED(domain_attr->name, strdup("elsewhere"));
	CHECK_REFUSED(fabric_attr->name, strdup("elsewhere"));
}

const struct tap_test hint_tests[] = {
	TAP_TEST(no_hints),
	TAP_TEST(every_answer_has_a_source_address),
	TAP_TEST(rma_events_leave_keys_to_the_application),
	TAP_TEST(empty_hints),
	TAP_TEST(hints_without_attributes),
	TAP_TEST(an_answer_serves_as_hints),
	TAP_TEST(any_api_version),
	TAP_TEST(hints_of_open_mpi),
	TAP_TEST(hints_of_mpich),
	TAP_TEST(hints_of_mercury),
	TAP_TEST(a_named_tag_format_is_not_a_mask),
	TAP_TEST(threading_is_echoed),
	TAP_TEST(primary_caps_come_only_on_request),
	TAP_TEST(unsupported_caps_are_refused),
	TAP_TEST(each_type_has_an_entry),
	TAP_TEST(utility_providers_do_not_stack_on_braid),
	TAP_TEST(other_endpoint_types_are_refused),
	TAP_TEST(demands_beyond_the_limits_are_refused),
	TAP_TEST(other_names_are_refused),
	{0},
};
