/* FI_EP_DGRAM: one packet for each message, and no second try. */
#include <rdma/fi_tagged.h>

#include "tests/sim/scenarios/stage.h"

#define COUNT 200

static enum stage_link link_in_use;

static void count_what_arrives(void)
{
	static uint64_t numbers[COUNT];
	struct fi_cq_tagged_entry entry;
	unsigned count = 0;

	for (unsigned i = 0; i < COUNT; i++)
		SIM_MUST(fi_trecv(sim_me()->ep, &numbers[i], sizeof(*numbers), NULL, FI_ADDR_UNSPEC,
				  0, UINT64_MAX, &numbers[i]));
	sim_sleep(2 * BRAID_SECOND);
	for (; fi_cq_read(sim_me()->cq, &entry, 1) == 1; count++)
		CHECK_EQ(*(uint64_t *)entry.op_context, entry.tag);
	CHECK(count > COUNT / 2 && count < COUNT);
}

static void send_through_loss(void)
{
	sim_open();
	stage_ping_pong(2, sim_me()->info->ep_attr->max_msg_size);
	sim_barrier();
	sim_faults.loss = 200;
	if (sim_my_rank() == 1) {
		count_what_arrives();
		return;
	}
	for (uint64_t number = 0; number < COUNT; number++) {
		SIM_MUST(fi_tinject(sim_me()->ep, &number, sizeof(number), sim_address_of(1),
				    number));
		sim_poll_for(BRAID_MS);
	}
}

SIM_TEST(datagrams_are_sent_once_to_a_name_rank_or_port, 18)
{
	link_in_use = sim_one_in(2) ? STAGE_UDP : STAGE_RC;
	sim_launcher.has_pmix = true;
	stage_ranks(link_in_use, 2);
	for (int rank = 0; rank < 2; rank++) {
		if (link_in_use == STAGE_RC)
			sim_add_ethernet(stage_host(rank), 0, 0, AF_INET);
		sim_ranks[rank].type = FI_EP_DGRAM;
		sim_ranks[rank].naming =
			sim_current_seed() % 3 == 2 ? SIM_BY_PORT : sim_current_seed() % 3;
		sim_ranks[rank].bootstrap_port = sim_ranks[rank].naming == SIM_BY_PORT ? 7000 : 0;
	}
	sim_run_job(send_through_loss, 60 * BRAID_SECOND);

	uint64_t packets = sim_total(link_in_use == STAGE_UDP ? SIM_UDP_DATAGRAMS : SIM_UD_SENDS);
	CHECK(packets >= COUNT && packets < COUNT + 50);
	CHECK_EQ(sim_total(SIM_RC_CREATED), 0);
}
