/* The fi_* objects but endpoints. One cannot close while others use it, which `users` counts. */
#ifndef BRAID_FABRIC_OBJECTS_H
#define BRAID_FABRIC_OBJECTS_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include "base/pool.h"
#include "fabric/compat.h"
#include "fabric/seat.h"

#define BRAID_PROVIDER_NAME "braid"

#define BRAID_MESSAGE_CAPS (FI_MSG | FI_TAGGED)
#define BRAID_ACCESS_CAPS (FI_RMA | FI_ATOMIC)
#define BRAID_MESSAGE_DIRECTIONS (FI_SEND | FI_RECV)
#define BRAID_REMOTE_RIGHTS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define BRAID_ACCESS_DIRECTIONS (FI_READ | FI_WRITE | BRAID_REMOTE_RIGHTS)
#define BRAID_TX_DIRECTIONS (FI_SEND | FI_READ | FI_WRITE)
#define BRAID_NEEDS_REPLY (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define BRAID_TX_OP_FLAGS (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | BRAID_NEEDS_REPLY)
#define BRAID_RX_OP_FLAGS (FI_COMPLETION | FI_MULTI_RECV)
/* Each may be taken if it is offered, and none is required. */
#define BRAID_MR_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

/* The flags that name what a counter counts. They are neighbouring bits. */
#define BRAID_COUNTED (BRAID_MESSAGE_DIRECTIONS | BRAID_ACCESS_DIRECTIONS)
#define BRAID_COUNTED_KINDS 6
_Static_assert(BRAID_COUNTED == ((1 << BRAID_COUNTED_KINDS) - 1) * FI_READ, "neighbouring bits");

struct braid_fabric {
	struct fid_fabric fid;
	atomic_uint users;
};

struct braid_domain {
	struct fid_domain fid;
	struct braid_fabric *fabric;
	struct braid_context *context;
	struct braid_secret secret;
	uint32_t address_format;
	int traffic_class;
	int mr_mode;
	bool takes_gpu_memory;
	bool mrs_keep_their_pages; /* the program has promised that, and can be believed */

	/*
	 * For opening, binding and closing: it guards the rest, and each object's `users`. It comes
	 * before any lock of the core, and no data call takes it.
	 */
	pthread_mutex_t mutex;
	unsigned users;
	struct braid_worker *only_worker; /* if set, every seat is at this one */
	struct braid_list trunks;	  /* see connected.c */
	struct braid_list poll_sets;	  /* which are not among its `users` */
	unsigned addressed_count;	  /* open endpoints that are not connections */
	uint64_t key_count;
	struct braid_eq *eq;
	bool reports_registrations;
};

struct braid_cq {
	struct fid_cq fid;
	struct braid_seat seat;
	struct braid_completion *first, **end;
	struct braid_pool operations, notes;
	size_t note_count; /* in the queue */
	size_t entry_size;
	unsigned reads_without_poll;
	struct braid_waiter waiter;
	unsigned signal_count, signals_taken;

	struct braid_domain *domain;
	unsigned users;
	enum fi_wait_obj wait_object;
	char error_text[BRAID_TEXT_SIZE]; /* of the last error that was read */
	struct fi_ops_cq ops;
};

struct braid_cntr {
	struct fid_cntr fid;
	struct braid_seat seat;
	uint64_t successes, failures;
	uint64_t seen_successes, seen_failures; /* by the application */
	struct braid_waiter waiter;

	struct braid_domain *domain;
	unsigned users;
	enum fi_wait_obj wait_object;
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

/* `flags` holds exactly one of BRAID_COUNTED. */
BRAID_INLINE unsigned braid_counted_kind(uint64_t flags)
{
	return __builtin_ctzll((flags & BRAID_COUNTED) / FI_READ);
}

/* Call it with the counter's worker. Accepts NULL. */
BRAID_INLINE void braid_count(struct braid_cntr *cntr, int error)
{
	if (likely(!cntr))
		return;
	++*(error ? &cntr->failures : &cntr->successes);
	braid_waiter_note_change(&cntr->waiter);
}

static inline unsigned braid_rights_of(uint64_t flags)
{
	return (flags & FI_REMOTE_READ ? BRAID_MAY_READ : 0) |
	       (flags & FI_REMOTE_WRITE ? BRAID_MAY_WRITE : 0);
}

/* What does not fit is cut, as fi_cm(3) says. */
static inline struct iovec braid_cm_data(const void *bytes, size_t size)
{
	return (struct iovec){(void *)bytes, bytes ? braid_min(size, BRAID_CM_DATA_MAX) : 0};
}

int braid_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		  const struct fi_info *hints, struct fi_info **info);
/* The IP header's byte for the DSCP that the program asks for, if it asks for one. */
int braid_traffic_class_of(const struct fi_info *info, int otherwise);
/* Whether braid can be what `hints` asks for. */
bool braid_info_is_served(const struct fi_info *hints);
uint64_t braid_caps_for(const struct fi_info *hints, enum fi_ep_type type);
/* The endpoint's auth_key, or else the domain's. Zeroes for none. */
struct braid_secret braid_secret_of(const struct fi_info *info, struct braid_secret of_domain);

int braid_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		      void *context);

/* A child of fork must refuse all work on its copies of the objects. Closing them only returns. */
static inline bool braid_domain_is_inherited(const struct braid_domain *domain)
{
	return braid_context_is_inherited(domain->context);
}

/* For the domain's mutex, or that of an object in it. A child of fork takes none of them. */
void braid_domain_lock(const struct braid_domain *domain, pthread_mutex_t *mutex);
void braid_domain_unlock(const struct braid_domain *domain, pthread_mutex_t *mutex);
/* Counts one more user of the domain, and gives it a seat unless that is NULL. */
int braid_domain_hold(struct braid_domain *domain, struct braid_seat *seat);
/* Undoes that, or gives -FI_EBUSY if `users`, those of the object, is not 0. It may be NULL. */
int braid_domain_release(struct braid_domain *domain, const unsigned *users,
			 struct braid_seat *seat);
/* Call these two with the domain's mutex. After the second, all seats are at one worker. */
int braid_domain_open_seat(struct braid_domain *domain, struct braid_seat *seat);
void braid_domain_unite(struct braid_domain *domain, const struct braid_seat *seat);

int braid_av_open(struct fid_domain *domain, struct fi_av_attr *attributes, struct fid_av **av,
		  void *context);
int braid_cq_open(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **cq,
		  void *context);
int braid_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attributes,
		    struct fid_cntr **cntr, void *context);
/* Whether it has changed since the application last saw it, which it now has. */
bool braid_cntr_take_news(struct braid_cntr *cntr);
int braid_poll_open(struct fid_domain *domain, struct fi_poll_attr *attributes,
		    struct fid_poll **poll);
/* For a domain that is closing. The sets that it leaves behind can only be closed. */
void braid_poll_disown_sets(struct braid_domain *domain);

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

int braid_query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		       struct fi_atomic_attr *attributes, uint64_t flags);

extern struct fi_ops_mr braid_mr_ops;

#endif
