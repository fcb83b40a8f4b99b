#include "tests/provider/support/program.h"

#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifndef PROVIDER_DIRECTORY
#define PROVIDER_DIRECTORY "../../src/.libs"
#endif

const char *link_under_test;
static int captured, real_stderr;

void check_contains(const char *file, int line, const char *text, const char *part)
{
	if (!text || !strstr(text, part))
		tap_fail(file, line, "\"%s\" is missing from \"%s\"", part, text ? text : "");
}

bool is_testing(const char *link)
{
	return strcmp(link_under_test, link) == 0;
}

bool is_emulated(void)
{
	return is_testing("ud") || is_testing("rc");
}

const char *provider_directory(void)
{
	static char directory[PATH_MAX + 32];
	char program[PATH_MAX];

	CHECK(realpath("/proc/self/exe", program));
	snprintf(directory, sizeof(directory), "%s/" PROVIDER_DIRECTORY, dirname(program));
	return directory;
}

/* The caller's environment must choose neither the provider nor the path under test. */
static void set_environment(void)
{
	setenv("FI_PROVIDER_PATH", provider_directory(), true);
	setenv("FI_PROVIDER", "braid", true);
	setenv("FI_BRAID_LINKS", link_under_test, true);
	setenv("FI_BRAID_RAILS", is_emulated() ? "rxe0" : "lo", true);
	setenv("FI_BRAID_STATS", "1", true);
	/* Libraries that libfabric links would catch a crash, and may then hang. */
	signal(SIGSEGV, SIG_DFL);
	unsetenv("FI_BRAID_RC_MAX");
	unsetenv("FI_BRAID_TIMEOUT");
	unsetenv("PMIX_NAMESPACE");
	unsetenv("PMIX_RANK");
}

int program_run(const char *link, const struct tap_test *const *tables, size_t count, int argc,
		char **argv)
{
	link_under_test = link;
	set_environment();
	return tap_main_of_tables(tables, count, argc, argv);
}

void capture_begin(void)
{
	captured = memfd_create("stderr", 0);
	real_stderr = dup(STDERR_FILENO);
	CHECK(captured >= 0 && real_stderr >= 0);
	CHECK(dup2(captured, STDERR_FILENO) >= 0);
}

const char *capture_end(void)
{
	static char text[16 * KIB];
	ssize_t length = pread(captured, text, sizeof(text) - 1, 0);

	CHECK(length >= 0);
	text[length] = '\0';
	CHECK(dup2(real_stderr, STDERR_FILENO) >= 0);
	close(real_stderr);
	close(captured);
	return text;
}

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
