/* Builds hosts and gives out their names and addresses. */
#include "tests/sim/model/cluster.h"

#include <stdio.h>
#include <string.h>

struct sim_queue sim_hosts;

static struct sim_nic *add_nic(struct sim_host *host, int plane, int subnet, uint64_t bytes_per_us)
{
	struct sim_nic *nic = sim_allocate(sizeof(*nic));

	*nic = (struct sim_nic){.host = host,
				.plane = plane,
				.subnet = subnet,
				.bytes_per_us = bytes_per_us,
				.reported_megabits = bytes_per_us * 8};
	for (size_t i = 0; i < host->nics.count; i++)
		nic->ordinal +=
			((const struct sim_nic *)sim_queue_at(&host->nics, i))->plane == plane;
	sim_queue_push(&host->nics, nic);
	return nic;
}

static struct sim_interface *add_interface(struct sim_nic *nic, struct in6_addr address)
{
	struct sim_interface *interface = sim_allocate(sizeof(*interface));
	struct sim_queue *interfaces = &nic->host->interfaces;

	*interface = (struct sim_interface){.index = ++nic->host->last_interface_index,
					    .mtu = 1500,
					    .address = address,
					    .nic = nic};
	snprintf(interface->name, sizeof(interface->name), "eth%u", interface->index - 2);
	sim_queue_push(interfaces, interface);
	return interface;
}

static struct in6_addr mapped_ipv4(uint8_t a, uint8_t b, uint8_t c, uint8_t d)
{
	return (struct in6_addr){.s6_addr = {[10] = 0xff, 0xff, a, b, c, d}};
}

struct sim_host *sim_add_host(void)
{
	struct sim_host *host = sim_allocate(sizeof(*host));

	host->index = sim_hosts.count;
	snprintf(host->name, sizeof(host->name), "simhost%d", host->index);
	host->clock_offset_ns = sim_spread(BRAID_SECOND, 10000000 * BRAID_SECOND);
	host->can_fence_threads = sim_one_in(2);
	host->needs_fork_protection = sim_one_in(2);
	host->copy_bytes_per_us = 2000 << sim_mix(host->clock_offset_ns) % 4;
	host->socket_buffer_limit = 4 * SIM_MIB;
	sim_queue_push(&sim_hosts, host);

	struct sim_interface *loopback =
		add_interface(add_nic(host, -1, 0, 5000), mapped_ipv4(127, 0, 0, 1));
	snprintf(loopback->name, sizeof(loopback->name), "lo");
	loopback->loopback = true;
	loopback->mtu = 65536;
	return host;
}

/*
 * <10 + number>.<plane, subnet>.<ordinal>.<host>/16, or the same in IPv6. There the low half is as
 * random as one that is made from a MAC address.
 */
struct in6_addr sim_routable_address(const struct sim_nic *nic, int family, int number)
{
	int host = nic->host->index + 1;

	if (family == AF_INET)
		return mapped_ipv4(10 + number, nic->plane << 4 | nic->subnet, nic->ordinal, host);

	struct in6_addr address = sim_link_local_address(nic);
	memcpy(&address, (uint8_t[8]){0xfd, [4] = number, nic->plane, 0, nic->subnet}, 8);
	return address;
}

struct in6_addr sim_link_local_address(const struct sim_nic *nic)
{
	int host = nic->host->index + 1;

	return (struct in6_addr){.s6_addr = {0xfe, 0x80, [8] = 2 + 4 * nic->plane, 0x5e, 0x10, 0xff,
					     0xfe, nic->ordinal, host >> 8, host}};
}

static union ibv_gid link_local_gid(const struct sim_nic *nic)
{
	struct in6_addr address = sim_link_local_address(nic);
	union ibv_gid gid;

	memcpy(&gid, &address, sizeof(gid));
	return gid;
}

struct sim_interface *sim_add_ethernet(struct sim_host *host, int plane, int subnet, int family)
{
	struct sim_nic *nic = add_nic(host, plane, subnet, 1250);

	return add_interface(nic, sim_routable_address(nic, family, 0));
}

struct sim_interface *sim_add_bridge(struct sim_host *host, int number)
{
	struct sim_interface *bridge = add_interface(add_nic(host, -2 - host->index, number, 1250),
						     mapped_ipv4(172, 17 + number, 0, 1));

	bridge->is_inner_bridge = true;
	return bridge;
}

struct sim_interface *sim_add_address(struct sim_interface *interface, struct in6_addr address)
{
	struct sim_interface *added = sim_allocate(sizeof(*added));
	struct sim_device *device = interface->nic->device;
	uint32_t type = IBV_GID_TYPE_ROCE_V1;

	*added = *interface;
	added->address = address;
	added->is_gone = added->is_stranded = false;
	sim_queue_push(&interface->nic->host->interfaces, added);
	for (int slot = 0; device && !IN6_IS_ADDR_LINKLOCAL(&address) && slot < SIM_GID_SLOTS &&
			   type <= IBV_GID_TYPE_ROCE_V2;
	     slot++) {
		if (!sim_gid_is_empty(&device->gids[slot].gid))
			continue;
		device->gids[slot] =
			(struct ibv_gid_entry){.gid_type = type++, .ndev_ifindex = added->index};
		memcpy(&device->gids[slot].gid, &address, sizeof(address));
	}
	return added;
}

struct sim_interface *sim_interface_of(const struct sim_nic *nic)
{
	struct sim_interface *interface;

	for (size_t i = 0; (interface = sim_queue_at(&nic->host->interfaces, i)); i++)
		if (interface->nic == nic)
			break;
	return interface;
}

/* The port has one lane of 10 or 25 Gbit/s, or four of 25, 50 or 100. */
void sim_set_gigabits(struct sim_nic *nic, unsigned gigabits)
{
	nic->reported_megabits = gigabits * 1000;
	nic->bytes_per_us = gigabits * 125;
	if (!nic->device)
		return;
	nic->device->port.active_width = gigabits < 100 ? 1 : 2;
	nic->device->port.active_speed = gigabits <= 10	   ? 4
					 : gigabits <= 100 ? 32
					 : gigabits == 200 ? 64
							   : 128;
}

static const struct ibv_device_attr ordinary_limits = {
	.vendor_id = 0x2c9,
	.max_mr_size = UINT64_MAX,
	.page_size_cap = 4096,
	.max_qp = 65536,
	.max_qp_wr = 512, /* Touching the pages of deeper queues is most of a small job's time. */
	.max_sge = 16,
	.max_sge_rd = 16,
	.max_cq = 65536,
	.max_cqe = 1 << 20,
	.max_mr = 1 << 20,
	.max_pd = 65536,
	.max_qp_rd_atom = 16,
	.max_qp_init_rd_atom = 16,
	.max_ah = 1 << 20,
	.max_srq = 65536,
	.max_srq_wr = 16384,
	.max_srq_sge = 16,
	.max_pkeys = SIM_PKEY_SLOTS,
	.phys_port_cnt = 1,
};

static struct sim_device *add_device(struct sim_nic *nic, uint8_t link_layer, enum ibv_mtu mtu)
{
	struct sim_device *device = sim_allocate(sizeof(*device));

	*device = (struct sim_device){
		.verbs = {.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB},
		.nic = nic,
		.limits = ordinary_limits,
		.port = {.state = IBV_PORT_ACTIVE,
			 .max_mtu = IBV_MTU_4096,
			 .active_mtu = mtu,
			 .gid_tbl_len = SIM_GID_SLOTS,
			 .max_msg_sz = 1 << 30,
			 .pkey_tbl_len = SIM_PKEY_SLOTS,
			 .active_width = 2,
			 .active_speed = 32,
			 .phys_state = 5,
			 .link_layer = link_layer},
		.pkeys = {0xffff},
		.calls = sim_mix(nic->host->clock_offset_ns + nic->host->devices.count) % 3,
		.max_inline = 220,
		.max_rc_qps = 65536,
	};
	device->limits.node_guid = link_local_gid(nic).global.interface_id;
	snprintf(device->verbs.name, sizeof(device->verbs.name), "sim%zu",
		 nic->host->devices.count);
	nic->device = device;
	sim_queue_push(&nic->host->devices, device);
	return device;
}

struct sim_device *sim_add_infiniband(struct sim_host *host, int plane)
{
	struct sim_nic *nic = add_nic(host, plane, 0, 12500);
	struct sim_device *device = add_device(nic, IBV_LINK_LAYER_INFINIBAND, IBV_MTU_4096);

	/* Each plane has its own subnet manager, so LIDs repeat between planes. */
	device->port.lid = (nic->ordinal << 8) + host->index + 2;
	device->port.sm_lid = 1;
	device->gids[0] =
		(struct ibv_gid_entry){.gid = link_local_gid(nic), .gid_type = IBV_GID_TYPE_IB};
	return device;
}

struct sim_device *sim_add_roce(struct sim_host *host, int plane, int subnet, int family)
{
	struct sim_interface *interface = sim_add_ethernet(host, plane, subnet, family);
	struct sim_device *device =
		add_device(interface->nic, IBV_LINK_LAYER_ETHERNET, IBV_MTU_1024);

	sim_set_gigabits(device->nic, 100);
	device->port.flags = IBV_QPF_GRH_REQUIRED;
	for (int slot = 0; slot < 4; slot++) {
		struct ibv_gid_entry *entry = &device->gids[slot];

		entry->gid = link_local_gid(device->nic);
		if (slot >= 2)
			memcpy(&entry->gid, &interface->address, sizeof(entry->gid));
		entry->gid_type = slot % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
		entry->ndev_ifindex = interface->index;
	}
	return device;
}

void sim_join_ports(struct sim_device *first, struct sim_device *second)
{
	first->second_port = second;
	first->limits.phys_port_cnt = 2;
	second->first_port = first;
}

bool sim_gid_is_empty(const union ibv_gid *gid)
{
	return !gid->global.subnet_prefix && !gid->global.interface_id;
}

unsigned sim_mtu_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}
