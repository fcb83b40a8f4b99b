/* Opens an endpoint's carriers, and shares their receive buffers. outage.c follows their rails. */
#include "network/network.h"

#include <inttypes.h>
#include <poll.h>

#include "base/log.h"
#include "wire/packet.h"

#define EARLY_ROUND_GAP_NS (100 * BRAID_US)
#define EARLY_ROUND_BURST 16
#define DELAY_HALF_LIFE_NS (10 * BRAID_SECOND)
#define SILENT_ROUND_GAP_NS (500 * BRAID_US)
/* A NIC holds back what an RC queue has no room for, so windows may add up to more than that. */
#define RC_WINDOW_MIN (2 * BRAID_RC_RECEIVES_EACH)
/* Senders remember their windows, and many of them may start at once. */
#define RC_WINDOW_MAX 368

/*
 * Incast overruns a receive queue even on a lossless fabric, so recent senders divide it among
 * them. Each keeps one place of its share free for a probe.
 */
static uint32_t window_of(const struct braid_carrier *carrier)
{
	const struct braid_carrier *elder = carrier->elder;
	uint32_t senders = braid_max(braid_max(elder->sender_count, elder->last_sender_count), 1);
	uint32_t share = elder->capacity / (carrier->has_queue_per_sender ? 1 : senders);
	uint32_t window = braid_max(share, 2) - 1;

	if (!braid_carrier_is_rc(carrier))
		return braid_min(window, BRAID_WINDOW_MAX);
	return braid_min(braid_max(window, braid_min(RC_WINDOW_MIN, elder->capacity)),
			 RC_WINDOW_MAX);
}

static void share_windows(struct braid_network *network)
{
	for (unsigned i = 0; i < network->carrier_count; i++)
		network->carriers[i]->window = braid_window_encode(window_of(network->carriers[i]));
}

BRAID_SLOW void braid_network_add_sender(struct braid_network *network,
					 struct braid_sender_note *note,
					 struct braid_carrier *carrier)
{
	uint64_t bit = 1ULL << carrier->elder->index;

	if (note->epoch != network->epoch) {
		*note = (struct braid_sender_note){.epoch = network->epoch};
		network->sender_count++;
	}
	note->carrier = carrier;
	if (note->counted & bit)
		return;
	note->counted |= bit;
	carrier->elder->sender_count++;
	share_windows(network);
}

static void add_carrier(struct braid_network *network, struct braid_carrier *carrier)
{
	BRAID_ASSERT(network->carrier_count < BRAID_COUNT(network->carriers));
	carrier->receive = network->upcalls->receive;
	carrier->unreachable = network->upcalls->unreachable;
	carrier->owner = network->owner;
	carrier->attention = network->local->attention;
	braid_list_init(&carrier->hot_link);
	if (!carrier->elder)
		carrier->elder = carrier;
	if (carrier->elder == carrier && carrier->socket < 0)
		network->queues[network->queue_count++] = carrier;
	carrier->index = network->carrier_count;
	network->carriers[network->carrier_count++] = carrier;
	share_windows(network);
}

/* PMIx keeps the first record. Peers learn of a later one from hellos. */
void braid_network_note_locator(struct braid_network *network, const struct braid_locator *locator)
{
	struct braid_record *self = &network->local->self;
	const struct braid_locator *known = braid_record_locator(self, locator->rail);

	if (known && braid_locators_are_equal(known, locator))
		return;
	self->locators[known ? known - self->locators : self->locator_count++] = *locator;
	self->revision++;
	braid_local_encode(network->local);
}

/* An earlier rail on the same port, which is up. */
static const struct braid_rail *elder_of(const struct braid_rail_view *rails,
					 const struct braid_rail *rail)
{
	for (const struct braid_rail *other = rails->rails; other < rail; other++)
		if (other->is_up && braid_rails_share_port(other, rail))
			return other;
	return NULL;
}

static void explain_memlock(struct braid_network *network, const struct braid_rail *rail)
{
	const struct braid_rail_view *rails = network->local->rails;
	uint64_t needed = 0;

	for (unsigned i = 0; i < rails->count; i++)
		if (rails->rails[i].nic && rails->rails[i].is_up &&
		    !elder_of(rails, &rails->rails[i]))
			needed += braid_ud_least_locked(&rails->rails[i]);
	if (!network->has_explained_memlock)
		braid_notice(
			"%s cannot use %s: each endpoint needs at least %" PRIu64
			" bytes of locked memory, and this process is allowed %" PRIu64
			" in all. Run `ulimit -l unlimited`, or have LimitMEMLOCK=infinity set for the service that starts jobs",
			network->local->self.host, rail->name, needed,
			rails->shared->lockable_bytes);
	network->has_explained_memlock = true;
}

static void reject(struct braid_network *network, const struct braid_rail *rail, int error)
{
	const struct braid_settings *settings = network->local->settings;
	bool lacks_memlock = rail->nic && error == -ENOMEM &&
			     network->local->rails->shared->lockable_bytes != UINT64_MAX;
	const char *reason = lacks_memlock ? "too little memory can be locked" : strerror(-error);

	if (lacks_memlock)
		explain_memlock(network, rail);
	if (!braid_locator_has_ud(&rail->locator) && settings->port_count &&
	    !rail->locator.is_doubtful && (error == -EADDRINUSE || error == -EACCES))
		braid_notice(
			"%s cannot use %s: no port of FI_BRAID_PORTS is free (%s). Each endpoint of a host needs one",
			network->local->self.host, rail->name, reason);
	braid_warn("cannot use %s: %s\n", rail->name, reason);
	if (rail->nic)
		braid_append(network->rejections, sizeof(network->rejections), "%s%s: %s",
			     network->rejections[0] ? "; " : "", rail->name, reason);
}

static void open_queues(void *argument)
{
	struct braid_opening *opening = argument;
	struct braid_rc *rc;

	if (!opening->connection_max)
		opening->error =
			braid_ud_open(&opening->rail, opening->starts_small, &opening->carrier);
	else if (!(opening->error = braid_rc_open(&opening->rail, opening->connection_max, &rc)))
		opening->carrier = &rc->carrier;
}

static void adopt_datagram_carrier(struct braid_network *network, const struct braid_rail *rail,
				   struct braid_carrier *carrier, int error)
{
	if (!carrier) {
		reject(network, rail, error);
		return;
	}
	carrier->rail = rail;
	carrier->name = rail->name;
	network->by_rail[rail->locator.rail] = carrier;
	braid_network_note_locator(network, &carrier->locator);
	add_carrier(network, carrier);
}

/* Takes over what has been opened, or notes why it could not be. */
static void adopt(struct braid_network *network)
{
	struct braid_opening *opening = &network->opening;
	const struct braid_rail *rail = &network->local->rails->rails[opening->rail.locator.rail];
	struct braid_carrier *carrier = opening->carrier;

	opening->carrier = NULL;
	if (!opening->connection_max) {
		adopt_datagram_carrier(network, rail, carrier, opening->error);
	} else if (!carrier) {
		braid_warn("%s stays on UD: %s\n", rail->name, strerror(-opening->error));
		network->nic_lacks_rc[rail->nic->index] = true;
	} else {
		network->rc_by_nic[rail->nic->index] =
			container_of(carrier, struct braid_rc, carrier);
		network->rc_by_nic[rail->nic->index]->broken = opening->broken;
		carrier->poll = network->upcalls->poll_rc;
		carrier->rail = rail;
		add_carrier(network, carrier);
	}
}

/* An address has room for more sockets if they all have the same port. */
static int open_socket(const struct braid_network *network, const struct braid_rail *rail,
		       struct braid_carrier **carrier)
{
	struct braid_udp_options options = {.settings = network->local->settings,
					    .may_fragment = network->local->sends_datagrams};

	for (unsigned i = 0; i < network->carrier_count && !options.port; i++)
		if (network->carriers[i]->locator.kind == rail->locator.kind)
			options.port = network->carriers[i]->locator.port;
	return braid_udp_open(rail, options, carrier);
}

/* Deals with a rail unless it needs a queue pair of its own, and returns whether it has. */
static bool open_quickly(struct braid_network *network, const struct braid_rail *rail)
{
	struct braid_carrier *carrier = NULL, *sibling = NULL;

	if (!(network->links & braid_link_of(rail)))
		return true;
	for (unsigned i = 0; i < network->local->rails->count; i++)
		if (network->by_rail[i] && braid_rails_share_port(network->by_rail[i]->rail, rail))
			sibling = network->by_rail[i];
	/* If an earlier rail of the port has no queue pair, the port has refused one. */
	if (braid_locator_has_ud(&rail->locator) && !sibling)
		return elder_of(network->local->rails, rail);

	int error = braid_locator_has_ud(&rail->locator) ? braid_ud_join(rail, sibling, &carrier)
							 : open_socket(network, rail, &carrier);
	if (!error && braid_locator_has_ud(&rail->locator))
		carrier->elder = sibling->elder;
	adopt_datagram_carrier(network, rail, carrier, error);
	return true;
}

static void finish_opening(struct braid_network *network)
{
	struct braid_opening *opening = &network->opening;

	if (!braid_errand_is_over(&opening->errand))
		return;
	adopt(network);
	if (!opening->connection_max)
		network->upcalls->rail_changed(network->owner, opening->rail.locator.rail, true);
}

static void start_opening(struct braid_network *network, struct braid_opening opening)
{
	BRAID_ASSERT(!network->opening.errand);
	network->opening = opening;
	network->opening.errand =
		braid_errand_start(opening.rail.nic->helpers, open_queues, &network->opening);
	finish_opening(network);
}

/* A host's only port will carry the first contacts of the whole job. Of several, most may not. */
static struct braid_opening ud_opening(const struct braid_network *network,
				       const struct braid_rail *rail)
{
	const struct braid_rail_view *rails = network->local->rails;
	struct braid_opening opening = {.rail = *rail};

	for (const struct braid_rail *other = rails->rails; other < rails->rails + rails->count;
	     other++)
		opening.starts_small |= other->is_up && braid_locator_has_ud(&other->locator) &&
					!braid_rails_share_port(other, rail);
	return opening;
}

void braid_network_add_rail(struct braid_network *network, const struct braid_rail *rail)
{
	if (open_quickly(network, rail))
		network->upcalls->rail_changed(network->owner, rail->locator.rail, true);
	else
		start_opening(network, ud_opening(network, rail));
}

void braid_network_open(struct braid_network *network, struct braid_local *local, unsigned links,
			const struct braid_network_upcalls *upcalls, void *owner)
{
	const struct braid_rail_view *rails = local->rails;

	*network = (struct braid_network){
		.epoch = 1, .local = local, .links = links, .upcalls = upcalls, .owner = owner};
	braid_list_init(&network->hot);
	braid_append(network->rejections, sizeof(network->rejections), "%s",
		     rails->shared->rejections);
	for (unsigned i = 0; i < rails->count; i++) {
		const struct braid_rail *rail = &rails->rails[i];

		network->rail_logs[i] =
			(struct braid_rail_log){.revision = rail->revision, .was_up = rail->is_up};
		if (!rail->is_up || open_quickly(network, rail))
			continue;
		network->opening = ud_opening(network, rail);
		open_queues(&network->opening);
		adopt(network);
	}
}

void braid_network_attend(struct braid_network *network)
{
	for (unsigned i = 0; i < network->carrier_count; i++)
		network->carriers[i]->attention = network->local->attention;
}

void braid_network_stop(struct braid_network *network)
{
	for (unsigned i = 0; i < network->local->rails->nic_count; i++)
		if (network->rc_by_nic[i])
			braid_rc_stop(network->rc_by_nic[i]);
}

void braid_network_close(struct braid_network *network)
{
	struct braid_opening *opening = &network->opening;

	braid_errand_cancel(&opening->errand);
	if (opening->carrier)
		opening->carrier->ops->close(opening->carrier);
	for (unsigned i = 0; i < network->carrier_count; i++)
		network->carriers[i]->ops->close(network->carriers[i]);
}

struct braid_carrier *braid_network_redirect(const struct braid_network *network,
					     const struct braid_carrier *carrier, unsigned rail)
{
	struct braid_carrier *other = network->by_rail[rail];

	return other && !braid_carrier_is_rc(carrier) && carrier->socket < 0 &&
			       braid_rails_share_port(carrier->rail, other->rail)
		       ? other
		       : NULL;
}

bool braid_network_may_ask_early(struct braid_network *network)
{
	uint64_t now_ns = network->local->now_ns;

	if (network->early_round_at_ns > now_ns + EARLY_ROUND_BURST * EARLY_ROUND_GAP_NS)
		return false;
	network->early_round_at_ns =
		braid_max(network->early_round_at_ns, now_ns) + EARLY_ROUND_GAP_NS;
	return true;
}

uint64_t braid_network_book_round(struct braid_network *network)
{
	uint64_t turn_at_ns = braid_max(network->silent_round_at_ns, network->local->now_ns);

	network->silent_round_at_ns = turn_at_ns + SILENT_ROUND_GAP_NS;
	return turn_at_ns;
}

uint64_t braid_network_recent_delay_ns(const struct braid_network *network)
{
	uint64_t halvings = (network->local->now_ns - network->delayed_at_ns) / DELAY_HALF_LIFE_NS;

	return network->longest_delay_ns >> braid_min(halvings, 63);
}

void braid_network_note_delay(struct braid_network *network, uint64_t delay_ns)
{
	if (delay_ns < braid_network_recent_delay_ns(network))
		return;
	network->longest_delay_ns = delay_ns;
	network->delayed_at_ns = network->local->now_ns;
}

const char *braid_network_rejections(const struct braid_network *network)
{
	return network->rejections;
}

/* Opened when first needed, so that a job which stays on UD pins no memory for it. */
int braid_network_open_rc(struct braid_network *network, const struct braid_rail *rail,
			  void (*broken)(void *connection_owner), struct braid_rc **rc)
{
	unsigned nic = rail->nic->index;

	if (network->opening.errand && network->opening.connection_max)
		finish_opening(network);
	if (!network->rc_by_nic[nic] && !network->nic_lacks_rc[nic] && !network->opening.errand)
		start_opening(network, (struct braid_opening){
					       .rail = *rail,
					       .connection_max = network->local->settings->rc_max,
					       .broken = broken});
	*rc = network->rc_by_nic[nic];
	return *rc ? 0 : network->nic_lacks_rc[nic] ? -EOPNOTSUPP : -EINPROGRESS;
}

const struct braid_rc *braid_network_rc_on(const struct braid_network *network, unsigned nic)
{
	return network->rc_by_nic[nic];
}

size_t braid_network_connection_count(const struct braid_network *network)
{
	size_t count = 0;

	for (unsigned i = 0; i < network->local->rails->nic_count; i++)
		count += network->rc_by_nic[i] ? network->rc_by_nic[i]->connection_count : 0;
	return count;
}

bool braid_network_may_connect(const struct braid_network *network)
{
	return network->links & BRAID_LINK_RC &&
	       braid_network_connection_count(network) < network->local->settings->rc_max;
}

uint32_t braid_network_backlogged_rails(const struct braid_network *network)
{
	uint32_t rails = 0;

	for (unsigned i = 0; i < network->local->rails->count; i++)
		if (network->by_rail[i] && braid_carrier_has_backlog(network->by_rail[i]))
			rails |= 1U << i;
	return rails;
}

/* A late peer draws hellos on every rail, and each hot socket costs a system call in every poll. */
static unsigned poll_and_warm(struct braid_network *network, struct braid_carrier *carrier)
{
	network->hello_count = 0;

	unsigned events = braid_carrier_poll(carrier);
	if (events > network->hello_count || braid_carrier_has_backlog(carrier))
		braid_network_use(network, carrier);
	return events;
}

static unsigned poll_sockets(struct braid_network *network, struct braid_carrier **carriers,
			     unsigned count)
{
	struct pollfd files[BRAID_RAIL_MAX];
	unsigned events = 0;

	for (unsigned i = 0; i < count; i++)
		files[i] = (struct pollfd){carriers[i]->socket, POLLIN, 0};
	if (!count || poll(files, count, 0) < 0)
		return 0;
	for (unsigned i = 0; i < count; i++) {
		if (files[i].revents)
			events += poll_and_warm(network, carriers[i]);
		else
			carriers[i]->streak = 0;
	}
	return events;
}

__attribute__((noinline)) unsigned braid_network_poll_next_cold(struct braid_network *network)
{
	for (unsigned left = network->queue_count; left; left--) {
		if (++network->queue_turn >= network->queue_count)
			network->queue_turn = 0;

		struct braid_carrier *carrier = network->queues[network->queue_turn];
		if (!braid_list_is_linked(&carrier->hot_link))
			return poll_and_warm(network, carrier);
	}
	return 0;
}

unsigned braid_network_poll_cold(struct braid_network *network, bool may_use_syscall)
{
	struct braid_carrier *sockets[BRAID_RAIL_MAX];
	unsigned events = 0, socket_count = 0;

	for (unsigned i = 0; i < network->carrier_count; i++) {
		struct braid_carrier *carrier = network->carriers[i];

		if (braid_list_is_linked(&carrier->hot_link))
			continue;
		if (carrier->socket < 0)
			events += poll_and_warm(network, carrier);
		else if (may_use_syscall)
			sockets[socket_count++] = carrier;
	}
	return events + poll_sockets(network, sockets, socket_count);
}

unsigned braid_network_arm(struct braid_network *network, struct braid_nap *nap)
{
	unsigned events = 0;

	/* Polling may open one more carrier. */
	for (unsigned i = 0; i < network->carrier_count; i++) {
		struct braid_carrier *carrier = network->carriers[i];

		braid_nap_watch(nap, carrier->ops->arm(carrier));
		events += poll_and_warm(network, carrier);
	}
	return events;
}

static void grow_queues(struct braid_network *network)
{
	bool has_grown = false;

	for (unsigned i = 0; i < network->carrier_count; i++) {
		struct braid_carrier *carrier = network->carriers[i];
		uint32_t capacity = carrier->capacity;

		if (carrier->ops->grow)
			carrier->ops->grow(carrier, carrier->was_used);
		has_grown |= carrier->capacity != capacity;
	}
	if (has_grown)
		share_windows(network);
}

void braid_network_tend(struct braid_network *network)
{
	if (network->opening.errand)
		finish_opening(network);
	for (unsigned i = 0; i < network->local->rails->nic_count; i++)
		if (network->rc_by_nic[i])
			braid_rc_tend(network->rc_by_nic[i], network->local->now_ns);
	grow_queues(network);
}

void braid_network_start_epoch(struct braid_network *network, bool is_node_busy)
{
	bool is_busy = is_node_busy;

	braid_network_follow_rails(network);
	network->epoch++;
	network->sender_count = 0;
	for (unsigned i = 0; i < network->carrier_count; i++) {
		network->carriers[i]->last_sender_count = network->carriers[i]->sender_count;
		network->carriers[i]->sender_count = 0;
	}
	share_windows(network);
	braid_list_each (struct braid_carrier, carrier, &network->hot, hot_link)
		is_busy |= carrier->was_used;
	/* A process that only waits will most likely hear next from where it last did. */
	braid_list_each_safe (struct braid_carrier, carrier, &network->hot, hot_link) {
		if (!carrier->was_used && is_busy)
			braid_list_remove(&carrier->hot_link);
		carrier->was_used = false;
	}
}
