#include "tools/job/picture.h"

#include <stdlib.h>

/* A larger size is a launcher's mistake, and is not filled with missing ranks. */
#define JOB_SIZE_MAX (1U << 22)

const struct braid_note *next_note(const struct rank *rank, const struct braid_note *note,
				   enum braid_note_kind kind)
{
	for (size_t at = note ? note - rank->notes + 1 : 0; at < rank->note_count; at++)
		if (rank->notes[at].kind == kind)
			return &rank->notes[at];
	return NULL;
}

static void list(struct braid_map *map, uint64_t key, struct rank *rank)
{
	if (!braid_map_get(map, key) && braid_map_put(map, key, rank))
		errx(EXIT_FAILURE, "out of memory");
}

static struct rank *add_rank(struct picture *picture, const struct braid_process_note *self,
			     enum state state)
{
	struct rank *rank = command_allocate(1, sizeof(*rank));

	*rank = (struct rank){.self = *self, .state = state};
	*COMMAND_EXTEND(picture->ranks, picture->count) = rank;
	if (self->rank != BRAID_NO_RANK)
		list(&picture->by_number, self->rank, rank);
	picture->has_ranks |= self->rank != BRAID_NO_RANK;
	return rank;
}

/* Each context of a process gives its own account. */
static void merge(struct braid_process_note *self, const struct braid_process_note *other)
{
	self->activity = braid_max(self->activity, other->activity);
	self->quiet_ns = braid_min(self->quiet_ns, other->quiet_ns);
	self->job_size = braid_max(self->job_size, other->job_size);
	self->cache_hits += other->cache_hits;
	self->cache_misses += other->cache_misses;
	self->unexpected_bytes += other->unexpected_bytes;
	self->unexpected_count += other->unexpected_count;
	self->peers_left_out += other->peers_left_out;
	if (*other->call)
		memcpy(self->call, other->call, sizeof(self->call));
	if (*other->route)
		memcpy(self->route, other->route, sizeof(self->route));
}

static void take_process(struct picture *picture, const struct braid_note *note)
{
	struct rank *rank = braid_map_get(&picture->by_author, note->author);

	if (rank) {
		merge(&rank->self, &note->process);
	} else {
		rank = add_rank(picture, &note->process, COMPUTING);
		list(&picture->by_author, note->author, rank);
		picture->answer_count++;
	}
	if (note->process.id)
		list(&picture->by_id, note->process.id, rank);
	if (rank->self.activity != BRAID_COMPUTES)
		rank->state = rank->self.quiet_ns >= HELD_UP_NS ? WAITING : COMMUNICATING;
}

void picture_take(struct picture *picture, const struct braid_note *note)
{
	struct rank *author = braid_map_get(&picture->by_author, note->author);

	if (note->kind == BRAID_NOTE_PROCESS)
		take_process(picture, note);
	else if (note->kind == BRAID_NOTE_ABSENCE)
		*COMMAND_EXTEND(picture->absences, picture->absence_count) = *note;
	else if (author && note->kind > BRAID_NOTE_PROCESS)
		*COMMAND_EXTEND(author->notes, author->note_count) = *note;
}

struct rank *picture_find(const struct picture *picture, const struct braid_noted_peer *peer)
{
	struct rank *rank = peer->id ? braid_map_get(&picture->by_id, peer->id) : NULL;

	return rank ? rank : braid_map_get(&picture->by_number, peer->rank);
}

void picture_take_sighting(struct picture *picture, const struct braid_process_note *process,
			   enum state state)
{
	if (braid_map_get(&picture->by_number, process->rank))
		return;
	for (size_t i = 0; process->rank == BRAID_NO_RANK && i < picture->count; i++)
		if (picture->ranks[i]->self.process == process->process &&
		    picture->ranks[i]->self.node == process->node)
			return;
	add_rank(picture, process, state);
}

static void take_stopped_neighbours(struct picture *picture)
{
	for (size_t i = 0, count = picture->count; i < count; i++) {
		const struct rank *witness = picture->ranks[i];

		each_note (note, witness, BRAID_NOTE_STOPPED) {
			struct braid_process_note process = {.node = witness->self.node,
							     .rank = note->stopped.rank,
							     .process = note->stopped.process};

			memcpy(process.host, witness->self.host, sizeof(process.host));
			picture_take_sighting(picture, &process, STOPPED);
		}
	}
}

static void mark_absent(struct picture *picture, struct rank *rank,
			const struct braid_absence_note *note, bool is_its_id)
{
	static const enum state states[] = {
		[BRAID_UNASKED] = UNASKED, [BRAID_SILENT] = SILENT, [BRAID_GONE] = GONE};

	if (is_its_id && note->peer.id)
		list(&picture->by_id, note->peer.id, rank);
	if (has_answered(rank) || rank->self.process || rank->state > states[note->absence])
		return;
	rank->state = states[note->absence];
	rank->reason = *note->reason ? note->reason : NULL;
	rank->self.node = note->peer.node;
	memcpy(rank->self.host, note->peer.host, sizeof(rank->self.host));
}

static struct rank *add_missing(struct picture *picture, uint32_t number)
{
	return add_rank(picture, &(struct braid_process_note){.rank = number}, UNASKED);
}

/* A process that was seen on that host, and for which no other absence accounts. */
static struct rank *claim_sighted(struct picture *picture, const struct braid_noted_peer *peer)
{
	each_rank (rank, picture) {
		if (!has_answered(rank) && rank->self.process &&
		    is_one_node(rank->self.node, peer->node) && !rank->self.id) {
			rank->self.id = peer->id;
			return rank;
		}
	}
	return NULL;
}

/*
 * Without PMIx, an address tells no rank. Such absences and the ranks that are missing must be each
 * other's, but only what all those absences share can be said of each rank.
 */
static void place_nameless(struct picture *picture, const struct braid_absence_note **nameless,
			   size_t count, size_t first_missing)
{
	struct braid_absence_note shared = *nameless[0];

	for (size_t i = 1; i < count; i++) {
		if (!is_one_node(nameless[i]->peer.node, shared.peer.node))
			shared.peer = (struct braid_noted_peer){0};
		if (nameless[i]->absence != shared.absence)
			shared.absence = BRAID_SILENT;
		*shared.reason = '\0';
	}
	for (size_t i = first_missing; i < picture->count; i++)
		mark_absent(picture, picture->ranks[i], count == 1 ? nameless[0] : &shared,
			    count == 1);
}

static void take_absences(struct picture *picture)
{
	const struct braid_absence_note **nameless = NULL;
	size_t nameless_count = 0;
	uint32_t job_size = 0;

	each_rank (rank, picture)
		job_size = braid_max(job_size, rank->self.job_size);
	for (size_t i = 0; i < picture->absence_count; i++) {
		const struct braid_absence_note *note = &picture->absences[i].absence;
		struct rank *rank = picture_find(picture, &note->peer);

		if (!rank && note->peer.rank == BRAID_NO_RANK)
			rank = claim_sighted(picture, &note->peer);
		if (!rank && (note->peer.rank != BRAID_NO_RANK || !job_size))
			rank = add_missing(picture, note->peer.rank);
		if (rank && !rank->self.id)
			rank->self.id = note->peer.id;
		if (rank)
			mark_absent(picture, rank, note, true);
		else
			*COMMAND_EXTEND(nameless, nameless_count) = note;
	}

	size_t first_missing = picture->count;
	for (uint32_t number = 0; number < job_size && job_size <= JOB_SIZE_MAX; number++)
		if (!braid_map_get(&picture->by_number, number))
			add_missing(picture, number);
	if (nameless_count)
		place_nameless(picture, nameless, nameless_count, first_missing);
	free(nameless);
}

struct host {
	const struct rank *witness;
	uint32_t known_count; /* of its processes: those that have answered, or were seen */
};

/* If all the job's processes on a host are accounted for, its silent ranks have none. */
static void consult_hosts(struct picture *picture)
{
	struct host *hosts = command_allocate(picture->count, sizeof(*hosts)), *unused = hosts;
	struct braid_map by_node = {0};

	each_rank (rank, picture) {
		struct host *host = braid_map_get(&by_node, braid_node_tag(rank->self.node));

		if (!host &&
		    braid_map_put(&by_node, braid_node_tag(rank->self.node), host = unused++))
			errx(EXIT_FAILURE, "out of memory");
		host->known_count += rank->self.process != 0;
		if (has_answered(rank) && (!host->witness || rank->self.neighbour_count))
			host->witness = rank;
	}
	each_rank (rank, picture) {
		const struct host *host = braid_map_get(&by_node, braid_node_tag(rank->self.node));

		if (rank->self.process || !host->witness)
			continue;
		memcpy(rank->self.host, host->witness->self.host, sizeof(rank->self.host));
		if (rank->state < GONE && host->witness->self.neighbour_count == host->known_count)
			rank->state = GONE;
	}
	braid_map_destroy(&by_node);
	free(hosts);
}

static int compare_ranks(const void *one, const void *other)
{
	const struct braid_process_note *a = &(*(struct rank *const *)one)->self;
	const struct braid_process_note *b = &(*(struct rank *const *)other)->self;

	return braid_compare(a->rank, b->rank) ?: braid_compare(a->process, b->process);
}

void picture_finish(struct picture *picture, bool is_whole)
{
	if (is_whole) {
		take_stopped_neighbours(picture);
		take_absences(picture);
		consult_hosts(picture);
	}
	if (picture->count)
		qsort(picture->ranks, picture->count, sizeof(struct rank *), compare_ranks);
	for (size_t i = 0; i < picture->count; i++)
		picture->ranks[i]->index = i;
}

void picture_free(struct picture *picture)
{
	each_rank (rank, picture) {
		free(rank->notes);
		free(rank);
	}
	free(picture->ranks);
	free(picture->absences);
	braid_map_destroy(&picture->by_author);
	braid_map_destroy(&picture->by_id);
	braid_map_destroy(&picture->by_number);
	*picture = (struct picture){0};
}
