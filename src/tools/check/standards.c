/* What a result is held to: its fellows, its ports' speed, and the user's thresholds. */
#include <stdlib.h>

#include "base/map.h"
#include "tools/check/check.h"

#define SLOW_BANDWIDTH_SHARE 0.5
/* Where the processor is the limit, other work on the host can halve a rail's speed for seconds. */
#define SLOW_SHARE_OF_PROCESSOR 0.25
#define SLOW_LATENCY_FACTOR 5
#define USUAL_PORT_SHARE 0.25
/* Above this, a processor limits UDP before its port does. */
#define UDP_BITS_PER_SECOND_MAX 1000000000

/* What a quarter of like rails reach or beat. One lucky result is no standard. */
struct standard {
	double megabytes_per_s, latency_us;
};

static uint64_t key_of_name(const struct rail *rail)
{
	return braid_hash(BRAID_HASH_START, rail->name, strlen(rail->name));
}

static void put(struct braid_map *map, uint64_t key, void *value)
{
	if (!braid_map_get(map, key) && braid_map_put(map, key, value))
		errx(EXIT_FAILURE, "out of memory");
}

struct standards standards_of(const struct findings *findings)
{
	struct standards standards = {.findings = findings};
	struct braid_map first_of_name = {0};

	for (struct host *host = findings->hosts; host < findings->hosts + findings->host_count;
	     host++) {
		for (struct rail *rail = host->rails; rail < host->rails + host->rail_count;
		     rail++) {
			put(&first_of_name, key_of_name(rail), rail);

			const struct rail *first = braid_map_get(&first_of_name, key_of_name(rail));
			if (first->bits_per_second != rail->bits_per_second)
				put(&standards.mixed_names, key_of_name(rail), rail);
		}
	}
	braid_map_destroy(&first_of_name);
	return standards;
}

void standards_free(struct standards *standards)
{
	for (size_t i = 0; i < standards->by_class.capacity; i++)
		free(standards->by_class.slots[i].value);
	braid_map_destroy(&standards->by_class);
	braid_map_destroy(&standards->mixed_names);
}

/* A port that has come up at a lower speed is still like those of its name. */
static bool are_alike(const struct rail *a, const struct rail *b)
{
	return a->bits_per_second == b->bits_per_second || !strcmp(a->name, b->name);
}

static struct standard measure_class(const struct findings *findings, const struct rail *rail)
{
	double *speeds = NULL, *latencies = NULL;
	size_t count = 0, same_count = 0;
	struct standard standard = {0};

	each_trial (at, findings) {
		for (unsigned i = 0; i < at->from->rail_count; i++) {
			if (at->results[i].outcome != GOOD || !are_alike(rail, &at->from->rails[i]))
				continue;
			*COMMAND_EXTEND(speeds, count) = at->results[i].megabytes_per_s;
			*COMMAND_EXTEND(latencies, same_count) = at->results[i].least_latency_us;
		}
	}
	if (count) {
		qsort(speeds, count, sizeof(double), compare_doubles);
		qsort(latencies, count, sizeof(double), compare_doubles);
		standard = (struct standard){speeds[count - 1 - count / 4], latencies[count / 4]};
	}
	free(speeds);
	free(latencies);
	return standard;
}

/* Rails of one speed are one class, unless some of their name have another. So there are few. */
static const struct standard *standard_for(struct standards *standards, const struct rail *rail)
{
	uint64_t name =
		braid_map_get(&standards->mixed_names, key_of_name(rail)) ? key_of_name(rail) : 0;
	uint64_t key = braid_hash(name + 1, &rail->bits_per_second, sizeof(rail->bits_per_second));
	struct standard *standard = braid_map_get(&standards->by_class, key);

	if (!standard) {
		standard = command_allocate(1, sizeof(*standard));
		*standard = measure_class(standards->findings, rail);
		put(&standards->by_class, key, standard);
	}
	return standard;
}

double port_share_of(const struct trial *trial, unsigned index)
{
	const struct result *result = &trial->results[index];
	uint64_t bits_per_second = braid_min(trial->from->rails[index].bits_per_second,
					     trial->to->rails[result->peer_rail].bits_per_second);

	return bits_per_second ? 8e6 * result->megabytes_per_s / (double)bits_per_second : -1;
}

static bool is_bound_by_processor(const struct rail *rail)
{
	if (rail->locator.kind == BRAID_RAIL_UDP)
		return !rail->bits_per_second || rail->bits_per_second > UDP_BITS_PER_SECOND_MAX;
	return rail->is_emulated;
}

static double least_port_share(const struct rail *rail)
{
	if (options.min_port_percent >= 0)
		return options.min_port_percent / 100;
	return is_bound_by_processor(rail) ? 0 : USUAL_PORT_SHARE;
}

char *explain_slowness(struct standards *standards, const struct trial *trial, unsigned index)
{
	const struct rail *rail = &trial->from->rails[index];
	const struct result *result = &trial->results[index];
	const struct standard *usual = standard_for(standards, rail);
	double speed = result->megabytes_per_s, share = port_share_of(trial, index);
	double least = is_bound_by_processor(rail) ? SLOW_SHARE_OF_PROCESSOR : SLOW_BANDWIDTH_SHARE;

	if (speed < least * usual->megabytes_per_s ||
	    result->least_latency_us > SLOW_LATENCY_FACTOR * usual->latency_us)
		return command_format(
			"%.4g MB/s and %.4g us, where like rails have %.4g MB/s and %.4g us", speed,
			result->least_latency_us, usual->megabytes_per_s, usual->latency_us);
	if (share >= 0 && share < least_port_share(rail))
		return command_format("%.4g MB/s is %.2g%% of the speed of its ports", speed,
				      100 * share);
	if (speed < options.min_megabytes_per_s)
		return command_format("%.4g MB/s is below --min-bandwidth", speed);
	if (options.max_latency_us && result->latency_us > options.max_latency_us)
		return command_format("%.4g us is above --max-latency", result->latency_us);
	return NULL;
}

bool is_lossy(const struct result *result)
{
	return loss_percent_of(result) > options.max_loss_percent;
}

unsigned suspects_in(struct standards *standards, const struct trial *trial)
{
	unsigned rails = 0;

	for (unsigned i = 0; i < trial->from->rail_count; i++) {
		char *slowness = trial->results[i].outcome == GOOD
					 ? explain_slowness(standards, trial, i)
					 : NULL;

		if (slowness || (trial->results[i].outcome == GOOD && is_lossy(&trial->results[i])))
			rails |= 1U << i;
		free(slowness);
	}
	return rails;
}
