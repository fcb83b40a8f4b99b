/* What a hub has carried, and how its channels stand: for the log, and as notes for braid-info. */
#include <inttypes.h>

#include "base/log.h"
#include "base/output.h"
#include "channel/internal.h"

typedef void link_fn(void *argument, const char *link, const struct braid_carrier *carrier,
		     const struct braid_link_stats *stats);

/* `carrier` is NULL for a link that has no rail. */
static void each_link(const struct braid_hub *hub, link_fn *visit, void *argument)
{
	uint64_t dropped = braid_port_dropped(&hub->port) + hub->dropped_answers;

	visit(argument, "self", NULL, &hub->shm.self_stats);
	visit(argument, "shm", NULL, &hub->shm.stats);
	visit(argument, BRAID_BOOTSTRAP_STATS_NAME, NULL,
	      &(struct braid_link_stats){.dropped = dropped});
	for (unsigned i = 0; i < braid_network_carrier_count(&hub->network); i++) {
		const struct braid_carrier *carrier = braid_network_carrier(&hub->network, i);

		visit(argument, carrier->ops->link, carrier, &carrier->stats);
	}
}

/* Links count the bytes of frames alone, and users are shown all. */
static struct braid_link_stats with_all_bytes(const struct braid_link_stats *stats)
{
	struct braid_link_stats all = *stats;

	all.bytes += all.read_bytes + all.written_bytes;
	return all;
}

static bool was_used(const struct braid_link_stats *stats)
{
	return stats->messages || stats->read_bytes || stats->written_bytes || stats->dropped;
}

static void print_link(void *argument BRAID_UNUSED, const char *link,
		       const struct braid_carrier *carrier, const struct braid_link_stats *stats)
{
	uint64_t registrations = carrier && braid_carrier_is_rc(carrier)
					 ? carrier->rail->nic->registration_count
					 : 0;
	char fields[BRAID_TEXT_SIZE] = "";

	if (!was_used(stats) && !registrations)
		return;
	braid_append(fields, sizeof(fields), "link=%s", link);
	if (carrier)
		braid_append(fields, sizeof(fields), " rail=%s", carrier->name);
	braid_append(fields, sizeof(fields),
		     " messages=%" PRIu64 " bytes=%" PRIu64 " resends=%" PRIu64
		     " read_bytes=%" PRIu64 " dropped=%" PRIu64 " written_bytes=%" PRIu64
		     " registrations=%" PRIu64,
		     stats->messages, with_all_bytes(stats).bytes, stats->resends,
		     stats->read_bytes, stats->dropped, stats->written_bytes, registrations);
	braid_output_line("stats", fields);
}

void braid_hub_print_stats(const struct braid_hub *hub)
{
	each_link(hub, print_link, NULL);
}

static void add_link(void *sum, const char *link BRAID_UNUSED,
		     const struct braid_carrier *carrier BRAID_UNUSED,
		     const struct braid_link_stats *stats)
{
	braid_link_stats_add(sum, with_all_bytes(stats));
}

struct braid_link_stats braid_hub_totals(const struct braid_hub *hub)
{
	struct braid_link_stats sum = {0};

	each_link(hub, add_link, &sum);
	return sum;
}

/* An aside's frame that never leaves hides one of the application's, so this errs by a few. */
void braid_hub_review_traffic(struct braid_hub *hub)
{
	struct braid_link_stats totals = braid_hub_totals(hub);
	int64_t traffic = (int64_t)(totals.messages + totals.read_bytes + totals.written_bytes -
				    hub->aside_frames);

	if (traffic > hub->traffic)
		hub->moved_at_ns = hub->local.now_ns;
	hub->traffic =
		braid_hub_has_frames_ready(hub) && traffic < hub->traffic ? hub->traffic : traffic;
}

uint64_t braid_hub_quiet_ns(struct braid_hub *hub)
{
	braid_hub_review_traffic(hub);
	return hub->local.now_ns - hub->moved_at_ns;
}

/* A port has a carrier for each of its addresses. */
static bool is_first_of_its_name(const struct braid_hub *hub, unsigned index)
{
	const char *name = braid_network_carrier(&hub->network, index)->name;

	while (index--)
		if (!strcmp(braid_network_carrier(&hub->network, index)->name, name))
			return false;
	return true;
}

void braid_hub_announce(const struct braid_hub *hub, const char *route)
{
	char links[3 * BRAID_TEXT_SIZE] = "";

	if (hub->local.self.shares_memory)
		braid_append(links, sizeof(links), "; shm on the node");
	for (unsigned i = 0; i < braid_network_carrier_count(&hub->network); i++) {
		const struct braid_carrier *carrier = braid_network_carrier(&hub->network, i);
		bool has_rc = carrier->rail->nic && hub->local.settings->links & BRAID_LINK_RC;

		if (is_first_of_its_name(hub, i))
			braid_append(links, sizeof(links), "; %s%s on %s", has_rc ? "rc and " : "",
				     carrier->ops->link, carrier->name);
	}
	braid_notice("version %s carries this job through %s%s", PACKAGE_VERSION, route, links);
}

struct noting {
	const struct braid_hub *hub;
	struct braid_account *account;
};

/* The mean over its peers. */
static uint64_t round_trip_on(const struct braid_hub *hub, const struct braid_rail *rail)
{
	uint64_t sum_ns = 0, count = 0;

	braid_each_channel (channel, hub) {
		uint64_t one_ns = channel->remote
					  ? braid_paths_round_trip_on(
						    braid_remote_paths(channel->remote), rail)
					  : 0;

		sum_ns += one_ns;
		count += one_ns != 0;
	}
	return count ? sum_ns / count : 0;
}

static void note_rail(const struct braid_hub *hub, const struct braid_carrier *carrier,
		      struct braid_link_note *note)
{
	const struct braid_rail *rail = carrier->rail;
	const struct braid_rail_record *record =
		braid_network_record_of(&hub->network, rail->locator.rail);
	const struct braid_channel *sounded = braid_hub_find(hub, record->sounding.peer_id);

	braid_append(note->rail, sizeof(note->rail), "%s", carrier->name);
	note->round_trip_ns = round_trip_on(hub, rail);
	if (braid_carrier_is_rc(carrier))
		return;
	note->failovers = record->failovers;
	note->is_down = !rail->is_up && braid_network_cares_for(&hub->network, rail);
	if (note->is_down)
		braid_append(note->problem, sizeof(note->problem), "%s", rail->problem);
	if (!sounded)
		return;
	note->sounded = braid_record_note(sounded->record);
	note->pings_sent = record->sounding.sent;
	note->pings_due = record->sounding.due;
	note->pongs = record->sounding.answered;
}

static void note_link(void *argument, const char *link, const struct braid_carrier *carrier,
		      const struct braid_link_stats *stats)
{
	const struct noting *noting = argument;
	struct braid_note note = {.kind = BRAID_NOTE_LINK, .link.stats = with_all_bytes(stats)};

	braid_append(note.link.link, sizeof(note.link.link), "%s", link);
	if (carrier)
		note_rail(noting->hub, carrier, &note.link);
	if (was_used(stats) || note.link.is_down || note.link.failovers || note.link.pings_sent)
		braid_account_add(noting->account, note);
}

void braid_hub_note_links(const struct braid_hub *hub, struct braid_account *account)
{
	each_link(hub, note_link, &(struct noting){hub, account});
}

void braid_channel_note_lanes(const struct braid_channel *channel, bool only_faults,
			      struct braid_account *account)
{
	struct braid_note note = {.kind = BRAID_NOTE_LANE,
				  .lane.peer = braid_record_note(channel->record)};

	if (braid_channel_has_ended(channel))
		return;
	if (channel->shm && !only_faults) {
		braid_append(note.lane.link, sizeof(note.lane.link), "shm");
		note.lane.unacked = braid_shm_unread(channel->shm);
		braid_account_add(account, note);
	} else if (channel->remote) {
		note.lane.silent_ns = braid_reliable_silence_ns(&channel->remote->reliable);
		braid_paths_note_lanes(braid_remote_paths(channel->remote), only_faults, note,
				       account);
	}
}

void braid_hub_start_sounding(struct braid_hub *hub, bool is_wanted)
{
	uint64_t best[BRAID_RAIL_MAX] = {0};

	for (unsigned rail = 0; rail < BRAID_RAIL_MAX; rail++)
		braid_network_restart_sounding(&hub->network, rail, 0);
	braid_each_channel (channel, hub) {
		if (!is_wanted || !channel->remote || channel->is_connection ||
		    braid_channel_has_ended(channel))
			continue;

		/* Each rank favours other peers, so that few sound the same one. */
		uint64_t favour = braid_hash(hub->local.self.id, &channel->record->id, 8) | 1;
		uint32_t rails = braid_paths_working_rails(braid_remote_paths(channel->remote));
		for (unsigned rail = 0; rail < BRAID_RAIL_MAX; rail++) {
			if (rails >> rail & 1 && favour > best[rail]) {
				best[rail] = favour;
				braid_network_restart_sounding(&hub->network, rail,
							       channel->record->id);
			}
		}
	}
}

void braid_hub_sound(struct braid_hub *hub)
{
	for (unsigned rail = 0; rail < BRAID_RAIL_MAX; rail++) {
		const struct braid_channel *channel = braid_hub_find(
			hub, braid_network_record_of(&hub->network, rail)->sounding.peer_id);

		if (channel && channel->remote && !braid_channel_has_ended(channel))
			braid_paths_sound(braid_remote_paths(channel->remote), rail);
	}
}
