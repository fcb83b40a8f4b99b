#include "fabric/nic.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/host.h"
#include "base/log.h"
#include "channel/hub.h"
#include "fabric/unsupported.h"

/* As the verbs provider names its domains for UD. */
#define DATAGRAM_SUFFIX "-dgram"
/* Runtimes call fi_getinfo many times in a row, and each look opens every device. */
#define MEMORY_NS BRAID_SECOND

/* What a look at the devices found. It has no pointers, so that it can be copied. */
struct facts {
	bool is_found;
	char name[BRAID_NAME_SIZE], firmware[64], address[INET6_ADDRSTRLEN];
	char vendor[12], device[12], version[12], network[12];
	struct fi_bus_attr bus;
	size_t mtu, speed, datagram_frame_max;
};

struct nic {
	struct fid_nic fid;
	struct fi_device_attr device;
	struct fi_link_attr link;
	struct facts facts;
};

bool braid_domain_is_for_datagrams(const struct fi_info *info)
{
	const char *name = info->domain_attr ? info->domain_attr->name : NULL;
	const char *dash = name ? strrchr(name, '-') : NULL;

	return dash && !strcmp(dash, DATAGRAM_SUFFIX);
}

bool braid_read_domain_name(const struct fi_info *info, struct braid_settings *settings,
			    char device[BRAID_NAME_SIZE])
{
	const char *name = info->domain_attr ? info->domain_attr->name : NULL;

	if (!name || !strcasecmp(name, braid_provider.name))
		return false;

	size_t length = strlen(name);
	if (braid_domain_is_for_datagrams(info)) {
		settings->links &= BRAID_LINK_UD;
		length -= strlen(DATAGRAM_SUFFIX);
	}
	snprintf(device, BRAID_NAME_SIZE, "%.*s", (int)braid_min(length, BRAID_NAME_SIZE - 1),
		 name);
	return true;
}

static void find_bus(const struct ibv_device *device, struct fi_bus_attr *bus)
{
	char link[IBV_SYSFS_PATH_MAX + sizeof("/device")], path[PATH_MAX], *at;
	unsigned long numbers[4];

	snprintf(link, sizeof(link), "%s/device", device->ibdev_path);
	if (!realpath(link, path))
		return;
	/* The last part of the path is as in 0000:3b:00.1. */
	at = strrchr(path, '/');
	for (unsigned i = 0; i < BRAID_COUNT(numbers); i++) {
		numbers[i] = strtoul(at + 1, &at, 16);
		if (*at != "::."[i])
			return;
	}
	*bus = (struct fi_bus_attr){FI_BUS_PCI, {{numbers[0], numbers[1], numbers[2], numbers[3]}}};
}

static void note_facts(const struct braid_rail *rail, struct facts *facts)
{
	const struct ibv_device_attr *limits = &rail->nic->limits;

	*facts = (struct facts){
		.is_found = true, .mtu = rail->locator.mtu, .speed = rail->bits_per_second};
	braid_append(facts->name, sizeof(facts->name), "%s", rail->nic->name);
	braid_append(facts->firmware, sizeof(facts->firmware), "%.63s", limits->fw_ver);
	braid_append(facts->vendor, sizeof(facts->vendor), "0x%04x", limits->vendor_id);
	braid_append(facts->device, sizeof(facts->device), "0x%04x", limits->vendor_part_id);
	braid_append(facts->version, sizeof(facts->version), "%u", limits->hw_ver);
	braid_append(facts->network, sizeof(facts->network), "%s",
		     rail->locator.kind == BRAID_RAIL_INFINIBAND ? "InfiniBand" : "Ethernet");
	braid_ip_format(&rail->locator.ip, facts->address);
	find_bus(rail->nic->context->device, &facts->bus);
}

static bool look(const struct braid_settings *settings, const char *device, struct facts *facts)
{
	struct braid_rails *rails = malloc(sizeof(*rails));

	if (!rails)
		return false;
	braid_rails_survey(rails, settings, device, NULL);
	facts->is_found = false;
	if (rails->count && rails->rails[0].nic && rails->rails[0].is_up)
		note_facts(&rails->rails[0], facts);
	facts->datagram_frame_max = braid_datagram_frame_max(rails);
	braid_rails_close(rails);
	free(rails);
	return true;
}

static bool recall(const struct braid_settings *settings, const char *device, struct facts *facts)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static uint64_t last_question, looked_at_ns;
	static struct facts last;
	uint64_t question = braid_hash(braid_host_node_hash() + braid_host_local_rank(), settings,
				       sizeof(*settings));
	bool is_known = true;

	question = braid_hash(question, device, device ? strlen(device) : 0);
	pthread_mutex_lock(&mutex);
	if (question != last_question || braid_host_now_ns() - looked_at_ns > MEMORY_NS) {
		is_known = look(settings, device, &last);
		last_question = is_known ? question : 0;
		looked_at_ns = braid_host_now_ns();
	}
	*facts = last;
	pthread_mutex_unlock(&mutex);
	return is_known;
}

static struct fid_nic *make_nic(const struct facts *facts);

static int close_nic(struct fid *fid)
{
	free(container_of(fid, struct nic, fid.fid));
	return 0;
}

static int control(struct fid *fid, int command, void *argument)
{
	if (command != FI_DUP)
		return -FI_ENOSYS;

	struct fid_nic *copy = make_nic(&container_of(fid, struct nic, fid.fid)->facts);
	*(struct fid_nic **)argument = copy;
	return copy ? 0 : -FI_ENOMEM;
}

static int print_nic(const struct fid *fid, char *text, size_t capacity)
{
	const struct facts *facts = &container_of(fid, struct nic, fid.fid)->facts;
	const struct fi_pci_attr *pci = &facts->bus.attr.pci;

	braid_append(
		text, capacity,
		"    nic:\n        name: %s\n        network_type: %s\n        address: %s\n        mtu: %zu\n        speed: %zu\n",
		facts->name, facts->network, facts->address, facts->mtu, facts->speed);
	if (facts->bus.bus_type == FI_BUS_PCI)
		braid_append(text, capacity, "        pci: %04x:%02x:%02x.%x\n", pci->domain_id,
			     pci->bus_id, pci->device_id, pci->function_id);
	return 0;
}

static struct fid_nic *make_nic(const struct facts *facts)
{
	static struct fi_ops ops = {.size = sizeof(ops),
				    .close = close_nic,
				    .bind = BRAID_NO_BIND,
				    .control = control,
				    .tostr = print_nic,
				    BRAID_UNSUPPORTED(fi_ops, ops_open),
				    BRAID_UNSUPPORTED(fi_ops, ops_set)};
	struct nic *nic = malloc(sizeof(*nic));

	if (!nic)
		return NULL;

	struct facts *own = &nic->facts;
	*own = *facts;
	nic->device = (struct fi_device_attr){own->name,   own->device, own->version,
					      own->vendor, NULL,	own->firmware};
	nic->link =
		(struct fi_link_attr){own->address, own->mtu, own->speed, FI_LINK_UP, own->network};
	nic->fid = (struct fid_nic){
		{FI_CLASS_NIC, NULL, &ops}, &nic->device, &own->bus, &nic->link, NULL};
	return &nic->fid;
}

int braid_fill_nic(struct fi_info *answer, struct braid_settings settings,
		   size_t *datagram_frame_max)
{
	char name[BRAID_NAME_SIZE];
	const char *device = braid_read_domain_name(answer, &settings, name) ? name : NULL;
	struct facts facts;

	if (!recall(&settings, device, &facts))
		return -FI_ENOMEM;
	*datagram_frame_max = facts.datagram_frame_max;
	if (facts.is_found)
		return (answer->nic = make_nic(&facts)) ? 0 : -FI_ENOMEM;
	if (device)
		braid_info("the hints name domain %s, which is neither braid nor a usable NIC\n",
			   device);
	return device ? -FI_ENODATA : 0;
}
