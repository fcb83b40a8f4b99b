#include "base/host.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/common.h"

struct braid_ticker {
	pthread_t thread;
	pthread_mutex_t mutex;
	pthread_cond_t wake;
	bool is_stopping;
	uint64_t (*tick)(void *);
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

void braid_host_yield(void)
{
	sched_yield();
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

static void *run_ticker(void *argument)
{
	struct braid_ticker *ticker = argument;

	pthread_setname_np(pthread_self(), "braid");
	for (bool is_stopping = false; !is_stopping;) {
		uint64_t pause_ns = ticker->tick(ticker->argument);
		struct timespec until = to_timespec(braid_host_now_ns() + pause_ns);

		pthread_mutex_lock(&ticker->mutex);
		if (!ticker->is_stopping)
			pthread_cond_timedwait(&ticker->wake, &ticker->mutex, &until);
		is_stopping = ticker->is_stopping;
		pthread_mutex_unlock(&ticker->mutex);
	}
	return NULL;
}

static void free_ticker(struct braid_ticker *ticker)
{
	pthread_cond_destroy(&ticker->wake);
	pthread_mutex_destroy(&ticker->mutex);
	free(ticker);
}

struct braid_ticker *braid_host_start_ticker(uint64_t (*tick)(void *), void *argument)
{
	struct braid_ticker *ticker = calloc(1, sizeof(*ticker));
	pthread_condattr_t monotonic;
	sigset_t all, saved;

	if (!ticker)
		return NULL;
	ticker->tick = tick;
	ticker->argument = argument;
	pthread_mutex_init(&ticker->mutex, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&ticker->wake, &monotonic);
	pthread_condattr_destroy(&monotonic);

	/* The application's signals must keep going to the application's threads. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	int error = pthread_create(&ticker->thread, NULL, run_ticker, ticker);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (error) {
		free_ticker(ticker);
		return NULL;
	}
	return ticker;
}

void braid_host_stop_ticker(struct braid_ticker *ticker)
{
	pthread_mutex_lock(&ticker->mutex);
	ticker->is_stopping = true;
	pthread_cond_signal(&ticker->wake);
	pthread_mutex_unlock(&ticker->mutex);
	pthread_join(ticker->thread, NULL);
	free_ticker(ticker);
}
