/* Rank 0 sends rank 1 a pool in slices. Each registers it once, however many NICs carry it. */
#include "common.h"

#define SLICE_SIZE (1 << 20)
#define SLICE_COUNT 16
#define POOL_SIZE (SLICE_COUNT * SLICE_SIZE)

int main(void)
{
	int rank = pmix_rank();
	unsigned char(*pool)[SLICE_SIZE] = malloc(POOL_SIZE);
	struct fid_mr *region;

	if (!pool)
		errx(1, "out of memory");
	open_domain(FI_EP_RDM, NULL, NULL, 0);
	open_unconnected_endpoint();
	MUST(fi_av_insertsym(av, "rank0", 2, "0", 1, NULL, 0, NULL));
	MUST(fi_mr_reg(domain, pool, POOL_SIZE, FI_SEND | FI_RECV, 0, 1, 0, &region, NULL));
	for (int slice = 0; slice < SLICE_COUNT; slice++) {
		memset(pool[slice], rank == 0 ? 1 + slice : 0, SLICE_SIZE);
		if (rank == 0)
			MUST(fi_send(ep, pool[slice], SLICE_SIZE, fi_mr_desc(region), 1, NULL));
		else
			MUST(fi_recv(ep, pool[slice], SLICE_SIZE, fi_mr_desc(region), 0, NULL));
		await_completion(NULL);
		for (int i = 0; i < SLICE_SIZE; i++)
			if (pool[slice][i] != 1 + slice)
				errx(1, "slice %d is wrong at byte %d", slice, i);
	}
	if (rank == 1)
		printf("%d slices have arrived\n", SLICE_COUNT);
	return (int)MUST(fi_close(&ep->fid));
}
