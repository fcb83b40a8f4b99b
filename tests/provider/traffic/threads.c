/* Several threads in the provider at once. */
#include <pthread.h>

#include "tests/provider/support/operation.h"

#define THREADS 4

static unsigned rounds(void)
{
	return is_emulated() ? 60 : 1500;
}

static struct message numbered(unsigned thread, unsigned round, fi_addr_t to)
{
	size_t size = round % 10 ? SMALL_SIZE + round : size_classes[round % SIZE_CLASSES];

	return (struct message){size, round * THREADS + thread, thread, .to = to};
}

static void run_threads(void *(*run)(void *), uintptr_t count)
{
	pthread_t threads[THREADS];

	for (uintptr_t i = 0; i < count; i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, run, (void *)i), 0);
	for (uintptr_t i = 0; i < count; i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

/* Each thread polls both queues, and so completes the others' operations too. */
static void *use_both_nodes(void *argument)
{
	unsigned thread = (uintptr_t)argument;

	for (unsigned round = 0; round < rounds(); round++) {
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

	for (unsigned round = 0; round < rounds(); round++) {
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

const struct tap_test thread_tests[] = {
	TAP_TEST(threads_share_endpoints),
	TAP_TEST(each_thread_has_a_domain),
	{0},
};
