/* Passes a token round a job's ranks, with no MPI and no exchange of addresses. */
#include "common.h"

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: mpirun -n RANKS ring RANKS");

	int rank = pmix_rank(), ranks = atoi(argv[1]), token = 1;
	fi_addr_t next = (rank + 1) % ranks;

	open_domain(FI_EP_RDM, NULL, NULL, 0);
	open_unconnected_endpoint();
	/* Entry N becomes the first endpoint of rank N. */
	MUST(fi_av_insertsym(av, "rank0", ranks, "0", 1, NULL, 0, NULL));
	if (rank == 0)
		MUST(fi_inject(ep, &token, sizeof(token), next));
	MUST(fi_recv(ep, &token, sizeof(token), NULL, FI_ADDR_UNSPEC, NULL));
	await_completion(NULL);
	if (rank == 0)
		printf("the token has passed %d ranks\n", token);
	else
		MUST(fi_inject(ep, &(int){token + 1}, sizeof(token), next));
	return (int)MUST(fi_close(&ep->fid));
}
