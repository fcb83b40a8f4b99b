/* Gives each rail an endpoint that has no other rail to fall back on, and measures it. */
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fabric/totals.h"
#include "tools/check/check.h"

/* Enough for a peer to get its connection. */
#define WARM_UP_ROUNDS 100
#define LATENCY_SAMPLES 101
#define FIRST_LARGE_SIZE (64 * BRAID_KIB)
/* For each of the three parts of a measurement, though each makes a few transfers in any case. */
#define PART_S 0.3

/* At 1% loss, so many lose 30; and fewer than a third of that is all but impossible. */
#define LOSS_PACKETS 3000
#define LOSS_BURST 8
#define LOSS_S 10

static struct braid_rails rails;

struct station {
	struct port port;
	uint64_t *pool; /* what peers write, then what we write, then what we read back */
};

static struct post {
	const struct braid_rail *rail;
	struct station for_speed, without_rc;
	struct station *for_loss; /* one of those */
} posts[CHECKED_RAILS_MAX];

struct target {
	struct station *station;
	const struct doorway *doorway;
	fi_addr_t address;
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
void find_rails(struct host *self, const struct braid_settings *settings, bool is_alone)
{
	braid_rails_open(&rails, settings, NULL);
	for (const struct braid_rail *rail = rails.rails;
	     rail < rails.rails + rails.count && self->rail_count < CHECKED_RAILS_MAX; rail++) {
		struct rail *own = &self->rails[self->rail_count];

		if ((rails.nic_count && !rail->nic) || is_listed(self, rail->name) ||
		    (!is_alone && braid_ip_is_loopback(&rail->locator.ip)))
			continue;
		if (!is_alone && rail->locator.is_doubtful && self->rail_count &&
		    !self->rails[0].locator.is_doubtful)
			continue;
		posts[self->rail_count++].rail = rail;
		*own = (struct rail){.locator = rail->locator,
				     .bits_per_second = rail->bits_per_second,
				     .is_emulated = rail->nic && braid_nic_is_soft_roce(rail->nic)};
		memcpy(own->name, rail->name, sizeof(own->name));
		snprintf(own->problem, sizeof(own->problem), "%s",
			 rail->is_up ? "" : rail->problem);
	}
}

static int open_station(struct station *station, const char *links, struct doorway *own)
{
	struct port *port = &station->port;

	setenv("FI_BRAID_LINKS", links, true);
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

static int open_post(struct post *post, struct rail *own)
{
	bool has_rc = rails.nic_count && rails.settings->links & BRAID_LINK_RC;

	setenv("FI_BRAID_RAILS", own->name, true);
	setenv("FI_BRAID_RC_MAX", "128", true);

	int error = open_station(&post->for_speed,
				 has_rc		   ? "rc"
				 : rails.nic_count ? "ud"
						   : "udp",
				 &own->for_speed);
	own->for_loss = own->for_speed;
	post->for_loss = has_rc ? &post->without_rc : &post->for_speed;
	/* The rails of a device that has no UD belong to the link rc. */
	setenv("FI_BRAID_RC_MAX", "0", true);
	return error || !has_rc ? error : open_station(post->for_loss, "rc", &own->for_loss);
}

void open_rails(struct host *self)
{
	char *timeout = command_format("%.0fms", 1000 * options.timeout_s);

	setenv("FI_BRAID_TIMEOUT", timeout, true);
	free(timeout);
	for (unsigned i = 0; i < self->rail_count; i++) {
		struct rail *own = &self->rails[i];
		int error = *own->problem ? 0 : open_post(&posts[i], own);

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
	return CHECKED_RAILS_MAX * (30 * PART_S + LOSS_S + 10 * transfer_limit_s());
}

/* NULL if it is refused. */
static struct operation *start(const struct target *target, bool is_write, size_t size)
{
	const struct port *port = &target->station->port;
	const struct doorway *to = target->doorway;
	char *local = (char *)target->station->pool + (is_write ? 1 : 2) * POOL_SIZE;
	struct operation *operation = command_allocate(1, sizeof(*operation));

	if (!(is_write ? fi_write(port->ep, local, size, fi_mr_desc(port->pool), target->address,
				  to->pool_address, to->pool_key, operation)
		       : fi_read(port->ep, local, size, fi_mr_desc(port->pool), target->address,
				 to->pool_address, to->pool_key, operation)))
		return operation;
	free(operation);
	return NULL;
}

static bool succeeds(struct operation *operation)
{
	bool has_succeeded = operation && !port_await(operation, transfer_limit_s());

	/* One that has timed out may yet complete. */
	if (operation && operation->is_over)
		free(operation);
	return has_succeeded; /* NOLINT(clang-analyzer-unix.Malloc) */
}

/* Returns the seconds that it took, or a negative number if it failed. */
static double transfer(const struct target *target, bool is_write, size_t size)
{
	double started = seconds_now();

	return succeeds(start(target, is_write, size)) ? seconds_now() - started : -1;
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

/* Fills in up to `most` times, and returns their number. */
static unsigned sample(const struct target *target, size_t size, double *times, unsigned most,
		       struct result *result)
{
	double deadline = seconds_now() + PART_S;
	unsigned count = 0;

	while (result->outcome == GOOD && count < most && (count < 3 || seconds_now() < deadline))
		times[count++] = send_and_verify(target, size, result);
	qsort(times, count, sizeof(*times), compare_doubles);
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

static struct braid_link_stats totals_of(const struct station *station)
{
	struct braid_link_stats totals = {0};

	fi_getopt(&station->port.ep->fid, FI_OPT_ENDPOINT, BRAID_OPT_TOTALS, &totals,
		  &(size_t){sizeof(totals)});
	return totals;
}

/* Small writes in short bursts fill no queue, so each resend stands for a packet that was lost. */
static void count_losses(const struct target *target, struct result *result)
{
	/* The first packets may go before the peer's hardware address is known. */
	bool is_working = transfer(target, true, sizeof(uint64_t)) >= 0;
	struct braid_link_stats before = totals_of(target->station);
	double deadline = seconds_now() + LOSS_S;

	while (is_working && result->sent_count < LOSS_PACKETS && seconds_now() < deadline) {
		struct operation *writes[LOSS_BURST];

		for (unsigned i = 0; i < LOSS_BURST; i++)
			writes[i] = start(target, true, sizeof(uint64_t));
		for (unsigned i = 0; i < LOSS_BURST; i++)
			is_working = is_working && succeeds(writes[i]);
		result->sent_count += LOSS_BURST;
	}
	result->lost_count = totals_of(target->station).resends - before.resends;
	if (!is_working)
		result->outcome = DEAD;
}

/* The peer is removed afterwards, so that the pairs of a large job do not add up. */
static void test(struct target target, void (*run)(const struct target *, struct result *),
		 struct result *result)
{
	struct fid_av *av = target.station->port.av;
	uint64_t resends = totals_of(target.station).resends;

	if (result->outcome != GOOD)
		return;
	if (fi_av_insert(av, target.doorway->address, 1, &target.address, 0, NULL) != 1) {
		result->outcome = DEAD;
		return;
	}
	run(&target, result);
	result->resend_count += totals_of(target.station).resends - resends;
	if (result->outcome == GOOD)
		fi_av_remove(av, &target.address, 1, 0);
}

/* A subnet counts for more than a name. A rail that is down may have only its name. */
static int affinity(const struct braid_rail *own, const struct rail *other)
{
	bool has_same_name = !strcmp(own->name, other->name);

	if (!braid_rail_can_address(own, &other->locator))
		return *other->problem && has_same_name ? 2 : 0;
	return 1 + has_same_name + 2 * braid_rail_shares_subnet(own, &other->locator);
}

static struct result try_rail(struct post *post, const struct host *peer)
{
	struct result result = {.outcome = UNMATCHED};
	int best = 0;

	for (unsigned i = 0; i < peer->rail_count; i++) {
		if (affinity(post->rail, &peer->rails[i]) > best) {
			best = affinity(post->rail, &peer->rails[i]);
			result = (struct result){.outcome =
							 *peer->rails[i].problem ? PEER_DOWN : GOOD,
						 .peer_rail = i};
		}
	}

	const struct rail *other = &peer->rails[result.peer_rail];
	test((struct target){&post->for_speed, &other->for_speed, 0}, measure, &result);
	test((struct target){post->for_loss, &other->for_loss, 0}, count_losses, &result);
	return result;
}

void try_rails(const struct host *self, const struct host *peer, unsigned due_rails,
	       struct result *results)
{
	for (unsigned i = 0; i < self->rail_count; i++)
		if (due_rails >> i & 1)
			results[i] = *self->rails[i].problem ? (struct result){.outcome = UNTRIED}
							     : try_rail(&posts[i], peer);
}
