/* The fi_* objects. An object cannot close while others use it, which `users` counts. */
#ifndef BRAID_FABRIC_OBJECTS_H
#define BRAID_FABRIC_OBJECTS_H

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include "base/lock.h"
#include "ops/engine.h"

#define BRAID_PRIMARY_CAPS (FI_MSG | FI_TAGGED | FI_DIRECTED_RECV)
#define BRAID_DIRECTIONS (FI_SEND | FI_RECV)
#define BRAID_REACH_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define BRAID_CAPS (BRAID_PRIMARY_CAPS | BRAID_DIRECTIONS | BRAID_REACH_CAPS)
#define BRAID_TX_OP_FLAGS (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | BRAID_NEEDS_REPLY)
#define BRAID_RX_OP_FLAGS FI_COMPLETION

struct braid_fabric {
	struct fid_fabric fid;
	atomic_uint users;
};

struct braid_domain {
	struct fid_domain fid;
	/* Guards everything in this domain. */
	struct braid_lock lock;
	struct braid_list endpoints; /* enabled ones */
	unsigned idle_polls;
	atomic_uint idle_polls_per_yield;
	/* Read by the stand-in without the lock, to tell whether the application is polling. */
	atomic_uint poll_count;
	unsigned users;

	struct braid_fabric *fabric;
	struct braid_ticker *stand_in;
	unsigned poll_count_at_last_look;
	uint64_t nap_ns;
	struct braid_settings settings;
	struct braid_rails rails;
};

struct braid_av {
	struct fid_av fid;
	struct braid_domain *domain;
	unsigned users;
	struct braid_address *addresses; /* a removed one is all zeroes */
	size_t count, capacity;
	size_t lowest_gap; /* no removed entry lies below this */
};

struct braid_cq {
	struct fid_cq fid;
	struct braid_domain *domain;
	struct braid_completions completions;
	size_t entry_size;
	unsigned reads_without_poll;
	unsigned users;
	char error_text[BRAID_TEXT_SIZE]; /* of the last error that was read */
};

/* The sending or the receiving side of an endpoint. */
struct braid_side {
	bool is_ready;
	uint64_t op_flags;     /* for calls that take none */
	uint64_t forced_flags; /* FI_COMPLETION, unless completions are selective */
	struct braid_cq *cq;
};

struct braid_endpoint {
	struct fid_ep fid;
	struct braid_domain *domain;
	struct braid_peer **peers; /* by fi_addr_t; NULL until first used */
	size_t peer_capacity;
	struct braid_side tx, rx;
	uint64_t caps;
	struct braid_av *av;
	struct braid_list link;
	struct braid_engine engine;
};

int braid_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		  const struct fi_info *hints, struct fi_info **info);
/* Whether braid can be what `hints` asks for. */
bool braid_info_is_served(const struct fi_info *hints);
uint64_t braid_caps_for(uint64_t asked);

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

int braid_cq_open(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **cq,
		  void *context);
int braid_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
			void *context);

extern struct fi_ops_msg braid_msg_ops;
extern struct fi_ops_tagged braid_tagged_ops;
extern struct fi_ops_mr braid_mr_ops;

#endif
