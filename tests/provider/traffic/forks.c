/* A child of fork can exit, exec or open its own endpoint, and its parent never notices. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/provider/support/process.h"

static const struct message large = {.size = LARGE_SIZE};

static void in_child(void (*run)(void))
{
	int status;

	fflush(NULL);

	pid_t child = fork();
	if (child == 0) {
		run();
		exit(0);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}

static struct operation *receive_under_way, *send_under_way;
static struct fid_mr *region;

static void scribble_and_leave(void)
{
	memset(receive_under_way->buffer.data - GUARD_SIZE, 0, GUARD_SIZE + large.size);
	memset(send_under_way->buffer.data - GUARD_SIZE, 0, GUARD_SIZE + large.size);
}

static void use_and_close_everything(void)
{
	struct fid_mr *another;
	char byte = 0;

	CHECK_EQ(fi_tinject(sender->ep, &byte, 1, 0, 0), -FI_EOPBADSTATE);
	CHECK_EQ(fi_trecv(receiver->ep, &byte, 1, NULL, FI_ADDR_UNSPEC, 0, 0, NULL),
		 -FI_EOPBADSTATE);
	CHECK_EQ(fi_enable(sender->ep), -FI_EOPBADSTATE);
	CHECK_EQ(fi_mr_reg(sender->domain, &byte, 1, FI_SEND, 0, 1, 0, &another, NULL),
		 -FI_EOPBADSTATE);
	CHECK_EQ(fi_close(&region->fid), 0);
	node_close(sender);
	node_close(receiver);
}

static void open_own_pair(void)
{
	node_count = 0;
	open_pair();
	transfer(sender, large);
	close_all();
}

static void run_a_command(void)
{
	execlp("true", "true", NULL);
	exit(1);
}

static void leave_at_once(void)
{
	_exit(0);
}

static void fork_during_transfers(void (*const *children)(void), size_t count)
{
	char page[4096];

	open_pair();
	CHECK_EQ(fi_mr_reg(sender->domain, page, sizeof(page), FI_SEND, 0, 0, 0, &region, NULL), 0);
	for (size_t i = 0; i < count; i++) {
		send_under_way = send_start(sender, large);
		receive_under_way = receive_prepare(large, large.size);
		settle(sender, receiver);
		in_child(children[i]);
		receive_post(receiver, receive_under_way, FI_ADDR_UNSPEC, 0, 0);
		CHECK_EQ(system("true"), 0);
		receive_finish(receive_under_way);
		send_finish(send_under_way);
	}
	CHECK_EQ(fi_close(&region->fid), 0);
	close_all();
}

static void fork_in_mid_transfer(void)
{
	void (*const children[])(void) = {scribble_and_leave, use_and_close_everything,
					  open_own_pair, run_a_command};

	fork_during_transfers(children, COUNT_OF(children));
}

/*
 * The child then lacks every registered page, malloc's own words included, and cannot use the heap.
 */
static void fork_with_legacy_protection(void)
{
	void (*const children[])(void) = {leave_at_once, run_a_command, leave_at_once};

	setenv("RDMAV_FORK_SAFE", "1", true);
	fork_during_transfers(children, COUNT_OF(children));
}

static void leave_a_child_behind(void)
{
	transfer(local, (struct message){0});
	if (fork() == 0) {
		/* It ends when the test closes the side channel. */
		cue_await_end();
		_exit(0);
	}
	cue_give();
	pause();
}

/* The child holds copies of every descriptor, and must not pass for its dead parent. */
static void a_surviving_child_does_not_hide_a_death(void)
{
	setenv("FI_BRAID_TIMEOUT", "3", true);
	process_start(leave_a_child_behind);
	transfer(local, (struct message){0});
	cue_await();
	process_kill();
	failure_finish(send_start(local, large), FI_EHOSTUNREACH);
	close_all();
}

const struct tap_test fork_tests[] = {
	TAP_TEST(fork_in_mid_transfer),
	TAP_TEST(fork_with_legacy_protection),
	TAP_TEST(a_surviving_child_does_not_hide_a_death),
	{0},
};
