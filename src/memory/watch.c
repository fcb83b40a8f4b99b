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
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/host.h"
#include "base/log.h"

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

#define HISTORY 1024
/* /proc/self/maps takes about a microsecond for every two lines. */
#define SHORT_MAPS_LINES 512
#define LONG_READS_REST 16
#define SIGHTINGS 1024
#define EVENTS (UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP)

static struct {
	atomic_int file; /* -1 if there is no watch */
	atomic_bool is_reading;
	_Atomic uint64_t count;
	struct {
		atomic_uintptr_t start, end;
	} changes[HISTORY];
} watch = {.file = -1};

/* Among many mappings, only a buffer that comes again is worth the search for its own. */
static struct {
	atomic_bool is_long;
	_Atomic uint64_t read_at_ns;
	atomic_uintptr_t sightings[SIGHTINGS];
} maps_file;

static void list_change(const struct uffd_msg *event)
{
	bool is_remap = event->event == UFFD_EVENT_REMAP;
	uint64_t count = watch.count;

	watch.changes[count % HISTORY].start =
		is_remap ? event->arg.remap.from : event->arg.remove.start;
	watch.changes[count % HISTORY].end =
		is_remap ? event->arg.remap.from + event->arg.remap.len : event->arg.remove.end;
	watch.count = count + 1;
}

static void *monitor(void *argument BRAID_UNUSED)
{
	struct pollfd events = {.fd = watch.file, .events = POLLIN};
	struct uffd_msg event;

	/* Ends only if the application closes our descriptor, which also ends the watching. */
	while (poll(&events, 1, -1) < 0 || !(events.revents & ~POLLIN)) {
		/* Reading lets the thread that made the change go on, before we have listed it. */
		watch.is_reading = true;
		if (read(events.fd, &event, sizeof(event)) == sizeof(event))
			list_change(&event);
		watch.is_reading = false;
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
	watch.is_reading = false;
}

/*
 * UFFDIO_CONTINUE does not apply to anonymous memory, and the kernel finds that out last, before it
 * looks at any page table. Its refusal therefore tells the state of a range:
 *
 *	EAGAIN	a change, anywhere, has yet to be read
 *	ENOENT	the range is not within one watched mapping
 *	EINVAL	neither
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

static void start(void)
{
	struct uffdio_api api = {.api = UFFD_API,
				 .features = EVENTS | UFFD_FEATURE_PAGEFAULT_FLAG_WP};
	int file = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
	struct braid_thread thread;

	if (file >= 0 && !ioctl(file, UFFDIO_API, &api) && can_probe(file) &&
	    !pthread_atfork(NULL, NULL, forget_in_child)) {
		watch.file = file;
		if (braid_host_start_thread(&thread, "braid-watch", monitor, NULL)) {
			pthread_detach(thread.id);
			return;
		}
	}
	braid_info("registrations are not cached: userfaultfd is not usable (%s)\n",
		   strerror(errno));
	watch.file = -1;
	if (file >= 0)
		close(file);
}

/*
 * Widens a range to whole mappings. Watching part of one would split it, and mremap refuses a split
 * mapping. False unless all are private, anonymous and writable: a file can shrink with no event.
 */
static bool widen(struct braid_extent *range, size_t line_limit)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	uintptr_t covered = range->start, start, end;
	size_t capacity = 0, line_count = 0;
	char *line = NULL;

	while (maps && covered < range->end && line_count++ < line_limit &&
	       getline(&line, &capacity, maps) > 0) {
		char *rest;

		start = strtoull(line, &rest, 16);
		end = strtoull(rest + 1, &rest, 16);
		if (end <= covered)
			continue;
		if (start > covered || strncmp(rest, " rw", 3) != 0 ||
		    !strstr(rest, "p 00000000 00:00 0 "))
			break;
		range->start = braid_min(range->start, start);
		covered = end;
	}
	free(line);
	if (maps)
		fclose(maps);
	maps_file.is_long = line_count > SHORT_MAPS_LINES;

	bool is_covered = covered >= range->end;
	range->end = covered;
	return is_covered;
}

static bool widen_if_worth_it(struct braid_extent *range)
{
	size_t slot = braid_hash(BRAID_HASH_START, &range->start, sizeof(range->start)) % SIGHTINGS;
	uint64_t start_ns = braid_host_now_ns();

	if (atomic_exchange(&maps_file.sightings[slot], range->start) != range->start ||
	    start_ns < maps_file.read_at_ns)
		return !maps_file.is_long && widen(range, SHORT_MAPS_LINES);

	bool is_covered = widen(range, SIZE_MAX);
	if (maps_file.is_long)
		maps_file.read_at_ns =
			start_ns + LONG_READS_REST * (braid_host_now_ns() - start_ns);
	return is_covered;
}

struct braid_extent braid_watch_pages_of(struct iovec range)
{
	uintptr_t page_size = getpagesize(), start = (uintptr_t)range.iov_base;

	return (struct braid_extent){start & ~(page_size - 1),
				     braid_round_up(start + range.iov_len, page_size)};
}

/* A mapping that is watched already is registered again, which fails if the watcher is another. */
bool braid_watch_range(struct iovec range)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct braid_extent whole = braid_watch_pages_of(range);

	pthread_once(&once, start);
	if (watch.file < 0 || (!braid_watch_is_current(range) && !widen_if_worth_it(&whole)))
		return false;

	struct uffdio_register request = {
		{whole.start, whole.end - whole.start}, UFFDIO_REGISTER_MODE_WP, 0};
	return !ioctl(watch.file, UFFDIO_REGISTER, &request);
}

/* Halving finds the borders between mappings, or else a page that is not watched. */
static bool are_current(uintptr_t start, size_t page_count, size_t page_size)
{
	int refusal = probe(watch.file, start, page_count * page_size);
	size_t half = page_count / 2;

	if (refusal != ENOENT || !half)
		return refusal == EINVAL;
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
	/* Ends: the monitor's read does not block. */
	while (watch.is_reading)
		braid_host_yield();
	if (*cursor == watch.count)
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
