#include "tests/sim/driver/job.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/driver/operation.h"
#include "tests/sim/model/sockets.h"

#define MOST_REPORTED 8

struct sim_rank sim_ranks[SIM_MOST_RANKS];
int sim_job_size;

static void (*job_body)(void);
static bool has_killed;

void sim_must(const char *call, ssize_t result)
{
	SIM_REQUIRE(result >= 0, "%s: %s", call, fi_strerror((int)-result));
}

static void run_rank(void *argument)
{
	const struct sim_rank *rank = argument;

	job_body();
	if (rank->ep)
		sim_close();
	SIM_REQUIRE(!rank->rc_max || rank->process->counters[SIM_RC_PEAK] <=
					     strtoull(rank->rc_max, NULL, 10),
		    "held %" PRIu64 " RC queue pairs with FI_BRAID_RC_MAX=%s",
		    rank->process->counters[SIM_RC_PEAK], rank->rc_max);
}

struct sim_rank *sim_add_rank(struct sim_host *host)
{
	SIM_REQUIRE(sim_job_size < SIM_MOST_RANKS, "too many ranks");

	struct sim_rank *rank = &sim_ranks[sim_job_size++];
	rank->mr_mode = SIM_RDMA_MODES;
	rank->process = sim_spawn(host, run_rank, rank);
	for (const struct sim_rank *other = sim_ranks; other < rank; other++)
		rank->process->local_rank += other->process->host == host;
	return rank;
}

static int count_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	int count = 0;

	SIM_REQUIRE(directory, "cannot list open descriptors");
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

static void report_pending(const struct sim_rank *rank)
{
	const struct sim_operation *operation;
	int reported = 0;

	if (sim_is_gone(rank->process))
		return;
	printf("# rank %d still runs; pending operations: %zu\n", rank->process->rank,
	       rank->pending);
	for (size_t i = 0; (operation = sim_queue_at(&rank->operations, i)); i++)
		if (!operation->completed_at && reported++ < MOST_REPORTED)
			printf("#   %s\n", sim_describe(operation).text);
}

void sim_run_job(void (*body)(void), uint64_t deadline_ns)
{
	int descriptors = count_descriptors();

	job_body = body;
	if (!sim_run(deadline_ns)) {
		for (int i = 0; i < sim_job_size; i++)
			report_pending(&sim_ranks[i]);
		sim_audit();
		sim_fail("the job did not end in time");
	}
	sim_audit();
	SIM_REQUIRE(has_killed || count_descriptors() == descriptors, "leaked a descriptor");
}

void sim_barrier(void)
{
	unsigned number = ++sim_me()->barriers_entered;

	for (int i = 0; i < sim_job_size; i++)
		sim_stir(sim_ranks[i].process);
	for (int i = 0; i < sim_job_size; i++)
		while (sim_ranks[i].barriers_entered < number && !sim_is_gone(sim_ranks[i].process))
			sim_poll();
}

void sim_kill_rank(int rank)
{
	has_killed = true;
	sim_kill(sim_ranks[rank].process);
	sim_local_close_all(sim_ranks[rank].process);
}
