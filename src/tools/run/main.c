/* braid-run: sets what each MPI runtime needs to use braid, and becomes the launcher. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/run/run.h"

static const char help[] =
	"Usage: braid-run [--own-shm] LAUNCHER ARGUMENT...\n"
	"       braid-run [--own-shm] --print-env[=sh|tcl|lua]\n"
	"Runs an mpirun, mpiexec or srun line on braid, under Open MPI, MPICH or Intel MPI.\n"
	"\n"
	"  --own-shm     MPI keeps its own shared memory, whatever else is set or built\n"
	"  --print-env   prints the settings instead, for a shell or a module file\n"
	"  --help, --version\n"
	"\n"
	"Example: braid-run mpirun -n 4 ./app\n";

struct options {
	struct wishes wishes;
	const char *syntax;
	bool is_agent;
};

/* Returns the words that follow them. */
static char **take_options(char **line, struct options *options)
{
	for (; *line && **line == '-'; line++) {
		command_take_common_option(*line, help);
		if (!strcmp(*line, "--"))
			return line + !options->is_agent;
		if (!strcmp(*line, "--own-shm"))
			options->wishes.keeps_own_shm = true;
		else if (!strcmp(*line, "--print-env"))
			options->syntax = "sh";
		else if (!strncmp(*line, "--print-env=", strlen("--print-env=")))
			options->syntax = strchr(*line, '=') + 1;
		else if (!strcmp(*line, "--agent"))
			options->is_agent = true;
		else if (!strcmp(*line, "--module") && options->is_agent)
			options->wishes.is_module = true;
		else
			command_refuse("there is no option %s; the launcher comes first, as in: "
				       "braid-run mpirun -n 4 ./app",
				       *line);
	}
	return line;
}

static void prepend_directory(const char *name, const char *relative)
{
	char *path = command_format("%s/%s", command_directory(), relative);
	char *directory = realpath(path, NULL);

	if (directory)
		environment_prepend(name, directory);
	free(directory);
	free(path);
}

static int print_module(const char *syntax)
{
	prepend_directory("MANPATH", "../share/man");
	prepend_directory("PATH", ".");
	prepend_directory("PATH", "../libexec/braid");
	environment_print(syntax);
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * A module puts links to braid-run, named mpirun and mpiexec, in front of the real ones. The agent
 * then also carries the settings that were made after the module was loaded.
 */
static _Noreturn void stand_in_for_launcher(char **line)
{
	char *launcher = program_find(program_invocation_short_name);

	if (!launcher)
		errx(127, "no MPI is in PATH");
	agent_renew();
	*line = program_invocation_short_name;
	program_become(launcher, line);
}

int main(int argc BRAID_UNUSED, char **argv)
{
	struct options options = {0};

	if (!strncmp(program_invocation_short_name, "mpi", 3))
		stand_in_for_launcher(argv);

	char **line = take_options(argv + 1, &options);
	if (options.is_agent)
		agent_run(line, options.wishes);
	if (!options.syntax && !*line)
		command_refuse("expected a launcher, as in: braid-run mpirun -n 4 ./app");

	options.wishes.is_module = options.syntax;
	route_choose(!options.wishes.keeps_own_shm && (route_has_links() || line_sets_links(line)),
		     options.wishes);
	agent_appoint(options.wishes);
	if (options.syntax)
		return print_module(options.syntax);
	line_check(line);
	program_check(line);
	line = agent_introduce(line);
	program_become(*line, line);
}
