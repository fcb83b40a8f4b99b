/*
 * CUDA, through its driver's API, from version 11.1. braid builds without its headers, so the few
 * names that it needs are declared here. tests/cuda/behaviour has what this file relies on.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "gpu/vendor.h"

#define LIBRARY "libcuda.so.1"

enum pointer_attribute {
	CONTEXT = 1,
	MEMORY_TYPE = 2,
	SYNC_MEMOPS = 6,
	BUFFER_ID = 7,
	IS_MANAGED = 8,
	DEVICE_ORDINAL = 9,
	RANGE_START = 11,
	RANGE_SIZE = 12,
};

enum {
	DEVICE_MEMORY = 2,
	CAPTURE_MODE_RELAXED = 2,
	STREAM_NON_BLOCKING = 1,
	EVENT_WITHOUT_TIMING = 2,
	PINNED_FOR_ALL_CONTEXTS = 1,
	IPC_ENABLES_PEER_ACCESS = 1,
	HANDLE_IS_DMABUF = 1,
	SUPPORTS_GPUDIRECT_RDMA = 116,
	SUPPORTS_DMABUF = 124,
};

/* Each gives 0 or an error. A device address is an integer as wide as a pointer. */
#define CALLS(X) \
	X(cuInit, "", unsigned) \
	X(cuDeviceGet, "", int *, int) \
	X(cuDeviceGetName, "", char *, int, int) \
	X(cuDeviceGetPCIBusId, "", char *, int, int) \
	X(cuDeviceGetAttribute, "", int *, int, int) \
	X(cuDevicePrimaryCtxRetain, "", void **, int) \
	X(cuDevicePrimaryCtxRelease, "_v2", int) \
	X(cuCtxPushCurrent, "_v2", void *) \
	X(cuCtxPopCurrent, "_v2", void **) \
	X(cuThreadExchangeStreamCaptureMode, "", int *) \
	X(cuPointerGetAttributes, "", unsigned, const int *, void *const *, const void *) \
	X(cuPointerSetAttribute, "", const void *, int, void *) \
	X(cuMemHostAlloc, "", void **, size_t, unsigned) \
	X(cuMemHostRegister, "_v2", void *, size_t, unsigned) \
	X(cuMemHostUnregister, "", void *) \
	X(cuMemFreeHost, "", void *) \
	X(cuMemcpyAsync, "", void *, const void *, size_t, void *) \
	X(cuStreamCreate, "", void **, unsigned) \
	X(cuStreamSynchronize, "", void *) \
	X(cuStreamDestroy, "_v2", void *) \
	X(cuEventCreate, "", void **, unsigned) \
	X(cuEventRecord, "", void *, void *) \
	X(cuEventSynchronize, "", void *) \
	X(cuEventDestroy, "_v2", void *) \
	X(cuIpcGetMemHandle, "", struct braid_ipc_handle *, void *) \
	X(cuIpcOpenMemHandle, "_v2", void **, struct braid_ipc_handle, unsigned) \
	X(cuIpcCloseMemHandle, "", void *)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the name is being declared. */
#define DECLARE(name, version, ...) static int (*name)(__VA_ARGS__);
CALLS(DECLARE)
/* NULL before version 11.7. */
DECLARE(cuMemGetHandleForAddressRange, "", int *, void *, size_t, int, unsigned long long)

struct braid_copier {
	void *context;
	int retained_device; /* -1 if the context is the application's own */
	/* A copy that is awaited at once must not queue behind those that run ahead. */
	void *awaited_stream, *ahead_stream;
	/* A reset leaves the context's handle as it was, but frees this. */
	void *sentinel;
	uint64_t sentinel_id;
};

static bool succeeds(int error, const char *call)
{
	if (error)
		braid_info("%s gave CUDA's error %d\n", call, error);
	return !error;
}

#define SUCCEEDS(name, ...) succeeds(name(__VA_ARGS__), #name)

static bool find_calls(void *library)
{
	bool has_all = true;

#define FIND(name, version, ...) has_all = ((name) = dlsym(library, #name version)) && has_all;
	CALLS(FIND)
	cuMemGetHandleForAddressRange = dlsym(library, "cuMemGetHandleForAddressRange");
	if (!has_all)
		braid_notice(
			"CUDA's driver is older than 11.1, so GPU memory is left to the runtime");
	return has_all;
}

static bool attach(bool may_start)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static void *library; /* never closed */
	static bool is_usable;

	pthread_mutex_lock(&mutex);
	if (!library && (library = dlopen(LIBRARY, RTLD_LAZY | (may_start ? 0 : RTLD_NOLOAD))))
		is_usable = find_calls(library);

	bool is_attached = is_usable && (!may_start || SUCCEEDS(cuInit, 0));
	pthread_mutex_unlock(&mutex);
	return is_attached;
}

static bool supports(int device, int attribute)
{
	int value = 0;

	return !cuDeviceGetAttribute(&value, attribute, device) && value;
}

static bool describe(int gpu, struct braid_gpu_facts *facts)
{
	int device;

	*facts = (struct braid_gpu_facts){0};
	if (cuDeviceGet(&device, gpu))
		return false;
	cuDeviceGetName(facts->name, sizeof(facts->name) - 1, device);
	cuDeviceGetPCIBusId(facts->bus_id, sizeof(facts->bus_id) - 1, device);
	facts->has_dmabuf = cuMemGetHandleForAddressRange && supports(device, SUPPORTS_DMABUF);
	/* The first is NVIDIA's module, and the second an older one of Mellanox's. */
	facts->has_peer_memory = supports(device, SUPPORTS_GPUDIRECT_RDMA) &&
				 (!access("/sys/module/nvidia_peermem", F_OK) ||
				  !access("/sys/module/nv_peer_mem", F_OK));
	return true;
}

/* It fails until the application starts the driver, and so before it can have such memory. */
static bool find(const void *address, struct braid_allocation *allocation)
{
	static const int attributes[] = {MEMORY_TYPE, IS_MANAGED,  SYNC_MEMOPS, CONTEXT,
					 BUFFER_ID,   RANGE_START, RANGE_SIZE,	DEVICE_ORDINAL};
	unsigned type = 0, is_managed = 0, is_ordered = 0;
	void *const values[] = {
		&type,		 &is_managed,	     &is_ordered,	&allocation->context,
		&allocation->id, &allocation->start, &allocation->size, &allocation->gpu};

	*allocation = (struct braid_allocation){0};
	if (cuPointerGetAttributes(BRAID_COUNT(attributes), attributes, values, address))
		return false;
	/* Memory from a pool, or from the calls that map it piece by piece, has no context. */
	allocation->is_shareable = allocation->context && !is_managed;
	allocation->is_ordered = is_ordered || !allocation->context;
	return type == DEVICE_MEMORY || is_managed;
}

struct visit {
	bool has_entered;
	int capture_mode;
};

/* In any other mode, our waits would spoil a graph that the application is capturing. */
static struct visit enter(void *context)
{
	struct visit visit = {SUCCEEDS(cuCtxPushCurrent, context), CAPTURE_MODE_RELAXED};

	if (visit.has_entered)
		cuThreadExchangeStreamCaptureMode(&visit.capture_mode);
	return visit;
}

static void leave(struct visit *visit)
{
	if (!visit->has_entered)
		return;
	cuThreadExchangeStreamCaptureMode(&visit->capture_mode);
	cuCtxPopCurrent(&(void *){0});
}

/* Makes the context current until the end of the block, or returns `otherwise`. */
#define ENTER(context, otherwise) \
	struct visit visit __attribute__((cleanup(leave))) = enter(context); \
	if (!visit.has_entered) \
	return otherwise

static void order(const struct braid_allocation *allocation)
{
	ENTER(allocation->context, );
	if (SUCCEEDS(cuPointerSetAttribute, &(unsigned){1}, SYNC_MEMOPS, (void *)allocation->start))
		cuStreamSynchronize(NULL);
}

static int export_dmabuf(const struct braid_allocation *allocation, void *start, size_t size)
{
	int file;

	ENTER(allocation->context, -1);
	return cuMemGetHandleForAddressRange && SUCCEEDS(cuMemGetHandleForAddressRange, &file,
							 start, size, HANDLE_IS_DMABUF, 0)
		       ? file
		       : -1;
}

static bool export_handle(const struct braid_allocation *allocation,
			  struct braid_ipc_handle *handle)
{
	ENTER(allocation->context, false);
	return SUCCEEDS(cuIpcGetMemHandle, handle, (void *)allocation->start);
}

static uint64_t id_of(const void *address)
{
	struct braid_allocation allocation;

	find(address, &allocation);
	return allocation.id;
}

static bool is_lost(const struct braid_copier *copier)
{
	return id_of(copier->sentinel) != copier->sentinel_id;
}

static void unequip(struct braid_copier *copier)
{
	ENTER(copier->context, );
	if (copier->awaited_stream)
		cuStreamDestroy(copier->awaited_stream);
	if (copier->ahead_stream)
		cuStreamDestroy(copier->ahead_stream);
	if (copier->sentinel)
		cuMemFreeHost(copier->sentinel);
}

static void close_copier(struct braid_copier *copier)
{
	if (!is_lost(copier))
		unequip(copier);
	if (copier->retained_device >= 0)
		cuDevicePrimaryCtxRelease(copier->retained_device);
	free(copier);
}

static bool equip(struct braid_copier *copier)
{
	ENTER(copier->context, false);
	return SUCCEEDS(cuStreamCreate, &copier->awaited_stream, STREAM_NON_BLOCKING) &&
	       SUCCEEDS(cuStreamCreate, &copier->ahead_stream, STREAM_NON_BLOCKING) &&
	       SUCCEEDS(cuMemHostAlloc, &copier->sentinel, 1, 0) &&
	       (copier->sentinel_id = id_of(copier->sentinel));
}

static struct braid_copier *open_copier(const struct braid_allocation *allocation)
{
	struct braid_copier *copier = malloc(sizeof(*copier));
	int device;

	if (!copier)
		return NULL;
	*copier = (struct braid_copier){.context = allocation->context, .retained_device = -1};
	if (!copier->context && SUCCEEDS(cuDeviceGet, &device, allocation->gpu) &&
	    SUCCEEDS(cuDevicePrimaryCtxRetain, &copier->context, device))
		copier->retained_device = device;
	if (equip(copier))
		return copier;
	close_copier(copier);
	return NULL;
}

static bool open_bounce(struct braid_copier *copier, struct braid_bounce *bounce)
{
	ENTER(copier->context, false);
	if (!SUCCEEDS(cuEventCreate, &bounce->event, EVENT_WITHOUT_TIMING))
		return false;
	if (SUCCEEDS(cuMemHostRegister, bounce->bytes, bounce->size, PINNED_FOR_ALL_CONTEXTS))
		return true;
	cuEventDestroy(bounce->event);
	return false;
}

static void close_bounce(struct braid_copier *copier, struct braid_bounce *bounce)
{
	ENTER(copier->context, );
	cuEventDestroy(bounce->event);
	cuMemHostUnregister(bounce->bytes);
}

static void *open_handle(struct braid_copier *copier, const struct braid_ipc_handle *handle)
{
	void *mapped;

	ENTER(copier->context, NULL);
	return SUCCEEDS(cuIpcOpenMemHandle, &mapped, *handle, IPC_ENABLES_PEER_ACCESS) ? mapped
										       : NULL;
}

static void close_handle(struct braid_copier *copier, void *mapped)
{
	ENTER(copier->context, );
	cuIpcCloseMemHandle(mapped);
}

static bool copy(struct braid_copier *copier, void *to, const void *from, size_t size,
		 struct braid_bounce *bounce)
{
	void *stream = bounce ? copier->ahead_stream : copier->awaited_stream;

	ENTER(copier->context, false);
	return SUCCEEDS(cuMemcpyAsync, to, from, size, stream) &&
	       (bounce ? SUCCEEDS(cuEventRecord, bounce->event, stream)
		       : SUCCEEDS(cuStreamSynchronize, stream));
}

static bool await(struct braid_copier *copier, struct braid_bounce *bounce)
{
	ENTER(copier->context, false);
	return SUCCEEDS(cuEventSynchronize, bounce->event);
}

const struct braid_vendor braid_cuda = {
	.attach = attach,
	.describe = describe,
	.find = find,
	.order = order,
	.export_dmabuf = export_dmabuf,
	.export_handle = export_handle,
	.open_copier = open_copier,
	.is_lost = is_lost,
	.open_bounce = open_bounce,
	.open_handle = open_handle,
	.close_copier = close_copier,
	.close_bounce = close_bounce,
	.close_handle = close_handle,
	.copy = copy,
	.await = await,
};
