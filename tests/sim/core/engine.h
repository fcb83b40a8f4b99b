/*
 * The virtual clock, the events that advance it, the one source of randomness, and the trace.
 * An operating-system process holds one simulation, so none of this is ever reset.
 */
#ifndef BRAID_SIM_ENGINE_H
#define BRAID_SIM_ENGINE_H

#include <inttypes.h>

#include "base/host.h"
#include "tests/sim/core/queue.h"

#define SIM_KIB ((size_t)1024)
#define SIM_MIB (1024 * SIM_KIB)

struct sim_event {
	void (*fire)(struct sim_event *event);
	uint64_t due_ns, serial;
	size_t position; /* in the heap; 0 when not scheduled */
};

uint64_t sim_now(void);
/* Moves the event if it is already scheduled. Events due together fire in the order given. */
void sim_schedule(struct sim_event *event, uint64_t due_ns);
void sim_cancel(struct sim_event *event);
/* Fires the earliest event. False if there is none. */
bool sim_step(void);
/* Advances the clock, unless an event would be passed over. */
bool sim_skip_to(uint64_t time_ns);

void sim_seed(uint64_t seed);
uint64_t sim_mix(uint64_t value);
uint64_t sim_random(void);
uint64_t sim_below(uint64_t limit);
/* Up to and including `high`, with each order of magnitude about equally likely. */
uint64_t sim_spread(uint64_t low, uint64_t high);
bool sim_chance(unsigned per_mille);
bool sim_one_in(unsigned count);
void sim_scribble(void *memory, size_t size);

#define SIM_PICK(...) \
	((const uint64_t[]){__VA_ARGS__}[sim_below(SIM_LENGTH(((const uint64_t[]){__VA_ARGS__})))])

extern bool sim_tracing;
/*
 * Folds the time, the format and up to four numbers into the trace's hash, and prints them when
 * tracing. The format takes each number as %ld or %lx. Addresses vary by run, so pass none.
 */
#define SIM_TRACE(format, ...) sim_trace(format, (const long[4]){__VA_ARGS__})
void sim_trace(const char *format, const long numbers[4]);
uint64_t sim_trace_hash(void);
/* Words for the trace that are no part of its hash. */
void sim_remark(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Names the rank that trace lines and failures speak of; -1 for none. */
void sim_trace_as(int rank);

/* Ends the simulation as failed. */
_Noreturn void sim_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* For tests of the checks themselves: a failure whose text contains `phrase` is now a pass. */
void sim_expect_failure(const char *phrase);

#define SIM_REQUIRE(condition, ...) ((condition) ? (void)0 : sim_fail(__VA_ARGS__))

#endif
