/* Chooses the machines of a random job, with the oddities that real ones have. */
#include <errno.h>

#include "tests/cuda/stand_in/control.h"
#include "tests/sim/model/launcher.h"
#include "tests/sim/model/network.h"
#include "tests/sim/random/random.h"

#define SECOND_RAIL_FIRST_LID 100
#define FIRST_BOOTSTRAP_PORT 7000

enum fabric {
	ETHERNET,
	INFINIBAND,
	ROCE_V2,
	ROCE_V1,
	MIXED, /* Ethernet everywhere, and on each host any of the others or none */
	FABRIC_COUNT
};

enum plane {
	ETHERNET_PLANE,
	INFINIBAND_PLANE,
	ROCE_PLANE,
	SECOND_RAIL_PLANE
};

struct site {
	enum fabric fabric;
	int family;
	bool is_routed, has_ethernet, has_second_rail, repeats_lids, has_odd_devices, has_ports;
	uint32_t address_format;
	uint16_t partition;
	size_t switch_queue_bytes;
};

static void limit_device(struct sim_device *device)
{
	device->max_inline = SIM_PICK(0, 60, 220, 956);
	device->max_rc_qps = SIM_PICK(1, 3, 65536, 65536);
	device->limits.max_qp_wr = SIM_PICK(16, 100, 16384);
	device->limits.max_srq_wr = SIM_PICK(16, 100, 16384);
	device->limits.max_cqe = SIM_PICK(255, 4096, 1 << 20);
	device->limits.max_qp_rd_atom = SIM_PICK(1, 4, 16, 128);
	device->limits.max_qp_init_rd_atom = SIM_PICK(1, 4, 16, 128);
	device->port.max_msg_sz = SIM_PICK(64 * SIM_KIB, 1 << 30);
	if (sim_one_in(10))
		device->limits.max_srq = 0;
}

static void shuffle_gids(struct sim_device *device)
{
	for (int slot = SIM_GID_SLOTS - 1; slot > 0; slot--) {
		struct ibv_gid_entry *other = &device->gids[sim_below(slot + 1)], entry = *other;

		*other = device->gids[slot];
		device->gids[slot] = entry;
	}
}

static void add_device(const struct site *site, struct sim_host *host, enum fabric fabric,
		       int plane)
{
	int subnet = site->is_routed && fabric == ROCE_V2 ? host->index % 2 : 0;
	struct sim_device *device;

	if (fabric == INFINIBAND) {
		device = sim_add_infiniband(host, plane);
		device->port.flags = sim_one_in(3) ? IBV_QPF_GRH_REQUIRED : 0;
		device->pkeys[0] = 0;
		device->pkeys[sim_below(SIM_PKEY_SLOTS)] = site->partition;
	} else {
		device = sim_add_roce(host, plane, subnet, site->family);
		device->resolves_neighbours = sim_one_in(2);
		if (fabric == ROCE_V1)
			device->gids[1] = device->gids[3] = (struct ibv_gid_entry){0};
		shuffle_gids(device);
	}
	device->port.active_mtu = SIM_PICK(IBV_MTU_512, IBV_MTU_1024, IBV_MTU_2048, IBV_MTU_4096);
	device->soft = sim_one_in(4);
	device->reuses_qp_numbers = sim_one_in(2);
	if (site->has_odd_devices)
		limit_device(device);
}

/*
 * Where LIDs repeat between planes, nothing tells a sender which of a host's ports it will reach.
 * Both must then accept the same packets, or no program could keep the model's rules.
 */
static void reconcile_lids(const struct site *site, const struct sim_host *host)
{
	const struct sim_device *first = sim_queue_at(&host->devices, 0);
	struct sim_device *second = sim_queue_at(&host->devices, 1);

	if (site->repeats_lids) {
		second->port.flags = first->port.flags;
		second->port.active_mtu = first->port.active_mtu;
	} else {
		second->port.lid += SECOND_RAIL_FIRST_LID;
	}
}

static void add_host(const struct site *site)
{
	struct sim_host *host = sim_add_host();
	enum fabric fabric = site->fabric == MIXED ? sim_below(ROCE_V1) : site->fabric;
	struct sim_nic *nic;

	host->lockable_bytes = site->has_odd_devices ? SIM_PICK(0, 0, 8 * SIM_MIB) : 0;
	host->refuses_cma = sim_one_in(3);
	host->gso_error = SIM_PICK(0, 0, 0, EIO, EINVAL);
	host->predates_gso = sim_one_in(8);
	host->refuses_gro = host->predates_gso || sim_one_in(4);
	host->socket_buffer_limit = SIM_PICK(16 * SIM_KIB, 208 * SIM_KIB, 4 * SIM_MIB);
	if (site->has_ethernet)
		sim_add_ethernet(host, ETHERNET_PLANE, site->is_routed ? host->index % 2 : 0,
				 site->family)
			->mtu = SIM_PICK(1280, 1500, 1500, 9000);
	if (fabric != ETHERNET)
		add_device(site, host, fabric,
			   fabric == INFINIBAND ? INFINIBAND_PLANE : ROCE_PLANE);
	if (site->fabric == fabric && fabric != ETHERNET && site->has_second_rail)
		add_device(site, host, fabric, SECOND_RAIL_PLANE);
	if (site->fabric == INFINIBAND && site->has_second_rail)
		reconcile_lids(site, host);
	for (size_t i = 0; (nic = sim_queue_at(&host->nics, i)); i++)
		nic->switch_queue_bytes = site->switch_queue_bytes;
}

static const char *choose_links(enum fabric fabric)
{
	static const char *const with_udp[] = {"all", "all", "rc,udp", "shm,udp", "udp"};
	static const char *const with_rdma[] = {"all", "all", "shm,rc", "rc", "rc,udp", "ud"};

	if (fabric == ETHERNET || fabric == MIXED)
		return with_udp[sim_below(SIM_LENGTH(with_udp))];
	return with_rdma[sim_below(SIM_LENGTH(with_rdma))];
}

void sim_choose_habits(struct sim_rank *rank)
{
	rank->mr_mode = SIM_PICK(0, FI_MR_PROV_KEY) | SIM_PICK(0, FI_MR_VIRT_ADDR) |
			(sim_one_in(8) ? 0 : FI_MR_ALLOCATED);
	rank->waiting = SIM_PICK(SIM_POLLS, SIM_POLLS, SIM_BLOCKS, SIM_WATCHES_DESCRIPTOR);
	rank->reports_sources = sim_one_in(2);
	rank->context_count = sim_one_in(6) ? 1 + sim_below(3) : 0;
	rank->counter_count = sim_one_in(8) ? SIM_TALLY_COUNT : SIM_PICK(0, SIM_TALLY_REMOTE_WRITE);
}

/* A wildcard of the family that the hosts lack could not be reached. */
static void open_bootstrap_port(const struct site *site, struct sim_rank *rank)
{
	rank->bootstrap_port = FIRST_BOOTSTRAP_PORT + rank->process->rank;
	if ((site->family == AF_INET6 && !site->address_format) || sim_one_in(2))
		rank->bootstrap_node = rank->process->host->name;
	rank->address_format = site->address_format;
	if (!sim_one_in(4))
		rank->naming = SIM_BY_PORT;
}

static void add_ranks(const struct site *site, int count)
{
	static const char *const rc_limits[] = {"0", "1", "1", "2", "128", "128", "128", "128"};
	const char *links = choose_links(site->fabric);

	sim_remark("FI_BRAID_LINKS=%s", links);
	for (int i = 0; i < count; i++) {
		struct sim_rank *rank = sim_add_rank(sim_queue_at(&sim_hosts, i % sim_hosts.count));

		rank->links = links;
		rank->rc_max = rc_limits[sim_below(SIM_LENGTH(rc_limits))];
		if (sim_launcher.has_pmix)
			rank->naming = SIM_PICK(SIM_BY_NAME, SIM_BY_RANK, SIM_BY_RANK_TABLE);
		if (site->has_ports)
			open_bootstrap_port(site, rank);
		sim_choose_habits(rank);
		sim_remark("rank %d: host %d, naming %d, waiting %d, FI_BRAID_RC_MAX=%s", i,
			   rank->process->host->index, rank->naming, rank->waiting, rank->rc_max);
	}
}

void sim_choose_cluster(void)
{
	struct site site = {.fabric = sim_below(FABRIC_COUNT)};
	int host_count = SIM_PICK(1, 2, 2, 2, 3, 3, 4);

	sim_launcher.has_pmix = sim_one_in(2);
	sim_launcher.longest_fetch_ns = SIM_PICK(50 * BRAID_US, 20 * BRAID_MS);
	sim_launcher.longest_publication_ns = SIM_PICK(0, 0, 50 * BRAID_MS);
	sim_latency_ns = SIM_PICK(1, 2, 20, 300) * BRAID_US;
	site.family = sim_one_in(3) ? AF_INET6 : AF_INET;
	site.is_routed = sim_one_in(3);
	site.has_ethernet = site.fabric == ETHERNET || site.fabric == MIXED || sim_one_in(2);
	site.has_second_rail = sim_one_in(4);
	site.repeats_lids = sim_one_in(2);
	site.has_odd_devices = sim_one_in(3);
	site.partition = SIM_PICK(0xffff, 0x8012);
	site.switch_queue_bytes = SIM_PICK(0, 0, 16 * SIM_KIB, 64 * SIM_KIB);
	/* A native address has no room for an IPv6 locator beside a GID. */
	if (site.fabric == MIXED && !sim_launcher.has_pmix)
		site.family = AF_INET;
	site.has_ports = site.has_ethernet && sim_one_in(3);
	if (site.has_ports && sim_one_in(2))
		site.address_format = site.family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
	sim_remark("fabric %d, IPv%d, %d hosts, PMIx %d, routed %d, Ethernet %d, second rail %d, "
		   "odd devices %d",
		   site.fabric, site.family == AF_INET ? 4 : 6, host_count, sim_launcher.has_pmix,
		   site.is_routed, site.has_ethernet, site.has_second_rail, site.has_odd_devices);

	for (int i = 0; i < host_count; i++)
		add_host(&site);
	add_ranks(&site, sim_one_in(20) ? 12 : host_count + sim_below(4));
}

void sim_choose_gpus(void)
{
	const struct sim_host *host;
	struct sim_device *device;

	sim_use_gpu(SIM_PICK(300, 700, 1000));
	stand_in_faults.lacks_dmabuf = sim_one_in(5);
	stand_in_faults.pinned_size_max = sim_one_in(5) ? SIM_KIB : 0;
	for (size_t i = 0; (host = sim_queue_at(&sim_hosts, i)); i++) {
		for (size_t j = 0; (device = sim_queue_at(&host->devices, j)); j++) {
			device->takes_dmabufs = !sim_one_in(3);
			device->has_peer_memory = sim_one_in(3);
		}
	}
}
