/* What can be asked about the device, and about an address. */
#include <stdio.h>

#include "tests/cuda/stand_in/internal.h"

#define ENTER_DEVICE(device) \
	ENTER(NEEDS_DRIVER); \
	if (device) \
	return CUDA_ERROR_INVALID_DEVICE

CUresult cuGetErrorName(CUresult error, const char **name)
{
	static _Thread_local char text[32];

	snprintf(text, sizeof(text), "CUDA's error %d", error);
	*name = text;
	return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
	return cuGetErrorName(error, text);
}

CUresult cuDeviceGetCount(int *count)
{
	ENTER(NEEDS_DRIVER);
	*count = 1;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(int *device, int ordinal)
{
	ENTER_DEVICE(ordinal);
	*device = 0;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int capacity, int device)
{
	ENTER_DEVICE(device);
	snprintf(name, capacity, STAND_IN_NAME);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *bus_id, int capacity, int device)
{
	ENTER_DEVICE(device);
	snprintf(bus_id, capacity, STAND_IN_BUS_ID);
	return CUDA_SUCCESS;
}

/* It denies every other feature, memory pools too. */
CUresult cuDeviceGetAttribute(int *value, int attribute, int device)
{
	ENTER_DEVICE(device);
	*value = attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED ||
		 (attribute == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED &&
		  !stand_in_faults.lacks_dmabuf);
	return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can_access, int device, int peer)
{
	ENTER_DEVICE(device | peer);
	*can_access = false;
	return CUDA_SUCCESS;
}

static bool describe(const struct allocation *allocation, CUpointer_attribute attribute,
		     void *value)
{
	switch (attribute) {
	case CU_POINTER_ATTRIBUTE_CONTEXT:
		*(CUcontext *)value =
			allocation && allocation->kind < POOLED ? primary_context() : NULL;
		return true;
	case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
		*(unsigned *)value = !allocation		  ? 0
				     : allocation->kind < MANAGED ? CU_MEMORYTYPE_HOST
								  : CU_MEMORYTYPE_DEVICE;
		return true;
	case CU_POINTER_ATTRIBUTE_BUFFER_ID:
		*(uint64_t *)value = allocation ? allocation->id : 0;
		return true;
	case CU_POINTER_ATTRIBUTE_IS_MANAGED:
		*(unsigned *)value = allocation && allocation->kind == MANAGED;
		return true;
	case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
		*(unsigned *)value = allocation && allocation->syncs_copies;
		return true;
	case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
		*(int *)value = allocation ? 0 : -2;
		return true;
	case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
		if (allocation)
			*(void **)value = range_of(allocation)->start;
		return true;
	case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
		if (allocation)
			*(size_t *)value = range_of(allocation)->size;
		return true;
	default:
		return false;
	}
}

CUresult cuPointerGetAttributes(unsigned count, const CUpointer_attribute *attributes,
				void *const *values, const void *address)
{
	ENTER(NEEDS_DRIVER);
	for (unsigned i = 0; i < count; i++)
		if (!describe(find_allocation(address), attributes[i], values[i]))
			return CUDA_ERROR_NOT_SUPPORTED;
	return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, const void *address)
{
	ENTER(NEEDS_DRIVER);
	const struct allocation *allocation = find_allocation(address);

	return allocation && describe(allocation, attribute, value) ? CUDA_SUCCESS
								    : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetAddressRange(void **start, size_t *size, const void *address)
{
	ENTER(NEEDS_CONTEXT);
	const struct allocation *allocation = find_allocation(address);

	if (!allocation)
		return CUDA_ERROR_NOT_FOUND;
	*start = allocation->start;
	*size = allocation->size;
	return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, void *address)
{
	ENTER(NEEDS_DRIVER);
	struct allocation *allocation = find_allocation(address);

	if (!allocation || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
		return CUDA_ERROR_INVALID_VALUE;
	if (allocation->kind == MAPPED)
		return CUDA_ERROR_NOT_SUPPORTED;
	allocation->syncs_copies = *(const unsigned *)value;
	return CUDA_SUCCESS;
}

struct stand_in_place stand_in_look_behind(const void *address)
{
	pthread_mutex_t *const held __attribute__((cleanup(unlock), unused)) = &mutex;

	pthread_mutex_lock(&mutex);

	const struct allocation *allocation = find_allocation(address);
	return allocation && allocation->kind >= PLAIN_DEVICE
		       ? (struct stand_in_place){behind(address), allocation->id}
		       : (struct stand_in_place){0};
}

/* Open MPI links these, and takes this answer to mean that the memory is of no such kind. */
#define REFUSED(name) \
	__attribute__((visibility("default"))) CUresult name(void); \
	CUresult name(void) \
	{ \
		return CUDA_ERROR_INVALID_VALUE; \
	}
REFUSED(cuMemRetainAllocationHandle)
REFUSED(cuMemGetAllocationPropertiesFromHandle)
REFUSED(cuMemGetAccess)
REFUSED(cuMemRelease)
REFUSED(cuMemPoolGetAccess)
REFUSED(cuIpcGetEventHandle)
