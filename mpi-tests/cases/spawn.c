/* Traffic with processes that the job starts. Under PMIx they have a namespace of their own. */
#include <err.h>
#include <limits.h>
#include <stdlib.h>

#include "mpi-tests/cases/cases.h"

#define CHILDREN 2
#define GENERATIONS 2

/* The parents come first in the merged world, so each pair is a parent and a child. */
static void run_together(MPI_Comm bridge, bool is_child)
{
	const struct test_case *const tables[] = {datatype_cases, collective_cases};
	MPI_Comm merged;

	MPI_Intercomm_merge(bridge, is_child, &merged);
	job_enter(merged);
	MPI_Bcast(&job.round, 1, MPI_UNSIGNED, 0, merged);
	MPI_Bcast(&job.volume_percent, 1, MPI_INT, 0, merged);
	for (int i = 0; i < COUNT_OF(tables); i++) {
		for (const struct test_case *test = tables[i]; test->name; test++) {
			if (!job_passes(test))
				job_fault("%s failed with the spawned processes", test->name);
		}
	}
	MPI_Comm_free(&merged);
	MPI_Comm_disconnect(&bridge);
}

void spawned_main(MPI_Comm parent)
{
	run_together(parent, true);
}

/* The second generation has the ranks of the first, which is gone. */
static void spawn(void)
{
	MPI_Comm world = job.world, bridge;
	char program[PATH_MAX];

	if (!realpath("/proc/self/exe", program))
		err(1, "/proc/self/exe");
	for (int generation = 0; generation < GENERATIONS; generation++) {
		MPI_Comm_spawn(program, MPI_ARGV_NULL, CHILDREN, MPI_INFO_NULL, 0, world, &bridge,
			       MPI_ERRCODES_IGNORE);
		run_together(bridge, false);
		job_enter(world);
	}
}

const struct test_case spawn_cases[] = {
	{"spawned_processes", .everyone = spawn},
	{0},
};
