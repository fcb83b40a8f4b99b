/*
 * Memory and time at scale, against the real kernel: a million addresses, and a node's worth of
 * rings.
 */
#include <err.h>
#include <malloc.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "mpi-tests/support/buffer.h"
#include "mpi-tests/support/endpoint.h"

#define ADDRESS_COUNT 1000000
#define ADDRESS_SIZE 56
/* Where an address has its random id. */
#define ID_OFFSET 2
#define NODE_SIZE 128
#define LARGEST_EAGER 32768
#define MUST(call) ((call) < 0 ? errx(1, "%s failed", #call) : (void)0)

static double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static size_t heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

static void get_name(const struct endpoint *endpoint, char name[ADDRESS_SIZE])
{
	MUST(fi_getname(&endpoint->ep->fid, name, &(size_t){ADDRESS_SIZE}));
}

static void insert_addresses(uint64_t caps, size_t batch)
{
	char(*names)[ADDRESS_SIZE] = allocate(ADDRESS_COUNT, ADDRESS_SIZE);
	struct endpoint endpoint;

	endpoint_open_with(&endpoint, caps);
	get_name(&endpoint, names[0]);
	for (uint64_t i = 1; i < ADDRESS_COUNT; i++) {
		memcpy(names[i], names[0], ADDRESS_SIZE);
		pattern_fill((uint8_t *)names[i] + ID_OFFSET, sizeof(uint64_t),
			     pattern_seed(0, 0, i));
	}

	size_t heap = heap_bytes();
	double started = seconds_now();
	for (size_t i = 0; i < ADDRESS_COUNT; i += batch)
		if (fi_av_insert(endpoint.av, names[i], batch, NULL, 0, NULL) != (int)batch)
			errx(1, "an address was refused");
	printf("%d addresses, %zu at a time%s: %.3f s, %zu bytes each\n", ADDRESS_COUNT, batch,
	       caps ? ", with FI_SOURCE" : "", seconds_now() - started,
	       (heap_bytes() - heap) / ADDRESS_COUNT);
	endpoint_close(&endpoint);
	free(names);
}

static long shared_kib(void)
{
	FILE *file = fopen("/proc/meminfo", "re");
	char line[100];
	long kib = 0;

	while (file && fgets(line, sizeof(line), file))
		if (!strncmp(line, "Shmem:", strlen("Shmem:")))
			kib = atol(line + strlen("Shmem:"));
	if (file)
		fclose(file);
	return kib;
}

/* All of one sender's messages are under way at once, which touches the most memory. */
static void send_to_all(struct endpoint *endpoints, int from, size_t size, int count)
{
	static struct operation sends[NODE_SIZE], receive;
	static char bytes[LARGEST_EAGER];

	for (int i = 0; i < count; i++) {
		for (int to = 0; to < NODE_SIZE; to++)
			endpoint_send(&endpoints[from], &sends[to], bytes, size, to, 0);
		for (int to = 0; to < NODE_SIZE; to++) {
			endpoint_receive(&endpoints[to], &receive, bytes, size, from, 0);
			endpoint_await(&endpoints[from], &sends[to]);
			endpoint_await(&endpoints[to], &receive);
			if (sends[to].error || receive.error)
				errx(1, "a message failed");
		}
	}
}

static void fill_a_node(void)
{
	static struct endpoint endpoints[NODE_SIZE];
	static char names[NODE_SIZE][ADDRESS_SIZE];
	long before = shared_kib();
	struct rlimit files;

	MUST(getrlimit(RLIMIT_NOFILE, &files));
	MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}));
	for (int i = 0; i < NODE_SIZE; i++) {
		endpoint_open(&endpoints[i]);
		get_name(&endpoints[i], names[i]);
	}
	for (int i = 0; i < NODE_SIZE; i++)
		MUST(fi_av_insert(endpoints[i].av, names, NODE_SIZE, NULL, 0, NULL));
	/* The small ones go round the largest ring, and the large ones take every chunk. */
	for (int i = 0; i < NODE_SIZE; i++) {
		send_to_all(endpoints, i, 500, 130);
		send_to_all(endpoints, i, LARGEST_EAGER, 1);
	}
	printf("%d endpoints, all to all: %ld MiB of shared memory\n", NODE_SIZE,
	       (shared_kib() - before) / 1024);
	for (int i = 0; i < NODE_SIZE; i++)
		endpoint_close(&endpoints[i]);
}

int main(void)
{
	insert_addresses(0, ADDRESS_COUNT);
	insert_addresses(0, 1);
	insert_addresses(FI_SOURCE, 1);
	fill_a_node();
	return 0;
}
