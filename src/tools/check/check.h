/*
 * Between the files of braid-check. Rank 0 learns every host's rails, and orders one host after
 * another to test its way to the next. The tests are RMA, so the other end need only poll.
 */
#ifndef BRAID_TOOLS_CHECK_H
#define BRAID_TOOLS_CHECK_H

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <signal.h>

#include "base/host.h"
#include "base/log.h"
#include "base/map.h"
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
	double min_megabytes_per_s, max_latency_us; /* 0 for none */
	double max_loss_percent;
	double min_port_percent; /* negative to choose by the kind of rail */
};

extern struct options options;
extern struct braid_job job;
/* By a signal. Waits then end at once, so that rank 0 can still report. */
extern volatile sig_atomic_t is_interrupted;

/* How to reach one endpoint of a rail. */
struct doorway {
	uint8_t address[64];
	uint64_t pool_address, pool_key;
};

/* These three cross the wire. */
struct rail {
	char name[BRAID_NAME_SIZE];
	char problem[PROBLEM_SIZE]; /* empty if it has its endpoints */
	struct braid_locator locator;
	uint64_t bits_per_second;
	bool is_emulated;
	/* RC repairs its losses unseen, so they are counted on an endpoint that has no RC. */
	struct doorway for_speed, for_loss;
};

struct host {
	char name[BRAID_NAME_SIZE];
	uint64_t node;
	uint32_t rank, rail_count;
	struct rail rails[CHECKED_RAILS_MAX];
};

enum outcome {
	UNTESTED,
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
	uint32_t sent_count, lost_count; /* of the datagrams that test for loss */
	uint32_t resend_count;		 /* in all its tests */
	uint32_t test_count;
};

static inline double loss_percent_of(const struct result *result)
{
	return result->lost_count
		       ? 100.0 * result->lost_count / (result->sent_count + result->lost_count)
		       : 0;
}

static inline int compare_doubles(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* One host's rails, towards another host. */
struct trial {
	const struct host *from, *to;
	struct result *results; /* for each rail of the first */
	unsigned due_rails;	/* a bit for each that is to be tested next */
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
void find_rails(struct host *self, const struct braid_settings *settings, bool is_alone);
/* It changes the settings in the environment. */
void open_rails(struct host *self);
void try_rails(const struct host *self, const struct host *peer, unsigned due_rails,
	       struct result *results);
/* The longest that this can take. */
double trial_limit_s(void);

/* job.c: collective. Rank 0 gets the findings, and the others nothing. */
struct findings {
	size_t host_count, trial_count, silent_count;
	struct host *hosts;
	struct trial *trials;
	struct host *silent_hosts; /* each with only a rank and, if PMIx has it, a name */
	bool is_one_host;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `at` is declared. */
#define each_trial(at, findings) \
	for (const struct trial *at = (findings)->trials; \
	     at < (findings)->trials + (findings)->trial_count; at++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct findings run_trials(void);
/* On rank 0: the due rails of trials that share no host. */
void run_together(struct trial **trials, size_t count);

/* schedule.c: on rank 0, once it knows the hosts. */
void run_schedule(struct findings *findings);
void take_result(struct result *kept, const struct result *new);

/* standards.c */
struct standards {
	const struct findings *findings;
	struct braid_map mixed_names; /* of rails whose speeds differ between hosts */
	struct braid_map by_class;
};

/* They hold until a result changes. */
struct standards standards_of(const struct findings *findings);
void standards_free(struct standards *standards);
/* These three are for a good result. The first gives NULL if it is fast enough, or else text to
 * free. */
char *explain_slowness(struct standards *standards, const struct trial *trial, unsigned index);
bool is_lossy(const struct result *result);
/* Negative if the ports report no speed. */
double port_share_of(const struct trial *trial, unsigned index);
/* A bit for each rail that works, but is slow or lossy. */
unsigned suspects_in(struct standards *standards, const struct trial *trial);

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
