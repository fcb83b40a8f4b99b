/* Prints what ranks wait for: as a verdict on each job, or process by process. */
#include <inttypes.h>
#include <stdlib.h>

#include "tools/info/info.h"
#include "tools/job/verdict.h"

static const struct {
	const char *name, *text;
} wait_kinds[BRAID_WAIT_KINDS] = {
	[BRAID_AWAITS_MESSAGE] = {"receive", "receives that await a message"},
	[BRAID_AWAITS_RECEIVE] = {"send", "sends that await the peer's receive"},
	[BRAID_AWAITS_ROOM] = {"queued", "sends that await room on the link, or a fence"},
	[BRAID_AWAITS_RELIEF] = {"held_back", "sends that the peer, being flooded, holds back"},
	[BRAID_AWAITS_DATA] = {"moving", "operations whose data is on its way"},
	[BRAID_AWAITS_ACCESS] = {"access", "unfinished RMA and atomics"},
	[BRAID_IS_UNRECEIVED] = {"unreceived", "messages from it that no receive has taken"}};

static void json_peer(const struct picture *picture, const struct braid_noted_peer *peer)
{
	const struct rank *rank = picture_find(picture, peer);

	json_rank("peer_rank", rank ? rank->self.rank : peer->rank);
	json_text("peer_host", rank ? rank->self.host : peer->host);
}

static void json_wait(const struct picture *picture, const struct braid_wait_note *note)
{
	const struct braid_wait *wait = &note->wait;
	char tag[24] = "";

	if (wait->is_tagged)
		snprintf(tag, sizeof(tag), "0x%" PRIx64, wait->tag);
	json_open(NULL, '{');
	json_text("kind", wait_kinds[wait->kind].name);
	json_peer(picture, &note->peer);
	json_truth("is_from_any_peer", note->peer.is_anyone);
	json_count("count", wait->count);
	json_count("bytes", wait->length);
	json_text("raw_tag", tag);
	json_number("communicator", wait->is_mpi ? (double)wait->communicator : -1);
	json_number("tag", wait->is_mpi && !wait->is_collective ? wait->mpi_tag : -1);
	json_truth("is_collective", wait->is_collective);
	json_close('}');
}

static void json_lane(const struct picture *picture, const struct braid_noted_lane *lane)
{
	json_open(NULL, '{');
	json_peer(picture, &lane->peer);
	json_text("link", lane->link);
	json_text("rail", lane->rail);
	json_count("flow", lane->flow);
	json_truth("is_down", lane->is_down);
	json_count("unacked", lane->unacked);
	json_number("silent_seconds", (double)lane->silent_ns / BRAID_SECOND);
	json_close('}');
}

static void json_waits(const struct picture *picture, const struct rank *rank)
{
	bool is_quiet = has_answered(rank) && rank->self.quiet_ns != UINT64_MAX;

	json_open(NULL, '{');
	json_identity(rank);
	json_text("state", name_of_state(rank->state));
	json_text("call", rank->self.call);
	json_number("quiet_seconds", is_quiet ? (double)rank->self.quiet_ns / BRAID_SECOND : -1);
	json_open("waits", '[');
	each_note (note, rank, BRAID_NOTE_WAIT)
		json_wait(picture, &note->wait);
	json_close(']');
	json_open("lanes", '[');
	each_note (note, rank, BRAID_NOTE_LANE)
		json_lane(picture, &note->lane);
	json_close(']');
	json_count("peers_left_out", rank->self.peers_left_out);
	json_close('}');
}

static void json_group(const char *key, const struct group *group)
{
	json_open(key, '[');
	for (size_t i = 0; i < group->count; i++)
		json_rank(NULL, group->ranks[i]->self.rank);
	json_close(']');
}

static void json_verdict(const struct picture *picture, const struct verdict *verdict)
{
	json_open(NULL, '{');
	json_text("verdict", verdict->count ? verdict->findings->kind : "healthy");
	json_open("findings", '[');
	for (const struct finding *at = verdict->findings; at != verdict->findings + verdict->count;
	     at++) {
		json_open(NULL, '{');
		json_text("kind", at->kind);
		json_text("subject", at->subject);
		json_text("text", at->text.text);
		json_group("ranks", &at->ranks);
		json_group("waiters", &at->waiters);
		json_close('}');
	}
	json_close(']');
	json_open("ranks", '[');
	each_rank (rank, picture)
		json_waits(picture, rank);
	json_close(']');
	json_close('}');
}

bool print_verdicts(const struct jobs *jobs)
{
	bool has_findings = false;

	if (prints_json)
		json_open(NULL, '[');
	for (size_t i = 0; i < jobs->count; i++) {
		struct verdict verdict = verdict_on(&jobs->pictures[i]);

		if (i && !prints_json)
			puts("");
		if (prints_json)
			json_verdict(&jobs->pictures[i], &verdict);
		else
			print_verdict_on(stdout, &jobs->pictures[i], &verdict);
		has_findings |= verdict.count != 0;
		verdict_free(&verdict);
	}
	if (prints_json)
		json_close(']');
	return has_findings;
}

static void print_wait(const struct braid_wait *wait)
{
	if (wait->kind == BRAID_AWAITS_ACCESS)
		text_line(stdout, "    %s: %u", wait_kinds[wait->kind].text, wait->count);
	else
		text_line(stdout, "    %s: %u (first: %s, %" PRIu64 " bytes)",
			  wait_kinds[wait->kind].text, wait->count, envelope_of(wait).text,
			  wait->length);
}

static void print_lane(const struct braid_noted_lane *lane)
{
	struct phrase line = {""};

	if (!*lane->rail) {
		text_line(stdout, "    shared memory: %" PRIu64 " bytes not read by the peer",
			  lane->unacked);
		return;
	}
	ADD(&line, lane->flow ? "rail %s, flow %u" : "rail %s", lane->rail, lane->flow);
	if (*lane->link)
		ADD(&line, ": %s, %" PRIu64 " frames not acked", lane->link, lane->unacked);
	else
		ADD(&line, ": does not reach the peer");
	if (lane->silent_ns >= HELD_UP_NS)
		ADD(&line, "; the peer has been silent for %s", duration_of(lane->silent_ns).text);
	text_line(stdout, "    %s", line.text);
}

static void print_process(const struct picture *picture, const struct rank *rank)
{
	const struct braid_noted_peer *last = NULL;

	text_line(stdout, "process %u: %s, %s%s", rank->self.process, place_of(rank).text,
		  name_of_state(rank->state),
		  rank->state == COMPUTING ? "" : calls_of(&(struct group){&rank, 1}).text);
	for (size_t i = 0; i < rank->note_count; i++) {
		const struct braid_note *note = &rank->notes[i];
		bool is_wait = note->kind == BRAID_NOTE_WAIT;
		const struct braid_noted_peer *peer = is_wait ? &note->wait.peer : &note->lane.peer;

		if (!is_wait && note->kind != BRAID_NOTE_LANE)
			continue;
		if (!last || memcmp(last, peer, sizeof(*peer)) != 0)
			text_line(stdout, "  %s", place_of_peer(picture, peer).text);
		last = peer;
		if (is_wait)
			print_wait(&note->wait.wait);
		else
			print_lane(&note->lane);
	}
	if (rank->self.peers_left_out)
		printf("  and %u more peers\n", rank->self.peers_left_out);
}

void print_waits(const struct jobs *jobs)
{
	if (prints_json)
		json_open(NULL, '[');
	for (size_t i = 0; i < jobs->count; i++)
		each_rank (rank, &jobs->pictures[i])
			(prints_json ? json_waits : print_process)(&jobs->pictures[i], rank);
	if (prints_json)
		json_close(']');
}
