#ifndef BRAID_TESTS_PROVIDER_THREADS_H
#define BRAID_TESTS_PROVIDER_THREADS_H

#include "tests/provider/support/operation.h"

#define THREADS 4

/* Each thread gets its number as its argument. Returns when all have. */
void run_threads(void *(*run)(void *), uintptr_t count);
/* How often each repeats its work. */
unsigned thread_rounds(void);
/* A message whose tag is the thread's number. Now and then it is long. */
struct message numbered(unsigned thread, unsigned round, fi_addr_t to);

#endif
