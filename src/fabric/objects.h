/* The fi_* objects. An object cannot close while others use it, which `users` counts. */
#ifndef BRAID_FABRIC_OBJECTS_H
#define BRAID_FABRIC_OBJECTS_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include "base/lock.h"
#include "fabric/compat.h"
#include "ops/engine.h"
#include "wire/packet.h"

#define BRAID_MESSAGE_CAPS (FI_MSG | FI_TAGGED)
#define BRAID_ACCESS_CAPS (FI_RMA | FI_ATOMIC)
#define BRAID_MESSAGE_DIRECTIONS (FI_SEND | FI_RECV)
#define BRAID_REMOTE_RIGHTS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define BRAID_ACCESS_DIRECTIONS (FI_READ | FI_WRITE | BRAID_REMOTE_RIGHTS)
#define BRAID_TX_DIRECTIONS (FI_SEND | FI_READ | FI_WRITE)
#define BRAID_TX_OP_FLAGS (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | BRAID_NEEDS_REPLY)
#define BRAID_RX_OP_FLAGS (FI_COMPLETION | FI_MULTI_RECV)
/* Each is taken if it is offered, and none is required. */
#define BRAID_MR_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

struct braid_fabric {
	struct fid_fabric fid;
	atomic_uint users;
};

struct braid_domain {
	struct fid_domain fid;
	/* Guards everything in this domain. */
	struct braid_lock lock;
	struct braid_list endpoints; /* those with an open engine */
	unsigned idle_polls;	     /* in a row, with nothing sent in between */
	atomic_uint idle_polls_per_yield;
	/*
	 * Read by the progress thread without the lock: whether the application polls, or sleeps on
	 * us.
	 */
	atomic_uint poll_count, armed_count;
	unsigned users;

	struct braid_fabric *fabric;
	struct braid_list link;	      /* among the process's */
	struct braid_list engineless; /* the other endpoints: connections and shared contexts */
	unsigned connecting_count;    /* connections that are coming about */
	bool is_inherited;	      /* this process is a child of the one that opened it */
	unsigned process_id;
	struct braid_secret secret;
	unsigned poll_count_at_last_look;
	uint64_t nap_ns;
	/*
	 * On the host's clock: until when the progress thread wakes at arrivals, and looks often.
	 */
	uint64_t alert_until_ns, prompt_until_ns;

	uint32_t address_format;
	int mr_mode;
	bool mrs_keep_their_pages; /* the program has promised that, and can be believed */
	struct braid_map mrs;	   /* by key */
	uint64_t key_count;
	struct braid_eq *eq;
	bool reports_registrations;

	struct braid_site site;
};

/* Finds entries by their peer, for FI_SOURCE. It has no slots until an endpoint needs that. */
struct braid_av_index {
	uint32_t
		*slots; /* an entry's number plus 1; stale ones stay until the table is made anew */
	size_t capacity, used;
};

struct braid_av {
	struct fid_av fid;
	struct braid_domain *domain;
	unsigned users;
	struct braid_address *addresses; /* a removed one starts with 0 */
	size_t count, capacity;
	fi_addr_t lowest_gap;	     /* the root of the heap of removed entries */
	struct braid_list endpoints; /* that have an open engine; not to be used after a fork */
	struct braid_av_index index;
	bool reports_insertions;
	struct braid_eq *eq;
};

struct braid_cq {
	struct fid_cq fid;
	struct braid_domain *domain;
	struct braid_completions completions;
	size_t entry_size;
	unsigned reads_without_poll;
	unsigned users;
	enum fi_wait_obj wait_object;
	unsigned signal_count, signals_taken;
	char error_text[BRAID_TEXT_SIZE]; /* of the last error that was read */
};

struct braid_cntr {
	struct fid_cntr fid;
	struct braid_domain *domain;
	struct braid_counter counter;
	unsigned users;
	enum fi_wait_obj wait_object;
	uint64_t seen_successes, seen_failures; /* by the application */
};

struct braid_eq {
	struct fid_eq fid;
	struct braid_fabric *fabric;
	atomic_uint users;
	enum fi_wait_obj wait_object;
	bool is_writable;
	pthread_mutex_t mutex; /* guards the rest */
	struct braid_list events;
	uint8_t error_data[BRAID_CM_DATA_MAX]; /* of the last error that was read */
	struct braid_waiter waiter;
};

/* The sending or the receiving side of an endpoint. */
struct braid_side {
	uint64_t directions;   /* that it may be used in: none until it is enabled */
	uint64_t op_flags;     /* for calls that take none */
	uint64_t forced_flags; /* FI_COMPLETION, unless completions are selective */
	struct braid_cq *cq;
};

/*
 * Besides an endpoint of any type, this may be a shared receive context, or a *switchboard*: the
 * hidden holder of the engine that a domain's connections share.
 */
struct braid_endpoint {
	struct fid_ep fid;
	struct braid_domain *domain;
	struct braid_side tx, rx;
	uint64_t caps;
	struct braid_receiver receiver;
	struct braid_peer *only_peer; /* of a connection */
	struct braid_bindings bound;
	struct braid_matcher matcher;
	struct braid_list link, av_link;
	struct braid_engine engine; /* open only if it is enabled, and has no connection */

	enum fi_ep_type type; /* FI_EP_UNSPEC for the two that are not endpoints */
	bool is_enabled, has_bootstrap;
	uint32_t address_format;
	struct braid_ip_port bootstrap;
	struct braid_secret secret;
	struct braid_av *av;
	struct braid_eq *eq;
	struct braid_cntr *cntrs[BRAID_COUNTED_KINDS];
	struct braid_msg_endpoint *connection;
	struct braid_endpoint *shared_rx;
	struct braid_shared_tx *shared_tx;
	/* Of a shared context: its enabled endpoints. `users` counts those that are bound to it. */
	struct braid_list members, member_link;
	unsigned users;
};

int braid_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		  const struct fi_info *hints, struct fi_info **info);
/* The IP header's byte for the DSCP that the program asks for, if it asks for one. */
uint8_t braid_traffic_class_of(const struct fi_info *info, uint8_t otherwise);
/* Whether braid can be what `hints` asks for. */
bool braid_info_is_served(const struct fi_info *hints);
uint64_t braid_caps_for(const struct fi_info *hints, enum fi_ep_type type);
/* The endpoint's auth_key, or else the domain's. Zeroes for none. */
struct braid_secret braid_secret_of(const struct fi_info *info, struct braid_secret of_domain);

int braid_read_settings(struct braid_settings *settings);
int braid_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		      void *context);
/* Counts one more or one less user of the domain. */
void braid_domain_hold(struct braid_domain *domain);
/* Gives -FI_EBUSY instead if `users`, those of the object that held the domain, is not 0. */
int braid_domain_release(struct braid_domain *domain, const unsigned *users);

int braid_av_open(struct fid_domain *domain, struct fi_av_attr *attributes, struct fid_av **av,
		  void *context);
/* Finds the peer and remembers it. -FI_EINVAL if the address vector has no such entry. */
int braid_av_resolve(struct braid_endpoint *endpoint, fi_addr_t address, struct braid_peer **peer);
/* For FI_SOURCE, a peer must get its name before the application has used that. */
int braid_av_start_naming(struct braid_endpoint *endpoint);
int braid_av_find_names(struct braid_engine *engine, const struct braid_record *record);

/* One descriptor serves every segment that lies in its MR; the others go through the cache. */
BRAID_INLINE void *braid_first_descriptor(void **descriptors, size_t count)
{
	return descriptors && count ? descriptors[0] : NULL;
}

BRAID_INLINE int braid_find_peer(struct braid_endpoint *endpoint, fi_addr_t address,
				 struct braid_peer **peer)
{
	if (likely(address < endpoint->engine.name_capacity &&
		   (*peer = endpoint->engine.named[address])))
		return 0;
	return (*peer = endpoint->only_peer) ? 0 : braid_av_resolve(endpoint, address, peer);
}

int braid_cq_open(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **cq,
		  void *context);
int braid_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attributes,
		    struct fid_cntr **cntr, void *context);
/* Whether it has changed since the application last saw it, which it now has. */
bool braid_cntr_take_news(struct braid_cntr *cntr);
int braid_poll_open(struct fid_domain *domain, struct fi_poll_attr *attributes,
		    struct fid_poll **poll);

int braid_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attributes, struct fid_eq **eq,
		  void *context);
/* Sets `slot`, which must be empty, to the queue that `object` is. */
int braid_eq_hold(struct braid_eq **slot, struct fid *object);
/* Accepts NULL. */
void braid_eq_release(struct braid_eq *eq);
/* `error` is positive or 0. */
int braid_eq_post(struct braid_eq *eq, uint32_t type, struct fi_eq_entry entry, int error);
/* An event of connection management. The queue takes over `info`, if this succeeds. */
int braid_eq_post_cm_event(struct braid_eq *eq, uint32_t type, struct fid *object,
			   struct fi_info *info, const struct braid_cm_event *cm_event);
/* Drops the unread CM events of an object that is closing. */
void braid_eq_forget(struct braid_eq *eq, const struct fid *object);

/* Fills in the rest of an access whose head has its opcode and ranges, and starts it. */
ssize_t braid_post_access(struct fid_ep *fid, fi_addr_t target, struct braid_access_args *args);
int braid_query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		       struct fi_atomic_attr *attributes, uint64_t flags);

extern struct fi_ops_msg braid_msg_ops;
extern struct fi_ops_tagged braid_tagged_ops;
extern struct fi_ops_rma braid_rma_ops;
extern struct fi_ops_atomic braid_atomic_ops;
extern struct fi_ops_mr braid_mr_ops;

#endif
