/* A user of libfabric under a launcher, which names no peer by rank. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpi-tests/support/endpoint.h"

#define USAGE "usage: mpirun ... bystander {return|_exit|named}"

/* Rank 0 names rank 1, which only receives. */
static void pass_one_message(struct endpoint *endpoint)
{
	const char *rank = getenv("PMIX_RANK");
	struct operation operation;
	char text[8] = "hello";
	fi_addr_t peer;

	if (rank && !atoi(rank)) {
		if (fi_av_insertsvc(endpoint->av, "rank1", "0", &peer, 0, NULL) != 1)
			errx(1, "cannot insert rank 1");
		endpoint_send(endpoint, &operation, text, sizeof(text), peer, 0);
	} else {
		endpoint_receive(endpoint, &operation, text, sizeof(text), FI_ADDR_UNSPEC, 0);
	}
	endpoint_await(endpoint, &operation);
	if (operation.error)
		errx(1, "%s", operation.error_text);
}

int main(int argc, char **argv)
{
	struct endpoint endpoint;

	if (argc != 2)
		errx(2, USAGE);
	endpoint_open(&endpoint);
	if (!strcmp(argv[1], "named"))
		pass_one_message(&endpoint);
	endpoint_close(&endpoint);
	puts("the endpoint is closed");
	fflush(stdout);
	if (!strcmp(argv[1], "_exit"))
		_exit(0);
	return 0;
}
