/*
 * The ways out of this host. A rail is one GID of a verbs port, or one address of an IP interface.
 * A NIC is a verbs device with the protection domain that its rails share.
 */
#ifndef BRAID_RAIL_RAIL_H
#define BRAID_RAIL_RAIL_H

#include <infiniband/verbs.h>
#include <net/if.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/errand.h"
#include "base/map.h"
#include "base/settings.h"

#define BRAID_RAIL_MAX 32
#define BRAID_NIC_MAX 16
/* Every rail carries datagrams of this size; a hello needs it. */
#define BRAID_MTU_MIN 512
#define BRAID_DISTANCES 256
/* A speed class spans a factor of the square root of 2, so this is a factor of 4. */
#define BRAID_MUCH_SLOWER 4
#define BRAID_SPEEDS 64

enum braid_rail_kind {
	BRAID_RAIL_UDP,
	BRAID_RAIL_INFINIBAND,
	BRAID_RAIL_ROCE_V1,
	BRAID_RAIL_ROCE_V2,
	BRAID_RAIL_ROCE_WITHOUT_UD, /* v2, whose datagrams go by UDP from the same address */
	BRAID_RAIL_KINDS
};

/* How to reach one rail of one endpoint. */
struct braid_locator {
	struct braid_ip ip; /* or GID */
	uint32_t port;	    /* UDP port, or UD queue pair */
	uint16_t mtu;	    /* the largest datagram */
	uint16_t lid;
	uint8_t kind;
	uint8_t rail;  /* its index at its owner */
	uint8_t speed; /* the class of what the port reports; higher is faster */
	bool needs_grh : 1;
	bool is_doubtful : 1; /* other hosts seldom reach such an address, so it is tried last */
};

struct braid_nic {
	struct ibv_context *context;
	struct ibv_pd *protection;
	struct ibv_device_attr limits;
	unsigned index;
	const char *name;
	struct braid_helpers *helpers;
	atomic_bool has_port_news, has_failed;
	atomic_bool cannot_reach_gpus; /* it has refused both ways of registering their memory */
	bool is_replaced;	       /* it has failed, and was opened again as another */
	uint64_t lockable_bytes;       /* its share of the process's */
	_Atomic uint64_t registration_count; /* of the application's memory */
	pthread_mutex_t handles_mutex;
	struct braid_map handles; /* see link/handles.h */
};

/* Its name is the administrator's choice. Older kernels give it no vendor. */
static inline bool braid_nic_is_soft_roce(const struct braid_nic *nic)
{
	return nic->limits.vendor_id == 0xffffff || !nic->limits.vendor_id;
}

struct braid_rail {
	char name[BRAID_NAME_SIZE];
	char interface[IF_NAMESIZE];
	unsigned interface_index;
	struct braid_locator locator; /* with no port */
	unsigned subnet_bits;
	uint8_t rank;	  /* lower is better */
	uint8_t distance; /* from this process's CPUs */
	uint8_t service_level, traffic_class;
	bool is_up;
	/* Another interface is on its subnet, and routing alone would use one for both. */
	bool forces_interface;
	const char *problem; /* while it is down */
	unsigned revision;   /* goes up when it goes down, comes up or moves */

	struct braid_nic *nic; /* NULL for UDP */
	uint8_t port_number;
	uint8_t gid_index;
	uint16_t pkey_index;
	uint32_t transfer_max;
	uint64_t bits_per_second;
};

struct braid_rails {
	pthread_mutex_t mutex; /* guards the counts, `rails` and the times */
	unsigned count, nic_count;
	/* Best first, and then those that came in mid-job. A rail never changes its index. */
	struct braid_rail rails[BRAID_RAIL_MAX];
	struct braid_nic nics[BRAID_NIC_MAX];
	/* Why RDMA ports that the settings allow cannot be used; empty if there is no such port. */
	char rejections[256];
	const struct braid_settings *settings;
	struct braid_helpers *helpers;
	uint32_t unmatched_patterns; /* a bit for each item of FI_BRAID_RAILS */
	uint64_t review_at_ns, tend_at_ns;
	uint64_t lockable_bytes; /* by this process; UINT64_MAX for no limit */
	int watch;		 /* on the interfaces, or -1 */
	bool has_interface_news;
};

/* One endpoint's copy of the rails, so that it reads them with no lock. */
struct braid_rail_view {
	unsigned count, nic_count;
	struct braid_rail rails[BRAID_RAIL_MAX];
	struct braid_rails *shared;
};

/* Finding no rail is not an error. `device`, if not NULL, is the only NIC to use. */
void braid_rails_open(struct braid_rails *rails, const struct braid_settings *settings,
		      const char *device);
/*
 * The same for a look only, which changes nothing in the process. It may tell of each port or
 * address that it leaves out; that `rail` may have only a name.
 */
typedef void braid_omission_fn(const struct braid_rail *rail, bool is_rdma, const char *reason);
void braid_rails_survey(struct braid_rails *rails, const struct braid_settings *settings,
			const char *device, braid_omission_fn *note_omission);
void braid_rails_warn_of_unmatched(const struct braid_rails *rails);
/* Finds rails that have come, gone or changed. It may block. Only one thread calls it. */
void braid_rails_tend(struct braid_rails *rails, uint64_t now_ns);
void braid_rails_close(struct braid_rails *rails);

/*
 * locality.c: for each NIC, how many bridges and other parts lie between a PCI device and the first
 * that the two share. Unknown ones are all alike. Returns the number of NICs. It is slow.
 */
unsigned braid_measure_pci_distances(struct braid_rails *rails, const char *bus_id,
				     uint8_t distances[BRAID_NIC_MAX]);
/* Of a set of NICs, those with the least distance. */
unsigned braid_nearest_nics(const uint8_t distances[BRAID_NIC_MAX], unsigned nics);

void braid_rail_view_init(struct braid_rail_view *view, struct braid_rails *rails, uint64_t now_ns);
/* It does nothing while the rails are being tended. */
void braid_rail_view_refresh(struct braid_rail_view *view);

/* The first address of this host that others may reach, or else its loopback address. */
struct braid_ip braid_interface_main_ip(bool is_v4);
/* The bytes of an IP packet that are not the payload of its UDP datagram. */
unsigned braid_udp_overhead(const struct braid_ip *ip);

static inline bool braid_locator_has_ud(const struct braid_locator *locator)
{
	return locator->kind != BRAID_RAIL_UDP && locator->kind != BRAID_RAIL_ROCE_WITHOUT_UD;
}

/* Whether its packets are IP's, whose ports a switch hashes to choose a path. */
static inline bool braid_locator_is_ip(const struct braid_locator *locator)
{
	return locator->kind != BRAID_RAIL_INFINIBAND && locator->kind != BRAID_RAIL_ROCE_V1;
}

/* Whether packets for the one reach the other. Their MTUs and speeds may differ. */
bool braid_locators_coincide(const struct braid_locator *a, const struct braid_locator *b);
bool braid_locators_are_equal(const struct braid_locator *a, const struct braid_locator *b);
/* Whether they are addresses of one port, or of one interface. */
bool braid_rails_share_port(const struct braid_rail *a, const struct braid_rail *b);
/* Whether the two speak the same protocol, and whether they need no router between them. */
bool braid_rail_can_address(const struct braid_rail *rail, const struct braid_locator *remote);
bool braid_rail_shares_subnet(const struct braid_rail *rail, const struct braid_locator *remote);
/* A NIC makes the UDP source port of RoCE v2 from the flow label, or chooses one if that is 0. */
struct ibv_ah_attr braid_rail_path_to(const struct braid_rail *rail,
				      const struct braid_locator *remote, uint32_t flow_label);

/* What the context of a queue pair or queue points at, to hear of its asynchronous events. */
struct braid_queue_events {
	atomic_bool has_failed;
	atomic_bool has_drained;
};

/* Hands pending events to their queues, of any worker. One system call if there is none. */
void braid_nic_read_events(struct braid_nic *nic);

#endif
