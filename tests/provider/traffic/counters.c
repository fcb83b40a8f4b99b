/* Counters, and the poll sets that watch them and queues. */
#include <rdma/fi_atomic.h>

#include "tests/provider/support/area.h"

/* libfabric 2 deprecates calls that programs still make. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define WAIT_MS (HANG_LIMIT_S * 1000)

enum {
	SENT,
	RECEIVED,
	READ,
	WRITTEN,
	REMOTELY_READ,
	REMOTELY_WRITTEN,
	KINDS
};

static struct fid_cntr *counters[2][KINDS];

static struct fid_cntr *open_counter(struct node *node, void *context)
{
	struct fi_cntr_attr attributes = {.wait_obj = FI_WAIT_UNSPEC};
	struct fid_cntr *counter;

	CHECK_EQ(fi_cntr_open(node->domain, &attributes, &counter, context), 0);
	return counter;
}

static void open_counted_pair(void)
{
	const uint64_t flags[KINDS] = {FI_SEND,	 FI_RECV,	 FI_READ,
				       FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE};

	ask_for_access();
	node_options.with_caps |= FI_RMA_EVENT;
	for (int i = 0; i < 2; i++) {
		struct node *node = node_create();

		for (int kind = 0; kind < KINDS; kind++) {
			counters[i][kind] = open_counter(node, &counters[i][kind]);
			CHECK_EQ(fi_ep_bind(node->ep, &counters[i][kind]->fid, flags[kind]), 0);
		}
		node_introduce(node_start(node));
	}
	warm_up(sender, receiver);
	for (int i = 0; i < 2 * KINDS; i++)
		CHECK_EQ(fi_cntr_set(counters[i % 2][i / 2], 0), 0);
}

/* A counter is busy until its endpoint has closed. */
static void close_counted_pair(void)
{
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(fi_close(&counters[i][SENT]->fid), -FI_EBUSY);
		node_close_endpoint(&nodes[i]);
		for (int kind = 0; kind < KINDS; kind++)
			CHECK_EQ(fi_close(&counters[i][kind]->fid), 0);
		node_close_rest(&nodes[i]);
	}
	close_all();
}

static void check_counts(const struct node *node, const uint64_t expected[KINDS])
{
	for (int kind = 0; kind < KINDS; kind++) {
		struct fid_cntr *counter = counters[node->address][kind];

		CHECK_EQ(fi_cntr_wait(counter, expected[kind], WAIT_MS), 0);
		CHECK_EQ(fi_cntr_read(counter), expected[kind]);
		CHECK_EQ(fi_cntr_readerr(counter), 0);
	}
}

static void each_kind_of_operation_is_counted(void)
{
	struct operation *fetch = receive_prepare((struct message){0}, 1);

	open_counted_pair();
	struct area area = area_open(receiver, LARGE_SIZE, ALL_RIGHTS);

	for (size_t i = 0; i < SIZE_CLASSES; i++) {
		struct message message = {.size = size_classes[i]};

		transfer(sender, message);
		access_finish(write_start(sender, &area, 0, message, 0), FI_RMA | FI_WRITE);
		read_finish(read_start(sender, &area, 0, message, 0));
	}
	POST(fi_tinject(sender->ep, "", 1, 0, 0));
	POST(fi_inject_write(sender->ep, "", 1, 0, area.base, area.key));
	POST(fi_inject_atomic(sender->ep, "", 1, 0, area.base, area.key, FI_UINT8, FI_SUM));
	POST(fi_fetch_atomic(sender->ep, NULL, 1, NULL, fetch->buffer.data, NULL, 0, area.base,
			     area.key, FI_UINT8, FI_ATOMIC_READ, fetch));
	access_finish(fetch, FI_ATOMIC | FI_READ);
	check_counts(sender, (uint64_t[KINDS]){[SENT] = 4, [READ] = 4, [WRITTEN] = 5});
	check_counts(
		receiver,
		(uint64_t[KINDS]){[RECEIVED] = 3, [REMOTELY_READ] = 4, [REMOTELY_WRITTEN] = 5});
	area_close(&area);
	close_counted_pair();
}

/* As MPICH does: successes go only to the counter, and failures to the queue as well. */
static void counters_stand_in_for_selective_completions(void)
{
	struct operation *write = send_prepare((struct message){.size = MEDIUM_SIZE});
	struct operation *bad = send_prepare((struct message){.size = 1});

	node_options.bind_flags = FI_SELECTIVE_COMPLETION;
	open_counted_pair();
	struct area area = area_open(receiver, MEDIUM_SIZE, ALL_RIGHTS);
	struct fid_cntr *written = counters[sender->address][WRITTEN];

	POST(fi_write(sender->ep, write->buffer.data, MEDIUM_SIZE, NULL, 0, area.base, area.key,
		      write));
	CHECK_EQ(fi_cntr_wait(written, 1, WAIT_MS), 0);
	area_check(&area, 0, write->message);
	POST(fi_write(sender->ep, bad->buffer.data, 1, NULL, 0, area.base, area.key + 1, bad));
	CHECK_EQ(fi_cntr_wait(written, 2, WAIT_MS), -FI_EAVAIL);
	CHECK(fi_cntr_read(written) == 1 && fi_cntr_readerr(written) == 1);
	failure_finish(bad, FI_ENOKEY);
	CHECK(!write->is_complete);
	CHECK_EQ(fi_cntr_read(counters[receiver->address][REMOTELY_WRITTEN]), 1);

	CHECK_EQ(fi_cntr_add(written, 4), 0);
	CHECK_EQ(fi_cntr_adderr(written, 2), 0);
	CHECK(fi_cntr_read(written) == 5 && fi_cntr_readerr(written) == 3);
	CHECK_EQ(fi_cntr_seterr(written, 0), 0);
	CHECK_EQ(fi_cntr_wait(written, 6, 1), -FI_ETIMEDOUT);
	area_close(&area);
	close_counted_pair();
}

/* Binding must take back RDMA keys, or later writes would pass unseen. */
static void a_region_counts_its_writes(void)
{
	struct message message = {.size = SMALL_SIZE};

	node_options.with_caps = FI_RMA_EVENT;
	open_access_pair();
	struct area area = area_open(receiver, SMALL_SIZE, ALL_RIGHTS);
	struct fid_cntr *counter = open_counter(receiver, NULL);

	area_warm_up(&area, FI_REMOTE_WRITE);
	CHECK_EQ(fi_mr_bind(area.mr, &counter->fid, FI_REMOTE_WRITE), 0);
	for (int i = 0; i < 3; i++)
		access_finish(write_start(sender, &area, 0, message, 0), FI_RMA | FI_WRITE);
	read_finish(read_start(sender, &area, 0, message, 0));
	CHECK_EQ(fi_cntr_read(counter), 3);
	area_close(&area);
	CHECK_EQ(fi_close(&counter->fid), 0);
	close_all();
}

static void a_poll_set_lists_what_has_news(void)
{
	struct message message = {.size = SMALL_SIZE};
	struct fid_poll *set;
	void *contexts[4];
	int count;

	open_counted_pair();
	struct fid_cntr **received = &counters[receiver->address][RECEIVED];

	fi_cntr_read(*received);
	receiver->cq->fid.context = receiver;
	CHECK_EQ(fi_poll_open(receiver->domain, &(struct fi_poll_attr){0}, &set), 0);
	CHECK_EQ(fi_poll_add(set, &receiver->cq->fid, 0), 0);
	CHECK_EQ(fi_poll_add(set, &(*received)->fid, 0), 0);
	CHECK_EQ(fi_poll_add(set, &sender->cq->fid, 0), -FI_EINVAL);
	CHECK_EQ(fi_poll(set, contexts, 4), 0);

	receiver->keeps_completions = true;
	struct operation *receive = receive_start(receiver, message);

	send_finish(send_start(sender, message));
	AWAIT((count = fi_poll(set, contexts, 4)) != 0);
	CHECK(count == 2 && contexts[0] == receiver && contexts[1] == received);
	CHECK(fi_poll(set, contexts, 4) == 1 && contexts[0] == receiver);
	CHECK_EQ(fi_poll_del(set, &receiver->cq->fid, 0), 0);
	CHECK_EQ(fi_poll(set, contexts, 4), 0);
	receiver->keeps_completions = false;
	receive_finish(receive);
	CHECK_EQ(fi_close(&set->fid), 0);
	close_counted_pair();
}

const struct tap_test counter_tests[] = {
	TAP_TEST(each_kind_of_operation_is_counted),
	TAP_TEST(counters_stand_in_for_selective_completions),
	TAP_TEST(a_region_counts_its_writes),
	TAP_TEST(a_poll_set_lists_what_has_news),
	{0},
};
