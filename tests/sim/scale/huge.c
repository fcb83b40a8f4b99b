/* One message past any 32-bit length. */
#include <string.h>

#include "tests/sim/scale/crowd.h"

/* Enough messages to bring RC up. */
#define WARM_UP 1000

/* The source is mostly the kernel's page of zeroes. */
static void pass_five_gibibytes(void)
{
	static char *buffers[2];
	const size_t size = 5120 * SIM_MIB + 1;
	char *own = buffers[sim_my_rank()] = sim_allocate(size);
	fi_addr_t peer = crowd_insert(!sim_my_rank());

	for (uint32_t number = 0; number < WARM_UP; number++)
		crowd_inject(peer, number, 8);
	crowd_receive(WARM_UP, 8);
	crowd_poll_for(BRAID_MS);
	crowd_barrier();
	for (size_t at = 0; sim_my_rank() && at < size; at += SIM_MIB - 1)
		own[at] = (char)(at | 1);
	SIM_MUST(sim_my_rank() ? fi_send(sim_me()->ep, own, size, NULL, peer, NULL)
			       : fi_recv(sim_me()->ep, own, size, NULL, peer, NULL));
	while (fi_cq_read(sim_me()->cq, &(struct fi_cq_tagged_entry){0}, 1) != 1)
		sim_poll_gap();
	CHECK(!memcmp(buffers[0], buffers[1], size));
}

SIM_TEST(benchmark_five_gibibytes_by_rdma, 1)
{
	crowd_gather(2, 1, "rc");
	crowd_run(pass_five_gibibytes, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_RC_READ_BYTES) > 5120 * SIM_MIB);
}
