/*
 * Each channel is visited about once a second. With nothing in flight no timer runs, so only a
 * visit finds a dead peer, or takes back what an idle or a departed one holds.
 */
#include "base/log.h"
#include "channel/internal.h"

/*
 * A channel is freed or put to sleep after so many quiet visits. One would be too few, because a
 * caller may hold a channel across the poll in which it is merged.
 */
#define QUIET_VISITS 2
#define VISITS_PER_SPARE_CHECK 4
#define SILENCE_TO_TELL_NS (10 * BRAID_SECOND)
/* A dead host has many ranks. So many get a line at once, and then one in each interval. */
#define SILENCE_BURST 4
#define SILENCE_INTERVAL_NS (60 * BRAID_SECOND)

void braid_channel_schedule_visit(struct braid_channel *channel)
{
	struct braid_hub *hub = channel->hub;

	channel->visit_at_ns =
		hub->local.now_ns + braid_min(BRAID_SECOND, hub->local.settings->timeout_ns / 16);
	braid_list_move(&hub->channels, &channel->link);
}

static void check_on_peer(struct braid_channel *channel)
{
	if (channel->shm) {
		braid_shm_probe(channel->shm);
	} else if (channel->state == BRAID_CHANNEL_IDLE && !channel->is_connection) {
		braid_channel_connect(channel);
	} else if (channel->state == BRAID_CHANNEL_OPEN && braid_channel_remote(channel)) {
		braid_reliable_check_on_peer(&channel->remote->reliable);
	}
}

/*
 * Whether to check on a peer for which nothing is waiting. On the network, a dead peer cannot be
 * told from one that is stopped for long. So only a connection, or a peer that the application has
 * removed, is put to that test.
 */
static bool is_worth_checking(struct braid_channel *channel)
{
	return !(++channel->visit_count % VISITS_PER_SPARE_CHECK) &&
	       (channel->shm || ((channel->is_unnamed || channel->is_connection) &&
				 braid_channel_uses_network(channel)));
}

/* A peer that sleeps through two moves of our rails would be left with no address that works. */
static bool has_missed_news(const struct braid_channel *channel)
{
	return channel->snapshot &&
	       !braid_reliable_is_told(channel->snapshot, &channel->hub->local);
}

static bool is_unused(struct braid_channel *channel)
{
	return braid_channel_has_ended(channel) && channel->quiet_visits == QUIET_VISITS &&
	       !braid_list_is_linked(&channel->ending_link) &&
	       !channel->hub->upcalls.holds(channel);
}

/*
 * A merged channel is how a rank or a port leads to the survivor, so it stays as long as that does.
 */
static void destroy_if_unused(struct braid_channel *channel)
{
	uint64_t id = channel->is_connection ? 0 : channel->record->id;

	if (!is_unused(channel) || channel->alias_count ||
	    (channel->merged_into && !is_unused(channel->merged_into)) ||
	    (id && !braid_departed_add(&channel->hub->departed, id, channel->is_gone)))
		return;
	if (channel->merged_into)
		channel->merged_into->alias_count--;
	braid_channel_unlist(channel);
	braid_channel_destroy(channel);
}

/* A peer on this node has no time limit, since its death would be seen. */
static uint64_t silence_of(const struct braid_channel *channel)
{
	if (channel->state == BRAID_CHANNEL_CONNECTING && channel->connecting_since_ns)
		return channel->hub->local.now_ns - channel->connecting_since_ns;
	return channel->remote ? braid_reliable_silence_ns(&channel->remote->reliable) : 0;
}

static void tell_of_silence(struct braid_channel *channel)
{
	struct braid_hub *hub = channel->hub;
	uint64_t silent_ns = silence_of(channel), timeout_ns = hub->local.settings->timeout_ns;
	uint64_t paid_until_ns =
		braid_max(hub->silences_paid_until_ns, hub->local.now_ns) + SILENCE_INTERVAL_NS;
	bool is_silent = silent_ns >= SILENCE_TO_TELL_NS;
	char name[BRAID_TEXT_SIZE];

	if (is_silent == channel->was_silence_told || channel->is_aside ||
	    silent_ns >= timeout_ns ||
	    (is_silent && paid_until_ns > hub->local.now_ns + SILENCE_BURST * SILENCE_INTERVAL_NS))
		return;
	channel->was_silence_told = is_silent;
	*name = '\0';
	braid_record_describe(channel->record, name, sizeof(name));
	if (!is_silent) {
		braid_notice("%s answers again", name);
		return;
	}
	hub->silences_paid_until_ns = paid_until_ns;
	braid_notice(
		"%s has been silent for %.0f s, and will be given up in %.0f s; FI_BRAID_TIMEOUT extends that, and braid-info --job may tell why",
		name, (double)silent_ns / BRAID_SECOND,
		(double)(timeout_ns - silent_ns) / BRAID_SECOND);
}

void braid_channel_visit(struct braid_channel *channel)
{
	channel->quiet_visits += channel->quiet_visits < QUIET_VISITS;
	if (channel->is_aside)
		braid_aside_visit(channel);
	if (braid_channel_has_ended(channel)) {
		destroy_if_unused(channel);
		return;
	}
	tell_of_silence(channel);
	if (has_missed_news(channel))
		braid_channel_remote(channel);
	if (channel->remote)
		braid_paths_visit(braid_remote_paths(channel->remote));
	if (channel->hub->upcalls.awaits(channel) || is_worth_checking(channel))
		check_on_peer(channel);
	else if (channel->remote && channel->quiet_visits == QUIET_VISITS)
		braid_channel_try_sleeping(channel);
}
