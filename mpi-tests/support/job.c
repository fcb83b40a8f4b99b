#include "mpi-tests/support/job.h"

#include <stdarg.h>
#include <stdio.h>

#define FAULTS_SHOWN 10
/* A case may count rounds of its own, on the ranks that take part in it. */
#define ROUNDS_PER_RUN 4096

struct job job = {.volume_percent = 100, .lateness_s = 2};

void job_enter(MPI_Comm world)
{
	job.world = world;
	MPI_Comm_rank(world, &job.rank);
	MPI_Comm_size(world, &job.ranks);
}

static void next_round(void)
{
	job.round += ROUNDS_PER_RUN - job.round % ROUNDS_PER_RUN;
}

/* Pairs the ranks that are `distance` apart. One without a partner sits out. */
static void run_pairs(const struct test_case *test, int distance)
{
	bool leads = job.rank / distance % 2 == 0;
	int peer = leads ? job.rank + distance : job.rank - distance;

	if (peer < job.ranks)
		(leads ? test->leader : test->follower)(peer);
}

void job_run(const struct test_case *test)
{
	next_round();
	if (test->everyone) {
		test->everyone();
	} else {
		/* With ranks placed in blocks, only this first pairing crosses hosts. */
		run_pairs(test, job.ranks / 2);
		next_round();
		if (job.ranks > 3) {
			/* Or a wildcard could take a message from the next partner. */
			MPI_Barrier(job.world);
			run_pairs(test, 1);
		}
	}
}

bool job_passes(const struct test_case *test)
{
	int faults_before = job.faults;

	job_run(test);
	int faults = job.faults - faults_before;
	MPI_Allreduce(MPI_IN_PLACE, &faults, 1, MPI_INT, MPI_SUM, job.world);
	return faults == 0;
}

int rank_ahead(void)
{
	return (job.rank + job.ranks / 2) % job.ranks;
}

int rank_behind(void)
{
	return (job.rank + job.ranks - job.ranks / 2) % job.ranks;
}

void job_fault(const char *format, ...)
{
	char text[512];
	va_list arguments;

	if (++job.faults > FAULTS_SHOWN)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	printf("# rank %d: %s\n", job.rank, text);
}

void expect_equal(const char *file, int line, const char *what, long long actual,
		  long long expected)
{
	if (actual != expected)
		job_fault("%s:%d: %s is %lld, not %lld", file, line, what, actual, expected);
}

uint64_t message_seed(int sender, int number)
{
	return pattern_seed(sender, job.round, number);
}

void expect_message(const struct buffer *buffer, size_t size, int sender, int number)
{
	const char *fault = buffer_fault(buffer, size, message_seed(sender, number));

	if (fault)
		job_fault("message %d of rank %d: %s", number, sender, fault);
}

int scaled(int count)
{
	return (int)(((long long)count * job.volume_percent + 99) / 100);
}

int largest_size(void)
{
	int size = scaled(16 << 20), least = 512 << 10;

	return size > least ? size : least;
}

int mixed_size(int number)
{
	static const int sizes[MIXED_SIZES] = {
		8, LARGEST_MIXED_SIZE, 0, 1500, 33000, 1, 64, 4097, 13, 66000, 300, 9000};

	return sizes[number % MIXED_SIZES];
}
