#include "tools/job/words.h"

#include <inttypes.h>
#include <stdlib.h>

#define RANGES_SHOWN 4
#define NAMES_SHOWN 3

void group_add(struct group *group, const struct rank *rank)
{
	*COMMAND_EXTEND(group->ranks, group->count) = rank;
}

static int compare_places(const void *a, const void *b)
{
	return braid_compare((*(struct rank *const *)a)->index, (*(struct rank *const *)b)->index);
}

void group_sort(struct group *group)
{
	size_t count = group->count;

	if (!count)
		return;
	qsort(group->ranks, count, sizeof(struct rank *), compare_places);
	group->count = 1;
	for (size_t i = 1; i < count; i++)
		if (group->ranks[i] != group->ranks[group->count - 1])
			group->ranks[group->count++] = group->ranks[i];
}

void group_clear(struct group *group)
{
	free(group->ranks);
	*group = (struct group){0};
}

static uint32_t number_of(const struct rank *rank)
{
	return rank->self.rank != BRAID_NO_RANK ? rank->self.rank : rank->self.process;
}

struct phrase numbers_of(const struct group *group)
{
	struct phrase phrase = {""};
	size_t first = 0;

	for (unsigned ranges = 0; first < group->count && ranges < RANGES_SHOWN; ranges++) {
		size_t last = first;

		while (last + 1 < group->count &&
		       number_of(group->ranks[last + 1]) == number_of(group->ranks[last]) + 1)
			last++;
		ADD(&phrase, "%s%u", first ? "," : "", number_of(group->ranks[first]));
		if (last > first)
			ADD(&phrase, "-%u", number_of(group->ranks[last]));
		first = last + 1;
	}
	if (first < group->count)
		ADD(&phrase, " and %zu more", group->count - first);
	return phrase;
}

/* Each once, in the order of the ranks. */
static struct phrase list_texts(const struct group *group, size_t offset, const char *separator)
{
	struct phrase phrase = {""};
	struct braid_map seen = {0};

	for (size_t i = 0; i < group->count; i++) {
		const char *text = (const char *)&group->ranks[i]->self + offset;
		uint64_t key = braid_hash(BRAID_HASH_START, text, strlen(text));

		if (*text && !braid_map_get(&seen, key) && !braid_map_put(&seen, key, &seen) &&
		    seen.count <= NAMES_SHOWN)
			ADD(&phrase, "%s%s", seen.count > 1 ? separator : "", text);
	}
	if (seen.count > NAMES_SHOWN)
		ADD(&phrase, " and %u more", seen.count - NAMES_SHOWN);
	braid_map_destroy(&seen);
	return phrase;
}

struct phrase hosts_of(const struct group *group)
{
	return list_texts(group, offsetof(struct braid_process_note, host), ", ");
}

struct phrase calls_of(const struct group *group)
{
	struct phrase calls = list_texts(group, offsetof(struct braid_process_note, call), " or ");
	struct phrase phrase = {""};

	if (*calls.text)
		ADD(&phrase, " in %s", calls.text);
	return phrase;
}

struct phrase names_of(const struct group *group)
{
	const struct braid_process_note *first = &group->ranks[0]->self;
	struct phrase phrase = {""};

	if (first->rank != BRAID_NO_RANK)
		ADD(&phrase, "%s %s", agreeing(group, "rank", "ranks"), numbers_of(group).text);
	else if (first->process)
		ADD(&phrase, "%s %s", agreeing(group, "process", "processes"),
		    numbers_of(group).text);
	else
		ADD(&phrase, "%zu %s", group->count, agreeing(group, "peer", "peers"));
	return phrase;
}

struct phrase places_of(const struct group *group)
{
	struct phrase phrase = names_of(group), hosts = hosts_of(group);

	if (*hosts.text)
		ADD(&phrase, " on %s", hosts.text);
	return phrase;
}

struct phrase place_of(const struct rank *rank)
{
	return places_of(&(struct group){&rank, 1});
}

struct phrase place_of_peer(const struct picture *picture, const struct braid_noted_peer *peer)
{
	const struct rank *rank = picture_find(picture, peer);
	struct phrase phrase = {""};

	if (rank)
		return place_of(rank);
	if (peer->rank != BRAID_NO_RANK)
		ADD(&phrase, "rank %u", peer->rank);
	else
		ADD(&phrase, peer->is_anyone ? "any peer" : "a peer");
	if (*peer->host)
		ADD(&phrase, " on %s", peer->host);
	return phrase;
}

struct phrase envelope_of(const struct braid_wait *wait)
{
	struct phrase phrase = {""};

	if (!wait->is_mpi) {
		ADD(&phrase, wait->is_tagged ? "tag 0x%" PRIx64 : "no tag", wait->tag);
		return phrase;
	}
	if (wait->is_collective)
		ADD(&phrase, "a collective");
	else if (wait->mpi_tag == BRAID_ANY_MPI_TAG)
		ADD(&phrase, "any tag");
	else
		ADD(&phrase, "tag %d", wait->mpi_tag);
	ADD(&phrase,
	    wait->communicator == BRAID_COMM_WORLD ? " on MPI_COMM_WORLD" : " on communicator %u",
	    wait->communicator);
	return phrase;
}

struct phrase duration_of(uint64_t ns)
{
	uint64_t seconds = ns / BRAID_SECOND;
	struct phrase phrase = {""};

	if (seconds < 600)
		ADD(&phrase, "%" PRIu64 " s", seconds);
	else
		ADD(&phrase, "%" PRIu64 " min", seconds / 60);
	return phrase;
}

const char *name_of_state(enum state state)
{
	static const char *const names[STATES] = {
		[WAITING] = "waiting",	   [COMMUNICATING] = "communicating",
		[COMPUTING] = "computing", [UNASKED] = "unasked",
		[SILENT] = "silent",	   [GONE] = "gone",
		[STOPPED] = "stopped"};

	return names[state];
}
