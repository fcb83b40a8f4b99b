/* Decides what in the findings is a fault, and puts each into words. */
#include <stdlib.h>
#include <string.h>

#include "tools/check/check.h"

#define SLOW_BANDWIDTH_SHARE 0.5
#define SLOW_LATENCY_FACTOR 5

static struct fault *faults;
static size_t fault_count;

static void add(struct fault fault)
{
	if (!(faults = reallocarray(faults, fault_count + 1, sizeof(*faults))))
		errx(EXIT_FAILURE, "out of memory");
	faults[fault_count++] = fault;
}

/* A port that has come up at a lower speed is still like those of its name. */
static bool are_alike(const struct rail *a, const struct rail *b)
{
	return !strcmp(a->name, b->name) || a->bits_per_second == b->bits_per_second;
}

/* How many good results of similar rails are far better than this one, out of `*total`. */
static size_t count_betters(const struct findings *findings, const struct rail *rail,
			    const struct result *result, size_t *total, struct result *best)
{
	size_t count = 0;

	each_trial (at, findings) {
		for (unsigned i = 0; i < at->from->rail_count; i++) {
			const struct result *other = &at->results[i];

			if (other->outcome != GOOD || !are_alike(rail, &at->from->rails[i]))
				continue;
			++*total;
			count += result->megabytes_per_s <
					 SLOW_BANDWIDTH_SHARE * other->megabytes_per_s ||
				 result->least_latency_us >
					 SLOW_LATENCY_FACTOR * other->least_latency_us;
			if (other->megabytes_per_s > best->megabytes_per_s)
				best->megabytes_per_s = other->megabytes_per_s;
			if (other->least_latency_us < best->least_latency_us)
				best->least_latency_us = other->least_latency_us;
		}
	}
	return count;
}

static void judge_speed(const struct findings *findings, const struct rail *rail,
			const struct result *result, struct fault fault, const char *path)
{
	struct result best = *result;
	size_t total = 0, betters = count_betters(findings, rail, result, &total, &best);

	/* One lucky result is not the standard; a quarter of them are. */
	if (4 * betters <= total)
		return;
	fault.kind = "slow";
	fault.text = command_format(
		"%s is slow: %.4g MB/s and %.4g us, where the best has %.4g MB/s and %.4g us", path,
		result->megabytes_per_s, result->least_latency_us, best.megabytes_per_s,
		best.least_latency_us);
	add(fault);
}

static void judge(const struct findings *findings, const struct trial *trial, unsigned index)
{
	static const struct {
		const char *kind, *text;
	} wordings[] = {
		[DEAD] = {"dead", "is dead: nothing came back"},
		[DEAD_WHEN_LARGE] =
			{"mtu",
			 "loses large packets, and not small ones: check the MTU of each switch on the way"},
		[CORRUPT] = {"corrupt", "corrupts data"},
	};
	const struct result *result = &trial->results[index];
	const struct rail *rail = &trial->from->rails[index];
	const struct rail *other = &trial->to->rails[result->peer_rail];
	struct fault fault = {NULL, trial->from->name, rail->name, trial->to->name, other->name,
			      NULL};

	if (result->outcome == UNTRIED || result->outcome == PEER_DOWN ||
	    result->outcome == UNREPORTED)
		return;
	if (result->outcome == UNMATCHED) {
		add((struct fault){"unmatched", fault.host, fault.rail, fault.peer_host, NULL,
				   command_format("%s of %s has no rail of its kind on %s",
						  fault.rail, fault.host, fault.peer_host)});
		return;
	}

	char *path = command_format("%s of %s to %s of %s", fault.rail, fault.host, fault.peer_rail,
				    fault.peer_host);
	if (result->outcome == GOOD) {
		judge_speed(findings, rail, result, fault, path);
	} else {
		fault.kind = wordings[result->outcome].kind;
		fault.text = command_format("%s %s", path, wordings[result->outcome].text);
		add(fault);
	}
	if (rail->locator.mtu != other->locator.mtu) {
		fault.kind = "mtu";
		fault.text = command_format("%s has an MTU mismatch: packets of %u and %u bytes",
					    path, rail->locator.mtu, other->locator.mtu);
		add(fault);
	}
	free(path);
}

static void judge_host(const struct host *host)
{
	if (!host->rail_count)
		add((struct fault){"no_rail", host->name,
				   .text = command_format("%s has no rail: run braid-info there",
							  host->name)});
	for (const struct rail *rail = host->rails; rail < host->rails + host->rail_count; rail++)
		if (*rail->problem)
			add((struct fault){"dead", host->name, rail->name,
					   .text = command_format("%s of %s is dead: %s",
								  rail->name, host->name,
								  rail->problem)});
}

struct fault *find_faults(const struct findings *findings)
{
	for (size_t i = 0; i < findings->silent_count; i++)
		add((struct fault){"silent",
				   .text = command_format("rank %u was not reached by any rail",
							  findings->silent_ranks[i])});
	for (size_t i = 0; i < findings->host_count; i++)
		judge_host(&findings->hosts[i]);
	each_trial (at, findings) {
		if (at->results[0].outcome == UNREPORTED)
			add((struct fault){
				"silent", at->from->name,
				.text = command_format("%s stopped answering", at->from->name)});
		for (unsigned i = 0; i < at->from->rail_count; i++)
			judge(findings, at, i);
	}
	add((struct fault){0});
	return faults;
}
