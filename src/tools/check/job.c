/* Rank 0's orders and the others' results, which travel on an endpoint that has every rail. */
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/check/check.h"

/* For ranks to start, unless FI_BRAID_TIMEOUT is set. */
#define START_LIMIT "60"
#define FOR_EVER_S 1e9

enum task {
	OPEN_RAILS,
	OPEN_RAILS_ALONE,
	TRY_PEER,
	FINISH
};

struct order {
	enum task task;
	unsigned rails;
	union {
		struct host peer;
		/* Those of rank 0's environment, which mpirun gives to no other host. Each ends in
		 * a 0. */
		char settings[4096];
	};
};

static struct port control;
static struct host self;

/* A launcher ends the job if a rank fails, and rank 0 could then not report on it. */
static _Noreturn void drop_out(const char *text)
{
	errx(job.rank ? EXIT_SUCCESS : EXIT_FAILURE, "%s: %s", self.name, text);
}

static void must(ssize_t result, const char *what)
{
	if (result < 0)
		drop_out(command_format("cannot %s: %s", what, fi_strerror((int)-result)));
}

/* A loss shows when the answer fails to come. */
static void send_to(uint32_t rank, const void *bytes, size_t size)
{
	fi_inject(control.ep, bytes, size, rank);
}

_Static_assert(sizeof(struct order) <= 8192, "it is injected");

static struct operation *expect_from(uint32_t rank, void *bytes, size_t size)
{
	struct operation *receive = command_allocate(1, sizeof(*receive));

	if (fi_recv(control.ep, bytes, size, NULL, rank, receive))
		*receive = (struct operation){true, FI_EHOSTUNREACH};
	return receive;
}

/* Frees the receive, unless a signal has left it posted. */
static bool has_come(struct operation *receive, double limit_s)
{
	if (port_await(receive, limit_s) && !receive->is_over) {
		fi_cancel(&control.ep->fid, receive);
		/* Ends: it is cancelled, or else its message is arriving. */
		port_await(receive, FOR_EVER_S);
	}

	bool has_succeeded = receive->is_over && !receive->error;
	if (receive->is_over)
		free(receive);
	return has_succeeded;
}

static void prepare(bool is_alone)
{
	static struct braid_settings settings;
	char complaint[4 * BRAID_TEXT_SIZE];

	if (braid_settings_read(&settings, complaint, sizeof(complaint)))
		drop_out(complaint);
	find_rails(&self, &settings, is_alone);
	open_rails(&self);
}

static void pack_settings(struct order *order)
{
	char *at = order->settings, *end = at + sizeof(order->settings);

	for (size_t i = 0; braid_setting_at(i); i++) {
		enum braid_origin origin;
		const char *value = braid_setting_value(i, &origin);

		if (origin == BRAID_FROM_ENVIRONMENT &&
		    strlen(value) + BRAID_SETTING_COUNT < (size_t)(end - at))
			at = stpcpy(at, value);
		*at++ = '\0';
	}
}

/* A host's own environment outranks them. */
static void adopt_settings(const struct order *order)
{
	const char *at = order->settings;

	for (size_t i = 0; braid_setting_at(i); i++, at += strlen(at) + 1) {
		char *name = command_format(BRAID_SETTING_PREFIX "%s", braid_setting_at(i)->name);
		enum braid_origin origin;

		braid_setting_value(i, &origin);
		if (*at && origin != BRAID_FROM_ENVIRONMENT)
			setenv(name, at, true);
		free(name);
	}
}

static void obey(void)
{
	static struct order order;
	struct result results[CHECKED_RAILS_MAX] = {0};

	send_to(0, &self, offsetof(struct host, rails));
	do {
		/* Ends: the receive fails if rank 0 dies or cannot be reached. */
		if (!has_come(expect_from(0, &order, sizeof(order)), FOR_EVER_S))
			drop_out(is_interrupted ? "a signal ended the check"
						: "rank 0 cannot be reached");
		if (order.task == TRY_PEER) {
			try_rails(&self, &order.peer, order.rails, results);
			send_to(0, results, sizeof(results));
		} else if (order.task != FINISH) {
			adopt_settings(&order);
			prepare(order.task == OPEN_RAILS_ALONE);
			send_to(0, &self, sizeof(self));
		}
	} while (order.task != FINISH);
}

/* Fills in all hosts but the first, and drops those that stay silent. */
static void gather(struct findings *findings)
{
	struct operation **receives = command_allocate(findings->host_count, sizeof(void *));
	size_t count = findings->host_count;
	struct host *hosts = findings->hosts;
	bool *has_answered = command_allocate(count, sizeof(bool));

	for (size_t i = 1; i < count; i++)
		receives[i] = expect_from(hosts[i].rank, &hosts[i], sizeof(*hosts));
	/* Ends: a receive fails when its rank has not been reached for FI_BRAID_TIMEOUT. */
	for (size_t i = 1; i < count; i++)
		has_answered[i] = has_come(receives[i], FOR_EVER_S);
	findings->host_count = 1;
	for (size_t i = 1; i < count; i++) {
		if (has_answered[i]) {
			hosts[findings->host_count++] = hosts[i];
			continue;
		}

		struct host *silent =
			COMMAND_EXTEND(findings->silent_hosts, findings->silent_count);
		*silent = hosts[i];
		if (!*silent->name)
			braid_pmix_host_of(silent->rank, silent->name, sizeof(silent->name));
	}
	hosts[0] = self;
	free(has_answered);
	free(receives);
}

/* The first rank of each host stands for it. If there is one host, each rank counts as one. */
static void choose_hosts(struct findings *findings)
{
	struct host *hosts = findings->hosts;
	size_t count = findings->host_count;
	struct braid_map seen = {0};

	findings->is_one_host = true;
	for (size_t i = 1; i < count; i++)
		findings->is_one_host &= hosts[i].node == self.node;
	if (findings->is_one_host)
		return;
	findings->host_count = 0;
	for (size_t i = 0; i < count; i++)
		if (!braid_map_get(&seen, hosts[i].node) &&
		    !braid_map_put(&seen, hosts[i].node, &seen))
			hosts[findings->host_count++] = hosts[i];
	braid_map_destroy(&seen);
}

static void meet_hosts(struct findings *findings)
{
	static struct order order;

	findings->hosts = command_allocate(job.size, sizeof(struct host));
	findings->host_count = job.size;
	for (uint32_t rank = 0; rank < job.size; rank++)
		findings->hosts[rank].rank = rank;
	gather(findings);
	choose_hosts(findings);
	order.task = findings->is_one_host ? OPEN_RAILS_ALONE : OPEN_RAILS;
	pack_settings(&order);
	for (size_t i = 1; i < findings->host_count; i++)
		send_to(findings->hosts[i].rank, &order, sizeof(order));
	prepare(findings->is_one_host);
	gather(findings);
	for (size_t i = 0; i < findings->host_count && findings->is_one_host; i++)
		braid_append(findings->hosts[i].name, BRAID_NAME_SIZE, "/%u",
			     findings->hosts[i].rank);
}

void run_together(struct trial **trials, size_t count)
{
	struct report {
		struct operation *receive;
		struct result results[CHECKED_RAILS_MAX];
	} *reports = command_allocate(count, sizeof(*reports));
	static struct order order = {.task = TRY_PEER};

	for (size_t i = 0; i < count; i++) {
		if (!trials[i]->from->rank)
			continue;
		order.rails = trials[i]->due_rails;
		order.peer = *trials[i]->to;
		reports[i].receive = expect_from(trials[i]->from->rank, reports[i].results,
						 sizeof(reports[i].results));
		send_to(trials[i]->from->rank, &order, sizeof(order));
	}
	for (size_t i = 0; i < count; i++)
		if (!trials[i]->from->rank)
			try_rails(&self, trials[i]->to, trials[i]->due_rails, reports[i].results);

	double deadline = seconds_now() + trial_limit_s();
	for (size_t i = 0; i < count; i++) {
		bool is_lost = reports[i].receive &&
			       !has_come(reports[i].receive, deadline - seconds_now());

		/* What a signal has cut short says nothing of the rail. */
		for (unsigned rail = 0; rail < trials[i]->from->rail_count && !is_interrupted;
		     rail++)
			if (trials[i]->due_rails >> rail & 1)
				take_result(&trials[i]->results[rail],
					    is_lost ? &(struct result){.outcome = UNREPORTED}
						    : &reports[i].results[rail]);
	}
	if (!is_interrupted)
		free(reports);
} /* NOLINT(clang-analyzer-unix.Malloc): after a signal, receives may still fill them. */

static void lead(struct findings *findings)
{
	meet_hosts(findings);
	run_schedule(findings);
	for (uint32_t rank = 1; rank < job.size; rank++)
		send_to(rank, &(enum task){FINISH}, sizeof(enum task));
}

/* Rails that are under suspicion must not be the only ones that carry the results. */
static void open_control(void)
{
	static const char *const changed[][2] = {
		{"FI_BRAID_RAILS", "all"}, {"FI_BRAID_LINKS", "all"}, {"FI_BRAID_TIMEOUT", NULL}};
	char *saved[BRAID_COUNT(changed)];

	for (size_t i = 0; i < BRAID_COUNT(changed); i++) {
		saved[i] = command_format("%s", getenv(changed[i][0]) ?: "");
		setenv(changed[i][0], changed[i][1] ?: *saved[i] ? saved[i] : START_LIMIT, true);
	}
	must(port_open(&control, FI_MSG | FI_DIRECTED_RECV), "open an endpoint");
	must(fi_av_insertsym(control.av, "rank0", job.rank ? 1 : job.size, "0", 1, NULL, 0, NULL),
	     "name the job's ranks");
	for (size_t i = 0; i < BRAID_COUNT(changed); i++) {
		setenv(changed[i][0], saved[i], true);
		free(saved[i]);
	}
}

struct findings run_trials(void)
{
	struct findings findings = {0};

	braid_host_name(self.name, sizeof(self.name));
	self.node = braid_host_node_hash();
	self.rank = job.rank;
	open_control();
	if (job.rank == 0)
		lead(&findings);
	else
		obey();
	return findings;
}
