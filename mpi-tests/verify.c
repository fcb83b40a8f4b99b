/* Runs the cases in one MPI job, since starting a job is slow in the lab, and prints TAP. */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi-tests/cases/cases.h"

#define USAGE "usage: mpirun -n RANKS verify [--volume PERCENT] [CASE...]"
#define MOST_CASES 256
/* A case may count rounds of its own, on the ranks that take part in it. */
#define ROUNDS_PER_RUN 4096

/* The first case is the job's first traffic. */
static const struct test_case *const tables[] = {
	traffic_cases, size_cases,     matching_cases, mode_cases,	 probe_cases,
	error_cases,   datatype_cases, progress_cases, collective_cases,
};

static void next_round(void)
{
	job.round += ROUNDS_PER_RUN - job.round % ROUNDS_PER_RUN;
}

/* Pairs the ranks that are `distance` apart. One without a partner sits out. */
static void run_pairs(const struct test_case *test, int distance)
{
	bool leads = job.rank / distance % 2 == 0;
	int peer = leads ? job.rank + distance : job.rank - distance;

	if (peer < job.ranks)
		(leads ? test->leader : test->follower)(peer);
}

static bool passes(const struct test_case *test)
{
	int faults_before = job.faults;

	next_round();
	if (test->everyone) {
		test->everyone();
	} else {
		/* With ranks placed in blocks, only this first pairing crosses hosts. */
		run_pairs(test, job.ranks / 2);
		next_round();
		if (job.ranks > 3) {
			/* Or a wildcard could take a message from the next partner. */
			MPI_Barrier(job.world);
			run_pairs(test, 1);
		}
	}
	int faults = job.faults - faults_before;
	MPI_Allreduce(MPI_IN_PLACE, &faults, 1, MPI_INT, MPI_SUM, job.world);
	return faults == 0;
}

/* Appends the named case, or all of them for NULL. Returns the new count. */
static int select_cases(const struct test_case **selected, int count, const char *name)
{
	int before = count;

	for (int i = 0; i < COUNT_OF(tables); i++) {
		for (const struct test_case *test = tables[i]; test->name; test++) {
			if (name && strcmp(name, test->name) != 0)
				continue;
			if (count == MOST_CASES)
				errx(2, "more than %d cases", MOST_CASES);
			selected[count++] = test;
		}
	}
	if (count == before)
		errx(2, "there is no case %s\n" USAGE, name);
	return count;
}

static int parse_arguments(char **arguments, const struct test_case **selected)
{
	int count = 0;

	for (; *arguments; arguments++) {
		if (strcmp(*arguments, "--volume") != 0) {
			count = select_cases(selected, count, *arguments);
			continue;
		}
		job.volume_percent = *++arguments ? atoi(*arguments) : 0;
		if (job.volume_percent < 1 || job.volume_percent > 1600)
			errx(2, "--volume takes a percentage from 1 to 1600");
	}
	return count ? count : select_cases(selected, 0, NULL);
}

int main(int argc, char **argv)
{
	const struct test_case *selected[MOST_CASES];
	int count = parse_arguments(argv + 1, selected);

	MPI_Init(&argc, &argv);
	setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
	job.world = MPI_COMM_WORLD;
	MPI_Comm_rank(job.world, &job.rank);
	MPI_Comm_size(job.world, &job.ranks);
	if (job.ranks < 2)
		errx(2, "at least two ranks are needed\n" USAGE);

	for (int i = 0; i < count; i++) {
		double started = MPI_Wtime();
		bool passed = passes(selected[i]);
		if (job.rank == 0)
			printf("%s %d - %s (%.1f s)\n", passed ? "ok" : "not ok", i + 1,
			       selected[i]->name, MPI_Wtime() - started);
	}
	if (job.rank == 0)
		printf("1..%d\n", count);
	MPI_Finalize();
	return job.faults != 0;
}
