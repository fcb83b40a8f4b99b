/* Every port and interface, with the verdict of the provider's own discovery. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/info/info.h"

struct entry {
	struct braid_rail rail;
	bool is_rdma;
	const char *reason; /* NULL if it is chosen */
};

static const char *const kinds[] = {"UDP", "InfiniBand", "RoCE v1", "RoCE v2",
				    "RoCE v2 without UD"};
static struct braid_rails rails;
static struct entry *entries;
static size_t entry_count;

static void add_entry(const struct braid_rail *rail, bool is_rdma, const char *reason)
{
	if (!(entries = reallocarray(entries, entry_count + 1, sizeof(*entries))))
		errx(EXIT_FAILURE, "out of memory");
	entries[entry_count++] = (struct entry){*rail, is_rdma, reason};
}

static void add_if_unseen(const char *name, bool is_rdma, const char *reason)
{
	struct braid_rail rail = {0};

	for (const struct entry *at = entries; at < entries + entry_count; at++)
		if (at->is_rdma == is_rdma && strcspn(at->rail.name, ":") == strlen(name) &&
		    !strncmp(at->rail.name, name, strlen(name)))
			return;
	braid_append(rail.name, sizeof(rail.name), "%s", name);
	add_entry(&rail, is_rdma, reason);
}

/* What the kernel has, and discovery never met. */
static void add_unseen(const struct braid_settings *settings)
{
	const char *by_links = "FI_BRAID_LINKS leaves its link out";
	struct if_nameindex *interfaces = if_nameindex();
	DIR *devices = opendir("/sys/class/infiniband");

	for (const struct dirent *at; devices && (at = readdir(devices));)
		if (*at->d_name != '.')
			add_if_unseen(
				at->d_name, true,
				settings->links & BRAID_LINK_UD
					? "libibverbs does not list it: install its driver (ibverbs-providers), and check /dev/infiniband"
					: by_links);
	for (const struct if_nameindex *at = interfaces; at && at->if_name; at++)
		add_if_unseen(at->if_name, false,
			      settings->links & BRAID_LINK_UDP ? "it has no usable IP address"
							       : by_links);
	if (devices)
		closedir(devices);
	if (interfaces)
		if_freenameindex(interfaces);
}

struct braid_rails *survey_rails(const struct braid_settings *settings)
{
	braid_rails_survey(&rails, settings, NULL, add_entry);
	braid_rails_warn_of_unmatched(&rails);
	for (const struct braid_rail *rail = rails.rails; rail < rails.rails + rails.count; rail++)
		add_entry(rail, rail->nic, rail->problem);
	add_unseen(settings);
	return &rails;
}

struct attribute {
	char text[256];
};

/* Empty if sysfs does not say. */
static struct attribute read_attribute(const struct entry *entry, const char *name)
{
	char *path = command_format("/sys/class/%s/%.*s/%s", entry->is_rdma ? "infiniband" : "net",
				    (int)strcspn(entry->rail.name, ":"), entry->rail.name, name);
	struct attribute attribute = {""};
	FILE *file = fopen(path, "re");

	if (file && fgets(attribute.text, sizeof(attribute.text), file))
		attribute.text[strcspn(attribute.text, "\n")] = '\0';
	if (file)
		fclose(file);
	free(path);
	return attribute;
}

static double number_in(struct attribute attribute)
{
	return *attribute.text ? atof(attribute.text) : -1;
}

/* Negative numbers and empty texts are unknown. */
struct facts {
	char address[INET6_ADDRSTRLEN];
	const char *kind;
	double mtu, gigabits, numa_node;
	struct attribute cpus;
};

static struct facts facts_of(const struct entry *entry)
{
	static const struct braid_ip nowhere;
	const struct braid_rail *rail = &entry->rail;
	struct facts facts = {
		.kind = entry->is_rdma && !rail->locator.kind ? "RDMA" : kinds[rail->locator.kind],
		.mtu = rail->locator.mtu ? rail->locator.mtu : -1,
		.gigabits = rail->bits_per_second ? (double)rail->bits_per_second / 1e9 : -1,
		.numa_node = number_in(read_attribute(entry, "device/numa_node")),
		.cpus = read_attribute(entry, "device/local_cpulist")};

	if (memcmp(&rail->locator.ip, &nowhere, sizeof(nowhere)) != 0)
		braid_ip_format(&rail->locator.ip, facts.address);
	if (!entry->is_rdma) {
		facts.mtu = number_in(read_attribute(entry, "mtu"));
		facts.gigabits = number_in(read_attribute(entry, "speed")) / 1000;
	}
	return facts;
}

static void print_as_json(const struct entry *entry)
{
	const struct braid_rail *rail = &entry->rail;
	struct facts facts = facts_of(entry);

	json_open(NULL, '{');
	json_text("name", rail->name);
	json_text("kind", facts.kind);
	json_truth("is_chosen", !entry->reason);
	json_text("reason", entry->reason);
	json_truth("is_tried_last", rail->locator.is_doubtful);
	json_number("traffic_class", entry->reason ? -1 : rail->traffic_class);
	json_number("port", rail->port_number ? rail->port_number : -1);
	json_text("interface", rail->interface);
	json_text("address", facts.address);
	json_number("gid_index", entry->is_rdma && *facts.address ? rail->gid_index : -1);
	json_number("lid", rail->locator.lid ? rail->locator.lid : -1);
	json_number("mtu", facts.mtu);
	json_number("gigabits_per_second", facts.gigabits);
	json_number("numa_node", facts.numa_node);
	json_text("local_cpus", facts.cpus.text);
	json_close('}');
}

static void print_as_text(const struct entry *entry)
{
	const struct braid_rail *rail = &entry->rail;
	struct facts facts = facts_of(entry);

	printf("  %-10s %s%s\n  %-10s %s", rail->name,
	       entry->reason		   ? "rejected: "
	       : rail->locator.is_doubtful ? "chosen, and tried last"
					   : "chosen",
	       entry->reason ? entry->reason : "", "", facts.kind);
	if (rail->port_number)
		printf(", port %u", rail->port_number);
	if (*facts.address && entry->is_rdma)
		printf(", GID %u is %s%s%s", rail->gid_index, facts.address,
		       *rail->interface ? " on " : "", rail->interface);
	else if (*facts.address)
		printf(", %s", facts.address);
	if (rail->locator.lid)
		printf(", LID %u", rail->locator.lid);
	if (facts.mtu > 0)
		printf(", MTU %.0f", facts.mtu);
	if (facts.gigabits > 0)
		printf(", %g Gbit/s", facts.gigabits);
	if (rail->traffic_class)
		printf(", traffic class %u", rail->traffic_class);
	if (facts.numa_node >= 0)
		printf(", NUMA node %.0f", facts.numa_node);
	printf(", near %s%s\n", *facts.cpus.text ? "CPUs " : "every CPU", facts.cpus.text);
}

void print_rails(void)
{
	if (prints_json)
		json_open("rails", '[');
	else
		puts("\nRails");
	for (int is_rejected = 0; is_rejected < 2; is_rejected++)
		for (const struct entry *at = entries; at < entries + entry_count; at++)
			if (!!at->reason == is_rejected)
				(prints_json ? print_as_json : print_as_text)(at);
	if (prints_json)
		json_close(']');
}

/* Returns the best of them, or NULL if there is none. */
static const struct braid_rail *list_usable(bool is_rdma, char *names, size_t capacity)
{
	const struct braid_rail *best = NULL;

	for (const struct braid_rail *rail = rails.rails; rail < rails.rails + rails.count;
	     rail++) {
		bool is_listed = false;

		if (!rail->is_up || !rail->nic == is_rdma ||
		    braid_ip_is_loopback(&rail->locator.ip))
			continue;
		for (const struct braid_rail *other = rails.rails; other < rail; other++)
			is_listed |= other->is_up && !strcmp(other->name, rail->name);
		if (!is_listed)
			braid_append(names, capacity, "%s%s", best ? ", " : "", rail->name);
		best = best ? best : rail;
	}
	return best;
}

static void print_sentence(const char *key, const char *title, char *sentence)
{
	if (prints_json)
		json_text(key, sentence);
	else
		printf("  %-15s %s\n", title, sentence);
	free(sentence);
}

static bool has_rdma_device(void)
{
	int count = 0;
	struct ibv_device **devices = ibv_get_device_list(&count);

	if (devices)
		ibv_free_device_list(devices);
	return count > 0;
}

void print_wire(const struct braid_settings *settings)
{
	static const char *const carriers[] = {"", "InfiniBand", "RoCE v1 (Ethernet type 0x8915)",
					       "RoCE v2 (UDP port 4791)",
					       "RoCE v2 (UDP port 4791)"};
	char ports[512] = "", interfaces[512] = "";
	const struct braid_rail *rdma = list_usable(true, ports, sizeof(ports));
	bool has_udp = list_usable(false, interfaces, sizeof(interfaces));
	bool has_rc = settings->links & BRAID_LINK_RC && settings->rc_max;

	if (prints_json)
		json_open("wire", '{');
	else
		puts("\nOn the wire");
	print_sentence(
		"within_host", "Within a host:",
		command_format(settings->links & BRAID_LINK_SHM
				       ? "shared memory."
				       : "the network, since FI_BRAID_LINKS leaves out shm."));
	print_sentence(
		"between_hosts", "Between hosts:",
		rdma ? command_format(
			       "%s on %s: %s.", carriers[rdma->locator.kind], ports,
			       !braid_locator_has_ud(&rdma->locator)
				       ? "plain UDP at first, then RC sends, reads and writes to busy peers"
			       : has_rc
				       ? "UD sends at first, then RC sends, reads and writes to busy peers"
				       : "UD sends alone")
		: has_udp ? command_format("plain UDP on %s, %s; no RDMA, since %s.", interfaces,
					   settings->port_count ? "to the ports of FI_BRAID_PORTS"
								: "between ephemeral ports",
					   has_rdma_device() ? "no RDMA port is usable"
							     : "this host has no RDMA device")
			  : command_format("nothing, since no rail leaves this host."));
	if (rdma)
		print_sentence("without_rdma", "If RDMA fails:",
			       has_udp ? command_format("plain UDP on %s.", interfaces)
				       : command_format("operations wait for FI_BRAID_TIMEOUT."));
	if (prints_json) {
		json_truth("has_rdma", rdma);
		json_truth("leaves_host", rdma || has_udp);
		json_close('}');
	} else {
		puts("  Nothing is encrypted.");
	}
}
