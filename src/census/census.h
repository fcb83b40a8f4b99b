/*
 * A census takes a question to every rank of a job, down a tree, and brings their notes back up. It
 * travels on *asides*, so a silent rank costs the job's own channels nothing. The caller holds the
 * worker's lock.
 *
 * Each rank is given a range of keys. If few members lie in it, it asks them all. Otherwise it cuts
 * the range into branches, asks the members of each in turn until one is there, and gives that one
 * the rest of the branch.
 */
#ifndef BRAID_CENSUS_CENSUS_H
#define BRAID_CENSUS_CENSUS_H

#include "census/roster.h"
#include "wire/notes.h"

/* With its parent, a rank then deals with 64 others at most. */
#define BRAID_CENSUS_CHILDREN_MAX 63
#define BRAID_CENSUSES_MAX 8

struct braid_child {
	struct braid_channel *aside; /* NULL once it is done with */
	uint8_t branch;
	bool is_asked, is_here, has_range, has_finished;
};

/* Its members are those of the roster from `next` to `end`; earlier ones have been asked. */
struct braid_branch {
	size_t next, end;
	uint64_t ask_next_at_ns;
};

struct BRAID_PRIVATE braid_census {
	struct braid_list link;
	struct braid_channel *parent;
	uint64_t serial; /* at the root, by which its caller knows it; otherwise 0 */
	struct braid_question question;
	uint64_t started_at_ns;
	struct braid_range_to_ask range;
	uint64_t deadline_ns; /* for children to be there; 0 until the range has come */
	bool needs_account, is_spread, has_ended;
	struct braid_notes notes; /* on their way up */
	struct braid_roster roster;
	unsigned child_count, branch_count;
	struct braid_child children[BRAID_CENSUS_CHILDREN_MAX];
	struct braid_branch branches[BRAID_CENSUS_CHILDREN_MAX];
};

/* Those in which an endpoint has a part. */
struct BRAID_PRIVATE braid_censuses {
	struct braid_list all;
	struct braid_hub *hub;
	const struct braid_bindings *bound;
};

/* Whoever drives the censuses supplies these. */
struct braid_census_upcalls {
	/* This process's own notes, if they were made since that time. Otherwise NULL, for now. */
	const struct braid_notes *(*account)(void *owner, unsigned topics, uint64_t since_ns);
	/* At the root: more notes, or none yet. False if nobody wants them any more. */
	bool (*collect)(void *owner, uint64_t serial, struct iovec notes);
};

void braid_censuses_init(struct braid_censuses *censuses, struct braid_hub *hub,
			 const struct braid_bindings *bound);
/* Asks all the others. False if too many are under way. `serial` is not 0. */
bool braid_census_start(struct braid_censuses *censuses, uint64_t serial, unsigned topics);
/* Run it every few milliseconds, for as long as it gives true. Never call it from an upcall. */
bool braid_censuses_advance(struct braid_censuses *censuses,
			    const struct braid_census_upcalls *upcalls, void *owner);
/* Nor this. */
void braid_censuses_abandon(struct braid_censuses *censuses);

/* For the hub's upcalls about an aside. The first takes what follows a frame's prefix. */
void braid_census_take_notes(struct braid_censuses *censuses, struct braid_channel *aside,
			     struct iovec notes);
void braid_census_take_end(struct braid_censuses *censuses, struct braid_channel *aside);

#endif
