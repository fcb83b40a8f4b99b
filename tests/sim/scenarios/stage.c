#include "tests/sim/scenarios/stage.h"

#define PING_PONG_TAG 0x9196

void stage_ranks(enum stage_link link, int count)
{
	struct sim_host *host = NULL;

	for (int i = 0; i < count; i++) {
		if (!host || link != STAGE_SHM)
			host = sim_add_host();
		if (link == STAGE_UDP)
			sim_add_ethernet(host, 0, 0, AF_INET);
		else if (link != STAGE_SHM)
			sim_add_infiniband(host, 1);
		sim_add_rank(host)->links = link == STAGE_UD ? "ud" : NULL;
	}
}

enum stage_link stage_network_link(void)
{
	return sim_below(STAGE_SHM);
}

enum stage_link stage_any_link(void)
{
	return sim_below(STAGE_SHM + 1);
}

void stage_set_timeout(const char *timeout)
{
	for (int i = 0; i < sim_job_size; i++)
		sim_ranks[i].timeout = timeout;
}

struct sim_host *stage_host(int rank)
{
	return sim_ranks[rank].process->host;
}

struct sim_device *stage_device(int rank, int index)
{
	return sim_queue_at(&stage_host(rank)->devices, index);
}

void stage_ping_pong(int count, size_t size)
{
	const struct sim_request request = {
		.peer = 1 - sim_my_rank(), .size = size, .tag = PING_PONG_TAG};

	for (int i = 0; i < 2 * count; i++)
		CHECK(!sim_await(i % 2 == sim_my_rank() ? sim_start_send(request)
							: sim_start_receive(request)));
}

void stage_warm_up(void)
{
	stage_ping_pong(100, 8);
	sim_poll_for(20 * BRAID_MS);
	stage_ping_pong(2, 8);
}
