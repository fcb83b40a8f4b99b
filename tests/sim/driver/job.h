/* A job: ranks that each run the same function and hold one braid endpoint at a time. */
#ifndef BRAID_SIM_JOB_H
#define BRAID_SIM_JOB_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>

#include "tests/sim/core/process.h"
#include "tests/sim/model/cluster.h"
#include "tests/sim/model/refusals.h"

#define SIM_MOST_RANKS 64
#define SIM_NAME_SIZE 56
#define SIM_CONTEXT_BITS 2

enum sim_naming {
	SIM_BY_NAME,	   /* fi_av_insert, when a peer is first needed */
	SIM_BY_RANK,	   /* fi_av_insertsvc, when a peer is first needed */
	SIM_BY_RANK_TABLE, /* fi_av_insertsym, for the whole job at once */
	SIM_BY_PORT,	   /* fi_av_insertsvc with a host and a port, when a peer is first needed */
};

enum sim_waiting {
	SIM_POLLS,
	SIM_BLOCKS,		/* in fi_cq_sread */
	SIM_WATCHES_DESCRIPTOR, /* after fi_trywait */
};

/* What an endpoint's counters count. */
enum sim_tally {
	SIM_TALLY_SEND,
	SIM_TALLY_RECEIVE,
	SIM_TALLY_WRITE,
	SIM_TALLY_READ,
	/* Counting these two keeps peers from using RDMA. */
	SIM_TALLY_REMOTE_WRITE,
	SIM_TALLY_REMOTE_READ,
	SIM_TALLY_COUNT
};

struct sim_count {
	uint64_t successes, failures;
};

struct sim_rank {
	struct sim_process *process;
	/* FI_BRAID_*, read when the endpoint opens. NULL leaves the default. */
	const char *links, *rails, *rc_max, *timeout;
	const char *pkey, *service_level, *traffic_class, *gid, *cache_size, *ports;
	const char *domain_name, *auth_key;
	enum fi_ep_type type; /* FI_EP_RDM if unset. With FI_EP_MSG, rank 0 connects to rank 1 */
	enum sim_naming naming;
	enum sim_waiting waiting;
	unsigned barriers_entered;
	/*
	 * Where the endpoint listens: a node, or NULL for every address, and a port, or 0 for none.
	 */
	const char *bootstrap_node;
	const char *bootstrap_alias; /* what peers call the host, if not by its name */
	uint16_t bootstrap_port;
	bool reports_sources;
	bool has_one_thread; /* or else the seed decides */
	uint32_t address_format;
	int mr_mode;
	unsigned counter_count; /* the first tallies */
	/*
	 * If set, its endpoint is scalable, and all its traffic goes by the last of the contexts.
	 */
	unsigned context_count;

	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep, *rx_ep; /* the same, unless they are contexts */
	struct fid_ep *scalable;
	struct fid_eq *eq;
	struct fid_pep *listener;
	char name[SIM_NAME_SIZE];
	size_t name_size; /* 0 until the first endpoint is enabled */
	fi_addr_t addresses[SIM_MOST_RANKS];
	uint64_t inserted_at[SIM_MOST_RANKS];
	struct fid_cntr *counters[SIM_TALLY_COUNT];
	struct sim_count counted[SIM_TALLY_COUNT], due[SIM_TALLY_COUNT];
	struct sim_queue regions;
	struct sim_queue unannounced; /* peers' accesses whose CQ data has yet to be read here */

	struct sim_queue operations; /* all that it ever started, in order */
	size_t pending;
	/* Errors with no context, which report the loss of sends that had already completed. */
	unsigned orphan_errors;
	bool tolerates_orphan_errors;
	bool has_abandoned_operations;
};

extern struct sim_rank sim_ranks[SIM_MOST_RANKS];
extern int sim_job_size;

static inline int sim_my_rank(void)
{
	return sim_self()->rank;
}

static inline struct sim_rank *sim_me(void)
{
	return sim_self()->argument;
}

#define SIM_MUST(call) sim_must(#call, SIM_PERSIST(call))
void sim_must(const char *call, ssize_t result);

/* job.c */
struct sim_rank *sim_add_rank(struct sim_host *host);
/* Runs `body` in every rank, then checks the job's operations and looks for leaks. */
void sim_run_job(void (*body)(void), uint64_t deadline_ns);
/* Outside braid, as a launcher's barrier is, but polling the endpoint if one is open. */
void sim_barrier(void);
void sim_kill_rank(int rank);

/* endpoint.c; these act for the calling rank. */
struct fi_provider *sim_provider(void);
void sim_open(void);
/* Its first half: all but the endpoint. */
void sim_open_queues(void);
/* Makes the endpoint from `info`, binds it and enables it. */
void sim_open_endpoint(struct fi_info *info);
/* It is 1 at first. */
void sim_set_multi_receive_min(size_t size);
/* Returns the time that closing the endpoint took. */
uint64_t sim_close(void);
/* Waits for the peer's name, if that is how this rank finds its peers. */
fi_addr_t sim_address_of(int rank);
fi_addr_t sim_insert_rank(int rank);

/* connection.c. Those that return a value give the error of the event that they await, or 0. */
void sim_listen(void);
int sim_connect(void);
/* The caller passes it to sim_free_request. */
struct fi_info *sim_await_request(void);
void sim_free_request(struct fi_info *request);
int sim_accept(void);
int sim_await_event(uint32_t type);

#endif
