#include "mpi-tests/support/counting.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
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
static int watch = -1;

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

/*
 * Valgrind has no userfaultfd, and braid would register each buffer anew. These two stand in for
 * one that sees no change, which is true while a program keeps its buffers.
 */
__attribute__((visibility("default"))) long syscall(long number, ...)
{
	static long (*real)(long number, ...);
	long arguments[6];
	va_list list;

	if (number == SYS_userfaultfd)
		return watch = eventfd(0, EFD_CLOEXEC);
	if (!real)
		real = dlsym(RTLD_NEXT, "syscall");
	va_start(list, number);
	for (int i = 0; i < 6; i++)
		arguments[i] = va_arg(list, long);
	va_end(list);
	return real(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
		    arguments[5]);
}

__attribute__((visibility("default"))) int ioctl(int file, unsigned long request, ...)
{
	static bool has_registered;
	va_list list;

	va_start(list, request);

	void *argument = va_arg(list, void *);
	va_end(list);
	if (file != watch)
		return (int)syscall(SYS_ioctl, file, request, argument);
	has_registered |= request == UFFDIO_REGISTER;
	/* Any other request is braid's probe, which these errors answer. */
	errno = has_registered ? EINVAL : ENOENT;
	return request == UFFDIO_API || request == UFFDIO_REGISTER ? 0 : -1;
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
