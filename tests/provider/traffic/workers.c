/* Several endpoints in one domain, each with a queue, and so a worker, of its own. */
#include <rdma/fi_atomic.h>
#include <unistd.h>

#include "tests/provider/support/area.h"
#include "tests/provider/support/threads.h"

#define CROWD 40

/* They are in the receiver's domain. The sender has them in its table after the two nodes. */
static struct node members[CROWD];

static struct fid_cq *open_queue(void)
{
	struct fid_cq *cq;

	CHECK_EQ(fi_cq_open(receiver->domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED},
			    &cq, NULL),
		 0);
	return cq;
}

static void open_members(unsigned count, bool have_own_queues)
{
	for (struct node *member = members; member < members + count; member++) {
		*member = *receiver;
		if (have_own_queues)
			member->cq = open_queue();
		CHECK_EQ(fi_endpoint(member->domain, member->info, &member->ep, NULL), 0);
		member->address = node_insert(sender, &node_start(member)->name);
		CHECK_EQ(node_insert(receiver, &member->name), member->address);
	}
}

static void close_members(unsigned count)
{
	for (struct node *member = members; member < members + count; member++) {
		node_close_endpoint(member);
		if (member->cq != receiver->cq)
			CHECK_EQ(fi_close(&member->cq->fid), 0);
	}
	close_all();
}

/* It polls no queue but its own. */
static void *pass_round_the_ring(void *argument)
{
	unsigned thread = (uintptr_t)argument;
	struct node *own = &members[thread];

	for (unsigned round = 0; round < thread_rounds() / 2; round++) {
		struct operation *send = send_start(
			own, numbered(thread, round, members[(thread + 1) % THREADS].address));
		struct operation *receive =
			receive_start(own, numbered((thread + THREADS - 1) % THREADS, round, 0));

		await_on(own, send);
		await_on(own, receive);
		send_finish(send);
		receive_finish(receive);
	}
	return NULL;
}

static void give_each_thread_an_endpoint(enum fi_threading threading)
{
	node_options.threading = threading;
	open_pair();
	open_members(THREADS, true);
	run_threads(pass_round_the_ring, THREADS);
	close_members(THREADS);
}

static void threads_have_an_endpoint_each(void)
{
	give_each_thread_an_endpoint(FI_THREAD_COMPLETION);
}

/* That model forbids it, but Chapel does it. */
static void threads_have_an_endpoint_each_under_thread_domain(void)
{
	give_each_thread_an_endpoint(FI_THREAD_DOMAIN);
}

/* An endpoint that is bound to two queues joins their workers, while threads are inside both. */
static void *join_queues_or_pass(void *argument)
{
	struct fid_ep *bridge;

	if ((uintptr_t)argument < THREADS)
		return pass_round_the_ring(argument);
	for (unsigned i = 1; i < THREADS; i++) {
		CHECK_EQ(fi_endpoint(receiver->domain, receiver->info, &bridge, NULL), 0);
		CHECK_EQ(fi_ep_bind(bridge, &members[i].cq->fid, FI_TRANSMIT), 0);
		usleep(2000);
		CHECK_EQ(fi_ep_bind(bridge, &members[i - 1].cq->fid, FI_RECV), 0);
		CHECK_EQ(fi_close(&bridge->fid), 0);
	}
	return NULL;
}

static void workers_merge_while_they_are_in_use(void)
{
	node_options.threading = FI_THREAD_SAFE;
	open_pair();
	open_members(THREADS, true);
	run_threads(join_queues_or_pass, THREADS + 1);
	close_members(THREADS);
}

static struct area tally;

/* Each thread's endpoint serves the next one's sums, so that all change the element at once. */
static void *add_to_tally(void *argument)
{
	unsigned thread = (uintptr_t)argument;
	const long double one = 1;

	for (unsigned round = 0; round < thread_rounds() / 3; round++) {
		struct operation *sum = receive_prepare((struct message){0}, 0);

		CHECK_EQ(fi_atomic(members[thread].ep, &one, 1, NULL,
				   members[(thread + 1) % THREADS].address, tally.base, tally.key,
				   FI_LONG_DOUBLE, FI_SUM, sum),
			 0);
		await_on(&members[thread], sum);
		access_finish(sum, FI_ATOMIC | FI_WRITE);
	}
	return NULL;
}

static void add_from_every_worker(bool is_counted)
{
	const unsigned total = THREADS * (thread_rounds() / 3);
	struct fid_cntr *counter;
	long double sum = 0;

	node_options.threading = FI_THREAD_SAFE;
	open_access_pair();
	open_members(THREADS, true);
	tally = area_over(receiver, &sum, sizeof(sum), ALL_RIGHTS);
	CHECK_EQ(fi_cntr_open(receiver->domain, &(struct fi_cntr_attr){0}, &counter, NULL), 0);
	if (is_counted)
		CHECK_EQ(fi_mr_bind(tally.mr, &counter->fid, FI_REMOTE_WRITE), 0);
	run_threads(add_to_tally, THREADS);
	area_close(&tally);
	CHECK(sum == total);
	CHECK_EQ(fi_cntr_read(counter), is_counted ? total : 0);
	CHECK_EQ(fi_close(&counter->fid), 0);
	close_members(THREADS);
}

static void wide_atomics_are_atomic_across_workers(void)
{
	add_from_every_worker(false);
}

static void a_region_counts_the_writes_of_every_worker(void)
{
	add_from_every_worker(true);
}

/* A poll serves only some of so many. */
static void each_of_a_crowd_on_one_queue_is_served(void)
{
	open_pair();
	open_members(is_emulated() ? CROWD / 2 : CROWD, false);
	for (struct node *member = members; member < members + CROWD && member->ep; member++) {
		struct message message = {size_classes[member->address % SIZE_CLASSES],
					  .to = member->address};
		struct operation *receive = receive_start(member, message);

		send_finish(send_start(sender, message));
		receive_finish(receive);
		message.to = sender->address;
		transfer(member, message);
	}
	close_members(is_emulated() ? CROWD / 2 : CROWD);
}

/* The copy is made in steps, and a later message does not wait for its end. */
static void a_small_message_passes_a_long_copy(void)
{
	struct message large = {.size = is_emulated() ? 4 * MIB : 64 * MIB, .tag = 1};

	node_options.threading = FI_THREAD_SAFE;
	open_pair();

	struct operation *send = send_start(sender, large);
	settle(sender, receiver);

	struct operation *receive = receive_start(receiver, large);
	transfer(sender, (struct message){.size = SMALL_SIZE});
	CHECK(!receive->is_complete);
	receive_finish(receive);
	send_finish(send);
	close_all();
}

const struct tap_test worker_tests[] = {
	TAP_TEST(threads_have_an_endpoint_each),
	TAP_TEST(threads_have_an_endpoint_each_under_thread_domain),
	TAP_TEST(workers_merge_while_they_are_in_use),
	TAP_TEST(wide_atomics_are_atomic_across_workers),
	TAP_TEST(a_region_counts_the_writes_of_every_worker),
	TAP_TEST(each_of_a_crowd_on_one_queue_is_served),
	TAP_TEST(a_small_message_passes_a_long_copy),
	{0},
};
