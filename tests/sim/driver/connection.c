/* Connects rank 0 to rank 1, which listens at its `bootstrap_port`. */
#include <arpa/inet.h>
#include <malloc.h>
#include <rdma/fi_cm.h>
#include <string.h>

#include "tests/sim/driver/job.h"

static int await_event(uint32_t type, struct fi_eq_cm_entry *entry)
{
	struct fi_eq_err_entry failure = {0};
	uint32_t found;
	ssize_t size = fi_eq_sread(sim_me()->eq, &found, entry, sizeof(*entry), -1, 0);

	if (size == -FI_EAVAIL) {
		SIM_MUST(fi_eq_readerr(sim_me()->eq, &failure, 0));
		return failure.err;
	}
	SIM_REQUIRE(size > 0 && found == type, "awaited event %u, and got %u (%zd)", type, found,
		    size);
	return 0;
}

int sim_await_event(uint32_t type)
{
	return await_event(type, &(struct fi_eq_cm_entry){0});
}

void sim_listen(void)
{
	struct sim_rank *me = sim_me();

	SIM_MUST(fi_passive_ep(me->fabric, me->info, &me->listener, NULL));
	SIM_MUST(fi_pep_bind(me->listener, &me->eq->fid, 0));
	SIM_MUST(fi_listen(me->listener));
	me->name_size = sizeof(me->name);
	SIM_MUST(fi_getname(&me->listener->fid, me->name, &me->name_size));
}

int sim_connect(void)
{
	while (!sim_ranks[1].name_size)
		sim_sleep(BRAID_MS);
	sim_open_endpoint(sim_me()->info);
	SIM_MUST(fi_connect(sim_me()->ep, sim_ranks[1].name, NULL, 0));
	return sim_await_event(FI_CONNECTED);
}

struct fi_info *sim_await_request(void)
{
	struct fi_eq_cm_entry entry;

	SIM_MUST(-await_event(FI_CONNREQ, &entry));
	return entry.info;
}

/* The provider has added one block to libfabric's copy, and libfabric frees it unseen. */
void sim_free_request(struct fi_info *request)
{
	sim_self()->heap_bytes -= (long)(malloc_usable_size(request->dest_addr) + sizeof(size_t));
	fi_freeinfo(request);
}

int sim_accept(void)
{
	struct fi_info *request = sim_await_request();

	sim_open_endpoint(request);
	sim_free_request(request);
	SIM_MUST(fi_accept(sim_me()->ep, NULL, 0));
	return sim_await_event(FI_CONNECTED);
}
