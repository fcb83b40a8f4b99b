/* Addressing: which port a LID or a GID reaches, address handles, and the packets' envelopes. */
#include <stdlib.h>
#include <string.h>

#include "tests/sim/model/sockets.h"
#include "tests/sim/verbs/objects.h"

#define FULL_MEMBER 0x8000
#define HEADER_BYTES 60
/* A handle this old may be made again, in case its neighbour has moved. */
#define RENEWAL_NS BRAID_SECOND

static bool is_roce(const struct sim_device *device)
{
	return device->port.link_layer == IBV_LINK_LAYER_ETHERNET;
}

static bool is_ipv4(const union ibv_gid *gid)
{
	return !gid->global.subnet_prefix && gid->raw[10] == 0xff && gid->raw[11] == 0xff;
}

static bool is_link_local(const union ibv_gid *gid)
{
	return gid->raw[0] == 0xfe && gid->raw[1] == 0x80;
}

static bool is_gid(const struct ibv_gid_entry *entry, const union ibv_gid *gid, uint32_t type)
{
	return entry->gid_type == type && !memcmp(entry->gid.raw, gid->raw, sizeof(gid->raw));
}

static bool holds_gid(const struct sim_device *device, const union ibv_gid *gid, uint32_t type)
{
	for (int slot = 0; slot < SIM_GID_SLOTS; slot++)
		if (is_gid(&device->gids[slot], gid, type) ||
		    is_gid(&device->withdrawn_gids[slot], gid, type))
			return true;
	return false;
}

static bool is_stranded(const struct sim_device *device, const union ibv_gid *gid)
{
	const struct sim_interface *interface =
		sim_interface_find(device->nic->host, (const struct in6_addr *)gid);

	return interface && interface->is_stranded;
}

static bool reaches(const struct sim_device *source, const struct ibv_ah_attr *attributes,
		    const struct sim_device *target)
{
	const struct ibv_global_route *grh = &attributes->grh;

	if (target->nic->plane != source->nic->plane || is_roce(target) != is_roce(source))
		return false;
	if (!is_roce(source))
		return target->port.lid == attributes->dlid &&
		       (!attributes->is_global || holds_gid(target, &grh->dgid, IBV_GID_TYPE_IB));

	const struct ibv_gid_entry *own = &source->gids[grh->sgid_index];
	if (!holds_gid(target, &grh->dgid, own->gid_type) || is_stranded(source, &own->gid) ||
	    is_stranded(target, &grh->dgid))
		return false;
	if (target->nic->subnet == source->nic->subnet)
		return true;
	if (own->gid_type != IBV_GID_TYPE_ROCE_V2 || is_link_local(&own->gid) ||
	    is_link_local(&grh->dgid))
		return false;
	SIM_REQUIRE(grh->hop_limit > 1, "hop limit %d does not cross a router", grh->hop_limit);
	return true;
}

static struct sim_device *find_destination(const struct sim_device *source,
					   const struct ibv_ah_attr *attributes)
{
	const struct sim_host *host;
	struct sim_device *target;

	for (size_t i = 0; (host = sim_queue_at(&sim_hosts, i)); i++)
		for (size_t j = 0; (target = sim_queue_at(&host->devices, j)); j++)
			if (reaches(source, attributes, target))
				return target;
	return NULL;
}

int sim_path_resolve(struct sim_path *path, struct sim_device *source,
		     const struct ibv_ah_attr *attributes)
{
	const struct ibv_global_route *grh = &attributes->grh;

	SIM_REQUIRE(attributes->port_num == (source->first_port ? 2 : 1), "a path names port %d",
		    attributes->port_num);
	SIM_REQUIRE(attributes->sl < 16, "a path names service level %d", attributes->sl);
	SIM_REQUIRE(is_roce(source) || attributes->dlid, "an InfiniBand path needs a LID");
	SIM_REQUIRE(attributes->is_global || !(source->port.flags & IBV_QPF_GRH_REQUIRED),
		    "this port requires a GRH");
	SIM_REQUIRE(grh->sgid_index < SIM_GID_SLOTS, "a path names empty GID slot %d",
		    grh->sgid_index);
	if (attributes->is_global && sim_gid_is_empty(&source->gids[grh->sgid_index].gid)) {
		/* No program can help racing with a change of the table. */
		SIM_REQUIRE(source->gid_changes, "a path names empty GID slot %d", grh->sgid_index);
		return ENODATA;
	}
	if (is_roce(source) && is_ipv4(&source->gids[grh->sgid_index].gid) != is_ipv4(&grh->dgid))
		return EINVAL;
	*path = (struct sim_path){*attributes, find_destination(source, attributes),
				  source->gids[grh->sgid_index], source->gid_changes, 0};
	path->destination_moves = path->destination ? path->destination->moves : 0;

	bool is_answered = path->destination && !path->destination->nic->down && !source->nic->down;
	if (is_answered || !is_roce(source) || !source->resolves_neighbours)
		return 0;
	sim_charge(SIM_NEIGHBOUR_NS);
	return ETIMEDOUT;
}

/* On RoCE each handle costs a call into the kernel, and perhaps a neighbour's resolution. */
static void check_is_new(const struct sim_pd *pd, const struct sim_path *path)
{
	const struct ibv_global_route *grh = &path->attributes.grh;
	const struct sim_ah *other;

	for (size_t i = 0; (other = sim_queue_at(&pd->ahs, i)); i++)
		SIM_REQUIRE(other->path.attributes.port_num != path->attributes.port_num ||
				    other->path.gid_changes != path->gid_changes ||
				    sim_now() - other->made_at_ns >= RENEWAL_NS ||
				    other->path.attributes.grh.flow_label != grh->flow_label ||
				    other->path.attributes.grh.sgid_index != grh->sgid_index ||
				    memcmp(&other->path.attributes.grh.dgid, &grh->dgid,
					   sizeof(grh->dgid)) != 0,
			    "a second address handle for one RoCE port; share the first");
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	if (SIM_REFUSES())
		return NULL;

	struct sim_device *device = sim_port_of(sim_context_of(pd->context), attr->port_num);
	struct sim_path path;

	SIM_REQUIRE(device, "a path names port %d", attr->port_num);
	if (device->lacks_ud)
		return sim_refuse(EOPNOTSUPP);
	/* With no destination at all, it can only be a test of whether the call exists. */
	if (is_roce(device) && !attr->is_global && sim_gid_is_empty(&attr->grh.dgid))
		return sim_refuse(EINVAL);

	int error = sim_path_resolve(&path, device, attr);
	if (error)
		return sim_refuse(error);
	if (is_roce(device)) {
		check_is_new((struct sim_pd *)pd, &path);
		sim_charge(sim_costs.command_ns / 4);
		sim_verbs_block();
	}
	if (sim_chance(sim_faults.ah_refusal) ||
	    ((struct sim_pd *)pd)->ahs.count >= (size_t)device->limits.max_ah) {
		sim_self()->counters[SIM_AH_REFUSALS]++;
		return sim_refuse(ENOMEM);
	}

	struct sim_ah *ah = sim_allocate(sizeof(*ah));
	*ah = (struct sim_ah){
		.verbs = {.context = pd->context, .pd = pd}, .path = path, .made_at_ns = sim_now()};
	sim_queue_push(&((struct sim_pd *)pd)->ahs, ah);
	sim_self()->counters[SIM_AHS_CREATED]++;
	return &ah->verbs;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	SIM_REQUIRE(!((struct sim_ah *)ah)->requests,
		    "destroyed an address handle that a posted send still uses");
	sim_queue_remove(&((struct sim_pd *)ah->pd)->ahs, ah);
	free(ah);
	return 0;
}

static uint16_t pkey_of(const struct sim_qp *qp)
{
	return qp->port->pkeys[qp->attributes.pkey_index];
}

static void check_admitted(const struct sim_qp *qp, const struct sim_wire *wire)
{
	uint16_t own = pkey_of(qp);

	SIM_REQUIRE(!((own ^ wire->packet.pkey) & ~FULL_MEMBER) &&
			    (own | wire->packet.pkey) & FULL_MEMBER,
		    "P_Key %#x does not admit %#x", own, wire->packet.pkey);
	SIM_REQUIRE(wire->has_grh || !(wire->destination->port.flags & IBV_QPF_GRH_REQUIRED),
		    "the receiving port requires a GRH");
}

static bool has_lost_its_pkey(const struct sim_qp *qp, const struct sim_wire *wire)
{
	return (qp->port->has_moved_pkey && !pkey_of(qp)) ||
	       (wire->source->has_moved_pkey && !wire->packet.pkey);
}

static void arrive(struct sim_packet *packet)
{
	struct sim_wire *wire = SIM_CONTAINER(packet, struct sim_wire, packet);
	struct sim_qp *qp = sim_qp_find(wire->destination, wire->destination_qp);
	bool is_ud = packet->carrier == SIM_UD;

	if (qp && !qp->context->owner->killed && is_ud == (qp->verbs.qp_type == IBV_QPT_UD) &&
	    qp->verbs.state >= IBV_QPS_RTR && qp->verbs.state != IBV_QPS_ERR &&
	    !has_lost_its_pkey(qp, wire)) {
		check_admitted(qp, wire);
		(is_ud ? sim_ud_arrive : sim_rc_arrive)(qp, wire);
	}
	free(wire);
}

enum sim_wire_kind sim_wire_kind_of(const struct sim_packet *packet)
{
	return packet->carrier == SIM_RC ? SIM_CONTAINER(packet, struct sim_wire, packet)->kind
					 : SIM_WIRE_SEND;
}

struct sim_wire *sim_wire_create(struct sim_qp *qp, enum sim_wire_kind kind, size_t size)
{
	struct sim_wire *wire = sim_allocate(sizeof(*wire) + size);

	*wire = (struct sim_wire){
		.packet = {.footprint = sizeof(*wire) + size,
			   .carrier = qp->verbs.qp_type == IBV_QPT_UD ? SIM_UD : SIM_RC,
			   .sender = qp->context->owner,
			   .from = qp->port->nic,
			   .size = size,
			   .payload_offset = offsetof(struct sim_wire, payload),
			   .pkey = pkey_of(qp),
			   .arrive = arrive},
		.kind = kind,
		.source = qp->port,
		.source_qp = qp->verbs.qp_num,
		.source_serial = qp->serial,
	};
	return wire;
}

static bool has_lost_its_gid(const struct sim_path *path, const struct sim_device *source)
{
	return path->attributes.is_global &&
	       !is_gid(&source->gids[path->attributes.grh.sgid_index], &path->source_gid.gid,
		       path->source_gid.gid_type);
}

/* An InfiniBand switch goes by the LID alone. */
static uint64_t flow_of(const struct sim_wire *wire, const struct sim_path *path)
{
	if (path->source_gid.gid_type != IBV_GID_TYPE_ROCE_V2)
		return 0;
	return path->attributes.grh.flow_label
		       ? path->attributes.grh.flow_label
		       : (uint64_t)wire->source_qp << 32 | wire->destination_qp;
}

static void apply_limits(struct sim_qp *qp, struct sim_packet *packet)
{
	bool is_read = sim_wire_kind_of(packet) == SIM_WIRE_READ_RESPONSE;
	uint64_t ceiling =
		(is_read ? qp->port->qp_read_bytes_per_us : 0) ?: qp->port->qp_bytes_per_us;
	size_t mtu = packet->carrier == SIM_RC ? sim_mtu_bytes(qp->attributes.path_mtu) : SIZE_MAX;

	packet->largest_on_wire = (packet->size < mtu ? packet->size : mtu) + HEADER_BYTES;
	if (!ceiling)
		return;
	qp->free_ns = (qp->free_ns > sim_now() ? qp->free_ns : sim_now()) +
		      packet->size * BRAID_US / ceiling;
	packet->not_before_ns = qp->free_ns;
}

uint64_t sim_wire_send(struct sim_qp *qp, struct sim_wire *wire, const struct sim_path *path,
		       uint32_t destination_qp)
{
	SIM_REQUIRE(sim_port_of(qp->context, path->attributes.port_num) == qp->port,
		    "sent by an address handle of another port");
	wire->has_grh = path->attributes.is_global;
	wire->packet.service_level = path->attributes.sl;
	if (wire->has_grh) {
		wire->packet.traffic_class = path->attributes.grh.traffic_class;
		wire->packet.sender->counters[SIM_GRH_SENDS]++;
		wire->source->sends_by_gid[path->attributes.grh.sgid_index]++;
	}
	if (!path->destination || has_lost_its_gid(path, wire->source) ||
	    path->destination_moves != path->destination->moves) {
		wire->packet.sender->counters[SIM_UNROUTABLE]++;
		free(wire);
		return sim_now();
	}
	wire->destination = path->destination;
	wire->destination_qp = destination_qp;
	wire->packet.to = path->destination->nic;
	wire->packet.flow = flow_of(wire, path);
	apply_limits(qp, &wire->packet);
	return sim_network_send(&wire->packet);
}
