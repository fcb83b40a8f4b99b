#include "tests/sim/driver/region.h"

#include <stdlib.h>
#include <string.h>

#include "tests/sim/driver/operation.h"
#include "tests/sim/verbs/control.h"

void sim_region_overwrite(struct sim_region *region, size_t offset, size_t size)
{
	sim_fill_pattern(region->expected + offset, sim_next_position(), size);
	memcpy(region->memory + offset, region->expected + offset, size);
}

struct sim_region *sim_open_region(size_t size, uint64_t rights, uint64_t requested_key)
{
	struct sim_region *region = sim_allocate(sizeof(*region));
	struct sim_rank *me = sim_me();

	*region = (struct sim_region){
		.owner = me, .rights = rights, .size = size, .expected = sim_allocate(size)};
	sim_buffer_create(&region->buffer, size, 1);
	region->memory = region->buffer.segments->iov_base;
	sim_region_overwrite(region, 0, size);

	void *given = region->buffer.given->iov_base;
	sim_verbs_allow_revocation(given);
	SIM_MUST(
		fi_mr_reg(me->domain, given, size, rights, 0, requested_key, 0, &region->mr, NULL));
	region->key = fi_mr_key(region->mr);
	SIM_REQUIRE(me->info->domain_attr->mr_mode & FI_MR_PROV_KEY || region->key == requested_key,
		    "a region did not get the key that was asked for");
	if (me->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		region->base = (uintptr_t)given;
	SIM_TRACE("opens region %ld of %ld bytes", me->regions.count, size);
	sim_queue_push(&me->regions, region);
	return region;
}

void sim_region_check(const struct sim_region *region, size_t offset, size_t size)
{
	if (!memcmp(region->memory + offset, region->expected + offset, size))
		return;
	while (region->memory[offset] == region->expected[offset])
		offset++;
	sim_fail("byte %zu of a region of rank %d is wrong: a late or stray write, or an atomic "
		 "that was lost, repeated or out of order",
		 offset, region->owner->process->rank);
}

void sim_close_region(struct sim_region *region)
{
	struct fid_mr *mr = region->mr;
	struct sim_operation *access;

	if (!mr)
		return;
	SIM_TRACE("closes a region of %ld bytes", region->size);
	sim_self()->counters[SIM_REGIONS_CLOSED_IN_USE] += region->unsettled.count > 0;
	region->mr = NULL;
	SIM_MUST(fi_close(&mr->fid));
	for (size_t i = 0; (access = sim_queue_at(&region->unsettled, i)); i++)
		sim_effect_note_closing(access);
	sim_region_check(region, 0, region->size);
	sim_buffer_take_back(&region->buffer);
	region->is_closed = true;
}

void sim_region_audit(struct sim_region *region)
{
	SIM_REQUIRE(!region->is_closed || sim_buffer_destroy(&region->buffer),
		    "a region of rank %d was written outside its bounds, or after it was closed",
		    region->owner->process->rank);
}

struct sim_region *sim_region_of(int rank, size_t index)
{
	while (sim_ranks[rank].regions.count <= index)
		sim_poll();
	return sim_queue_at(&sim_ranks[rank].regions, index);
}

bool sim_region_is_idle(const struct sim_region *region, size_t offset, size_t size)
{
	const struct sim_operation *access;

	for (size_t i = 0; (access = sim_queue_at(&region->unsettled, i)); i++)
		if (access->request.offset < offset + size &&
		    offset < access->request.offset + access->request.size)
			return false;
	return true;
}
