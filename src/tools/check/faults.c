/* Decides what in the findings is a fault, and puts each into words. */
#include <stdlib.h>
#include <string.h>

#include "tools/check/check.h"

static struct fault *faults;
static size_t fault_count;

static void add(struct fault fault)
{
	*COMMAND_EXTEND(faults, fault_count) = fault;
}

static void judge_figures(struct standards *standards, const struct trial *trial, unsigned index,
			  struct fault fault, const char *path)
{
	const struct result *result = &trial->results[index];
	char *slowness = explain_slowness(standards, trial, index);

	if (is_lossy(result)) {
		fault.kind = "lossy";
		fault.text =
			command_format("%s loses %.2g%% of its packets, in the best of %u tests",
				       path, loss_percent_of(result), result->test_count);
		add(fault);
	} else if (slowness) {
		fault.kind = "slow";
		fault.text = command_format("%s is slow: %s", path, slowness);
		add(fault);
	}
	free(slowness);
}

static void judge(struct standards *standards, const struct trial *trial, unsigned index)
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
	    result->outcome == UNREPORTED || result->outcome == UNTESTED)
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
		judge_figures(standards, trial, index, fault, path);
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
	struct standards standards = standards_of(findings);

	if (is_interrupted)
		add((struct fault){"interrupted",
				   .text = command_format("a signal ended the check early")});
	for (size_t i = 0; i < findings->silent_count; i++) {
		const struct host *host = &findings->silent_hosts[i];

		add((struct fault){"silent", host->name,
				   .text = command_format("rank %u%s%s was not reached by any rail",
							  host->rank, *host->name ? " on " : "",
							  host->name)});
	}
	for (size_t i = 0; i < findings->host_count; i++)
		judge_host(&findings->hosts[i]);
	each_trial (at, findings) {
		if (at->results[0].outcome == UNREPORTED)
			add((struct fault){
				"silent", at->from->name,
				.text = command_format("%s stopped answering", at->from->name)});
		for (unsigned i = 0; i < at->from->rail_count; i++)
			judge(&standards, at, i);
	}
	add((struct fault){0});
	standards_free(&standards);
	return faults;
}
