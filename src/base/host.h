/*
 * Time, randomness, identity and threads: all that braid asks of its host, besides verbs and
 * sockets. The simulator links its own version of this interface.
 */
#ifndef BRAID_BASE_HOST_H
#define BRAID_BASE_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BRAID_US 1000ULL
#define BRAID_MS 1000000ULL
#define BRAID_SECOND 1000000000ULL

uint64_t braid_host_now_ns(void);
int braid_host_random(uint64_t *value);

/* Equal in processes that share a kernel and a network namespace. */
uint64_t braid_host_node_hash(void);
void braid_host_name(char *name, size_t size);

void braid_host_yield(void);
void braid_host_nap(uint64_t duration_ns);

/* A full memory barrier in every running thread of this process. */
bool braid_host_can_fence_threads(void);
void braid_host_fence_threads(void);

/* A thread that calls `tick`, sleeps for as many nanoseconds as that returns, and repeats. */
struct braid_ticker;
struct braid_ticker *braid_host_start_ticker(uint64_t (*tick)(void *), void *argument);
/* Returns once `tick` has run for the last time. */
void braid_host_stop_ticker(struct braid_ticker *ticker);

#endif
