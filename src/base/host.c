#include "base/host.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/common.h"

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

static const char *launchers_number(void)
{
	/* mpirun and Hydra inside an allocation pass on the SLURM_LOCALID of their own daemon. */
	static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
					    "SLURM_LOCALID", "PMIX_RANK"};
	const char *value = NULL;

	for (size_t i = 0; i < BRAID_COUNT(names) && !value; i++)
		value = getenv(names[i]);
	return value;
}

unsigned braid_host_local_rank(void)
{
	const char *number = launchers_number();

	return number ? strtoul(number, NULL, 10) : (unsigned)getpid();
}

void braid_host_admit_other_ranks(void)
{
	/* An orphan's parent is init. Admitting its descendants would admit every process. */
	if (launchers_number() && getppid() > 1)
		prctl(PR_SET_PTRACER, getppid());
}

bool braid_host_is_under_checker(void)
{
#ifdef BRAID_IS_INSTRUMENTED
	return false;
#else
	/* Valgrind's profilers are left out, because they should see braid as it usually runs. */
	static const char *const tools[] = {"/vgpreload_memcheck", "/vgpreload_helgrind",
					    "/vgpreload_drd"};
	const char *preloaded = getenv("LD_PRELOAD");

	for (size_t i = 0; preloaded && i < BRAID_COUNT(tools); i++)
		if (strstr(preloaded, tools[i]))
			return true;
	return dlsym(RTLD_DEFAULT, "__tsan_init") || dlsym(RTLD_DEFAULT, "__msan_init");
#endif
}

static int is_open_mpi(struct dl_phdr_info *library, size_t size BRAID_UNUSED,
		       void *data BRAID_UNUSED)
{
	return strstr(library->dlpi_name, "libopen-pal") != NULL;
}

/*
 * Open MPI keeps MRs until its hooks in the C library see the memory go. They miss bare system
 * calls, and calls that another library has hooked too. Its cache cannot be turned off: ob1 then
 * takes a protocol that hangs on btl/ofi.
 */
bool braid_host_has_unsafe_mr_cache(void)
{
	/* A symbol is hidden if the library was opened locally, and a static build has no file. */
	return dl_iterate_phdr(is_open_mpi, NULL) || dlsym(RTLD_DEFAULT, "opal_leave_pinned");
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

uint64_t braid_host_lockable_bytes(void)
{
	struct rlimit limit;

	if (may_lock_any_amount() || getrlimit(RLIMIT_MEMLOCK, &limit))
		return UINT64_MAX;
	return limit.rlim_max == RLIM_INFINITY ? UINT64_MAX : limit.rlim_max;
}

/* Schedulers often pass on a low soft limit that nobody chose. */
void braid_host_raise_lock_limit(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_MEMLOCK, &limit))
		setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

uint64_t braid_host_time_copy_ns(char *memory, size_t size)
{
	uint64_t least_ns = UINT64_MAX;

	for (int try = 0; try < 4; try++) {
		uint64_t start_ns = braid_host_now_ns();

		memcpy(memory + size / 2, memory, size / 2);
		/* Nothing reads the copy, and the compiler must still make it. */
		__asm__ volatile("" : : "r"(memory) : "memory");
		least_ns = braid_min(least_ns, braid_host_now_ns() - start_ns);
	}
	return least_ns;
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
	struct timespec duration = braid_timespec(duration_ns);

	nanosleep(&duration, NULL);
}

bool braid_host_can_fence_threads(void)
{
	/* A checker would take what such a barrier orders for a race. */
	return !braid_host_is_under_checker() &&
	       !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
}

void braid_host_fence_threads(void)
{
	/* Ends: once registered, this fails only while the kernel is short of memory. */
	while (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) && errno == ENOMEM)
		braid_host_nap(BRAID_MS);
}

void braid_host_await_change(atomic_uint *word, unsigned seen, uint64_t limit_ns)
{
	struct timespec limit = braid_timespec(limit_ns);

	syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, &limit, NULL, 0);
}

void braid_host_announce_change(atomic_uint *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
