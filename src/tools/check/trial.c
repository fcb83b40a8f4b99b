/* Gives each rail an endpoint that has no other rail to fall back on, and measures it. */
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/check/check.h"

/* Enough for a peer to get its connection. */
#define WARM_UP_ROUNDS 100
#define LATENCY_SAMPLES 101
#define FIRST_LARGE_SIZE (64 * BRAID_KIB)
/* For each of the three parts of a measurement, though each makes a few transfers in any case. */
#define PART_S 0.3

static struct braid_rails rails;
static struct station {
	const struct braid_rail *rail;
	struct port port;
	uint64_t *pool; /* what peers write, then what we write, then what we read back */
} stations[CHECKED_RAILS_MAX];

struct target {
	struct station *station;
	fi_addr_t address;
	const struct rail *rail;
};

static bool is_listed(const struct host *self, const char *name)
{
	for (unsigned i = 0; i < self->rail_count; i++)
		if (!strcmp(self->rails[i].name, name))
			return true;
	return false;
}

/*
 * Those that a job's data would take: RDMA ports if there are any, and otherwise interfaces. A
 * doubtful one, such as a bridge for containers, is expected to lead nowhere if there is a better.
 */
void find_rails(struct host *self, bool is_alone)
{
	static struct braid_settings settings;
	char complaint[512];

	if (braid_settings_read(&settings, complaint, sizeof(complaint)))
		command_refuse("%s", complaint);
	braid_rails_open(&rails, &settings, NULL);
	for (const struct braid_rail *rail = rails.rails;
	     rail < rails.rails + rails.count && self->rail_count < CHECKED_RAILS_MAX; rail++) {
		struct rail *own = &self->rails[self->rail_count];

		if ((rails.nic_count && !rail->nic) || is_listed(self, rail->name) ||
		    (!is_alone && braid_ip_is_loopback(&rail->locator.ip)))
			continue;
		if (!is_alone && rail->locator.is_doubtful && self->rail_count &&
		    !self->rails[0].locator.is_doubtful)
			continue;
		stations[self->rail_count++].rail = rail;
		*own = (struct rail){.locator = rail->locator,
				     .bits_per_second = rail->bits_per_second};
		memcpy(own->name, rail->name, sizeof(own->name));
		snprintf(own->problem, sizeof(own->problem), "%s",
			 rail->is_up ? "" : rail->problem);
	}
}

static int open_station(struct station *station, struct rail *own)
{
	struct port *port = &station->port;

	setenv("FI_BRAID_RAILS", own->name, true);
	station->pool = command_allocate(3, POOL_SIZE);

	int error = port_open(port, FI_RMA);
	error = error ?: fi_getname(&port->ep->fid, own->address, &(size_t){sizeof(own->address)});
	error = error
			?: fi_mr_reg(port->domain, station->pool, 3 * POOL_SIZE,
				     FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0,
				     &port->pool, NULL);
	own->pool_address = (uintptr_t)station->pool;
	own->pool_key = error ? 0 : fi_mr_key(port->pool);
	return error;
}

void open_rails(struct host *self)
{
	char *timeout = command_format("%.0fms", 1000 * options.timeout_s);
	bool has_rc = rails.settings->links & BRAID_LINK_RC;

	setenv("FI_BRAID_LINKS", !rails.nic_count ? "udp" : has_rc ? "rc" : "ud", true);
	setenv("FI_BRAID_TIMEOUT", timeout, true);
	free(timeout);
	for (unsigned i = 0; i < self->rail_count; i++) {
		struct rail *own = &self->rails[i];
		int error = *own->problem ? 0 : open_station(&stations[i], own);

		if (error)
			snprintf(own->problem, sizeof(own->problem), "it gives no endpoint: %s",
				 fi_strerror(-error));
	}
}

/* The provider gives up on a silent peer, but not on one that answers and takes nothing. */
static double transfer_limit_s(void)
{
	return 3 * options.timeout_s;
}

double trial_limit_s(void)
{
	return CHECKED_RAILS_MAX * (30 * PART_S + 10 * transfer_limit_s());
}

/* Returns the seconds that it took, or a negative number if it failed. */
static double transfer(const struct target *target, bool is_write, size_t size)
{
	const struct port *port = &target->station->port;
	char *local = (char *)target->station->pool + (is_write ? 1 : 2) * POOL_SIZE;
	struct operation *operation = command_allocate(1, sizeof(*operation));
	double started = seconds_now();
	ssize_t error =
		is_write ? fi_write(port->ep, local, size, fi_mr_desc(port->pool), target->address,
				    target->rail->pool_address, target->rail->pool_key, operation)
			 : fi_read(port->ep, local, size, fi_mr_desc(port->pool), target->address,
				   target->rail->pool_address, target->rail->pool_key, operation);
	bool is_posted = !error;

	error = error ?: port_await(operation, transfer_limit_s());
	/* One that has timed out may yet complete. */
	if (!is_posted || operation->is_over)
		free(operation);
	return error ? -1 : seconds_now() - started; /* NOLINT(clang-analyzer-unix.Malloc) */
}

/* Writes a fresh pattern and reads it back. Gives the time of both, or else sets the outcome. */
static double send_and_verify(const struct target *target, size_t size, struct result *result)
{
	static uint64_t state = 1;
	uint64_t *out = target->station->pool + POOL_SIZE / sizeof(*out);

	for (size_t i = 0; i < size / sizeof(*out); i++)
		out[i] = state = state * 6364136223846793005ULL + 2 * job.rank + 1;

	double write_s = transfer(target, true, size);
	double read_s = write_s < 0 ? -1 : transfer(target, false, size);
	if (read_s < 0)
		result->outcome = size > sizeof(*out) ? DEAD_WHEN_LARGE : DEAD;
	else if (memcmp(out, (char *)out + POOL_SIZE, size) != 0)
		result->outcome = CORRUPT;
	return write_s + read_s;
}

static int compare_times(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* Fills in up to `most` times, and returns their number. */
static unsigned sample(const struct target *target, size_t size, double *times, unsigned most,
		       struct result *result)
{
	double deadline = seconds_now() + PART_S;
	unsigned count = 0;

	while (result->outcome == GOOD && count < most && (count < 3 || seconds_now() < deadline))
		times[count++] = send_and_verify(target, size, result);
	qsort(times, count, sizeof(*times), compare_times);
	return count;
}

static void measure(const struct target *target, struct result *result)
{
	double times[WARM_UP_ROUNDS + LATENCY_SAMPLES] = {0};
	size_t size = FIRST_LARGE_SIZE;

	sample(target, sizeof(uint64_t), times, WARM_UP_ROUNDS, result);
	/* A slow rail gets smaller transfers, so that it is not taken for a dead one. */
	while (result->outcome == GOOD && send_and_verify(target, size, result) < PART_S / 2 &&
	       size < POOL_SIZE)
		size *= 4;
	sample(target, size, times, BRAID_COUNT(times), result);
	result->megabytes_per_s = 2.0 * (double)size / times[0] / 1e6;

	/* A write and a read are two round trips. */
	unsigned count = sample(target, sizeof(uint64_t), times, LATENCY_SAMPLES, result);
	result->latency_us = times[count / 2] / 4 * 1e6;
	result->least_latency_us = times[0] / 4 * 1e6;
}

/* A subnet counts for more than a name. A rail that is down may have only its name. */
static int affinity(const struct braid_rail *own, const struct rail *other)
{
	bool has_same_name = !strcmp(own->name, other->name);

	if (!braid_rail_can_address(own, &other->locator))
		return *other->problem && has_same_name ? 2 : 0;
	return 1 + has_same_name + 2 * braid_rail_shares_subnet(own, &other->locator);
}

static struct result try_rail(struct station *station, const struct host *peer)
{
	struct result result = {.outcome = UNMATCHED};
	int best = 0;

	for (unsigned i = 0; i < peer->rail_count; i++) {
		if (affinity(station->rail, &peer->rails[i]) > best) {
			best = affinity(station->rail, &peer->rails[i]);
			result = (struct result){.outcome =
							 *peer->rails[i].problem ? PEER_DOWN : GOOD,
						 .peer_rail = i};
		}
	}

	struct target target = {station, 0, &peer->rails[result.peer_rail]};
	if (result.outcome != GOOD)
		return result;
	if (fi_av_insert(station->port.av, target.rail->address, 1, &target.address, 0, NULL) == 1)
		measure(&target, &result);
	else
		result.outcome = DEAD;
	return result;
}

void try_rails(const struct host *self, const struct host *peer, struct result *results)
{
	for (unsigned i = 0; i < self->rail_count; i++)
		results[i] = *self->rails[i].problem ? (struct result){.outcome = UNTRIED}
						     : try_rail(&stations[i], peer);
}
