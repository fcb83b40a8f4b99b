/* Peers that are named by host and port. */
#include <arpa/inet.h>
#include <rdma/providers/fi_prov.h>
#include <string.h>

#include "tests/sim/scenarios/stage.h"

#define PORT 7000
#define LATENESS_NS (3 * BRAID_SECOND)

static void stage_ports(enum stage_link link, int count)
{
	stage_ranks(link, count);
	for (int rank = 0; rank < count; rank++) {
		if (link != STAGE_UDP && (link != STAGE_SHM || !rank))
			sim_add_ethernet(stage_host(rank), 0, 0, AF_INET);
		sim_ranks[rank].bootstrap_port = PORT + rank;
		sim_ranks[rank].naming = SIM_BY_PORT;
	}
}

static void ask_before_it_opens(void)
{
	if (sim_my_rank() == 1)
		sim_sleep(LATENESS_NS);
	sim_open();
	stage_warm_up();
	CHECK(sim_now() < LATENESS_NS + BRAID_SECOND);
	stage_ping_pong(2, SIM_MIB);
}

SIM_TEST(bootstrap_port_only_introduces_and_data_takes_the_allowed_links, 6)
{
	stage_ports(STAGE_RC, 2);
	sim_ranks[0].links = sim_ranks[1].links = "rc";
	sim_run_job(ask_before_it_opens, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_RC_READ_BYTES));
	CHECK(sim_total(SIM_UDP_BYTES) < 64 * SIM_KIB);
}

static void ask_in_vain(void)
{
	if (sim_my_rank() == 1)
		return;
	sim_open();

	const struct sim_operation *send =
		SIM_SEND(.peer = 1, .size = 8, .tolerated_error = FI_EHOSTUNREACH);
	CHECK_EQ(sim_await(send), FI_EHOSTUNREACH);
	CHECK(strstr(send->error_text, "10.0.0.2") && strstr(send->error_text, "7001"));
	CHECK(sim_now() >= 2 * BRAID_SECOND && sim_now() < 3 * BRAID_SECOND);
}

SIM_TEST(silent_bootstrap_port_gives_an_error_that_names_it, 1)
{
	stage_ports(STAGE_UDP, 2);
	stage_set_timeout("2");
	sim_run_job(ask_in_vain, 60 * BRAID_SECOND);
}

static void talk_in_both_directions(void)
{
	sim_open();
	sim_barrier();
	sim_sleep(sim_spread(0, 3 * BRAID_MS));
	for (int i = 0; i < 40; i++) {
		SIM_SEND(.peer = 1 - sim_my_rank(), .size = sim_spread(0, 40 * SIM_KIB));
		SIM_RECEIVE(.peer = 1 - sim_my_rank(), .size = 40 * SIM_KIB);
		sim_poll_for(sim_below(100 * BRAID_US));
	}
	sim_await_all();
	sim_barrier();
}

/*
 * The record of a wildcard bootstrap port names the first address, so its hello is not seen to be
 * an answer.
 */
SIM_TEST(peer_named_by_its_second_address_is_one_peer, 20)
{
	stage_ports(sim_one_in(2) ? STAGE_UDP : STAGE_RC, 2);
	for (int rank = 0; rank < 2; rank++) {
		sim_add_ethernet(stage_host(rank), 2, 0, AF_INET);
		sim_ranks[rank].bootstrap_alias = rank ? "10.32.0.2" : "10.32.0.1";
		sim_ranks[rank].reports_sources = true;
	}
	sim_faults.loss = SIM_PICK(0, 300);
	sim_run_job(talk_in_both_directions, 120 * BRAID_SECOND);
}

struct fi_provider *fi_prov_ini(void);

static void ask_for_destination(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;

	hints->addr_format = FI_SOCKADDR_IN;
	SIM_MUST(fi_prov_ini()->getinfo(FI_VERSION(1, 17),
					sim_my_rank() ? "10.32.0.1" : "10.32.0.2", "7000", 0, hints,
					&info));
	CHECK_EQ(ntohl(((struct sockaddr_in *)info->src_addr)->sin_addr.s_addr),
		 0x0a200001 + sim_my_rank());
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

SIM_TEST(source_address_follows_the_route_to_the_destination, 1)
{
	stage_ranks(STAGE_UDP, 2);
	for (int rank = 0; rank < 2; rank++)
		sim_add_ethernet(stage_host(rank), 2, 0, AF_INET);
	sim_run_job(ask_for_destination, BRAID_SECOND);
}

static void receive_from_closed_peer(void)
{
	sim_open();
	if (sim_my_rank() == 0) {
		sim_await(SIM_SEND(.peer = 1, .size = 8));
		return;
	}
	sim_poll_for(BRAID_SECOND);
	CHECK(!sim_await(SIM_RECEIVE(.peer = 0, .size = 8)));
}

SIM_TEST(message_outlasts_the_bootstrap_port_of_its_sender, 8)
{
	stage_ports(stage_any_link(), 2);
	sim_run_job(receive_from_closed_peer, 60 * BRAID_SECOND);
}
