/* Prefers the NICs that hang off the same package as the CPUs this process may run on. */
#include <hwloc.h>
#include <hwloc/openfabrics-verbs.h>
#include <sched.h>
#include <unistd.h>

#include "rail/discovery.h"

static void rank(struct braid_rails *rails, hwloc_topology_t topology, hwloc_cpuset_t ours,
		 hwloc_cpuset_t beside_nic)
{
	if (hwloc_topology_load(topology) ||
	    hwloc_get_cpubind(topology, ours, HWLOC_CPUBIND_THREAD))
		return;
	for (unsigned i = 0; i < rails->count; i++) {
		struct braid_rail *rail = &rails->rails[i];

		if (!hwloc_ibv_get_device_cpuset(topology, rail->nic->context->device,
						 beside_nic) &&
		    !hwloc_bitmap_intersects(ours, beside_nic))
			rail->rank = BRAID_RANK_FAR_RDMA;
	}
}

static bool is_bound(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) ||
	       CPU_COUNT(&cpus) < sysconf(_SC_NPROCESSORS_ONLN);
}

void braid_rank_by_locality(struct braid_rails *rails)
{
	hwloc_topology_t topology;

	/* Loading a topology is slow, so it is done only where it can change the choice. */
	if (rails->nic_count < 2 || !is_bound() || hwloc_topology_init(&topology))
		return;

	hwloc_cpuset_t ours = hwloc_bitmap_alloc(), beside_nic = hwloc_bitmap_alloc();
	hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
	if (ours && beside_nic)
		rank(rails, topology, ours, beside_nic);
	hwloc_bitmap_free(ours);
	hwloc_bitmap_free(beside_nic);
	hwloc_topology_destroy(topology);
}
