/* braid-info: what braid finds on this host, and what its running jobs are doing. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/site.h"
#include "tools/info/info.h"

#define EXIT_FINDINGS 3
#define REFRESH_NS BRAID_SECOND

static const char help[] =
	"Usage: braid-info [--json]\n"
	"       braid-info [--json] --job | --waits [PID]\n"
	"       braid-info [--json] [--job] --counters | --watch | --prometheus [PID]\n"
	"Shows the rails that braid finds on this host, what it needs of the host, and its settings.\n"
	"\n"
	"  --job         asks your whole running job, and says what holds it up\n"
	"  --waits       shows what each braid process of this host waits for\n"
	"  --counters    shows the counters of this host's processes, or with --job of all hosts\n"
	"  --watch       does so every second\n"
	"  --prometheus  prints them in Prometheus' text format\n"
	"  --json        prints JSON, for scripts\n"
	"  --help, --version\n";

enum view {
	HOST,
	VERDICTS,
	WAITS,
	COUNTERS,
	WATCH,
	PROMETHEUS,
	VIEWS
};

bool prints_json;

static void print_setting(size_t index)
{
	static const char *const origins[] = {[BRAID_FROM_DEFAULT] = "default",
					      [BRAID_FROM_SITE] = "braid.conf",
					      [BRAID_FROM_ENVIRONMENT] = "environment"};
	const struct braid_setting *setting = braid_setting_at(index);
	enum braid_origin origin;
	const char *value = braid_setting_value(index, &origin);
	unsigned line = origin == BRAID_FROM_SITE ? braid_site()->values[index].line : 0;
	char *name = command_format(BRAID_SETTING_PREFIX "%s", setting->name);
	char *source = command_format(line ? "(%s:%u)" : "(%s)", origins[origin], line);

	if (prints_json) {
		json_open(name, '{');
		json_text("value", value);
		json_truth("is_default", origin == BRAID_FROM_DEFAULT);
		json_text("source", origins[origin]);
		json_number("line", line ? line : -1.0);
		json_text("purpose", setting->purpose);
		json_close('}');
	} else {
		text_line(stdout, "  %-23s %-6s %-15s %s", name, value, source, setting->purpose);
	}
	free(source);
	free(name);
}

static void print_settings(void)
{
	const struct braid_site *site = braid_site();

	if (prints_json) {
		json_open("site_file", '{');
		json_text("path", site->path);
		json_truth("exists", site->exists);
		json_close('}');
		json_open("settings", '{');
	} else {
		puts("");
		text_line(stdout, "Settings (site file: %s%s)", site->path,
			  site->exists ? "" : ", which does not exist");
	}
	for (size_t i = 0; braid_setting_at(i); i++)
		print_setting(i);
	if (prints_json)
		json_close('}');
}

static void print_report(void)
{
	static struct braid_settings settings;
	char complaint[4 * BRAID_TEXT_SIZE], host[BRAID_NAME_SIZE];

	if (braid_settings_read(&settings, complaint, sizeof(complaint))) {
		braid_settings_warn_of_misspellings();
		errx(EXIT_FAILURE, "%s", complaint);
	}
	braid_host_name(host, sizeof(host));
	if (prints_json) {
		json_open(NULL, '{');
		json_text("version", PACKAGE_VERSION);
		json_text("host", host);
	} else {
		printf("braid %s on %s\n", PACKAGE_VERSION, host);
	}

	struct braid_rails *rails = survey_rails(&settings);
	print_rails();
	print_wire(&settings);
	print_gpus(&settings, rails);
	print_host_features(&settings, rails);
	print_settings();
	if (prints_json)
		json_close('}');
}

/* Ends with the last process, or when the user or the reader has had enough. */
static void watch(struct jobs *jobs, unsigned topics, uint32_t process)
{
	struct jobs earlier = {0};

	for (uint64_t asked_ns = braid_host_now_ns(), gap_ns = 0; jobs->count;) {
		if (!prints_json && isatty(STDOUT_FILENO))
			fputs("\033[H\033[2J", stdout);
		else if (!prints_json && gap_ns)
			puts("");
		print_counters(jobs, &earlier, (double)gap_ns / BRAID_SECOND);
		if (fflush(stdout))
			break;
		braid_host_nap(REFRESH_NS);
		jobs_free(&earlier);
		earlier = *jobs;
		gap_ns = braid_host_now_ns() - asked_ns;
		asked_ns += gap_ns;
		*jobs = ask_jobs(topics, process);
	}
	jobs_free(&earlier);
}

static int show_jobs(enum view view, bool is_whole, uint32_t process)
{
	unsigned topics =
		(is_whole ? BRAID_OF_WHOLE_JOB : 0) | (view <= WAITS ? BRAID_OF_WAITS : 0);
	struct jobs jobs = ask_jobs(topics, process);
	/* A collector runs on idle hosts too. */
	int status = jobs.count || view == PROMETHEUS ? EXIT_SUCCESS : EXIT_FAILURE;

	if (status && process)
		warnx("process %u has no braid endpoint, or is another user's", process);
	else if (status)
		warnx("no process of yours on this host has a braid endpoint");
	if (view == VERDICTS && print_verdicts(&jobs))
		status = EXIT_FINDINGS;
	else if (view == WAITS)
		print_waits(&jobs);
	else if (view == COUNTERS && (jobs.count || prints_json))
		print_counters(&jobs, &(struct jobs){0}, 0);
	else if (view == WATCH)
		watch(&jobs, topics, process);
	else if (view == PROMETHEUS)
		print_for_prometheus(&jobs);
	jobs_free(&jobs);
	return status;
}

/* HOST if it is none of those options. */
static enum view view_named(const char *argument)
{
	static const char *const options[VIEWS] = {[WAITS] = "--waits",
						   [COUNTERS] = "--counters",
						   [WATCH] = "--watch",
						   [PROMETHEUS] = "--prometheus"};

	for (enum view view = WAITS; view < VIEWS; view++)
		if (!strcmp(argument, options[view]))
			return view;
	return HOST;
}

int main(int argc, char **argv)
{
	enum view view = HOST;
	bool is_whole = false;
	long process = 0;
	int status = EXIT_SUCCESS;

	for (int i = 1; i < argc; i++) {
		char *end;

		command_take_common_option(argv[i], help);
		if (!strcmp(argv[i], "--json"))
			prints_json = true;
		else if (!strcmp(argv[i], "--job"))
			is_whole = true;
		else if (view_named(argv[i]) && view && view != view_named(argv[i]))
			command_refuse("%s does not go with an earlier option (see --help)",
				       argv[i]);
		else if (view_named(argv[i]))
			view = view_named(argv[i]);
		else if (!(view || is_whole) || process ||
			 (process = strtol(argv[i], &end, 10)) < 1 || process > INT_MAX || *end)
			command_refuse("unknown argument %s (see --help)", argv[i]);
	}
	if (view == PROMETHEUS && prints_json)
		command_refuse("--prometheus does not go with --json");
	if (view || is_whole)
		status = show_jobs(view ? view : VERDICTS, is_whole, process);
	else
		print_report();
	return fflush(stdout) ? EXIT_FAILURE : status;
}
