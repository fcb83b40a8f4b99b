/* A libcudart.so over the stand-in driver, with the calls that fabtests makes. */
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/driver.h"

#pragma GCC visibility push(default)
int cudaMalloc(void **address, size_t size);
int cudaMallocHost(void **address, size_t size);
int cudaFree(void *address);
int cudaFreeHost(void *address);
int cudaMemcpy(void *to, const void *from, size_t size, int direction);
int cudaMemset(void *to, int value, size_t size);
const char *cudaGetErrorName(int error);
const char *cudaGetErrorString(int error);
#pragma GCC visibility pop

/* Each call of the runtime gives its thread the primary context. */
static CUresult start(void)
{
	CUcontext context;

	return cuInit(0) ?: cuDevicePrimaryCtxRetain(&context, 0) ?: cuCtxSetCurrent(context);
}

int cudaMalloc(void **address, size_t size)
{
	return (int)(start() ?: cuMemAlloc(address, size));
}

int cudaMallocHost(void **address, size_t size)
{
	return (int)(start() ?: cuMemHostAlloc(address, size, 0));
}

int cudaFree(void *address)
{
	return (int)(start() ?: cuMemFree(address));
}

int cudaFreeHost(void *address)
{
	return (int)(start() ?: cuMemFreeHost(address));
}

int cudaMemcpy(void *to, const void *from, size_t size, int direction)
{
	(void)direction;
	return (int)(start() ?: cuMemcpy(to, from, size));
}

int cudaMemset(void *to, int value, size_t size)
{
	void *bytes = malloc(size + 1);
	int error = bytes ? cudaMemcpy(to, memset(bytes, value, size), size, 0)
			  : CUDA_ERROR_OUT_OF_MEMORY;

	free(bytes);
	return error;
}

const char *cudaGetErrorName(int error)
{
	const char *name;

	cuGetErrorName(error, &name);
	return name;
}

const char *cudaGetErrorString(int error)
{
	return cudaGetErrorName(error);
}
