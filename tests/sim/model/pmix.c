/*
 * pmix/client.h over a store in memory. As with real PMIx, a process remembers that a record was
 * missing, and goes on missing it until it asks for a refresh.
 */
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "pmix/client.h"
#include "tests/sim/core/process.h"
#include "tests/sim/model/launcher.h"
#include "tests/sim/model/refusals.h"

#define JOB_HASH 0x51b0b51d

/* A published record or, where `missed_by` is set, one process's memory of its absence. */
struct record {
	uint32_t rank, index;
	const struct sim_process *missed_by;
	uint64_t visible_ns;
	size_t size;
	char bytes[];
};

struct braid_pmix_fetch {
	struct sim_process *process;
	uint64_t done_ns;
	const struct record *found;
};

struct sim_launcher sim_launcher;

static struct sim_queue records;

static const struct record *find(uint32_t rank, uint32_t index, const struct sim_process *missed_by)
{
	const struct record *record;

	for (size_t i = 0; (record = sim_queue_at(&records, i)); i++)
		if (record->rank == rank && record->index == index &&
		    record->missed_by == missed_by)
			return record;
	return NULL;
}

static struct record *add(uint32_t rank, uint32_t index, size_t size)
{
	struct record *record = sim_allocate(sizeof(*record) + size);

	*record = (struct record){.rank = rank, .index = index, .size = size};
	sim_queue_push(&records, record);
	return record;
}

bool braid_pmix_join(struct braid_job *job)
{
	if (sim_launcher.has_pmix)
		*job = (struct braid_job){JOB_HASH, sim_self()->rank, sim_process_count()};
	return sim_launcher.has_pmix;
}

bool braid_pmix_identify(struct braid_job *job)
{
	return braid_pmix_join(job);
}

bool braid_pmix_is_in_use(void)
{
	return sim_launcher.has_pmix;
}

bool braid_pmix_has_joined(void)
{
	return sim_launcher.has_pmix;
}

uint32_t braid_pmix_job_size(void)
{
	return sim_launcher.has_pmix ? sim_process_count() : 0;
}

void braid_pmix_retire(uint32_t index)
{
	SIM_REQUIRE(find(sim_self()->rank, index, NULL), "retired record %u, which was never put",
		    index);
}

void braid_pmix_leave(void)
{
}

uint32_t braid_pmix_next_index(void)
{
	return sim_self()->endpoints_enabled++;
}

void braid_pmix_put(uint32_t index, const void *record, size_t size)
{
	SIM_REQUIRE(sim_launcher.has_pmix, "put a record without a PMIx launcher");
	SIM_REQUIRE(!find(sim_self()->rank, index, NULL), "put record %u twice", index);

	struct record *stored = add(sim_self()->rank, index, size);
	memcpy(stored->bytes, record, size);
	stored->visible_ns = sim_now() + sim_below(sim_launcher.longest_publication_ns);
}

void braid_pmix_commit(void)
{
}

struct braid_pmix_fetch *braid_pmix_start_fetch(uint32_t rank, uint32_t index, bool refresh)
{
	if (SIM_REFUSES())
		return NULL;

	struct braid_pmix_fetch *fetch = sim_allocate(sizeof(*fetch));
	struct sim_process *self = sim_self();
	const struct record *record = find(rank, index, NULL);
	bool missed_before = find(rank, index, self);

	SIM_REQUIRE(sim_launcher.has_pmix, "fetched a record without a PMIx launcher");
	SIM_REQUIRE(rank < sim_process_count(), "fetched from rank %u, outside the job", rank);
	fetch->process = self;
	fetch->done_ns = sim_now() + sim_spread(0, sim_launcher.longest_fetch_ns);
	if (record && record->visible_ns <= fetch->done_ns && (refresh || !missed_before))
		fetch->found = record;
	else if (!missed_before)
		add(rank, index, 0)->missed_by = self;
	SIM_TRACE("fetches the record of rank %ld: found %ld", rank, fetch->found != NULL);
	self->held[SIM_PMIX_FETCH]++;
	self->counters[SIM_PMIX_FETCHES]++;
	self->counters[SIM_PMIX_MISSES] += !fetch->found;
	return fetch;
}

ssize_t braid_pmix_fetch_result(struct braid_pmix_fetch *fetch, void *record, size_t capacity)
{
	if (sim_now() < fetch->done_ns)
		return -FI_EAGAIN;
	if (!fetch->found)
		return -FI_ENODATA;
	SIM_REQUIRE(fetch->found->size <= capacity, "no room for a record that braid itself put");
	memcpy(record, fetch->found->bytes, fetch->found->size);
	return fetch->found->size;
}

void braid_pmix_end_fetch(struct braid_pmix_fetch *fetch)
{
	fetch->process->held[SIM_PMIX_FETCH]--;
	free(fetch);
}
