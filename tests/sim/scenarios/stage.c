#include "tests/sim/scenarios/stage.h"

#define PING_PONG_TAG 0x9196

/* Without a cache, a message of a few hundred KiB is copied, and most scenarios want it read. */
static struct sim_host *add_host(void)
{
	struct sim_host *host = sim_add_host();

	host->needs_fork_protection = false;
	return host;
}

void stage_ranks(enum stage_link link, int count)
{
	struct sim_host *host = NULL;

	for (int i = 0; i < count; i++) {
		if (!host || link != STAGE_SHM)
			host = add_host();
		if (link == STAGE_UDP)
			sim_add_ethernet(host, 0, 0, AF_INET);
		else if (link != STAGE_SHM)
			sim_add_infiniband(host, 1);
		sim_add_rank(host)->links = link == STAGE_UD ? "ud" : NULL;
	}
}

void stage_rails(enum stage_link link, int count, uint64_t bytes_per_us)
{
	sim_launcher.has_pmix = true;
	for (int rank = 0; rank < 2; rank++) {
		struct sim_host *host = add_host();

		sim_add_rank(host)->links = link == STAGE_UD ? "ud" : NULL;
		for (int rail = 0; rail < count; rail++) {
			if (link == STAGE_UDP)
				sim_add_ethernet(host, 1 + rail, 0, AF_INET)->mtu = 9000;
			else
				sim_add_roce(host, 1 + rail, 0, AF_INET)->port.active_mtu =
					IBV_MTU_4096;
			stage_nic(rank, rail)->bytes_per_us = bytes_per_us;
		}
	}
}

void stage_make_connected(void)
{
	for (int rank = 0; rank < 2; rank++) {
		sim_ranks[rank].type = FI_EP_MSG;
		sim_ranks[rank].address_format = FI_SOCKADDR_IN;
	}
	sim_ranks[1].bootstrap_port = STAGE_PORT;
	sim_ranks[1].bootstrap_node = stage_host(1)->name;
}

void stage_connection(enum stage_link link)
{
	stage_ranks(link, 2);
	for (int rank = 0; rank < 2; rank++)
		if (link != STAGE_UDP && (link != STAGE_SHM || !rank))
			sim_add_ethernet(stage_host(rank), 0, 0, AF_INET);
	stage_make_connected();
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

struct sim_nic *stage_nic(int rank, int index)
{
	return sim_queue_at(&stage_host(rank)->nics, 1 + index);
}

uint64_t stage_rail_bytes(int index)
{
	return stage_nic(0, index)->bytes_sent + stage_nic(1, index)->bytes_sent;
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

void stage_talk(void)
{
	sim_open();
	stage_warm_up();
	stage_ping_pong(2, STAGE_TALK_SIZE);
	sim_barrier();
}

void stage_run_over_rdma(void)
{
	sim_run_job(stage_talk, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_RC_SENDS));
	CHECK(sim_total(SIM_UDP_BYTES) < STAGE_TALK_SIZE / 10);
}

void stage_send_in_vain(void)
{
	sim_open();
	if (sim_my_rank() == 0) {
		const struct sim_operation *send = SIM_SEND(.peer = 1, .size = STAGE_TALK_SIZE,
							    .tolerated_error = FI_EHOSTUNREACH);

		CHECK_EQ(sim_await(send), FI_EHOSTUNREACH);
	} else {
		SIM_RECEIVE(.peer = SIM_ANY_RANK, .size = STAGE_TALK_SIZE,
			    .tolerated_error = FI_EHOSTUNREACH);
	}
	sim_barrier();
}

void stage_chat_for(uint64_t duration_ns, size_t size)
{
	for (uint64_t left = duration_ns / (100 * BRAID_MS); left; left--) {
		sim_sleep(100 * BRAID_MS);
		stage_ping_pong(1, size);
	}
}

struct sim_region *stage_open_target(size_t size)
{
	if (sim_my_rank() == 1)
		sim_open_region(size, SIM_ALL_RIGHTS, STAGE_KEY);
	stage_warm_up();

	struct sim_region *region = sim_region_of(1, 0);
	if (sim_my_rank() == 0)
		CHECK(!sim_await(SIM_WRITE(.region = region, .size = 8)));
	sim_poll_for(BRAID_MS);
	sim_barrier();
	return region;
}
