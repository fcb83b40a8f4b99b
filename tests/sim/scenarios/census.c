/* A job that is asked about itself gives the right verdict, and is none the worse for it. */
#include "tests/sim/model/network.h"
#include "tests/sim/scenarios/asking.h"
#include "wire/packet.h"

#define RANKS 4
#define DEADLINE_NS (120 * BRAID_SECOND)
/* After which every wait counts as being held up. */
#define SETTLED_NS (2 * BRAID_SECOND)

static bool is_released;
static void (*check_answer)(const struct answer *answer);

static void stage_job(enum stage_link link)
{
	stage_ranks(link, RANKS);
	sim_launcher.has_pmix = sim_one_in(2);
	sim_launcher.numbers_ranks = true;
}

/* As MPICH does. */
static void open_and_name_all(void)
{
	sim_open();
	for (int rank = 0; rank < sim_job_size; rank++)
		sim_address_of(rank);
	sim_barrier();
}

/* Rank 0 asks. A rank that `polls` is in an MPI call, and any other computes. */
static void hang(bool polls)
{
	sim_self()->mpi_call = "MPI_Wait";
	while (sim_my_rank() && !is_released)
		(polls ? sim_poll_for : sim_sleep)(10 * BRAID_MS);
	if (sim_my_rank())
		return;
	(polls ? sim_poll_for : sim_sleep)(SETTLED_NS);

	struct answer answer = ask_whole_job(polls);
	check_answer(&answer);
	answer_free(&answer);
	is_released = true;
}

static void wait_in_a_chain(void)
{
	int rank = sim_my_rank();

	open_and_name_all();

	const struct sim_operation *receive =
		rank + 1 < RANKS ? SIM_RECEIVE(.peer = rank + 1, .size = 8) : NULL;
	hang(receive);
	if (receive)
		sim_await(receive);
	if (rank)
		sim_await(SIM_SEND(.peer = rank - 1, .size = 8));
}

static void check_computing(const struct answer *answer)
{
	expect_verdict(answer, "computing", "3");
	for (size_t i = 1; i < answer->verdict.count; i++)
		CHECK(sim_faults.loss && !strcmp(answer->verdict.findings[i].kind, "rail_lossy"));
	CHECK(strstr(answer->text, "Ranks 0-2 have waited 2 s for it in MPI_Wait"));
	CHECK(answer->took_ns < BRAID_SECOND);
}

SIM_TEST(census_follows_a_chain_of_waits_to_the_rank_that_computes, 16)
{
	stage_job(stage_any_link());
	check_answer = check_computing;
	sim_run_job(wait_in_a_chain, DEADLINE_NS);
}

SIM_TEST(census_crosses_a_network_that_loses_and_reorders, 16)
{
	stage_job(stage_network_link());
	sim_faults = (struct sim_faults){.loss = 3, .duplication = 20, .delay = 50};
	check_answer = check_computing;
	sim_run_job(wait_in_a_chain, DEADLINE_NS);
}

static void send_in_a_cycle(void)
{
	int rank = sim_my_rank();

	open_and_name_all();
	if (rank < 3)
		SIM_SEND(.peer = (rank + 1) % 3, .size = SIM_MIB);
	hang(rank < 3);
	if (rank < 3)
		SIM_RECEIVE(.peer = (rank + 2) % 3, .size = SIM_MIB);
	sim_await_all();
}

static void check_cycle(const struct answer *answer)
{
	expect_verdict(answer, "cycle", "0-2");
	CHECK(strstr(answer->text, "0 -> 1 -> 2 -> 0"));
}

SIM_TEST(census_finds_a_cycle_of_sends, 8)
{
	stage_job(stage_any_link());
	check_answer = check_cycle;
	sim_run_job(send_in_a_cycle, DEADLINE_NS);
}

static void use_two_tags(void)
{
	int rank = sim_my_rank();

	open_and_name_all();
	if (rank == 1)
		SIM_SEND(.peer = 2, .size = 8, .tag = 5);
	if (rank == 2)
		SIM_RECEIVE(.peer = 1, .size = 8, .tag = 6);
	hang(true);
	if (rank == 1)
		SIM_SEND(.peer = 2, .size = 8, .tag = 6);
	if (rank == 2)
		SIM_RECEIVE(.peer = 1, .size = 8, .tag = 5);
	sim_await_all();
}

static void check_mismatch(const struct answer *answer)
{
	expect_verdict(answer, "mismatch", "2");
	CHECK(strstr(answer->text, "for tag 0x6 from rank 1"));
	CHECK(strstr(answer->text, "has tag 0x5"));
}

SIM_TEST(census_finds_a_receive_beside_a_message_of_another_tag, 8)
{
	stage_job(stage_any_link());
	check_answer = check_mismatch;
	sim_run_job(use_two_tags, DEADLINE_NS);
}

static void stage_two_hosts(void)
{
	for (int rank = 0; rank < RANKS; rank += 2) {
		struct sim_host *host = sim_add_host();

		if (sim_current_seed() % 2)
			sim_add_infiniband(host, 1);
		else
			sim_add_ethernet(host, 1, 1, AF_INET);
		sim_add_rank(host);
		sim_add_rank(host);
	}
	sim_launcher.has_pmix = sim_one_in(2);
	sim_launcher.numbers_ranks = true;
}

static void check_stopped(const struct answer *answer)
{
	expect_verdict(answer, "stopped", "3");
	CHECK_EQ(answer->picture.answer_count, 3);
}

/* The question to it times out, and the job's own first message to it must not. */
static void stop_a_rank_for_longer_than_the_timeout(void)
{
	open_and_name_all();
	if (sim_my_rank() == 0) {
		sim_poll_for(100 * BRAID_MS);
		sim_stop(sim_ranks[3].process, 20 * BRAID_SECOND);
	}
	hang(true);
	while (sim_now() < 25 * BRAID_SECOND)
		sim_sleep(BRAID_SECOND);
	if (sim_my_rank() == 0)
		sim_await(SIM_SEND(.peer = 3, .size = SIM_MIB));
	if (sim_my_rank() == 3)
		sim_await(SIM_RECEIVE(.peer = 0, .size = SIM_MIB));
	CHECK_EQ(sim_self()->notices.count, 0);
}

SIM_TEST(asking_a_stopped_rank_does_the_job_no_harm, 12)
{
	stage_two_hosts();
	for (int rank = 0; rank < RANKS; rank++)
		sim_ranks[rank].timeout = SIM_PICK(0, 1) ? "2" : "5";
	check_answer = check_stopped;
	sim_run_job(stop_a_rank_for_longer_than_the_timeout, DEADLINE_NS);
}

static void ask_again_and_again(void)
{
	open_and_name_all();
	if (sim_my_rank() == 0) {
		sim_poll_for(100 * BRAID_MS);
		sim_stop(sim_ranks[3].process, 30 * BRAID_SECOND);
	}
	for (int i = 0; sim_my_rank() == 0 && i < 6; i++) {
		if (i == 5)
			sim_sleep(30 * BRAID_SECOND);

		struct answer answer = ask_whole_job(false);
		expect_verdict(&answer, i < 5 ? "stopped" : "healthy", NULL);
		/* Only a new greeting is waited for. */
		CHECK_EQ(answer.took_ns > BRAID_SECOND, i == 0);
		answer_free(&answer);
		is_released = i == 5;
	}
	while (!is_released)
		sim_sleep(100 * BRAID_MS);
}

SIM_TEST(stopped_rank_on_the_node_is_greeted_only_once, 4)
{
	stage_job(STAGE_SHM);
	sim_run_job(ask_again_and_again, DEADLINE_NS);
}

static bool is_more_than_a_hello(struct sim_packet *packet)
{
	struct braid_header header;

	memcpy(&header, sim_packet_payload(packet), sizeof(header));
	return !braid_packet_is_hello(&header);
}

static void ask_with_hellos_alone(void)
{
	long heap_bytes = 0;

	open_and_name_all();
	sim_faults.drops = is_more_than_a_hello;
	for (int i = 0; i < 6; i++) {
		if (sim_my_rank() == 0) {
			struct answer answer = ask_whole_job(false);

			expect_verdict(&answer, "silent", "1-3");
			answer_free(&answer);
		}
		sim_barrier();
		sim_sleep(16 * BRAID_SECOND);
		heap_bytes = i ? heap_bytes : sim_self()->heap_bytes;
		CHECK_EQ(sim_self()->heap_bytes, heap_bytes);
		sim_barrier();
	}
}

SIM_TEST(questions_that_never_arrive_leave_nothing, 2)
{
	stage_job(STAGE_UDP);
	sim_run_job(ask_with_hellos_alone, 2 * DEADLINE_NS);
}

static int victim;

static void check_gone(const struct answer *answer)
{
	expect_verdict(answer, "gone", victim == 1 ? "1" : "3");
}

static void kill_a_rank(void)
{
	open_and_name_all();
	if (sim_my_rank() == 0) {
		sim_poll_for(100 * BRAID_MS);
		sim_kill_rank(victim);
	}
	hang(true);
	CHECK_EQ(sim_self()->notices.count, 0);
}

SIM_TEST(census_names_a_rank_that_is_gone, 12)
{
	stage_two_hosts();
	victim = SIM_PICK(1, 3);
	check_answer = check_gone;
	sim_run_job(kill_a_rank, DEADLINE_NS);
}

static void check_cut_off(const struct answer *answer)
{
	expect_verdict(answer, "silent", "2-3");
}

static void cut_off_a_host(void)
{
	open_and_name_all();
	stage_nic(2, 0)->loses_received = stage_nic(2, 0)->loses_sent = true;
	hang(true);
}

SIM_TEST(census_names_the_ranks_of_a_host_that_is_cut_off, 8)
{
	stage_two_hosts();
	check_answer = check_cut_off;
	sim_run_job(cut_off_a_host, DEADLINE_NS);
}

static void check_setting(const struct answer *answer)
{
	expect_verdict(answer, "setting", "2-3");
	CHECK_EQ(answer->verdict.count, 1);
	CHECK(strstr(answer->text,
		     "FI_BRAID_RC_MAX differs: 7 (from the environment) in ranks 2-3"));
}

static void compute(void)
{
	open_and_name_all();
	hang(false);
}

SIM_TEST(census_names_settings_that_differ_in_meaning, 4)
{
	stage_two_hosts();
	sim_ranks[2].rc_max = sim_ranks[3].rc_max = "7";
	sim_ranks[0].timeout = "5min";
	sim_ranks[1].timeout = "300 s";
	check_answer = check_setting;
	sim_run_job(compute, DEADLINE_NS);
}

static void check_refusal(const struct answer *answer)
{
	CHECK_EQ(answer->picture.answer_count, 3);
	CHECK(!has_answered(answer->picture.ranks[2]) && !answer->picture.ranks[2]->note_count);
}

SIM_TEST(census_gets_nothing_of_another_user_or_a_public_port, 8)
{
	stage_job(stage_any_link());
	sim_launcher.has_pmix = false;
	if (sim_current_seed() % 2)
		sim_ranks[2].process->user = 1000;
	else
		sim_ranks[2].bootstrap_port = STAGE_PORT;
	check_answer = check_refusal;
	sim_run_job(compute, DEADLINE_NS);
}

static const char *rail_verdict;

static void check_rail(const struct answer *answer)
{
	expect_verdict(answer, rail_verdict, NULL);
	CHECK(answer->verdict.count <= 1);
	CHECK(!answer->verdict.count || strchr(answer->verdict.findings->subject, '1'));
}

static void damage_the_second_rail(void)
{
	sim_open();
	stage_warm_up();
	stage_ping_pong(4, SIM_MIB);
	sim_barrier();
	stage_nic(1, 1)->extra_loss = strcmp(rail_verdict, "rail_lossy") ? 0 : 50;
	stage_nic(1, 1)->loses_sent = !strcmp(rail_verdict, "rail_cut");
	hang(false);
}

SIM_TEST(census_names_a_rail_that_is_cut_or_lossy_though_idle, 18)
{
	static const char *const verdicts[] = {"healthy", "rail_cut", "rail_lossy"};

	stage_rails(sim_one_in(2) ? STAGE_RC : STAGE_UDP, 2, 1000);
	rail_verdict = verdicts[sim_current_seed() % 3];
	check_answer = check_rail;
	sim_run_job(damage_the_second_rail, DEADLINE_NS);
}

static void outlast_a_silence(void)
{
	sim_open();
	stage_warm_up();
	sim_barrier();
	if (sim_my_rank() == 1) {
		sim_await(SIM_RECEIVE(.peer = 0, .size = 8));
		sim_poll_for(3 * BRAID_SECOND);
		return;
	}
	sim_stop(sim_ranks[1].process, 20 * BRAID_SECOND);
	SIM_SEND(.peer = 1, .size = 8);
	sim_poll_for(9 * BRAID_SECOND);
	CHECK_EQ(sim_self()->notices.count, 0);
	sim_poll_for(3 * BRAID_SECOND);
	CHECK_EQ(sim_count_notices(sim_self(), "s; FI_BRAID_TIMEOUT extends that"), 1);
	CHECK_EQ(sim_count_notices(sim_self(), "given up in 290 s") +
			 sim_count_notices(sim_self(), "given up in 289 s"),
		 1);
	sim_poll_for(10 * BRAID_SECOND + 500 * BRAID_MS);
	CHECK_EQ(sim_count_notices(sim_self(), "answers again"), 1);
	CHECK_EQ(sim_self()->notices.count, 2);
}

SIM_TEST(silent_peer_gets_a_line_after_ten_seconds, 6)
{
	stage_ranks(stage_network_link(), 2);
	sim_run_job(outlast_a_silence, DEADLINE_NS);
}
