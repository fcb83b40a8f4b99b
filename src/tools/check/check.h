/*
 * Between the files of braid-check. Rank 0 learns every host's rails, and orders one host after
 * another to test its way to the next. The tests are RMA, so the other end need only poll.
 */
#ifndef BRAID_TOOLS_CHECK_H
#define BRAID_TOOLS_CHECK_H

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "base/host.h"
#include "base/log.h"
#include "fabric/abi.h"
#include "pmix/client.h"
#include "rail/rail.h"
#include "tools/command.h"

#define POOL_SIZE BRAID_MIB
#define PROBLEM_SIZE 160
#define CHECKED_RAILS_MAX 16

struct options {
	bool prints_json, tests_all_pairs;
	double timeout_s;
};

extern struct options options;
extern struct braid_job job;

/* These three cross the wire. */
struct rail {
	char name[BRAID_NAME_SIZE];
	char problem[PROBLEM_SIZE]; /* empty if it has an endpoint */
	struct braid_locator locator;
	uint64_t bits_per_second;
	uint8_t address[64];
	uint64_t pool_address, pool_key;
};

struct host {
	char name[BRAID_NAME_SIZE];
	uint64_t node;
	uint32_t rank, rail_count;
	struct rail rails[CHECKED_RAILS_MAX];
};

enum outcome {
	GOOD,
	UNTRIED, /* our rail is down */
	UNMATCHED,
	PEER_DOWN,
	DEAD,
	DEAD_WHEN_LARGE,
	CORRUPT,
	UNREPORTED,
};

struct result {
	enum outcome outcome;
	unsigned peer_rail;
	double latency_us, megabytes_per_s;
	double least_latency_us; /* what is judged, since a busy host lengthens the others */
};

/* One host's rails, towards another host. */
struct trial {
	const struct host *from, *to;
	struct result results[CHECKED_RAILS_MAX];
};

/* port.c: an endpoint with all that it needs. */
struct port {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *pool;
};

struct operation {
	bool is_over;
	int error;
};

/* With the settings that are in the environment now. */
int port_open(struct port *port, uint64_t caps);
void port_close_all(void);
/* Polls every port. Returns the operation's error, or FI_ETIMEDOUT. */
int port_await(const struct operation *operation, double limit_s);
double seconds_now(void);

/* trial.c */
void find_rails(struct host *self, bool is_alone);
void open_rails(struct host *self);
void try_rails(const struct host *self, const struct host *peer, struct result *results);
/* The longest that this can take. */
double trial_limit_s(void);

/* job.c: collective. Rank 0 gets the findings, and the others nothing. */
struct findings {
	size_t host_count, trial_count, silent_count;
	struct host *hosts;
	struct trial *trials;
	uint32_t *silent_ranks;
	bool is_one_host;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `at` is declared. */
#define each_trial(at, findings) \
	for (const struct trial *at = (findings)->trials; \
	     at < (findings)->trials + (findings)->trial_count; at++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct findings run_trials(void);

/* faults.c */
struct fault {
	const char *kind, *host, *rail, *peer_host, *peer_rail;
	char *text;
};

/* Ends with one that has no kind. */
struct fault *find_faults(const struct findings *findings);

/* report.c */
void print_report(const struct findings *findings, const struct fault *faults);

#endif
