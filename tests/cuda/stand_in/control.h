/* What a test can do with the stand-in, and could not with a real driver. */
#ifndef BRAID_TESTS_CUDA_CONTROL_H
#define BRAID_TESTS_CUDA_CONTROL_H

#include <stdbool.h>

#include "tests/cuda/driver.h"

#define STAND_IN_NAME "stand-in for a GPU"
#define STAND_IN_BUS_ID "0000:F0:00.0"

struct stand_in_faults {
	bool fails_copies, lacks_dmabuf;
	size_t pinned_size_max; /* 0 for no limit */
};

struct stand_in_place {
	char *bytes;
	uint64_t id; /* of its allocation */
};

#pragma GCC visibility push(default)
extern struct stand_in_faults stand_in_faults;
/* Where a model of a NIC, or a test, finds device memory. All zeroes for any other address. */
struct stand_in_place stand_in_look_behind(const void *address);
#pragma GCC visibility pop

#endif
