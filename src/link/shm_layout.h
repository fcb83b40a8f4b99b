/*
 * What processes on a node share. Each endpoint has one segment, and makes one ring for each peer
 * that it sends to. Any change here needs a new BRAID_SHM_VERSION.
 */
#ifndef BRAID_LINK_SHM_LAYOUT_H
#define BRAID_LINK_SHM_LAYOUT_H

#include <stdatomic.h>

#include "link/exposure.h"

#define BRAID_SHM_VERSION 4
#define BRAID_SHM_CHUNK_SIZE (32 * BRAID_KIB + 64)
#define BRAID_SHM_CHUNK_COUNT 48
#define BRAID_SHM_BELL_BITS 63
/* The doorbell's last bit: some ring of the owner's has a copy to share. */
#define BRAID_SHM_HELP_BELL (1ULL << BRAID_SHM_BELL_BITS)
#define BRAID_SHM_RECORD_MAX 512
/* Processors fetch cache lines in pairs. */
#define BRAID_SHM_APART _Alignas(2 * BRAID_CACHE_LINE)

/* The only message on a rendezvous socket. It carries the segment's and the ring's descriptors. */
struct braid_shm_greeting {
	uint32_t version; /* first in every version */
	uint32_t ring_size;
	uint64_t to, from;	/* the first is masked, as in a packet */
	uint64_t key;		/* `from` again, or the sender's id on one connection */
	uint64_t proof_address; /* where the sender's own memory holds `from`, until it closes */
	char encoded_record[BRAID_SHM_RECORD_MAX]; /* cut to its length */
};

#define BRAID_SHM_GREETING_FIXED_SIZE offsetof(struct braid_shm_greeting, encoded_record)

struct braid_shm_segment {
	/* A writer sets the bit it was given when its ring is not being polled. */
	BRAID_SHM_APART _Atomic uint64_t doorbell;
	/* The owner's frames that are too large for a ring. */
	BRAID_SHM_APART char chunks[BRAID_SHM_CHUNK_COUNT][BRAID_SHM_CHUNK_SIZE];
};

enum braid_ring_end {
	BRAID_RING_OPEN,
	BRAID_RING_CLOSED,
	BRAID_RING_ABANDONED, /* after an error: frames may have been lost */
};

/* A reader that may not read its writer's memory asks once to be let in. */
enum braid_ptrace_state {
	BRAID_PTRACE_UNASKED,
	BRAID_PTRACE_ASKED,
	BRAID_PTRACE_ANSWERED,
};

/* A frame starts at a cache line, with this before it, and takes whole lines. */
struct braid_ring_cell {
	_Atomic uint32_t stamp; /* written last; see braid_ring_stamp */
	uint16_t size;
	uint16_t chunk; /* index + 1 if the frame is in the writer's segment, or else 0 */
	char frame[];
};

/* A copy from the writer's memory to the reader's, in slices that either of them may claim. */
struct braid_shared_copy {
	/* The unclaimed slices: from the number in the low half up to that in the high half. */
	_Atomic uint64_t claims;
	_Atomic uint32_t helped; /* slices that the writer has done with */
	atomic_bool help_has_failed;
	uint8_t guard; /* written first; the reader makes it unwritable to stop a late copy */
	uint64_t guard_address; /* in the reader */
	uint64_t length, slice_size;
	struct braid_span from[BRAID_IOV_LIMIT], to[BRAID_IOV_LIMIT];
};

struct braid_ring {
	/* First in every version: the reader's version, if it has turned the ring down. */
	BRAID_SHM_APART _Atomic uint32_t refusal;
	/* From the reader: the doorbell bit to set after each frame, or 0 while it polls. */
	_Atomic uint64_t bell;
	atomic_bool writer_has_doorbell;
	_Atomic uint8_t writer_end, reader_end;
	_Atomic uint8_t ptrace; /* enum braid_ptrace_state */
	/*
	 * A writer that finds this set clears it, and connects to the reader's socket to wake it.
	 */
	atomic_bool reader_sleeps;
	/* Bytes that the reader has finished with, since the start. */
	BRAID_SHM_APART _Atomic uint64_t consumed;
	/* The reader has few writers, so each may have more chunks under way. */
	atomic_bool reader_has_room;
	BRAID_SHM_APART struct braid_shared_copy copy;
	/* A power of two of bytes, and then slack, so that a frame never wraps. */
	BRAID_SHM_APART char cells[];
};

_Static_assert(sizeof(struct braid_ring_cell) == 8, "shared layout");
_Static_assert(sizeof(struct braid_ring) == 512, "shared layout");
_Static_assert(offsetof(struct braid_shm_segment, chunks) == 128, "shared layout");
_Static_assert(offsetof(struct braid_shm_greeting, encoded_record) == 40, "shared layout");
_Static_assert(BRAID_SHM_CHUNK_SIZE <= UINT16_MAX, "a cell holds the size");

/* Differs from what earlier laps left at this position, and from fresh memory. */
static inline uint32_t braid_ring_stamp(uint64_t position)
{
	return (uint32_t)(position / (BRAID_CACHE_LINE / 2)) | 1;
}

/* The largest frame that goes in the ring itself. */
static inline size_t braid_ring_frame_max(size_t ring_size)
{
	return ring_size / 16 + 64;
}

static inline size_t braid_ring_span(size_t frame_size)
{
	return braid_round_up(sizeof(struct braid_ring_cell) + frame_size, BRAID_CACHE_LINE);
}

static inline size_t braid_ring_mapping_size(size_t ring_size)
{
	return sizeof(struct braid_ring) + ring_size +
	       braid_ring_span(braid_ring_frame_max(ring_size));
}

#endif
