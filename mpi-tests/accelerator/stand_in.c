/* An accelerator component over CUDA's driver, for an Open MPI 5 that was built without one. */
#include <opal_config.h>

#if OPAL_MAJOR_VERSION >= 5
#include <opal/constants.h>
#include <opal/mca/accelerator/accelerator.h>

#include "tests/cuda/driver.h"

static int check_address(const void *address, int *id, uint64_t *flags)
{
	unsigned type = 0;

	*id = 0;
	*flags = 0;
	cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
	return type == CU_MEMORYTYPE_DEVICE;
}

/* Like Open MPI's own, it works only on a thread that has a context. */
static int copy(int to_id, int from_id, void *to, const void *from, size_t size,
		opal_accelerator_transfer_type_t type)
{
	(void)to_id, (void)from_id, (void)type;
	return cuMemcpyAsync(to, from, size, NULL) || cuStreamSynchronize(NULL) ? OPAL_ERROR
										: OPAL_SUCCESS;
}

static opal_accelerator_base_module_t *start(void)
{
	static opal_accelerator_base_module_t module = {
		.check_addr = check_address, .mem_copy = copy, .mem_move = copy};

	return &module;
}

static void finish(opal_accelerator_base_module_t *module)
{
	(void)module;
}

OPAL_DECLSPEC opal_accelerator_base_component_t mca_accelerator_standin_component = {
	.base_version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0, .mca_component_name = "standin"},
	.accelerator_init = start,
	.accelerator_finalize = finish};
#endif
