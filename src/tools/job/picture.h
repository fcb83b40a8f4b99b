/* A job, as the notes of its ranks show it. */
#ifndef BRAID_TOOLS_JOB_PICTURE_H
#define BRAID_TOOLS_JOB_PICTURE_H

#include "base/address.h"
#include "base/host.h"
#include "base/log.h"
#include "base/map.h"
#include "tools/command.h"
#include "wire/notes.h"

/* A rank that polls, and has sent nothing for so long, is held up. */
#define HELD_UP_NS BRAID_SECOND

enum state {
	WAITING,
	COMMUNICATING,
	COMPUTING,
	/* The rest have not answered. Each tells more than those before it. */
	UNASKED,
	SILENT,
	GONE,
	STOPPED,
	STATES
};

struct rank {
	struct braid_process_note self; /* of one that has not answered, what others know */
	enum state state;
	const char *reason; /* for a silence, or NULL */
	struct braid_note *notes;
	size_t note_count;
	size_t index; /* in its picture */
};

/* All zeroes is an empty one. */
struct picture {
	struct rank **ranks; /* in order, once it is finished */
	size_t count, answer_count;
	bool has_ranks; /* or else no launcher has numbered them */
	struct braid_map by_author, by_id, by_number;
	struct braid_note *absences;
	size_t absence_count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is declared. */
#define each_rank(one, picture) \
	for (struct rank **at_##one = (picture)->ranks, *one; \
	     at_##one != (picture)->ranks + (picture)->count && (one = *at_##one); at_##one++)
#define each_note(note, rank, wanted_kind) \
	for (const struct braid_note *note = next_note(rank, NULL, wanted_kind); note; \
	     note = next_note(rank, note, wanted_kind))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool has_answered(const struct rank *rank)
{
	return rank->state < UNASKED;
}

/* A rank that has not answered may be known only by its address, which has just the tag. */
static inline bool is_one_node(uint64_t node, uint64_t other)
{
	return braid_node_tag(node) == braid_node_tag(other);
}

/* The first after `note`, or of all for NULL. NULL after the last. */
const struct braid_note *next_note(const struct rank *rank, const struct braid_note *note,
				   enum braid_note_kind kind);

void picture_take(struct picture *picture, const struct braid_note *note);
/* One that was seen on its host, of which only the rank, process, node and host are known. */
void picture_take_sighting(struct picture *picture, const struct braid_process_note *process,
			   enum state state);
/* Works out who is missing, and why. With `is_whole`, the whole job was asked. */
void picture_finish(struct picture *picture, bool is_whole);
void picture_free(struct picture *picture);

/* NULL for anyone, or for one that is not of the job. */
struct rank *picture_find(const struct picture *picture, const struct braid_noted_peer *peer);

#endif
