/* braid-check's plan and judgement, at a size that no test bed has. Each trial's result is made up.
 */
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/tap.h"
#include "tools/check/check.h"

#define RAILS 2

struct options options = {.prints_json = true, .max_loss_percent = 0.3, .min_port_percent = -1};
volatile sig_atomic_t is_interrupted;

static struct findings findings;
static size_t round_count, run_count;
static void (*spoil)(const struct trial *trial, unsigned rail, struct result *result);

double seconds_now(void)
{
	return 0;
}

void run_together(struct trial **trials, size_t count)
{
	bool *is_busy = command_allocate(findings.host_count, sizeof(bool));

	round_count += count != 0;
	for (struct trial **at = trials; at < trials + count; at++, run_count++) {
		CHECK(!is_busy[(*at)->from->rank] && !is_busy[(*at)->to->rank]);
		is_busy[(*at)->from->rank] = is_busy[(*at)->to->rank] = true;
		for (unsigned rail = 0; rail < RAILS; rail++) {
			struct result result = {GOOD, rail, 2, 10000, 2, .sent_count = 3000};

			spoil(*at, rail, &result);
			if ((*at)->due_rails >> rail & 1)
				take_result(&(*at)->results[rail], &result);
		}
	}
	free(is_busy);
}

static size_t count_faults(size_t host_count, const char *kind, const char *phrase)
{
	size_t count = 0;

	findings.hosts = command_allocate(findings.host_count = host_count, sizeof(struct host));
	for (struct host *host = findings.hosts; host < findings.hosts + host_count; host++) {
		host->rank = host - findings.hosts;
		snprintf(host->name, sizeof(host->name), "n%u", host->rank);
		for (; host->rail_count < RAILS; host->rail_count++) {
			struct rail *rail = &host->rails[host->rail_count];

			snprintf(rail->name, sizeof(rail->name), "mlx5_%u", host->rail_count);
			rail->locator.kind = BRAID_RAIL_INFINIBAND;
			rail->bits_per_second = 100000000000;
		}
	}
	run_schedule(&findings);
	for (const struct fault *fault = find_faults(&findings); fault->kind; fault++, count++)
		CHECK(!strcmp(fault->kind, kind) && strstr(fault->text, phrase));
	return count;
}

static void slow_one_cable(const struct trial *trial, unsigned rail, struct result *result)
{
	if (rail == 1 && (trial->from->rank == 7 || trial->to->rank == 7))
		result->megabytes_per_s = 4000;
}

static void all_pairs_of_a_thousand_hosts_take_linear_work(void)
{
	options.tests_all_pairs = true;
	spoil = slow_one_cable;
	CHECK_EQ(count_faults(1000, "slow", "mlx5_1 of n7 "), 2 * 999);
	CHECK_EQ(run_count, 1000 * 999 + 4 * 2 * 999);
	CHECK(round_count <= (3 + 4 * 2) * 999);
}

static void disturb_the_first_test(const struct trial *trial, unsigned rail, struct result *result)
{
	if (trial->from->rank == 3 && !trial->results[rail].test_count)
		*result = (struct result){
			GOOD, rail, 900, 100, 900, .sent_count = 3000, .lost_count = 300};
}

static void suspect_that_passes_its_retest_is_not_named(void)
{
	spoil = disturb_the_first_test;
	CHECK_EQ(count_faults(1000, "", ""), 0);
	CHECK_EQ(run_count, 1001);
	CHECK_EQ(round_count, 3);
}

static void slow_all(const struct trial *trial, unsigned rail, struct result *result)
{
	(void)trial, (void)rail;
	result->megabytes_per_s = 1250;
}

static void rails_that_are_all_slow_fall_short_of_their_ports(void)
{
	spoil = slow_all;
	CHECK_EQ(count_faults(4, "slow", "10% of the speed of its ports"), 8);
}

static void thresholds_are_absolute(void)
{
	spoil = slow_all;
	options.min_port_percent = 0;
	options.max_latency_us = 1.5;
	CHECK_EQ(count_faults(4, "slow", "above --max-latency"), 8);
}

int main(int argc, char **argv)
{
	static const struct tap_test tests[] = {
		TAP_TEST(all_pairs_of_a_thousand_hosts_take_linear_work),
		TAP_TEST(suspect_that_passes_its_retest_is_not_named),
		TAP_TEST(rails_that_are_all_slow_fall_short_of_their_ports),
		TAP_TEST(thresholds_are_absolute)};

	return tap_main(tests, BRAID_COUNT(tests), argc, argv);
}
