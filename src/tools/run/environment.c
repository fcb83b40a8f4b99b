/* The job's environment, and how a shell or a module file would make the same changes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tools/run/run.h"

enum action {
	SET,
	UNSET,
	PREPEND,
	ACTIONS
};

static struct change {
	enum action action;
	const char *name, *value;
} * changes;
static size_t change_count;

/* In a line, %n stands for the name and %v for the value. */
static const struct syntax {
	const char *name, *preamble, *lines[ACTIONS];
	/* The characters that are special in a value, and what goes around one. */
	const char *special, *escape[2];
} syntaxes[] = {
	{"sh", "", {"export %n='%v'", "unset %n", "export %n='%v':\"${%n-}\""}, "'", {"'\\", "'"}},
	/* Unlike setenv, pushenv brings back the earlier value when the module is unloaded. */
	{"tcl",
	 "if {[info commands pushenv] eq \"\"} {interp alias {} pushenv {} setenv}\n",
	 {"pushenv %n \"%v\"", "unsetenv %n", "prepend-path %n \"%v\""},
	 "\"\\$[",
	 {"\\", ""}},
	{"lua",
	 "",
	 {"pushenv(\"%n\", \"%v\")", "pushenv(\"%n\", false)", "prepend_path(\"%n\", \"%v\")"},
	 "\"\\",
	 {"\\", ""}},
};

static void remember(enum action action, const char *name, const char *value)
{
	changes = reallocarray(changes, change_count + 1, sizeof(*changes));
	if (!changes)
		errx(EXIT_FAILURE, "out of memory");
	changes[change_count++] = (struct change){action, name, command_format("%s", value)};
}

static void set(const char *name, const char *value)
{
	if (setenv(name, value, true))
		err(EXIT_FAILURE, "cannot set %s", name);
}

void environment_set(const char *name, const char *value)
{
	remember(SET, name, value);
	set(name, value);
}

void environment_unset(const char *name)
{
	remember(UNSET, name, "");
	unsetenv(name);
}

void environment_prepend(const char *name, const char *directory)
{
	char *path = command_put_first(directory, getenv(name));

	remember(PREPEND, name, directory);
	set(name, path);
	free(path);
}

static void print_value(const struct syntax *syntax, const char *value)
{
	for (; value && *value; value++)
		if (strchr(syntax->special, *value))
			printf("%s%c%s", syntax->escape[0], *value, syntax->escape[1]);
		else
			putchar(*value);
}

static void print_change(const struct syntax *syntax, struct change change)
{
	/*
	 * To libfabric, the empty item that the shell's line could leave is the working directory.
	 */
	if (syntax == syntaxes && !strcmp(change.name, "FI_PROVIDER_PATH"))
		change = (struct change){SET, change.name, getenv(change.name)};
	for (const char *at = syntax->lines[change.action]; *at; at++)
		if (*at != '%')
			putchar(*at);
		else if (*++at == 'n')
			fputs(change.name, stdout);
		else
			print_value(syntax, change.value);
	putchar('\n');
}

void environment_print(const char *name)
{
	const struct syntax *syntax = syntaxes;

	while (strcasecmp(name, syntax->name) != 0)
		if (++syntax == syntaxes + BRAID_COUNT(syntaxes))
			command_refuse("--print-env takes sh, tcl or lua, not %s", name);
	fputs(syntax->preamble, stdout);
	for (size_t i = 0; i < change_count; i++)
		print_change(syntax, changes[i]);
}
