#include "tools/command.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ompi/choice.h"

#define PROVIDER_FILE "libbraid-fi.so"

void command_take_common_option(const char *argument, const char *help)
{
	if (!strcmp(argument, "--help") || !strcmp(argument, "-h"))
		fputs(help, stdout);
	else if (!strcmp(argument, "--version") || !strcmp(argument, "-V"))
		printf("%s (braid) %s\n", program_invocation_short_name, PACKAGE_VERSION);
	else
		return;
	exit(fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS);
}

void command_refuse(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vwarnx(format, arguments);
	va_end(arguments);
	exit(EXIT_USAGE);
}

void *command_allocate(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (!memory)
		errx(EXIT_FAILURE, "out of memory");
	return memory;
}

/* The capacity is the next power of two, so it need not be kept. */
void *command_make_room(void *array, size_t count, size_t size)
{
	if (!(count & (count - 1)) && !(array = reallocarray(array, count ? 2 * count : 1, size)))
		errx(EXIT_FAILURE, "out of memory");
	return array;
}

char *command_format(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);

	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0)
		errx(EXIT_FAILURE, "out of memory");
	return text;
}

static bool holds(const char *base, const char *path, const char *name, char found[PATH_MAX])
{
	char *directory = command_format("%s/%s", base, path);
	char *file = command_format("%s/%s", directory, name);
	bool is_there = !access(file, R_OK) && realpath(directory, found);

	free(file);
	free(directory);
	return is_there;
}

const char *command_directory(void)
{
	static char program[PATH_MAX];

	return realpath("/proc/self/exe", program) ? dirname(program) : "";
}

const char *command_provider_directory(void)
{
	static char found[PATH_MAX];
	const char *own = command_directory();

	/* In the build tree; in a prefix, even one that has been moved; or where it was to go. */
	return holds(own, "../.libs", PROVIDER_FILE, found) ||
			       holds(own, "../lib/libfabric", PROVIDER_FILE, found) ||
			       holds("", CONFIGURED_PROVIDER, PROVIDER_FILE, found)
		       ? found
		       : NULL;
}

const char *command_need_provider_directory(void)
{
	const char *directory = command_provider_directory();

	if (!directory)
		errx(EXIT_FAILURE, PROVIDER_FILE " is missing from %s", CONFIGURED_PROVIDER);
	return directory;
}

const char *command_chooser_directory(void)
{
	static char found[PATH_MAX];
	const char *provider = command_provider_directory();

	return provider && holds(provider, "../" PACKAGE "/openmpi", BRAID_CHOOSER_FILE, found)
		       ? found
		       : NULL;
}

char *command_put_first(const char *directory, const char *path)
{
	if (!path || !*path)
		return command_format("%s", directory);
	if (strcspn(path, ":") == strlen(directory) && !strncmp(path, directory, strlen(directory)))
		return command_format("%s", path);
	return command_format("%s:%s", directory, path);
}
