/*
 * Finds who holds a job up. Ranks that wait lead to those that they wait for, and the trail ends at
 * one that does not wait, or in a cycle. A rank is *blind* if it waits and braid cannot see for
 * whom: its runtime matches messages itself, or uses its own shared memory, or it takes any source.
 */
#include "tools/job/verdict.h"

#include <stdlib.h>

#define CYCLE_STEPS_SHOWN 6

struct node {
	struct group waiters;	    /* directly */
	const struct rank *awaited; /* one of them, while cycles are sought */
	bool is_explained;
	size_t mark;
};

struct graph {
	const struct picture *picture;
	struct node *nodes; /* by the index of their ranks */
	struct group blind;
	size_t last_mark;
};

struct finding *verdict_add(struct verdict *verdict, const char *kind, struct group ranks)
{
	struct finding *finding = COMMAND_EXTEND(verdict->findings, verdict->count);

	*finding = (struct finding){.kind = kind, .ranks = ranks};
	group_sort(&finding->ranks);
	return finding;
}

void verdict_free(struct verdict *verdict)
{
	for (size_t i = 0; i < verdict->count; i++) {
		group_clear(&verdict->findings[i].ranks);
		group_clear(&verdict->findings[i].waiters);
	}
	free(verdict->findings);
}

static bool is_a_wait(const struct braid_wait_note *note)
{
	/* Runtimes keep untagged receives posted for good. */
	return note->wait.kind != BRAID_IS_UNRECEIVED &&
	       (!note->peer.is_anyone || note->wait.is_mpi);
}

/* A rank that is in a collective may well have posted receives for later. */
bool holds_up(const struct rank *rank, const struct braid_note *note)
{
	if (!is_a_wait(&note->wait))
		return false;
	each_note (other, rank, BRAID_NOTE_WAIT)
		if (!note->wait.wait.is_collective && is_a_wait(&other->wait) &&
		    other->wait.wait.is_collective)
			return false;
	return true;
}

static struct graph draw_graph(const struct picture *picture)
{
	struct graph graph = {.picture = picture,
			      .nodes = command_allocate(picture->count, sizeof(struct node))};

	each_rank (rank, picture) {
		bool is_blind = rank->state == WAITING;

		each_note (note, rank, BRAID_NOTE_WAIT) {
			const struct rank *peer = picture_find(picture, &note->wait.peer);

			if (rank->state != WAITING || !peer || !holds_up(rank, note))
				continue;
			group_add(&graph.nodes[peer->index].waiters, rank);
			is_blind = false;
		}
		if (is_blind)
			group_add(&graph.blind, rank);
	}
	return graph;
}

/* Those that wait for the finding's ranks through any chain. Blind ones are taken to, as well. */
static void find_waiters(struct graph *graph, struct finding *finding)
{
	struct group *found = &finding->waiters;
	size_t mark = ++graph->last_mark, source_count = finding->ranks.count;

	for (size_t i = 0; i < source_count; i++)
		graph->nodes[finding->ranks.ranks[i]->index].mark = mark;
	for (size_t i = 0; i <= source_count + found->count; i++) {
		const struct rank *rank = !i		      ? NULL
					  : i <= source_count ? finding->ranks.ranks[i - 1]
							      : found->ranks[i - 1 - source_count];
		const struct group *waiters =
			rank ? &graph->nodes[rank->index].waiters : &graph->blind;

		if (rank)
			graph->nodes[rank->index].is_explained = true;
		for (size_t j = 0; j < waiters->count; j++) {
			if (graph->nodes[waiters->ranks[j]->index].mark == mark)
				continue;
			graph->nodes[waiters->ranks[j]->index].mark = mark;
			group_add(found, waiters->ranks[j]);
		}
	}
	group_sort(found);
}

static uint64_t least_quiet_ns(const struct group *group)
{
	uint64_t ns = UINT64_MAX;

	for (size_t i = 0; i < group->count; i++)
		ns = braid_min(ns, group->ranks[i]->self.quiet_ns);
	return ns;
}

static void tell_of_waiters(struct graph *graph, struct finding *finding)
{
	const struct group *waiters = &finding->waiters;

	find_waiters(graph, finding);
	if (waiters->count)
		ADD(&finding->remark, "%s %s waited %s for %s%s.", names_of(waiters).text,
		    agreeing(waiters, "has", "have"), duration_of(least_quiet_ns(waiters)).text,
		    agreeing(&finding->ranks, "it", "them"), calls_of(waiters).text);
}

static bool has_answering_neighbour(const struct picture *picture, const struct group *group)
{
	each_rank (rank, picture)
		if (has_answered(rank) && is_one_node(rank->self.node, group->ranks[0]->self.node))
			return true;
	return !group->ranks[0]->self.node;
}

/* Those on which one rank has had no answer from the first of the group. */
static void name_silent_rails(const struct picture *picture, struct finding *finding)
{
	each_rank (rank, picture) {
		unsigned count = 0;

		each_note (note, rank, BRAID_NOTE_LANE)
			if (note->lane.silent_ns >= HELD_UP_NS && !note->lane.flow &&
			    picture_find(picture, &note->lane.peer) == finding->ranks.ranks[0])
				ADD(&finding->text, "%s %s",
				    count++ ? " or" : ". Nothing comes back on", note->lane.rail);
		if (count)
			return;
	}
}

static void explain_state(const struct picture *picture, struct finding *finding)
{
	const struct group *ranks = &finding->ranks;
	const struct rank *first = ranks->ranks[0];
	const char *is = agreeing(ranks, "is", "are");
	struct phrase *text = &finding->text;

	ADD(text, "%s ", places_of(ranks).text);
	if (first->state == STOPPED)
		ADD(text, "%s stopped, by a signal or a debugger", is);
	else if (first->state == GONE)
		ADD(text, "%s gone: %s ended, or closed braid", is,
		    agreeing(ranks, "it has", "they have"));
	else if (first->state == SILENT)
		ADD(text, "%s not answer", agreeing(ranks, "does", "do"));
	else if (first->state == UNASKED)
		ADD(text, "could not be asked, or the answers were lost");
	else if (first->state == COMPUTING)
		ADD(text, "%s computing, or blocked outside MPI", is);
	else
		ADD(text, "%s busy with other messages", is);
	if (ranks->count == 1 && first->self.process && first->self.rank != BRAID_NO_RANK)
		ADD(text, " (process %u)", first->self.process);
	if (first->state == SILENT && first->reason)
		ADD(text, ": %s", first->reason);
	else if (first->state == SILENT && !has_answering_neighbour(picture, ranks))
		ADD(text, ", nor does any rank of %s: it is cut off or down, or they are stopped",
		    first->self.host);
	if (first->state == SILENT)
		name_silent_rails(picture, finding);
	ADD(text, ".");
}

/* Returns whether there was any. */
static bool name_ranks(struct graph *graph, struct verdict *verdict, enum state state,
		       bool only_if_awaited)
{
	struct group ranks = {0};

	each_rank (rank, graph->picture)
		if (rank->state == state &&
		    (!only_if_awaited || graph->nodes[rank->index].waiters.count))
			group_add(&ranks, rank);
	if (!ranks.count)
		return false;

	struct finding *finding = verdict_add(verdict, name_of_state(state), ranks);
	explain_state(graph->picture, finding);
	if (state != UNASKED)
		tell_of_waiters(graph, finding);
	return true;
}

/* Its peer answers by other ways, so the fault lies between the two. */
static void find_stall(struct graph *graph, struct verdict *verdict)
{
	const struct braid_noted_lane *first = NULL;
	struct group ranks = {0};

	each_rank (rank, graph->picture) {
		each_note (note, rank, BRAID_NOTE_LANE) {
			const struct rank *peer = picture_find(graph->picture, &note->lane.peer);

			if (!peer || !has_answered(peer) || note->lane.silent_ns < 2 * HELD_UP_NS)
				continue;
			first = first ? first : &note->lane;
			group_add(&ranks, rank);
		}
	}
	if (!first)
		return;

	struct finding *finding = verdict_add(verdict, "stalled", ranks);
	finding->subject = first->rail;
	ADD(&finding->text, "%s has had nothing acked by %s for %s, on rail %s.",
	    place_of(finding->ranks.ranks[0]).text,
	    place_of_peer(graph->picture, &first->peer).text, duration_of(first->silent_ns).text,
	    first->rail);
	tell_of_waiters(graph, finding);
}

static bool is_users(const struct braid_wait_note *note, enum braid_wait_kind kind)
{
	return note->wait.kind == kind && note->wait.is_tagged && !note->wait.is_collective;
}

/* A message that would have been taken, but for its tag or its communicator. */
static const struct braid_wait_note *find_near_miss(const struct rank *rank,
						    const struct braid_wait_note *receive)
{
	each_note (note, rank, BRAID_NOTE_WAIT)
		if (is_users(&note->wait, BRAID_IS_UNRECEIVED) &&
		    note->wait.wait.is_mpi == receive->wait.is_mpi &&
		    (receive->peer.is_anyone || receive->peer.id == note->wait.peer.id))
			return &note->wait;
	return NULL;
}

static void find_mismatch(struct graph *graph, struct verdict *verdict)
{
	const struct braid_wait_note *receive = NULL, *message = NULL;
	struct group ranks = {0};

	each_rank (rank, graph->picture) {
		each_note (note, rank, BRAID_NOTE_WAIT) {
			if (rank->state != WAITING ||
			    !is_users(&note->wait, BRAID_AWAITS_MESSAGE) || !holds_up(rank, note) ||
			    !find_near_miss(rank, &note->wait))
				continue;
			receive = receive ? receive : &note->wait;
			message = message ? message : find_near_miss(rank, receive);
			group_add(&ranks, rank);
		}
	}
	if (!message)
		return;

	struct finding *finding = verdict_add(verdict, "mismatch", ranks);
	struct group first = {finding->ranks.ranks, 1};
	ADD(&finding->text, "%s waits%s for %s from %s, but what %s has sent it has %s.",
	    places_of(&first).text, calls_of(&first).text, envelope_of(&receive->wait).text,
	    place_of_peer(graph->picture, &receive->peer).text,
	    receive->peer.is_anyone ? place_of_peer(graph->picture, &message->peer).text
				    : "that rank",
	    envelope_of(&message->wait).text);
	if (finding->ranks.count > 1)
		ADD(&finding->text, " %zu ranks have such a pair.", finding->ranks.count);
	tell_of_waiters(graph, finding);
}

/* One that is not explained, and that is thus waiting too. */
static const struct rank *next_on_trail(const struct graph *graph, const struct rank *rank)
{
	const struct rank *found = NULL;

	each_note (note, rank, BRAID_NOTE_WAIT) {
		const struct rank *peer = picture_find(graph->picture, &note->wait.peer);

		if (peer && peer->state == WAITING && holds_up(rank, note) &&
		    !graph->nodes[peer->index].is_explained &&
		    (!found || note->wait.wait.kind == BRAID_AWAITS_RECEIVE))
			found = peer;
	}
	return found;
}

static void name_cycle(struct graph *graph, struct verdict *verdict, const struct rank *start)
{
	struct phrase steps = {""};
	struct group ranks = {0};
	const struct rank *rank = start;

	do {
		if (ranks.count < CYCLE_STEPS_SHOWN)
			ADD(&steps, "%s -> ", numbers_of(&(struct group){&rank, 1}).text);
		else if (ranks.count == CYCLE_STEPS_SHOWN)
			ADD(&steps, "... -> ");
		group_add(&ranks, rank);
	} while ((rank = graph->nodes[rank->index].awaited) != start);

	struct finding *finding = verdict_add(verdict, "cycle", ranks);
	ADD(&finding->text, "%s %s%s, in a cycle: %s%s.", places_of(&finding->ranks).text,
	    agreeing(&ranks, "waits for itself", "wait for each other"),
	    calls_of(&finding->ranks).text, steps.text,
	    numbers_of(&(struct group){&start, 1}).text);
	tell_of_waiters(graph, finding);
}

/* Each trail ends: it meets an earlier one, or itself, or a rank that leads nowhere. */
static void find_cycle(struct graph *graph, struct verdict *verdict)
{
	size_t first_mark = graph->last_mark + 1;

	each_rank (start, graph->picture) {
		const struct rank *rank = start;
		size_t mark = ++graph->last_mark;

		if (start->state != WAITING || graph->nodes[start->index].is_explained)
			continue;
		while (rank && graph->nodes[rank->index].mark < first_mark) {
			graph->nodes[rank->index].mark = mark;
			rank = graph->nodes[rank->index].awaited = next_on_trail(graph, rank);
		}
		if (rank && graph->nodes[rank->index].mark == mark) {
			name_cycle(graph, verdict, rank);
			return;
		}
	}
}

static void name_deadlock(const struct picture *picture, struct verdict *verdict)
{
	struct group ranks = {0};

	each_rank (rank, picture)
		if (rank->state == WAITING)
			group_add(&ranks, rank);
	if (ranks.count < picture->count || !ranks.count) {
		group_clear(&ranks);
		return;
	}

	struct finding *finding = verdict_add(verdict, "deadlock", ranks);
	ADD(&finding->text, "every rank waits%s, and braid has carried nothing for %s.",
	    calls_of(&ranks).text, duration_of(least_quiet_ns(&ranks)).text);
	ADD(&finding->remark,
	    "braid does not see who waits for whom, nor what moves in MPI's own shared memory.");
}

static bool has_state(const struct picture *picture, enum state state)
{
	each_rank (rank, picture)
		if (rank->state == state)
			return true;
	return false;
}

static void find_culprits(struct graph *graph, struct verdict *verdict)
{
	size_t before = verdict->count;

	name_ranks(graph, verdict, STOPPED, false);
	name_ranks(graph, verdict, GONE, false);
	name_ranks(graph, verdict, SILENT, false);
	find_stall(graph, verdict);
	name_ranks(graph, verdict, COMPUTING, true);
	name_ranks(graph, verdict, COMMUNICATING, true);
	find_mismatch(graph, verdict);
	find_cycle(graph, verdict);
	/* With no trail to follow, whoever does not wait is the likeliest to be waited for. */
	if (verdict->count == before && graph->blind.count &&
	    !name_ranks(graph, verdict, COMPUTING, false) &&
	    !name_ranks(graph, verdict, COMMUNICATING, false))
		name_deadlock(graph->picture, verdict);
}

struct verdict verdict_on(const struct picture *picture)
{
	struct graph graph = draw_graph(picture);
	struct verdict verdict = {0};
	/* A job goes on without a rail, so that is the cause of a hang only if ranks are silent. */
	bool may_be_cut_off = has_state(picture, SILENT);

	if (may_be_cut_off)
		find_broken_rails(picture, &verdict);
	find_culprits(&graph, &verdict);
	if (!may_be_cut_off)
		find_broken_rails(picture, &verdict);
	find_lossy_rails(picture, &verdict);
	find_differences(picture, &verdict);
	name_ranks(&graph, &verdict, UNASKED, false);
	for (size_t i = 0; i < picture->count; i++)
		group_clear(&graph.nodes[i].waiters);
	group_clear(&graph.blind);
	free(graph.nodes);
	return verdict;
}
