/* Opens verbs devices, and turns each port into a rail by choosing its GID and P_Key. */
#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "rail/discovery.h"

#define PKEY_FULL_MEMBER 0x8000
#define PKEY_DEFAULT 0x7fff
#define GID_INDEX_LIMIT 256 /* ibv_global_route has eight bits for it */

static void reject(struct braid_rails *rails, const char *name, const char *reason)
{
	braid_info("%s is not used: %s\n", name, reason);
	braid_append(rails->rejections, sizeof(rails->rejections), "%s%s: %s",
		     *rails->rejections ? "; " : "", name, reason);
}

static enum braid_rail_kind kind_of(const struct ibv_port_attr *port, uint32_t gid_type)
{
	if (port->link_layer != IBV_LINK_LAYER_ETHERNET)
		return BRAID_RAIL_INFINIBAND;
	return gid_type == IBV_GID_TYPE_ROCE_V2 ? BRAID_RAIL_ROCE_V2 : BRAID_RAIL_ROCE_V1;
}

/* Every host ranks alike, so both ends arrive at the same version and family. Higher is better. */
static int gid_merit(const struct braid_locator *locator)
{
	if (locator->kind == BRAID_RAIL_INFINIBAND)
		return 1;
	if (locator->kind == BRAID_RAIL_ROCE_V1)
		return 1 + braid_ip_is_v4(&locator->ip) + !braid_ip_is_link_local(&locator->ip);
	return 4 + braid_ip_is_v4(&locator->ip) + 2 * !braid_ip_is_link_local(&locator->ip);
}

/* 0 if FI_BRAID_GID rules it out. The GID that peers know stays, whichever slot it has moved to. */
static int merit_for(const struct braid_rail *candidate, const struct braid_locator *former,
		     const struct braid_settings *settings)
{
	const struct braid_gid_choice *choice = &settings->gid;
	const struct braid_locator *locator = &candidate->locator;
	bool is_roce = locator->kind != BRAID_RAIL_INFINIBAND;
	bool is_former = locator->kind == former->kind &&
			 !memcmp(&locator->ip, &former->ip, sizeof(former->ip));

	if ((choice->has_index && candidate->gid_index != choice->index) ||
	    braid_ip_common_bits(&choice->subnet, &locator->ip) < choice->subnet_bits ||
	    (is_roce && choice->roce_version &&
	     choice->roce_version != (locator->kind == BRAID_RAIL_ROCE_V2 ? 2 : 1)) ||
	    (is_roce && choice->ip_version &&
	     choice->ip_version != (braid_ip_is_v4(&locator->ip) ? 4 : 6)))
		return 0;
	return 2 * gid_merit(locator) + is_former;
}

/* Fills in the best GID that the settings allow, and returns what stood in the way, if anything. */
static const char *choose_gid(struct braid_discovery *discovery, const struct ibv_port_attr *port,
			      struct braid_rail *rail, bool *is_allowed)
{
	static const uint8_t no_guid[8];
	struct braid_rail candidate = *rail;
	const struct braid_locator former = rail->locator;
	bool has_gid = false, is_named = false;
	int best = 0;

	for (int index = 0; index < port->gid_tbl_len && index < GID_INDEX_LIMIT; index++) {
		struct ibv_gid_entry entry;

		if (ibv_query_gid_ex(rail->nic->context, rail->port_number, index, &entry, 0))
			continue;
		candidate.locator.kind = kind_of(port, entry.gid_type);
		if (candidate.locator.kind == BRAID_RAIL_INFINIBAND &&
		    !memcmp(entry.gid.raw + 8, no_guid, sizeof(no_guid)))
			continue;
		has_gid = true;
		candidate.gid_index = index;
		memcpy(&candidate.locator.ip, entry.gid.raw, sizeof(entry.gid.raw));
		if (!entry.ndev_ifindex || !if_indextoname(entry.ndev_ifindex, candidate.interface))
			*candidate.interface = '\0';

		/* Excluding one address of a port must not leave the port in use on another. */
		if (!braid_discovery_allows(discovery, &candidate, rail->nic->name)) {
			if (discovery->settings->rails_are_excluded) {
				*is_allowed = false;
				return NULL;
			}
			continue;
		}
		is_named = true;
		if (merit_for(&candidate, &former, discovery->settings) > best) {
			best = merit_for(&candidate, &former, discovery->settings);
			*rail = candidate;
		}
	}
	if (has_gid && !best && is_named) {
		*is_allowed = true;
		return "it has no GID that FI_BRAID_GID allows";
	}
	*is_allowed = has_gid ? best : braid_discovery_allows(discovery, rail, rail->nic->name);
	return has_gid ? NULL : "it has no GID";
}

/* By value, since hosts keep one partition in different slots. Limited members cannot converse. */
static const char *choose_pkey(const struct ibv_port_attr *port, unsigned wanted,
			       struct braid_rail *rail)
{
	unsigned best = 0;

	for (unsigned index = 0; index < port->pkey_tbl_len; index++) {
		__be16 raw;

		if (ibv_query_pkey(rail->nic->context, rail->port_number, (int)index, &raw))
			continue;

		unsigned pkey = be16toh(raw);
		if ((pkey & PKEY_DEFAULT) && pkey > best &&
		    (!wanted || (pkey & PKEY_DEFAULT) == wanted)) {
			best = pkey;
			rail->pkey_index = index;
		}
		if (best == (PKEY_FULL_MEMBER | (wanted ? wanted : PKEY_DEFAULT)))
			break;
	}
	return best	? NULL
	       : wanted ? "it is not in the partition of FI_BRAID_PKEY"
			: "it is in no partition";
}

/* The encodings are those of the InfiniBand specification's PortInfo. */
static uint64_t bits_per_second(const struct ibv_port_attr *port)
{
	static const unsigned lanes[] = {1, 4, 8, 12, 2};
	static const unsigned megabits[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
	unsigned width = __builtin_ffs(port->active_width),
		 speed = __builtin_ffs(port->active_speed);

	return width && width <= BRAID_COUNT(lanes) && speed
		       ? 1000000ULL * lanes[width - 1] * megabits[speed - 1]
		       : 0;
}

static const char *describe_port(const struct ibv_port_attr *port, unsigned pkey,
				 struct braid_rail *rail)
{
	bool is_infiniband = port->link_layer != IBV_LINK_LAYER_ETHERNET;

	if (port->state != IBV_PORT_ACTIVE)
		return "the port is not active";
	if (is_infiniband && !port->lid)
		return "it has no LID";
	rail->locator.mtu = 128 << port->active_mtu;
	if (rail->locator.mtu < BRAID_MTU_MIN)
		return "its MTU is below 512";
	rail->locator.lid = is_infiniband ? port->lid : 0;
	rail->locator.needs_grh = !is_infiniband || (port->flags & IBV_QPF_GRH_REQUIRED);
	rail->transfer_max = port->max_msg_sz;
	rail->bits_per_second = bits_per_second(port);
	return choose_pkey(port, pkey, rail);
}

static const char *examine(struct braid_discovery *discovery, const struct ibv_port_attr *port,
			   struct braid_rail *rail, bool *is_allowed)
{
	const char *gid_problem = choose_gid(discovery, port, rail, is_allowed);
	const char *problem = describe_port(port, discovery->settings->pkey, rail);

	rail->subnet_bits = braid_interface_subnet_bits(discovery->interfaces, &rail->locator.ip);
	if (!*is_allowed)
		return BRAID_NOT_ALLOWED;
	return problem ? problem : gid_problem;
}

const char *braid_examine_port(struct braid_discovery *discovery, struct braid_rail *rail)
{
	struct ibv_port_attr port;
	bool is_allowed;

	if (ibv_query_port(rail->nic->context, rail->port_number, &port))
		return "the port cannot be queried";
	/* Reading the GID table takes a system call for each slot. */
	return port.state == IBV_PORT_ACTIVE ? examine(discovery, &port, rail, &is_allowed)
					     : "the port is not active";
}

static void consider_port(struct braid_discovery *discovery, struct braid_nic *nic, uint8_t number,
			  bool keeps_dead)
{
	struct braid_rail rail = {.nic = nic, .port_number = number};
	struct ibv_port_attr port;
	bool is_allowed;

	braid_append(rail.name, sizeof(rail.name), "%s", nic->name);
	if (nic->limits.phys_port_cnt > 1)
		braid_append(rail.name, sizeof(rail.name), ":%u", number);
	if (ibv_query_port(nic->context, number, &port)) {
		reject(discovery->rails, rail.name, "the port cannot be queried");
		braid_discovery_omit(discovery, &rail, true, "the port cannot be queried");
		return;
	}

	const char *problem = examine(discovery, &port, &rail, &is_allowed);
	if (!is_allowed || (problem && !keeps_dead))
		braid_discovery_omit(discovery, &rail, true, problem);
	if (!is_allowed)
		return;
	if (problem)
		reject(discovery->rails, rail.name, problem);
	rail.problem = problem;
	rail.is_up = !problem;
	if (rail.is_up || keeps_dead)
		braid_discovery_add(discovery, &rail);
}

void braid_nic_close(struct braid_nic *nic)
{
	if (nic->protection)
		ibv_dealloc_pd(nic->protection);
	if (nic->context)
		ibv_close_device(nic->context);
	braid_map_destroy(&nic->handles);
	memset(nic, 0, sizeof(*nic));
}

static const char *open_nic(struct braid_nic *nic, struct ibv_device *device)
{
	if (device->transport_type != IBV_TRANSPORT_IB)
		return "it is neither InfiniBand nor RoCE";
	nic->context = ibv_open_device(device);
	if (!nic->context)
		return "the device cannot be opened";
	if (ibv_query_device(nic->context, &nic->limits))
		return "the device cannot be queried";
	if (fcntl(nic->context->async_fd, F_SETFL, O_NONBLOCK))
		return "its events cannot be polled";
	nic->protection = ibv_alloc_pd(nic->context);
	return nic->protection ? NULL : "it gave no protection domain";
}

static void omit_device(const struct braid_discovery *discovery, const char *name,
			const char *reason)
{
	struct braid_rail rail = {0};

	braid_append(rail.name, sizeof(rail.name), "%s", name);
	braid_discovery_omit(discovery, &rail, true, reason);
}

static void consider_device(struct braid_discovery *discovery, struct ibv_device *device,
			    bool keeps_dead)
{
	struct braid_rails *rails = discovery->rails;
	struct braid_nic *nic = &rails->nics[rails->nic_count];
	bool is_used = false;

	nic->index = rails->nic_count;
	pthread_mutex_init(&nic->handles_mutex, NULL);
	nic->name = ibv_get_device_name(device);

	const char *problem = open_nic(nic, device);
	if (problem &&
	    braid_discovery_allows(discovery, &(struct braid_rail){.port_number = 1}, nic->name))
		reject(rails, nic->name, problem);
	if (problem)
		omit_device(discovery, nic->name, problem);
	for (unsigned number = 1; !problem && number <= nic->limits.phys_port_cnt; number++)
		consider_port(discovery, nic, number, keeps_dead);
	for (unsigned i = 0; i < rails->count; i++)
		is_used |= rails->rails[i].nic == nic;
	if (is_used)
		rails->nic_count++;
	else
		braid_nic_close(nic);
}

void braid_discover_ports(struct braid_discovery *discovery)
{
	int count = 0;
	struct ibv_device **devices = ibv_get_device_list(&count);

	if (!devices)
		return;
	for (int i = 0; i < count; i++) {
		if (discovery->device &&
		    strcmp(discovery->device, ibv_get_device_name(devices[i])) != 0)
			continue;
		/* A dead port may come up later, but must not take the place of a live one. */
		if (discovery->rails->nic_count < BRAID_NIC_MAX) {
			consider_device(discovery, devices[i],
					count <= BRAID_NIC_MAX || discovery->device);
			continue;
		}
		braid_warn("more than %d devices: leaving out %s\n", BRAID_NIC_MAX,
			   ibv_get_device_name(devices[i]));
		omit_device(discovery, ibv_get_device_name(devices[i]), "12 devices are in use");
	}
	ibv_free_device_list(devices);
}
