/* Peers named by host and port. The ports are on loopback; data takes the link under test. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/provider/support/operation.h"

#define LOOPBACK "127.0.0.1"
/* From docs/wire.md. */
#define QUERY_SIZE 512
#define QUERY_HEAD_SIZE 24
#define SIGNATURE_SIZE 8

static char port[8];

/* Until it is closed, the socket keeps the port from everyone else. */
static int reserve_port(void)
{
	struct sockaddr_in6 address = {.sin6_family = AF_INET6};
	socklen_t size = sizeof(address);
	int file = socket(AF_INET6, SOCK_DGRAM, 0);

	CHECK_EQ(bind(file, (struct sockaddr *)&address, size), 0);
	CHECK_EQ(getsockname(file, (struct sockaddr *)&address, &size), 0);
	snprintf(port, sizeof(port), "%u", ntohs(address.sin6_port));
	return file;
}

static struct node *open_at(const char *host, const char *service, uint64_t flags)
{
	node_options.host = host;
	node_options.port = service;
	node_options.lookup_flags = flags;
	return node_open();
}

static fi_addr_t insert_by_port(struct node *node, const char *host)
{
	fi_addr_t address;

	CHECK_EQ(fi_av_insertsvc(node->av, host, port, &address, 0, NULL), 1);
	return address;
}

static void pass(struct node *from, fi_addr_t target, struct node *to, fi_addr_t source)
{
	struct message message = {MEDIUM_SIZE, .to = target};
	struct operation *receive = receive_prepare(message, message.size);

	receive_post(to, receive, source, 0, 0);
	send_finish(send_start(from, message));
	receive_finish(receive);
}

/* The server's name comes from fi_getinfo, and the client's from fi_getname. */
static void check_address_format(uint32_t format, const char *host, uint32_t answered)
{
	struct name found = {0};
	size_t size = sizeof(found);
	fi_addr_t server;

	close(reserve_port());
	node_options.address_format = format;
	open_at(host, port, FI_SOURCE);
	open_at(host, port, 0);
	CHECK_EQ(sender->info->addr_format, answered);
	CHECK_EQ(fi_av_insert(sender->av, sender->info->dest_addr, 1, &server, 0, NULL), 1);
	pass(sender, server, receiver, FI_ADDR_UNSPEC);
	fi_addr_t client = node_insert(receiver, &sender->name);

	pass(receiver, client, sender, server);
	pass(sender, server, receiver, client);
	warm_up_towards(sender, server, receiver);
	CHECK_EQ(fi_av_lookup(sender->av, server, &found, &size), 0);
	CHECK_EQ(size, sender->info->dest_addrlen);
	CHECK(!memcmp(&found, sender->info->dest_addr, size));
	CHECK(!memcmp(&found, &receiver->name, size));
	close_all();
	forget_closed();
}

static void each_address_format(void)
{
	check_address_format(FI_FORMAT_UNSPEC, LOOPBACK, FI_SOCKADDR_IN);
	check_address_format(FI_ADDR_STR, "::1", FI_ADDR_STR);
	/* A format does not depend on the link, and endpoints open slowly in the lab. */
	if (is_emulated())
		return;
	check_address_format(FI_SOCKADDR_IN, LOOPBACK, FI_SOCKADDR_IN);
	check_address_format(FI_SOCKADDR_IN6, "::1", FI_SOCKADDR_IN6);
	check_address_format(FI_SOCKADDR, LOOPBACK, FI_SOCKADDR_IN);
	check_address_format(FI_SOCKADDR, "::1", FI_SOCKADDR_IN6);
	check_address_format(FI_ADDR_STR, LOOPBACK, FI_ADDR_STR);
}

/* Only the server has named a port, so the two have different formats. */
static void either_kind_of_name_inserts_anywhere(void)
{
	close(reserve_port());
	open_at(LOOPBACK, port, FI_SOURCE);
	open_at(NULL, NULL, 0);
	CHECK(sender->info->addr_format != receiver->info->addr_format);

	fi_addr_t server = node_insert(sender, &receiver->name);
	fi_addr_t client = node_insert(receiver, &sender->name);
	pass(sender, server, receiver, client);
	pass(receiver, client, sender, server);
	warm_up_towards(sender, server, receiver);
	close_all();
}

static void a_client_may_start_before_its_server(void)
{
	int reservation = reserve_port();
	struct node *client = node_open();
	struct message message = {SMALL_SIZE, .to = insert_by_port(client, LOOPBACK)};
	struct operation *send = send_with(client, message, FI_DELIVERY_COMPLETE);

	poll_for(0.2);
	close(reservation);
	poll_for(0.1);
	CHECK(!send->is_complete);
	struct node *server = open_at(LOOPBACK, port, FI_SOURCE);

	receive_finish(receive_start(server, message));
	send_finish(send);
	warm_up_towards(client, message.to, server);
	close_all();
}

/* The two names are used before either side can know that they are one peer. */
static void one_peer_under_two_names(void)
{
	struct operation *sends[2], *receives[2];

	close(reserve_port());
	open_at(LOOPBACK, port, FI_SOURCE);
	open_at(NULL, NULL, 0);
	fi_addr_t names[] = {node_insert(sender, &receiver->name),
			     insert_by_port(sender, LOOPBACK)};
	fi_addr_t back = node_insert(receiver, &sender->name);

	for (unsigned i = 0; i < 2; i++) {
		receives[i] =
			receive_prepare((struct message){SMALL_SIZE, i, .to = back}, SMALL_SIZE);
		receive_post(sender, receives[i], names[!i], 0, 0);
		sends[i] = send_start(sender, (struct message){MEDIUM_SIZE, i, i, .to = names[i]});
	}
	for (unsigned i = 0; i < 2; i++) {
		receive_finish(receive_start(receiver, sends[i]->message));
		send_finish(sends[i]);
	}
	for (unsigned i = 0; i < 2; i++) {
		send_finish(send_start(receiver, receives[i]->message));
		receive_finish(receives[i]);
	}
	warm_up_towards(sender, names[1], receiver);
	close_all();
}

static void a_port_leads_to_its_newest_owner(void)
{
	close(reserve_port());
	struct node *old = open_at(LOOPBACK, port, FI_SOURCE), *client = open_at(NULL, NULL, 0);
	fi_addr_t address = insert_by_port(client, LOOPBACK);

	pass(client, address, old, FI_ADDR_UNSPEC);
	node_close(old);
	CHECK_EQ(fi_av_remove(client->av, &address, 1, 0), 0);
	struct node *new = open_at(LOOPBACK, port, FI_SOURCE);

	address = insert_by_port(client, LOOPBACK);
	pass(client, address, new, FI_ADDR_UNSPEC);
	warm_up_towards(client, address, new);
	close_all();
}

static void a_port_in_use_is_an_error(void)
{
	int reservation = reserve_port();

	node_options =
		(struct node_options){.host = LOOPBACK, .port = port, .lookup_flags = FI_SOURCE};
	struct node *node = node_create();

	CHECK_EQ(fi_ep_bind(node->ep, &node->av->fid, 0), 0);
	CHECK_EQ(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | FI_RECV), 0);
	capture_begin();
	int error = fi_enable(node->ep);

	CHECK_CONTAINS(capture_end(), port);
	CHECK_EQ(error, -FI_EADDRINUSE);
	close(reservation);
	node_enable(node);
	node_close(node);
}

static void check_is_refused(const char *auth_key)
{
	node_options.auth_key = auth_key;
	node_options.domain_auth_key = NULL;

	struct node *client = open_at(NULL, NULL, 0);
	struct operation *send =
		send_start(client, (struct message){8, .to = insert_by_port(client, LOOPBACK)});
	await(send);
	CHECK_CONTAINS(send->error_text, "auth_key");
	failure_finish(send, FI_EHOSTUNREACH);
	node_close(client);
}

static void a_port_with_an_auth_key_admits_only_its_holders(void)
{
	close(reserve_port());
	node_options.domain_auth_key = "sesame";
	open_at(LOOPBACK, port, FI_SOURCE);
	node_options.domain_auth_key = "overridden";
	node_options.auth_key = "sesame";
	open_at(NULL, NULL, 0);

	fi_addr_t server = insert_by_port(sender, LOOPBACK);
	pass(sender, server, receiver, FI_ADDR_UNSPEC);
	check_is_refused("Sesame");
	check_is_refused(NULL);
	warm_up_towards(sender, server, receiver);
	close_all();
	CHECK(closed_total("door", "dropped") >= 2);
}

/* Echoes the query's head, and adds an address and the signature of a port with no key. */
static void answer_unsigned(int file, uint8_t version, const struct name *name)
{
	uint8_t packet[QUERY_SIZE];
	struct sockaddr_in6 caller;
	socklen_t size = sizeof(caller);
	size_t answer_size = QUERY_HEAD_SIZE + sizeof(*name) + SIGNATURE_SIZE;

	AWAIT(recvfrom(file, packet, sizeof(packet), MSG_DONTWAIT, (struct sockaddr *)&caller,
		       &size) == sizeof(packet));
	packet[0] = version;
	packet[1] = true;
	memcpy(packet + QUERY_HEAD_SIZE, name, sizeof(*name));
	memset(packet + QUERY_HEAD_SIZE + sizeof(*name), 0, SIGNATURE_SIZE);
	CHECK_EQ(sendto(file, packet, answer_size, 0, (struct sockaddr *)&caller, size),
		 answer_size);
}

/* The address in the answer is good, so a client that believed it would deliver its message. */
static void check_unsigned_answer_is_refused(uint8_t version, const char *reason)
{
	int mock = reserve_port();
	struct node *client = node_open();
	struct operation *send =
		send_start(client, (struct message){8, .to = insert_by_port(client, LOOPBACK)});

	answer_unsigned(mock, version, &receiver->name);
	await_outcome(send, FI_EHOSTUNREACH);
	CHECK_CONTAINS(send->error_text, reason);
	operation_free(send);
	node_close(client);
	close(mock);
}

static void an_auth_key_is_not_shown_to_a_port_without_one(void)
{
	char versions[80];

	node_options.auth_key = "sesame";
	node_open();

	unsigned version = receiver->info->ep_attr->protocol_version;
	snprintf(versions, sizeof(versions), "wire version %u, and this process version %u",
		 version + 1, version);
	check_unsigned_answer_is_refused(version + 1, versions);
	check_unsigned_answer_is_refused(version, "auth_key");
	close(reserve_port());
	node_options.auth_key = NULL;
	struct node *keyless = open_at(LOOPBACK, port, FI_SOURCE);

	check_is_refused("sesame");
	node_close(keyless);
	node_close(receiver);
	CHECK_EQ(closed_total(link_under_test, "messages"), 0);
}

static void an_address_is_no_use_without_the_auth_key(void)
{
	setenv("FI_BRAID_TIMEOUT", "1", true);
	node_options.auth_key = "sesame";
	node_join();
	node_options.auth_key = "barley";
	node_join();

	struct operation *receive = receive_start(receiver, (struct message){.size = 8});
	failure_finish(send_with(sender, (struct message){.size = 8}, FI_DELIVERY_COMPLETE),
		       FI_EHOSTUNREACH);
	CHECK(!receive->is_complete);
	node_close(sender);
	node_close(receiver);
}

/* Of zeroes, of ones, and with a query's first byte. */
static void junk_at_a_port_is_counted_and_gets_no_larger_answer(void)
{
	struct sockaddr_in port_address = {.sin_family = AF_INET,
					   .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	int file = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	const size_t sizes[] = {0, 1, 23, 24, 100, 511, 512, 513, 1400};
	char junk[1400], answer[2000];

	close(reserve_port());
	node_options.auth_key = "sesame";
	open_at(LOOPBACK, port, FI_SOURCE);
	port_address.sin_port = htons(atoi(port));
	CHECK_EQ(connect(file, (struct sockaddr *)&port_address, sizeof(port_address)), 0);
	for (size_t i = 0; i < 3 * COUNT_OF(sizes); i++) {
		size_t size = sizes[i / 3];

		memset(junk, i % 3 == 1 ? 0xff : 0, sizeof(junk));
		if (i % 3 == 2)
			junk[0] = (char)receiver->info->ep_attr->protocol_version;
		CHECK_EQ(send(file, junk, size, 0), size);
		poll_for(0.02);
		CHECK(recv(file, answer, sizeof(answer), 0) < (ssize_t)(size < 40 ? size : 40));
	}
	poll_for(0.2);
	node_close(receiver);
	CHECK_EQ(closed_total("door", "dropped"), 3 * COUNT_OF(sizes));
	close(file);
}

const struct tap_test bootstrap_port_tests[] = {
	TAP_TEST(a_port_with_an_auth_key_admits_only_its_holders),
	TAP_TEST(an_auth_key_is_not_shown_to_a_port_without_one),
	TAP_TEST(an_address_is_no_use_without_the_auth_key),
	TAP_TEST(junk_at_a_port_is_counted_and_gets_no_larger_answer),
	TAP_TEST(each_address_format),
	TAP_TEST(either_kind_of_name_inserts_anywhere),
	TAP_TEST(a_client_may_start_before_its_server),
	TAP_TEST(one_peer_under_two_names),
	TAP_TEST(a_port_leads_to_its_newest_owner),
	TAP_TEST(a_port_in_use_is_an_error),
	{0},
};
