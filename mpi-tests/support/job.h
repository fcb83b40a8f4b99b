/* What a case of mpi-tests/verify knows about its job, and how it reports a fault. */
#ifndef BRAID_MPI_TESTS_JOB_H
#define BRAID_MPI_TESTS_JOB_H

#include <mpi.h>
#include <stdbool.h>

#include "mpi-tests/support/buffer.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* A case is either one function for all ranks, or two that pairs of ranks run together. */
struct test_case {
	const char *name;
	void (*everyone)(void);
	void (*leader)(int peer);
	void (*follower)(int peer);
};

struct job {
	MPI_Comm world;
	int rank;
	int ranks;
	int volume_percent;
	/* How long a late receiver makes no MPI call. */
	unsigned lateness_s;
	/* Counts cases and pairings, so that a message left from an earlier one never fits. */
	unsigned round;
	_Atomic int faults;
};

extern struct job job;

/* Makes the communicator the world of the cases that follow. */
void job_enter(MPI_Comm world);

/* Runs a case on every rank of the world. */
void job_run(const struct test_case *test);
/* The same, and then tells whether no rank found a fault. */
bool job_passes(const struct test_case *test);

/* The rank half the world ahead, or behind. With ranks placed in blocks, it is on another host. */
int rank_ahead(void);
int rank_behind(void);

/* Records a fault and goes on, because the other ranks still wait for this one. */
void job_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define EXPECT_EQ(actual, expected) \
	expect_equal(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))
void expect_equal(const char *file, int line, const char *what, long long actual,
		  long long expected);

/* Checks that the buffer holds `size` bytes of the sender's numbered message and no more. */
void expect_message(const struct buffer *buffer, size_t size, int sender, int number);
uint64_t message_seed(int sender, int number);

/* A repeat count, scaled by the volume. */
int scaled(int count);

/* 16 MiB at full volume, and never so small that it could travel eagerly. */
int largest_size(void);

/* Sizes from empty to rendezvous, in an order that puts small ones right behind large ones. */
#define MIXED_SIZES 12
#define LARGEST_MIXED_SIZE 140001
int mixed_size(int number);

#endif
