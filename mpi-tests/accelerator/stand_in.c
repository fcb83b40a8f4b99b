/*
 * An accelerator component for Open MPI 5. The program gets addresses that fault, and only these
 * copies know the memory behind them. Like a GPU's, they work only on a thread that has a context,
 * which here is the one that started MPI.
 */
#include <opal_config.h>

#if OPAL_MAJOR_VERSION >= 5
#include <err.h>
#include <opal/constants.h>
#include <opal/mca/accelerator/accelerator.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#define MEMORY_SIZE ((size_t)1 << 30)

static char *device, *behind;
static size_t used;
static pthread_t owner;

static bool has(const void *address)
{
	return (uintptr_t)address - (uintptr_t)device < MEMORY_SIZE;
}

static void *reach(const void *address)
{
	return has(address) ? behind + ((const char *)address - device) : (void *)address;
}

static int check_address(const void *address, int *id, uint64_t *flags)
{
	*id = 0;
	*flags = 0;
	return has(address);
}

static int copy(int to_id, int from_id, void *to, const void *from, size_t size,
		opal_accelerator_transfer_type_t type)
{
	(void)to_id, (void)from_id, (void)type;
	if (!pthread_equal(pthread_self(), owner))
		errx(1, "a thread with no context has used the accelerator");
	memmove(reach(to), reach(from), size);
	return OPAL_SUCCESS;
}

/* Nothing is ever given back. */
static int allocate(int id, void **memory, size_t size)
{
	(void)id;
	if (size > MEMORY_SIZE - used)
		return OPAL_ERR_OUT_OF_RESOURCE;
	*memory = device + used;
	used += size;
	return OPAL_SUCCESS;
}

static opal_accelerator_base_module_t *start(void)
{
	static opal_accelerator_base_module_t module = {.check_addr = check_address,
							.mem_copy = copy,
							.mem_move = copy,
							.mem_alloc = allocate};
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

	device = mmap(NULL, MEMORY_SIZE, PROT_NONE, flags, -1, 0);
	behind = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, flags, -1, 0);
	owner = pthread_self();
	return device == MAP_FAILED || behind == MAP_FAILED ? NULL : &module;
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
