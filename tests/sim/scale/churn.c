/* Peers that come, talk and go leave nothing behind at a server that outlives them. */
#include <stdio.h>

#include "tests/sim/core/sanitizer.h"
#include "tests/sim/model/sockets.h"
#include "tests/sim/scale/crowd.h"

#define MESSAGES 50
#define SETTLE_NS (8 * BRAID_SECOND)
/* The memory of recent departures is a ring of fixed size, which takes this long to fill. */
#define GROWTH_MAX (80 * (long)SIM_KIB)

static int visit_count, turn = 1;
static bool clients_are_killed, clients_get_no_reply;

static void serve(int visits)
{
	for (int i = 0; i < visits; i++) {
		crowd_receive(MESSAGES, 100);

		fi_addr_t client =
			crowd_insert(clients_are_killed ? crowd_size - visit_count-- : 1);
		if (!clients_get_no_reply)
			crowd_inject(client, 0, 8);
		SIM_MUST(fi_av_remove(sim_me()->av, &client, 1, 0));
		turn++;
	}
	sim_sleep(SETTLE_NS);
}

static void serve_and_measure(void)
{
	const struct sim_process *self = sim_self();
	int first = visit_count / 5, rest = visit_count - first;

	serve(first);

	long heap = self->heap_bytes, mapped = self->held[SIM_MAPPED_BYTES];
	serve(rest);
	printf("# after %d peers: %ld bytes of heap, %ld mapped; after %d: %ld and %ld; %ld of %" PRIu64
	       " queue pairs left\n",
	       first, heap, mapped, first + rest, self->heap_bytes, self->held[SIM_MAPPED_BYTES],
	       self->held[SIM_RC_QP], self->counters[SIM_RC_CREATED]);
	CHECK(self->heap_bytes - heap < GROWTH_MAX);
	CHECK(self->held[SIM_MAPPED_BYTES] <= mapped);
	CHECK_EQ(self->held[SIM_RC_QP], 0);
}

static void visit_server(void)
{
	fi_addr_t server = crowd_insert(0);

	for (uint32_t number = 0; number < MESSAGES; number++)
		crowd_inject(server, number, 100);
	crowd_receive(!clients_get_no_reply, 8);
	crowd_poll_for(200 * BRAID_US);
}

static void visit_again_and_again(void)
{
	for (int i = 0; i < visit_count; i++) {
		visit_server();
		sim_close();
		sim_open();
	}
}

static void visit_in_turn(void)
{
	while (turn != sim_my_rank())
		sim_sleep(10 * BRAID_MS);
	visit_server();
	do
		sim_sleep(BRAID_MS);
	while (turn == sim_my_rank());
	sim_local_close_all(sim_self());
	sim_die();
}

static void play_part(void)
{
	if (!sim_my_rank())
		serve_and_measure();
	else
		(clients_are_killed ? visit_in_turn : visit_again_and_again)();
}

static void run(int visits, bool are_killed)
{
	bool is_on_node = sim_current_seed() % 2;
	int size = are_killed ? 1 + visits : 2;

	turn = 1;
	visit_count = visits;
	clients_are_killed = are_killed;
	crowd_gather(size, is_on_node ? size : 1, is_on_node ? "shm" : "ud,rc");
	crowd_shrink_others();
	crowd[0].timeout = "4";
	crowd_run(play_part, 600 * BRAID_SECOND);
	CHECK(is_on_node || crowd[0].process->counters[SIM_RC_CREATED]);
}

SIM_TEST(short_lived_peers_leave_nothing, 2)
{
	run(SIM_SANITIZED ? 200 : 1000, false);
}

SIM_TEST(killed_peers_leave_nothing, 2)
{
	run(200, true);
}

SIM_TEST(killed_peers_that_got_no_reply_leave_nothing, 2)
{
	clients_get_no_reply = true;
	run(200, true);
}

SIM_TEST(benchmark_churn, 2)
{
	run(5000, false);
}
