/*
 * A libcuda.so.1 for tests, with one device and its primary context. Device memory is at addresses
 * that fault, and only copies and kernels know the memory behind them. Threads run those late.
 * One mutex guards all state: each call starts with ENTER, and holds it unless it is waiting.
 */
#ifndef BRAID_TESTS_CUDA_STAND_IN_H
#define BRAID_TESTS_CUDA_STAND_IN_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "tests/cuda/stand_in/control.h"

/* contexts.c */
extern pthread_mutex_t mutex;
CUcontext primary_context(void);

enum need {
	NEEDS_DRIVER,
	NEEDS_CONTEXT
};

CUresult check_caller(enum need need);
void unlock(pthread_mutex_t *const *held);

#define ENTER(need) \
	CUresult refusal = check_caller(need); \
	if (refusal) \
		return refusal; \
	pthread_mutex_t *const held __attribute__((cleanup(unlock), unused)) = &mutex; \
	pthread_mutex_lock(&mutex)

/* memory.c */
enum kind {
	PINNED,
	REGISTERED,
	MANAGED,
	/* The rest have addresses that fault. */
	PLAIN_DEVICE,
	OPENED,
	POOLED,
	MAPPED,
	RESERVED,
};

struct allocation {
	struct allocation *next;
	enum kind kind;
	char *start, *behind;
	size_t size;
	uint64_t id;
	int file; /* of the memory behind, or -1 */
	unsigned open_count;
	bool syncs_copies;
};

extern struct allocation *allocations;
/* NULL for plain host memory, and for a reserved address with nothing mapped. */
struct allocation *find_allocation(const void *address);
/* The reserved range of a mapping, or else the allocation itself. */
const struct allocation *range_of(const struct allocation *allocation);
/* It takes over the file. NULL if there is no room. */
struct allocation *add_device_memory(enum kind kind, size_t size, int file);
void remove_allocation(struct allocation *allocation);
/* What the device reaches at an address. */
void *behind(const void *address);

/* streams.c */
struct work {
	void (*run)(const struct work *work); /* with the mutex */
	void *to;
	const void *from;
	size_t size;
};

void submit(CUstream stream, struct work work);
/* These wait for the work that was submitted before them. */
void await_stream(CUstream stream);
void await_all_streams(void);
/* Any later use of a stream or an event that exists now ends the process. */
void invalidate_streams(void);

#endif
