/* braid-info: what braid finds on this host, and what it will do with it. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "tools/info/info.h"

static const char help[] =
	"Usage: braid-info [--json]\n"
	"       braid-info [--json] --waits [PID]\n"
	"Shows the rails that braid finds on this host, what it needs of the host, and its settings.\n"
	"\n"
	"  --waits   shows instead what each running braid process here waits for\n"
	"  --json    prints JSON, for scripts\n"
	"  --help, --version\n";

bool prints_json;

static void print_setting(const struct braid_setting *setting)
{
	char *name = command_format(BRAID_SETTING_PREFIX "%s", setting->name);
	const char *value = getenv(name);
	bool is_default = !value || !*value;

	if (is_default)
		value = setting->fallback;
	if (prints_json) {
		json_open(name, '{');
		json_text("value", value);
		json_truth("is_default", is_default);
		json_text("purpose", setting->purpose);
		json_close('}');
	} else {
		printf("  %-23s %-6s %-9s  %s\n", name, value, is_default ? "(default)" : "(set)",
		       setting->purpose);
	}
	free(name);
}

static void print_settings(void)
{
	if (prints_json)
		json_open("settings", '{');
	else
		puts("\nSettings");
	for (size_t i = 0; braid_setting_at(i); i++)
		print_setting(braid_setting_at(i));
	if (prints_json)
		json_close('}');
}

static void print_report(void)
{
	static struct braid_settings settings;
	char complaint[512], host[BRAID_NAME_SIZE];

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

	const struct braid_rails *rails = survey_rails(&settings);
	print_rails();
	print_wire(&settings);
	print_host_features(&settings, rails);
	print_settings();
	if (prints_json)
		json_close('}');
}

int main(int argc, char **argv)
{
	bool shows_waits = false;
	long process = 0;
	int status = EXIT_SUCCESS;

	for (int i = 1; i < argc; i++) {
		char *end;

		command_take_common_option(argv[i], help);
		if (!strcmp(argv[i], "--json"))
			prints_json = true;
		else if (!strcmp(argv[i], "--waits"))
			shows_waits = true;
		else if (!shows_waits || process || (process = strtol(argv[i], &end, 10)) < 1 ||
			 process > INT_MAX || *end)
			command_refuse("unknown argument %s (see --help)", argv[i]);
	}
	if (shows_waits)
		status = print_waits((pid_t)process);
	else
		print_report();
	return fflush(stdout) ? EXIT_FAILURE : status;
}
