/* Allocations of every kind. */
#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/cuda/stand_in/internal.h"

#define ARENA_SIZE ((size_t)16 << 30)
#define ALIGNMENT 512
#define READ_WRITE (PROT_READ | PROT_WRITE)

struct allocation *allocations;

static struct allocation *find_overlap(const void *address, size_t size, bool takes_reserved)
{
	for (struct allocation *other = allocations; other; other = other->next)
		if ((takes_reserved || other->kind != RESERVED) &&
		    (uintptr_t)address < (uintptr_t)other->start + other->size &&
		    (uintptr_t)other->start < (uintptr_t)address + size)
			return other;
	return NULL;
}

struct allocation *find_allocation(const void *address)
{
	return find_overlap(address, 1, false);
}

static struct allocation *find_reserved(const char *address, size_t size)
{
	for (struct allocation *range = allocations; range; range = range->next)
		if (range->kind == RESERVED && address >= range->start &&
		    address + size <= range->start + range->size)
			return range;
	return NULL;
}

const struct allocation *range_of(const struct allocation *allocation)
{
	return allocation->kind == MAPPED ? find_reserved(allocation->start, 1) : allocation;
}

void *behind(const void *address)
{
	const struct allocation *allocation = find_allocation(address);

	return allocation ? allocation->behind + ((const char *)address - allocation->start)
			  : (void *)address;
}

static void *map(size_t size, int protection, int file)
{
	void *memory = mmap(NULL, size, protection,
			    MAP_NORESERVE | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED),
			    file, 0);

	if (memory == MAP_FAILED)
		err(1, "CUDA stand-in: mmap");
	return memory;
}

static int new_file(size_t size)
{
	int file = memfd_create("device", MFD_CLOEXEC);

	if (file < 0 || ftruncate(file, (off_t)size))
		err(1, "CUDA stand-in: memfd");
	return file;
}

static struct allocation *add(enum kind kind, char *start, size_t size, int file)
{
	static uint64_t last_id;
	struct allocation *allocation = malloc(sizeof(*allocation));

	if (!allocation)
		err(1, "CUDA stand-in");
	*allocation = (struct allocation){.next = allocations,
					  .kind = kind,
					  .start = start,
					  .behind = file < 0 ? start : map(size, READ_WRITE, file),
					  .size = size,
					  .id = ++last_id,
					  .file = file};
	return allocations = allocation;
}

/* It takes the lowest address that is free, so that addresses are reused as soon as can be. */
struct allocation *add_device_memory(enum kind kind, size_t size, int file)
{
	static char *arena;

	if (!arena)
		arena = map(ARENA_SIZE, PROT_NONE, -1);
	for (size_t at = 0; size <= ARENA_SIZE - at;) {
		const struct allocation *other = find_overlap(arena + at, size, true);

		if (!other)
			return add(kind, arena + at, size, file);
		at = (other->start - arena + other->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
	}
	if (file >= 0)
		close(file);
	return NULL;
}

void remove_allocation(struct allocation *allocation)
{
	struct allocation **link = &allocations;

	while (*link != allocation)
		link = &(*link)->next;
	*link = allocation->next;
	if (allocation->kind != REGISTERED)
		munmap(allocation->behind, allocation->size);
	if (allocation->file >= 0)
		close(allocation->file);
	free(allocation);
}

static CUresult allocate(enum kind kind, void **address, size_t size)
{
	ENTER(NEEDS_CONTEXT);
	if (!size)
		return CUDA_ERROR_INVALID_VALUE;

	const struct allocation *allocation =
		kind < PLAIN_DEVICE
			? add(kind, map(size, READ_WRITE, -1), size, -1)
			: add_device_memory(kind, size, kind == RESERVED ? -1 : new_file(size));
	if (!allocation)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*address = allocation->start;
	return CUDA_SUCCESS;
}

/* `kinds` has a bit for each kind that the call takes. */
static CUresult remove_at(const void *address, unsigned kinds, CUresult if_absent)
{
	struct allocation *allocation = find_allocation(address);

	if (!allocation || allocation->start != address || !(kinds >> allocation->kind & 1))
		return if_absent;
	remove_allocation(allocation);
	return CUDA_SUCCESS;
}

static CUresult give_back(const void *address, unsigned kinds, CUresult if_absent)
{
	ENTER(NEEDS_DRIVER);
	await_all_streams();
	return remove_at(address, kinds, if_absent);
}

CUresult cuMemAlloc(void **address, size_t size)
{
	return allocate(PLAIN_DEVICE, address, size);
}

CUresult cuMemAllocManaged(void **address, size_t size, unsigned flags)
{
	return flags == CU_MEM_ATTACH_GLOBAL ? allocate(MANAGED, address, size)
					     : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemFree(void *address)
{
	return give_back(address, 1 << PLAIN_DEVICE | 1 << MANAGED, CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemAllocAsync(void **address, size_t size, CUstream stream)
{
	(void)stream;
	return allocate(POOLED, address, size);
}

CUresult cuMemFreeAsync(void *address, CUstream stream)
{
	ENTER(NEEDS_CONTEXT);
	await_stream(stream);
	return remove_at(address, 1 << POOLED, CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags)
{
	(void)flags;
	return allocate(PINNED, address, size);
}

CUresult cuMemFreeHost(void *address)
{
	return give_back(address, 1 << PINNED, CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned flags)
{
	(void)flags;
	ENTER(NEEDS_CONTEXT);
	if (stand_in_faults.pinned_size_max && size > stand_in_faults.pinned_size_max)
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (find_overlap(address, size, true))
		return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
	add(REGISTERED, address, size, -1);
	return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address)
{
	return give_back(address, 1 << REGISTERED, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

CUresult cuMemAddressReserve(void **address, size_t size, size_t alignment, void *hint,
			     uint64_t flags)
{
	return alignment || hint || flags ? CUDA_ERROR_NOT_SUPPORTED
					  : allocate(RESERVED, address, size);
}

/* The handle is the file. */
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
		     const CUmemAllocationProp *properties, uint64_t flags)
{
	ENTER(NEEDS_DRIVER);
	if (flags || properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
		return CUDA_ERROR_NOT_SUPPORTED;
	*handle = new_file(size);
	return CUDA_SUCCESS;
}

CUresult cuMemMap(void *address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
		  uint64_t flags)
{
	ENTER(NEEDS_DRIVER);
	if (offset || flags || !find_reserved(address, size) || find_overlap(address, size, false))
		return CUDA_ERROR_INVALID_VALUE;
	add(MAPPED, address, size, dup((int)handle));
	return CUDA_SUCCESS;
}

/* Every mapping may be read and written. */
CUresult cuMemSetAccess(void *address, size_t size, const CUmemAccessDesc *rights, size_t count)
{
	ENTER(NEEDS_DRIVER);
	if (count != 1 || rights->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
		return CUDA_ERROR_NOT_SUPPORTED;
	return find_reserved(address, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemUnmap(void *address, size_t size)
{
	(void)size;
	return give_back(address, 1 << MAPPED, CUDA_ERROR_INVALID_VALUE);
}
