/* The life of a hub: its identity, its links and its published record. */
#include "base/log.h"
#include "channel/internal.h"
#include "pmix/client.h"

_Static_assert(sizeof(struct braid_header) + BRAID_RECORD_SIZE_MAX <= BRAID_MTU_MIN,
	       "a hello fits every rail");
_Static_assert(sizeof(struct braid_header) + BRAID_FRAME_MIN <= BRAID_MTU_MIN, "so does a frame");
_Static_assert(BRAID_RECORD_SIZE_MAX <= BRAID_SHM_RECORD_MAX, "a greeting holds a record");

/* The mask depends on the id, so what a peer sees of its own tells it nothing of another's. */
uint64_t braid_hub_mask(const struct braid_hub *hub, uint64_t id)
{
	return id ^ (braid_secret_sign(hub->secret, &id, sizeof(id)) + hub->kind);
}

BRAID_SLOW void braid_hub_explain_version(struct braid_hub *hub, unsigned version)
{
	if (!hub->has_explained_version)
		braid_notice("a peer speaks wire version %u, and %s version %u; they cannot talk",
			     version, hub->local.self.host, BRAID_WIRE_VERSION);
	hub->has_explained_version = true;
}

static int choose_identity(struct braid_record *self, const struct braid_hub_config *config)
{
	int error = 0;

	self->sibling = config->sibling;
	if (config->sibling)
		self->id = config->first->id + config->sibling;
	/* Ends: 0 is reserved, and siblings must not count up to it. Few draws in 2^64 fail. */
	while (!error &&
	       (!self->id || (!config->sibling && self->id + BRAID_SIBLINGS_MAX < self->id)))
		error = braid_host_random(&self->id);
	self->node = braid_host_node_hash();
	self->is_whole = true;
	braid_host_name(self->host, sizeof(self->host));
	return error;
}

static int open_port(struct braid_hub *hub, const struct braid_ip_port *address)
{
	struct braid_record *self = &hub->local.self;

	self->has_bootstrap = true;
	self->bootstrap = *address;
	return braid_port_listen(&hub->port, &self->bootstrap);
}

static void share_memory(struct braid_hub *hub)
{
	struct braid_record *self = &hub->local.self;
	int error = braid_shm_share(&hub->shm, &hub->local.encoded_self);

	if (error)
		braid_notice("%s cannot share memory (%s): peers on this node will use the network",
			     self->host, strerror(-error));
	self->shares_memory = !error;
}

static int open_links(struct braid_hub *hub)
{
	struct braid_shm_upcalls shm_upcalls = braid_channel_shm_upcalls;
	struct braid_local *local = &hub->local;
	unsigned links = local->settings->links;

	shm_upcalls.deliver = hub->upcalls.deliver;

	int error = braid_shm_open(&hub->shm, local->self.id, hub->masked_id, &shm_upcalls, hub);
	if (error)
		return error;
	if (hub->kind == BRAID_HUB_DATAGRAMS)
		links &= braid_datagram_links(local->rails);
	braid_network_open(&hub->network, local, links, &braid_hub_network_upcalls, hub);
	if (links & BRAID_LINK_SHM)
		share_memory(hub);
	if (braid_network_carrier_count(&hub->network) || local->self.shares_memory)
		return 0;

	const char *rejections = braid_network_rejections(&hub->network);
	braid_notice(
		"%s has no usable link among those that FI_BRAID_LINKS and FI_BRAID_RAILS allow%s%s",
		local->self.host, rejections[0] ? ": " : "", rejections);
	braid_shm_close(&hub->shm);
	return -ENODEV;
}

static void publish(struct braid_hub *hub, const struct braid_hub_config *config)
{
	struct braid_local *local = &hub->local;
	struct braid_record *self = &local->self;
	struct braid_job job;

	if (self->sibling) {
		self->job = config->first->job;
		self->rank = config->first->rank;
		self->index = config->first->index;
		self->has_bootstrap = config->first->has_bootstrap;
		self->bootstrap = config->first->bootstrap;
	} else if (hub->kind != BRAID_HUB_CONNECTIONS && braid_pmix_identify(&job)) {
		uint32_t index = braid_pmix_next_index();

		/*
		 * A PMIx client that exits without finalising fails its job, so braid joins only if
		 * the process is a client already, or a setting asks.
		 */
		if (local->settings->joins_pmix || braid_pmix_is_in_use())
			braid_pmix_join(&(struct braid_job){0});
		/* Later endpoints have no name by rank, and are reached by address alone. */
		if (index <= UINT16_MAX) {
			self->job = job.hash;
			self->rank = job.rank;
			self->index = index;
		}
	}
	if (!self->job && braid_identity().rank != BRAID_NO_RANK) {
		self->has_rank = true;
		self->rank = braid_identity().rank;
	}
	braid_local_encode(local);
	local->published_revision = self->revision;
	if (self->job && !self->sibling)
		braid_pmix_put(self->index, local->encoded_self.iov_base,
			       local->encoded_self.iov_len);
}

static void init(struct braid_hub *hub, struct braid_shared *shared,
		 const struct braid_hub_config *config, const struct braid_hub_upcalls *upcalls)
{
	struct braid_reliable_upcalls reliable_upcalls = braid_remote_upcalls;

	*hub = (struct braid_hub){.upcalls = *upcalls,
				  .secret = config->secret,
				  .kind = config->kind,
				  .pinner.cache = &shared->cache,
				  .polls_until_clock = 1,
				  .moved_at_ns = BRAID_SECOND,
				  .local = {.now_ns = BRAID_SECOND, /* 0 means "never" in timers */
					    .host_now_ns = braid_host_now_ns(),
					    .sends_datagrams = config->kind == BRAID_HUB_DATAGRAMS,
					    .settings = &shared->settings,
					    .rails = &hub->rails}};
	braid_rail_view_init(&hub->rails, &shared->rails, hub->local.host_now_ns);
	braid_list_init(&hub->agenda.ready);
	braid_list_init(&hub->agenda.timed);
	braid_list_init(&hub->ending);
	braid_list_init(&hub->channels);
	reliable_upcalls.deliver = upcalls->deliver;
	reliable_upcalls.void_frame = upcalls->void_frame;
	braid_reliable_common_init(&hub->reliable, &hub->local, &hub->shm.poll_count,
				   reliable_upcalls);
	braid_bulk_common_init(&hub->bulk, &hub->pinner, &hub->rails);
	braid_port_init(&hub->port, &hub->local, hub->secret, &braid_lookup_port_upcalls, hub);
}

int braid_hub_open(struct braid_hub *hub, struct braid_shared *shared,
		   const struct braid_hub_config *config, const struct braid_hub_upcalls *upcalls)
{
	init(hub, shared, config, upcalls);

	int error = choose_identity(&hub->local.self, config);
	hub->masked_id = braid_hub_mask(hub, hub->local.self.id);
	if (!error && config->bootstrap)
		error = open_port(hub, config->bootstrap);
	if (!error)
		error = open_links(hub);
	if (error)
		braid_port_close(&hub->port);
	else
		publish(hub, config);
	return error;
}

void braid_hub_attend(struct braid_hub *hub, struct braid_attention *attention)
{
	hub->local.attention = hub->pinner.attention = hub->shm.attention = attention;
	braid_network_attend(&hub->network);
}

uint32_t braid_hub_job_size(const struct braid_hub *hub)
{
	return hub->local.self.job ? braid_pmix_job_size() : 0;
}

void braid_hub_close(struct braid_hub *hub)
{
	if (hub->local.settings->prints_stats)
		braid_hub_print_stats(hub);
	braid_shm_close(&hub->shm);
	braid_port_close(&hub->port);
	braid_network_stop(&hub->network);
	braid_list_each_safe (struct braid_channel, channel, &hub->channels, link)
		braid_channel_destroy(channel);
	braid_departed_destroy(&hub->departed);
	braid_map_destroy(&hub->by_id);
	braid_map_destroy(&hub->by_rank);
	braid_map_destroy(&hub->by_bootstrap);
	braid_bulk_common_destroy(&hub->bulk);
	braid_reliable_common_trim(&hub->reliable);
}

void braid_hub_release(struct braid_hub *hub)
{
	if (hub->local.self.job && !hub->local.self.sibling)
		braid_pmix_retire(hub->local.self.index);
	braid_network_close(&hub->network);
}

void braid_hub_disown(struct braid_hub *hub)
{
	braid_shm_disown(&hub->shm);
	braid_port_close(&hub->port);
}
