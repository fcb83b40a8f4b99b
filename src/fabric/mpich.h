/* What MPICH's tags mean, so that braid-info can speak of communicators and collectives. */
#ifndef BRAID_FABRIC_MPICH_H
#define BRAID_FABRIC_MPICH_H

#include "base/wait.h"

/* From the lowest bit: the MPI tag, the context id, and then flags of its protocol. */
#define MPICH_TAG_BITS 31
#define MPICH_FLAGS_SHIFT (MPICH_TAG_BITS + 20)
#define MPICH_TAG_MASK ((1ULL << MPICH_TAG_BITS) - 1)

/* It asks for a format in which only the tag and some flags may be ignored. */
static inline bool braid_is_mpich_tag_format(uint64_t format)
{
	return format % (1ULL << MPICH_FLAGS_SHIFT) == MPICH_TAG_MASK &&
	       format >> MPICH_FLAGS_SHIFT;
}

static inline void braid_explain_mpich_tag(struct braid_wait *wait)
{
	/* The first flag marks an ack. The third is for its own traffic, which has no MPI tag. */
	const uint64_t is_ack = 1ULL << MPICH_FLAGS_SHIFT, is_internal = is_ack << 2;
	uint32_t context = wait->tag % (1ULL << MPICH_FLAGS_SHIFT) >> MPICH_TAG_BITS;

	if (wait->tag & is_internal)
		return;
	/* A synchronous send leaves at once, and then waits in a receive for its ack. */
	if (wait->tag & is_ack && wait->kind == BRAID_AWAITS_MESSAGE)
		wait->kind = BRAID_AWAITS_RECEIVE;
	wait->is_mpi = true;
	/* A context id's lowest bit is for collectives, and the next three for their subgroups. */
	wait->is_collective = context & 1;
	wait->communicator = context >> 4;
	wait->mpi_tag = wait->ignore & MPICH_TAG_MASK ? BRAID_ANY_MPI_TAG
						      : (int32_t)(wait->tag & MPICH_TAG_MASK);
}

#endif
