/* Two ranks that wait for each other with different tags, until the file "release" exists. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpi-tests/support/buffer.h"
#include "mpi-tests/support/marker.h"

#define SIZE (1 << 20)
#define SENT_TAG 5
#define AWAITED_TAG 6

int main(int argc, char **argv)
{
	char *bytes = allocate(1, SIZE), word[8] = "";
	MPI_Request request;
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank == 0)
		MPI_Isend(bytes, SIZE, MPI_BYTE, 1, SENT_TAG, MPI_COMM_WORLD, &request);
	else
		MPI_Irecv(word, sizeof(word), MPI_BYTE, 0, AWAITED_TAG, MPI_COMM_WORLD, &request);
	for (double end = seconds_now() + HANG_LIMIT_S;
	     rank == 0 && access("release", F_OK) && seconds_now() < end;)
		usleep(20000);
	if (rank == 0)
		MPI_Send(word, sizeof(word), MPI_BYTE, 1, AWAITED_TAG, MPI_COMM_WORLD);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	if (rank == 1)
		MPI_Recv(bytes, SIZE, MPI_BYTE, 0, SENT_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	free(bytes);
	return MPI_Finalize();
}
