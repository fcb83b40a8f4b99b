/*
 * The shared-memory link. It delivers frames once and in order by itself. An endpoint reaches
 * itself through it too, by a private ring, even when sharing is not allowed.
 */
#ifndef BRAID_LINK_SHM_H
#define BRAID_LINK_SHM_H

#include <sys/types.h>

#include "base/attention.h"
#include "base/map.h"
#include "link/exposure.h"
#include "link/link.h"
#include "link/shm_choice.h"
#include "link/shm_layout.h"

/* Prefetches go this far ahead, so that they do not take the line that the other side is using. */
#define BRAID_SHM_LOOKAHEAD (2 * BRAID_CACHE_LINE)

struct braid_shm_writer {
	struct braid_ring *ring;
	uint64_t position;
	uint64_t limit;	     /* how far `position` may go, as of the last look at the reader */
	uint64_t clean_from; /* cells before this may begin with old payload */
	uint32_t size;
	uint32_t frame_max;
	uint32_t chunk_count;
	unsigned written_at_poll;
	struct braid_shm_chunk *reserved_chunk;
	struct braid_list chunks; /* in use, oldest first */
};

struct braid_shm_reader {
	struct braid_ring *ring;
	uint64_t position;
	uint64_t position_when_tended;
	uint32_t size;
	unsigned read_at_poll;
	uint8_t bell_bit;
	bool is_hot, has_room;
	struct braid_list link; /* on the hot list, or its bit's cold list */
};

/* A copy from a peer's memory. It belongs to the link until `finish` runs. */
struct braid_shm_pull {
	const struct braid_exposure *exposure;
	const struct braid_buffer *target;
	size_t length;
	bool is_peer_busy; /* with a copy of its own, so that it is not asked to help */
	/* After a failure the target is undefined. */
	void (*finish)(struct braid_shm_pull *pull, bool has_succeeded);
	bool has_failed;
	struct braid_shm_peer *peer;
	struct braid_list link; /* while it has more to read */
	size_t offset;		/* of the next step, unless the peer helps */
	size_t slice_size;
};

struct braid_shm_peer {
	struct braid_shm_writer writer;
	struct braid_shm_reader reader;
	struct braid_shm_segment *segment; /* theirs, once they have greeted us */
	struct braid_link_stats *stats;
	struct braid_shm *shm;
	void *owner;

	uint64_t id, masked_id;
	uint64_t own_key; /* for the greeting */
	bool is_self;	  /* its ring is private. False for a connection between two ends in one
			     endpoint */
	uint64_t proof_address;
	pid_t process; /* 0 if we cannot read its memory */
	struct braid_shm_pull *awaiting_help;
	pid_t barred_process; /* its id, while we wait for leave to read its memory */
	bool cannot_help;
	bool has_vanished;
	bool is_corrupt;
	struct braid_list link;
	struct braid_choice choice;
};

enum braid_shm_departure {
	BRAID_SHM_CLOSED,
	BRAID_SHM_LOST,
	BRAID_SHM_OTHER_VERSION,
	BRAID_SHM_UNHEARD, /* we lack what it takes to read its ring */
};

struct braid_shm_upcalls {
	/*
	 * Finds or adds the peer that sent a greeting. After -ENOMEM the greeting is offered
	 * again.
	 */
	int (*greeted)(void *owner, const struct braid_shm_greeting *greeting,
		       size_t encoded_record_size, struct braid_shm_peer **peer);
	void (*deliver)(void *peer_owner, const char *frame, size_t size);
	/*
	 * No more of the peer's frames will be delivered. `version` is the peer's, if it differs.
	 */
	void (*departed)(void *peer_owner, enum braid_shm_departure departure, unsigned version);
};

struct braid_shm_chunk {
	struct braid_list link;
	uint64_t free_at; /* the reader's position */
};

struct braid_shm {
	struct braid_list hot;
	struct braid_shm_segment *segment;
	unsigned poll_count;
	struct braid_shm_upcalls upcalls;
	void *owner;
	uint64_t id, masked_id; /* the second names the socket */
	volatile uint64_t proof;

	int segment_file;
	int listener; /* -1 unless sharing */
	struct braid_list newcomers;
	int spares[3];
	unsigned spare_count;
	uint64_t short_since_ns; /* a newcomer has waited for memory or descriptors; or 0 */
	const struct iovec *encoded_record; /* the owner's, for each peer that we connect to */

	struct braid_attention *attention;
	struct braid_list pulls;
	struct braid_list peers;
	struct braid_list retired; /* peers that we have given up, and that may still read chunks */
	unsigned tend_count;
	struct braid_map segments; /* by id: all connections to an endpoint share one mapping */
	unsigned writer_count, reader_count;
	bool is_armed;
	bool takes_no_help; /* a checker must see each write to this process */
	struct braid_list cold[BRAID_SHM_BELL_BITS];
	struct braid_list spare_chunks;
	struct braid_shm_chunk chunks[BRAID_SHM_CHUNK_COUNT];
	struct braid_link_stats stats, self_stats;
};

int braid_shm_open(struct braid_shm *shm, uint64_t id, uint64_t masked_id,
		   const struct braid_shm_upcalls *upcalls, void *owner);
/* Lets other processes in. Call it before any peer is added. */
int braid_shm_share(struct braid_shm *shm, const struct iovec *encoded_record);
void braid_shm_close(struct braid_shm *shm);
/* Closes the listener in the child of a fork, whose copy would make a dead parent seem alive. */
void braid_shm_disown(struct braid_shm *shm);

struct braid_shm_peer *braid_shm_add_peer(struct braid_shm *shm, uint64_t id, uint64_t masked_id,
					  uint64_t own_key, void *owner);
/* Makes the ring to a peer. -EAGAIN: ask again later. Other errors: not by shared memory. */
int braid_shm_connect(struct braid_shm_peer *peer);
/* `has_departed` if the peer is known to read no more. */
void braid_shm_remove_peer(struct braid_shm_peer *peer, enum braid_ring_end end, bool has_departed);
/* The bytes of our ring that the peer has yet to read. */
size_t braid_shm_unread(const struct braid_shm_peer *peer);
/* Whether chunks are free for `size` bytes. Never to ourselves, where one plain copy will do. */
bool braid_shm_takes_at_once(struct braid_shm_peer *peer, size_t size);
/* Finds out if the peer has died without closing. Several system calls. */
void braid_shm_probe(struct braid_shm_peer *peer);

/* Answers new peers. One system call when there is none. */
unsigned braid_shm_accept(struct braid_shm *shm);
/* Reports departures and chooses the rings to poll. Run it about every millisecond. */
void braid_shm_tend(struct braid_shm *shm);
unsigned braid_shm_poll(struct braid_shm *shm);

/*
 * Asks writers to wake us by connecting to the listener, until the next tend. False if a frame is
 * already here.
 */
bool braid_shm_arm(struct braid_shm *shm);

/* Calls `pull->finish` once, at once or from a later poll. No call copies more than a step. */
void braid_shm_pull(struct braid_shm_peer *peer, struct braid_shm_pull *pull);

/* Between the files of this link. */
int braid_shm_attach(struct braid_shm *shm, const struct braid_shm_greeting *greeting,
		     size_t encoded_record_size, const int files[2], pid_t process);
/* Tells a ring's writer, of any version, that nobody will read it. Accepts -1. */
void braid_shm_refuse(int ring_file);
void braid_shm_wake(struct braid_shm_peer *peer);
/* Takes back the room and the chunks that the peer has finished with. */
void braid_shm_look_at_reader(struct braid_shm_peer *peer);
void braid_shm_start_reading(struct braid_shm_peer *peer, struct braid_ring *ring, uint32_t size);
bool braid_shm_has_frame(const struct braid_shm_reader *reader);
void braid_shm_choose_hot_rings(struct braid_shm *shm);
void *braid_shm_reserve_slowly(struct braid_shm_peer *peer, size_t *size, size_t least);
/* Makes a step of the copies, ours and those of our peers. Returns the number made. */
unsigned braid_shm_copy_more(struct braid_shm *shm);
void braid_shm_tend_ptrace(struct braid_shm_peer *peer);
void braid_shm_check_help(struct braid_shm_peer *peer);
/* False if the peer may yet write, so that the guard byte in its ring must stay mapped. */
bool braid_shm_abandon_pulls(struct braid_shm_peer *peer);
void braid_shm_ring_bell(struct braid_shm_peer *peer, uint64_t bell);
uint16_t braid_shm_commit_chunk(struct braid_shm_peer *peer);

static inline struct braid_ring_cell *braid_shm_cell(struct braid_ring *ring, uint32_t ring_size,
						     uint64_t position)
{
	return (struct braid_ring_cell *)(ring->cells + (position & (ring_size - 1)));
}

BRAID_INLINE bool braid_shm_has_room(const struct braid_shm_peer *peer, size_t size)
{
	const struct braid_shm_writer *writer = &peer->writer;

	/* Every ring takes a frame of one line, which the compiler can often see. */
	return (size <= BRAID_CACHE_LINE || size <= writer->frame_max) &&
	       writer->position + braid_ring_span(size) <= writer->limit;
}

BRAID_INLINE void *braid_shm_next_frame(const struct braid_shm_peer *peer)
{
	return braid_shm_cell(peer->writer.ring, peer->writer.size, peer->writer.position)->frame;
}

/* Space for a frame of `*size` bytes, which it may cut to `least`. A commit must follow. */
BRAID_INLINE void *braid_shm_reserve(struct braid_shm_peer *peer, size_t *size, size_t least)
{
	return likely(braid_shm_has_room(peer, *size))
		       ? braid_shm_next_frame(peer)
		       : braid_shm_reserve_slowly(peer, size, least);
}

/* `chunk` is 0 for a frame that is in the ring itself. */
BRAID_INLINE void braid_shm_publish(struct braid_shm_peer *peer, size_t size, uint16_t chunk)
{
	struct braid_shm_writer *writer = &peer->writer;
	struct braid_ring *ring = writer->ring;
	uint64_t start = writer->position;
	struct braid_ring_cell *cell = braid_shm_cell(ring, writer->size, start);
	size_t span = braid_ring_span(chunk ? 0 : size);

	writer->position = start + span;
	/* The reader will look at the next cell, where old payload could pass for a stamp. */
	if (writer->position < writer->clean_from)
		atomic_store_explicit(&braid_shm_cell(ring, writer->size, start + span)->stamp, 0,
				      memory_order_relaxed);
	if (span > BRAID_CACHE_LINE)
		writer->clean_from = start + span + writer->size;
	cell->size = size;
	cell->chunk = chunk;
	/* Pairs with the acquire in braid_shm_has_frame. */
	atomic_store_explicit(&cell->stamp, braid_ring_stamp(start), memory_order_release);
	/*
	 * In a burst, the runtime's next atomic instruction would wait for each line to be fetched.
	 * Outside one, taking the line early would make the reader fetch it back to find it empty.
	 */
	if (writer->written_at_poll == peer->shm->poll_count)
		__builtin_prefetch(
			braid_shm_cell(ring, writer->size, start + span + BRAID_SHM_LOOKAHEAD), 1);
	writer->written_at_poll = peer->shm->poll_count;
	peer->stats->messages++;
	peer->stats->bytes += size;

	/*
	 * Without a fence, this can miss a bell that was just set. braid_shm_choose_hot_rings then
	 * finds the frame.
	 */
	uint64_t bell = atomic_load_explicit(&ring->bell, memory_order_relaxed);
	if (unlikely(bell))
		braid_shm_ring_bell(peer, bell);
}

/* Publishes the reserved frame, which may have turned out smaller. */
BRAID_INLINE void braid_shm_commit(struct braid_shm_peer *peer, size_t size)
{
	braid_shm_publish(peer, size,
			  unlikely(peer->writer.reserved_chunk) ? braid_shm_commit_chunk(peer) : 0);
}

#endif
