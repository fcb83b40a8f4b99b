/* The site file, as people type it. */
#include "base/site.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/tap.h"

static struct braid_site site;

static void read_bytes(const char *bytes, size_t size)
{
	int file = memfd_create("braid.conf", 0);

	CHECK_EQ(write(file, bytes, size), size);
	for (size_t i = 0; i < BRAID_SETTING_COUNT; i++)
		free(site.values[i].text);
	memset(&site, 0, sizeof(site));
	snprintf(site.path, sizeof(site.path), "/proc/self/fd/%d", file);
	braid_site_read(&site);
	close(file);
}

static void untidy_files_read_as_the_clean_one(void)
{
	static const char *const files[] = {
		"FI_BRAID_TIMEOUT=5 min\nFI_BRAID_RAILS=eth0,Eth#1\n",
		"\357\273\277FI_BRAID_TIMEOUT=5 min\r\nFI_BRAID_RAILS=eth0,Eth#1\r\n",
		"FI_BRAID_TIMEOUT=5 min\rFI_BRAID_RAILS=eth0,Eth#1",
		"# it's a comment\n\n \t\n  export FI_BRAID_TIMEOUT = \"5 min\" # why\n\tEXPORT\tfi_braid_rails\t=\t'eth0,Eth#1'  ",
		"timeout=1\ntimeout = 5 min\t# the last holds\nRails=eth0,Eth#1 #\nSTATS=\nPMIX= # none\n"};

	for (size_t i = 0; i < BRAID_COUNT(files); i++) {
		read_bytes(files[i], strlen(files[i]));
		CHECK(site.exists && !*site.complaint);
		CHECK(!strcmp(site.values[braid_setting_index("TIMEOUT")].text, "5 min"));
		CHECK(!strcmp(site.values[braid_setting_index("RAILS")].text, "eth0,Eth#1"));
	}
	CHECK_EQ(site.values[braid_setting_index("TIMEOUT")].line, 2);
}

static void anything_else_names_the_file_the_line_and_the_cause(void)
{
	static const char *const cases[][2] = {
		{"FI_BRAID_TIMOUT=5", "did you mean FI_BRAID_TIMEOUT?"},
		{"FI_LOG_LEVEL=info", "FI_LOG_LEVEL is not a setting"},
		{"FI_BRAID_TIMEOUT=soon", "FI_BRAID_TIMEOUT=soon is not valid"},
		{"FI_BRAID_TIMEOUT: 5", "expected NAME=VALUE"},
		{"[braid]", "expected NAME=VALUE"},
		{"FI_BRAID_RAILS=\"eth0", "quotes"},
		{"FI_BRAID_RAILS=\"eth0\" eth1", "quotes"},
		{"FI_BRAID_RAILS=\xe2\x80\x9c"
		 "eth0\xe2\x80\x9d",
		 "curly quote"},
		{"FI_BRAID_RAILS=eth0\xc2\xa0", "no-break space"},
		{"FI_BRAID_RAILS=eth0 FI_BRAID_STATS=1", "one setting"},
		{"FI_BRAID_RAILS=eth0,\\", "one setting"},
		{"FI_BRAID_LOG_FILE=$HOME/log", "no shell reads this file"},
		{"FI_BRAID_LOG_FILE=log.%x", "%h is the host"}};
	char file[128];

	for (size_t i = 0; i < BRAID_COUNT(cases); i++) {
		read_bytes(file,
			   snprintf(file, sizeof(file), "# first\r\n\n%s\nSTATS=1\n", cases[i][0]));
		CHECK(!strncmp(site.complaint, site.path, strlen(site.path)));
		CHECK(strstr(site.complaint, ", line 3: ") && strstr(site.complaint, cases[i][1]));
	}
	read_bytes("\xff\xfeS\0T\0", 6);
	CHECK(strstr(site.complaint, "line 1: ") && strstr(site.complaint, "UTF-16"));
}

static void only_a_missing_file_is_no_fault(void)
{
	static char large[BRAID_MIB];

	site = (struct braid_site){.path = "/nowhere/braid.conf"};
	braid_site_read(&site);
	CHECK(!site.exists && !*site.complaint);
	site = (struct braid_site){.path = "/"};
	braid_site_read(&site);
	CHECK(strstr(site.complaint, "directory"));
	read_bytes(memset(large, '\n', sizeof(large)), sizeof(large));
	CHECK(strstr(site.complaint, "larger than"));
}

int main(int argc, char **argv)
{
	static const struct tap_test tests[] = {
		TAP_TEST(untidy_files_read_as_the_clean_one),
		TAP_TEST(anything_else_names_the_file_the_line_and_the_cause),
		TAP_TEST(only_a_missing_file_is_no_fault)};

	return tap_main(tests, BRAID_COUNT(tests), argc, argv);
}
