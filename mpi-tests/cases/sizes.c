/* Every size at which a transport may change protocol or split a message. */
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mpi-tests/cases/cases.h"

#define REPLACED_SIZE (1 << 17)
#define REPLACEMENTS 8

#define MOST_SIZES 2048
/* Enough below a packet's size to cross the boundary whatever its headers take. */
#define HEADER_ROOM 128
#define BATCH_BYTES (4 << 20)

static int sizes[MOST_SIZES];
static int batch_start;

static int list_sizes(void)
{
	/* Payloads: RoCE at MTU 1024, 2048 and 4096; UDP at MTU 1500 and in the lab; GSO. */
	static const int packets[] = {1024, 1472, 2048, 4096, 4172, 65507};
	int count = 0, step = job.volume_percent >= 100 ? 1 : 17;

	for (int size = 0; size < 300; size += step)
		sizes[count++] = size;
	for (int i = 0; i < COUNT_OF(packets); i++)
		for (int below = -1; below < HEADER_ROOM; below += step)
			sizes[count++] = packets[i] - below;
	for (int power = 2; power <= largest_size(); power *= 2)
		for (int size = power - 1; size <= power + 1; size++)
			sizes[count++] = size;
	return count;
}

static struct message batch_message(int peer, int number)
{
	number += batch_start;
	return (struct message){.peer = peer, .number = number, .size = sizes[number]};
}

/* Batches spare a round trip for each size, and bound the memory in use. */
static void each_batch(void (*run)(int peer, int count), int peer)
{
	int total = list_sizes();

	for (batch_start = 0; batch_start < total;) {
		int count = 0;
		for (int bytes = 0; batch_start + count < total && bytes < BATCH_BYTES; count++)
			bytes += sizes[batch_start + count];
		run(peer, count);
		batch_start += count;
	}
}

static void send_batch(int peer, int count)
{
	send_both_orders(batch_message, peer, count);
}

static void receive_batch(int peer, int count)
{
	receive_both_orders(receive_start, receive_finish, batch_message, peer, count);
}

static void sizes_sender(int peer)
{
	each_batch(send_batch, peer);
}

static void sizes_receiver(int peer)
{
	each_batch(receive_batch, peer);
}

static void exchange_batch_with_self(int self, int count)
{
	struct series receives = series_start(receive_start, batch_message, self, count);

	series_finish(send_finish, series_start(send_start, batch_message, self, count));
	series_finish(receive_finish, receives);

	struct series sends = series_start(send_start, batch_message, self, count);
	series_finish(receive_finish, series_start(receive_start, batch_message, self, count));
	series_finish(send_finish, sends);
}

static void to_self(void)
{
	each_batch(exchange_batch_with_self, job.rank);
}

/*
 * An MPI's hooks see no bare system call. They miss the C library's calls too, once another
 * library, such as UCX, has hooked those.
 */
static void replace_pages(uint8_t *pages)
{
	if (syscall(SYS_mmap, pages, REPLACED_SIZE, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) < 0)
		job_fault("cannot map new pages");
}

static void pass_through_replaced_pages(int peer, bool is_sender)
{
	uint8_t *pages = mmap(NULL, REPLACED_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int number = 0; number < REPLACEMENTS; number++) {
		struct buffer expected = buffer_filled(REPLACED_SIZE, pattern_seed(0, 0, number));

		replace_pages(pages);
		if (is_sender) {
			memcpy(pages, expected.data, REPLACED_SIZE);
			MPI_Send(pages, REPLACED_SIZE, MPI_BYTE, peer, 0, job.world);
		} else {
			MPI_Recv(pages, REPLACED_SIZE, MPI_BYTE, peer, 0, job.world,
				 MPI_STATUS_IGNORE);
		}
		if (memcmp(pages, expected.data, REPLACED_SIZE) != 0)
			job_fault("message %d is wrong, after its buffer got new pages", number);
		buffer_free(&expected);
	}
	munmap(pages, REPLACED_SIZE);
}

static void send_from_replaced_pages(int peer)
{
	pass_through_replaced_pages(peer, true);
}

static void receive_into_replaced_pages(int peer)
{
	pass_through_replaced_pages(peer, false);
}

const struct test_case size_cases[] = {
	{"sizes_expected_and_unexpected", .leader = sizes_sender, .follower = sizes_receiver},
	{"replaced_pages", .leader = send_from_replaced_pages,
	 .follower = receive_into_replaced_pages},
	{"sizes_to_self", .everyone = to_self},
	{0},
};
