/*
 * The ways out of this host. A rail is one verbs port with its chosen GID, or one address of an
 * IP interface. A NIC is a verbs device with the protection domain that its rails share.
 */
#ifndef BRAID_RAIL_RAIL_H
#define BRAID_RAIL_RAIL_H

#include <infiniband/verbs.h>
#include <net/if.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/map.h"
#include "base/settings.h"

#define BRAID_RAIL_MAX 16
#define BRAID_NIC_MAX 12 /* leaves room for UDP rails */
/* Every rail carries datagrams of this size; a hello needs it. */
#define BRAID_MTU_MIN 512
#define BRAID_DISTANCES 256

enum braid_rail_kind {
	BRAID_RAIL_UDP,
	BRAID_RAIL_INFINIBAND,
	BRAID_RAIL_ROCE_V1,
	BRAID_RAIL_ROCE_V2,
};

/* How to reach one rail of one endpoint. */
struct braid_locator {
	struct braid_ip ip; /* or GID */
	uint32_t port;	    /* UDP port, or UD queue pair */
	uint16_t mtu;	    /* the largest datagram */
	uint16_t lid;
	uint8_t kind;
	uint8_t rail; /* its index at its owner */
	bool needs_grh;
};

struct braid_nic {
	struct ibv_context *context;
	struct ibv_pd *protection;
	struct ibv_device_attr limits;
	unsigned index;
	const char *name;
	atomic_bool has_port_news;
	uint64_t lockable_bytes;	     /* its share of the process's */
	_Atomic uint64_t registration_count; /* of the application's memory */
	pthread_mutex_t handles_mutex;
	struct braid_map handles; /* see link/handles.h */
};

struct braid_rail {
	char name[BRAID_NAME_SIZE];
	char interface[IF_NAMESIZE];
	struct braid_locator locator; /* with no port */
	unsigned subnet_bits;
	uint8_t rank;	  /* lower is better */
	uint8_t distance; /* from this process's CPUs */
	uint8_t service_level, traffic_class;
	bool is_up;
	const char *problem; /* while it is down */
	unsigned revision;   /* goes up with each change */
	/* Set if another interface is on its subnet, and routing alone would use one for both. */
	unsigned forced_interface;

	struct braid_nic *nic; /* NULL for UDP */
	uint8_t port_number;
	uint8_t gid_index;
	uint16_t pkey_index;
	uint32_t transfer_max;
	uint64_t bits_per_second;
};

struct braid_rails {
	pthread_mutex_t mutex; /* guards `rails` and `review_at_ns` */
	unsigned count, nic_count;
	struct braid_rail rails[BRAID_RAIL_MAX]; /* best first */
	struct braid_nic nics[BRAID_NIC_MAX];
	/* Why RDMA ports that the settings allow cannot be used; empty if there is no such port. */
	char rejections[256];
	const struct braid_settings *settings;
	uint32_t unmatched_patterns; /* a bit for each item of FI_BRAID_RAILS */
	uint64_t review_at_ns, tend_at_ns;
	uint64_t lockable_bytes; /* by this process; UINT64_MAX for no limit */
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
/* Finds rails that have gone down, come up or changed. It may block. Only one thread calls it. */
void braid_rails_tend(struct braid_rails *rails, uint64_t now_ns);
void braid_rails_close(struct braid_rails *rails);

void braid_rail_view_init(struct braid_rail_view *view, struct braid_rails *rails, uint64_t now_ns);
/* It does nothing while the rails are being tended. */
void braid_rail_view_refresh(struct braid_rail_view *view);

/* The first address of this host that others may reach, or else its loopback address. */
struct braid_ip braid_interface_main_ip(bool is_v4);

bool braid_locators_are_equal(const struct braid_locator *a, const struct braid_locator *b);
/* Whether the two speak the same protocol, and whether they need no router between them. */
bool braid_rail_can_address(const struct braid_rail *rail, const struct braid_locator *remote);
bool braid_rail_shares_subnet(const struct braid_rail *rail, const struct braid_locator *remote);
struct ibv_ah_attr braid_rail_path_to(const struct braid_rail *rail,
				      const struct braid_locator *remote);

/* What a queue pair's context points at, if it wants to hear of its asynchronous events. */
struct braid_qp_events {
	atomic_bool has_failed;
	atomic_bool has_drained;
};

/* Hands pending events to their queue pairs, of any worker. One system call if there is none. */
void braid_nic_read_events(struct braid_nic *nic);

#endif
