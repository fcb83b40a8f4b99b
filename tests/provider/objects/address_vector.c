/* Inserting, finding and removing addresses. No test sends to an address that it made up. */
#include <stdlib.h>
#include <string.h>

#include "tests/provider/support/operation.h"

static void check_lookup(struct node *node, fi_addr_t address, const struct name *name)
{
	struct name found;
	size_t size = sizeof(found);

	CHECK_EQ(fi_av_lookup(node->av, address, &found, &size), 0);
	CHECK_EQ(size, NAME_SIZE);
	CHECK(memcmp(&found, name, NAME_SIZE) == 0);
}

static void check_reaches(struct node *from, fi_addr_t address, struct node *to)
{
	struct message message = {.size = SMALL_SIZE, .to = address};
	struct operation *receive = receive_start(to, message);

	send_finish(send_start(from, message));
	receive_finish(receive);
}

/* In one call, with the node's own name among them, and aligned to nothing. */
static void insert_together(enum fi_av_type type)
{
	uint8_t names[1 + 3 * NAME_SIZE];
	fi_addr_t addresses[3];

	node_options.av_type = type;
	for (size_t i = 0; i < 3; i++)
		memcpy(names + 1 + i * NAME_SIZE, &node_open()->name, NAME_SIZE);
	CHECK_EQ(fi_av_insert(sender->av, names + 1, 3, addresses, 0, NULL), 3);
	for (size_t i = 0; i < 3; i++) {
		CHECK(type != FI_AV_TABLE || addresses[i] == i);
		check_lookup(sender, addresses[i], &nodes[i].name);
		check_reaches(sender, addresses[i], &nodes[i]);
	}
	/* Open MPI removes them before it closes. */
	CHECK_EQ(fi_av_remove(sender->av, addresses, 3, 0), 0);
	close_all();
}

static void table_of_addresses(void)
{
	insert_together(FI_AV_TABLE);
}

static void map_of_addresses(void)
{
	insert_together(FI_AV_MAP);
}

static void an_unspecified_type_is_chosen(void)
{
	struct node *node = node_open();
	struct fi_av_attr attributes = {.type = FI_AV_UNSPEC};
	struct fid_av *av;

	CHECK_EQ(fi_av_open(node->domain, &attributes, &av, NULL), 0);
	CHECK(attributes.type == FI_AV_MAP || attributes.type == FI_AV_TABLE);
	CHECK_EQ(fi_close(&av->fid), 0);
	node_close(node);
}

static void the_lowest_free_entry_is_used_first(void)
{
	struct node *node = node_open();
	bool is_free[200] = {0};
	unsigned seed = 1;

	for (fi_addr_t i = 0; i < COUNT_OF(is_free); i++)
		CHECK_EQ(node_insert(node, &node->name), i);
	for (int step = 0; step < 5000; step++) {
		fi_addr_t chosen = rand_r(&seed) % COUNT_OF(is_free), lowest = 0;

		if (!is_free[chosen]) {
			CHECK_EQ(fi_av_remove(node->av, &chosen, 1, 0), 0);
			is_free[chosen] = true;
			continue;
		}
		while (!is_free[lowest])
			lowest++;
		CHECK_EQ(node_insert(node, &node->name), lowest);
		is_free[lowest] = false;
	}
	node_close(node);
}

static void a_table_needs_no_output(void)
{
	node_open();
	node_open();
	CHECK_EQ(fi_av_insert(sender->av, &receiver->name, 1, NULL, 0, NULL), 1);
	check_reaches(sender, 0, receiver);
	close_all();
}

static void insert_before_the_endpoint_is_enabled(void)
{
	node_open();
	node_create();
	fi_addr_t address = node_insert(sender, &receiver->name);
	CHECK_EQ(fi_ep_bind(sender->ep, &sender->av->fid, 0), 0);
	CHECK_EQ(fi_ep_bind(sender->ep, &sender->cq->fid, FI_TRANSMIT | FI_RECV), 0);
	node_enable(sender);
	check_reaches(sender, address, receiver);
	close_all();
}

static void the_vector_grows(void)
{
	open_pair();
	settle(sender, receiver);
	fi_addr_t last = FI_ADDR_NOTAVAIL;
	for (int i = 0; i < 10000; i++)
		last = node_insert(sender, &receiver->name);
	check_lookup(sender, last, &receiver->name);
	check_reaches(sender, last, receiver);
	check_reaches(sender, receiver->address, receiver);
	close_all();
}

static void lookup_into_a_short_buffer(void)
{
	struct node *node = node_join();
	struct buffer room = buffer_blank(NAME_SIZE);
	size_t size = 10;

	CHECK_EQ(fi_av_lookup(node->av, 0, room.data, &size), 0);
	CHECK_EQ(size, NAME_SIZE);
	CHECK(memcmp(room.data, &node->name, 10) == 0);
	CHECK_EQ(room.data[10], BLANK_BYTE);
	node_close(node);
}

static void check_unknown(struct node *node, fi_addr_t address)
{
	struct name name;
	size_t size = sizeof(name);

	CHECK(fi_av_lookup(node->av, address, &name, &size) < 0);
	CHECK(fi_av_remove(node->av, &address, 1, 0) < 0);
	CHECK_EQ(fi_tinject(node->ep, "", 1, address, 0), -FI_EINVAL);
}

static void addresses_never_given_are_refused(void)
{
	struct node *node = node_join();

	check_unknown(node, 1);
	check_unknown(node, (fi_addr_t)1 << 32);
	check_unknown(node, FI_ADDR_NOTAVAIL);
	CHECK_EQ(fi_trecv(node->ep, NULL, 0, NULL, 1, 0, 0, NULL), -FI_EINVAL);
	node_close(node);
}

static void remove_and_insert_again(void)
{
	open_pair();
	settle(sender, receiver);
	CHECK_EQ(fi_av_remove(sender->av, &receiver->address, 1, 0), 0);
	check_unknown(sender, receiver->address);
	check_lookup(sender, sender->address, &sender->name);
	check_reaches(sender, node_insert(sender, &receiver->name), receiver);
	close_all();
}

static void bad_names_fail_alone(void)
{
	node_open();
	node_open();
	struct name names[] = {receiver->name, {{0}}, receiver->name, {{0}}};
	fi_addr_t addresses[COUNT_OF(names)] = {0};
	int errors[COUNT_OF(names)] = {0, 0, 1, 0};

	names[0].bytes[0]++;
	memset(&names[3], 0xff, NAME_SIZE);
	capture_begin();
	int inserted =
		fi_av_insert(sender->av, names, COUNT_OF(names), addresses, FI_SYNC_ERR, errors);
	CHECK_CONTAINS(capture_end(), "version");
	CHECK_EQ(inserted, 1);
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		CHECK_EQ(addresses[i] == FI_ADDR_NOTAVAIL, i != 2);
		CHECK_EQ(errors[i] != 0, i != 2);
	}
	check_reaches(sender, addresses[2], receiver);
	close_all();
}

/* MPICH would read its peers' addresses from the mapping of a named one. */
static void a_named_vector_is_refused(void)
{
	struct node *node = node_open();
	struct fi_av_attr attributes = {.type = FI_AV_TABLE, .name = "shared", .flags = FI_READ};
	struct fid_av *av;

	CHECK(fi_av_open(node->domain, &attributes, &av, NULL) < 0);
	attributes.flags = 0;
	CHECK(fi_av_open(node->domain, &attributes, &av, NULL) < 0);
	node_close(node);
}

static void ranks_need_a_launcher(void)
{
	struct node *node = node_open();
	fi_addr_t address = 0;

	capture_begin();
	int inserted = fi_av_insertsvc(node->av, "rank0", "0", &address, 0, NULL);
	CHECK_CONTAINS(capture_end(), "PMIx");
	CHECK_EQ(inserted, 0);
	CHECK_EQ(address, FI_ADDR_NOTAVAIL);
	node_close(node);
}

static void names_can_be_printed(void)
{
	struct node *node = node_open();
	char whole[512], cut[8];
	size_t whole_size = sizeof(whole), cut_size = sizeof(cut);

	CHECK(fi_av_straddr(node->av, &node->name, whole, &whole_size) == whole);
	CHECK_EQ(whole_size, strlen(whole) + 1);
	CHECK(fi_av_straddr(node->av, &node->name, cut, &cut_size) == cut);
	CHECK_EQ(cut_size, whole_size);
	CHECK_EQ(strnlen(cut, sizeof(cut)), sizeof(cut) - 1);
	node_close(node);
}

const struct tap_test address_vector_tests[] = {
	TAP_TEST(table_of_addresses),
	TAP_TEST(map_of_addresses),
	TAP_TEST(an_unspecified_type_is_chosen),
	TAP_TEST(the_lowest_free_entry_is_used_first),
	TAP_TEST(a_table_needs_no_output),
	TAP_TEST(insert_before_the_endpoint_is_enabled),
	TAP_TEST(the_vector_grows),
	TAP_TEST(lookup_into_a_short_buffer),
	TAP_TEST(addresses_never_given_are_refused),
	TAP_TEST(remove_and_insert_again),
	TAP_TEST(bad_names_fail_alone),
	TAP_TEST(a_named_vector_is_refused),
	TAP_TEST(ranks_need_a_launcher),
	TAP_TEST(names_can_be_printed),
	{0},
};
