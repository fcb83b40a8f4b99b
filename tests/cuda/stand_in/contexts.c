/* Starting the driver, and each thread's stack of contexts. */
#include <stdatomic.h>
#include <unistd.h>

#include "tests/cuda/stand_in/internal.h"

struct cuda_context {
	atomic_bool is_active;
};

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

struct stand_in_faults stand_in_faults;

static struct cuda_context primary;
static _Atomic pid_t starter;
/* There is one context, so its stack is a count. */
static _Thread_local unsigned depth;

CUcontext primary_context(void)
{
	return &primary;
}

CUresult check_caller(enum need need)
{
	if (starter != getpid())
		return CUDA_ERROR_NOT_INITIALIZED;
	return need == NEEDS_CONTEXT && !(depth && primary.is_active) ? CUDA_ERROR_INVALID_CONTEXT
								      : CUDA_SUCCESS;
}

void unlock(pthread_mutex_t *const *held)
{
	pthread_mutex_unlock(*held);
}

CUresult cuInit(unsigned flags)
{
	if (flags)
		return CUDA_ERROR_INVALID_VALUE;
	atomic_compare_exchange_strong(&starter, &(pid_t){0}, getpid());
	return check_caller(NEEDS_DRIVER);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, int device)
{
	ENTER(NEEDS_DRIVER);
	if (device)
		return CUDA_ERROR_INVALID_DEVICE;
	primary.is_active = true;
	*context = &primary;
	return CUDA_SUCCESS;
}

/* The application's own hold keeps the context. */
CUresult cuDevicePrimaryCtxRelease(int device)
{
	ENTER(NEEDS_DRIVER);
	return device ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active)
{
	ENTER(NEEDS_DRIVER);
	*flags = 0;
	*is_active = primary.is_active;
	return device ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(int device)
{
	ENTER(NEEDS_DRIVER);
	if (device)
		return CUDA_ERROR_INVALID_DEVICE;
	await_all_streams();
	for (struct allocation *allocation = allocations, *next; allocation; allocation = next) {
		next = allocation->next;
		if (allocation->kind < POOLED)
			remove_allocation(allocation);
	}
	invalidate_streams();
	primary.is_active = false;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	ENTER(NEEDS_DRIVER);
	*context = depth ? &primary : NULL;
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	ENTER(NEEDS_DRIVER);
	if (context && context != &primary)
		return CUDA_ERROR_INVALID_CONTEXT;
	depth = (depth ? depth - 1 : 0) + !!context;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(int *device)
{
	ENTER(NEEDS_CONTEXT);
	*device = 0;
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
	ENTER(NEEDS_DRIVER);
	if (context != &primary)
		return CUDA_ERROR_INVALID_VALUE;
	depth++;
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
	ENTER(NEEDS_DRIVER);
	if (!depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	depth--;
	if (context)
		*context = &primary;
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
	ENTER(NEEDS_CONTEXT);
	await_all_streams();
	return CUDA_SUCCESS;
}
