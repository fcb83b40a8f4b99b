/* Prints the findings: a row for each pair of hosts and a column for each rail, or JSON. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/check/check.h"
#include "tools/json.h"
#include "tools/text.h"

#define CELL_WIDTH 36

static const char *const outcomes[] = {
	[GOOD] = "good",	   [UNTRIED] = "down",
	[UNMATCHED] = "unmatched", [PEER_DOWN] = "peer down",
	[DEAD] = "dead",	   [DEAD_WHEN_LARGE] = "loses large packets",
	[CORRUPT] = "corrupt",	   [UNREPORTED] = "unreported",
	[UNTESTED] = "untested"};

static int compare_names(const void *a, const void *b)
{
	return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* Each name once, in order. */
static size_t list_rail_names(const struct findings *findings, const char **names)
{
	size_t count = 0, distinct = 0;

	for (const struct host *at = findings->hosts; at < findings->hosts + findings->host_count;
	     at++)
		for (unsigned i = 0; i < at->rail_count; i++)
			names[count++] = at->rails[i].name;
	qsort(names, count, sizeof(*names), compare_names);
	for (size_t i = 0; i < count; i++)
		if (!distinct || strcmp(names[i], names[distinct - 1]) != 0)
			names[distinct++] = names[i];
	return distinct;
}

static void print_cell(FILE *row, const struct trial *trial, const char *name)
{
	char cell[2 * CELL_WIDTH] = "-";

	for (unsigned i = 0; i < trial->from->rail_count; i++) {
		const struct result *result = &trial->results[i];

		if (strcmp(trial->from->rails[i].name, name) != 0)
			continue;
		if (result->outcome == GOOD)
			snprintf(cell, sizeof(cell), "%.1f us %8.1f MB/s %4.1f%% lost",
				 result->latency_us, result->megabytes_per_s,
				 loss_percent_of(result));
		else
			snprintf(cell, sizeof(cell), "%s", outcomes[result->outcome]);
	}
	fprintf(row, "  %*s", CELL_WIDTH, cell);
}

/* With no trial, the heading. */
static void print_row(const struct trial *trial, int width, const char **names, size_t count)
{
	char *text = NULL;
	FILE *row = open_memstream(&text, &(size_t){0});

	if (!row)
		errx(EXIT_FAILURE, "out of memory");
	fprintf(row, "%-*s  %-*s", width, trial ? trial->from->name : "from", width,
		trial ? trial->to->name : "to");
	for (size_t i = 0; i < count; i++) {
		if (trial)
			print_cell(row, trial, names[i]);
		else
			fprintf(row, "  %*s", CELL_WIDTH, names[i]);
	}
	fclose(row);
	text_line(stdout, "%s", text);
	free(text);
}

static void print_matrix(const struct findings *findings)
{
	const char **names =
		command_allocate(findings->host_count * CHECKED_RAILS_MAX, sizeof(*names));
	size_t count = list_rail_names(findings, names);
	int width = (int)strlen("from");

	for (size_t i = 0; i < findings->host_count; i++)
		width = (int)braid_max(width, strlen(findings->hosts[i].name));
	print_row(NULL, width, names, count);
	each_trial (at, findings)
		print_row(at, width, names, count);
	puts("");
	free(names);
}

static void print_text(const struct findings *findings, const struct fault *faults)
{
	size_t count = 0;

	if (findings->is_one_host)
		puts("All ranks are on one host, so this tests its rails but no cable.\n");
	print_matrix(findings);
	for (; faults[count].kind; count++)
		text_line(stdout, "FAULT: %s", faults[count].text);
	if (count)
		printf("%zu fault%s.\n", count, count == 1 ? "" : "s");
	else
		puts("No fault: every rail carried verified data.");
}

static void print_path(const struct trial *trial, unsigned index)
{
	const struct result *result = &trial->results[index];
	bool is_good = result->outcome == GOOD;
	bool is_paired = result->outcome != UNTRIED && result->outcome != UNMATCHED &&
			 result->outcome != UNREPORTED && result->outcome != UNTESTED;

	json_open(NULL, '{');
	json_text("host", trial->from->name);
	json_text("rail", trial->from->rails[index].name);
	json_text("peer_host", trial->to->name);
	json_text("peer_rail", is_paired ? trial->to->rails[result->peer_rail].name : NULL);
	json_text("outcome", outcomes[result->outcome]);
	json_number("latency_us", is_good ? result->latency_us : -1);
	json_number("megabytes_per_second", is_good ? result->megabytes_per_s : -1);
	json_number("percent_of_port", is_good ? 100 * port_share_of(trial, index) : -1);
	json_number("loss_percent", is_good ? loss_percent_of(result) : -1);
	json_count("resends", result->resend_count);
	json_count("tests", result->test_count);
	json_close('}');
}

static void print_json(const struct findings *findings, const struct fault *faults)
{
	json_open(NULL, '{');
	json_truth("is_healthy", !faults->kind);
	json_truth("is_one_host", findings->is_one_host);
	json_open("paths", '[');
	each_trial (at, findings)
		for (unsigned i = 0; i < at->from->rail_count; i++)
			print_path(at, i);
	json_close(']');
	json_open("faults", '[');
	for (const struct fault *fault = faults; fault->kind; fault++) {
		json_open(NULL, '{');
		json_text("kind", fault->kind);
		json_text("host", fault->host);
		json_text("rail", fault->rail);
		json_text("peer_host", fault->peer_host);
		json_text("peer_rail", fault->peer_rail);
		json_text("text", fault->text);
		json_close('}');
	}
	json_close(']');
	json_close('}');
}

void print_report(const struct findings *findings, const struct fault *faults)
{
	(options.prints_json ? print_json : print_text)(findings, faults);
}
