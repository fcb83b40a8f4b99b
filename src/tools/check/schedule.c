/* Rank 0's plan: which pairs of hosts are tested together, and which are tested again. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/check/check.h"

#define QUIET_PROGRESS_S 5
#define RETESTS 4
/* A very slow rail takes long to test, and what has lasted this long is no passing disturbance. */
#define RETESTING_S 20
/* Doubles each time, so that whatever disturbed a test has passed. */
#define FIRST_PAUSE_NS (100 * BRAID_MS)

/* Those of one shift are together, so that a few rounds take all of them. */
static void plan_trials(struct findings *findings)
{
	size_t count = findings->host_count;
	size_t shifts = options.tests_all_pairs ? count - 1 : count > 1;

	findings->trials = command_allocate(shifts * count, sizeof(struct trial));
	for (size_t shift = 1; shift <= shifts; shift++) {
		for (size_t i = 0; i < count; i++) {
			const struct host *from = &findings->hosts[i];

			findings->trials[findings->trial_count++] =
				(struct trial){.from = from,
					       .to = &findings->hosts[(i + shift) % count],
					       .results = command_allocate(from->rail_count,
									   sizeof(struct result)),
					       .due_rails = (1U << from->rail_count) - 1};
		}
	}
}

/* A launcher hides the terminal from its ranks, so without one there is a line now and then. */
static void show_progress(size_t done, size_t count)
{
	static double shown_at;

	if (isatty(STDERR_FILENO)) {
		fprintf(stderr, done < count ? "\r%zu of %zu pairs of hosts tested" : "\r\033[K",
			done, count);
	} else if (done < count && !options.prints_json &&
		   (!done || seconds_now() - shown_at >= QUIET_PROGRESS_S)) {
		warnx("%zu of %zu pairs of hosts tested", done, count);
		shown_at = seconds_now();
	}
}

/* Of one shift's trials, runs as many as are due and can share no host. Returns their number. */
static size_t run_round(const struct findings *findings, struct trial *shift)
{
	struct trial **chosen = command_allocate(findings->host_count, sizeof(void *));
	bool *is_busy = command_allocate(findings->host_count, sizeof(bool));
	size_t count = 0;

	for (struct trial *trial = shift; trial < shift + findings->host_count; trial++) {
		bool *from = &is_busy[trial->from - findings->hosts];
		bool *to = &is_busy[trial->to - findings->hosts];

		if (!trial->due_rails || *from || *to)
			continue;
		*from = *to = true;
		chosen[count++] = trial;
	}
	run_together(chosen, count);
	for (size_t i = 0; i < count; i++)
		chosen[i]->due_rails = 0;
	free(is_busy);
	free(chosen);
	return count;
}

static void run_due(const struct findings *findings, bool shows_progress)
{
	size_t done = 0;

	for (size_t first = 0; first < findings->trial_count; first += findings->host_count) {
		for (size_t count = 1; count && !is_interrupted; done += count) {
			if (shows_progress)
				show_progress(done, findings->trial_count);
			count = run_round(findings, findings->trials + first);
		}
	}
}

static bool mark_suspects(struct findings *findings)
{
	struct standards standards = standards_of(findings);
	bool has_any = false;

	for (size_t i = 0; i < findings->trial_count; i++)
		has_any |= (findings->trials[i].due_rails =
				    suspects_in(&standards, &findings->trials[i])) != 0;
	standards_free(&standards);
	return has_any;
}

void run_schedule(struct findings *findings)
{
	plan_trials(findings);
	run_due(findings, true);

	double deadline = seconds_now() + RETESTING_S;
	for (unsigned retest = 0; retest < RETESTS && seconds_now() < deadline && !is_interrupted &&
				  mark_suspects(findings);
	     retest++) {
		braid_host_nap(FIRST_PAUSE_NS << retest);
		run_due(findings, false);
	}
}

/* A disturbance only ever makes a rail look worse, so each figure is the best of its tests. */
void take_result(struct result *kept, const struct result *new)
{
	struct result old = *kept;

	/* A rail that is slow enough can time out, and is then still best described as slow. */
	if (old.outcome == GOOD && new->outcome != GOOD &&new->outcome != CORRUPT)
		return;
	*kept = *new;
	kept->test_count = old.test_count + 1;
	if (old.outcome != GOOD || new->outcome != GOOD)
		return;
	kept->resend_count += old.resend_count;
	if (old.megabytes_per_s > new->megabytes_per_s)
		kept->megabytes_per_s = old.megabytes_per_s;
	if (old.latency_us < new->latency_us)
		kept->latency_us = old.latency_us;
	if (old.least_latency_us < new->least_latency_us)
		kept->least_latency_us = old.least_latency_us;
	if (loss_percent_of(&old) < loss_percent_of(new)) {
		kept->sent_count = old.sent_count;
		kept->lost_count = old.lost_count;
	}
}
