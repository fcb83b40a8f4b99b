/* Blocking waits use next to no processor time, and end when something arrives. */
#include <poll.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "tests/provider/support/area.h"

#define WAIT_MS (HANG_LIMIT_S * 1000)
#define QUIET_S 0.4

static const struct message news = {.size = SMALL_SIZE};
static struct area area;
static struct fid_cntr *counter;

static struct waking {
	pthread_t thread;
	void (*act)(void);
	clockid_t sleeper_clock;
	atomic_bool has_acted;
	double started;
} waking;

static double seconds_on(clockid_t clock)
{
	struct timespec time;

	CHECK_EQ(clock_gettime(clock, &time), 0);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* A sleeper that spins, or has a thread spin for it, would use all of the quiet time. */
static void *watch_and_act(void *argument)
{
	usleep(100000);
	double sleeper = seconds_on(waking.sleeper_clock),
	       all = seconds_on(CLOCK_PROCESS_CPUTIME_ID);

	usleep(QUIET_S * 1e6);
	sleeper = seconds_on(waking.sleeper_clock) - sleeper;
	all = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - all;
	if (sleeper > QUIET_S / 20 || all > QUIET_S / (is_emulated() ? 2 : 5))
		tap_fail(__FILE__, __LINE__, "the sleeper used %.3f s, and the process %.3f s",
			 sleeper, all);
	waking.has_acted = true;
	waking.act();
	return argument;
}

static void wake_later(void (*act)(void))
{
	waking = (struct waking){.act = act, .started = seconds_now()};
	CHECK_EQ(pthread_getcpuclockid(pthread_self(), &waking.sleeper_clock), 0);
	CHECK_EQ(pthread_create(&waking.thread, NULL, watch_and_act, NULL), 0);
}

/* Not before the act, and not by the timeout. */
static void check_woken(void)
{
	CHECK(waking.has_acted && seconds_now() - waking.started < HANG_LIMIT_S);
	CHECK_EQ(pthread_join(waking.thread, NULL), 0);
}

static void send_news(void)
{
	struct operation *send = send_start(sender, news);

	await_on(sender, send);
	send_finish(send);
}

static void write_news(void)
{
	struct operation *write = write_start(sender, &area, 0, news, 0);

	await_on(sender, write);
	access_finish(write, FI_RMA | FI_WRITE);
}

static void open_sleeper(void)
{
	node_options.wait_object = FI_WAIT_FD;
	open_access_pair();
}

/* The first message also sets up the channel, and the second finds it there. */
static void sread_sleeps_until_a_message(void)
{
	struct fi_cq_tagged_entry entry;

	open_sleeper();
	for (int round = 0; round < 2; round++) {
		struct operation *receive = receive_start(receiver, news);

		wake_later(send_news);
		CHECK_EQ(fi_cq_sread(receiver->cq, &entry, 1, NULL, WAIT_MS), 1);
		check_woken();
		CHECK(entry.op_context == receive);
		check_bytes(receive, news.size);
	}
	double started = seconds_now();

	CHECK_EQ(fi_cq_sread(receiver->cq, &entry, 1, NULL, 50), -FI_EAGAIN);
	CHECK(seconds_now() - started >= 0.05);
	close_all();
}

static void open_counted_area(void)
{
	struct fi_cntr_attr attributes = {.wait_obj = FI_WAIT_FD};

	node_options.with_caps = FI_RMA_EVENT;
	open_sleeper();
	area = area_open(receiver, news.size, ALL_RIGHTS);
	CHECK_EQ(fi_cntr_open(receiver->domain, &attributes, &counter, NULL), 0);
	CHECK_EQ(fi_mr_bind(area.mr, &counter->fid, FI_REMOTE_WRITE), 0);
}

static void close_counted_area(void)
{
	area_close(&area);
	area_check(&area, 0, news);
	CHECK_EQ(fi_close(&counter->fid), 0);
	close_all();
}

static void a_counter_wait_sleeps_until_a_write(void)
{
	open_counted_area();
	wake_later(write_news);
	CHECK_EQ(fi_cntr_wait(counter, 1, WAIT_MS), 0);
	check_woken();
	close_counted_area();
}

static void sleep_on_descriptor(struct fid *object, void (*act)(void))
{
	struct pollfd watched = {.events = POLLIN};

	CHECK_EQ(fi_control(object, FI_GETWAIT, &watched.fd), 0);
	CHECK_EQ(fi_trywait(receiver->fabric, &object, 1), 0);
	wake_later(act);
	CHECK_EQ(poll(&watched, 1, WAIT_MS), 1);
	check_woken();
	CHECK_EQ(fi_trywait(receiver->fabric, &object, 1), -FI_EAGAIN);
}

/* The second round shows that a descriptor goes quiet again. */
static void descriptors_wake_on_arrival(void)
{
	open_counted_area();
	for (int round = 0; round < 2; round++) {
		struct operation *receive = receive_start(receiver, news);

		sleep_on_descriptor(&receiver->cq->fid, send_news);
		receive_finish(receive);
	}
	sleep_on_descriptor(&counter->fid, write_news);
	CHECK_EQ(fi_cntr_read(counter), 1);
	close_counted_area();
}

static void signal_receiver(void)
{
	CHECK_EQ(fi_cq_signal(receiver->cq), 0);
}

static void a_signal_ends_a_read(void)
{
	struct fi_cq_tagged_entry entry;

	open_sleeper();
	settle(sender, receiver);
	wake_later(signal_receiver);
	CHECK_EQ(fi_cq_sread(receiver->cq, &entry, 1, NULL, WAIT_MS), -FI_EAGAIN);
	check_woken();
	close_all();
}

static void complete_by_sleeping(struct node *node)
{
	struct fi_cq_tagged_entry entry;

	CHECK_EQ(fi_cq_sread(node->cq, &entry, 1, NULL, WAIT_MS), 1);
	struct operation *operation = entry.op_context;

	check_bytes(operation, operation->message.size);
	operation_free(operation);
}

/* Pauses of varying length let arrivals meet every stage of falling asleep. */
static void *play(void *argument)
{
	struct node *node = argument;
	double deadline = seconds_now() + HANG_LIMIT_S;

	for (unsigned round = 0; round < (is_emulated() ? 20 : 400); round++) {
		struct message message = {round % 7 ? SMALL_SIZE : LARGE_SIZE, round,
					  .to = !node->address};

		if (round % 2 == node->address) {
			usleep(round % 23 * 10);
			send_start(node, message);
		} else {
			receive_start(node, message);
		}
		complete_by_sleeping(node);
		CHECK(seconds_now() < deadline);
	}
	return NULL;
}

static void no_wakeup_is_lost(void)
{
	const enum fi_threading models[] = {FI_THREAD_DOMAIN, FI_THREAD_SAFE};
	pthread_t other;

	for (size_t i = 0; i < COUNT_OF(models); i++) {
		node_options.threading = models[i];
		open_sleeper();
		CHECK_EQ(pthread_create(&other, NULL, play, sender), 0);
		play(receiver);
		CHECK_EQ(pthread_join(other, NULL), 0);
		close_all();
	}
}

static void *take_one(void *argument)
{
	complete_by_sleeping(receiver);
	return argument;
}

/* A thread that sleeps in the provider must not keep others out of it. */
static void several_threads_sleep_on_one_queue(void)
{
	double deadline = seconds_now() + HANG_LIMIT_S;
	pthread_t sleepers[3];

	node_options.threading = FI_THREAD_SAFE;
	open_sleeper();
	for (size_t i = 0; i < COUNT_OF(sleepers); i++)
		CHECK_EQ(pthread_create(&sleepers[i], NULL, take_one, NULL), 0);
	for (size_t i = 0; i < COUNT_OF(sleepers); i++) {
		usleep(20000);
		receive_start(receiver, news);
		send_news();
	}
	for (size_t i = 0; i < COUNT_OF(sleepers); i++)
		CHECK_EQ(pthread_join(sleepers[i], NULL), 0);
	CHECK(seconds_now() < deadline);
	close_all();
}

const struct tap_test wait_tests[] = {
	TAP_TEST(sread_sleeps_until_a_message),
	TAP_TEST(a_counter_wait_sleeps_until_a_write),
	TAP_TEST(descriptors_wake_on_arrival),
	TAP_TEST(a_signal_ends_a_read),
	TAP_TEST(no_wakeup_is_lost),
	TAP_TEST(several_threads_sleep_on_one_queue),
	{0},
};
