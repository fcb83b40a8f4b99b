#include "tests/support/tap.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Only a hung test gets here; no test measures speed. */
#define HANG_LIMIT_S 300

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

static bool passes(const struct tap_test *test)
{
	int status;

	fflush(stdout);
	pid_t child = fork();
	if (child == 0) {
		alarm(HANG_LIMIT_S);
		test->run();
		exit(0);
	}
	if (child < 0 || waitpid(child, &status, 0) != child)
		return false;
	if (WIFSIGNALED(status))
		printf("# %s\n", strsignal(WTERMSIG(status)));
	return status == 0;
}

static bool is_selected(const char *name, int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (!strcmp(name, argv[i]))
			return true;
	return argc < 2;
}

int tap_main(const struct tap_test *tests, size_t count, int argc, char **argv)
{
	int ran = 0, failed = 0;

	for (size_t i = 0; i < count; i++) {
		if (!is_selected(tests[i].name, argc, argv))
			continue;
		bool passed = passes(&tests[i]);
		printf("%s %d - %s\n", passed ? "ok" : "not ok", ++ran, tests[i].name);
		failed += !passed;
	}
	printf("1..%d\n", ran);
	return failed || !ran;
}
