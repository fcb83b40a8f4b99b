/*
 * braid, as its front ends see it. This is the interface of libbraid.so, which links neither
 * libfabric nor MPI. It is private to one release.
 *
 * A *context* has the rails, the MRs, the registration cache and a progress thread. A *worker* is a
 * lock, with the endpoints that one poll serves. Workers of a context share nothing on the fast
 * path. An *endpoint* has an address, its own links, and a *peer* for each endpoint that it meets.
 *
 * The caller owns each request. A call that takes one either gives an error, a negative errno, and
 * leaves the request alone; or it gives 0, and the request's hook runs exactly once, perhaps before
 * the call returns. base/request.h and base/bindings.h have the types.
 *
 * Each group of calls below says whether it needs the worker's lock. Those that do not must be made
 * with no worker's lock held.
 */
#ifndef BRAID_CORE_CORE_H
#define BRAID_CORE_CORE_H

#include "base/bindings.h"
#include "base/secret.h"
#include "base/settings.h"
#include "base/stats.h"
#include "base/waiter.h"
#include "core/worker.h"

#pragma GCC visibility push(default)

struct braid_context;
struct braid_endpoint;
struct braid_mr;

/* ---- The host and the job. No lock. ---- */

/* It prints what is wrong with a setting, since a runtime seldom does. */
int braid_read_settings(struct braid_settings *settings);

/* The best NIC that some settings allow. It has no pointers, so that it can be copied. */
struct braid_survey {
	bool has_nic, is_infiniband, is_on_pci;
	char name[BRAID_NAME_SIZE], firmware[64];
	uint32_t vendor, part, version;
	unsigned pci[4]; /* domain, bus, device and function */
	struct braid_ip ip;
	size_t mtu;
	uint64_t bits_per_second;
	size_t datagram_size_max; /* 0 if there is no rail for datagrams */
};

/* `device`, if not NULL, is the only NIC to use. It changes nothing in the process. */
int braid_survey(const struct braid_settings *settings, const char *device,
		 struct braid_survey *survey);
bool braid_is_own_ip(const struct braid_ip *ip);
/* The address from which this host would send to `to`. With NULL or no route, its main one. */
struct braid_ip braid_own_ip(const struct braid_ip *to, bool is_v4);

/* Whether a context with these settings would take buffers that are on a GPU. */
bool braid_takes_gpu_memory(const struct braid_settings *settings);

/* Joins PMIx, so that peers can be named by rank. False if no launcher serves it. */
bool braid_join_job(uint32_t *job, uint32_t *rank_count);
/* Lets peers fetch our records. Call it only once the runtime has published its own data. */
void braid_publish(void);
void braid_leave_job(void);

/* -EINVAL if malformed, or -ENOPROTOOPT if its first byte is another wire version. */
int braid_contact_read(struct braid_contact *contact, const void *address);
struct braid_address braid_contact_address(const struct braid_contact *contact);

/* ---- Contexts. No lock. ---- */

int braid_context_open(const struct braid_settings *settings, const char *device,
		       struct braid_context **opened);
/* After its workers and MRs. */
void braid_context_close(struct braid_context *context);
/*
 * Whether this process is a child of the one that opened it. A child shares its parent's rings,
 * sockets and queue pairs. It must make no call but those that close, lock or poll.
 */
bool braid_context_is_inherited(const struct braid_context *context);

/*
 * Marks a buffer of segments if any is on a GPU that the context takes. A buffer that has not been
 * through here is the host's. The first call for an allocation waits for the default stream.
 */
void braid_locate(struct braid_context *context, struct braid_buffer *buffer);

/* ---- Workers. No lock. ---- */

/* Unless it `is_shared`, the caller's threads take turns by themselves. NULL if memory is short. */
struct braid_worker *braid_worker_open(struct braid_context *context, bool is_shared);
/* Counts one more or one less user. The last one frees it. */
void braid_worker_hold(struct braid_worker *worker);
void braid_worker_release(struct braid_worker *worker);
/* From now on, threads may call at once. */
void braid_worker_share(struct braid_worker *worker);
/* Makes two shared workers one. Either handle then leads to it. */
void braid_worker_merge(struct braid_worker *worker, struct braid_worker *other);
/* The same, for all of its context. */
void braid_worker_merge_all(struct braid_worker *worker);

struct braid_worker *braid_enter_slowly(struct braid_worker *worker);
void braid_leave_slowly(struct braid_worker *worker);

/* After false, braid_enter_slowly must follow. */
BRAID_INLINE bool braid_enter_quickly(struct braid_worker *worker)
{
	return braid_lock_quickly(&worker->lock);
}

/* Takes the lock. Use the result until you leave: after a merge it is another handle. */
BRAID_INLINE struct braid_worker *braid_enter(struct braid_worker *worker)
{
	return braid_enter_quickly(worker) ? worker : braid_enter_slowly(worker);
}

/* A shared worker may do its chores and poll here, so hooks can still run. */
BRAID_INLINE void braid_leave(struct braid_worker *worker)
{
	if (!braid_unlock_quickly(&worker->lock))
		braid_leave_slowly(worker);
}

/* For calls that any thread may make, even if the worker is not shared. */
struct braid_worker *braid_enter_for_control(struct braid_worker *worker);

static inline void braid_leave_control(struct braid_worker *worker)
{
	braid_leave_slowly(worker);
}

/* Yields the processor if that is of use, and serves a worker that nobody polls. */
void braid_rest(struct braid_worker *worker);
/*
 * Polls briefly and then sleeps, until `is_over`, which runs under the lock. False at the deadline.
 */
bool braid_wait(struct braid_worker *worker, struct braid_waiter *waiter,
		bool (*is_over)(void *argument), void *argument, uint64_t deadline_ns);
/* The application will now wait for something else, so the progress thread must take over. */
void braid_hand_over(struct braid_worker *worker);

/* ---- Polling. With the lock. ---- */

/* Returns the number of events. */
unsigned braid_poll(struct braid_worker *worker);

/* The same for a caller that is waiting. True if that keeps finding nothing, and should rest. */
BRAID_INLINE bool braid_progress(struct braid_worker *worker)
{
	bool is_idle = !braid_poll(worker);

	if (likely(is_idle && ++worker->idle_polls <= atomic_load_explicit(&worker->polls_per_rest,
									   memory_order_relaxed)))
		return false;
	worker->idle_polls = 0;
	return is_idle;
}

/* A caller that sends between its polls is not waiting. */
BRAID_INLINE void braid_note_busy(struct braid_worker *worker)
{
	worker->idle_polls = 0;
}

/* Whether a send with BRAID_POLL_FOLLOWS has been held back for that poll. */
BRAID_INLINE bool braid_owes_poll(const struct braid_worker *worker)
{
	return worker->attention.has_deferred_frames;
}

/* Makes the waiter's descriptor unreadable until its next change. braid_hand_over must follow. */
int braid_arm(struct braid_worker *worker, struct braid_waiter *waiter);

/* ---- Endpoints. No lock. ---- */

enum braid_endpoint_kind {
	BRAID_RELIABLE,
	BRAID_DATAGRAMS,   /* messages are sent once, whole, and may be lost */
	BRAID_CONNECTIONS, /* see core/connection.h */
};

struct braid_endpoint_config {
	enum braid_endpoint_kind kind;
	const struct braid_ip_port *bootstrap; /* NULL for no bootstrap port */
	struct braid_secret secret;	       /* endpoints talk only if theirs are equal */
};

/* One of the endpoints of an address. Its bindings must outlive it. */
struct braid_sibling {
	struct braid_worker *worker;
	struct braid_bindings *bound;
	struct braid_endpoint *opened;
};

/* Opens all or none. The first answers at the address, and is to be closed last. */
int braid_endpoints_open(const struct braid_endpoint_config *config, struct braid_sibling *siblings,
			 unsigned count);
/* Delivers what it has accepted and takes leave of its peers. Posted receives are discarded. */
void braid_endpoint_close(struct braid_endpoint *endpoint);
/* Only the first part of that: it returns when each send has finished. */
void braid_endpoint_drain(struct braid_endpoint *endpoint);
/* Discards the posted receives and awaits the others. Long messages are refused until it starts. */
void braid_endpoint_stop_receiving(struct braid_endpoint *endpoint);
void braid_endpoint_start_receiving(struct braid_endpoint *endpoint);

void braid_endpoint_contact(struct braid_endpoint *endpoint, struct braid_contact *contact);
/* Its whole record, which names it as an address does but has every rail. Returns the size. */
#define BRAID_RECORD_BYTES 472
size_t braid_endpoint_record(struct braid_endpoint *endpoint, uint8_t bytes[BRAID_RECORD_BYTES]);
/* Over all of its links, so far. */
struct braid_link_stats braid_endpoint_totals(struct braid_endpoint *endpoint);
/* The longest message that it can send. */
size_t braid_endpoint_size_max(struct braid_endpoint *endpoint);

/* A matcher serves the endpoints of one worker. `divide` may be NULL. NULL if memory is short. */
struct braid_matcher *braid_matcher_open(braid_divide_fn *divide);
/* With the lock, and after those endpoints. Its receives are discarded. Accepts NULL. */
void braid_matcher_close(struct braid_matcher *matcher);

/* ---- Peers. With the lock. ---- */

/*
 * A name is the caller's own small number. A peer is valid only until the caller leaves or polls,
 * since two may turn out to be one. NULL if the name has none yet.
 */
BRAID_INLINE struct braid_peer *braid_peer_named(const struct braid_bindings *bound, uint64_t name)
{
	return likely(name < bound->name_capacity) ? bound->named[name] : NULL;
}

/* Names an address or a record, and contacts nobody. `peer_count` is how many there may be. */
int braid_peer_name(struct braid_endpoint *endpoint, uint64_t name, const void *address,
		    size_t size, size_t peer_count, struct braid_peer **peer);
/* A sibling of the peer that has this name, to send to. Receives name the first for all of them. */
int braid_peer_sibling(struct braid_endpoint *endpoint, uint64_t name, unsigned sibling,
		       struct braid_peer **peer);
/* The peer itself stays, with its operations. */
void braid_peer_forget(struct braid_endpoint *endpoint, uint64_t name,
		       const struct braid_contact *contact);
/* Whether the endpoint has a peer for it, named or not. */
bool braid_peer_is_known(struct braid_endpoint *endpoint, const struct braid_contact *contact);

/* ---- Messages. With the lock. ---- */

/*
 * Sends up to BRAID_INJECT_MAX bytes, with no request. False if it needs braid_send. `flags` may
 * have BRAID_TAGGED, BRAID_WITH_DATA and BRAID_POLL_FOLLOWS; `data` is 0 without the second.
 */
bool braid_send_now(struct braid_peer *peer, uint64_t tag, uint64_t data, const void *bytes,
		    size_t length, unsigned flags);
/* Messages to one peer match in the order sent. It may poll. */
int braid_send(struct braid_peer *peer, uint64_t tag, uint64_t data, struct braid_request *request);

/* `source` is NULL for any. A tag matches where it differs only in the bits of `ignore`. */
int braid_receive(struct braid_matcher *matcher, struct braid_peer *source, uint64_t tag,
		  uint64_t ignore, struct braid_request *request);
/*
 * Describes the tagged message that such a receive would take. The status has ENOMSG if there is
 * none, or EHOSTUNREACH if none can come. With a `claim`, which is any address that is not claiming
 * another, it is set aside for braid_receive_claimed.
 */
int braid_probe(struct braid_matcher *matcher, struct braid_peer *source, uint64_t tag,
		uint64_t ignore, const void *claim, struct braid_status *status);
int braid_receive_claimed(struct braid_matcher *matcher, const void *claim,
			  struct braid_request *request);
/* Finishes an unmatched receive of this `status.context` with ECANCELED. False if there is none. */
bool braid_cancel(struct braid_matcher *matcher, const void *context);

/* ---- RMA and atomics. With the lock. ---- */

/*
 * It finishes once it has taken effect. Of the request, which may be NULL, only the hook and the
 * status are used. It may poll.
 */
int braid_access(struct braid_peer *peer, struct braid_access *access,
		 struct braid_request *request);
/*
 * Finishes when all earlier accesses to the peer have, or for NULL all of the endpoint's. It gives
 * their first error, or that of one which had no request and failed since the last such flush.
 */
void braid_flush(struct braid_endpoint *endpoint, struct braid_peer *peer,
		 struct braid_request *request);

/* ---- Memory regions. No lock. ---- */

struct braid_mr_config {
	struct iovec range;
	uint64_t key;
	uint64_t base;	 /* the address by which accesses name the first byte */
	unsigned rights; /* of peers; with none, the key means nothing */
	bool is_sent_from, is_received_into;
	bool may_be_on_gpu;
	bool keeps_its_pages; /* so that NICs may keep them, and peers may get RDMA keys */
	size_t owner_size;    /* see braid_mr_owner */
};

/* -ENOKEY if the key is taken. NICs register it when they first need it. */
int braid_mr_open(struct braid_context *context, const struct braid_mr_config *config,
		  struct braid_mr **opened);
/* It waits for the accesses that are being served. Afterwards no peer and no NIC can reach it. */
void braid_mr_close(struct braid_context *context, struct braid_mr *mr);
/* Room for the caller's own object, aligned to 8 bytes, until the close. */
void *braid_mr_owner(struct braid_mr *mr);
/* For a buffer's `descriptor`. */
void *braid_mr_descriptor(const struct braid_mr *mr);
/* `served` hears of each write to it from now on. This worker must be the context's only one. */
void braid_mr_count_writes(struct braid_worker *worker, struct braid_mr *mr, void *counter);

#pragma GCC visibility pop

#endif
