/* Each GPU, its nearest NICs, and the way that its data will go. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "memory/region.h"
#include "tools/info/info.h"

#define PIPELINED "pipelined through the host, since "

struct way {
	const char *name; /* for scripts */
	char *sentence;
};

/* A driver that has the call fails it for the descriptor, and any other for the call itself. */
static bool takes_dmabufs(const struct braid_nic *nic)
{
	return !ibv_reg_dmabuf_mr(nic->protection, 0, getpagesize(), 0, -1, 0) &&
	       !braid_means_no_dmabuf(errno);
}

static unsigned working_nics(const struct braid_rails *rails)
{
	unsigned nics = 0;

	for (const struct braid_rail *rail = rails->rails; rail < rails->rails + rails->count;
	     rail++)
		nics |= rail->nic && rail->is_up ? 1U << rail->nic->index : 0;
	return nics;
}

static unsigned dmabuf_nics(const struct braid_rails *rails, const struct braid_gpu_facts *gpu)
{
	unsigned nics = 0;

	for (unsigned left = gpu->has_dmabuf ? working_nics(rails) : 0; left; left &= left - 1)
		nics |= takes_dmabufs(&rails->nics[__builtin_ctz(left)]) ? left & -left : 0;
	return nics;
}

/* Soft-RoCE copies with the processor, whatever modules there are. */
static unsigned peer_memory_nics(const struct braid_rails *rails, const struct braid_gpu_facts *gpu)
{
	unsigned nics = 0;

	for (unsigned left = gpu->has_peer_memory ? working_nics(rails) : 0; left; left &= left - 1)
		nics |= braid_nic_is_soft_roce(&rails->nics[__builtin_ctz(left)]) ? 0
										  : left & -left;
	return nics;
}

static char *names_of(const struct braid_rails *rails, unsigned nics)
{
	char names[BRAID_NIC_MAX * BRAID_NAME_SIZE] = "";

	for (; nics; nics &= nics - 1)
		braid_append(names, sizeof(names), "%s%s", *names ? ", " : "",
			     rails->nics[__builtin_ctz(nics)].name);
	return command_format("%s", names);
}

static struct way way_between_hosts(const struct braid_settings *settings,
				    const struct braid_rails *rails,
				    const struct braid_gpu_facts *gpu, const uint8_t *distances)
{
	unsigned by_dmabuf = dmabuf_nics(rails, gpu);
	unsigned used = braid_nearest_nics(distances, by_dmabuf | peer_memory_nics(rails, gpu));

	if (!working_nics(rails))
		return (struct way){"pipeline",
				    command_format(PIPELINED "no RDMA port is usable.")};
	if (!(settings->links & BRAID_LINK_RC && settings->rc_max))
		return (struct way){"pipeline",
				    command_format(PIPELINED "the settings allow no RC.")};
	if (!used)
		return (struct way){
			"pipeline",
			command_format(PIPELINED "%s dmabufs, and no NIC can use peer memory.",
				       gpu->has_dmabuf ? "no NIC takes"
						       : "this GPU's driver exports no")};

	char *names = names_of(rails, used);
	struct way way = {used & by_dmabuf ? "dmabuf" : "peer_memory",
			  command_format("read and written by %s, through %s.", names,
					 used & by_dmabuf ? "dmabufs" : "peer memory")};
	free(names);
	return way;
}

static struct way way_within_host(const struct braid_settings *settings)
{
	if (settings->links & BRAID_LINK_SHM)
		return (struct way){"ipc", command_format("from GPU to GPU, by IPC handles.")};
	return (struct way){
		"network",
		command_format("as between hosts, since FI_BRAID_LINKS leaves out shm.")};
}

static void print_way(const struct braid_settings *settings, const char *key, const char *title,
		      struct way way)
{
	if (!settings->takes_gpu_memory) {
		free(way.sentence);
		way = (struct way){"runtime", command_format("copied through the host by the "
							     "runtime, since FI_BRAID_GPU is 0.")};
	}
	if (prints_json) {
		json_open(key, '{');
		json_text("way", way.name);
		json_text("finding", way.sentence);
		json_close('}');
	} else {
		text_line(stdout, "    %-15s %s", title, way.sentence);
	}
	free(way.sentence);
}

static void print_gpu(const struct braid_settings *settings, struct braid_rails *rails, int number,
		      const struct braid_gpu_facts *gpu)
{
	uint8_t distances[BRAID_NIC_MAX] = {0};

	if (working_nics(rails))
		braid_measure_pci_distances(rails, gpu->bus_id, distances);

	unsigned nearest = braid_nearest_nics(distances, working_nics(rails));
	if (prints_json) {
		json_open(NULL, '{');
		json_count("number", number);
		json_text("name", gpu->name);
		json_text("pci", gpu->bus_id);
		json_open("nearest_nics", '[');
		for (; nearest; nearest &= nearest - 1)
			json_text(NULL, rails->nics[__builtin_ctz(nearest)].name);
		json_close(']');
	} else {
		char *names = names_of(rails, nearest);

		text_line(stdout, "  %d: %s, at %s", number, gpu->name, gpu->bus_id);
		text_line(stdout, "    %-15s %s", "Nearest NICs:", nearest ? names : "none");
		free(names);
	}
	print_way(settings, "within_host", "Within a host:", way_within_host(settings));
	print_way(settings, "between_hosts",
		  "Between hosts:", way_between_hosts(settings, rails, gpu, distances));
	if (prints_json)
		json_close('}');
}

/* Starting the driver makes no context, and so takes no memory on a GPU. */
void print_gpus(const struct braid_settings *settings, struct braid_rails *rails)
{
	const struct braid_vendor *vendor = braid_find_vendor(true);
	struct braid_gpu_facts gpu;

	if (prints_json)
		json_open("gpus", '[');
	else if (vendor)
		puts("\nGPUs");
	else if (settings->takes_gpu_memory)
		puts("\nGPUs\n  None, since libcuda.so.1 is missing or finds none.");
	for (int number = 0; vendor && vendor->describe(number, &gpu); number++)
		print_gpu(settings, rails, number, &gpu);
	if (prints_json)
		json_close(']');
}
