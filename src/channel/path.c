/*
 * Chooses the pair of rails that carries our datagrams to a peer. Each side chooses for itself,
 * and answers go back the way the question came, so an answer proves a path in both directions.
 */
#include "base/log.h"
#include "channel/remote.h"

#define CANDIDATE_MAX (BRAID_RAIL_MAX * BRAID_RAIL_MAX)
#define HELLOS_PER_ROUND 8
/* Rounds that only another path answers, before we move to it. Mere loss must not move us. */
#define STRIKES_TO_LEAVE 5
#define UPGRADE_INTERVAL_NS (100 * BRAID_MS)
#define UPGRADE_BACKOFF_MAX 7

/* Best first. */
enum grade {
	RDMA_NEAR,
	RDMA_ROUTED,
	LOOPBACK,
	UDP_NEAR,
	UDP_ROUTED,
	UNUSABLE
};

struct candidate {
	struct braid_carrier *carrier;
	const struct braid_locator *locator;
	enum grade grade;
};

static struct candidate assess(const struct braid_remote *remote, struct braid_carrier *carrier,
			       unsigned peer_rail)
{
	const struct braid_record *record = remote->channel->record;
	struct candidate pair = {carrier, braid_record_locator(record, peer_rail), UNUSABLE};

	if (!carrier || !pair.locator || !braid_rail_can_address(carrier->rail, pair.locator))
		return pair;

	bool is_near = braid_rail_shares_subnet(carrier->rail, pair.locator);
	if (carrier->rail->nic)
		pair.grade = is_near ? RDMA_NEAR : RDMA_ROUTED;
	else if (!braid_ip_is_loopback(&pair.locator->ip))
		pair.grade = is_near ? UDP_NEAR : UDP_ROUTED;
	else if (record->node == remote->hub->self.node)
		pair.grade = LOOPBACK;
	return pair;
}

static struct candidate current(const struct braid_remote *remote)
{
	return assess(remote, remote->path.route.carrier, remote->path.peer_rail);
}

static bool is_current(const struct braid_remote *remote, const struct candidate *pair)
{
	return pair->carrier == remote->path.route.carrier &&
	       pair->locator->rail == remote->path.peer_rail;
}

/* Lists the pairs that are better than `bound`, best first. */
static unsigned list_candidates(const struct braid_remote *remote, enum grade bound,
				struct candidate pairs[CANDIDATE_MAX])
{
	const struct braid_record *record = remote->channel->record;
	unsigned count = 0;

	for (enum grade grade = RDMA_NEAR; grade < bound; grade++) {
		/* Separate planes look routed, and addressing across them can block for seconds. */
		if (grade == RDMA_ROUTED && count &&
		    (remote->search.has_heard_near || !remote->search.round_serial))
			continue;
		for (unsigned i = 0; i < remote->hub->rails->count; i++)
			for (unsigned j = 0; j < record->locator_count; j++) {
				struct candidate pair = assess(remote, remote->hub->by_rail[i],
							       record->locators[j].rail);

				if (pair.grade == grade)
					pairs[count++] = pair;
			}
	}
	return count;
}

static bool aim(const struct candidate *pair, struct braid_path *path)
{
	struct braid_route route;

	if (pair->grade == UNUSABLE ||
	    pair->carrier->ops->aim(pair->carrier, pair->locator, &route))
		return false;
	*path = (struct braid_path){route, pair->locator->rail};
	return true;
}

static void explain_udp(struct braid_remote *remote)
{
	struct braid_hub *hub = remote->hub;
	bool has_rdma = hub->carriers[0]->rail->nic != NULL;
	char peer[BRAID_TEXT_SIZE] = "";
	struct candidate pairs[CANDIDATE_MAX];

	if (hub->has_explained_udp || (!has_rdma && !hub->rejections[0]))
		return;
	hub->has_explained_udp = true;
	braid_record_describe(remote->channel->record, peer, sizeof(peer));
	braid_notice("%s uses UDP, not RDMA, to reach %s: %s", hub->self.host, peer,
		     !has_rdma					? hub->rejections
		     : list_candidates(remote, LOOPBACK, pairs) ? "no RDMA rail reaches it"
								: "it has no matching RDMA rail");
}

void braid_path_review(struct braid_remote *remote)
{
	struct candidate pairs[CANDIDATE_MAX];

	remote->search.has_better = list_candidates(remote, current(remote).grade, pairs) > 0;
}

static void adopt(struct braid_remote *remote, const struct braid_path *path)
{
	bool had_path = remote->path.route.carrier != NULL;

	remote->path = *path;
	remote->search.strikes = 0;
	remote->search.rails_tried |= 1U << path->route.carrier->locator.rail;
	braid_path_review(remote);
	if (!path->route.carrier->rail->nic)
		explain_udp(remote);
	if (had_path) {
		braid_promotion_drop(remote);
		braid_timer_restart(remote);
	}
	braid_remote_declare_lost(remote, BRAID_FRAME_ON_DATAGRAM);
}

bool braid_path_choose(struct braid_remote *remote)
{
	struct candidate pairs[CANDIDATE_MAX];
	struct braid_path path;

	if (remote->path.route.carrier)
		return true;

	unsigned count = list_candidates(remote, UNUSABLE, pairs);
	for (unsigned i = 0; i < count; i++) {
		remote->search.rails_tried |= 1U << pairs[i].carrier->locator.rail;
		if (aim(&pairs[i], &path)) {
			adopt(remote, &path);
			break;
		}
	}
	return count > 0;
}

void braid_path_note_arrival(struct braid_remote *remote, struct braid_carrier *carrier,
			     unsigned peer_rail)
{
	if (carrier == remote->return_path.route.carrier &&
	    peer_rail == remote->return_path.peer_rail)
		return;

	struct candidate pair = assess(remote, carrier, peer_rail);
	if (!aim(&pair, &remote->return_path))
		braid_path_choose(remote);
}

static void say_hello(struct braid_remote *remote, struct braid_route *route,
		      enum braid_packet_kind kind, uint16_t serial)
{
	braid_remote_signal(
		remote, route, (struct braid_header){.kind = kind, .serial = serial},
		(struct iovec){remote->hub->introduction, remote->hub->introduction_size});
}

void braid_path_greet(struct braid_remote *remote)
{
	braid_timer_time(remote, ++remote->out.serial);
	say_hello(remote, &remote->path.route, BRAID_PACKET_HELLO, remote->out.serial);
}

static void greet_others(struct braid_remote *remote, enum grade bound)
{
	struct braid_search *search = &remote->search;
	struct candidate pairs[CANDIDATE_MAX];
	unsigned count = list_candidates(remote, bound, pairs);
	struct braid_path path;

	for (unsigned i = 0; i < braid_min(count, HELLOS_PER_ROUND); i++) {
		const struct candidate *pair = &pairs[search->next_candidate++ % count];

		search->rails_tried |= 1U << pair->carrier->locator.rail;
		if (!is_current(remote, pair) && aim(pair, &path))
			say_hello(remote, &path.route, BRAID_PACKET_HELLO, ++remote->out.serial);
	}
}

void braid_path_search(struct braid_remote *remote)
{
	braid_channel_fetch_record(remote->channel);
	remote->search.round_serial = remote->out.serial + 1;
	remote->search.has_struck = false;
	braid_path_greet(remote);
	greet_others(remote, UNUSABLE);
}

void braid_path_tick(struct braid_remote *remote)
{
	struct braid_search *search = &remote->search;

	if (!search->has_better || !remote->path.route.carrier ||
	    remote->hub->now_ns < search->upgrade_at_ns)
		return;
	search->upgrade_at_ns =
		remote->hub->now_ns + (UPGRADE_INTERVAL_NS << search->upgrade_backoff);
	search->upgrade_backoff += search->upgrade_backoff < UPGRADE_BACKOFF_MAX;
	greet_others(remote, current(remote).grade);
}

/* A stopped peer answers many rounds at once when it resumes, so only the last one counts. */
static bool strikes_out(struct braid_remote *remote, uint32_t echo)
{
	struct braid_search *search = &remote->search;

	if (search->has_struck || !search->round_serial ||
	    braid_is_before(echo, search->round_serial))
		return false;
	search->has_struck = true;
	braid_timer_hasten_search(remote);
	return ++search->strikes >= STRIKES_TO_LEAVE;
}

void braid_path_take_hello(struct braid_remote *remote, struct braid_carrier *carrier,
			   const struct braid_header *header)
{
	struct candidate pair = assess(remote, carrier, header->rail);
	uint32_t echo = braid_remote_widen_echo(remote, header->serial);
	struct braid_path path;

	if (braid_channel_has_ended(remote->channel) || !aim(&pair, &path))
		return;
	remote->search.has_heard_near |= pair.grade == RDMA_NEAR;
	if (header->kind == BRAID_PACKET_HELLO) {
		say_hello(remote, &path.route, BRAID_PACKET_HELLO_REPLY, header->serial);
		if (!remote->path.route.carrier)
			adopt(remote, &path);
	} else if (is_current(remote, &pair)) {
		remote->search.has_struck = true;
		braid_timer_note_answer(remote, echo);
	} else if (pair.grade < current(remote).grade || strikes_out(remote, echo)) {
		adopt(remote, &path);
	}
}
