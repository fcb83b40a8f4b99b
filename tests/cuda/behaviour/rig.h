/* What the tests of the driver's behaviour share. Each starts in a process with no CUDA state. */
#ifndef BRAID_TESTS_CUDA_RIG_H
#define BRAID_TESTS_CUDA_RIG_H

#include <stdbool.h>

#include "mpi-tests/support/buffer.h"
#include "tests/cuda/driver.h"
#include "tests/support/tap.h"

/* Of each buffer. It is also the unit in which a GPU maps memory. */
#define SIZE ((size_t)2 << 20)
#define DEFAULT_STREAM NULL
#define MUST(call) tap_check_equal(__FILE__, __LINE__, #call, call, CUDA_SUCCESS)

extern const struct tap_test pointer_tests[], context_tests[], copy_tests[], sharing_tests[];

extern CUcontext context;
/* It does not wait for the default stream, on which the tests' kernels run. */
extern CUstream own_stream;

/* Makes the first device's primary context current. */
void rig_start(void);
void run_on_new_thread(void (*run)(void));

/* Each holds the pattern of its seed. */
void *new_device_buffer(uint64_t seed);
void *new_pinned_buffer(uint64_t seed);
void *new_plain_buffer(uint64_t seed);
/* These two take any kind of memory, and work while a kernel runs. */
void fill(void *buffer, uint64_t seed);
bool holds(const void *buffer, uint64_t seed);
void copy_and_wait(void *to, const void *from, size_t size);

struct facts {
	unsigned type, is_managed, syncs_copies;
	CUcontext context;
	uint64_t id;
	char *start;
	size_t size;
};

CUresult ask_about(const void *address, struct facts *facts);
struct facts facts_of(const void *address);

/* A kernel runs from the first call to the second. A call that waits for it ends the test. */
void start_computing(void);
void stop_computing(void);
/* Whether the call, made on another thread while a kernel runs, has to wait for it. */
bool waits_for_kernels(void (*call)(void));
/* What a kernel that starts now finds in the word. */
uint32_t read_by_kernel(const void *word);

#endif
