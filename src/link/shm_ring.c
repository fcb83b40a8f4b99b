/* Reads rings, decides which of them to poll, and finds space for the writers' larger frames. */
#include "link/shm.h"

/* Rings that stay polled even when idle. */
#define HOT_MAX 8
/* Frames from one ring in one poll, so that a flood cannot starve the others. */
#define READ_BATCH 64
/* One sleeping reader must not hold all the chunks. */
#define CHUNKS_PER_PEER (BRAID_SHM_CHUNK_COUNT / 3)
/*
 * Flow control cannot hold back chunks that are already written. So a reader with more writers than
 * this allows each of them fewer, and a flood from a whole node stays within bounds.
 */
#define CROWD_SIZE 32
#define CHUNKS_PER_CROWDED_PEER 2

void braid_shm_look_at_reader(struct braid_shm_peer *peer)
{
	struct braid_shm_writer *writer = &peer->writer;
	/* Pairs with the release in read_ring. */
	uint64_t consumed = atomic_load_explicit(&writer->ring->consumed, memory_order_acquire);

	/* One cell stays free, for the writer to clear. */
	writer->limit = consumed + writer->size - BRAID_CACHE_LINE;
	braid_list_each_safe (struct braid_shm_chunk, chunk, &writer->chunks, link) {
		if (chunk->free_at > consumed)
			break;
		braid_list_remove(&chunk->link);
		braid_list_prepend(&peer->shm->spare_chunks, &chunk->link);
		writer->chunk_count--;
	}
}

size_t braid_shm_unread(const struct braid_shm_peer *peer)
{
	const struct braid_shm_writer *writer = &peer->writer;

	return writer->ring ? writer->position - atomic_load(&writer->ring->consumed) : 0;
}

static struct braid_shm_chunk *find_chunk(struct braid_shm *shm)
{
	if (braid_list_is_empty(&shm->spare_chunks))
		braid_list_each (struct braid_shm_peer, peer, &shm->peers, link)
			if (peer->writer.chunk_count)
				braid_shm_look_at_reader(peer);
	return braid_list_first(&shm->spare_chunks, struct braid_shm_chunk, link);
}

/* As of the last look at the reader. */
static bool may_add_chunks(const struct braid_shm_writer *writer, size_t count)
{
	bool has_room = atomic_load_explicit(&writer->ring->reader_has_room, memory_order_relaxed);

	return writer->chunk_count + count <=
		       (has_room ? CHUNKS_PER_PEER : CHUNKS_PER_CROWDED_PEER) &&
	       writer->position + count * BRAID_CACHE_LINE <= writer->limit;
}

bool braid_shm_takes_at_once(struct braid_shm_peer *peer, size_t size)
{
	size_t needed = size / BRAID_SHM_CHUNK_SIZE + 1;

	braid_shm_look_at_reader(peer);
	if (peer->is_self || !may_add_chunks(&peer->writer, needed) || !find_chunk(peer->shm))
		return false;
	braid_list_each (struct braid_shm_chunk, chunk, &peer->shm->spare_chunks, link)
		if (!--needed)
			return true;
	return false;
}

void *braid_shm_reserve_slowly(struct braid_shm_peer *peer, size_t *size, size_t least)
{
	struct braid_shm_writer *writer = &peer->writer;
	struct braid_shm *shm = peer->shm;

	braid_shm_look_at_reader(peer);
	if (*size > writer->frame_max) {
		if (!may_add_chunks(writer, 1))
			return NULL;
		writer->reserved_chunk = find_chunk(shm);
		if (writer->reserved_chunk) {
			*size = braid_min(*size, BRAID_SHM_CHUNK_SIZE);
			return shm->segment->chunks[writer->reserved_chunk - shm->chunks];
		}
		/*
		 * Other readers hold all the chunks. Small frames keep this one independent of
		 * them.
		 */
		*size = writer->frame_max;
	}
	if (*size < least || writer->position + braid_ring_span(*size) > writer->limit)
		return NULL;
	return braid_shm_cell(writer->ring, writer->size, writer->position)->frame;
}

uint16_t braid_shm_commit_chunk(struct braid_shm_peer *peer)
{
	struct braid_shm_writer *writer = &peer->writer;
	struct braid_shm_chunk *chunk = writer->reserved_chunk;

	writer->reserved_chunk = NULL;
	writer->chunk_count++;
	chunk->free_at = writer->position + BRAID_CACHE_LINE;
	braid_list_move(&writer->chunks, &chunk->link);
	return chunk - peer->shm->chunks + 1;
}

bool braid_shm_has_frame(const struct braid_shm_reader *reader)
{
	struct braid_ring_cell *cell = braid_shm_cell(reader->ring, reader->size, reader->position);

	return atomic_load_explicit(&cell->stamp, memory_order_acquire) ==
	       braid_ring_stamp(reader->position);
}

static __attribute__((noinline)) unsigned read_ring(struct braid_shm_peer *peer)
{
	struct braid_shm_reader *reader = &peer->reader;
	/*
	 * A frame that ends a wait is delivered alone. Looking for the next would delay it by a
	 * cache miss, and in an exchange would take a message just before its receive is posted.
	 */
	unsigned most = reader->read_at_poll + 1 == peer->shm->poll_count ? READ_BATCH : 1;
	unsigned count = 0;

	reader->read_at_poll = peer->shm->poll_count;
	do {
		struct braid_ring_cell *cell =
			braid_shm_cell(reader->ring, reader->size, reader->position);
		size_t size = cell->size, chunk = cell->chunk;

		if (unlikely(chunk ? chunk > BRAID_SHM_CHUNK_COUNT || size > BRAID_SHM_CHUNK_SIZE
				   : size > braid_ring_frame_max(reader->size))) {
			peer->is_corrupt = true;
			break;
		}
		/* A first frame is seldom followed by another, but a second often is. */
		if (count)
			__builtin_prefetch(braid_shm_cell(reader->ring, reader->size,
							  reader->position + BRAID_SHM_LOOKAHEAD));
		peer->shm->upcalls.deliver(
			peer->owner, chunk ? peer->segment->chunks[chunk - 1] : cell->frame, size);
		reader->position += braid_ring_span(chunk ? 0 : size);
		count++;
		/* A chunk goes back at once, so that the writer fills it while we copy the next. */
		if (chunk)
			atomic_store_explicit(&reader->ring->consumed, reader->position,
					      memory_order_release);
	} while (count < most && braid_shm_has_frame(reader));
	atomic_store_explicit(&reader->ring->consumed, reader->position, memory_order_release);
	return count;
}

static void set_hot(struct braid_shm_peer *peer, bool is_hot)
{
	struct braid_shm_reader *reader = &peer->reader;
	struct braid_shm *shm = peer->shm;

	reader->is_hot = is_hot;
	braid_list_move(is_hot ? &shm->hot : &shm->cold[reader->bell_bit], &reader->link);
	atomic_store_explicit(&reader->ring->bell, is_hot ? 0 : 1ULL << reader->bell_bit,
			      memory_order_relaxed);
}

static void tell_of_room(struct braid_shm_peer *peer)
{
	bool has_room = peer->shm->reader_count <= CROWD_SIZE;

	if (peer->reader.has_room != has_room)
		atomic_store_explicit(&peer->reader.ring->reader_has_room, has_room,
				      memory_order_relaxed);
	peer->reader.has_room = has_room;
}

void braid_shm_start_reading(struct braid_shm_peer *peer, struct braid_ring *ring, uint32_t size)
{
	peer->reader.ring = ring;
	peer->reader.size = size;
	peer->reader.bell_bit = peer->shm->reader_count++ % BRAID_SHM_BELL_BITS;
	tell_of_room(peer);
	/* The others must hear at once that they have become a crowd. */
	if (peer->shm->reader_count == CROWD_SIZE + 1)
		braid_list_each (struct braid_shm_peer, other, &peer->shm->peers, link)
			if (other->reader.ring)
				tell_of_room(other);
	set_hot(peer, true);
}

__attribute__((noinline)) void braid_shm_ring_bell(struct braid_shm_peer *peer, uint64_t bell)
{
	atomic_bool *sleeps = &peer->writer.ring->reader_sleeps;

	if (peer->segment)
		atomic_fetch_or_explicit(&peer->segment->doorbell, bell, memory_order_release);
	if (atomic_load(sleeps) && atomic_exchange(sleeps, false))
		braid_shm_wake(peer);
}

static void set_armed(struct braid_shm *shm, bool is_armed)
{
	shm->is_armed = is_armed;
	braid_list_each (struct braid_shm_peer, peer, &shm->peers, link) {
		struct braid_shm_reader *reader = &peer->reader;

		if (!reader->ring)
			continue;
		atomic_store(&reader->ring->reader_sleeps, is_armed);
		atomic_store(&reader->ring->bell,
			     is_armed || !reader->is_hot ? 1ULL << reader->bell_bit : 0);
	}
}

/* A writer has no fence, so a frame written just now may wait for the end of the nap. */
bool braid_shm_arm(struct braid_shm *shm)
{
	set_armed(shm, true);
	braid_list_each (struct braid_shm_peer, peer, &shm->peers, link) {
		if (peer->reader.ring && !peer->is_corrupt && braid_shm_has_frame(&peer->reader)) {
			set_hot(peer, true);
			return false;
		}
	}
	return braid_list_is_empty(&shm->pulls);
}

static __attribute__((noinline)) unsigned answer_doorbell(struct braid_shm *shm)
{
	/* Pairs with the release in braid_shm_ring_bell. */
	uint64_t bits = atomic_exchange_explicit(&shm->segment->doorbell, 0, memory_order_acquire);
	unsigned steps = bits & BRAID_SHM_HELP_BELL ? braid_shm_copy_more(shm) : 0;

	for (bits &= ~BRAID_SHM_HELP_BELL; bits; bits &= bits - 1) {
		struct braid_list *cold = &shm->cold[__builtin_ctzll(bits)];

		braid_list_each_safe (struct braid_shm_peer, peer, cold, reader.link)
			if (braid_shm_has_frame(&peer->reader))
				set_hot(peer, true);
	}
	return steps;
}

unsigned braid_shm_poll(struct braid_shm *shm)
{
	unsigned count = 0;

	shm->poll_count++;
	if (unlikely(atomic_load_explicit(&shm->segment->doorbell, memory_order_relaxed)))
		count = answer_doorbell(shm);
	braid_list_each (struct braid_shm_peer, peer, &shm->hot, reader.link)
		if (braid_shm_has_frame(&peer->reader))
			count += read_ring(peer);
	return count;
}

void braid_shm_choose_hot_rings(struct braid_shm *shm)
{
	unsigned hot_count = 0;

	if (shm->is_armed)
		set_armed(shm, false);
	braid_list_each (struct braid_shm_peer, peer, &shm->peers, link)
		hot_count += peer->reader.is_hot;
	braid_list_each (struct braid_shm_peer, peer, &shm->peers, link) {
		struct braid_shm_reader *reader = &peer->reader;
		bool was_idle = reader->position == reader->position_when_tended;

		if (!reader->ring)
			continue;
		reader->position_when_tended = reader->position;
		tell_of_room(peer);
		if (reader->is_hot && was_idle && hot_count > HOT_MAX &&
		    atomic_load_explicit(&reader->ring->writer_has_doorbell,
					 memory_order_relaxed)) {
			set_hot(peer, false);
			hot_count--;
			atomic_thread_fence(memory_order_seq_cst);
		}
		/*
		 * This also finds, a tend late, a frame that was written just as its ring went
		 * cold.
		 */
		if (!reader->is_hot && braid_shm_has_frame(reader))
			set_hot(peer, true);
	}
}
