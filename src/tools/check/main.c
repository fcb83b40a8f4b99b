/* braid-check: tests every rail between the hosts of a job. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/check/check.h"

static const char help[] =
	"Usage: LAUNCHER braid-check [OPTION...]\n"
	"Tests every rail between hosts with verified data, and names those that are dead, slow or lossy.\n"
	"Start one rank on each host, with a PMIx launcher:\n"
	"\n"
	"  mpirun --map-by ppr:1:node --host n1,n2 braid-check      (Open MPI)\n"
	"  srun --mpi=pmix -N 2 --ntasks-per-node 1 braid-check\n"
	"\n"
	"  --all-pairs               tests each host against every other, and not just the next\n"
	"  --timeout SECONDS         the silence after which a rail counts as dead (5)\n"
	"  --max-loss PERCENT        of packets (0.3)\n"
	"  --min-bandwidth MB/S      (none)\n"
	"  --max-latency US          (none)\n"
	"  --min-port-share PERCENT  of the ports' own speed (25, for RDMA hardware and slow ports)\n"
	"  --json                    prints JSON, for scripts\n"
	"  --help, --version\n"
	"\n"
	"It exits with 0 if all is well, 1 on a fault, and 2 if it was started wrongly.\n";

struct options options = {.timeout_s = 5, .max_loss_percent = 0.3, .min_port_percent = -1};
struct braid_job job;
volatile sig_atomic_t is_interrupted;

static const struct quantity {
	const char *option, *unit, *takes;
	double *value, least, most;
} quantities[] = {
	{"--timeout", "s", "seconds", &options.timeout_s, 0.1, 3600},
	{"--max-loss", "%", "a percentage", &options.max_loss_percent, 0, 100},
	{"--min-bandwidth", "MB/s", "MB/s", &options.min_megabytes_per_s, 0, 1e7},
	{"--max-latency", "us", "microseconds", &options.max_latency_us, 0, 1e7},
	{"--min-port-share", "%", "a percentage", &options.min_port_percent, 0, 100},
};

static void take_quantity(const struct quantity *quantity, const char *text)
{
	char *end = NULL;
	double value = text ? strtod(text, &end) : 0;

	if (!end || end == text || !(value >= quantity->least && value <= quantity->most) ||
	    (*end && strcmp(end + strspn(end, " "), quantity->unit) != 0))
		command_refuse("%s takes %s, from %g to %.0f", quantity->option, quantity->takes,
			       quantity->least, quantity->most);
	*quantity->value = value;
}

static const struct quantity *quantity_named(const char *argument)
{
	size_t length = strcspn(argument, "=");

	for (const struct quantity *at = quantities; at < quantities + BRAID_COUNT(quantities);
	     at++)
		if (strlen(at->option) == length && !strncmp(argument, at->option, length))
			return at;
	return NULL;
}

static void parse_arguments(char **arguments)
{
	for (char **at = arguments; *at; at++) {
		const struct quantity *quantity = quantity_named(*at);

		command_take_common_option(*at, help);
		if (!strcmp(*at, "--json"))
			options.prints_json = true;
		else if (!strcmp(*at, "--all-pairs"))
			options.tests_all_pairs = true;
		else if (quantity)
			take_quantity(quantity, strchr(*at, '=') ? strchr(*at, '=') + 1 : *++at);
		else
			command_refuse("unknown argument %s (see --help)", *at);
	}
}

static void interrupt(int number BRAID_UNUSED)
{
	is_interrupted = true;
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

	/* A launcher sends these when a rank has died or time is up, a little before it kills. */
	signal(SIGTERM, interrupt);
	signal(SIGINT, interrupt);

	static struct findings findings;
	findings = run_trials();
	if (job.rank == 0) {
		static const struct fault *faults;

		faults = find_faults(&findings);
		print_report(&findings, faults);
		status = fflush(stdout) || faults->kind ? EXIT_FAILURE : EXIT_SUCCESS;
	}
	if (!is_interrupted)
		port_close_all();
	return status;
}
