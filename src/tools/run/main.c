/* braid-run: sets what each MPI runtime needs to use braid, and becomes the launcher. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "tools/run/run.h"

static const char help[] =
	"Usage: braid-run [--own-shm] LAUNCHER ARGUMENT...\n"
	"       braid-run [--own-shm] --print-env[=sh|tcl|lua]\n"
	"Runs an mpirun, mpiexec or srun line on braid, under Open MPI, MPICH or Intel MPI.\n"
	"\n"
	"  --own-shm     MPI keeps its own shared memory even if FI_BRAID_LINKS is set\n"
	"  --print-env   prints the settings instead, for a shell or a module file\n"
	"  --help, --version\n"
	"\n"
	"Example: braid-run mpirun -n 4 ./app\n";

static struct variable {
	const char *name, *value;
} * variables;
static size_t variable_count;

void variable_set(const char *name, const char *value)
{
	variables = reallocarray(variables, variable_count + 1, sizeof(*variables));
	if (!variables || setenv(name, value, true))
		err(EXIT_FAILURE, "cannot set %s", name);
	variables[variable_count++] = (struct variable){name, getenv(name)};
}

void variable_unset(const char *name)
{
	unsetenv(name);
}

static void print_variables(const char *syntax)
{
	/* The parts around the name and the value, and how to write a character that is special. */
	static const struct {
		const char *name, *parts[3], *special, *escape[2];
	} syntaxes[] = {{"sh", {"export ", "='", "'"}, "'", {"'\\", "'"}},
			{"tcl", {"setenv ", " \"", "\""}, "\"\\$[", {"\\", ""}},
			{"lua", {"setenv(\"", "\", \"", "\")"}, "\"\\", {"\\", ""}}};
	size_t chosen = 0;

	while (strcasecmp(syntax, syntaxes[chosen].name) != 0)
		if (++chosen == BRAID_COUNT(syntaxes))
			command_refuse("--print-env takes sh, tcl or lua, not %s", syntax);
	for (size_t i = 0; i < variable_count; i++) {
		printf("%s%s%s", syntaxes[chosen].parts[0], variables[i].name,
		       syntaxes[chosen].parts[1]);
		for (const char *at = variables[i].value; *at; at++)
			if (strchr(syntaxes[chosen].special, *at))
				printf("%s%c%s", syntaxes[chosen].escape[0], *at,
				       syntaxes[chosen].escape[1]);
			else
				putchar(*at);
		puts(syntaxes[chosen].parts[2]);
	}
}

/* In the environment, or as one of the launcher's options. */
static bool are_links_chosen(char **line)
{
	const char *links = getenv("FI_BRAID_LINKS");

	for (; *line; line++)
		if (strstr(*line, "FI_BRAID_LINKS"))
			return true;
	return links && *links;
}

int main(int argc BRAID_UNUSED, char **argv)
{
	const char *syntax = NULL;
	char **line = argv + 1;
	bool keeps_own_shm = false;

	for (; *line && **line == '-'; line++) {
		command_take_common_option(*line, help);
		if (!strcmp(*line, "--")) {
			line++;
			break;
		}
		if (!strcmp(*line, "--own-shm"))
			keeps_own_shm = true;
		else if (!strcmp(*line, "--print-env"))
			syntax = "sh";
		else if (!strncmp(*line, "--print-env=", strlen("--print-env=")))
			syntax = strchr(*line, '=') + 1;
		else
			command_refuse("there is no option %s; the launcher comes first, as in: "
				       "braid-run mpirun -n 4 ./app",
				       *line);
	}
	if (!syntax && !*line)
		command_refuse("expected a launcher, as in: braid-run mpirun -n 4 ./app");

	char *path = command_provider_path();
	variable_set("FI_PROVIDER_PATH", path);
	free(path);
	route_choose(!keeps_own_shm && are_links_chosen(line));
	if (syntax) {
		print_variables(syntax);
		return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
	}
	launcher_check(line);
	line = launcher_forward(line);
	execvp(*line, line);
	/* As a shell would. */
	err(errno == ENOENT ? 127 : 126, "cannot run %s", *line);
}
