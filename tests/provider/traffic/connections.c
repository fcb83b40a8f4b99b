/* FI_EP_MSG. The listener is on loopback; data takes the link under test. */
#include "tests/provider/support/connection.h"

#include <rdma/fi_atomic.h>
#include <string.h>

#include "tests/provider/support/area.h"

static void check_same_place(struct fid *named, struct fid_ep *other)
{
	struct name name = {0}, peer = {0};
	size_t name_size = sizeof(name), peer_size = sizeof(peer);

	CHECK_EQ(fi_getname(named, &name, &name_size), 0);
	CHECK_EQ(fi_getpeer(other, &peer, &peer_size), 0);
	CHECK(name_size == peer_size && !memcmp(&name, &peer, name_size));
}

static void connect_with_data(const char *host)
{
	char question[CM_DATA_MAX + 1];

	memset(question, 'q', sizeof(question));
	listen_at(host);
	client_start(question, sizeof(question));

	struct cm_event event = await_event(receiver, FI_CONNREQ);
	CHECK(event.size == CM_DATA_MAX && !memcmp(event.data, question, CM_DATA_MAX));
	receiver->ep = endpoint_for(event, NULL);

	struct operation *early = receive_start(receiver, (struct message){.size = LARGE_SIZE});
	CHECK(fi_inject(sender->ep, "", 1, 0) < 0);
	CHECK_EQ(fi_accept(receiver->ep, "yes", 4), 0);
	CHECK_EQ(fi_accept(receiver->ep, NULL, 0), -FI_EOPBADSTATE);
	event = await_event(sender, FI_CONNECTED);
	CHECK(event.size == 4 && !strcmp(event.data, "yes"));
	CHECK_EQ(await_event(receiver, FI_CONNECTED).size, 0);
	check_same_place(&listener->fid, sender->ep);
	check_same_place(&sender->ep->fid, receiver->ep);
	send_finish(send_start(sender, early->message));
	receive_finish(early);
	warm_up(sender, receiver);
	CHECK_EQ(fi_close(&listener->fid), 0);
	close_all();
}

static void connection_data_goes_both_ways(void)
{
	connect_with_data("127.0.0.1");
}

static void connections_take_ipv6_addresses(void)
{
	connect_with_data("::1");
}

static void a_connection_carries_messages_rma_and_atomics(void)
{
	struct message message = {.size = LARGE_SIZE, .data = 7};
	uint64_t one = 1, before = 0;

	ask_for_access();
	open_connected_pair();
	for (unsigned i = 0; i < 2 * SIZE_CLASSES; i++) {
		transfer(sender, (struct message){size_classes[i / 2], .is_untagged = i % 2});
		transfer(receiver, (struct message){size_classes[i / 2], .to = sender->address});
	}

	struct area area = area_open(receiver, LARGE_SIZE, ALL_RIGHTS);
	area_warm_up(&area, FI_REMOTE_WRITE);
	access_finish(write_start(sender, &area, 0, message, 0), FI_RMA | FI_WRITE);
	AWAIT(receiver->notice_count);
	CHECK_EQ(receiver->notice.data, message.data);
	message.data = 0;
	read_finish(read_start(sender, &area, 0, message, 0));

	struct operation *sum = receive_prepare(message, 0);
	uint64_t word = 41;
	struct area counter = area_over(receiver, &word, sizeof(word), ALL_RIGHTS);
	POST(fi_fetch_atomic(sender->ep, &one, 1, NULL, &before, NULL, 0, counter.base, counter.key,
			     FI_UINT64, FI_SUM, sum));
	access_finish(sum, FI_ATOMIC | FI_READ);
	CHECK(before == 41 && word == 42);
	area_close(&counter);
	area_close(&area);
	close_all();
	CHECK(!is_testing("rc") || closed_total("rc", "read_bytes") >= LARGE_SIZE);
}

static void a_rejection_carries_data(void)
{
	listen_at("127.0.0.1");
	client_start(NULL, 0);

	struct cm_event event = await_event(receiver, FI_CONNREQ);
	CHECK_EQ(fi_reject(listener, event.info->handle, "full", 5), 0);
	fi_freeinfo(event.info);
	event = await_error(sender, FI_ECONNREFUSED);
	CHECK(event.object == &sender->ep->fid && event.size == 5 && !strcmp(event.data, "full"));
	CHECK(fi_inject(sender->ep, "", 1, 0) < 0);
}

static void closing_instead_of_accepting_refuses(void)
{
	listen_at("127.0.0.1");
	client_start(NULL, 0);
	CHECK_EQ(fi_close(&endpoint_for(await_event(receiver, FI_CONNREQ), NULL)->fid), 0);
	await_error(sender, FI_ECONNREFUSED);

	struct node *unanswered = client_start(NULL, 0);
	fi_freeinfo(await_event(receiver, FI_CONNREQ).info);
	CHECK_EQ(fi_close(&listener->fid), 0);
	await_error(unanswered, FI_ECONNREFUSED);
	await_error(client_start(NULL, 0), FI_ECONNREFUSED);
}

static void a_listener_refuses_another_auth_key(void)
{
	struct fi_eq_cm_entry entry;
	uint32_t type;

	node_options.auth_key = "ours";
	listen_at("127.0.0.1");
	receiver->ep = connect_client(NULL);
	node_options.auth_key = "theirs";
	await_error(client_start(NULL, 0), FI_ECONNREFUSED);
	CHECK_EQ(fi_eq_read(receiver->eq, &type, &entry, sizeof(entry), 0), -FI_EAGAIN);
	transfer(sender, (struct message){.size = SMALL_SIZE});
}

static void shutdown_delivers_what_was_sent_and_cancels_receives(void)
{
	open_connected_pair();

	struct operation *unmatched = receive_start(sender, (struct message){.tag = 1});
	struct operation *last = send_start(sender, (struct message){.size = MEDIUM_SIZE});
	struct message message = last->message;
	CHECK_EQ(fi_shutdown(sender->ep, 0), 0);
	send_finish(last);
	failure_finish(unmatched, FI_ECANCELED);
	CHECK(await_event(receiver, FI_SHUTDOWN).object == &receiver->ep->fid);
	receive_finish(receive_start(receiver, message));
	close_all();
}

static void closing_shuts_the_other_end_down(void)
{
	open_connected_pair();
	transfer(sender, (struct message){.size = SMALL_SIZE});
	node_close(sender);
	await_event(receiver, FI_SHUTDOWN);
	close_all();
}

static void connections_of_one_domain_stay_apart(void)
{
	struct message message = {.size = MEDIUM_SIZE};

	listen_at("127.0.0.1");

	struct fid_ep *first = connect_client(NULL), *second = connect_client(NULL);
	receiver->ep = first;

	struct operation *idle = receive_start(receiver, message);
	receiver->ep = second;
	warm_up(&nodes[2], receiver);
	transfer(&nodes[2], message);
	CHECK(!idle->is_complete);
	send_finish(send_start(sender, message));
	receive_finish(idle);
	CHECK_EQ(fi_close(&first->fid), 0);
	await_event(sender, FI_SHUTDOWN);
	transfer(&nodes[2], message);
	CHECK_EQ(fi_close(&listener->fid), 0);
	close_all();
}

const struct tap_test connection_tests[] = {
	TAP_TEST(connection_data_goes_both_ways),
	TAP_TEST(connections_take_ipv6_addresses),
	TAP_TEST(a_connection_carries_messages_rma_and_atomics),
	TAP_TEST(a_rejection_carries_data),
	TAP_TEST(closing_instead_of_accepting_refuses),
	TAP_TEST(a_listener_refuses_another_auth_key),
	TAP_TEST(shutdown_delivers_what_was_sent_and_cancels_receives),
	TAP_TEST(closing_shuts_the_other_end_down),
	TAP_TEST(connections_of_one_domain_stay_apart),
	{0},
};
