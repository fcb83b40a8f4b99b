/* FI_SOURCE: a completion names the peer as the address vector does at the time. */
#include "tests/provider/support/area.h"

static fi_addr_t next_source(void)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t source = 12345;

	CHECK_EQ(read_some(receiver->cq, &entry, 1, &source), 1);
	return source;
}

static fi_addr_t source_of_message(struct node *from, size_t size)
{
	struct operation *receive = receive_start(receiver, (struct message){.size = size});

	send_finish(send_start(from, receive->message));
	fi_addr_t source = next_source();

	check_bytes(receive, size);
	return source;
}

static void completions_name_their_source(void)
{
	node_options.with_caps = FI_SOURCE;
	open_access_pair();
	struct node *third = node_join();
	struct area area = area_open(receiver, 1, ALL_RIGHTS);

	receiver->keeps_completions = true;
	for (size_t i = 0; i < SIZE_CLASSES; i++) {
		CHECK_EQ(source_of_message(sender, size_classes[i]), sender->address);
		CHECK_EQ(source_of_message(third, size_classes[i]), third->address);
	}
	access_finish(write_start(third, &area, 0, (struct message){1, .data = 1}, 0),
		      FI_RMA | FI_WRITE);
	CHECK_EQ(next_source(), third->address);
	area_close(&area);
	close_all();
}

static void the_source_follows_inserts_and_removals(void)
{
	node_options.with_caps = FI_SOURCE;
	node_open();
	node_open();
	warm_up_towards(sender, node_insert(sender, &receiver->name), receiver);
	receiver->keeps_completions = true;
	CHECK_EQ(source_of_message(sender, 1), FI_ADDR_NOTAVAIL);
	fi_addr_t first = node_insert(receiver, &sender->name),
		  second = node_insert(receiver, &sender->name);

	CHECK_EQ(source_of_message(sender, 1), first);
	CHECK_EQ(fi_av_remove(receiver->av, &first, 1, 0), 0);
	CHECK_EQ(source_of_message(sender, 1), second);
	CHECK_EQ(fi_av_remove(receiver->av, &second, 1, 0), 0);
	CHECK_EQ(source_of_message(sender, 1), FI_ADDR_NOTAVAIL);
	close_all();
}

const struct tap_test source_tests[] = {
	TAP_TEST(completions_name_their_source),
	TAP_TEST(the_source_follows_inserts_and_removals),
	{0},
};
