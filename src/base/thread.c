/* The part of base/host.h that runs threads in a process that is not ours. */
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/common.h"
#include "base/host.h"
#include "base/inquiry.h"

/* The stack has room for the program's handler of a fault, which may run on it. */
#define STACK_SIZE BRAID_MIB

struct braid_ticker {
	struct braid_thread thread;
	int alarm; /* an eventfd */
	atomic_bool is_stopping;
	int inquiries; /* a listener, or -1 */
	braid_tick_fn *tick;
	braid_caller_fn *take_caller;
	void *argument;
};

static int add_thread_locals(struct dl_phdr_info *object, size_t size BRAID_UNUSED, void *total)
{
	for (unsigned i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)total +=
				object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
	return 0;
}

/*
 * glibc would size a stack by `ulimit -s`, which may be tiny or gigabytes. It would also call
 * madvise as the thread ends, which runs MPI's memory hooks in a thread that is half gone.
 */
static bool make_stack(struct braid_thread *thread, pthread_attr_t *attributes)
{
	size_t guard_size = getpagesize(), size = STACK_SIZE + guard_size;

	/* glibc puts a thread's local variables at the top of its stack. */
	dl_iterate_phdr(add_thread_locals, &size);
	thread->stack_size = braid_round_up(size, guard_size);
	thread->stack = mmap(NULL, thread->stack_size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
	return thread->stack != MAP_FAILED && !mprotect(thread->stack, guard_size, PROT_NONE) &&
	       !pthread_attr_setstack(attributes, (char *)thread->stack + guard_size,
				      thread->stack_size - guard_size);
}

bool braid_host_start_thread(struct braid_thread *thread, const char *name, void *(*run)(void *),
			     void *argument)
{
	static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
	pthread_attr_t attributes;
	sigset_t blocked, saved;

	sigfillset(&blocked);
	/* A fault whose signal is blocked kills the process, whatever handler the program has. */
	for (size_t i = 0; i < BRAID_COUNT(faults); i++)
		sigdelset(&blocked, faults[i]);
	pthread_attr_init(&attributes);
	pthread_sigmask(SIG_SETMASK, &blocked, &saved);

	bool has_started = make_stack(thread, &attributes) &&
			   !pthread_create(&thread->id, &attributes, run, argument);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	pthread_attr_destroy(&attributes);
	if (has_started)
		pthread_setname_np(thread->id, name);
	else if (thread->stack != MAP_FAILED)
		munmap(thread->stack, thread->stack_size);
	return has_started;
}

void braid_host_join_thread(struct braid_thread *thread)
{
	pthread_join(thread->id, NULL);
	munmap(thread->stack, thread->stack_size);
}

static void take_nap(const struct braid_ticker *ticker, const struct braid_nap *nap)
{
	struct pollfd files[2 + BRAID_NAP_FILES_MAX];
	struct timespec duration = braid_timespec(nap->duration_ns);
	eventfd_t rousings;

	files[0] = (struct pollfd){ticker->alarm, POLLIN, 0};
	files[1] = (struct pollfd){ticker->inquiries, POLLIN, 0};
	for (unsigned i = 0; i < nap->file_count; i++)
		files[2 + i] = (struct pollfd){nap->files[i], POLLIN, 0};
	if (ppoll(files, 2 + nap->file_count, &duration, NULL) < 0)
		braid_host_nap(nap->duration_ns);
	if (files[0].revents)
		eventfd_read(ticker->alarm, &rousings);

	int caller = files[1].revents ? braid_inquiry_accept(ticker->inquiries) : -1;
	if (caller >= 0)
		ticker->take_caller(ticker->argument, caller);
}

static void *run_ticker(void *argument)
{
	struct braid_ticker *ticker = argument;
	struct braid_nap nap;

	while (!atomic_load(&ticker->is_stopping)) {
		nap.duration_ns = nap.file_count = 0;
		ticker->tick(ticker->argument, &nap);
		take_nap(ticker, &nap);
	}
	return NULL;
}

static void free_ticker(struct braid_ticker *ticker)
{
	if (ticker->alarm >= 0)
		close(ticker->alarm);
	if (ticker->inquiries >= 0)
		close(ticker->inquiries);
	free(ticker);
}

struct braid_ticker *braid_host_start_ticker(braid_tick_fn *tick, braid_caller_fn *take_caller,
					     void *argument)
{
	struct braid_ticker *ticker = calloc(1, sizeof(*ticker));

	if (!ticker)
		return NULL;
	ticker->tick = tick;
	ticker->take_caller = take_caller;
	ticker->inquiries = take_caller ? braid_inquiry_listen() : -1;
	ticker->argument = argument;
	ticker->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (ticker->alarm < 0 ||
	    !braid_host_start_thread(&ticker->thread, "braid", run_ticker, ticker)) {
		free_ticker(ticker);
		return NULL;
	}
	return ticker;
}

void braid_host_rouse_ticker(struct braid_ticker *ticker)
{
	eventfd_write(ticker->alarm, 1);
}

void braid_host_stop_ticker(struct braid_ticker *ticker)
{
	atomic_store(&ticker->is_stopping, true);
	braid_host_rouse_ticker(ticker);
	braid_host_join_thread(&ticker->thread);
	free_ticker(ticker);
}
