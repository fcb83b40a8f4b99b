/* A peer in a process of its own, for tests in which one side ends, stops or dies. */
#ifndef BRAID_TESTS_PROVIDER_PROCESS_H
#define BRAID_TESTS_PROVIDER_PROCESS_H

#include "tests/provider/support/operation.h"

/* In each of the two processes, the one node and the address at which it knows the other's. */
extern struct node *const local;
#define REMOTE 0

/* Opens `local` here and in a child, which runs the function and then exits. Call it first. */
void process_start(void (*run)(void));

/* Signals that bypass the provider. Neither polls, so waiting for one is like computing. */
void cue_give(void);
void cue_await(void);
/* Returns when the other side has gone. */
void cue_await_end(void);

/* These return once the child has ended well, stopped, been continued, or died. */
void process_join(void);
void process_stop(void);
void process_continue(void);
void process_kill(void);

#endif
