/* Each allocation, verbs call and mapping fails in its turn: no leak, crash, hang or wrong byte. */
#include "tests/sim/scenarios/stage.h"

/* More than any of these jobs reaches; the test checks that. */
#define PLACES 128
#define DEEP 40
#define SURVIVABLE .tolerated_error = FI_EHOSTUNREACH

static enum stage_link link_in_use;

static void exchange(int count, size_t size)
{
	for (int i = 0; i < count; i++) {
		SIM_SEND(.peer = !sim_my_rank(), .size = size, SURVIVABLE);
		SIM_RECEIVE(.peer = !sim_my_rank(), .size = size, SURVIVABLE);
		sim_await_all();
	}
}

/* Deep enough for both indexes: rank 0 posts its receives first, and rank 1 last. */
static void match_in_reverse(void)
{
	for (int step = 0; step < 2; step++) {
		for (int i = 0; i < DEEP; i++) {
			if (step == sim_my_rank())
				SIM_RECEIVE(.peer = !sim_my_rank(), .size = 100, .tag = DEEP - i,
					    SURVIVABLE);
			else
				SIM_SEND(.peer = !sim_my_rank(), .size = 100, .tag = i + 1,
					 .flags = FI_INJECT | (i % 8 ? 0 : FI_DELIVERY_COMPLETE),
					 SURVIVABLE);
		}
		sim_poll_for(BRAID_MS);
	}
	sim_await_all();
}

static void access_peer(void)
{
	struct sim_region *region = sim_region_of(!sim_my_rank(), 0);

	for (size_t size = 8; size <= 256 * SIM_KIB; size *= 32) {
		if (sim_await(SIM_WRITE(.region = region, .size = size, SURVIVABLE)) ||
		    sim_await(SIM_READ(.region = region, .size = size, SURVIVABLE)))
			return;
	}
	sim_await(SIM_FETCH(.region = region, .offset = 256 * SIM_KIB, .size = 256, .op = FI_SUM,
			    SURVIVABLE));
}

static void do_some_of_everything(void)
{
	sim_open();
	sim_open_region(257 * SIM_KIB, SIM_ALL_RIGHTS, STAGE_KEY);
	exchange(1, 8);
	/* Long enough to fall dormant. */
	sim_sleep(BRAID_SECOND);
	exchange(60, 8);
	exchange(2, 20 * SIM_KIB);
	exchange(2, 300 * SIM_KIB);
	sim_poll_for(60 * BRAID_MS);
	exchange(2, 300 * SIM_KIB);
	match_in_reverse();
	access_peer();
	sim_verbs_break_connection(sim_self());
	exchange(2, 8);
	sim_barrier();
	if (sim_my_rank() == 0) {
		SIM_MUST(fi_av_remove(sim_me()->av, &sim_me()->addresses[1], 1, 0));
		sim_sleep(BRAID_SECOND);
	}
}

/* The first seeds refuse the first call at each place of one job; later ones vary both. */
static void refuse_somewhere(void)
{
	uint64_t number = sim_current_seed() - 1;

	if (number < PLACES)
		sim_seed(1);
	if (link_in_use == STAGE_SHM)
		stage_ranks(STAGE_SHM, 2);
	else
		stage_rails(link_in_use, 2, 12500);
	stage_set_timeout("2");
	sim_faults.delay = link_in_use == STAGE_UDP ? 50 : 0;
	for (int rank = 0; rank < 2; rank++) {
		sim_ranks[rank].tolerates_orphan_errors = true;
		sim_ranks[rank].reports_sources = rank;
		sim_ranks[rank].waiting = rank ? SIM_BLOCKS : SIM_POLLS;
		sim_ranks[rank].context_count = 2 * rank;
		stage_host(rank)->has_steady_memory = true;
	}
	sim_refusal = (struct sim_refusal){.calls = 1, .place = number % PLACES};
	if (number >= PLACES) {
		sim_refusal.calls = SIM_PICK(1, 1, 2, 5);
		sim_refusal.spared_calls = sim_spread(0, 30);
	}
	sim_run_job(do_some_of_everything, 60 * BRAID_SECOND);
	if (number == 0 || number == PLACES - 1)
		CHECK_EQ(sim_total(SIM_REFUSED_CALLS), !number);
}

#define REFUSAL_TEST(name, link) \
	static void name(void) \
	{ \
		link_in_use = link; \
		sim_repeat(#name, refuse_somewhere, 2 * PLACES); \
	} \
	SIM_REGISTER(name, name)

REFUSAL_TEST(any_call_may_fail_over_shm, STAGE_SHM)
REFUSAL_TEST(any_call_may_fail_over_udp, STAGE_UDP)
REFUSAL_TEST(any_call_may_fail_over_verbs, STAGE_RC)
