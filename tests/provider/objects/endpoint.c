/* An endpoint's name and states, and calls that must fail cleanly. */
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <string.h>

#include "tests/provider/support/operation.h"

static void no_name_before_enable(void)
{
	struct node *node = node_create();
	size_t size = sizeof(node->name);

	CHECK_EQ(fi_getname(&node->ep->fid, &node->name, &size), -FI_EOPBADSTATE);
	node_close(node);
}

static void getname_reports_the_size(void)
{
	struct node *node = node_open();
	struct buffer room = buffer_blank(1024);
	size_t size = 0;

	CHECK_EQ(fi_getname(&node->ep->fid, NULL, &size), -FI_ETOOSMALL);
	CHECK_EQ(size, NAME_SIZE);
	size = NAME_SIZE - 1;
	CHECK_EQ(fi_getname(&node->ep->fid, room.data, &size), -FI_ETOOSMALL);
	CHECK_EQ(size, NAME_SIZE);
	CHECK_EQ(room.data[NAME_SIZE - 1], BLANK_BYTE);
	size = room.size;
	CHECK_EQ(fi_getname(&node->ep->fid, room.data, &size), 0);
	CHECK_EQ(size, NAME_SIZE);
	CHECK(memcmp(room.data, &node->name, NAME_SIZE) == 0);
	CHECK_EQ(room.data[NAME_SIZE], BLANK_BYTE);
	node_close(node);
}

static void names_differ(void)
{
	struct node *first = node_open(), *second = node_open();

	CHECK(memcmp(&first->name, &second->name, NAME_SIZE) != 0);
	CHECK_EQ(first->name.bytes[0], second->name.bytes[0]);
	node_close(first);
	node_close(second);
}

static void enable_needs_a_queue(void)
{
	struct node *node = node_create();

	CHECK_EQ(fi_ep_bind(node->ep, &node->av->fid, 0), 0);
	CHECK_EQ(fi_enable(node->ep), -FI_ENOCQ);
	CHECK_EQ(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV), 0);
	node_enable(node);
	node_close(node);
}

static void a_side_without_a_queue_stays_closed(void)
{
	struct message message = {.size = SMALL_SIZE};

	for (int i = 0; i < 2; i++) {
		struct node *node = node_create();

		CHECK_EQ(fi_ep_bind(node->ep, &node->av->fid, 0), 0);
		CHECK_EQ(fi_ep_bind(node->ep, &node->cq->fid,
				    node == sender ? FI_TRANSMIT : FI_RECV),
			 0);
		node_enable(node);
		node_introduce(node);
	}
	CHECK_EQ(fi_trecv(sender->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, NULL), -FI_EOPBADSTATE);
	CHECK_EQ(fi_tinject(receiver->ep, "", 1, sender->address, 0), -FI_EOPBADSTATE);
	transfer(sender, message);
	close_all();
}

static void enable_needs_an_address_vector(void)
{
	struct node *node = node_create();

	CHECK_EQ(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV), 0);
	CHECK_EQ(fi_enable(node->ep), -FI_ENOAV);
	node_close(node);
}

static void no_transfer_before_enable(void)
{
	struct node *node = node_create();
	char byte = 0;

	CHECK_EQ(fi_tinject(node->ep, &byte, 1, 0, 0), -FI_EOPBADSTATE);
	CHECK_EQ(fi_send(node->ep, &byte, 1, NULL, 0, NULL), -FI_EOPBADSTATE);
	node_close(node);
}

static void objects_in_use_do_not_close(void)
{
	open_pair();
	CHECK_EQ(fi_close(&sender->cq->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&sender->av->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&sender->domain->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&sender->fabric->fid), -FI_EBUSY);
	settle(sender, receiver);
	close_all();
}

static void unknown_options_are_refused(void)
{
	struct node *node = node_open();
	size_t value = 0, size = sizeof(value);

	CHECK_EQ(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, 999, &value, &size), -FI_ENOPROTOOPT);
	CHECK_EQ(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, 999, &value, size), -FI_ENOPROTOOPT);
	node_close(node);
}

/* libfabric's inline calls jump through the provider's tables without looking. */
static void what_is_not_offered_fails_cleanly(void)
{
	struct node *node = node_join();
	struct fi_cntr_attr counter_attributes = {.wait_obj = FI_WAIT_MUTEX_COND};
	struct fi_cq_attr waiting = {.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_SET};
	struct fi_cq_tagged_entry entry;
	struct fid_cntr *counter;
	struct fid_cq *cq;
	struct fid_ep *context;
	struct fid_pep *passive;
	size_t count = 0;

	CHECK_EQ(fi_cntr_open(node->domain, &counter_attributes, &counter, NULL), -FI_ENOSYS);
	CHECK_EQ(fi_rx_context(node->ep, 0, NULL, &context, NULL), -FI_ENOSYS);
	CHECK_EQ(fi_passive_ep(node->fabric, node->info, &passive, NULL), -FI_ENOSYS);
	CHECK_EQ(fi_connect(node->ep, &node->name, NULL, 0), -FI_ENOSYS);
	CHECK(fi_cq_open(node->domain, &waiting, &cq, NULL) < 0);
	CHECK(fi_cq_sread(node->cq, &entry, 1, NULL, 0) < 0);
	CHECK(fi_inject_write(node->ep, &count, sizeof(count), 0, 0, 0) < 0);
	CHECK(fi_atomicvalid(node->ep, FI_FLOAT, FI_BOR, &count) < 0);
	node_close(node);
}

/* As Open MPI does between two sessions. */
static void everything_reopens(void)
{
	for (int round = 0; round < 3; round++) {
		open_pair();
		transfer(sender, (struct message){.size = LARGE_SIZE, .number = round});
		close_all();
	}
}

const struct tap_test endpoint_tests[] = {
	TAP_TEST(no_name_before_enable),
	TAP_TEST(getname_reports_the_size),
	TAP_TEST(names_differ),
	TAP_TEST(enable_needs_a_queue),
	TAP_TEST(a_side_without_a_queue_stays_closed),
	TAP_TEST(enable_needs_an_address_vector),
	TAP_TEST(no_transfer_before_enable),
	TAP_TEST(objects_in_use_do_not_close),
	TAP_TEST(unknown_options_are_refused),
	TAP_TEST(what_is_not_offered_fails_cleanly),
	TAP_TEST(everything_reopens),
	{0},
};
