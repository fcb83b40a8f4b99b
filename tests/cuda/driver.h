/*
 * The part of CUDA's driver API that the tests use, so that they build with no CUDA installed. A
 * device address is declared as a pointer, which 64-bit machines pass as they do CUDA's integer.
 */
#ifndef BRAID_TESTS_CUDA_DRIVER_H
#define BRAID_TESTS_CUDA_DRIVER_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
	CUDA_SUCCESS = 0,
	CUDA_ERROR_INVALID_VALUE = 1,
	CUDA_ERROR_OUT_OF_MEMORY = 2,
	CUDA_ERROR_NOT_INITIALIZED = 3,
	CUDA_ERROR_INVALID_DEVICE = 101,
	CUDA_ERROR_INVALID_CONTEXT = 201,
	CUDA_ERROR_INVALID_HANDLE = 400,
	CUDA_ERROR_NOT_FOUND = 500,
	CUDA_ERROR_NOT_READY = 600,
	CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712,
	CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED = 713,
	CUDA_ERROR_NOT_SUPPORTED = 801,
	CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900,
	CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901,
} CUresult;

typedef enum {
	CU_POINTER_ATTRIBUTE_CONTEXT = 1,
	CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
	CU_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6,
	CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
	CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
	CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
	CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
	CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
} CUpointer_attribute;

typedef enum {
	CU_STREAM_CAPTURE_MODE_GLOBAL = 0,
	CU_STREAM_CAPTURE_MODE_RELAXED = 2,
} CUstreamCaptureMode;

enum {
	CU_MEMORYTYPE_HOST = 1,
	CU_MEMORYTYPE_DEVICE = 2,
	CU_MEM_ATTACH_GLOBAL = 1,
	CU_MEMHOSTALLOC_PORTABLE = 1,
	CU_MEMHOSTREGISTER_PORTABLE = 1,
	CU_STREAM_NON_BLOCKING = 1,
	CU_EVENT_DISABLE_TIMING = 2,
	CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,
	CU_MEM_ALLOCATION_TYPE_PINNED = 1,
	CU_MEM_LOCATION_TYPE_DEVICE = 1,
	CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
	CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD = 1,
	CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED = 116,
	CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED = 124,
};

typedef struct cuda_context *CUcontext;
typedef struct cuda_stream *CUstream;
typedef struct cuda_event *CUevent;
typedef struct cuda_module *CUmodule;
typedef const struct cuda_function *CUfunction;
typedef struct cuda_graph *CUgraph;
typedef uint64_t CUmemGenericAllocationHandle;

typedef struct {
	char bytes[64];
} CUipcMemHandle;

typedef struct {
	int type, id;
} CUmemLocation;

typedef struct {
	int type, handle_types;
	CUmemLocation location;
	uint64_t unused[2];
} CUmemAllocationProp;

typedef struct {
	CUmemLocation location;
	int flags;
} CUmemAccessDesc;

/* The library keeps the plain name for an older form of these calls. */
#define CUDA_V2(name) __asm__(#name "_v2")

#pragma GCC visibility push(default)
CUresult cuInit(unsigned flags);
CUresult cuGetErrorName(CUresult error, const char **name);
CUresult cuGetErrorString(CUresult error, const char **text);
CUresult cuDeviceGetCount(int *count);
CUresult cuDeviceGet(int *device, int ordinal);
CUresult cuDeviceGetName(char *name, int capacity, int device);
CUresult cuDeviceGetPCIBusId(char *bus_id, int capacity, int device);
CUresult cuDeviceGetAttribute(int *value, int attribute, int device);
CUresult cuDeviceCanAccessPeer(int *can_access, int device, int peer);

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, int device);
CUresult cuDevicePrimaryCtxRelease(int device) CUDA_V2(cuDevicePrimaryCtxRelease);
CUresult cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active);
CUresult cuDevicePrimaryCtxReset(int device) CUDA_V2(cuDevicePrimaryCtxReset);
CUresult cuCtxGetCurrent(CUcontext *context);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuCtxGetDevice(int *device);
CUresult cuCtxPushCurrent(CUcontext context) CUDA_V2(cuCtxPushCurrent);
CUresult cuCtxPopCurrent(CUcontext *context) CUDA_V2(cuCtxPopCurrent);
CUresult cuCtxSynchronize(void);

CUresult cuMemAlloc(void **address, size_t size) CUDA_V2(cuMemAlloc);
CUresult cuMemAllocManaged(void **address, size_t size, unsigned flags);
CUresult cuMemFree(void *address) CUDA_V2(cuMemFree);
CUresult cuMemAllocAsync(void **address, size_t size, CUstream stream);
CUresult cuMemFreeAsync(void *address, CUstream stream);
CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags);
CUresult cuMemFreeHost(void *address);
CUresult cuMemHostRegister(void *address, size_t size, unsigned flags) CUDA_V2(cuMemHostRegister);
CUresult cuMemHostUnregister(void *address);

CUresult cuMemAddressReserve(void **address, size_t size, size_t alignment, void *hint,
			     uint64_t flags);
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
		     const CUmemAllocationProp *properties, uint64_t flags);
CUresult cuMemMap(void *address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
		  uint64_t flags);
CUresult cuMemSetAccess(void *address, size_t size, const CUmemAccessDesc *rights, size_t count);
CUresult cuMemUnmap(void *address, size_t size);

CUresult cuPointerGetAttributes(unsigned count, const CUpointer_attribute *attributes,
				void *const *values, const void *address);
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, const void *address);
CUresult cuMemGetAddressRange(void **start, size_t *size, const void *address)
	CUDA_V2(cuMemGetAddressRange);
CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, void *address);

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, void *address);
CUresult cuIpcOpenMemHandle(void **address, CUipcMemHandle handle, unsigned flags)
	CUDA_V2(cuIpcOpenMemHandle);
CUresult cuIpcCloseMemHandle(void *address);
CUresult cuMemGetHandleForAddressRange(void *handle, void *address, size_t size, int type,
				       unsigned long long flags);

CUresult cuStreamCreate(CUstream *stream, unsigned flags);
CUresult cuStreamDestroy(CUstream stream) CUDA_V2(cuStreamDestroy);
CUresult cuStreamSynchronize(CUstream stream);
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
	CUDA_V2(cuStreamBeginCapture);
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph);
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode);
CUresult cuEventCreate(CUevent *event, unsigned flags);
CUresult cuEventRecord(CUevent event, CUstream stream);
CUresult cuEventQuery(CUevent event);
CUresult cuEventSynchronize(CUevent event);
CUresult cuEventDestroy(CUevent event) CUDA_V2(cuEventDestroy);

CUresult cuMemcpy(void *to, const void *from, size_t size);
CUresult cuMemcpyAsync(void *to, const void *from, size_t size, CUstream stream);

CUresult cuModuleLoadData(CUmodule *module, const void *image);
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name);
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
			unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_size,
			CUstream stream, void **parameters, void **extra);
#pragma GCC visibility pop

#endif
