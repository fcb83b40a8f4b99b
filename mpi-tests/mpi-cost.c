/*
 * mpirun -n 2 mpi-cost COUNT SIZE...: the same count as cost.c's, through MPI, for two ranks of one
 * host. They take turns, so what a call looks for has arrived before it. Small messages go by
 * MPI_Send and MPI_Recv. Either would spin in a rendezvous, so larger ones are started and tested.
 */
#include <err.h>
#include <mpi.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpi-tests/support/counting.h"
#include "mpi-tests/support/timing.h"

#define USAGE "usage: mpirun -n 2 mpi-cost COUNT SIZE..., on one host"
#define BLOCKING_MAX 64
#define PAUSE_US 500
#define TURNS_MAX 100000

static struct {
	sem_t turns[2];
	long finished[2]; /* the number of each rank's last message */
} * shared;
static char *in, *out;
static int size;

/* Ends: if the other rank has failed, the launcher ends this one. */
static void await_turn(void)
{
	while (sem_wait(&shared->turns[rank]))
		;
}

static void give_turn(void)
{
	usleep(PAUSE_US);
	sem_post(&shared->turns[!rank]);
	await_turn();
}

static inline void block(bool is_sender)
{
	if (is_sender)
		MPI_Send(out, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
	else
		MPI_Recv(in, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static inline void start(bool is_sender, MPI_Request *request)
{
	if (is_sender)
		MPI_Isend(out, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, request);
	else
		MPI_Irecv(in, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, request);
}

static inline bool finishes(MPI_Request *request)
{
	int is_finished;

	MPI_Test(request, &is_finished, MPI_STATUS_IGNORE);
	return is_finished;
}

static __attribute__((noinline)) void measured_block(bool is_sender)
{
	block(is_sender);
}

static __attribute__((noinline)) void measured_start(bool is_sender, MPI_Request *request)
{
	start(is_sender, request);
}

static __attribute__((noinline)) bool measured_test(MPI_Request *request)
{
	return finishes(request);
}

/* The sender has the turn, and at the end the receiver has it. */
static void pass_by_blocking(bool is_sender, bool is_measured)
{
	(is_measured ? measured_block : block)(is_sender);
	if (is_sender)
		give_turn();
}

static bool is_over(long serial)
{
	return shared->finished[0] >= serial && shared->finished[1] >= serial;
}

/* The same. A rank that is done may still have to help, but that is not counted. */
static void pass_by_testing(bool is_sender, bool is_measured, long serial)
{
	MPI_Request request;

	(is_measured ? measured_start : start)(is_sender, &request);
	if (is_sender)
		give_turn();
	for (int turns = 0; !is_over(serial); turns++) {
		if (turns == TURNS_MAX)
			errx(1, "a message did not arrive");
		if (shared->finished[rank] == serial)
			MPI_Iprobe(!rank, 1, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
		else if ((is_measured ? measured_test : finishes)(&request))
			shared->finished[rank] = serial;
		if (is_sender || !is_over(serial))
			give_turn();
	}
}

/* Callgrind writes a profile after each call. */
static __attribute__((noinline)) void count_size(long count)
{
	static long serial;

	in = timing_buffer(size);
	out = timing_buffer(size);
	/* Connecting needs both ranks at once. */
	for (int i = 0; i < -COUNTING_FIRST; i++)
		MPI_Sendrecv(out, size, MPI_BYTE, !rank, 0, in, size, MPI_BYTE, !rank, 0,
			     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (rank == 1)
		await_turn();
	for (long i = COUNTING_FIRST; i < count; i++) {
		bool is_sender = (i & 1) == rank, is_measured = counting_step(i);

		memset(out, (int)i, size);
		if (size <= BLOCKING_MAX)
			pass_by_blocking(is_sender, is_measured);
		else
			pass_by_testing(is_sender, is_measured, ++serial);
		if (!is_sender && memcmp(in, out, size) != 0)
			errx(1, "a message has the wrong bytes");
	}
	counting_stop();
	if (rank == 0)
		sem_post(&shared->turns[1]);
}

int main(int argc, char **argv)
{
	timing_start(&argc, &argv, USAGE);
	if (argc < 3 || !(shared = timing_shared_memory(sizeof(*shared))))
		errx(2, USAGE);
	sem_init(&shared->turns[rank], 1, 0);
	for (int i = 2; i < argc; i++) {
		if ((size = atoi(argv[i])) <= 0)
			errx(2, USAGE);
		count_size(atol(argv[1]) / 2 * 2);
	}
	MPI_Finalize();
	return 0;
}
