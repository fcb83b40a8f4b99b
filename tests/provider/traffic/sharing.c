/* Shared contexts: a buffer posted once takes a message from any endpoint that is bound. */
#include "tests/provider/support/connection.h"

static struct fid_ep *shared;

static struct operation *post_shared(struct message message)
{
	struct operation *receive = receive_prepare(message, message.size);

	POST(fi_recv(shared, receive->buffer.data, message.size, NULL, FI_ADDR_UNSPEC, receive));
	return receive;
}

/* Each size arrives once after its receive and once before. */
static void check_sender(struct node *from, fi_addr_t to, fi_addr_t source)
{
	for (unsigned i = 0; i < 2 * SIZE_CLASSES; i++) {
		struct message message = {size_classes[i / 2], i, .is_untagged = true, .to = to};
		struct operation *receive = i % 2 ? post_shared(message) : NULL;
		struct operation *send = send_start(from, message);

		receiver->last_source = FI_ADDR_NOTAVAIL;
		if (!receive)
			poll_for(0.02);
		receive_finish(receive ? receive : post_shared(message));
		send_finish(send);
		CHECK_EQ(receiver->last_source, source);
	}
}

static void one_receive_queue_serves_all_connections(void)
{
	struct message message = {.size = SMALL_SIZE, .is_untagged = true};

	node_options.with_caps = FI_SOURCE;
	node_options.shares_contexts = true;
	listen_at("127.0.0.1");
	node_options.shares_contexts = false;
	CHECK_EQ(fi_srx_context(receiver->domain, NULL, &shared, NULL), 0);

	struct operation *early = post_shared(message);
	struct fid_ep *first = connect_client(shared);
	receiver->ep = connect_client(shared);
	CHECK_EQ(fi_close(&shared->fid), -FI_EBUSY);
	send_finish(send_start(sender, message));
	receive_finish(early);
	check_sender(sender, 0, (uintptr_t)first);
	check_sender(&nodes[2], 0, (uintptr_t)receiver->ep);

	struct operation *outlasting = post_shared(message);
	CHECK_EQ(fi_close(&first->fid), 0);
	send_finish(send_start(&nodes[2], message));
	receive_finish(outlasting);

	struct operation *cancelled = post_shared(message);
	CHECK_EQ(fi_cancel(&shared->fid, cancelled), 0);
	failure_finish(cancelled, FI_ECANCELED);
	node_close_endpoint(receiver);
	CHECK_EQ(fi_close(&shared->fid), 0);
	CHECK_EQ(fi_close(&listener->fid), 0);
	node_close_rest(receiver);
	close_all();
}

static struct fid_ep *open_member(struct fid_stx *transmit, struct name *name)
{
	CHECK_EQ(fi_endpoint(receiver->domain, receiver->info, &receiver->ep, NULL), 0);
	CHECK_EQ(fi_ep_bind(receiver->ep, &shared->fid, 0), 0);
	CHECK_EQ(fi_ep_bind(receiver->ep, &transmit->fid, 0), 0);
	*name = node_start(receiver)->name;
	return receiver->ep;
}

static void unconnected_endpoints_share_both_contexts(void)
{
	struct fid_stx *transmit;
	struct name names[2];

	node_options.with_caps = FI_SOURCE;
	node_options.shares_contexts = true;
	node_prepare();
	CHECK_EQ(fi_srx_context(receiver->domain, NULL, &shared, NULL), 0);
	CHECK_EQ(fi_stx_context(receiver->domain, NULL, &transmit, NULL), 0);

	struct fid_ep *first = open_member(transmit, &names[0]);
	open_member(transmit, &names[1]);
	CHECK(fi_recv(first, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL) < 0);
	node_options.shares_contexts = false;
	for (int i = 0; i < 2; i++) {
		struct node *client = node_open();
		fi_addr_t source = node_insert(receiver, &client->name);
		struct operation *answer = receive_start(client, (struct message){8, .to = source});

		check_sender(client, node_insert(client, &names[i]), source);
		send_finish(send_start(receiver, answer->message));
		receive_finish(answer);
		warm_up_towards(receiver, source, client);
	}
	CHECK_EQ(fi_close(&first->fid), 0);
	node_close_endpoint(receiver);
	CHECK_EQ(fi_close(&transmit->fid), 0);
	CHECK_EQ(fi_close(&shared->fid), 0);
	node_close_rest(receiver);
	close_all();
}

const struct tap_test sharing_tests[] = {
	TAP_TEST(one_receive_queue_serves_all_connections),
	TAP_TEST(unconnected_endpoints_share_both_contexts),
	{0},
};
