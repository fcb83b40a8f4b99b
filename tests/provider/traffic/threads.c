/* Several threads in the provider at once. */
#include <rdma/fi_atomic.h>
#include <unistd.h>

#include "tests/provider/support/area.h"
#include "tests/provider/support/threads.h"

/* Each thread polls both queues, and so completes the others' operations too. */
static void *use_both_nodes(void *argument)
{
	unsigned thread = (uintptr_t)argument;

	for (unsigned round = 0; round < thread_rounds(); round++) {
		struct node *from = &nodes[(thread + round) % 2], *to = &nodes[!from->address];

		/* The address vector grows under the other threads' sends. */
		node_insert(from, &to->name);
		transfer(from, numbered(thread, round, to->address));
	}
	return NULL;
}

static void threads_share_endpoints(void)
{
	node_options.threading = FI_THREAD_SAFE;
	open_pair();
	run_threads(use_both_nodes, THREADS);
	close_all();
}

static void *use_own_node(void *argument)
{
	unsigned thread = (uintptr_t)argument;
	struct node *node = &nodes[thread];

	for (unsigned round = 0; round < thread_rounds(); round++) {
		struct operation *send = send_start(node, numbered(thread, round, !thread));
		struct operation *receive = receive_start(node, numbered(!thread, round, thread));

		await_on(node, send);
		await_on(node, receive);
		send_finish(send);
		receive_finish(receive);
	}
	return NULL;
}

/* FI_THREAD_DOMAIN lets a provider skip locks, but not on what its domains share. */
static void each_thread_has_a_domain(void)
{
	open_pair();
	run_threads(use_own_node, 2);
	close_all();
}

static struct area tally;

static void *access_shared_target(void *argument)
{
	unsigned thread = (uintptr_t)argument;
	const uint64_t one = 1;

	for (unsigned round = 0; round < thread_rounds() / 10; round++) {
		struct message message = numbered(thread, round * 5, receiver->address);
		struct operation *sum = receive_prepare(message, 0);
		struct area own = area_open(receiver, message.size, ALL_RIGHTS);

		access_finish(write_start(sender, &own, 0, message, 0), FI_RMA | FI_WRITE);
		read_finish(read_start(sender, &own, 0, message, 0));
		area_close(&own);
		POST(fi_atomic(sender->ep, &one, 1, NULL, tally.owner, tally.base, tally.key,
			       FI_UINT64, FI_SUM, sum));
		access_finish(sum, FI_ATOMIC | FI_WRITE);
	}
	return NULL;
}

static void threads_register_and_access(void)
{
	uint64_t total = 0;

	node_options.threading = FI_THREAD_SAFE;
	open_access_pair();
	tally = area_over(receiver, &total, sizeof(total), ALL_RIGHTS);
	run_threads(access_shared_target, THREADS);
	area_close(&tally);
	CHECK_EQ(total, THREADS * (thread_rounds() / 10));
	close_all();
}

/* The receiver's application comes and goes, so its lock passes to the progress thread and back. */
static void the_progress_thread_takes_turns_with_the_application(void)
{
	open_access_pair();
	struct area area = area_open(receiver, LARGE_SIZE, ALL_RIGHTS);

	for (unsigned round = 0; round < 12; round++) {
		struct message message = {size_classes[round % SIZE_CLASSES], .number = round};
		struct operation *receive = receive_start(receiver, message);
		struct operation *send = send_with(sender, message, FI_DELIVERY_COMPLETE);
		struct operation *write = write_start(sender, &area, 0, message, 0);

		if (round % 2)
			await_on(sender, write);
		else
			usleep(25000);
		access_finish(write, FI_RMA | FI_WRITE);
		read_finish(read_start(sender, &area, 0, message, 0));
		send_finish(send);
		receive_finish(receive);
	}
	area_close(&area);
	close_all();
}

/* A runtime may wait on one endpoint's queue while a peer needs another endpoint. */
static void endpoints_share_a_domain(void)
{
	struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_TAGGED};
	struct message message = {.size = LARGE_SIZE};

	open_pair();
	struct node second = *receiver;

	CHECK_EQ(fi_cq_open(second.domain, &attributes, &second.cq, NULL), 0);
	CHECK_EQ(fi_endpoint(second.domain, second.info, &second.ep, NULL), 0);
	message.to = node_insert(sender, &node_start(&second)->name);
	struct operation *receive = receive_start(&second, message);

	send_finish(send_start(sender, message));
	transfer(sender, (struct message){.size = SMALL_SIZE});
	CHECK(!receive->is_complete);
	await_on(&second, receive);
	receive_finish(receive);
	node_close_endpoint(&second);
	CHECK_EQ(fi_close(&second.cq->fid), 0);
	transfer(sender, (struct message){.size = LARGE_SIZE});
	close_all();
}

const struct tap_test thread_tests[] = {
	TAP_TEST(threads_share_endpoints),
	TAP_TEST(each_thread_has_a_domain),
	TAP_TEST(threads_register_and_access),
	TAP_TEST(the_progress_thread_takes_turns_with_the_application),
	TAP_TEST(endpoints_share_a_domain),
	{0},
};
