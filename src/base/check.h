/*
 * Assertions of braid's own invariants. They are compiled only with BRAID_CHECKED, which the
 * simulator, the fuzzer and the sanitizer builds define. What a peer or a user can get wrong is
 * never asserted: it is checked, and gives an error.
 */
#ifndef BRAID_BASE_CHECK_H
#define BRAID_BASE_CHECK_H

#include <stdbool.h>

#ifdef BRAID_CHECKED
__attribute__((visibility("default"))) _Noreturn void
braid_assertion_failed(const char *file, int line, const char *condition);
#define BRAID_ASSERT(condition) \
	((condition) ? (void)0 : braid_assertion_failed(__FILE__, __LINE__, #condition))
/* Each fast path repeats the rules of a slow one. Tests set this to see that the two agree. */
__attribute__((visibility("default"))) extern bool braid_skips_fast_paths;
#else
#define BRAID_ASSERT(condition) ((void)(false && (condition)))
#define braid_skips_fast_paths false
#endif

/* For a table that gives, for each state, the set of states that may follow it. */
#define BRAID_TO(state) (1U << (state))

#endif
