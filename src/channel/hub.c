/* The life of a hub: its identity, its links, its published record and its statistics. */
#include <inttypes.h>

#include "base/log.h"
#include "channel/remote.h"
#include "pmix/client.h"

_Static_assert(sizeof(struct braid_header) + BRAID_RECORD_SIZE_MAX <= BRAID_MTU_MIN,
	       "a hello fits every rail");
_Static_assert(sizeof(struct braid_header) + BRAID_FRAME_MIN <= BRAID_MTU_MIN, "so does a frame");
_Static_assert(BRAID_RECORD_SIZE_MAX <= BRAID_SHM_RECORD_MAX, "a greeting holds a record");

/*
 * Incast overruns a receive queue even on a lossless fabric, so recent senders divide it among
 * them. Each keeps one place of its share free for a probe.
 */
void braid_hub_share_windows(struct braid_hub *hub)
{
	uint32_t senders = braid_max(braid_max(hub->sender_count, hub->last_sender_count), 1);

	for (unsigned i = 0; i < hub->carrier_count; i++) {
		struct braid_carrier *carrier = hub->carriers[i];

		carrier->window =
			braid_min(braid_max(carrier->capacity / senders, 2) - 1, BRAID_WINDOW_MAX);
	}
}

/* The mask depends on the id, so what a peer sees of its own tells it nothing of another's. */
uint64_t braid_hub_mask(const struct braid_hub *hub, uint64_t id)
{
	return id ^ (braid_secret_sign(hub->secret, &id, sizeof(id)) + hub->kind);
}

void braid_hub_add_carrier(struct braid_hub *hub, struct braid_carrier *carrier)
{
	carrier->receive = braid_hub_receive;
	carrier->unreachable = braid_hub_take_unreachable;
	carrier->owner = hub;
	braid_list_init(&carrier->hot_link);
	hub->carriers[hub->carrier_count++] = carrier;
	braid_hub_share_windows(hub);
}

static void encode_record(struct braid_hub *hub)
{
	hub->encoded_record_size = braid_record_encode(&hub->self, hub->encoded_record);
	hub->shm.encoded_record = (struct iovec){hub->encoded_record, hub->encoded_record_size};
}

/* PMIx keeps the first record. Peers learn of a later one from hellos. */
void braid_hub_note_locator(struct braid_hub *hub, const struct braid_locator *locator)
{
	struct braid_record *self = &hub->self;
	const struct braid_locator *known = braid_record_locator(self, locator->rail);

	if (known && braid_locators_are_equal(known, locator))
		return;
	self->locators[known ? known - self->locators : self->locator_count++] = *locator;
	self->revision++;
	encode_record(hub);
}

static void explain_memlock(struct braid_hub *hub, const struct braid_rail *rail)
{
	uint64_t needed = 0;

	for (unsigned i = 0; i < hub->rails->count; i++)
		if (hub->rails->rails[i].nic && hub->rails->rails[i].is_up)
			needed += braid_ud_least_locked(&hub->rails->rails[i]);
	if (!hub->has_explained_memlock)
		braid_notice(
			"%s cannot use %s: each endpoint needs at least %" PRIu64
			" bytes of locked memory, and this process is allowed %" PRIu64
			" in all. Run `ulimit -l unlimited`, or have LimitMEMLOCK=infinity set for the service that starts jobs",
			hub->self.host, rail->name, needed, hub->rails->lockable_bytes);
	hub->has_explained_memlock = true;
}

void braid_hub_open_rail(struct braid_hub *hub, const struct braid_rail *rail)
{
	struct braid_carrier *carrier;

	if (!(hub->links & braid_link_of(rail)))
		return;

	int error = rail->nic ? braid_ud_open(rail, &carrier) : braid_udp_open(rail, &carrier);

	if (error) {
		bool lacks_memlock = rail->nic && error == -FI_ENOMEM &&
				     hub->rails->lockable_bytes != UINT64_MAX;
		const char *reason =
			lacks_memlock ? "too little memory can be locked" : fi_strerror(-error);

		if (lacks_memlock)
			explain_memlock(hub, rail);
		braid_warn("cannot use %s: %s\n", rail->name, reason);
		if (rail->nic)
			braid_append(hub->rejections, sizeof(hub->rejections), "%s%s: %s",
				     hub->rejections[0] ? "; " : "", rail->name, reason);
		return;
	}
	braid_hub_add_carrier(hub, carrier);
	hub->by_rail[rail->locator.rail] = carrier;
	braid_hub_note_locator(hub, &carrier->locator);
}

static int choose_identity(struct braid_record *self)
{
	int error;

	/* Ends: 0 is reserved, and comes up once in 2^64 draws. */
	do
		error = braid_host_random(&self->id);
	while (!error && !self->id);
	self->node = braid_host_node_hash();
	self->is_whole = true;
	braid_host_name(self->host, sizeof(self->host));
	return error;
}

static void share_memory(struct braid_hub *hub)
{
	int error = braid_shm_share(&hub->shm);

	if (error)
		braid_notice("%s cannot share memory (%s): peers on this node will use the network",
			     hub->self.host, fi_strerror(-error));
	hub->self.shares_memory = !error;
}

static void publish(struct braid_hub *hub)
{
	struct braid_record *self = &hub->self;
	struct braid_job job;

	if (hub->kind != BRAID_HUB_CONNECTIONS && braid_pmix_identify(&job)) {
		uint32_t index = braid_pmix_next_index();

		/*
		 * A PMIx client that exits without finalising fails its job, so braid joins only if
		 * the process is a client already, or a setting asks.
		 */
		if (hub->settings->joins_pmix || braid_pmix_is_in_use())
			braid_pmix_join(&(struct braid_job){0});
		/* Later endpoints have no name by rank, and are reached by address alone. */
		if (index <= UINT16_MAX) {
			self->job = job.hash;
			self->rank = job.rank;
			self->index = index;
		}
	}
	encode_record(hub);
	hub->first_revision = self->revision;
	if (self->job)
		braid_pmix_put(self->index, hub->encoded_record, hub->encoded_record_size);
}

int braid_hub_open(struct braid_hub *hub, struct braid_site *site,
		   const struct braid_hub_config *config, const struct braid_hub_upcalls *upcalls)
{
	struct braid_shm_upcalls shm_upcalls = braid_channel_shm_upcalls;
	const struct braid_settings *settings = &site->settings;
	struct braid_rails *rails = &site->rails;

	*hub = (struct braid_hub){.upcalls = *upcalls,
				  .secret = config->secret,
				  .kind = config->kind,
				  .links = settings->links,
				  .settings = settings,
				  .rails = rails,
				  .cache = &site->cache,
				  .attention = &site->attention,
				  .polls_until_clock = 1,
				  .now_ns = BRAID_SECOND, /* 0 means "never" in timers */
				  .host_now_ns = braid_host_now_ns(),
				  .epoch = 1,
				  .bootstrap_sockets = {-1, -1, -1}};
	braid_list_init(&hub->hot);
	braid_list_init(&hub->ready);
	braid_list_init(&hub->ending);
	braid_list_init(&hub->channels);
	braid_list_init(&hub->active);
	braid_outbound_open_pools(hub);
	braid_stripe_open_pool(hub);
	braid_append(hub->rejections, sizeof(hub->rejections), "%s", rails->rejections);
	shm_upcalls.deliver = upcalls->deliver;

	int error = choose_identity(&hub->self);
	hub->masked_id = braid_hub_mask(hub, hub->self.id);
	if (!error && config->bootstrap)
		error = braid_bootstrap_open(hub, config->bootstrap);
	if (!error)
		error = braid_shm_open(&hub->shm, hub->self.id, hub->masked_id, &shm_upcalls, hub);
	if (error) {
		braid_bootstrap_close(hub);
		return error;
	}
	braid_rails_tend(rails, hub->host_now_ns);
	if (hub->kind == BRAID_HUB_DATAGRAMS)
		hub->links &= braid_datagram_links(rails);
	for (unsigned i = 0; i < rails->count; i++) {
		const struct braid_rail *rail = &rails->rails[i];

		hub->rail_logs[i] =
			(struct braid_rail_log){.revision = rail->revision, .was_up = rail->is_up};
		if (rail->is_up)
			braid_hub_open_rail(hub, rail);
	}
	if (hub->links & BRAID_LINK_SHM)
		share_memory(hub);
	if (!hub->carrier_count && !hub->self.shares_memory) {
		braid_notice(
			"%s has no usable link among those that FI_BRAID_LINKS and FI_BRAID_RAILS allow%s%s",
			hub->self.host, hub->rejections[0] ? ": " : "", hub->rejections);
		braid_shm_close(&hub->shm);
		braid_bootstrap_close(hub);
		return -FI_ENODEV;
	}
	publish(hub);
	return 0;
}

static void print_stats(const struct braid_hub *hub, const char *link, const char *rail,
			const struct braid_link_stats *stats, uint64_t registrations)
{
	char line[BRAID_TEXT_SIZE] = "";

	if (!hub->settings->prints_stats ||
	    !(stats->messages || stats->read_bytes || stats->written_bytes || stats->dropped ||
	      registrations))
		return;
	if (hub->self.job)
		braid_append(line, sizeof(line), " rank=%u", hub->self.rank);
	braid_append(line, sizeof(line), " link=%s", link);
	if (rail)
		braid_append(line, sizeof(line), " rail=%s", rail);
	braid_notice("stats host=%s%s messages=%" PRIu64 " bytes=%" PRIu64 " resends=%" PRIu64
		     " read_bytes=%" PRIu64 " dropped=%" PRIu64 " written_bytes=%" PRIu64
		     " registrations=%" PRIu64,
		     hub->self.host, line, stats->messages,
		     stats->bytes + stats->read_bytes + stats->written_bytes, stats->resends,
		     stats->read_bytes, stats->dropped, stats->written_bytes, registrations);
}

void braid_hub_close(struct braid_hub *hub)
{
	print_stats(hub, "self", NULL, &hub->shm.self_stats, 0);
	print_stats(hub, "shm", NULL, &hub->shm.stats, 0);
	print_stats(hub, "door", NULL, &hub->bootstrap_stats, 0);
	if (hub->self.job)
		braid_pmix_retire(hub->self.index);
	braid_shm_close(&hub->shm);
	braid_bootstrap_close(hub);
	/*
	 * Carriers close before the channels go, since closing an RC carrier finishes their
	 * transfers.
	 */
	for (unsigned i = 0; i < hub->carrier_count; i++) {
		struct braid_carrier *carrier = hub->carriers[i];

		print_stats(hub, carrier->ops->link, carrier->name, &carrier->stats,
			    braid_carrier_is_rc(carrier) ? carrier->rail->nic->registration_count
							 : 0);
		carrier->ops->close(carrier);
	}
	braid_list_each_safe (struct braid_channel, channel, &hub->channels, link)
		braid_channel_destroy(channel);
	braid_departed_destroy(&hub->departed);
	braid_map_destroy(&hub->by_id);
	braid_map_destroy(&hub->by_rank);
	braid_map_destroy(&hub->by_bootstrap);
	braid_pool_destroy(&hub->fragment_pool);
	braid_outbound_empty_pools(hub);
}

void braid_hub_disown(struct braid_hub *hub)
{
	braid_shm_disown(&hub->shm);
	braid_bootstrap_close(hub);
}
