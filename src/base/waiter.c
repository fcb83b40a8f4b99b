#include "base/waiter.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/host.h"

static void set_armed(struct braid_waiter *waiter, bool is_armed)
{
	if (waiter->armed_count)
		atomic_fetch_add(waiter->armed_count, is_armed - waiter->is_armed);
	waiter->is_armed = is_armed;
}

void braid_waiter_init(struct braid_waiter *waiter)
{
	*waiter = (struct braid_waiter){.file = -1};
}

void braid_waiter_move(struct braid_waiter *waiter, atomic_uint *armed_count)
{
	bool is_armed = waiter->is_armed;

	set_armed(waiter, false);
	waiter->armed_count = armed_count;
	set_armed(waiter, is_armed);
}

void braid_waiter_destroy(struct braid_waiter *waiter)
{
	set_armed(waiter, false);
	if (waiter->file >= 0)
		close(waiter->file);
}

unsigned braid_waiter_enter(struct braid_waiter *waiter)
{
	waiter->sleeper_count++;
	set_armed(waiter, true);
	return atomic_load(&waiter->wakings);
}

void braid_waiter_sleep(struct braid_waiter *waiter, unsigned entered, uint64_t limit_ns)
{
	braid_host_await_change(&waiter->wakings, entered, limit_ns);
}

void braid_waiter_leave(struct braid_waiter *waiter)
{
	if (!--waiter->sleeper_count && !waiter->file_is_armed)
		set_armed(waiter, false);
}

int braid_waiter_file(struct braid_waiter *waiter)
{
	if (waiter->file < 0)
		waiter->file = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return waiter->file < 0 ? -errno : waiter->file;
}

int braid_waiter_arm_file(struct braid_waiter *waiter)
{
	int file = braid_waiter_file(waiter);
	eventfd_t changes;

	if (file < 0)
		return file;
	eventfd_read(file, &changes);
	waiter->file_is_armed = true;
	set_armed(waiter, true);
	return 0;
}

BRAID_SLOW void braid_waiter_wake_all(struct braid_waiter *waiter)
{
	if (waiter->file_is_armed)
		eventfd_write(waiter->file, 1);
	waiter->file_is_armed = false;
	set_armed(waiter, false);
	atomic_fetch_add(&waiter->wakings, 1);
	if (waiter->sleeper_count)
		braid_host_announce_change(&waiter->wakings);
}
