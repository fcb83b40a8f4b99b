/* braid-check: tests every rail between the hosts of a job. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/check/check.h"

static const char help[] =
	"Usage: LAUNCHER braid-check [--all-pairs] [--timeout SECONDS] [--json]\n"
	"Tests every rail between hosts with verified data, and names those that are dead or slow.\n"
	"Start one rank on each host, with a PMIx launcher:\n"
	"\n"
	"  mpirun --map-by ppr:1:node --host n1,n2 braid-check      (Open MPI)\n"
	"  srun --mpi=pmix -N 2 --ntasks-per-node 1 braid-check\n"
	"\n"
	"  --all-pairs   tests each host against every other, and not just the next\n"
	"  --timeout     the silence after which a rail counts as dead (5)\n"
	"  --json        prints JSON, for scripts\n"
	"  --help, --version\n"
	"\n"
	"It exits with 0 if all is well, 1 on a fault, and 2 if it was started wrongly.\n";

struct options options = {.timeout_s = 5};
struct braid_job job;

static void take_timeout(const char *text)
{
	char *end = NULL;

	options.timeout_s = text ? strtod(text, &end) : 0;
	if (!(options.timeout_s >= 0.1 && options.timeout_s <= 3600) || !end ||
	    (*end && strcmp(end, "s") != 0))
		command_refuse("--timeout takes seconds, from 0.1 to 3600");
}

static void parse_arguments(char **arguments)
{
	for (char **at = arguments; *at; at++) {
		command_take_common_option(*at, help);
		if (!strcmp(*at, "--json"))
			options.prints_json = true;
		else if (!strcmp(*at, "--all-pairs"))
			options.tests_all_pairs = true;
		else if (!strcmp(*at, "--timeout"))
			take_timeout(*++at);
		else if (!strncmp(*at, "--timeout=", strlen("--timeout=")))
			take_timeout(strchr(*at, '=') + 1);
		else
			command_refuse("unknown argument %s (see --help)", *at);
	}
}

int main(int argc BRAID_UNUSED, char **argv)
{
	int status = EXIT_SUCCESS;

	parse_arguments(argv + 1);
	if (!braid_pmix_join(&job))
		command_refuse(
			"it needs a PMIx launcher and libpmix: start it with Open MPI's mpirun "
			"or with srun --mpi=pmix, one rank on each host (see --help)");
	atexit(braid_pmix_leave);
	if (job.size < 2)
		command_refuse("it needs two ranks or more, one on each host");

	char *path =
		command_put_first(command_need_provider_directory(), getenv("FI_PROVIDER_PATH"));
	setenv("FI_PROVIDER_PATH", path, true);
	setenv("FI_PROVIDER", "braid", true);
	free(path);

	static struct findings findings;
	findings = run_trials();
	if (job.rank == 0) {
		static const struct fault *faults;

		faults = find_faults(&findings);
		print_report(&findings, faults);
		status = fflush(stdout) || faults->kind ? EXIT_FAILURE : EXIT_SUCCESS;
	}
	port_close_all();
	return status;
}
