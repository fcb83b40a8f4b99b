/* Ways for a job to end. Each is the last thing that its ranks do before MPI_Finalize. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpi-tests/cases/cases.h"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#define FLOOD_LENGTH 10000

static void nothing(void)
{
}

static struct message flood_message(int peer, int number)
{
	return (struct message){.peer = peer, .number = number, .size = 4000};
}

static void flood(int peer)
{
	for (int number = 0; number < FLOOD_LENGTH; number++)
		send_blocking(flood_message(peer, number));
}

static void receive_flood_late(int peer)
{
	sleep(job.lateness_s);
	for (int number = 0; number < FLOOD_LENGTH; number++)
		receive_blocking(flood_message(peer, number));
}

static struct message large_message(int peer)
{
	return (struct message){.peer = peer, .size = 1000000};
}

/* The buffer is never freed, since nothing tells when the send has ended. */
static void send_and_forget(int peer)
{
	struct transfer transfer = send_start(large_message(peer));

	MPI_Request_free(&transfer.request);
}

static void receive_large_late(int peer)
{
	sleep(job.lateness_s);
	receive_blocking(large_message(peer));
}

/* MPI_Finalize would wait for the rank that has died, so this reports for itself and exits. */
static void dead_rank_is_named(void)
{
	char text[MPI_MAX_ERROR_STRING];

	MPI_Comm_set_errhandler(job.world, MPI_ERRORS_RETURN);
	if (job.rank == 1) {
		signal_await(0);
		raise(SIGKILL);
	}
	signal_send(1);
	MPI_Error_string(MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, job.world, MPI_STATUS_IGNORE), text,
			 &(int){0});
	printf("# the receive gave: %s\n", text);
	_exit(EXIT_FAILURE);
}

#ifdef OMPI_HAVE_MPI_EXT_FTMPI
static int class_of(int error)
{
	int class;

	MPI_Error_class(error, &class);
	return class;
}

/* Nobody sends what the others wait for, so only the revocation can end their wait. */
static void revoke_and_shrink(int survivors)
{
	MPI_Comm shrunk;

	if (job.rank == 0)
		MPIX_Comm_revoke(job.world);
	else
		EXPECT_EQ(class_of(MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, job.world, MPI_STATUS_IGNORE)),
			  MPIX_ERR_REVOKED);
	EXPECT_EQ(MPIX_Comm_shrink(job.world, &shrunk), MPI_SUCCESS);
	job_enter(shrunk);
	EXPECT_EQ(job.ranks, survivors);
	for (const struct test_case *test = datatype_cases; test->name; test++)
		EXPECT_EQ(job_passes(test), true);
}

static void revoked(void)
{
	MPI_Comm copy;

	MPI_Comm_dup(job.world, &copy);
	MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
	MPI_Barrier(job.world);
	job_enter(copy);
	revoke_and_shrink(job.ranks);
}

static void last_rank_dies(void)
{
	int victim = job.ranks - 1;
	MPI_Comm copy;

	MPI_Comm_dup(job.world, &copy);
	MPI_Comm_set_errhandler(job.world, MPI_ERRORS_RETURN);
	MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
	job_enter(copy);
	/* It dies only once every other rank has left the collective call above. */
	if (job.rank == victim) {
		for (int rank = 0; rank < victim; rank++)
			signal_await(rank);
		raise(SIGKILL);
	}
	signal_send(victim);
	if (job.rank == 0)
		EXPECT_EQ(class_of(MPI_Recv(NULL, 0, MPI_BYTE, victim, 0, copy, MPI_STATUS_IGNORE)),
			  MPIX_ERR_PROC_FAILED);
	revoke_and_shrink(victim);
}
#endif

const struct test_case ending_cases[] = {
	{"empty_job", .everyone = nothing},
	{"late_receiver", .leader = flood, .follower = receive_flood_late},
	{"freed_request", .leader = send_and_forget, .follower = receive_large_late},
	/* This needs two ranks, and a launcher that lets one outlive the other. */
	{"dead_rank_is_named", .everyone = dead_rank_is_named},
#ifdef OMPI_HAVE_MPI_EXT_FTMPI
	/* These need mpirun --with-ft ulfm. */
	{"revoked", .everyone = revoked},
	{"last_rank_dies", .everyone = last_rank_dies},
#endif
	{0},
};
