/* A census of a large job is quick, fits a screen, and asks little of each rank. */
#include <stdlib.h>

#include "tests/sim/model/network.h"
#include "tests/sim/scale/crowd.h"
#include "tests/sim/scenarios/asking.h"

#define RANKS_PER_HOST 16
#define SCREEN_LINES 24
#define SCREEN_COLUMNS 120

static bool is_released;
static struct sim_queue *peers_of; /* each rank's */

static void add_peer(int rank, int peer)
{
	for (size_t i = 0; i < peers_of[rank].count; i++)
		if (sim_queue_at(&peers_of[rank], i) == &crowd[peer])
			return;
	sim_queue_push(&peers_of[rank], &crowd[peer]);
}

static void note_pair(int one, int other)
{
	add_peer(one, other);
	add_peer(other, one);
}

static void check_screen(const char *text)
{
	unsigned lines = 0;

	for (const char *line = text; *line; line += strcspn(line, "\n") + 1) {
		lines += 1 + strcspn(line, "\n") / SCREEN_COLUMNS;
		printf("# %.*s\n", (int)strcspn(line, "\n"), line);
	}
	CHECK(lines <= SCREEN_LINES);
}

/* One in a hundred: a whole host, and the rest at random. */
static void silence_some(void)
{
	for (int count = 0; count < crowd_size / 100;) {
		int rank = count < RANKS_PER_HOST && crowd_size >= 200 * RANKS_PER_HOST
				   ? RANKS_PER_HOST + count
				   : 1 + (int)sim_below(crowd_size - 1);

		if (crowd[rank].process->stopped_until_ns <= sim_now()) {
			sim_stop(crowd[rank].process, 5 * BRAID_SECOND);
			count++;
		}
	}
}

static void ask(void)
{
	uint64_t asked_ns = sim_now(), most_peers = 0;

	silence_some();

	struct answer answer = ask_whole_job(false);
	CHECK_EQ(answer.picture.count, crowd_size);
	each_rank (rank, &answer.picture) {
		const struct sim_process *process = crowd[rank->self.rank].process;

		CHECK_EQ(has_answered(rank), process->stopped_until_ns <= asked_ns);
		most_peers = braid_max(most_peers, peers_of[rank->self.rank].count);
	}
	expect_verdict(&answer, "stopped", NULL);
	check_screen(answer.text);
	printf("# %d ranks in %.2f s; none dealt with more than %" PRIu64 " others\n", crowd_size,
	       (double)answer.took_ns / BRAID_SECOND, most_peers);
	CHECK(most_peers > 8 && most_peers <= 64);
	answer_free(&answer);
	is_released = true;
}

static void answer_or_ask(void)
{
	for (int rank = 0; rank < crowd_size && !sim_launcher.has_pmix; rank++)
		crowd_insert(rank);
	crowd_barrier();
	if (sim_my_rank() == 0)
		ask();
	while (!is_released)
		sim_sleep(BRAID_SECOND);
}

static void run(int size, bool has_pmix)
{
	crowd_gather(size, RANKS_PER_HOST, "ud");
	crowd_shrink_others();
	sim_launcher = (struct sim_launcher){
		.has_pmix = has_pmix, .numbers_ranks = true, .longest_fetch_ns = 20 * BRAID_MS};
	peers_of = sim_allocate(size * sizeof(*peers_of));
	sim_faults.watch_ud = note_pair;
	crowd_run(answer_or_ask, 60 * BRAID_SECOND);
}

SIM_TEST(census_of_hundreds_passes_round_its_silent_ranks, 4)
{
	run(800, sim_current_seed() % 2);
}

SIM_TEST(benchmark_census_of_ten_thousand, 1)
{
	run(10000, true);
}
