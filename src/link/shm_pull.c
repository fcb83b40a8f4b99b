/*
 * Single copy between processes, by cross-memory attach. The receiver copies from the front, and a
 * sender that is polling copies from the back, so that both of their cores work.
 */
#include <sys/mman.h>

#include "base/host.h"
#include "base/log.h"
#include "link/shm.h"

/* The most that one poll copies: little, if another thread's small message may be waiting. */
#define STEP_SIZE (2 * BRAID_MIB)
#define SHORT_STEP_SIZE (128 * BRAID_KIB)
/* A GPU takes no longer for this than the processor does for a step, unless it crosses PCIe. */
#define GPU_STEP_SIZE (32 * BRAID_MIB)
#define SHARED_SIZE_MIN (64 * BRAID_KIB)
#define SLICE_SIZE_MAX (512 * BRAID_KIB)
/* Long enough for several slices. A helper that takes longer has lost its processor. */
#define HELP_PATIENCE_NS (300 * BRAID_US)
#define BACK_STEP (1ULL << 32)

/* A peer that closes, or gives up on us, takes its buffers back once it has ended its ring. */
static bool still_lends(const struct braid_shm_peer *peer)
{
	return atomic_load(&peer->reader.ring->writer_end) == BRAID_RING_OPEN;
}

/*
 * The peer's proof is read last, in the same call. It shows that the process id still means that
 * peer, and that the peer had not closed and taken its buffer back while we read.
 */
static bool read_range(struct braid_shm_peer *peer, const struct braid_buffer *from,
		       const struct braid_buffer *target, size_t offset, size_t size)
{
	struct iovec local[BRAID_IOV_LIMIT + 1], remote[BRAID_IOV_LIMIT + 1];
	unsigned local_count = braid_buffer_runs(target, offset, size, local);
	unsigned remote_count = braid_buffer_runs(from, offset, size, remote);
	uint64_t proof = 0;

	local[local_count++] = (struct iovec){&proof, sizeof(proof)};
	remote[remote_count++] =
		(struct iovec){(void *)(uintptr_t)peer->proof_address, sizeof(proof)};

	ssize_t got = process_vm_readv(peer->process, local, local_count, remote, remote_count, 0);
	if (got < 0 && errno != EFAULT) {
		if (errno == EPERM &&
		    atomic_load(&peer->reader.ring->ptrace) == BRAID_PTRACE_UNASKED) {
			peer->barred_process = peer->process;
			atomic_store(&peer->reader.ring->ptrace, BRAID_PTRACE_ASKED);
		}
		peer->process = 0;
		braid_info("cross-process copy is refused (%s): copying twice\n", strerror(errno));
	}
	atomic_thread_fence(memory_order_acquire);
	return got == (ssize_t)(size + sizeof(proof)) && proof == peer->id && still_lends(peer);
}

/*
 * Lets a peer that has asked for it read this process. That is never done unasked: it relaxes a
 * protection, and would undo a wider permission that MPI has given.
 */
void braid_shm_tend_ptrace(struct braid_shm_peer *peer)
{
	if (peer->writer.ring && atomic_load(&peer->writer.ring->ptrace) == BRAID_PTRACE_ASKED) {
		braid_host_admit_other_ranks();
		atomic_store(&peer->writer.ring->ptrace, BRAID_PTRACE_ANSWERED);
	}
	if (peer->barred_process &&
	    atomic_load(&peer->reader.ring->ptrace) == BRAID_PTRACE_ANSWERED) {
		peer->process = peer->barred_process;
		peer->barred_process = 0;
	}
}

static size_t step_size_of(const struct braid_shm *shm)
{
	return shm->attention->is_shared ? SHORT_STEP_SIZE : STEP_SIZE;
}

/* Our own doorbell brings the next poll back to the copies, at no cost to other polls. */
static void go_on_later(struct braid_shm *shm)
{
	shm->attention->has_held_long = true;
	atomic_fetch_or_explicit(&shm->segment->doorbell, BRAID_SHM_HELP_BELL,
				 memory_order_relaxed);
}

static void read_own(const struct braid_buffer *from, const struct braid_buffer *target,
		     size_t offset, size_t size)
{
	struct iovec runs[BRAID_IOV_LIMIT];
	unsigned count = braid_buffer_runs(from, offset, size, runs);

	for (size_t i = 0; i < count; offset += runs[i++].iov_len)
		braid_buffer_write(target, offset, runs[i].iov_base, runs[i].iov_len);
}

static void read_part(struct braid_shm_pull *pull, size_t offset, size_t size)
{
	struct braid_shm_peer *peer = pull->peer;
	struct braid_buffer from;

	braid_exposure_to_buffer(pull->exposure, &from);
	if (peer->is_self)
		read_own(&from, pull->target, offset, size);
	else if (!pull->has_failed)
		pull->has_failed =
			!peer->process || !read_range(peer, &from, pull->target, offset, size);
}

/* Takes the first or the last slice that is left. False if there is none. */
static bool claim(struct braid_shared_copy *copy, bool takes_last, size_t *offset, size_t *size)
{
	/* Pairs with the release in offer_copy. */
	uint64_t claims = atomic_load_explicit(&copy->claims, memory_order_acquire);

	do {
		if ((uint32_t)claims >= claims / BACK_STEP)
			return false;
	} while (!atomic_compare_exchange_weak(&copy->claims, &claims,
					       takes_last ? claims - BACK_STEP : claims + 1));
	*offset = copy->slice_size * (takes_last ? claims / BACK_STEP - 1 : (uint32_t)claims);
	*size = braid_min(copy->slice_size, copy->length - *offset);
	return true;
}

static void spans_to_runs(const struct braid_span *spans, size_t offset, size_t size,
			  struct iovec *runs, unsigned *count)
{
	struct braid_exposure from = {.span_count = BRAID_IOV_LIMIT};
	struct braid_buffer buffer;

	memcpy(from.spans, spans, sizeof(from.spans));
	braid_exposure_to_buffer(&from, &buffer);
	*count += braid_buffer_runs(&buffer, offset, size, runs + *count);
}

static bool write_slice(struct braid_shm_peer *peer, const struct braid_shared_copy *copy,
			size_t offset, size_t size)
{
	struct iovec local[1 + BRAID_IOV_LIMIT] = {{&(uint8_t){0}, 1}};
	struct iovec remote[1 + BRAID_IOV_LIMIT] = {{(void *)(uintptr_t)copy->guard_address, 1}};
	unsigned local_count = 1, remote_count = 1;

	spans_to_runs(copy->from, offset, size, local, &local_count);
	spans_to_runs(copy->to, offset, size, remote, &remote_count);
	return process_vm_writev(peer->process, local, local_count, remote, remote_count, 0) ==
	       (ssize_t)(1 + size);
}

/* Returns whether it has copied. */
static bool help(struct braid_shm_peer *peer)
{
	struct braid_shared_copy *copy = &peer->writer.ring->copy;
	uint64_t claims = atomic_load_explicit(&copy->claims, memory_order_relaxed);
	const struct braid_buffer nothing = {0};
	size_t offset, size, done = 0;

	/* Only the proof shows that the process id still means this peer. */
	if ((uint32_t)claims >= claims / BACK_STEP || !read_range(peer, &nothing, &nothing, 0, 0))
		return false;
	for (; !peer->cannot_help && done < step_size_of(peer->shm) &&
	       claim(copy, true, &offset, &size);
	     done += size) {
		peer->cannot_help = !write_slice(peer, copy, offset, size);
		if (peer->cannot_help)
			atomic_store(&copy->help_has_failed, true);
		else
			peer->stats->written_bytes += size;
		/* Pairs with the acquire in has_been_helped. */
		atomic_fetch_add_explicit(&copy->helped, 1, memory_order_release);
	}
	if (done >= step_size_of(peer->shm))
		go_on_later(peer->shm);
	return done;
}

static uint64_t slice_count_of(const struct braid_shm_pull *pull)
{
	return braid_round_up(pull->length, pull->slice_size) / pull->slice_size;
}

static void ask_for_help(struct braid_shm_peer *peer)
{
	atomic_fetch_or_explicit(&peer->segment->doorbell, BRAID_SHM_HELP_BELL,
				 memory_order_release);
}

static void offer_copy(struct braid_shm_peer *peer, const struct braid_shm_pull *pull)
{
	struct braid_shared_copy *copy = &peer->reader.ring->copy;
	struct braid_exposure target;

	braid_exposure_from_buffer(&target, pull->target);
	memset(copy->from, 0, sizeof(copy->from));
	memcpy(copy->from, pull->exposure->spans, pull->exposure->span_count * sizeof(*copy->from));
	memcpy(copy->to, target.spans, sizeof(copy->to));
	copy->length = pull->length;
	copy->slice_size = pull->slice_size;
	copy->guard_address = (uintptr_t)&copy->guard;
	atomic_store_explicit(&copy->helped, 0, memory_order_relaxed);
	atomic_store_explicit(&copy->help_has_failed, false, memory_order_relaxed);
	atomic_store_explicit(&copy->claims, slice_count_of(pull) * BACK_STEP,
			      memory_order_release);
	ask_for_help(peer);
}

/* Valid once no slice is left to claim. */
static uint64_t first_helped_slice(const struct braid_shm_peer *peer)
{
	return atomic_load_explicit(&peer->reader.ring->copy.claims, memory_order_relaxed) /
	       BACK_STEP;
}

static bool has_been_helped(const struct braid_shm_peer *peer)
{
	return first_helped_slice(peer) + atomic_load_explicit(&peer->reader.ring->copy.helped,
							       memory_order_acquire) >=
	       slice_count_of(peer->awaiting_help);
}

static void finish(struct braid_shm_pull *pull, size_t read_size)
{
	pull->peer->stats->read_bytes += pull->has_failed ? 0 : read_size;
	pull->finish(pull, !pull->has_failed);
}

static void queue(struct braid_shm_pull *pull)
{
	braid_list_append(&pull->peer->shm->pulls, &pull->link);
	go_on_later(pull->peer->shm);
}

void braid_shm_check_help(struct braid_shm_peer *peer)
{
	struct braid_shm_pull *pull = peer->awaiting_help;

	if (braid_list_is_linked(&pull->link) || !has_been_helped(peer))
		return;
	pull->offset = braid_min(first_helped_slice(peer) * pull->slice_size, pull->length);
	peer->awaiting_help = NULL;
	if (atomic_load(&peer->reader.ring->copy.help_has_failed))
		queue(pull);
	else
		finish(pull, pull->offset);
}

/*
 * A helper that is stopped has not begun its system call, which will now fault on the guard byte.
 * One that is inside the call ends within a slice's time.
 */
static bool abandon_help(struct braid_shm_peer *peer)
{
	struct braid_shm_pull *pull = peer->awaiting_help;
	size_t offset, size;

	braid_list_remove(&pull->link);
	for (uint64_t left = slice_count_of(pull);
	     left && claim(&peer->reader.ring->copy, false, &offset, &size);)
		left--;
	mprotect(peer->reader.ring, sizeof(*peer->reader.ring), PROT_READ);
	for (int naps = 0; naps < 100 && !peer->has_vanished && !has_been_helped(peer); naps++)
		braid_host_nap(BRAID_MS);

	bool is_over = peer->has_vanished || has_been_helped(peer);
	peer->awaiting_help = NULL;
	pull->finish(pull, false);
	return is_over;
}

bool braid_shm_abandon_pulls(struct braid_shm_peer *peer)
{
	bool is_over = !peer->awaiting_help || abandon_help(peer);

	braid_list_each_safe (struct braid_shm_pull, pull, &peer->shm->pulls, link) {
		if (pull->peer == peer) {
			braid_list_remove(&pull->link);
			pull->finish(pull, false);
		}
	}
	return is_over;
}

static void step_with_help(struct braid_shm_pull *pull)
{
	struct braid_shm_peer *peer = pull->peer;
	size_t offset, size;

	for (size_t done = 0; claim(&peer->reader.ring->copy, false, &offset, &size);) {
		read_part(pull, offset, size);
		done += size;
		if (done >= step_size_of(peer->shm) &&
		    (offset + size) / pull->slice_size < first_helped_slice(peer)) {
			/* A sender that was computing may have come back. */
			ask_for_help(peer);
			queue(pull);
			return;
		}
	}
	for (uint64_t start_ns = 0, now_ns = 0;
	     !has_been_helped(peer) && now_ns - start_ns < HELP_PATIENCE_NS;) {
		now_ns = braid_host_now_ns();
		start_ns = start_ns ? start_ns : now_ns;
	}
	braid_shm_check_help(peer);
}

/* Returns the size of the step. */
static BRAID_SLOW size_t read_from_gpu(struct braid_shm_pull *pull)
{
	size_t size = braid_min(pull->length - pull->offset, GPU_STEP_SIZE);

	pull->has_failed = !braid_gpu_pull(pull->target, pull->offset, &pull->exposure->offer,
					   pull->exposure->spans[0].address + pull->offset, size) ||
			   !(pull->peer->is_self || still_lends(pull->peer));
	return size;
}

static void step(struct braid_shm_pull *pull)
{
	size_t size = braid_min(pull->length - pull->offset, step_size_of(pull->peer->shm));

	if (pull->peer->awaiting_help == pull) {
		step_with_help(pull);
		return;
	}
	if (unlikely(pull->exposure->has_offer))
		size = read_from_gpu(pull);
	else
		read_part(pull, pull->offset, size);
	pull->offset += size;
	if (pull->offset < pull->length && !pull->has_failed)
		queue(pull);
	else
		finish(pull, pull->length);
}

/* The pulls take turns, so that a short one is not held up by a long one. */
unsigned braid_shm_copy_more(struct braid_shm *shm)
{
	struct braid_shm_pull *pull = braid_list_pop(&shm->pulls, struct braid_shm_pull, link);
	unsigned steps = pull != NULL;

	if (pull)
		step(pull);
	if (!braid_list_is_empty(&shm->pulls))
		go_on_later(shm);
	/* The receiver can do without help, which would take a core from the application. */
	if (shm->attention->is_computing)
		return steps;
	braid_list_each (struct braid_shm_peer, peer, &shm->peers, link)
		if (peer->writer.ring && peer->process && !peer->cannot_help)
			steps += help(peer);
	return steps;
}

void braid_shm_pull(struct braid_shm_peer *peer, struct braid_shm_pull *pull)
{
	struct braid_shm *shm = peer->shm;

	pull->has_failed = false;
	pull->peer = peer;
	pull->offset = 0;
	braid_list_init(&pull->link);
	if (!peer->is_self && pull->length >= SHARED_SIZE_MIN && peer->process &&
	    !peer->awaiting_help && !pull->is_peer_busy && !shm->takes_no_help &&
	    !pull->exposure->has_offer) {
		pull->slice_size = braid_min(braid_round_up(pull->length / 2 + 1, BRAID_CACHE_LINE),
					     braid_min(step_size_of(shm), SLICE_SIZE_MAX));
		offer_copy(peer, pull);
		peer->awaiting_help = pull;
	}
	/* One poll may match many messages, and must not make a step of each. */
	if (shm->attention->is_shared && !braid_list_is_empty(&shm->pulls))
		queue(pull);
	else
		step(pull);
}
