/* Measures how far each NIC is from the CPUs that this process may run on, or from a GPU. */
#include <hwloc.h>
#include <hwloc/openfabrics-verbs.h>
#include <sched.h>
#include <unistd.h>

#include "rail/discovery.h"

/* The CPUs beside a NIC. A topology from HWLOC_XMLFILE lists devices; on this host sysfs does. */
static bool find_cpus(hwloc_topology_t topology, const struct braid_nic *nic, hwloc_cpuset_t cpus)
{
	hwloc_obj_t device = hwloc_ibv_get_device_osdev_by_name(topology, nic->name);

	if (device)
		return !hwloc_bitmap_copy(cpus,
					  hwloc_get_non_io_ancestor_obj(topology, device)->cpuset);
	return !hwloc_ibv_get_device_cpuset(topology, nic->context->device, cpus);
}

/* 0 beside all of our CPUs, 1 beside some, and then one more for each level up to a common part. */
static unsigned distance_between(hwloc_topology_t topology, hwloc_const_cpuset_t ours,
				 hwloc_const_cpuset_t beside_nic)
{
	unsigned distance = 2;

	if (hwloc_bitmap_intersects(ours, beside_nic))
		return !hwloc_bitmap_isincluded(ours, beside_nic);
	for (hwloc_obj_t part = hwloc_get_obj_covering_cpuset(topology, ours);
	     part && !hwloc_bitmap_intersects(part->cpuset, beside_nic); part = part->parent)
		distance++;
	return distance;
}

static void measure(struct braid_discovery *discovery, hwloc_topology_t topology,
		    hwloc_cpuset_t ours, hwloc_cpuset_t beside_nic)
{
	cpu_set_t cpus;

	/* hwloc would report no binding at all under a topology that it has read from a file. */
	if (sched_getaffinity(0, sizeof(cpus), &cpus) || hwloc_topology_load(topology))
		return;
	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus))
			hwloc_bitmap_set(ours, cpu);
	for (struct braid_rail *rail = discovery->found; rail < discovery->found + discovery->count;
	     rail++)
		if (find_cpus(topology, rail->nic, beside_nic))
			rail->distance = distance_between(topology, ours, beside_nic);
}

static bool is_bound(void)
{
	cpu_set_t cpus;

	return !sched_getaffinity(0, sizeof(cpus), &cpus) &&
	       CPU_COUNT(&cpus) < sysconf(_SC_NPROCESSORS_ONLN);
}

static bool start_topology(hwloc_topology_t *topology)
{
	/* The first would move the calling thread to each CPU in turn, and the rest start drivers.
	 */
	static const char *const unwanted[] = {"x86", "cuda", "nvml",	  "opencl",
					       "gl",  "rsmi", "levelzero"};

	/*
	 * The MPI's copy of hwloc may be the one that answers, and each major version renumbers
	 * types.
	 */
	if (hwloc_get_api_version() >> 16 != HWLOC_API_VERSION >> 16 ||
	    hwloc_topology_init(topology))
		return false;
	hwloc_topology_set_cache_types_filter(*topology, HWLOC_TYPE_FILTER_KEEP_NONE);
	for (size_t i = 0; i < BRAID_COUNT(unwanted); i++)
		hwloc_topology_set_components(*topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
					      unwanted[i]);
	return true;
}

void braid_measure_distances(struct braid_discovery *discovery)
{
	bool is_described = getenv("HWLOC_XMLFILE");
	hwloc_topology_t topology;

	/* Loading a topology is slow, so it is done only where it can change the choice. */
	if (discovery->rails->nic_count < 2 || !(is_described || is_bound()) ||
	    !start_topology(&topology))
		return;

	hwloc_cpuset_t ours = hwloc_bitmap_alloc(), beside_nic = hwloc_bitmap_alloc();
	if (is_described)
		hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
	if (ours && beside_nic)
		measure(discovery, topology, ours, beside_nic);
	hwloc_bitmap_free(ours);
	hwloc_bitmap_free(beside_nic);
	hwloc_topology_destroy(topology);
}

static uint8_t steps_up_to_common_part(hwloc_obj_t from, hwloc_obj_t to)
{
	for (uint8_t steps = 0; from; from = from->parent, steps++)
		for (hwloc_obj_t part = to; part; part = part->parent)
			if (part == from)
				return steps;
	return UINT8_MAX;
}

unsigned braid_measure_pci_distances(struct braid_rails *rails, const char *bus_id,
				     uint8_t distances[BRAID_NIC_MAX])
{
	hwloc_topology_t topology;

	pthread_mutex_lock(&rails->mutex);

	unsigned count = rails->nic_count;
	pthread_mutex_unlock(&rails->mutex);
	memset(distances, UINT8_MAX, BRAID_NIC_MAX);
	if (!start_topology(&topology))
		return count;
	hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
	if (!hwloc_topology_load(topology))
		for (unsigned i = 0; i < count; i++)
			distances[i] = steps_up_to_common_part(
				hwloc_get_pcidev_by_busidstring(topology, bus_id),
				hwloc_ibv_get_device_osdev_by_name(topology, rails->nics[i].name));
	hwloc_topology_destroy(topology);
	return count;
}

unsigned braid_nearest_nics(const uint8_t distances[BRAID_NIC_MAX], unsigned nics)
{
	unsigned nearest = 0, least = UINT8_MAX;

	for (; nics; nics &= nics - 1) {
		unsigned distance = distances[__builtin_ctz(nics)];

		if (distance < least)
			nearest = 0;
		if (distance <= least) {
			least = distance;
			nearest |= nics & -nics;
		}
	}
	return nearest;
}
