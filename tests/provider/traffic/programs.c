/* What Sandia OpenSHMEM and Chapel do that MPI does not, some of it against libfabric's rules. */
#include <rdma/fi_atomic.h>

#include "tests/provider/support/area.h"
#include "tests/provider/support/threads.h"

/* libfabric 2 deprecates calls that programs still make. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static struct fid_cntr *open_counter(struct node *node)
{
	struct fid_cntr *counter;

	CHECK_EQ(fi_cntr_open(node->domain, &(struct fi_cntr_attr){0}, &counter, NULL), 0);
	return counter;
}

static void close_counted(struct node *node, struct fid_cntr *counter)
{
	CHECK_EQ(fi_close(&counter->fid), -FI_EBUSY);
	node_close_endpoint(node);
	CHECK_EQ(fi_close(&counter->fid), 0);
	node_close_rest(node);
	close_all();
}

static void openshmem_binds_to_an_enabled_endpoint(void)
{
	struct message message = {.size = MEDIUM_SIZE};
	struct fid_stx *transmit;

	open_access_pair();
	struct area area = area_open(receiver, MEDIUM_SIZE, ALL_RIGHTS);
	struct fid_cntr *counter = open_counter(sender);

	area_warm_up(&area, FI_REMOTE_WRITE);
	CHECK_EQ(fi_stx_context(sender->domain, NULL, &transmit, NULL), 0);
	CHECK_EQ(fi_ep_bind(sender->ep, &transmit->fid, 0), 0);
	CHECK_EQ(fi_ep_bind(sender->ep, &counter->fid, FI_WRITE), 0);
	CHECK_EQ(fi_ep_bind(sender->ep, &counter->fid, FI_READ), 0);
	CHECK_EQ(fi_enable(sender->ep), 0);
	access_finish(write_start(sender, &area, 0, message, 0), FI_RMA | FI_WRITE);
	CHECK_EQ(fi_close(&transmit->fid), 0);
	read_finish(read_start(sender, &area, 0, message, 0));
	CHECK_EQ(fi_cntr_read(counter), 2);
	area_close(&area);
	close_counted(sender, counter);
}

/* Its shmem_quiet waits only for the counter, on an endpoint that names no level of completion. */
static void a_counted_write_has_landed(void)
{
	const uint64_t one = 1;
	uint64_t words[2] = {0};

	open_access_pair();
	struct area area = area_over(receiver, words, sizeof(words), ALL_RIGHTS);
	struct fid_cntr *counter = open_counter(sender);

	CHECK_EQ(fi_ep_bind(sender->ep, &counter->fid, FI_WRITE), 0);
	for (uint64_t round = 1; round <= 20; round++) {
		POST(fi_inject_write(sender->ep, &round, sizeof(round), area.owner, area.base,
				     area.key));
		POST(fi_inject_atomic(sender->ep, &one, 1, area.owner, area.base + sizeof(*words),
				      area.key, FI_UINT64, FI_SUM));
		AWAIT(fi_cntr_read(counter) == 2 * round);
		CHECK(words[0] == round && words[1] == round);
	}
	area_close(&area);
	close_counted(sender, counter);
}

static void other_late_bindings_are_refused(void)
{
	open_access_pair();
	struct fid_cntr *counter = open_counter(receiver);

	CHECK_EQ(fi_ep_bind(receiver->ep, &counter->fid, FI_REMOTE_READ), -FI_EOPBADSTATE);
	CHECK_EQ(fi_ep_bind(receiver->ep, &counter->fid, FI_WRITE | FI_REMOTE_WRITE),
		 -FI_EOPBADSTATE);
	CHECK_EQ(fi_ep_bind(receiver->ep, &receiver->cq->fid, FI_RECV), -FI_EOPBADSTATE);
	CHECK_EQ(fi_ep_bind(receiver->ep, &receiver->av->fid, 0), -FI_EOPBADSTATE);
	CHECK_EQ(fi_close(&counter->fid), 0);
	settle(sender, receiver);
	close_all();
}

static struct fid_cntr *late_counter;
static atomic_uint transfer_count;

static void *bind_or_transfer(void *argument)
{
	if (argument) {
		AWAIT(transfer_count >= thread_rounds() / 10);
		CHECK_EQ(fi_ep_bind(receiver->ep, &late_counter->fid, FI_RECV), 0);
		return NULL;
	}
	for (; transfer_count < thread_rounds() / 2; transfer_count++)
		transfer(sender, numbered(0, transfer_count, receiver->address));
	return NULL;
}

static void a_counter_is_bound_amid_traffic(void)
{
	node_options.threading = FI_THREAD_SAFE;
	open_pair();
	late_counter = open_counter(receiver);
	run_threads(bind_or_transfer, 2);

	uint64_t count = fi_cntr_read(late_counter);
	CHECK(count <= transfer_count - thread_rounds() / 10);
	transfer(sender, (struct message){.size = SMALL_SIZE});
	CHECK_EQ(fi_cntr_read(late_counter), count + 1);
	close_counted(receiver, late_counter);
}

/* It drops the set unclosed when it finds that there are no wait sets. */
static void chapel_forgets_its_poll_set(void)
{
	struct fid_poll *set;
	struct fid_wait *wait_set;

	open_pair();
	CHECK_EQ(fi_poll_open(receiver->domain, &(struct fi_poll_attr){0}, &set), 0);
	CHECK_EQ(fi_wait_open(receiver->fabric, &(struct fi_wait_attr){0}, &wait_set), -FI_ENOSYS);
	settle(sender, receiver);
	close_all();
	CHECK_EQ(fi_close(&set->fid), 0);
}

/* With no fixed heap it needs an answer with no mode, and then registers every address. */
static void chapel_registers_all_memory(void)
{
	struct message message = {.size = LARGE_SIZE};

	ask_for_access();
	node_options.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	open_pair();
	CHECK_EQ(receiver->info->domain_attr->mr_mode, 0);

	struct area area = area_over(receiver, NULL, SIZE_MAX, FI_RECV | ALL_RIGHTS);
	area.buffer = buffer_blank(message.size);
	area.base = (uintptr_t)area.buffer.data;
	access_finish(write_start(sender, &area, 0, message, 0), FI_RMA | FI_WRITE);
	read_finish(read_start(sender, &area, 0, message, 0));
	area_check(&area, 0, message);
	area_close(&area);
	close_all();
}

static struct node contexts[THREADS];

static void *send_by_own_context(void *argument)
{
	unsigned thread = (uintptr_t)argument;

	for (unsigned round = 0; round < thread_rounds() / 10 || is_warming_up(round); round++) {
		struct message message = numbered(thread, round, receiver->address);
		struct operation *receive = receive_start(receiver, message);
		struct operation *send = send_with(&contexts[thread], message, FI_FENCE);

		await_on(&contexts[thread], send);
		send_finish(send);
		receive_finish(receive);
	}
	return NULL;
}

/* Its threads send from a scalable endpoint that no peer has the address of, and never enable it.
 */
static void chapel_sends_from_unnamed_contexts(void)
{
	struct fid_ep *scalable;

	node_options.threading = FI_THREAD_SAFE;
	node_options.with_caps = FI_FENCE;
	node_join();
	node_options.threading = FI_THREAD_DOMAIN;
	node_join();
	sender->info->ep_attr->tx_ctx_cnt = THREADS;
	CHECK_EQ(fi_scalable_ep(sender->domain, sender->info, &scalable, NULL), 0);
	CHECK_EQ(fi_scalable_ep_bind(scalable, &sender->av->fid, 0), 0);
	for (int i = 0; i < THREADS; i++) {
		struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_TAGGED};
		struct node *own = &contexts[i];

		*own = *sender;
		CHECK_EQ(fi_tx_context(scalable, i, NULL, &own->ep, NULL), 0);
		CHECK_EQ(fi_cq_open(own->domain, &attributes, &own->cq, NULL), 0);
		CHECK_EQ(fi_ep_bind(own->ep, &own->cq->fid, FI_TRANSMIT | FI_RECV), 0);
		CHECK_EQ(fi_enable(own->ep), 0);
	}
	run_threads(send_by_own_context, THREADS);
	for (int i = 0; i < THREADS; i++) {
		CHECK_EQ(fi_close(&contexts[i].ep->fid), 0);
		CHECK_EQ(fi_close(&contexts[i].cq->fid), 0);
	}
	CHECK_EQ(fi_close(&sender->ep->fid), 0);
	sender->ep = scalable;
	close_all();
}

const struct tap_test program_tests[] = {
	TAP_TEST(openshmem_binds_to_an_enabled_endpoint),
	TAP_TEST(a_counted_write_has_landed),
	TAP_TEST(other_late_bindings_are_refused),
	TAP_TEST(a_counter_is_bound_amid_traffic),
	TAP_TEST(chapel_forgets_its_poll_set),
	TAP_TEST(chapel_registers_all_memory),
	TAP_TEST(chapel_sends_from_unnamed_contexts),
	{0},
};
