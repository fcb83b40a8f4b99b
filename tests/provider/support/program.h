/* What each test program does around its tests: finding the provider, and reading its stderr. */
#ifndef BRAID_TESTS_PROVIDER_PROGRAM_H
#define BRAID_TESTS_PROVIDER_PROGRAM_H

#include <stdbool.h>

#include "tests/support/tap.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

#define CHECK_CONTAINS(text, part) check_contains(__FILE__, __LINE__, text, part)
void check_contains(const char *file, int line, const char *text, const char *part);

/*
 * Runs the tables, each of which ends with an entry that has no name, with braid as the only
 * provider and the link as its only link. Returns the program's exit status.
 */
int program_run(const char *link, const struct tap_test *const *tables, size_t count, int argc,
		char **argv);

/* The link that all traffic between endpoints must take. */
extern const char *link_under_test;
bool is_testing(const char *link);
/* The verbs links are tested in the lab, which is too slow for the full volume. */
bool is_emulated(void);

const char *provider_directory(void);

/* capture_end returns what went to stderr in between, in storage that the next call reuses. */
void capture_begin(void);
const char *capture_end(void);

double seconds_now(void);

#endif
