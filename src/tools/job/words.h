/* Ranks and their waits in few words. A phrase is a value, so that it needs no freeing. */
#ifndef BRAID_TOOLS_JOB_WORDS_H
#define BRAID_TOOLS_JOB_WORDS_H

#include "tools/job/picture.h"

struct phrase {
	char text[640];
};

/* Some ranks of one picture. All zeroes is an empty one. */
struct group {
	const struct rank **ranks;
	size_t count;
};

#define ADD(phrase, ...) braid_append((phrase)->text, sizeof((phrase)->text), __VA_ARGS__)

void group_add(struct group *group, const struct rank *rank);
/* Puts it in order, with each rank once. The phrases below need that. */
void group_sort(struct group *group);
void group_clear(struct group *group);

/* One of two words, as the group has one rank or more. */
static inline const char *agreeing(const struct group *group, const char *one, const char *more)
{
	return group->count == 1 ? one : more;
}

/* As in "0-3,7". Beyond a few ranges, only the count is given. */
struct phrase numbers_of(const struct group *group);
/* As in "n1, n2, n3 and 4 more". It is empty if none is known. */
struct phrase hosts_of(const struct group *group);
/* As in "ranks 0-3,7". */
struct phrase names_of(const struct group *group);
/* The same, with their hosts. */
struct phrase places_of(const struct group *group);
struct phrase place_of(const struct rank *rank);
struct phrase place_of_peer(const struct picture *picture, const struct braid_noted_peer *peer);
/* As in " in MPI_Recv or MPI_Barrier". It is empty if none is known. */
struct phrase calls_of(const struct group *group);

/* As in "tag 5 on MPI_COMM_WORLD". */
struct phrase envelope_of(const struct braid_wait *wait);
struct phrase duration_of(uint64_t ns);
/* For scripts. */
const char *name_of_state(enum state state);

#endif
