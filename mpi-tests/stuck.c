/*
 * A job of four ranks that hangs in a chosen way, for braid-info to explain. Each rank leaves its
 * process id in a file just before, and is then to be killed.
 */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "mpi-tests/support/buffer.h"
#include "mpi-tests/support/marker.h"

#define RANKS 4
#define SIZE (1 << 20)
#define SENT_TAG 5
#define AWAITED_TAG 6
#define NEVER_SENT_TAG 99

static int rank;
static char *bytes;

static void miss_a_barrier(void)
{
	if (rank == 2)
		pause();
	MPI_Barrier(MPI_COMM_WORLD);
}

static void send_in_a_cycle(void)
{
	if (rank < 3)
		MPI_Ssend(bytes, 8, MPI_BYTE, (rank + 1) % 3, SENT_TAG, MPI_COMM_WORLD);
	MPI_Barrier(MPI_COMM_WORLD);
}

static void mistake_a_tag(void)
{
	if (rank == 0)
		MPI_Send(bytes, SIZE, MPI_BYTE, 2, SENT_TAG, MPI_COMM_WORLD);
	if (rank == 2)
		MPI_Recv(bytes, 8, MPI_BYTE, 0, AWAITED_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	MPI_Barrier(MPI_COMM_WORLD);
}

static void mistake_a_communicator(void)
{
	MPI_Comm other;

	MPI_Comm_dup(MPI_COMM_WORLD, &other);
	if (rank == 0)
		MPI_Send(bytes, 8, MPI_BYTE, 2, SENT_TAG, other);
	if (rank == 2)
		MPI_Recv(bytes, 8, MPI_BYTE, 0, SENT_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	MPI_Barrier(MPI_COMM_WORLD);
}

/* This one does not hang. Its messages are large enough to take every rail. */
static void exchange(void)
{
	int other = (rank + RANKS / 2) % RANKS;

	while (!MPI_Sendrecv(bytes, SIZE / 8, MPI_BYTE, other, 0, bytes + SIZE / 2, SIZE / 8,
			     MPI_BYTE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE))
		usleep(100000);
}

static void tell_process_id(void)
{
	char name[32];

	snprintf(name, sizeof(name), "process.%d", rank);

	FILE *file = fopen(name, "w");
	if (!file || fprintf(file, "%d\n", getpid()) < 0 || fclose(file))
		err(1, "%s", name);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} ways[] = {{"barrier", miss_a_barrier},
		    {"cycle", send_in_a_cycle},
		    {"tag", mistake_a_tag},
		    {"communicator", mistake_a_communicator},
		    {"exchange", exchange}};

	alarm(4 * HANG_LIMIT_S);
	bytes = allocate(1, SIZE);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	/* The job is to outlive a rank that is killed. */
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	for (size_t i = 0; argc == 2 && i < sizeof(ways) / sizeof(*ways); i++) {
		if (strcmp(argv[1], ways[i].name) != 0)
			continue;
		MPI_Barrier(MPI_COMM_WORLD);
		tell_process_id();
		ways[i].run();
		MPI_Recv(bytes, 8, MPI_BYTE, MPI_ANY_SOURCE, NEVER_SENT_TAG, MPI_COMM_WORLD,
			 MPI_STATUS_IGNORE);
	}
	errx(2, "usage: mpirun -n %d stuck barrier|cycle|tag|communicator|exchange", RANKS);
}
