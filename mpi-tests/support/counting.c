#include "mpi-tests/support/counting.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The end of the warm-up lasts 60 ms by this clock, which leaves only the link in use hot. */
#define SETTLING_COUNT 100
#define SETTLING_NS 600000
/* About what a message takes between real NICs. */
#define MESSAGE_NS 1000
#define SECOND_NS 1000000000

/* 0 while the clock is the real one. */
static _Atomic int64_t counted_time_ns;

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *time)
{
	int64_t now_ns = counted_time_ns;

	if (!now_ns || clock != CLOCK_MONOTONIC)
		return (int)syscall(SYS_clock_gettime, clock, time);
	*time = (struct timespec){now_ns / SECOND_NS, now_ns % SECOND_NS};
	return 0;
}

/* By that clock the count ends before braid's thread would wake, so it takes none of the work. */
__attribute__((visibility("default"))) int
ppoll(struct pollfd *files, nfds_t count, const struct timespec *limit, const sigset_t *signals)
{
	struct timespec left = limit ? *limit : (struct timespec){0};
	int ready = (int)syscall(SYS_ppoll, files, count, limit ? &left : NULL, signals, _NSIG / 8);

	while (counted_time_ns)
		usleep(100000);
	return ready;
}

bool counting_step(long number)
{
	struct timespec now;

	if (number == -SETTLING_COUNT) {
		clock_gettime(CLOCK_MONOTONIC, &now);
		counted_time_ns = now.tv_sec * SECOND_NS + now.tv_nsec;
	}
	if (number >= -SETTLING_COUNT)
		counted_time_ns += number < 0 ? SETTLING_NS : MESSAGE_NS;
	return number >= 0;
}

void counting_stop(void)
{
	counted_time_ns = 0;
}
