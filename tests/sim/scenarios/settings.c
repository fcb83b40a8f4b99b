/* The settings that mark traffic, and that narrow the choice of rails. */
#include "tests/sim/scenarios/stage.h"

#define MESSAGE_SIZE (300 * SIM_KIB)
#define PARTITION 0x8012
#define SERVICE_LEVEL 5
#define TRAFFIC_CLASS 104

static unsigned carriers_seen;

static void talk(void)
{
	sim_open();
	stage_warm_up();
	stage_ping_pong(2, MESSAGE_SIZE);
	sim_barrier();
}

static void check_partition(struct sim_packet *packet)
{
	carriers_seen |= 1U << packet->carrier;
	CHECK_EQ(packet->pkey, PARTITION);
	CHECK_EQ(packet->service_level, SERVICE_LEVEL);
}

SIM_TEST(partition_and_service_level_are_on_every_packet, 4)
{
	stage_ranks(STAGE_RC, 2);
	for (int rank = 0; rank < 2; rank++) {
		sim_add_infiniband(stage_host(rank), 2);
		for (int rail = 0; rail < 2; rail++)
			stage_device(rank, rail)->pkeys[1 + (rank + rail) % 3] = PARTITION;
		sim_ranks[rank].pkey = sim_one_in(2) ? "0x8012" : "0x12";
		sim_ranks[rank].service_level = "5";
	}
	sim_faults.watch = check_partition;
	sim_run_job(talk, 60 * BRAID_SECOND);
	CHECK_EQ(carriers_seen, 1U << SIM_UD | 1U << SIM_RC);
	CHECK(stage_rail_bytes(0) && stage_rail_bytes(1));
}

static void check_class(struct sim_packet *packet)
{
	carriers_seen |= 1U << packet->carrier;
	CHECK_EQ(packet->traffic_class, TRAFFIC_CLASS);
}

static void talk_by_rdma_and_then_udp(void)
{
	talk();
	if (sim_my_rank() == 0)
		sim_verbs_set_port(stage_device(0, 0), false);
	stage_ping_pong(1, MESSAGE_SIZE);
	sim_barrier();
}

SIM_TEST(traffic_class_is_on_every_packet, 6)
{
	int family = sim_one_in(2) ? AF_INET : AF_INET6;
	bool has_ports = sim_one_in(2);

	for (int rank = 0; rank < 2; rank++) {
		struct sim_host *host = sim_add_host();

		sim_add_ethernet(host, 0, 0, family);
		sim_add_roce(host, 1, 0, family);
		sim_add_rank(host)->traffic_class = rank ? "104" : "dscp 26";
		if (has_ports) {
			sim_ranks[rank].naming = SIM_BY_PORT;
			sim_ranks[rank].bootstrap_node = host->name;
			sim_ranks[rank].bootstrap_port = 7000;
		}
	}
	sim_faults.watch = check_class;
	sim_run_job(talk_by_rdma_and_then_udp, 60 * BRAID_SECOND);
	CHECK_EQ(carriers_seen, 1U << SIM_UDP | 1U << SIM_UD | 1U << SIM_RC);
}

SIM_TEST(gid_setting_chooses_the_slot, 12)
{
	static const struct {
		const char *setting;
		int slot;
	} choices[] = {{"v1,ipv6", 0}, {"v2, ipv6", 1}, {"v1", 2}, {"2", 2}, {"10.16.0.0/16", 3}};
	size_t choice = sim_below(SIM_LENGTH(choices));

	stage_rails(STAGE_RC, 1, 12500);
	sim_ranks[0].gid = sim_ranks[1].gid = choices[choice].setting;
	sim_run_job(talk, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_RC_READ_BYTES));
	for (int slot = 0; slot < SIM_GID_SLOTS; slot++)
		CHECK_EQ(!!stage_device(0, 0)->sends_by_gid[slot], slot == choices[choice].slot);
}

SIM_TEST(domain_named_after_a_device_uses_only_that_one, 4)
{
	stage_rails(STAGE_RC, 3, 12500);
	sim_ranks[0].domain_name = "sim1";
	sim_ranks[1].domain_name = sim_one_in(2) ? "sim1" : NULL;
	sim_run_job(talk, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_RC_READ_BYTES));
	CHECK(stage_nic(0, 1)->bytes_sent > 2 * MESSAGE_SIZE);
	CHECK_EQ(stage_nic(0, 0)->bytes_sent + stage_nic(0, 2)->bytes_sent, 0);
}
