/* IPC handles and dmabufs. A handle names the file behind an allocation, which others open through
 * /proc. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/cuda/stand_in/internal.h"

union handle {
	CUipcMemHandle opaque;
	struct {
		pid_t owner;
		int file;
		ino_t inode; /* tells it from a later file with the same number */
		size_t size;
	};
};

static ino_t inode_of(int file)
{
	struct stat status;

	return fstat(file, &status) ? 0 : status.st_ino;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, void *address)
{
	ENTER(NEEDS_CONTEXT);
	const struct allocation *allocation = find_allocation(address);
	union handle own = {0};

	if (!allocation || allocation->kind != PLAIN_DEVICE)
		return CUDA_ERROR_INVALID_VALUE;
	own.owner = getpid();
	own.file = allocation->file;
	own.inode = inode_of(allocation->file);
	own.size = allocation->size;
	*handle = own.opaque;
	return CUDA_SUCCESS;
}

/* -1 if the owner has freed the memory, or has gone. */
static int open_file(const union handle *handle)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", handle->owner, handle->file);

	int file = open(path, O_RDWR | O_CLOEXEC);
	if (file < 0 || inode_of(file) == handle->inode)
		return file;
	close(file);
	return -1;
}

CUresult cuIpcOpenMemHandle(void **address, CUipcMemHandle handle, unsigned flags)
{
	ENTER(NEEDS_CONTEXT);
	const union handle theirs = {handle};
	struct allocation *opened = allocations;

	if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
		return CUDA_ERROR_INVALID_VALUE;
	if (theirs.owner == getpid())
		return CUDA_ERROR_INVALID_CONTEXT;
	while (opened && !(opened->kind == OPENED && inode_of(opened->file) == theirs.inode))
		opened = opened->next;
	if (!opened) {
		int file = open_file(&theirs);

		if (file < 0)
			return CUDA_ERROR_INVALID_HANDLE;
		if (!(opened = add_device_memory(OPENED, theirs.size, file)))
			return CUDA_ERROR_OUT_OF_MEMORY;
	}
	opened->open_count++;
	*address = opened->start;
	return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(void *address)
{
	ENTER(NEEDS_CONTEXT);
	await_all_streams();

	struct allocation *opened = find_allocation(address);
	if (!opened || opened->kind != OPENED || opened->start != address)
		return CUDA_ERROR_INVALID_VALUE;
	if (!--opened->open_count)
		remove_allocation(opened);
	return CUDA_SUCCESS;
}

/* The pages may reach past a small allocation, which shares them with its neighbours. */
CUresult cuMemGetHandleForAddressRange(void *handle, void *address, size_t size, int type,
				       unsigned long long flags)
{
	ENTER(NEEDS_CONTEXT);
	size_t page_size = getpagesize();

	if (stand_in_faults.lacks_dmabuf)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags || !size ||
	    ((uintptr_t)address | size) % page_size)
		return CUDA_ERROR_INVALID_VALUE;
	for (const struct allocation *each = allocations; each; each = each->next) {
		if (each->kind == PLAIN_DEVICE && each->start < (char *)address + page_size &&
		    each->start + each->size > (char *)address + size - page_size) {
			*(int *)handle = fcntl(each->file, F_DUPFD_CLOEXEC, 0);
			return CUDA_SUCCESS;
		}
	}
	return CUDA_ERROR_INVALID_VALUE;
}
