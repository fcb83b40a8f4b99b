/* FI_EP_DGRAM, which has only the links ud and udp. Neither loses anything within one host. */
#include <arpa/inet.h>
#include <stdio.h>

#include "tests/provider/support/operation.h"

static void open_datagram_pair(void)
{
	node_options.type = FI_EP_DGRAM;
	node_join();
	node_join();
}

static void a_datagram_is_at_most_one_packet(void)
{
	open_datagram_pair();

	size_t most = sender->info->ep_attr->max_msg_size;
	struct operation *oversized = send_prepare((struct message){.size = most + 1});
	CHECK(most >= 900 && most < 64 * KIB);
	CHECK_EQ(fi_send(sender->ep, oversized->buffer.data, most + 1, NULL, 0, oversized),
		 -FI_EMSGSIZE);
	CHECK_EQ(fi_inject(sender->ep, oversized->buffer.data, most + 1, 0), -FI_EMSGSIZE);
	for (size_t size = 0; size <= most; size += most / 2) {
		transfer(sender, (struct message){size, .is_untagged = true, .data = size});
		transfer(receiver, (struct message){size, .tag = 5, .to = sender->address});
	}
	transfer(sender, (struct message){most, .to = sender->address});
	close_all();
	CHECK_EQ(closed_total(link_under_test, "resends"), 0);
}

static void the_verbs_address_format_is_served(void)
{
	node_options.address_format = FI_ADDR_IB_UD;
	node_options.with_caps = FI_SOURCE;
	open_datagram_pair();
	CHECK_EQ(sender->info->addr_format, FI_ADDR_IB_UD);
	transfer(sender, (struct message){.size = SMALL_SIZE});
	CHECK_EQ(receiver->last_source, sender->address);
	close_all();
}

static void datagrams_go_by_host_and_port(void)
{
	struct message message = {.size = SMALL_SIZE, .is_untagged = true};
	char port[8];

	node_options.type = FI_EP_DGRAM;
	node_options.host = "127.0.0.1";
	node_options.port = "0";
	node_options.lookup_flags = FI_SOURCE;
	node_open();
	node_open();
	snprintf(port, sizeof(port), "%u",
		 ntohs(((struct sockaddr_in *)&receiver->name)->sin_port));
	CHECK_EQ(fi_av_insertsvc(sender->av, "localhost", port, &message.to, 0, NULL), 1);
	transfer(sender, message);
	close_all();
}

static void a_short_receive_truncates_a_datagram(void)
{
	struct message message = {.size = SMALL_SIZE};

	open_datagram_pair();

	struct operation *receive = receive_prepare(message, 10);
	receive_post(receiver, receive, FI_ADDR_UNSPEC, 0, 0);
	send_finish(send_start(sender, message));
	await_outcome(receive, FI_ETRUNC);
	check_bytes(receive, 10);
	close_all();
}

const struct tap_test datagram_tests[] = {
	TAP_TEST(a_datagram_is_at_most_one_packet),
	TAP_TEST(the_verbs_address_format_is_served),
	TAP_TEST(datagrams_go_by_host_and_port),
	TAP_TEST(a_short_receive_truncates_a_datagram),
	{0},
};
