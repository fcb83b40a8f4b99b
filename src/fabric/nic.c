#include "fabric/nic.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "fabric/objects.h"
#include "fabric/unsupported.h"

/* As the verbs provider names its domains for UD. */
#define DATAGRAM_SUFFIX "-dgram"

/* A survey in libfabric's words. It has no pointers, so that it can be copied. */
struct facts {
	char name[BRAID_NAME_SIZE], firmware[64], address[INET6_ADDRSTRLEN];
	char vendor[12], device[12], version[12], network[12];
	struct fi_bus_attr bus;
	size_t mtu, speed;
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

	if (!name || !strcasecmp(name, BRAID_PROVIDER_NAME))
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

static void note_facts(const struct braid_survey *survey, struct facts *facts)
{
	const unsigned *pci = survey->pci;

	*facts = (struct facts){.mtu = survey->mtu, .speed = survey->bits_per_second};
	braid_append(facts->name, sizeof(facts->name), "%s", survey->name);
	braid_append(facts->firmware, sizeof(facts->firmware), "%s", survey->firmware);
	braid_append(facts->vendor, sizeof(facts->vendor), "0x%04x", survey->vendor);
	braid_append(facts->device, sizeof(facts->device), "0x%04x", survey->part);
	braid_append(facts->version, sizeof(facts->version), "%u", survey->version);
	braid_append(facts->network, sizeof(facts->network), "%s",
		     survey->is_infiniband ? "InfiniBand" : "Ethernet");
	braid_ip_format(&survey->ip, facts->address);
	if (survey->is_on_pci)
		facts->bus = (struct fi_bus_attr){FI_BUS_PCI, {{pci[0], pci[1], pci[2], pci[3]}}};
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
		   size_t *datagram_size_max)
{
	char name[BRAID_NAME_SIZE];
	const char *device = braid_read_domain_name(answer, &settings, name) ? name : NULL;
	struct braid_survey survey;
	struct facts facts;

	if (braid_survey(&settings, device, &survey))
		return -FI_ENOMEM;
	*datagram_size_max = survey.datagram_size_max;
	if (survey.has_nic) {
		note_facts(&survey, &facts);
		return (answer->nic = make_nic(&facts)) ? 0 : -FI_ENOMEM;
	}
	if (device)
		braid_info("the hints name domain %s, which is neither braid nor a usable NIC\n",
			   device);
	return device ? -FI_ENODATA : 0;
}
