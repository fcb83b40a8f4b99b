/* A process that is short of descriptors or of address space, when peers on its node first call. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/provider/support/process.h"

#define CALLER_COUNT 12
#define FILE_LIMIT 256

/* They all call while the other process is stopped, so that it finds them waiting together. */
static void call_from_many_endpoints(void)
{
	for (int i = 0; i < CALLER_COUNT; i++) {
		struct fid_ep *caller = node_add_endpoint(local);

		POST(fi_tinject(caller, NULL, 0, REMOTE, 0));
	}
}

static void use_up_descriptors(int left_free)
{
	int files[FILE_LIMIT], count = 0;

	CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){FILE_LIMIT, FILE_LIMIT}), 0);
	while ((files[count] = open("/dev/null", O_RDONLY)) >= 0)
		count++;
	CHECK(count >= left_free);
	while (left_free-- > 0)
		close(files[--count]);
}

static void run_short(void (*be_short)(void))
{
	process_start(be_short);
	cue_await();
	process_stop();
	call_from_many_endpoints();
	process_continue();
	cue_give();
	process_join();
}

static int free_descriptors;

static void receive_with_few_descriptors(void)
{
	use_up_descriptors(free_descriptors);
	cue_give();
	cue_await();
	for (int i = 0; i < CALLER_COUNT; i++)
		receive_finish(receive_start(local, (struct message){0}));
}

static void callers_outnumber_free_descriptors(void)
{
	free_descriptors = 8;
	run_short(receive_with_few_descriptors);
}

static void callers_find_no_free_descriptor(void)
{
	run_short(receive_with_few_descriptors);
}

static void leave_address_space(size_t size)
{
	FILE *status = fopen("/proc/self/statm", "r");
	char pages[64];

	CHECK(status && fgets(pages, sizeof(pages), status));
	fclose(status);
	size += strtoul(pages, NULL, 10) * getpagesize();
	CHECK_EQ(setrlimit(RLIMIT_AS, &(struct rlimit){size, size}), 0);
}

static void receive_with_little_address_space(void)
{
	struct fi_cq_err_entry entry = {0};
	int error_count = 0;

	for (int i = 0; i < CALLER_COUNT; i++)
		POST(fi_trecv(local->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
	leave_address_space(8 * MIB);
	local->keeps_completions = true;
	cue_give();
	cue_await();
	capture_begin();
	for (int i = 0; i < CALLER_COUNT; i++) {
		if (read_some(local->cq, &entry, 1, NULL) == 1)
			continue;
		CHECK_EQ(fi_cq_readerr(local->cq, &entry, 0), 1);
		error_count++;
	}
	CHECK_CONTAINS(capture_end(), "ulimit -v");
	CHECK(error_count > 0 && error_count < CALLER_COUNT);
}

static void each_caller_beyond_the_address_space_is_an_error(void)
{
	run_short(receive_with_little_address_space);
}

const struct tap_test shortage_tests[] = {
	TAP_TEST(callers_outnumber_free_descriptors),
	TAP_TEST(callers_find_no_free_descriptor),
	TAP_TEST(each_caller_beyond_the_address_space_is_an_error),
	{0},
};
