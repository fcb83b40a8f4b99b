/* Runs the cases in one MPI job, since starting a job is slow in the lab, and prints TAP. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi-tests/cases/cases.h"
#include "mpi-tests/support/marker.h"

#define USAGE \
	"usage: mpirun -n RANKS verify [--volume PERCENT] [--session] [GROUP|CASE...]\n" \
	"       mpirun -n RANKS verify [--late SECONDS] [GROUP|CASE...] --ending CASE"
#define MOST_CASES 256

struct table {
	const char *group;
	const struct test_case *cases;
	bool needs_threads;
};

/* The first case is the job's first traffic. Some runtimes cannot run the later groups. */
static const struct table tables[] = {
	{"messages", .cases = traffic_cases},
	{"messages", .cases = size_cases},
	{"messages", .cases = matching_cases},
	{"messages", .cases = mode_cases},
	{"messages", .cases = probe_cases},
	{"messages", .cases = error_cases},
	{"messages", .cases = datatype_cases},
	{"messages", .cases = offset_cases},
	{"messages", .cases = progress_cases},
	{"messages", .cases = collective_cases},
	{"windows", .cases = epoch_cases},
	{"windows", .cases = datatype_window_cases},
	{"windows", .cases = offset_window_cases},
	{"windows", .cases = accumulate_cases},
	{"node", .cases = node_cases},
	{"graphs", .cases = graph_cases},
	{"long_truncation", .cases = long_truncation_cases},
	{"dynamic", .cases = dynamic_cases},
	{"self_swap", .cases = self_swap_cases},
	{"unattended", .cases = unattended_cases},
	{"threads", .cases = thread_cases, .needs_threads = true},
	{"threaded_windows", .cases = thread_window_cases, .needs_threads = true},
	{"components", .cases = component_cases},
	{"components", .cases = pair_cases},
	{"mapped", .cases = mapped_cases},
	{"spawn", .cases = spawn_cases},
};

struct plan {
	const struct test_case *cases[MOST_CASES];
	int count;
	const struct test_case *ending;
	bool needs_threads;
	bool uses_session;
};

static void select_cases(struct plan *plan, const char *name)
{
	int before = plan->count;

	for (const struct table *table = tables; table < tables + COUNT_OF(tables); table++) {
		for (const struct test_case *test = table->cases; test->name; test++) {
			if (strcmp(name, table->group) != 0 && strcmp(name, test->name) != 0)
				continue;
			if (plan->count == MOST_CASES)
				errx(2, "more than %d cases", MOST_CASES);
			plan->cases[plan->count++] = test;
			plan->needs_threads |= table->needs_threads;
		}
	}
	if (plan->count == before)
		errx(2, "there is no group or case %s\n" USAGE, name);
}

static const struct test_case *find_ending(const char *name)
{
	for (const struct test_case *test = ending_cases; name && test->name; test++)
		if (strcmp(name, test->name) == 0)
			return test;
	errx(2, "--ending takes a case of cases/endings.c that this MPI can run");
}

static void parse_arguments(char **arguments, struct plan *plan)
{
	for (; *arguments; arguments++) {
		if (strcmp(*arguments, "--session") == 0) {
			plan->uses_session = true;
		} else if (strcmp(*arguments, "--volume") == 0) {
			job.volume_percent = *++arguments ? atoi(*arguments) : 0;
			if (job.volume_percent < 1 || job.volume_percent > 1600)
				errx(2, "--volume takes a percentage from 1 to 1600");
		} else if (strcmp(*arguments, "--late") == 0) {
			int seconds = *++arguments ? atoi(*arguments) : 0;
			if (seconds < 1)
				errx(2, "--late takes a positive number of seconds");
			job.lateness_s = seconds;
		} else if (strcmp(*arguments, "--ending") == 0) {
			plan->ending = find_ending(*++arguments);
		} else {
			select_cases(plan, *arguments);
		}
	}
	if (plan->count == 0 && !plan->ending)
		select_cases(plan, "messages");
}

static void run_cases(const struct plan *plan, MPI_Comm world)
{
	job_enter(world);
	if (job.ranks < 2)
		errx(2, "at least two ranks are needed\n" USAGE);
	for (int i = 0; i < plan->count; i++) {
		double started = seconds_now();
		bool passed = job_passes(plan->cases[i]);
		if (job.rank == 0)
			printf("%s %d - %s (%.1f s)\n", passed ? "ok" : "not ok", i + 1,
			       plan->cases[i]->name, seconds_now() - started);
		fflush(stdout);
	}
	if (job.rank == 0)
		printf("1..%d\n", plan->count);
	/* No message may follow an ending, so each rank reports for itself. */
	if (plan->ending) {
		job_run(plan->ending);
		if (job.faults == 0)
			printf("# %s passed on a rank\n", plan->ending->name);
	}
}

static void run_in_world(const struct plan *plan)
{
	int wanted = plan->needs_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, provided;
	MPI_Comm parent;

	MPI_Init_thread(NULL, NULL, wanted, &provided);
	if (provided < wanted)
		errx(1, "this MPI does not provide MPI_THREAD_MULTIPLE");
	MPI_Comm_get_parent(&parent);
	if (parent == MPI_COMM_NULL)
		run_cases(plan, MPI_COMM_WORLD);
	else
		spawned_main(parent);
	MPI_Finalize();
}

/* Open MPI 5 has sessions, but claims only MPI 3.1. */
#ifdef MPI_SESSION_NULL
static void run_in_session(const struct plan *plan)
{
	MPI_Session session;
	MPI_Group group;
	MPI_Comm world;
	MPI_Info info;

	MPI_Info_create(&info);
	MPI_Info_set(info, "thread_level",
		     plan->needs_threads ? "MPI_THREAD_MULTIPLE" : "MPI_THREAD_SINGLE");
	MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
	MPI_Info_free(&info);
	MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
	MPI_Comm_create_from_group(group, "verify", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &world);
	MPI_Group_free(&group);
	run_cases(plan, world);
	MPI_Comm_free(&world);
	MPI_Session_finalize(&session);
}
#else
static void run_in_session(const struct plan *plan)
{
	(void)plan;
	errx(2, "this MPI has no sessions");
}
#endif

int main(int argc, char **argv)
{
	static struct plan plan;

	(void)argc;
	parse_arguments(argv + 1, &plan);
	setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
	if (plan.uses_session)
		run_in_session(&plan);
	else
		run_in_world(&plan);
	return job.faults != 0;
}
