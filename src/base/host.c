#include "base/host.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/common.h"
#include "base/inquiry.h"

struct braid_ticker {
	pthread_t thread;
	int alarm; /* an eventfd */
	atomic_bool is_stopping;
	int inquiries; /* a listener, or -1 */
	braid_tick_fn *tick;
	braid_describe_fn *describe;
	void *argument;
};

static struct timespec to_timespec(uint64_t ns)
{
	return (struct timespec){.tv_sec = ns / BRAID_SECOND, .tv_nsec = ns % BRAID_SECOND};
}

uint64_t braid_host_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * BRAID_SECOND + now.tv_nsec;
}

int braid_host_random(uint64_t *value)
{
	return getentropy(value, sizeof(*value)) ? -errno : 0;
}

uint64_t braid_host_node_hash(void)
{
	char boot[64] = "";
	struct stat network = {0};
	int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

	if (file < 0 || read(file, boot, sizeof(boot)) <= 0)
		braid_host_name(boot, sizeof(boot));
	if (file >= 0)
		close(file);
	/* A wrong match is harmless: the peer's socket is not found, and the network is used. */
	(void)stat("/proc/thread-self/ns/net", &network);
	return braid_hash(braid_hash(BRAID_HASH_START, boot, sizeof(boot)), &network.st_ino,
			  sizeof(network.st_ino));
}

void braid_host_name(char *name, size_t size)
{
	memset(name, 0, size);
	/* A name that is too long is cut, which is all that the failure means. */
	(void)gethostname(name, size - 1);
}

unsigned braid_host_process_id(void)
{
	return getpid();
}

unsigned braid_host_local_rank(void)
{
	/* mpirun and Hydra inside an allocation pass on the SLURM_LOCALID of their own daemon. */
	static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
					    "SLURM_LOCALID", "PMIX_RANK"};

	for (size_t i = 0; i < BRAID_COUNT(names); i++) {
		const char *value = getenv(names[i]);

		if (value)
			return strtoul(value, NULL, 10);
	}
	return getpid();
}

/* The capability counts only in the first user namespace, whose inode number is fixed. */
static bool may_lock_any_amount(void)
{
	const ino_t first_user_namespace = 0xeffffffd;
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	struct stat space;

	return !syscall(SYS_capget, &header, sets) &&
	       sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK) &&
	       (stat("/proc/self/ns/user", &space) || space.st_ino == first_user_namespace);
}

/* Schedulers often pass on a low soft limit that nobody chose. */
uint64_t braid_host_lockable_bytes(void)
{
	struct rlimit limit;

	if (may_lock_any_amount() || getrlimit(RLIMIT_MEMLOCK, &limit))
		return UINT64_MAX;
	if (!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max}))
		limit.rlim_cur = limit.rlim_max;
	return limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;
}

void braid_host_yield(void)
{
	sched_yield();
}

bool braid_host_was_displaced(void)
{
	static _Thread_local long switches;
	long before = switches;
	struct rusage usage;

	if (getrusage(RUSAGE_THREAD, &usage))
		return true;
	switches = usage.ru_nivcsw;
	return switches != before;
}

void braid_host_nap(uint64_t duration_ns)
{
	struct timespec duration = to_timespec(duration_ns);

	nanosleep(&duration, NULL);
}

bool braid_host_can_fence_threads(void)
{
	return !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
}

void braid_host_fence_threads(void)
{
	/* Ends: once registered, this fails only while the kernel is short of memory. */
	while (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) && errno == ENOMEM)
		braid_host_nap(BRAID_MS);
}

void braid_host_await_change(atomic_uint *word, unsigned seen, uint64_t limit_ns)
{
	struct timespec limit = to_timespec(limit_ns);

	syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, &limit, NULL, 0);
}

void braid_host_announce_change(atomic_uint *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

bool braid_host_start_thread(pthread_t *thread, const char *name, void *(*run)(void *),
			     void *argument)
{
	sigset_t all, saved;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);

	bool has_started = !pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (has_started)
		pthread_setname_np(*thread, name);
	return has_started;
}

static void take_nap(const struct braid_ticker *ticker, const struct braid_nap *nap)
{
	struct pollfd files[2 + BRAID_NAP_FILES_MAX];
	struct timespec duration = to_timespec(nap->duration_ns);
	eventfd_t rousings;

	files[0] = (struct pollfd){ticker->alarm, POLLIN, 0};
	files[1] = (struct pollfd){ticker->inquiries, POLLIN, 0};
	for (unsigned i = 0; i < nap->file_count; i++)
		files[2 + i] = (struct pollfd){nap->files[i], POLLIN, 0};
	if (ppoll(files, 2 + nap->file_count, &duration, NULL) < 0)
		braid_host_nap(nap->duration_ns);
	if (files[0].revents)
		eventfd_read(ticker->alarm, &rousings);
	if (files[1].revents)
		braid_inquiry_answer(ticker->inquiries, ticker->describe, ticker->argument);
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

struct braid_ticker *braid_host_start_ticker(braid_tick_fn *tick, braid_describe_fn *describe,
					     void *argument)
{
	struct braid_ticker *ticker = calloc(1, sizeof(*ticker));

	if (!ticker)
		return NULL;
	ticker->tick = tick;
	ticker->describe = describe;
	ticker->inquiries = describe ? braid_inquiry_listen() : -1;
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
	pthread_join(ticker->thread, NULL);
	free_ticker(ticker);
}
