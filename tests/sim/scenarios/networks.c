/* Untidy networks: finding the addresses that work, choosing among them, and following changes. */
#include "tests/sim/model/outage.h"
#include "tests/sim/scenarios/stage.h"

#define MESSAGE_SIZE STAGE_TALK_SIZE
#define DEADLINE_NS (60 * BRAID_SECOND)

static int fast_rail;

static struct sim_interface *interface_of(int rank, int rail)
{
	return sim_interface_of(stage_nic(rank, rail));
}

static void talk_promptly(void)
{
	stage_talk();
	CHECK(sim_now() < BRAID_SECOND);
}

SIM_TEST(bridges_do_not_crowd_out_the_network, 12)
{
	int family = sim_one_in(2) ? AF_INET : AF_INET6, bridges = SIM_PICK(2, 3, 16, 40);

	for (int rank = 0; rank < 2; rank++) {
		struct sim_host *host = sim_add_host();

		for (int i = 0; i < bridges; i++)
			sim_add_bridge(host, i);
		sim_add_ethernet(host, 0, 0, family);
		sim_add_rank(host);
	}
	sim_run_job(stage_talk, DEADLINE_NS);
	CHECK_EQ(sim_total(SIM_UNROUTABLE), 0);
}

/* Until the records are in, each takes the other for a neighbour, with its loopback and bridges. */
SIM_TEST(hosts_whose_addresses_name_one_node_still_meet, 16)
{
	sim_launcher.has_pmix = sim_one_in(2);
	stage_ranks(stage_network_link(), 2);
	for (int rank = 0; rank < 2; rank++) {
		struct sim_host *host = stage_nic(rank, 0)->host;

		host->has_first_node_tag = true;
		if (sim_one_in(2))
			sim_add_bridge(host, 0);
	}
	sim_run_job(talk_promptly, DEADLINE_NS);
}

static void strand_first_addresses(void)
{
	for (int rank = 0; rank < 2; rank++) {
		struct sim_interface *first = interface_of(rank, 0);

		sim_add_address(first, sim_routable_address(first->nic, AF_INET, 1));
		first->is_stranded = true;
	}
}

SIM_TEST(second_address_of_an_interface_is_tried, 4)
{
	stage_ranks(STAGE_UDP, 2);
	strand_first_addresses();
	sim_run_job(talk_promptly, DEADLINE_NS);
}

/* The hosts are in two subnets, so that the link-local GIDs are of no use. */
SIM_TEST(second_gid_of_a_port_is_tried_and_pins_no_more, 8)
{
	sim_launcher.has_pmix = sim_one_in(2);
	for (int rank = 0; rank < 2; rank++) {
		struct sim_host *host = sim_add_host();

		sim_add_roce(host, 0, rank, AF_INET)->resolves_neighbours = sim_one_in(2);
		sim_add_rank(host);
	}
	strand_first_addresses();
	stage_run_over_rdma();
	CHECK_EQ(sim_total(SIM_UD_QPS_CREATED), 2);
}

SIM_TEST(link_local_addresses_are_enough, 4)
{
	stage_ranks(STAGE_UDP, 2);
	for (int rank = 0; rank < 2; rank++) {
		struct sim_interface *first = interface_of(rank, 0);

		sim_add_address(first, sim_link_local_address(first->nic));
		*(sim_one_in(2) ? &first->is_gone : &first->is_stranded) = true;
	}
	sim_run_job(talk_promptly, DEADLINE_NS);
}

static void chat_on_the_fast_rail(void)
{
	size_t size = SIM_PICK(1000, 8000, 60000);
	static size_t agreed_size;

	agreed_size = agreed_size ? agreed_size : size;
	sim_open();
	stage_ping_pong(agreed_size > 10000 ? 200 : 1000, agreed_size);
	sim_barrier();

	uint64_t slow_bytes = stage_rail_bytes(!fast_rail),
		 fast_bytes = stage_rail_bytes(fast_rail);
	stage_ping_pong(50, agreed_size);
	CHECK(10 * (stage_rail_bytes(!fast_rail) - slow_bytes) <
	      stage_rail_bytes(fast_rail) - fast_bytes);
}

SIM_TEST(small_messages_take_the_port_that_reports_more, 8)
{
	stage_rails(sim_one_in(2) ? STAGE_UDP : STAGE_RC, 2, 1250);
	sim_launcher.has_pmix = sim_one_in(2);
	fast_rail = sim_below(2);
	for (int rank = 0; rank < 2; rank++) {
		sim_set_gigabits(stage_nic(rank, fast_rail), 100);
		sim_set_gigabits(stage_nic(rank, !fast_rail), rank ? 10 : SIM_PICK(10, 100));
	}
	sim_run_job(chat_on_the_fast_rail, DEADLINE_NS);
}

SIM_TEST(small_messages_leave_a_rail_that_is_slow_or_lossy, 18)
{
	unsigned fault = sim_below(3);

	stage_rails(fault == 2 || sim_one_in(2) ? STAGE_UDP : STAGE_RC, 2, 1250);
	fast_rail = 1;
	for (int rank = 0; rank < 2; rank++) {
		struct sim_nic *nic = stage_nic(rank, 0);

		nic->bytes_per_us = fault == 0 ? 12 : nic->bytes_per_us;
		nic->extra_latency_ns = fault == 1 ? 200 * BRAID_US : 0;
		nic->extra_loss = fault == 2 ? 100 : 0;
	}
	sim_run_job(chat_on_the_fast_rail, DEADLINE_NS);
}

static void keep_slow_rail_for_failover(void)
{
	stage_talk();
	stage_ping_pong(3, 4 * SIM_MIB);
	CHECK(stage_rail_bytes(0) < MESSAGE_SIZE / 10);
	sim_barrier();
	sim_start_outage(stage_nic(0, 1), SIM_DEAF_AND_MUTE, SIM_FOR_GOOD);
	stage_ping_pong(3, 4 * SIM_MIB);
	CHECK(sim_total(SIM_UDP_BYTES) < MESSAGE_SIZE / 10);
}

/* The front end is flat and slow, and each back-end NIC has a routed subnet of its own. */
SIM_TEST(near_rail_neither_hides_a_fast_routed_one_nor_shares_its_work, 6)
{
	sim_launcher.has_pmix = sim_one_in(2);
	for (int rank = 0; rank < 2; rank++) {
		struct sim_host *host = sim_add_host();

		sim_set_gigabits(sim_add_roce(host, 0, 0, AF_INET)->nic, 25);
		sim_set_gigabits(sim_add_roce(host, 1, rank, AF_INET)->nic, 400);
		sim_add_rank(host);
	}
	sim_run_job(keep_slow_rail_for_failover, DEADLINE_NS);
}

static size_t largest_delivered;

static void note_largest(struct sim_packet *packet)
{
	if (packet->largest_on_wire <= stage_nic(1, 0)->path_mtu &&
	    packet->largest_on_wire > largest_delivered)
		largest_delivered = packet->largest_on_wire;
}

static void cross_a_small_mtu(void)
{
	sim_open();
	stage_warm_up();
	if (sim_my_rank() == 0)
		stage_nic(1, 0)->path_mtu = 1500;
	stage_ping_pong(3, MESSAGE_SIZE);
	CHECK(sim_now() < 3 * BRAID_SECOND);
	stage_chat_for(2 * BRAID_SECOND, MESSAGE_SIZE);
	sim_barrier();

	uint64_t dropped = sim_total(SIM_PACKETS_TOO_LARGE), read = sim_total(SIM_RC_READ_BYTES);
	stage_ping_pong(10, MESSAGE_SIZE);
	CHECK(sim_total(SIM_PACKETS_TOO_LARGE) - dropped < 100);
	CHECK(!read || sim_total(SIM_RC_READ_BYTES) - read >= 10 * MESSAGE_SIZE);
	CHECK_EQ(sim_count_notices(sim_self(), "drops larger packets"), 1);
	CHECK_EQ(largest_delivered, stage_device(0, 0) ? 1024 + 60 : 1500);
	sim_barrier();

	stage_nic(1, 0)->path_mtu = 9000;
	stage_chat_for(15 * BRAID_SECOND, MESSAGE_SIZE);
	CHECK(largest_delivered > 4096);
}

SIM_TEST(path_mtu_is_found_with_no_icmp_and_again_when_it_grows, 12)
{
	stage_rails(stage_network_link(), 1, 1250);
	stage_nic(1, 0)->path_mtu = sim_one_in(2) ? 1500 : 0;
	sim_faults.watch = note_largest;
	sim_run_job(cross_a_small_mtu, DEADLINE_NS);
}

SIM_TEST(unequal_mtus_print_one_line, 2)
{
	stage_ranks(STAGE_UDP, 2);
	interface_of(0, 0)->mtu = 9000;
	sim_run_job(stage_talk, DEADLINE_NS);
	CHECK_EQ(sim_count_notices(sim_ranks[0].process, "MTU of 9000, and uses 1500"), 1);
	CHECK_EQ(sim_count_notices(sim_ranks[1].process, "MTU"), 0);
}

static void set_mtu(int rail, unsigned mtu)
{
	struct sim_nic *nic = stage_nic(0, rail);

	nic->has_changed_mtu = true;
	interface_of(0, rail)->mtu = mtu;
	if (nic->device)
		nic->device->port.active_mtu = mtu < 4200 ? IBV_MTU_1024 : IBV_MTU_4096;
}

static void outlast_a_dip_in_the_mtu(void)
{
	stage_talk();
	set_mtu(0, 1500);
	stage_chat_for(300 * BRAID_MS, MESSAGE_SIZE);
	CHECK(sim_now() < BRAID_SECOND);
	sim_barrier();
	set_mtu(0, 9000);
	stage_chat_for(5 * BRAID_SECOND, MESSAGE_SIZE);

	uint64_t datagrams = sim_total(SIM_UDP_DATAGRAMS), runs = sim_total(SIM_GSO_SENDS);
	stage_ping_pong(10, MESSAGE_SIZE);
	CHECK(sim_total(SIM_UDP_DATAGRAMS) - datagrams < 20 * MESSAGE_SIZE / 4000);
	CHECK(stage_device(0, 0) || sim_total(SIM_GSO_SENDS) - runs >= 20);
}

SIM_TEST(mtu_of_a_port_is_followed_down_and_up, 8)
{
	stage_rails(sim_one_in(2) ? STAGE_UDP : STAGE_RC, 1 + sim_below(2), 1250);
	sim_run_job(outlast_a_dip_in_the_mtu, DEADLINE_NS);
}

static void remake(int rail, bool has_new_address)
{
	struct sim_interface *old = interface_of(0, rail);

	old->is_gone = true;
	sim_sleep(100 * BRAID_MS);
	old->index = ++stage_host(0)->last_interface_index;
	if (has_new_address)
		sim_add_address(old, sim_routable_address(old->nic, AF_INET, 1));
	else
		old->is_gone = false;
}

/* The peer may be idle all the while, and must still be told. */
static void remake_each_interface(void)
{
	static bool has_new_address, is_idle;

	if (sim_my_rank() == 0) {
		has_new_address = sim_one_in(2);
		is_idle = sim_one_in(2);
	}
	sim_open();
	stage_ping_pong(2, is_idle ? 8 : MESSAGE_SIZE);
	for (int rail = 0; rail < 2; rail++) {
		sim_poll_for(is_idle ? 4 * BRAID_SECOND : 0);
		if (sim_my_rank() == 0)
			remake(rail, has_new_address);
		if (!is_idle)
			stage_chat_for(3 * BRAID_SECOND, MESSAGE_SIZE);
	}
	sim_poll_for(2 * BRAID_SECOND);
	sim_barrier();
	sim_await(sim_my_rank() ? SIM_SEND(.peer = 0, .size = 8)
				: SIM_RECEIVE(.peer = SIM_ANY_RANK, .size = 8));
	stage_chat_for(4 * BRAID_SECOND, 8);
	stage_chat_for(BRAID_SECOND / 2, 10 * MESSAGE_SIZE);

	uint64_t bytes[2] = {stage_rail_bytes(0), stage_rail_bytes(1)};
	stage_ping_pong(2, 10 * MESSAGE_SIZE);
	for (int rail = 0; rail < 2; rail++)
		CHECK(stage_rail_bytes(rail) - bytes[rail] > 5 * MESSAGE_SIZE);
}

SIM_TEST(interfaces_that_are_made_again_or_readdressed_return, 8)
{
	stage_rails(STAGE_UDP, 2, 1250);
	sim_run_job(remake_each_interface, DEADLINE_NS);
}

static void gain_an_interface(void)
{
	stage_talk();
	sim_add_ethernet(sim_self()->host, 2, 0, AF_INET)->mtu = 9000;
	stage_chat_for(BRAID_SECOND, 10 * MESSAGE_SIZE);
	CHECK(stage_rail_bytes(1) > 10 * MESSAGE_SIZE);
}

SIM_TEST(interface_that_appears_in_mid_job_is_used, 2)
{
	stage_rails(STAGE_UDP, 1, 1250);
	sim_run_job(gain_an_interface, DEADLINE_NS);
}

static void stage_firewall(void)
{
	stage_ranks(STAGE_UDP, 2);
	for (int rank = 0; rank < 2; rank++) {
		stage_host(rank)->first_open_port = 50000;
		stage_host(rank)->last_open_port = 50500;
	}
}

SIM_TEST(range_of_ports_passes_a_firewall, 6)
{
	bool is_by_port = sim_one_in(2);

	stage_firewall();
	for (int rank = 0; rank < 2; rank++) {
		sim_ranks[rank].ports = rank ? "50000-50500" : " 50498 : 50500 ";
		sim_ranks[rank].naming = is_by_port ? SIM_BY_PORT : SIM_BY_NAME;
		sim_ranks[rank].bootstrap_port = is_by_port ? 50499 : 0;
	}
	sim_run_job(talk_promptly, DEADLINE_NS);
}

SIM_TEST(silent_peer_suggests_a_firewall, 1)
{
	stage_firewall();
	stage_set_timeout("3");
	sim_run_job(stage_send_in_vain, DEADLINE_NS);
	CHECK(sim_count_notices(sim_ranks[0].process,
				"firewall is in the way, set FI_BRAID_PORTS"));
}

static void ask_for_a_connection_behind_a_queue(void)
{
	sim_open();
	stage_ping_pong(2, 8);
	stage_nic(sim_my_rank(), 0)->extra_latency_ns = 400 * BRAID_MS;
	for (int i = 0; i < 64; i++) {
		SIM_SEND(.peer = 1 - sim_my_rank(), .size = 8);
		SIM_RECEIVE(.peer = 1 - sim_my_rank(), .size = 8);
	}
	sim_await_all();
	sim_barrier();
}

SIM_TEST(mtu_pings_do_not_feed_a_queue, 2)
{
	stage_rails(STAGE_RC, 1, 1000);
	sim_run_job(ask_for_a_connection_behind_a_queue, 60 * BRAID_SECOND);
	/* Three seconds of hellos take most of this. */
	CHECK(stage_rail_bytes(0) < 500 * SIM_KIB);
}
