/* What endpoints of every type, and contexts, have in common. Each type has a file of its own. */
#ifndef BRAID_FABRIC_ENDPOINT_H
#define BRAID_FABRIC_ENDPOINT_H

#include "core/connection.h"
#include "fabric/completion.h"

/* The sending or the receiving side of an endpoint. */
struct braid_side {
	uint64_t directions;   /* that it may be used in: none until it is enabled */
	uint64_t op_flags;     /* for calls that take none */
	uint64_t forced_flags; /* FI_COMPLETION, unless completions are selective */
	struct braid_cq *cq;
	bool is_plain; /* it takes messages, and their buffers are all the host's */
};

/* The owner of an endpoint of the core, or of a connection. Two contexts may share one. */
struct braid_owner {
	struct braid_bindings bound;
	struct braid_endpoint *endpoint;
	struct braid_ep *tx, *rx; /* those that are enabled, or NULL; under the worker's lock */
	struct braid_seat *seat;
	struct braid_av *av;
	struct braid_list av_link;
};

/* The first two run under the domain's mutex. */
struct braid_ep_type {
	/* For an object that is no queue and no counter. */
	int (*bind)(struct braid_ep *ep, struct fid *object);
	int (*enable)(struct braid_ep *ep);
	/* Ends its traffic, and undoes the other two. It may wait for peers. */
	void (*close)(struct braid_ep *ep);
	bool takes_no_queue, takes_no_counter, is_connected;
};

/* The struct of each type starts with this, and is from braid_ep_create. */
struct braid_ep {
	struct fid_ep fid;
	struct braid_seat seat;
	struct braid_side tx, rx;
	uint64_t caps;
	bool takes_gpu_memory;
	size_t inject_max, size_max;
	struct braid_owner *owner;
	struct braid_peer *only_peer; /* of a connection */
	struct braid_matcher *matcher;
	struct braid_pool *receive_pool;
	bool has_usual_receives; /* each that succeeds goes to its queue, and is not counted */
	size_t multi_receive_min;
	struct braid_cntr *cntrs[BRAID_COUNTED_KINDS];

	const struct braid_ep_type *type;
	struct braid_domain *domain;
	bool is_enabled;
	unsigned users;
	struct braid_eq *eq;
	struct braid_shared_rx *shared_rx;
	bool has_shared_tx;
	struct braid_list member_link; /* in `shared_rx` */
};

/* A type that peers reach by an address, and that reaches them through an address vector. */
struct braid_addressed {
	struct braid_ep ep;
	struct braid_av *av;
	struct braid_secret secret;
	bool has_bootstrap, has_mpich_tags;
	struct braid_ip_port bootstrap;
	struct braid_endpoint *first; /* that has the address, once it is open */
};

static inline enum fi_ep_type braid_type_of(const struct fi_info *info)
{
	return info->ep_attr && info->ep_attr->type ? info->ep_attr->type : FI_EP_RDM;
}

static inline struct braid_ep *braid_ep_of(struct fid_ep *fid)
{
	return container_of(fid, struct braid_ep, fid);
}

static inline void braid_side_open(const struct braid_ep *ep, struct braid_side *side,
				   uint64_t directions)
{
	side->directions = directions;
	side->is_plain = directions & BRAID_MESSAGE_DIRECTIONS && !ep->takes_gpu_memory;
}

static inline bool braid_ep_counts_accesses(const struct braid_ep *ep)
{
	return ep->cntrs[braid_counted_kind(FI_REMOTE_READ)] ||
	       ep->cntrs[braid_counted_kind(FI_REMOTE_WRITE)];
}

static inline struct braid_owner *braid_owner_of(const struct braid_bindings *bound)
{
	return container_of(bound, struct braid_owner, bound);
}

/* endpoint.c */

/* NULL if memory is short. fi_close undoes it. */
struct braid_ep *braid_ep_create(struct braid_domain *domain, const struct braid_ep_type *type,
				 size_t size, void *context);
/* Checks what any endpoint's fi_info must have, and then creates it. */
int braid_ep_create_for(struct fid_domain *domain, const struct fi_info *info,
			const struct braid_ep_type *type, size_t size, void *context,
			struct braid_ep **created);
/* Call these three with the domain's mutex. */
int braid_ep_enable(struct braid_ep *ep);
/* For a type with both sides. Checks its queues, and gives it and its owner a matcher. */
int braid_ep_prepare(struct braid_ep *ep, struct braid_owner *owner);
/* Once nothing can fail any more. */
void braid_ep_start_receiving(struct braid_ep *ep);
/* Undoes those two, once no peer refers to the owner. */
void braid_ep_release_matcher(struct braid_ep *ep);
void braid_owner_init(struct braid_owner *owner, struct braid_seat *seat, uint64_t caps);
/* For fi_getopt. */
int braid_hand_over_size(size_t answer, void *value, size_t *size);

/* addressed.c; the first two need the domain's mutex. */

int braid_addressed_bind_av(struct braid_addressed *addressed, struct fid *object);
int braid_addressed_start(struct braid_addressed *addressed, enum braid_endpoint_kind kind,
			  struct braid_owner **owners, unsigned count);
/* braid_addressed_release undoes it, even if it failed. */
int braid_addressed_init(struct braid_addressed *addressed, const struct fi_info *info);
int braid_addressed_get_name(struct braid_addressed *addressed, void *name, size_t *size);
int braid_addressed_set_name(struct fid *fid, void *name, size_t size);
/* Harmless on an owner that was never started. */
void braid_addressed_stop(struct braid_addressed *addressed, struct braid_owner *owner);
void braid_addressed_release(struct braid_addressed *addressed);

/* The types. */

int braid_unconnected_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
			   void *context);
int braid_connected_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
			 void *context);
int braid_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
			void *context);
/* These two give -FI_ENOSYS for an endpoint that is not scalable. */
int braid_tx_context_open(struct fid_ep *scalable, int index, struct fi_tx_attr *attributes,
			  struct fid_ep **opened, void *context);
int braid_rx_context_open(struct fid_ep *scalable, int index, struct fi_rx_attr *attributes,
			  struct fid_ep **opened, void *context);

/* shared.c */

int braid_shared_rx_open(struct fid_domain *domain, struct fi_rx_attr *attributes,
			 struct fid_ep **opened, void *context);
int braid_shared_tx_open(struct fid_domain *domain, struct fi_tx_attr *attributes,
			 struct fid_stx **opened, void *context);
/* Call these four with the domain's mutex. The first gives -FI_EINVAL for any other object. */
int braid_shared_bind(struct braid_ep *ep, struct fid *context);
struct braid_matcher *braid_shared_matcher(const struct braid_shared_rx *shared);
void braid_shared_join(struct braid_ep *ep);
void braid_shared_leave(struct braid_ep *ep);
/* Whose queue takes a receive of the context that never matches. NULL if there is none. */
struct braid_ep *braid_shared_fallback(struct braid_ep *context);

/* passive.c */

int braid_passive_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **opened,
		       void *context);
/* Reads an fi_info's handle. If that is a request, it gives the client too. */
int braid_passive_hand_over(struct fid *handle, struct braid_ip_port *own,
			    struct braid_client **client, struct braid_ip_port *other);

/* The data calls. */

/* Finds the peer and remembers it. -FI_EINVAL if the address vector has no such entry. */
int braid_av_resolve(struct braid_owner *owner, fi_addr_t address, bool is_source,
		     struct braid_peer **peer);

BRAID_INLINE int braid_find_peer(struct braid_ep *ep, fi_addr_t address, bool is_source,
				 struct braid_peer **peer)
{
	if (likely((*peer = braid_peer_named(&ep->owner->bound, address))) ||
	    (*peer = ep->only_peer))
		return 0;
	return braid_av_resolve(ep->owner, address, is_source, peer);
}

/* One descriptor serves every segment that lies in its MR; the others go through the cache. */
BRAID_INLINE void *braid_first_descriptor(void **descriptors, size_t count)
{
	return descriptors && count ? descriptors[0] : NULL;
}

/* The core's flags for a send or an access. */
BRAID_INLINE unsigned braid_flags_for(uint64_t flags)
{
	return BRAID_MAY_REFUSE | (flags & FI_TAGGED ? BRAID_TAGGED : 0) |
	       (flags & FI_REMOTE_CQ_DATA ? BRAID_WITH_DATA : 0) |
	       (flags & FI_INJECT ? BRAID_INJECT : 0) | (flags & FI_FENCE ? BRAID_FENCE : 0) |
	       (flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE) ? BRAID_AWAIT_ARRIVAL : 0) |
	       (flags & FI_MATCH_COMPLETE ? BRAID_AWAIT_MATCH : 0) |
	       (flags & BRAID_UNREPORTED ? BRAID_UNAWAITED : 0) |
	       (flags & FI_COMPLETION ? BRAID_POLL_FOLLOWS : 0);
}

/* NULL if memory is short. `flags` has the direction. */
BRAID_INLINE struct braid_operation *
braid_operation_create(struct braid_ep *ep, struct braid_pool *pool, uint64_t flags, void *context)
{
	struct braid_operation *operation = braid_pool_get(pool);

	if (unlikely(!operation))
		return NULL;
	operation->completion.flags = flags;
	operation->completion.buffer = NULL;
	operation->ep = ep;
	operation->request.status.context = context;
	return operation;
}

/* Starts an access whose head and buffers are filled in. */
ssize_t braid_post_access(struct fid_ep *fid, fi_addr_t target, struct braid_access *access,
			  uint64_t flags, void *context);

extern struct fi_ops_msg braid_msg_ops;
extern struct fi_ops_tagged braid_tagged_ops;
extern struct fi_ops_rma braid_rma_ops;
extern struct fi_ops_atomic braid_atomic_ops;

#endif
