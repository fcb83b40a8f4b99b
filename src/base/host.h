/*
 * Time, randomness, identity and threads: all that braid asks of its host, besides verbs and
 * sockets. The simulator links its own version of this interface.
 */
#ifndef BRAID_BASE_HOST_H
#define BRAID_BASE_HOST_H

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "base/common.h"

#define BRAID_US 1000ULL
#define BRAID_MS 1000000ULL
#define BRAID_SECOND 1000000000ULL
#define BRAID_NAP_FILES_MAX 512

static inline struct timespec braid_timespec(uint64_t ns)
{
	return (struct timespec){.tv_sec = ns / BRAID_SECOND, .tv_nsec = ns % BRAID_SECOND};
}

BRAID_EXPORT uint64_t braid_host_now_ns(void);
BRAID_EXPORT int braid_host_random(uint64_t *value);

/* Equal in processes that share a kernel and a network namespace. */
BRAID_EXPORT uint64_t braid_host_node_hash(void);
void braid_host_name(char *name, size_t size);
unsigned braid_host_process_id(void);
/* This process's number among its job's on this node, or else one that neighbours seldom share. */
unsigned braid_host_local_rank(void);

/* Once the limit has been raised as far as it may go. UINT64_MAX if there is none. */
uint64_t braid_host_lockable_bytes(void);
void braid_host_raise_lock_limit(void);
/* Where Yama keeps them out, lets the other ranks of this launcher read this process's memory. */
void braid_host_admit_other_ranks(void);
/* Whether valgrind or a sanitizer watches the program. Neither sees what others write to it. */
bool braid_host_is_under_checker(void);
/* Whether the process has a library that may keep an MR open after its pages have been replaced. */
BRAID_EXPORT bool braid_host_has_unsafe_mr_cache(void);

/* The least of a few times to copy the first half of this memory over the second. */
uint64_t braid_host_time_copy_ns(char *memory, size_t size);

void braid_host_yield(void);
/* Whether another thread has had this one's CPU since it last asked. */
bool braid_host_was_displaced(void);
void braid_host_nap(uint64_t duration_ns);

/* A full memory barrier in every running thread of this process. */
bool braid_host_can_fence_threads(void);
void braid_host_fence_threads(void);

/* Sleeps while `word` holds `seen`, for at most `limit_ns`. It may return early. */
void braid_host_await_change(atomic_uint *word, unsigned seen, uint64_t limit_ns);
void braid_host_announce_change(atomic_uint *word);

/* A sleep that ends early when one of the descriptors can be read. */
struct braid_nap {
	uint64_t duration_ns;
	unsigned file_count;
	int files[BRAID_NAP_FILES_MAX];
};

/* A descriptor that finds no room is looked at when the nap is over. */
static inline void braid_nap_watch(struct braid_nap *nap, int file)
{
	if (file >= 0 && nap->file_count < BRAID_NAP_FILES_MAX)
		nap->files[nap->file_count++] = file;
}

struct braid_thread {
	pthread_t id;
	void *stack;
	size_t stack_size;
};

/* The thread takes no signal but those of its own faults. */
bool braid_host_start_thread(struct braid_thread *thread, const char *name, void *(*run)(void *),
			     void *argument);
void braid_host_join_thread(struct braid_thread *thread);

/* A thread that calls `tick` with an empty nap, takes the nap that it describes, and repeats. */
typedef void braid_tick_fn(void *argument, struct braid_nap *nap);
/* Between two ticks, takes over a connection from braid-info. With NULL, the thread takes none. */
typedef void braid_caller_fn(void *argument, int connection);
struct braid_ticker *braid_host_start_ticker(braid_tick_fn *tick, braid_caller_fn *take_caller,
					     void *argument);
/* Cuts the current or the next nap short. */
void braid_host_rouse_ticker(struct braid_ticker *ticker);
/* Returns once `tick` has run for the last time. */
void braid_host_stop_ticker(struct braid_ticker *ticker);

#endif
