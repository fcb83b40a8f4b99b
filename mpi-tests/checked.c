/*
 * A correct program for valgrind and ThreadSanitizer to watch. It receives into memory that it has
 * never written, and in every other round sleeps before it waits, so that braid's thread delivers.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t count_wrong_bytes(const char *bytes, size_t size, int expected)
{
	for (size_t at = 0; at < size; at += 64)
		if (bytes[at] != expected)
			return size - at;
	return 0;
}

int main(int argc, char **argv)
{
	size_t wrong = 0;
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int round = 0; round < 12; round++) {
		int size = round % 3 ? 4 << 20 : 1000;
		char *bytes = malloc(size);
		MPI_Request request;

		if (rank == 0) {
			memset(bytes, round, size);
			MPI_Isend(bytes, size, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
		} else {
			MPI_Irecv(bytes, size, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
		}
		usleep(round % 2 * 50000);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		wrong += count_wrong_bytes(bytes, size, round);
		free(bytes);
		MPI_Barrier(MPI_COMM_WORLD);
	}
	MPI_Finalize();
	printf("rank %d: %zu wrong bytes\n", rank, wrong);
	return wrong != 0;
}
