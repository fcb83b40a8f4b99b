/*
 * Untidy hosts, as the seed has them. Some network always joins the two. The job must run, and its
 * small messages should end up on the fastest kind of rail that works.
 */
#include <stdio.h>
#include <string.h>

#include "tests/sim/scenarios/stage.h"
#include "wire/record.h"

#define MOST_NETWORKS 4
#define MESSAGES 200

enum medium {
	ETHERNET,
	ROCE,
	INFINIBAND
};

enum quirk {
	NO_QUIRK,
	SECOND_ADDRESS, /* the first reaches nobody */
	LINK_LOCAL_ONLY,
	SMALL_PATH_MTU,
	/* From here on it does not work, though nothing on the hosts shows that. */
	MISCABLED,
	ONE_WAY,
	ON_ONE_HOST,
};

static struct network {
	enum medium medium;
	enum quirk quirk;
	int family;
	bool is_routed, has_link_local;
	unsigned gigabits[2];
	struct sim_nic *nics[2];
} networks[MOST_NETWORKS];
static int network_count;

static bool works(const struct network *network)
{
	return network->quirk < MISCABLED;
}

/* Higher is better: RDMA before UDP, and then the speed of the slower end. */
static unsigned class_of(const struct network *network)
{
	unsigned gigabits = network->gigabits[network->gigabits[1] < network->gigabits[0]];

	return 1000 * (network->medium != ETHERNET) + gigabits;
}

static void choose_network(struct network *network, bool must_work)
{
	network->medium = SIM_PICK(ETHERNET, ETHERNET, ROCE, ROCE, INFINIBAND);
	network->quirk =
		sim_one_in(2) ? NO_QUIRK : sim_below(must_work ? MISCABLED : ON_ONE_HOST + 1);
	network->family = sim_one_in(4) ? AF_INET6 : AF_INET;
	network->is_routed = network->quirk != LINK_LOCAL_ONLY && sim_one_in(3);
	network->has_link_local = network->quirk == LINK_LOCAL_ONLY || sim_one_in(2);
	network->gigabits[0] = network->gigabits[1] = network->medium == ETHERNET
							      ? SIM_PICK(1, 10, 25, 100)
							      : SIM_PICK(10, 25, 100, 200, 400);
	if (sim_one_in(8))
		network->gigabits[sim_below(2)] = 10;
	sim_remark("medium %d, quirk %d, IPv%d, routed %d, %u and %u Gbit/s", network->medium,
		   network->quirk, network->family == AF_INET ? 4 : 6, network->is_routed,
		   network->gigabits[0], network->gigabits[1]);
}

static void keep_only_link_local(struct sim_interface *first)
{
	first->is_gone = true;
	if (first->nic->device)
		first->nic->device->gids[2] = first->nic->device->gids[3] =
			(struct ibv_gid_entry){0};
}

static void give_addresses(const struct network *network, struct sim_interface *first)
{
	first->mtu = network->quirk == SMALL_PATH_MTU ? 9000 : SIM_PICK(1500, 1500, 9000);
	if (first->nic->device && first->mtu == 9000)
		first->nic->device->port.active_mtu = IBV_MTU_4096;
	if (network->has_link_local)
		sim_add_address(first, sim_link_local_address(first->nic));
	if (network->quirk == SECOND_ADDRESS) {
		sim_add_address(first, sim_routable_address(first->nic, network->family, 1));
		first->is_stranded = true;
	}
	if (network->quirk == LINK_LOCAL_ONLY)
		keep_only_link_local(first);
}

static void attach(struct sim_host *host, struct network *network)
{
	int plane = 1 + (int)(network - networks), subnet = network->is_routed ? host->index : 0;
	struct sim_nic *nic;

	if (network->quirk == ON_ONE_HOST && host->index == plane % 2)
		return;
	if (network->medium == ETHERNET)
		nic = sim_add_ethernet(host, plane, subnet, network->family)->nic;
	else if (network->medium == ROCE)
		nic = sim_add_roce(host, plane, subnet, network->family)->nic;
	else
		nic = sim_add_infiniband(host, plane)->nic;
	network->nics[host->index] = nic;
	sim_set_gigabits(nic, network->gigabits[host->index]);
	if (nic->device) {
		nic->device->limits.max_qp_wr = nic->device->limits.max_srq_wr = 64;
		nic->device->resolves_neighbours = true;
	}
	if (network->medium != INFINIBAND)
		give_addresses(network, sim_interface_of(nic));
	nic->path_mtu = network->quirk == SMALL_PATH_MTU ? 1500 : 0;
	nic->plane += network->quirk == MISCABLED ? 8 * host->index : 0;
	nic->loses_sent = network->quirk == ONE_WAY && host->index == plane % 2;
}

/* Container bridges, and a service's address that every host has. */
static void add_clutter(struct sim_host *host, int *bridge_count, int more)
{
	for (; more; more--) {
		struct sim_interface *bridge = sim_add_bridge(host, (*bridge_count)++);

		if (sim_one_in(4)) {
			bridge->is_inner_bridge = false;
			bridge->is_dummy = sim_one_in(2);
		}
		if (sim_one_in(2))
			sim_add_address(bridge, sim_link_local_address(bridge->nic));
	}
}

static void add_host(void)
{
	struct sim_host *host = sim_add_host();
	int first = sim_below(network_count), bridge_count = 0;

	add_clutter(host, &bridge_count, SIM_PICK(0, 0, 1, 3, 16));
	for (int i = 0; i < network_count; i++) {
		attach(host, &networks[(first + i) % network_count]);
		add_clutter(host, &bridge_count, sim_one_in(4));
	}
	sim_add_rank(host);
}

static bool is_locator_of(const struct braid_locator *locator, const struct sim_nic *nic)
{
	const struct sim_interface *at;

	if (locator->kind == BRAID_RAIL_INFINIBAND)
		return nic->device && !memcmp(&locator->ip, &nic->device->gids[0].gid, 16);
	for (size_t i = 0; (at = sim_queue_at(&nic->host->interfaces, i)); i++)
		if (at->nic == nic && !at->is_stranded && !memcmp(&locator->ip, &at->address, 16))
			return !IN6_IS_ADDR_LINKLOCAL(&at->address) || !nic->subnet;
	return false;
}

/* Without PMIx, a sender knows only what fits in an address. */
static bool is_beyond_address(int rank)
{
	struct braid_record record;

	CHECK(!braid_record_decode(&record, sim_ranks[rank].name, sim_ranks[rank].name_size));
	for (const struct network *at = networks; at < networks + network_count; at++)
		for (unsigned i = 0; works(at) && i < record.locator_count; i++)
			if (is_locator_of(&record.locators[i], at->nics[rank]))
				return false;
	return !sim_launcher.has_pmix;
}

/* A faster network that works in one direction is as good, for that direction. */
static uint64_t bytes_on_fastest(void)
{
	unsigned best = 0;
	uint64_t bytes = 0;

	for (const struct network *at = networks; at < networks + network_count; at++)
		best = works(at) && class_of(at) > best ? class_of(at) : best;
	for (const struct network *at = networks; at < networks + network_count; at++)
		for (int rank = 0; rank < 2; rank++)
			if (class_of(at) >= best &&
			    (works(at) || (at->quirk == ONE_WAY && !at->nics[rank]->loses_sent)))
				bytes += at->nics[rank]->bytes_sent;
	return bytes;
}

/*
 * Two networks that each work one way may yet join the ranks. If none do, neither rank can learn of
 * the rail that works, and the most that braid can do is to name the remedy.
 */
static bool meets_anyhow(void)
{
	const struct sim_request request = {.peer = !sim_my_rank(),
					    .size = STAGE_TALK_SIZE,
					    .tolerated_error = FI_EHOSTUNREACH};
	const struct sim_operation *receive = sim_start_receive(request);
	int error = sim_await(sim_start_send(request));

	CHECK_EQ(sim_await(receive), error);
	CHECK(!error ||
	      sim_count_notices(sim_me()->process, "name those that work in FI_BRAID_RAILS"));
	return !error;
}

static void talk(void)
{
	uint64_t *counters = sim_self()->counters;

	sim_open();
	sim_barrier();
	counters[SIM_LAYOUTS] += !sim_my_rank();
	if (is_beyond_address(0) && is_beyond_address(1) && !meets_anyhow()) {
		counters[SIM_BEYOND_ADDRESS] += !sim_my_rank();
		return;
	}
	stage_ping_pong(2, 100 * SIM_KIB);
	stage_chat_for(3 * BRAID_SECOND, 8);
	sim_barrier();

	uint64_t bytes = bytes_on_fastest();
	stage_ping_pong(MESSAGES, 500);
	if (sim_my_rank())
		return;
	if (bytes_on_fastest() - bytes >= 2 * MESSAGES * 500)
		counters[SIM_ON_FASTEST_RAIL]++;
	else
		printf("# seed %" PRIu64 " ends on a slower rail\n", sim_current_seed());
}

static void run_layout(void)
{
	network_count = SIM_PICK(1, 2, 2, 3, 3, MOST_NETWORKS);

	int sound = sim_below(network_count);
	sim_launcher.has_pmix = sim_one_in(2);
	sim_remark("PMIx %d", sim_launcher.has_pmix);
	for (int i = 0; i < network_count; i++)
		choose_network(&networks[i], i == sound);
	add_host();
	add_host();
	stage_set_timeout("20");
	sim_longest_poll_ns = 5 * BRAID_MS;
	sim_run_job(talk, 30 * BRAID_SECOND);
}

static void try_layouts(const char *name, unsigned count)
{
	const uint64_t *totals = sim_repeat(name, run_layout, count);

	if (!totals)
		return;
	printf("# of %" PRIu64 " layouts, %" PRIu64
	       " fail with no working rail in either address, and in %" PRIu64
	       " small messages take the fastest\n",
	       totals[SIM_LAYOUTS], totals[SIM_BEYOND_ADDRESS], totals[SIM_ON_FASTEST_RAIL]);
	CHECK(100 * totals[SIM_ON_FASTEST_RAIL] >= 99 * totals[SIM_LAYOUTS]);
}

static void layouts(void)
{
	try_layouts("layouts", 300);
}
SIM_REGISTER(layouts, layouts)

static void benchmark_layouts(void)
{
	try_layouts("benchmark_layouts", 10000);
}
SIM_REGISTER(benchmark_layouts, benchmark_layouts)
