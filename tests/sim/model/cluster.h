/*
 * The machines: hosts, their NICs, IP interfaces and RDMA devices. The builders give ordinary
 * hardware; a test changes fields before any process starts to get the odd kind.
 */
#ifndef BRAID_SIM_CLUSTER_H
#define BRAID_SIM_CLUSTER_H

#include <infiniband/verbs.h>
#include <netinet/in.h>

#include "tests/sim/core/engine.h"

#define SIM_GID_SLOTS 8
#define SIM_PKEY_SLOTS 4
#define SIM_BOND_MEMBERS_MAX 4

/* NICs reach each other only within a plane. Routers join the subnets of a plane. */
struct sim_nic {
	struct sim_host *host;
	int plane, subnet;
	int ordinal;		   /* among the host's NICs in that plane */
	struct sim_device *device; /* NULL for plain Ethernet */
	struct sim_outage *outage;
	bool down;
	bool loses_sent, loses_received; /* with no sign at either end */
	bool is_paused;
	struct sim_queue held; /* by the switch, during a pause */
	uint64_t bytes_per_us; /* of each member, if it is a bond */
	unsigned reported_megabits;
	unsigned bond_members;	   /* between which a hash of the flow chooses; 0 for no bond */
	unsigned leaf;		   /* see fabric.h */
	unsigned path_mtu;	   /* if set, its switch silently drops larger packets */
	uint64_t extra_latency_ns; /* on what it sends */
	unsigned extra_loss;	   /* the same, per mille */
	bool has_changed_mtu;	   /* so a packet that is too large may be nobody's fault */
	size_t switch_queue_bytes; /* towards this NIC; 0 never drops */
	uint64_t egress_free_ns[SIM_BOND_MEMBERS_MAX], ingress_free_ns[SIM_BOND_MEMBERS_MAX];
	uint64_t bytes_sent, bytes_by_member[SIM_BOND_MEMBERS_MAX];
};

/* One address of an interface. Those of the same interface have the same name and index. */
struct sim_interface {
	char name[16];
	unsigned index, mtu;
	bool loopback, is_inner_bridge, is_dummy;
	bool is_gone;		 /* for now, or for good */
	bool is_stranded;	 /* no other host reaches this address, nor does it reach any */
	struct in6_addr address; /* IPv4 is held mapped */
	struct sim_nic *nic;
};

/* What a device's provider has. Each includes those before it. */
enum sim_calls {
	SIM_PLAIN_CALLS,
	SIM_EXTENDED_CALLS,
	SIM_THREAD_DOMAINS
};

/* An RDMA device with one port, or one port of a device that has two. */
struct sim_device {
	struct ibv_device verbs;
	struct sim_nic *nic;
	struct sim_device *first_port, *second_port; /* the other, if any */
	struct ibv_device_attr limits;
	struct ibv_port_attr port;
	struct ibv_gid_entry gids[SIM_GID_SLOTS];	    /* a zero GID is an empty slot */
	struct ibv_gid_entry withdrawn_gids[SIM_GID_SLOTS]; /* which peers may still name */
	unsigned gid_changes;
	uint16_t pkeys[SIM_PKEY_SLOTS];
	enum sim_calls calls;
	bool takes_dmabufs, has_peer_memory; /* the two ways to a GPU */
	uint32_t max_inline;
	unsigned max_rc_qps;
	/* As rxe: no LAST_WQE_REACHED, completions outlive their queue pair, hollow reads. */
	bool soft;
	bool reuses_qp_numbers;
	/*
	 * Its contexts share one descriptor for events, so that ten thousand hosts fit the limit.
	 */
	bool saves_descriptors;
	/* Creating a path fails when nobody that is plugged in holds the destination GID. */
	bool resolves_neighbours;
	bool lacks_ud, has_moved_pkey;
	bool never_leaves_reset; /* as irdma, for which a reset is an error */
	bool keeps_link_local;	 /* GIDs, when its others are withdrawn */
	/* The most that one queue pair sends, and that it serves to reads; 0 for no limit. */
	uint64_t qp_bytes_per_us, qp_read_bytes_per_us;
	/* Each time its MAC address changes, the paths that were made to it go nowhere. */
	unsigned moves;

	uint32_t last_qp_number;
	struct sim_queue contexts, qps;
	uint64_t sends_by_gid[SIM_GID_SLOTS];
};

struct sim_host {
	int index;
	char name[32];
	uint64_t clock_offset_ns;
	bool can_fence_threads, refuses_cma, needs_fork_protection;
	bool has_yama;		    /* which refuses it too, until a process admits its siblings */
	uint64_t cma_ns;	    /* what each cross-memory read takes */
	uint64_t copy_bytes_per_us; /* what braid measures; the simulator charges nothing for it */
	bool lacks_watch;
	bool has_first_node_tag;  /* the half of the first host's hash that is in an address */
	bool has_steady_memory;	  /* all of it can be watched, and none is remapped */
	int gso_error;		  /* 0 where GSO works */
	bool is_behind_small_mtu; /* so that kernels refuse GSO towards it */
	bool predates_gso, refuses_gro, reuses_ports;
	int socket_buffer_limit;
	long lockable_bytes; /* by each process; 0 for no limit */
	uint16_t last_port;
	uint16_t first_open_port, last_open_port; /* of its firewall, if it has one */
	unsigned last_interface_index;
	struct sim_queue nics, interfaces, devices, sockets;
};

extern struct sim_queue sim_hosts;

/* Has only a loopback interface. */
struct sim_host *sim_add_host(void);
struct sim_interface *sim_add_ethernet(struct sim_host *host, int plane, int subnet, int family);
struct sim_device *sim_add_infiniband(struct sim_host *host, int plane);
/* Has the usual four GIDs (link-local v1 and v2, routable v1 and v2) and an IP interface. */
struct sim_device *sim_add_roce(struct sim_host *host, int plane, int subnet, int family);
/* The second is no longer listed, and becomes port 2 of the first, whose limits hold for both. */
void sim_join_ports(struct sim_device *first, struct sim_device *second);

/* Another address of the same interface, with its GIDs if that has a RoCE device. */
struct sim_interface *sim_add_address(struct sim_interface *interface, struct in6_addr address);
/* The address that a NIC would have in the network `number`, of up to 4 that it may be in. */
struct in6_addr sim_routable_address(const struct sim_nic *nic, int family, int number);
struct in6_addr sim_link_local_address(const struct sim_nic *nic);
/* As Docker makes: the same address on every host, and no way out. */
struct sim_interface *sim_add_bridge(struct sim_host *host, int number);
/* What it reports and what it carries: 1, 10, 25, 100, 200 or 400. */
void sim_set_gigabits(struct sim_nic *nic, unsigned gigabits);
/* The first address of a NIC, or NULL. */
struct sim_interface *sim_interface_of(const struct sim_nic *nic);

bool sim_gid_is_empty(const union ibv_gid *gid);
unsigned sim_mtu_bytes(enum ibv_mtu mtu);

#endif
