/* The tests' kernels, in C. Each takes two addresses, and is found by name in any module. */
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "tests/cuda/stand_in/internal.h"

struct cuda_function {
	const char *name;
	void (*run)(const struct work *work);
};

/* Sets its first word, and ends when the application sets the second. */
static void hold(const struct work *work)
{
	_Atomic uint32_t *has_started = behind(work->to), *may_end = behind(work->from);

	pthread_mutex_unlock(&mutex);
	*has_started = true;
	while (!*may_end)
		usleep(100);
	pthread_mutex_lock(&mutex);
}

static void move_word(const struct work *work)
{
	memcpy(behind(work->to), behind(work->from), sizeof(uint32_t));
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	ENTER(NEEDS_CONTEXT);
	*module = (CUmodule)image;
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	static const struct cuda_function kernels[] = {{"hold", hold}, {"move_word", move_word}};

	ENTER(NEEDS_CONTEXT);
	for (size_t i = 0; i < sizeof(kernels) / sizeof(*kernels); i++) {
		if (!strcmp(name, kernels[i].name) && strstr((const char *)module, name)) {
			*function = &kernels[i];
			return CUDA_SUCCESS;
		}
	}
	return CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
			unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_size,
			CUstream stream, void **parameters, void **extra)
{
	ENTER(NEEDS_CONTEXT);
	if (grid_x * grid_y * grid_z * block_x * block_y * block_z != 1 || shared_size || extra)
		return CUDA_ERROR_NOT_SUPPORTED;
	submit(stream, (struct work){.run = function->run,
				     .to = *(void **)parameters[0],
				     .from = *(void **)parameters[1]});
	return CUDA_SUCCESS;
}
