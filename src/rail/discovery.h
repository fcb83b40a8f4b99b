/* Shared by the files that find rails; private to src/rail. */
#ifndef BRAID_RAIL_DISCOVERY_H
#define BRAID_RAIL_DISCOVERY_H

#include <ifaddrs.h>

#include "rail/rail.h"

enum braid_rail_rank {
	BRAID_RANK_RDMA,
	BRAID_RANK_IPV4,
	BRAID_RANK_IPV6,
	BRAID_RANK_LOOPBACK,
};

struct braid_discovery {
	struct braid_rails *rails;
	const struct braid_settings *settings;
	const char *device;		  /* the only one to use, or NULL */
	braid_omission_fn *note_omission; /* or NULL */
	struct ifaddrs *interfaces;
	bool pattern_has_matched[BRAID_RAIL_PATTERN_MAX];
};

/* Applies FI_BRAID_RAILS. `device` is NULL for an IP interface. */
bool braid_discovery_allows(struct braid_discovery *discovery, const struct braid_rail *rail,
			    const char *device);
#define BRAID_NOT_ALLOWED "FI_BRAID_RAILS leaves it out"
void braid_discovery_omit(const struct braid_discovery *discovery, const struct braid_rail *rail,
			  bool is_rdma, const char *reason);
/* Keeps the best BRAID_RAIL_MAX, in order. */
void braid_discovery_add(struct braid_discovery *discovery, const struct braid_rail *rail);

void braid_discover_ports(struct braid_discovery *discovery);
void braid_discover_interfaces(struct braid_discovery *discovery);
/* Both fill in the rail as it is now, and return what keeps it down, if anything. */
const char *braid_examine_port(struct braid_discovery *discovery, struct braid_rail *rail);
const char *braid_examine_interface(struct braid_discovery *discovery, struct braid_rail *rail);
/* The prefix length of one of this host's addresses, or the usual one for its family. */
unsigned braid_interface_subnet_bits(const struct ifaddrs *interfaces, const struct braid_ip *ip);
/* Sets the distance of each RDMA rail from the CPUs that this process is bound to. */
void braid_measure_distances(struct braid_rails *rails);
void braid_nic_close(struct braid_nic *nic);

#endif
