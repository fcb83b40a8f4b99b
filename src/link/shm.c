/* The life of the shared-memory link and of its peers' mappings. All memory is nameless. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "link/shm_socket.h"

#define RING_SIZE_MIN (8 * BRAID_KIB)
#define RING_SIZE_MAX (64 * BRAID_KIB)
#define TENDS_PER_RETIRED_PROBE 1024

struct shared_segment {
	struct braid_shm_segment *segment;
	unsigned users;
};

/* The number of rings on a node is quadratic, so each endpoint makes its later ones smaller. */
static uint32_t next_ring_size(const struct braid_shm *shm)
{
	if (shm->writer_count < 8)
		return RING_SIZE_MAX;
	return shm->writer_count < 32 ? 2 * RING_SIZE_MIN : RING_SIZE_MIN;
}

/* Private memory if `file` is -1. */
static void *map(int file, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static void unmap(void *memory, size_t size)
{
	if (memory)
		munmap(memory, size);
}

/* The seals promise readers that the memory cannot shrink under them. */
static void *create_shared(struct braid_shm *shm, size_t size, int *file)
{
	void *memory = NULL;

	do
		*file = memfd_create("braid", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	while (*file < 0 && braid_shm_spend_spares(shm, errno));
	if (*file < 0)
		return NULL;
	if (!ftruncate(*file, (off_t)size) &&
	    !fcntl(*file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL))
		memory = map(*file, size);
	if (!memory) {
		close(*file);
		*file = -1;
	}
	return memory;
}

static bool holds(int file, size_t size)
{
	struct stat status;
	int seals = fcntl(file, F_GET_SEALS);

	return seals > 0 && seals & F_SEAL_SHRINK && !fstat(file, &status) &&
	       (size_t)status.st_size >= size;
}

int braid_shm_open(struct braid_shm *shm, uint64_t id, uint64_t masked_id,
		   const struct braid_shm_upcalls *upcalls, void *owner)
{
	*shm = (struct braid_shm){.upcalls = *upcalls,
				  .owner = owner,
				  .id = id,
				  .masked_id = masked_id,
				  .proof = id,
				  .takes_no_help = braid_host_is_under_checker(),
				  .segment_file = -1,
				  .listener = -1};
	braid_list_init(&shm->hot);
	braid_list_init(&shm->newcomers);
	braid_list_init(&shm->pulls);
	braid_list_init(&shm->peers);
	braid_list_init(&shm->retired);
	braid_list_init(&shm->spare_chunks);
	for (unsigned i = 0; i < BRAID_SHM_BELL_BITS; i++)
		braid_list_init(&shm->cold[i]);
	for (unsigned i = 0; i < BRAID_SHM_CHUNK_COUNT; i++)
		braid_list_append(&shm->spare_chunks, &shm->chunks[i].link);
	shm->segment = map(-1, sizeof(*shm->segment));
	return shm->segment ? 0 : -ENOMEM;
}

int braid_shm_share(struct braid_shm *shm, const struct iovec *encoded_record)
{
	struct braid_shm_segment *shared = create_shared(shm, sizeof(*shared), &shm->segment_file);
	int listener = shared ? braid_shm_listen(shm->masked_id) : -ENOMEM;

	if (shared) {
		unmap(shm->segment, sizeof(*shared));
		shm->segment = shared;
	}
	if (listener < 0)
		return listener;
	shm->listener = listener;
	shm->encoded_record = encoded_record;
	braid_shm_keep_spares(shm);
	return 0;
}

struct braid_shm_peer *braid_shm_add_peer(struct braid_shm *shm, uint64_t id, uint64_t masked_id,
					  uint64_t own_key, void *owner)
{
	struct braid_shm_peer *peer = calloc(1, sizeof(*peer));

	if (!peer)
		return NULL;
	peer->shm = shm;
	peer->owner = owner;
	peer->id = id;
	peer->masked_id = masked_id;
	peer->own_key = own_key;
	peer->is_self = id == own_key;
	peer->stats = peer->is_self ? &shm->self_stats : &shm->stats;
	braid_choice_init(&peer->choice);
	braid_list_init(&peer->writer.chunks);
	braid_list_init(&peer->reader.link);
	braid_list_append(&shm->peers, &peer->link);
	return peer;
}

/* Each direction is set up by itself, in either order; the doorbell needs both. */
static void offer_doorbell(struct braid_shm_peer *peer)
{
	if (peer->writer.ring && peer->segment)
		atomic_store_explicit(&peer->writer.ring->writer_has_doorbell, true,
				      memory_order_relaxed);
}

static void start_writing(struct braid_shm_peer *peer, struct braid_ring *ring, uint32_t size)
{
	peer->writer.ring = ring;
	peer->writer.size = size;
	peer->writer.frame_max = braid_ring_frame_max(size);
	peer->shm->writer_count++;
	offer_doorbell(peer);
}

static int connect_to_self(struct braid_shm_peer *peer)
{
	struct braid_ring *ring = map(-1, braid_ring_mapping_size(RING_SIZE_MAX));

	if (!ring)
		return -EAGAIN;
	peer->segment = peer->shm->segment;
	start_writing(peer, ring, RING_SIZE_MAX);
	braid_shm_start_reading(peer, ring, RING_SIZE_MAX);
	return 0;
}

static int send_ring(struct braid_shm_peer *peer, int connection)
{
	struct braid_shm *shm = peer->shm;
	struct braid_shm_greeting greeting = {.version = BRAID_SHM_VERSION,
					      .ring_size = next_ring_size(shm),
					      .to = peer->masked_id,
					      .from = shm->id,
					      .key = peer->own_key,
					      .proof_address = (uintptr_t)&shm->proof};
	int files[2] = {shm->segment_file};
	size_t mapping_size = braid_ring_mapping_size(greeting.ring_size);
	struct braid_ring *ring = create_shared(shm, mapping_size, &files[1]);

	if (!ring)
		return -ENOMEM;
	memcpy(greeting.encoded_record, shm->encoded_record->iov_base,
	       shm->encoded_record->iov_len);

	/* From here the kernel keeps the ring for the reader, even if we exit before it looks. */
	int error = braid_shm_greet(connection, &greeting, shm->encoded_record->iov_len, files);
	close(files[1]);
	if (error)
		unmap(ring, mapping_size);
	else
		start_writing(peer, ring, greeting.ring_size);
	return error;
}

int braid_shm_connect(struct braid_shm_peer *peer)
{
	if (peer->is_self)
		return connect_to_self(peer);

	int connection = braid_shm_dial(peer->shm, peer->masked_id);
	int error = connection < 0 ? connection : send_ring(peer, connection);

	if (connection >= 0)
		close(connection);
	braid_shm_keep_spares(peer->shm);
	/* A peer that greeted us was on this node, so it has gone; braid_shm_tend will say so. */
	if (peer->reader.ring && (error == -ECONNREFUSED || error == -EPIPE)) {
		peer->has_vanished = true;
		return -EAGAIN;
	}
	return error;
}

static struct braid_shm_segment *hold_segment(struct braid_shm *shm, uint64_t id, int file)
{
	struct shared_segment *shared = braid_map_get(&shm->segments, id);

	if (!shared && (shared = calloc(1, sizeof(*shared)))) {
		shared->segment = map(file, sizeof(*shared->segment));
		if (!shared->segment || braid_map_put(&shm->segments, id, shared)) {
			unmap(shared->segment, sizeof(*shared->segment));
			free(shared);
			return NULL;
		}
	}
	if (!shared)
		return NULL;
	shared->users++;
	return shared->segment;
}

static void release_segment(struct braid_shm *shm, uint64_t id)
{
	struct shared_segment *shared = braid_map_get(&shm->segments, id);

	if (--shared->users)
		return;
	braid_map_remove(&shm->segments, id);
	unmap(shared->segment, sizeof(*shared->segment));
	free(shared);
}

/* It uses pwrite, because the ring may be refused for lack of memory to map it. */
void braid_shm_refuse(int ring_file)
{
	if (ring_file >= 0 &&
	    pwrite(ring_file, &(uint32_t){BRAID_SHM_VERSION}, sizeof(uint32_t), 0) < 0)
		braid_warn("cannot tell a peer that its ring is refused: %s\n", strerror(errno));
}

int braid_shm_attach(struct braid_shm *shm, const struct braid_shm_greeting *greeting,
		     size_t encoded_record_size, const int files[2], pid_t process)
{
	uint32_t size = greeting->ring_size;

	if (size < RING_SIZE_MIN || size > RING_SIZE_MAX || (size & (size - 1)) ||
	    !holds(files[0], sizeof(struct braid_shm_segment)) ||
	    !holds(files[1], braid_ring_mapping_size(size)) || greeting->key == shm->id ||
	    !greeting->from)
		return -EINVAL;

	struct braid_shm_segment *segment = hold_segment(shm, greeting->from, files[0]);
	struct braid_ring *ring = map(files[1], braid_ring_mapping_size(size));
	struct braid_shm_peer *peer = NULL;
	int error = -ENOMEM;

	if (segment && ring)
		error = shm->upcalls.greeted(shm->owner, greeting, encoded_record_size, &peer);
	if (error == -ECONNRESET)
		atomic_store(&ring->reader_end, BRAID_RING_ABANDONED);
	if (error || peer->reader.ring) {
		if (segment)
			release_segment(shm, greeting->from);
		unmap(ring, braid_ring_mapping_size(size));
		return error ? error : -EALREADY;
	}
	peer->segment = segment;
	peer->process = process;
	peer->proof_address = greeting->proof_address;
	braid_shm_start_reading(peer, ring, size);
	offer_doorbell(peer);
	return 0;
}

static void stop_reading(struct braid_shm_peer *peer, enum braid_ring_end end)
{
	if (!peer->reader.ring)
		return;
	if (peer->is_self) {
		braid_shm_abandon_pulls(peer);
	} else {
		/* Pairs with the acquire in end_of: a greeting that we sent comes before this. */
		atomic_store(&peer->reader.ring->reader_end, end);
		if (braid_shm_abandon_pulls(peer))
			unmap(peer->reader.ring, braid_ring_mapping_size(peer->reader.size));
		release_segment(peer->shm, peer->id);
	}
	peer->shm->reader_count--;
	braid_list_remove(&peer->reader.link);
}

static void end_rings(struct braid_shm_peer *peer, enum braid_ring_end end)
{
	/* Pairs with the acquire in end_of: every frame is visible before the end is. */
	if (peer->writer.ring)
		atomic_store_explicit(&peer->writer.ring->writer_end, end, memory_order_release);
	stop_reading(peer, end);
}

static void free_peer(struct braid_shm_peer *peer)
{
	struct braid_shm_writer *writer = &peer->writer;

	braid_list_each_safe (struct braid_shm_chunk, chunk, &writer->chunks, link)
		braid_list_move(&peer->shm->spare_chunks, &chunk->link);
	unmap(writer->ring, braid_ring_mapping_size(writer->size));
	peer->shm->writer_count -= writer->ring != NULL;
	braid_list_remove(&peer->link);
	free(peer);
}

void braid_shm_remove_peer(struct braid_shm_peer *peer, enum braid_ring_end end, bool has_departed)
{
	end_rings(peer, end);
	/* A peer that may still read keeps its chunks: reusing them would hand it wrong bytes. */
	if (peer->writer.chunk_count && !has_departed)
		braid_list_move(&peer->shm->retired, &peer->link);
	else
		free_peer(peer);
}

void braid_shm_close(struct braid_shm *shm)
{
	/* Before the application gets its buffers back, and so before it can change them. */
	shm->proof = 0;
	atomic_thread_fence(memory_order_seq_cst);
	braid_list_each_safe (struct braid_shm_peer, peer, &shm->peers, link)
		braid_shm_remove_peer(peer, BRAID_RING_CLOSED, true);
	braid_list_each_safe (struct braid_shm_peer, peer, &shm->retired, link)
		free_peer(peer);
	braid_shm_stop_listening(shm);
	braid_map_destroy(&shm->segments);
	unmap(shm->segment, sizeof(*shm->segment));
	if (shm->segment_file >= 0)
		close(shm->segment_file);
}

void braid_shm_disown(struct braid_shm *shm)
{
	if (shm->listener >= 0)
		close(shm->listener);
	shm->listener = -1;
	while (shm->spare_count)
		close(shm->spares[--shm->spare_count]);
}

void braid_shm_wake(struct braid_shm_peer *peer)
{
	int connection = peer->shm->listener < 0 ? -1 : braid_shm_dial(peer->shm, peer->masked_id);

	if (connection >= 0)
		close(connection);
	braid_shm_keep_spares(peer->shm);
}

void braid_shm_probe(struct braid_shm_peer *peer)
{
	peer->has_vanished |= !peer->is_self && !braid_shm_is_there(peer->shm, peer->masked_id);
	braid_shm_keep_spares(peer->shm);
}

unsigned braid_shm_accept(struct braid_shm *shm)
{
	unsigned answered;

	braid_shm_take_greetings(shm, &answered);
	return answered;
}

static unsigned refusal_of(const struct braid_shm_peer *peer)
{
	return peer->writer.ring ? atomic_load(&peer->writer.ring->refusal) : 0;
}

/* A peer that has never written to us marks its end in the ring that it reads. */
static enum braid_ring_end end_of(const struct braid_shm_peer *peer)
{
	enum braid_ring_end end =
		peer->writer.ring ? atomic_load(&peer->writer.ring->reader_end) : BRAID_RING_OPEN;

	if (refusal_of(peer))
		return BRAID_RING_ABANDONED;
	if (!peer->reader.ring || end == BRAID_RING_ABANDONED)
		return end;
	return atomic_load_explicit(&peer->reader.ring->writer_end, memory_order_acquire);
}

static void report_departure(struct braid_shm_peer *peer)
{
	unsigned answered, version = refusal_of(peer);

	/* The peer's last frames may be in a ring whose greeting we have not read yet. */
	if (!peer->reader.ring && !braid_shm_take_greetings(peer->shm, &answered))
		return;

	bool has_closed = end_of(peer) == BRAID_RING_CLOSED && !peer->is_corrupt;
	if (peer->is_corrupt || !peer->reader.ring || !braid_shm_has_frame(&peer->reader))
		peer->shm->upcalls.departed(peer->owner,
					    version && version != BRAID_SHM_VERSION
						    ? BRAID_SHM_OTHER_VERSION
					    : has_closed ? BRAID_SHM_CLOSED
							 : BRAID_SHM_LOST,
					    version);
}

static void tend_retired(struct braid_shm_peer *peer)
{
	braid_shm_look_at_reader(peer);
	if (!(peer->shm->tend_count % TENDS_PER_RETIRED_PROBE))
		braid_shm_probe(peer);
	if (!peer->writer.chunk_count || peer->has_vanished || refusal_of(peer) ||
	    atomic_load(&peer->writer.ring->reader_end) != BRAID_RING_OPEN)
		free_peer(peer);
}

void braid_shm_tend(struct braid_shm *shm)
{
	shm->tend_count++;
	braid_shm_choose_hot_rings(shm);
	braid_list_each (struct braid_shm_peer, peer, &shm->peers, link) {
		braid_shm_tend_ptrace(peer);
		if (peer->awaiting_help)
			braid_shm_check_help(peer);
		if (peer->has_vanished || peer->is_corrupt || end_of(peer) != BRAID_RING_OPEN)
			report_departure(peer);
	}
	braid_list_each_safe (struct braid_shm_peer, peer, &shm->retired, link)
		tend_retired(peer);
}
