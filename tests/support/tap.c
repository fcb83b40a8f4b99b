#include "tests/support/tap.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Only a hung test gets here; no test measures speed. */
#define HANG_LIMIT_S 300
#define REASON_SIZE 256
#define MOST_TESTS 256
/* Automake reports a program that ends so as skipped. */
#define EXIT_SKIPPED 77

/* Shared with the test's process. */
static char *skip_reason;

void tap_fail(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	printf("# %s:%d: ", file, line);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	printf("\n");
	fflush(stdout);
	_exit(1);
}

void tap_skip(const char *reason)
{
	if (skip_reason)
		snprintf(skip_reason, REASON_SIZE, "%s", reason);
	fflush(stdout);
	_exit(EXIT_SKIPPED);
}

enum verdict {
	PASSED,
	FAILED,
	SKIPPED,
	VERDICT_COUNT
};

static enum verdict run(const struct tap_test *test)
{
	int status;

	*skip_reason = 0;
	fflush(stdout);
	pid_t child = fork();
	if (child == 0) {
		alarm(HANG_LIMIT_S);
		test->run();
		exit(0);
	}
	if (child < 0 || waitpid(child, &status, 0) != child)
		return FAILED;
	if (WIFSIGNALED(status))
		printf("# %s\n", strsignal(WTERMSIG(status)));
	if (*skip_reason && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
		return SKIPPED;
	return status ? FAILED : PASSED;
}

static bool is_selected(const char *name, int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (!strcmp(name, argv[i]))
			return true;
	return argc < 2;
}

static bool has_test(const struct tap_test *tests, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(tests[i].name, name))
			return true;
	return false;
}

int tap_main(const struct tap_test *tests, size_t count, int argc, char **argv)
{
	int ran = 0, totals[VERDICT_COUNT] = {0};

	for (int i = 1; i < argc; i++) {
		if (!has_test(tests, count, argv[i])) {
			printf("Bail out! no test is named %s\n", argv[i]);
			return 2;
		}
	}
	skip_reason =
		mmap(NULL, REASON_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(skip_reason != MAP_FAILED);
	for (size_t i = 0; i < count; i++) {
		if (!is_selected(tests[i].name, argc, argv))
			continue;
		enum verdict verdict = run(&tests[i]);
		printf("%s %d - %s", verdict == FAILED ? "not ok" : "ok", ++ran, tests[i].name);
		if (verdict == SKIPPED)
			printf(" # SKIP %s", skip_reason);
		printf("\n");
		totals[verdict]++;
	}
	printf("1..%d\n", ran);
	if (totals[FAILED] || !ran)
		return 1;
	return totals[PASSED] ? 0 : EXIT_SKIPPED;
}

int tap_main_of_tables(const struct tap_test *const *tables, size_t count, int argc, char **argv)
{
	struct tap_test tests[MOST_TESTS];
	size_t total = 0;

	for (size_t i = 0; i < count; i++) {
		for (const struct tap_test *test = tables[i]; test->name; test++) {
			CHECK(total < MOST_TESTS);
			tests[total++] = *test;
		}
	}
	return tap_main(tests, total, argc, argv);
}
