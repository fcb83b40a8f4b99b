/* Frames and addresses that are not meant for this endpoint. */
#include <string.h>

#include "tests/sim/scenarios/stage.h"

static const char *stage_datagram_link(void)
{
	bool is_udp = sim_one_in(2);

	stage_ranks(is_udp ? STAGE_UDP : STAGE_UD, 2);
	stage_set_timeout("2");
	stage_host(1)->reuses_ports = true;
	if (!is_udp)
		stage_device(1, 0)->reuses_qp_numbers = true;
	return is_udp ? "udp" : "ud";
}

static void check_send_fails(void)
{
	const struct sim_operation *send =
		SIM_SEND(.peer = 1, .size = 8, .flags = FI_TRANSMIT_COMPLETE,
			 .tolerated_error = FI_EHOSTUNREACH);

	CHECK_EQ(sim_await(send), FI_EHOSTUNREACH);
}

static void check_nothing_arrives(void)
{
	const struct sim_operation *receive = SIM_RECEIVE(.peer = SIM_ANY_RANK, .size = 8);

	sim_barrier();
	CHECK(!receive->completed_at);
}

/* The new endpoint has the port of the old one, and only its id tells them apart. */
static void send_to_former_endpoint(void)
{
	sim_open();
	sim_address_of(1);
	sim_barrier();
	if (sim_my_rank() == 1) {
		sim_close();
		sim_open();
		check_nothing_arrives();
	} else {
		sim_poll_for(100 * BRAID_MS);
		check_send_fails();
		sim_barrier();
	}
}

SIM_TEST(frame_with_wrong_id_is_dropped_and_counted, 6)
{
	const char *link = stage_datagram_link();

	sim_run_job(send_to_former_endpoint, 60 * BRAID_SECOND);
	CHECK(sim_statistic(sim_ranks[1].process, link, "dropped"));
}

static bool keep_a_copy(struct sim_packet *packet)
{
	if (packet->carrier != SIM_RC && !sim_ranks[0].barriers_entered)
		sim_network_hold(packet);
	return false;
}

/* Rank 1 comes back on the same port, and then every packet of its first life comes again. */
static void meet_twice(void)
{
	sim_open();
	stage_ping_pong(3, 8);
	sim_barrier();
	if (sim_my_rank() == 1) {
		sim_close();
		sim_open();
	} else {
		SIM_MUST(fi_av_remove(sim_me()->av, &sim_me()->addresses[1], 1, 0));
		sim_me()->addresses[1] = FI_ADDR_NOTAVAIL;
	}
	/* Long enough, or not, for the first channel to be destroyed. */
	sim_poll_for(SIM_PICK(BRAID_MS, BRAID_SECOND));
	sim_barrier();
	sim_network_pause(stage_nic(sim_my_rank(), 0), false);
	stage_ping_pong(3, 100);
	check_nothing_arrives();
}

SIM_TEST(restarted_peer_is_a_new_one_and_replays_are_dropped, 12)
{
	const char *link = stage_datagram_link();

	sim_faults.drops = keep_a_copy;
	sim_run_job(meet_twice, 60 * BRAID_SECOND);
	CHECK(sim_statistic(sim_ranks[1].process, link, "dropped") >= 3);
}

static uint64_t packets_sent(const struct sim_process *process)
{
	return process->counters[SIM_UD_SENDS] + process->counters[SIM_UDP_DATAGRAMS];
}

static void ignore_a_stranger(void)
{
	const struct sim_process *self = sim_self();

	sim_open();
	if (sim_my_rank() == 1) {
		long allocations = self->allocation_count;

		sim_barrier();
		sim_poll_for(100 * BRAID_MS);
		CHECK_EQ(self->allocation_count, allocations);
		CHECK_EQ(packets_sent(self), 0);
	} else {
		check_send_fails();
		sim_barrier();
	}
}

SIM_TEST(stranger_gets_no_answer_and_costs_no_memory, 4)
{
	const char *link = stage_datagram_link();

	sim_ranks[sim_below(2)].auth_key = "another job";
	sim_run_job(ignore_a_stranger, 60 * BRAID_SECOND);
	CHECK_EQ(sim_statistic(sim_ranks[1].process, link, "dropped"),
		 packets_sent(sim_ranks[0].process));
}

/* The ids in the first packet of each of the two ranks, as docs/wire.md places them. */
static struct {
	uint64_t to, from;
} first_ids[2];

static bool note_ids(struct sim_packet *packet)
{
	if (!first_ids[1].from) {
		unsigned at = first_ids[0].from != 0;

		memcpy(&first_ids[at], sim_packet_payload(packet) + 8, sizeof(*first_ids));
		if (first_ids[1].from == first_ids[0].from)
			first_ids[1].from = 0;
	}
	return false;
}

static void greet_each_other(void)
{
	sim_open();
	stage_ping_pong(1, 8);
}

/* Whoever is sent a packet knows its own id, and so learns the mask that was put on it. */
SIM_TEST(mask_of_one_id_is_no_use_for_another, 2)
{
	stage_datagram_link();
	sim_ranks[0].auth_key = sim_ranks[1].auth_key = "sesame";
	memset(first_ids, 0, sizeof(first_ids));
	sim_faults.drops = note_ids;
	sim_run_job(greet_each_other, 60 * BRAID_SECOND);
	CHECK(first_ids[1].from);
	CHECK((first_ids[0].to ^ first_ids[1].from) != (first_ids[1].to ^ first_ids[0].from));
}

static void insert_other_version(void)
{
	char name[SIM_NAME_SIZE];
	fi_addr_t address = 0;

	sim_open();
	memcpy(name, sim_me()->name, sizeof(name));
	name[0]++;
	CHECK(fi_av_insert(sim_me()->av, name, 1, &address, 0, NULL) < 1);
	CHECK_EQ(address, FI_ADDR_NOTAVAIL);
	CHECK_EQ(sim_count_notices(sim_self(), "version"), 1);
}

SIM_TEST(address_of_another_version_is_refused, 1)
{
	stage_ranks(STAGE_UDP, 1);
	sim_run_job(insert_other_version, BRAID_SECOND);
}

static bool raise_version(struct sim_packet *packet)
{
	++*sim_packet_payload(packet);
	return false;
}

static void send_in_another_version(void)
{
	sim_open();
	if (sim_my_rank() == 1) {
		check_nothing_arrives();
	} else {
		check_send_fails();
		sim_barrier();
	}
}

SIM_TEST(frames_of_another_version_are_dropped_and_explained, 4)
{
	const char *link = stage_datagram_link();

	sim_faults.drops = raise_version;
	sim_run_job(send_in_another_version, 60 * BRAID_SECOND);
	CHECK(sim_statistic(sim_ranks[1].process, link, "dropped"));
	CHECK_EQ(sim_count_notices(sim_ranks[1].process, "version"), 1);
}

static uint32_t frozen_ack;
static bool are_acks_frozen, has_taken_back;
static uint8_t lent_bytes[40 * SIM_KIB];

/* Rank 1 acknowledges no data, and yet says that it has received all of it. */
static bool freeze_acks(struct sim_packet *packet)
{
	const size_t ack_offset = 28;
	uint8_t *bytes = sim_packet_payload(packet);

	if (packet->sender->rank == 0 && has_taken_back)
		CHECK(!memmem(bytes, packet->size, "PRIVATE", strlen("PRIVATE")));
	else if (packet->sender->rank == 0)
		are_acks_frozen |= packet->size > 1000;
	else if (are_acks_frozen)
		memcpy(bytes + ack_offset, &frozen_ack, sizeof(frozen_ack));
	else
		memcpy(&frozen_ack, bytes + ack_offset, sizeof(frozen_ack));
	return false;
}

static void reuse_a_lent_buffer(void)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t peer;

	sim_open();
	/* The window must grow to hold the whole message. */
	stage_ping_pong(4, SIM_MIB);
	sim_poll_for(20 * BRAID_MS);
	sim_barrier();
	sim_faults.drops = freeze_acks;
	peer = sim_address_of(1 - sim_my_rank());
	SIM_MUST(sim_my_rank()
			 ? fi_recv(sim_me()->ep, lent_bytes, sizeof(lent_bytes), NULL, peer, NULL)
			 : fi_send(sim_me()->ep, lent_bytes, sizeof(lent_bytes), NULL, peer, NULL));
	while (fi_cq_read(sim_me()->cq, &entry, 1) != 1)
		sim_sleep(BRAID_US);
	for (size_t at = 0; at < sizeof(lent_bytes) && !sim_my_rank(); at += sizeof("PRIVATE"))
		memcpy(lent_bytes + at, "PRIVATE", sizeof("PRIVATE"));
	has_taken_back |= !sim_my_rank();
	sim_sleep(BRAID_SECOND);
	sim_faults.drops = NULL;
}

SIM_TEST(resend_reads_no_buffer_that_was_given_back, 1)
{
	stage_ranks(STAGE_UDP, 2);
	sim_run_job(reuse_a_lent_buffer, 3 * BRAID_SECOND);
	CHECK(sim_statistic(sim_ranks[0].process, "udp", "resends"));
}

static void exchange_whatever_comes(void)
{
	sim_open();
	for (int i = 0; i < 100; i++) {
		struct sim_request request = {.peer = 1 - sim_my_rank(),
					      .size = SIM_PICK(0, 8, 8, 3000, 40 * SIM_KIB),
					      .tolerated_error = FI_EHOSTUNREACH};

		sim_start_send(request);
		request.ignore = UINT64_MAX;
		sim_start_receive(request);
		sim_poll_for(sim_below(20 * BRAID_US));
	}
	sim_poll_for(100 * BRAID_MS);
}

SIM_TEST(garbled_packets_corrupt_no_memory, 100)
{
	stage_ranks(STAGE_UDP, 2);
	stage_set_timeout("1");
	sim_ranks[0].tolerates_orphan_errors = sim_ranks[1].tolerates_orphan_errors = true;
	sim_faults = (struct sim_faults){.loss = 20, .garbling = SIM_PICK(10, 50, 300)};
	sim_run_job(exchange_whatever_comes, 60 * BRAID_SECOND);
}
