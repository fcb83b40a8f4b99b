#include "tests/sim/scale/pair.h"

#include <rdma/fi_tagged.h>
#include <string.h>

#include "tests/cuda/stand_in/control.h"

#define CONNECTING_ROUNDS 40

static struct sim_queue buffers;
static unsigned meetings[2];

struct sim_host *pair_host(int rank)
{
	return crowd[rank].process->host;
}

struct sim_device *pair_device(int rank)
{
	return sim_queue_at(&pair_host(rank)->devices, 0);
}

void pair_gather(unsigned gigabits)
{
	crowd_gather(2, 1, "ud,rc");
	for (int rank = 0; rank < 2; rank++) {
		sim_set_gigabits(pair_device(rank)->nic, gigabits);
		pair_host(rank)->has_steady_memory = true;
		pair_host(rank)->needs_fork_protection = false;
		crowd[rank].addresses[!rank] = FI_ADDR_NOTAVAIL;
	}
}

char *pair_buffer(size_t size)
{
	char *buffer = memset(sim_allocate(size), 'a' + sim_my_rank(), size);

	sim_queue_push(&buffers, buffer);
	return buffer;
}

static fi_addr_t other(void)
{
	fi_addr_t *address = &sim_me()->addresses[!sim_my_rank()];

	return *address = *address == FI_ADDR_NOTAVAIL ? crowd_insert(!sim_my_rank()) : *address;
}

void pair_send(const char *buffer, size_t size, void *descriptor)
{
	SIM_MUST(fi_tsenddata(sim_me()->ep, buffer, size, descriptor, sim_my_rank(), other(), 0,
			      NULL));
	sim_me()->pending++;
}

void pair_receive(char *buffer, size_t size, void *descriptor)
{
	char *bytes = stand_in_look_behind(buffer).bytes ?: buffer;

	bytes[0] = bytes[size - 1] = 0;
	SIM_MUST(fi_trecv(sim_me()->ep, buffer, size, descriptor, other(), 0, 0, bytes));
	sim_me()->pending++;
}

static bool read_one(void)
{
	struct fi_cq_tagged_entry entry;
	ssize_t result = fi_cq_read(sim_me()->cq, &entry, 1);

	if (result == -FI_EAGAIN)
		return false;
	sim_must("fi_cq_read", result);
	if (entry.flags & FI_RECV) {
		const char *bytes = entry.op_context;

		CHECK(bytes[0] == 'a' + !sim_my_rank() && bytes[entry.len - 1] == bytes[0]);
	}
	sim_me()->pending--;
	sim_stir(sim_self());
	return true;
}

void pair_test(void)
{
	while (read_one())
		continue;
}

static void poll_once(void)
{
	if (!read_one())
		sim_poll_gap();
}

void pair_await(size_t pending_max)
{
	while (sim_me()->pending > pending_max)
		poll_once();
}

void pair_poll_for(uint64_t duration_ns)
{
	for (uint64_t until_ns = sim_now() + duration_ns; sim_now() < until_ns;)
		poll_once();
}

void pair_meet(void)
{
	meetings[sim_my_rank()]++;
	sim_stir(crowd[!sim_my_rank()].process);
	while (meetings[!sim_my_rank()] < meetings[sim_my_rank()])
		poll_once();
}

void pair_connect(size_t size)
{
	char *out = pair_buffer(size), *in = pair_buffer(size);

	for (int round = 0; round < CONNECTING_ROUNDS; round++) {
		pair_receive(in, size, NULL);
		pair_send(out, size, NULL);
		pair_await(0);
		pair_poll_for(5 * sim_costs.command_ns);
	}
	pair_meet();
}
