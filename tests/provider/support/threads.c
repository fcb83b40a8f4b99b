#include "tests/provider/support/threads.h"

#include <pthread.h>

unsigned thread_rounds(void)
{
	return is_emulated() ? 60 : 1500;
}

struct message numbered(unsigned thread, unsigned round, fi_addr_t to)
{
	size_t size = round % 10 ? SMALL_SIZE + round : size_classes[round % SIZE_CLASSES];

	return (struct message){size, round * THREADS + thread, thread, .to = to};
}

void run_threads(void *(*run)(void *), uintptr_t count)
{
	pthread_t threads[2 * THREADS];

	for (uintptr_t i = 0; i < count; i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, run, (void *)i), 0);
	for (uintptr_t i = 0; i < count; i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
}
