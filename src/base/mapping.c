#include "base/mapping.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"

static void *map(int file, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* A larger file would bring SIGXFSZ. */
static bool may_have_file_of(size_t size)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_FSIZE, &limit) && size <= limit.rlim_cur;
}

void *braid_mapping_create(size_t size, bool is_wanted_by_others,
			   struct braid_mapping_ticket *ticket)
{
	/* Linux refuses an absurd size for private pages, but not for a file. */
	void *memory = map(-1, size), *shared;
	struct stat status;

	*ticket = (struct braid_mapping_ticket){0};
	if (!memory || !is_wanted_by_others || !may_have_file_of(size))
		return memory;

	int file = memfd_create("braid-window", MFD_CLOEXEC);
	if (file < 0)
		return memory;
	if (ftruncate(file, (off_t)size) || fstat(file, &status) || !(shared = map(file, size))) {
		close(file);
		return memory;
	}
	munmap(memory, size);
	*ticket = (struct braid_mapping_ticket){braid_host_node_hash(), status.st_dev,
						status.st_ino, getpid(), file};
	return shared;
}

void *braid_mapping_join(const struct braid_mapping_ticket *ticket, size_t size)
{
	char path[64];
	struct stat status;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", ticket->process, ticket->file);
	/* In another namespace, that number means another process, whose files we must not open. */
	if (!ticket->process || stat(path, &status) || status.st_dev != ticket->device ||
	    status.st_ino != ticket->inode || ticket->node != braid_host_node_hash())
		return NULL;

	int file = open(path, O_RDWR | O_CLOEXEC);
	if (file < 0)
		return NULL;

	void *memory = map(file, size);
	close(file);
	return memory;
}

void braid_mapping_withdraw(const struct braid_mapping_ticket *ticket)
{
	if (ticket->process)
		close(ticket->file);
}

void braid_mapping_leave(void *memory, size_t size)
{
	munmap(memory, size);
}
