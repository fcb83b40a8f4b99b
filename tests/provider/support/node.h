/* A node is an endpoint with a fabric, domain, address vector and completion queue of its own. */
#ifndef BRAID_TESTS_PROVIDER_NODE_H
#define BRAID_TESTS_PROVIDER_NODE_H

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include "tests/provider/support/program.h"

#define API_VERSION FI_VERSION(1, 17)
#define NAME_SIZE 56
#define MOST_NODES 8

struct name {
	uint8_t bytes[NAME_SIZE];
};

/* Zero gives the usual choice for each. */
struct node_options {
	enum fi_ep_type type;
	bool shares_contexts;
	uint64_t with_caps, without_caps;
	uint64_t op_flags;
	uint64_t bind_flags;
	enum fi_threading threading;
	enum fi_av_type av_type;
	int context_bits;
	enum fi_cq_format cq_format;
	size_t cq_size;
	enum fi_wait_obj wait_object;
	int mr_mode;
	uint32_t address_format;
	const char *auth_key, *domain_auth_key;
	/* Arguments of fi_getinfo. */
	const char *host, *port;
	uint64_t lookup_flags;
};

struct node {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_eq *eq; /* of a connected one */
	struct fid_ep *ep;
	struct name name;
	/* Its place in every node's table, once it has joined. */
	fi_addr_t address;
	/* Waiting for an operation still drives this node, but leaves its completions queued. */
	bool keeps_completions;
	/*
	 * Completions of peers' writes with CQ data, which have no context: how many, and the last.
	 */
	unsigned notice_count;
	struct fi_cq_tagged_entry notice;
	fi_addr_t last_source;
};

/* The options of every node opened from now on. */
extern struct node_options node_options;
/* Those that were closed have no `ep`. */
extern struct node nodes[MOST_NODES];
extern size_t node_count;

struct fi_info *usual_hints(void);

/* Opens all the objects but the endpoint. */
struct node *node_prepare(void);
/* Opens all the objects, but neither binds nor enables the endpoint. */
struct node *node_create(void);
void node_enable(struct node *node);
/* Binds the address vector and the queue of a created node, and enables it. */
struct node *node_start(struct node *node);
/* Makes the newest node known to itself and to all before it, and them to it. */
struct node *node_introduce(struct node *node);
/* An enabled node with an empty address vector. */
struct node *node_open(void);
/* An enabled node that knows, and is known to, itself and all that joined before it. */
struct node *node_join(void);

/* One more enabled endpoint on its address vector and queue. */
struct fid_ep *node_add_endpoint(struct node *node);

fi_addr_t node_insert(struct node *node, const struct name *name);

/* Returns what braid printed. Fails if any traffic took a link other than the one under test. */
const char *node_close(struct node *node);

/* Its two halves, for a test with objects of its own to close in between. */
const char *node_close_endpoint(struct node *node);
void node_close_rest(struct node *node);
/* Closes the nodes that are open. Fails unless the link under test carried something. */
void close_all(void);

/* Starts the counters below from zero, for a test that goes on with another link. */
void forget_closed(void);

/* A counter of FI_BRAID_STATS, summed over the closed nodes. */
uint64_t closed_total(const char *link, const char *counter);

#endif
