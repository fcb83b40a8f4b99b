/* Test Anything Protocol output, which contrib/check counts. */
#ifndef BRAID_TESTS_TAP_H
#define BRAID_TESTS_TAP_H

#include <stddef.h>

struct tap_test {
	const char *name;
	void (*run)(void);
};

/* clang-format off */
#define TAP_TEST(function) {#function, function}
/* clang-format on */

/* Ends the running test as failed unless the condition holds. */
#define CHECK(condition) ((condition) ? (void)0 : tap_fail(__FILE__, __LINE__, "%s", #condition))
#define CHECK_EQ(actual, expected) \
	tap_check_equal(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))

_Noreturn void tap_fail(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/*
 * Ends the running test as skipped, because this machine lacks something. CI counts a skip as a
 * failure, so a test that can never apply to a program is left out of that program's table instead.
 */
_Noreturn void tap_skip(const char *reason);

static inline void tap_check_equal(const char *file, int line, const char *what, long long actual,
				   long long expected)
{
	if (actual != expected)
		tap_fail(file, line, "%s is %lld, not %lld", what, actual, expected);
}

/*
 * Runs each test in a process of its own, so a crash or a hang fails one test. Arguments select
 * tests by name. Returns the program's exit status.
 */
int tap_main(const struct tap_test *tests, size_t count, int argc, char **argv);
/* The same for several tables, each of which ends with an empty entry. */
int tap_main_of_tables(const struct tap_test *const *tables, size_t count, int argc, char **argv);

#endif
