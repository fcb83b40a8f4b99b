/* A queue of operations that wait for the same kind of thing, as braid-info is told of it. */
#ifndef BRAID_BASE_WAIT_H
#define BRAID_BASE_WAIT_H

#include "base/common.h"

/* The values are on the wire. */
enum braid_wait_kind {
	BRAID_AWAITS_MESSAGE, /* receives */
	BRAID_AWAITS_RECEIVE, /* sends, for the peer's application */
	BRAID_AWAITS_ROOM,    /* sends, for the link or behind a fence */
	BRAID_AWAITS_RELIEF,  /* sends, for the end of the peer's flood */
	BRAID_AWAITS_DATA,    /* sends and receives that are matched, or need only arrive */
	BRAID_AWAITS_ACCESS,  /* RMA and atomics */
	BRAID_IS_UNRECEIVED,  /* messages from the peer that no receive has taken */
	BRAID_WAIT_KINDS
};

#define BRAID_ANY_MPI_TAG (-1)
#define BRAID_COMM_WORLD 0

/* All but `count` is of the first in the queue. */
struct braid_wait {
	uint64_t tag, ignore, length;
	uint32_t count;
	uint8_t kind, is_tagged;
	/* The front end fills in the rest, if it knows what the tag means to MPI. */
	uint8_t is_mpi, is_collective;
	uint32_t communicator;
	int32_t mpi_tag;
};

/* A send, a receive or an arrival can each have a tagged and an untagged queue. */
struct braid_waits {
	unsigned count;
	struct braid_wait queues[12];
};

static inline void braid_waits_add(struct braid_waits *waits, struct braid_wait wait)
{
	if (wait.count && waits->count < BRAID_COUNT(waits->queues))
		waits->queues[waits->count++] = wait;
}

#endif
