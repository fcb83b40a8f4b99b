/*
 * The watch, by userfaultfd. Ranges are registered for write protection and never protected, so the
 * kernel reports unmaps, remaps and discards, but no faults.
 *
 * A thread that changes watched memory sleeps until the monitor has read the event. The monitor
 * therefore takes no lock, allocates nothing, and runs until the process ends.
 */
#include "memory/watch.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/host.h"
#include "base/log.h"
#include "memory/maps.h"

/* Linux 5.11 added this. An older kernel refuses it, and the cache stays off. */
#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

/* Linux 5.13 added these. */
#ifndef UFFDIO_CONTINUE
struct uffdio_continue {
	struct uffdio_range range;
	uint64_t mode;
	int64_t mapped;
};
#define UFFDIO_CONTINUE _IOWR(UFFDIO, 0x07, struct uffdio_continue)
#endif

/* Linux 5.19 added this. */
#ifndef UFFD_FEATURE_WP_HUGETLBFS_SHMEM
#define UFFD_FEATURE_WP_HUGETLBFS_SHMEM (1 << 12)
#endif

#define HISTORY 1024
#define EVENTS (UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP)

static struct {
	atomic_int file; /* -1 if there is no watch */
	enum braid_watch_state state;
	atomic_uint lister_count; /* threads that may have a change to list */
	_Atomic uint64_t count;
	struct {
		atomic_uintptr_t start, end;
	} changes[HISTORY];
} watch = {.file = -1};

/* Call it as a lister. */
static void list_change(uintptr_t start, uintptr_t end)
{
	uint64_t place = watch.count++ % HISTORY;

	watch.changes[place].start = start;
	watch.changes[place].end = end;
}

static void list_event(const struct uffd_msg *event)
{
	if (event->event == UFFD_EVENT_REMAP)
		list_change(event->arg.remap.from, event->arg.remap.from + event->arg.remap.len);
	else
		list_change(event->arg.remove.start, event->arg.remove.end);
}

static void *monitor(void *argument BRAID_UNUSED)
{
	struct pollfd events = {.fd = watch.file, .events = POLLIN};
	struct uffd_msg event;

	/* Ends only if the application closes our descriptor, which also ends the watching. */
	while (poll(&events, 1, -1) < 0 || !(events.revents & ~POLLIN)) {
		/* Reading lets the thread that made the change go on, before we have listed it. */
		watch.lister_count++;
		if (read(events.fd, &event, sizeof(event)) == sizeof(event))
			list_event(&event);
		watch.lister_count--;
	}
	watch.file = -1;
	return NULL;
}

/* A child has no monitor, and the descriptor speaks of its parent's memory. */
static void forget_in_child(void)
{
	if (watch.file >= 0)
		close(watch.file);
	watch.file = -1;
	watch.lister_count = 0;
}

/*
 * UFFDIO_CONTINUE does not apply to anonymous memory, and the kernel finds that out last, before it
 * looks at any page table. Its refusal therefore tells the state of a range:
 *
 *	EAGAIN	a change, anywhere, has yet to be read
 *	ENOENT	the range is not within one watched mapping
 *	EINVAL	neither
 *	EFAULT	the same, for whole pages of MAP_HUGETLB, which it has looked for in a file in vain
 *
 * UFFDIO_WRITEPROTECT would tell the same, but it splits a huge page and takes the write bit off
 * a small one. Before Linux 5.19 the next store then moves that page away from the NIC.
 */
static int probe(int file, uintptr_t start, size_t size)
{
	struct uffdio_continue request = {.range = {start, size}};

	return ioctl(file, UFFDIO_CONTINUE, &request) ? errno : 0;
}

/* A kernel that lacks the request also says EINVAL, but it says so of every range. */
static bool can_probe(int file)
{
	uintptr_t page_size = getpagesize();

	return probe(file, (uintptr_t)&watch & ~(page_size - 1), page_size) == ENOENT;
}

/* The kernel takes a request for features only once, and refuses it whole. */
static enum braid_watch_state open_file(int *file, uint64_t features)
{
	struct uffdio_api api = {.api = UFFD_API, .features = features};

	if (*file >= 0)
		close(*file);
	*file = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
	if (*file < 0)
		return errno == EINVAL ? BRAID_WATCH_NEEDS_KERNEL : BRAID_WATCH_IS_DENIED;
	/* An architecture that cannot protect may accept the request, and leave it out of its
	 * answer. */
	if (ioctl(*file, UFFDIO_API, &api) || features & ~api.features)
		return BRAID_WATCH_NEEDS_PROTECTION;
	return can_probe(*file) ? BRAID_WATCH_WORKS : BRAID_WATCH_NEEDS_KERNEL;
}

static void start(void)
{
	const uint64_t needed = EVENTS | UFFD_FEATURE_PAGEFAULT_FLAG_WP;
	struct braid_thread thread;
	int file = -1;

	watch.state = open_file(&file, needed | UFFD_FEATURE_WP_HUGETLBFS_SHMEM);
	if (watch.state == BRAID_WATCH_NEEDS_PROTECTION)
		watch.state = open_file(&file, needed);
	if (watch.state == BRAID_WATCH_WORKS && !pthread_atfork(NULL, NULL, forget_in_child)) {
		watch.file = file;
		if (braid_host_start_thread(&thread, "braid-watch", monitor, NULL)) {
			pthread_detach(thread.id);
			return;
		}
	}
	braid_info(
		"registrations are not cached: userfaultfd is not usable; braid-info says why\n");
	watch.file = -1;
	if (file >= 0)
		close(file);
}

enum braid_watch_state braid_watch_state(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start);
	return watch.file >= 0 ? BRAID_WATCH_WORKS : watch.state ?: BRAID_WATCH_IS_DENIED;
}

struct braid_extent braid_watch_pages_of(struct iovec range)
{
	uintptr_t page_size = getpagesize(), start = (uintptr_t)range.iov_base;

	return (struct braid_extent){start & ~(page_size - 1),
				     braid_round_up(start + range.iov_len, page_size)};
}

static bool enrol(struct braid_extent extent)
{
	struct uffdio_register request = {
		{extent.start, braid_extent_size(extent)}, UFFDIO_REGISTER_MODE_WP, 0};

	return !ioctl(watch.file, UFFDIO_REGISTER, &request);
}

/*
 * A mapping that is not watched may lie where a watched one was replaced with no event. What is
 * known of that one must go before the address looks current again.
 */
static bool enrol_mapping(struct braid_extent mapping)
{
	if (!braid_watch_is_current((struct iovec){(void *)mapping.start, 1})) {
		watch.lister_count++;
		list_change(mapping.start, mapping.end);
		watch.lister_count--;
	}
	return enrol(mapping);
}

/*
 * Watching part of a mapping would split it, and mremap refuses a split mapping. One that is
 * watched already is enrolled again, which fails if the watcher is another.
 */
bool braid_watch_range(struct iovec range)
{
	struct braid_extent pages = braid_watch_pages_of(range);

	return braid_watch_state() == BRAID_WATCH_WORKS &&
	       ((braid_watch_is_current(range) && enrol(pages)) ||
		braid_each_private_mapping(pages, enrol_mapping));
}

/* Halving finds the borders between mappings, or else a page that is not watched. */
static bool are_current(uintptr_t start, size_t page_count, size_t page_size)
{
	int refusal = probe(watch.file, start, page_count * page_size);
	size_t half = page_count / 2;

	if (refusal != ENOENT || !half)
		return refusal == EINVAL || refusal == EFAULT;
	return are_current(start, half, page_size) &&
	       are_current(start + half * page_size, page_count - half, page_size);
}

/*
 * Events are not enough. Another thread can map an address anew before its unmap is read, and
 * shmat(SHM_REMAP) sends none.
 */
bool braid_watch_is_current(struct iovec range)
{
	struct braid_extent pages = braid_watch_pages_of(range);
	size_t page_size = getpagesize();

	return are_current(pages.start, (pages.end - pages.start) / page_size, page_size);
}

bool braid_watch_next_change(uint64_t *cursor, struct braid_extent *change)
{
	/* Ends: the monitor's read does not block. The second look covers a lister that came since.
	 */
	uint64_t listed;

	do {
		while (watch.lister_count)
			braid_host_yield();
		listed = watch.count;
	} while (watch.lister_count);
	if (*cursor >= listed)
		return false;
	*change = (struct braid_extent){watch.changes[*cursor % HISTORY].start,
					watch.changes[*cursor % HISTORY].end};

	uint64_t count = watch.count;
	if (count - (*cursor)++ >= HISTORY) {
		*change = (struct braid_extent){0, UINTPTR_MAX};
		*cursor = count;
	}
	return true;
}
