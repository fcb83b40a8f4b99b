/* On hosts of two sockets, each rank sends its small messages by a NIC beside it, and its GPU's
 * data by those beside that. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/cuda/stand_in/control.h"
#include "tests/sim/scenarios/stage.h"

#define SOCKETS 2
#define CPUS_PER_SOCKET 4
#define MOST_NICS 8
/* One sender on each CPU of the first host, and a receiver on the second. */
#define SENDERS (SOCKETS * CPUS_PER_SOCKET)
#define MESSAGE_COUNT 50
#define MESSAGE_SIZE 1000
#define GPU_SOCKET 1
#define GPU_MESSAGE_SIZE (2 * SIM_MIB)

static int nic_count;
static bool has_planes; /* one for each NIC, instead of one subnet */

/* The sockets take the NICs in turn, so that a choice by index would be wrong. */
static int socket_of_nic(int nic)
{
	return (nic + 1) % SOCKETS;
}

static void open_object(FILE *xml, const char *type, int index, unsigned cpus, unsigned nodes)
{
	fprintf(xml,
		"<object type=\"%s\" os_index=\"%d\" cpuset=\"%#x\" complete_cpuset=\"%#x\" "
		"nodeset=\"%#x\" complete_nodeset=\"%#x\">\n",
		type, index, cpus, cpus, nodes, nodes);
}

static void describe_socket(FILE *xml, int socket)
{
	int first_cpu = socket * CPUS_PER_SOCKET;
	unsigned cpus = ((1U << CPUS_PER_SOCKET) - 1) << first_cpu;

	open_object(xml, "Package", socket, cpus, 1U << socket);
	open_object(xml, "NUMANode", socket, cpus, 1U << socket);
	fputs("</object>\n", xml);
	for (int cpu = first_cpu; cpu < first_cpu + CPUS_PER_SOCKET; cpu++) {
		open_object(xml, "PU", cpu, 1U << cpu, 1U << socket);
		fputs("</object>\n", xml);
	}
	for (int nic = 0; nic < nic_count; nic++)
		if (socket_of_nic(nic) == socket)
			fprintf(xml,
				"<object type=\"PCIDev\" pci_busid=\"0000:%02x:00.0\" "
				"pci_type=\"0207 [0000:0000] [0000:0000] 00\">\n"
				"<object type=\"OSDev\" name=\"sim%d\" osdev_type=\"3\"/>\n</object>\n",
				nic + 1, nic);
	if (socket == GPU_SOCKET)
		fputs("<object type=\"PCIDev\" pci_busid=\"" STAND_IN_BUS_ID "\" "
		      "pci_type=\"0302 [0000:0000] [0000:0000] 00\"/>\n",
		      xml);
	fputs("</object>\n", xml);
}

static void describe_hosts(void)
{
	static FILE *xml;
	char path[32];

	xml = fdopen(memfd_create("topology", MFD_CLOEXEC), "w");
	CHECK(xml);
	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
	      "<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n<topology version=\"2.0\">\n",
	      xml);
	open_object(xml, "Machine", 0, (1U << SENDERS) - 1, (1U << SOCKETS) - 1);
	for (int socket = 0; socket < SOCKETS; socket++)
		describe_socket(xml, socket);
	fputs("</object>\n</topology>\n", xml);
	CHECK(!fflush(xml));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(xml));
	setenv("HWLOC_XMLFILE", path, 1);
	/* Plugins would only bring the real machine's libraries in. */
	setenv("HWLOC_PLUGINS_PATH", "", 1);
}

static int expected_nic(int sender)
{
	int near_count = nic_count / SOCKETS, socket = sender / CPUS_PER_SOCKET;

	return near_count ? (socket + 1) % SOCKETS + SOCKETS * (sender % near_count) : 0;
}

static void exchange(int sender)
{
	for (int i = 0; i < MESSAGE_COUNT; i++) {
		if (sim_my_rank() == sender)
			sim_await(SIM_SEND(.peer = SENDERS, .size = MESSAGE_SIZE,
					   .flags = FI_DELIVERY_COMPLETE));
		else if (sim_my_rank() == SENDERS)
			sim_await(SIM_RECEIVE(.peer = sender, .size = MESSAGE_SIZE));
	}
}

/* Between planes, a peer's address or connection may settle which of the near NICs is taken. */
static uint64_t bytes_sent_as_expected(int sender)
{
	int expected = expected_nic(sender);
	uint64_t bytes = 0;

	for (int nic = 0; nic < nic_count; nic++)
		if (nic == expected ||
		    (has_planes && socket_of_nic(nic) == socket_of_nic(expected)))
			bytes += stage_nic(0, nic)->bytes_sent;
	return bytes;
}

static void take_turns(void)
{
	sim_open();
	if (sim_my_rank() < SENDERS)
		CHECK(!strcmp(sim_me()->info->nic->device_attr->name,
			      stage_device(0, expected_nic(sim_my_rank()))->verbs.name));
	for (int sender = 0; sender < SENDERS; sender++)
		exchange(sender);
	sim_sleep(100 * BRAID_MS);
	for (int sender = 0; sender < SENDERS; sender++) {
		exchange(sender);
		sim_barrier();

		uint64_t bytes = bytes_sent_as_expected(sender);
		exchange(sender);
		bytes = bytes_sent_as_expected(sender) - bytes;
		CHECK(sim_my_rank() != sender || bytes >= MESSAGE_COUNT * MESSAGE_SIZE);
		sim_barrier();
	}
}

static void run_with(int count)
{
	struct sim_host *hosts[] = {sim_add_host(), sim_add_host()};

	nic_count = count;
	has_planes = sim_one_in(2);
	sim_launcher.has_pmix = true;
	describe_hosts();
	for (int i = 0; i < 2 * nic_count; i++)
		sim_add_roce(hosts[i % 2], has_planes ? 1 + i / 2 : 1, 0, AF_INET)
			->limits.max_qp_wr = 32;
	for (int rank = 0; rank <= SENDERS; rank++)
		sim_add_rank(hosts[rank / SENDERS])->process->cpus = 1U << rank % SENDERS;
	sim_run_job(take_turns, 60 * BRAID_SECOND);
}

SIM_TEST(both_sockets_share_one_nic, 1)
{
	run_with(1);
}

SIM_TEST(each_socket_uses_its_own_of_two_nics, 4)
{
	run_with(2);
}

SIM_TEST(ranks_spread_over_the_near_ones_of_four_nics, 4)
{
	run_with(4);
}

SIM_TEST(ranks_spread_over_the_near_ones_of_eight_nics, 4)
{
	run_with(MOST_NICS);
}

static uint64_t bytes_sent_from(int socket)
{
	uint64_t bytes = 0;

	for (int nic = 0; nic < nic_count; nic++)
		bytes += socket_of_nic(nic) == socket ? stage_nic(0, nic)->bytes_sent : 0;
	return bytes;
}

/* The near NICs carry it all while they last, and then the far ones do. */
static void send_from_gpu(void)
{
	sim_open();
	stage_warm_up();
	stage_ping_pong(2, GPU_MESSAGE_SIZE);
	sim_poll_for(50 * BRAID_MS);
	stage_warm_up();
	for (int socket = GPU_SOCKET; socket >= 0; socket--) {
		uint64_t used = bytes_sent_from(socket), other = bytes_sent_from(!socket);
		uint64_t read = sim_self()->counters[SIM_RC_READ_BYTES];

		stage_ping_pong(1, GPU_MESSAGE_SIZE);
		CHECK(bytes_sent_from(socket) - used >= GPU_MESSAGE_SIZE);
		CHECK(bytes_sent_from(!socket) - other < GPU_MESSAGE_SIZE / 100);
		CHECK_EQ(sim_self()->counters[SIM_RC_READ_BYTES] - read, GPU_MESSAGE_SIZE);
		sim_barrier();
		for (int nic = 0; nic < nic_count && !sim_my_rank(); nic++)
			if (socket == GPU_SOCKET && socket_of_nic(nic) == socket)
				sim_verbs_set_port(stage_device(0, nic), false);
		stage_chat_for(BRAID_SECOND, GPU_MESSAGE_SIZE / 8);
	}
}

SIM_TEST(gpu_data_takes_the_nics_beside_the_gpu_until_they_fail, 2)
{
	nic_count = 4;
	describe_hosts();
	stage_rails(STAGE_RC, nic_count, 1000);
	for (int i = 0; i < 2 * nic_count; i++)
		stage_device(i % 2, i / 2)->takes_dmabufs = true;
	sim_ranks[0].process->cpus = sim_ranks[1].process->cpus = 1;
	sim_use_gpu(1000);
	sim_run_job(send_from_gpu, 60 * BRAID_SECOND);
}

#define WAITER_COUNT 62
#define STOP_NS (110 * BRAID_SECOND)

static void wait_on_the_stopped(void)
{
	bool is_newcomer = sim_my_rank() > WAITER_COUNT;

	sim_open();
	if (sim_my_rank() == 0) {
		sim_sleep(BRAID_SECOND);
		sim_stop(sim_self(), STOP_NS);
		sim_sleep(BRAID_SECOND);
		for (int rank = 1; rank < sim_job_size; rank++)
			CHECK(!sim_await(SIM_RECEIVE(.peer = rank, .size = 8)));
		return;
	}
	sim_sleep(is_newcomer ? 80 * BRAID_SECOND : 0);

	const struct sim_operation *send =
		SIM_SEND(.peer = 0, .size = 8, .flags = FI_MATCH_COMPLETE);
	sim_sleep(STOP_NS - sim_now());
	CHECK(!sim_await(send));
}

/* Each waiter checks on it every second, which must not fill the backlog of its socket. */
SIM_TEST(newcomer_reaches_a_stopped_peer_that_many_await, 1)
{
	stage_ranks(STAGE_SHM, WAITER_COUNT + 2);
	stage_set_timeout("16");
	sim_run_job(wait_on_the_stopped, 200 * BRAID_SECOND);
}
