/*
 * Operations whose buffers are in any kind of memory. Each has the usual buffer of the host too,
 * which is copied there before and back after, guards and all, so that the usual checks apply.
 */
#ifndef BRAID_TESTS_CUDA_PLACED_H
#define BRAID_TESTS_CUDA_PLACED_H

#include "tests/cuda/behaviour/rig.h"
#include "tests/provider/support/area.h"
#include "tests/provider/support/process.h"

/* It takes several bounce buffers. */
#define PIPELINED_SIZE ((size_t)1300007)

enum place {
	ON_HOST,
	PINNED,
	MANAGED,
	ON_GPU,
	POOLED,
	PLACE_COUNT
};

struct placed {
	struct operation *operation;
	enum place place;
	char *data;
};

extern const struct tap_test message_tests[], shm_message_tests[], access_tests[],
	application_tests[], speed_tests[];

/* Later nodes get FI_HMEM, RMA and atomics. */
void ask_for_gpus(void);
/* Both start the driver too: for `receiver` and `sender`, or here and in a child that runs this. */
void open_gpu_pair(void);
void gpu_process_start(void (*run)(void));

struct placed place_operation(struct operation *operation, enum place place);
/* Copy the host's buffer to its place, and back. */
void upload(const struct placed *placed);
void download(const struct placed *placed);
/* Leaves the operation, with the final bytes. */
struct operation *unplace(struct placed placed);

void post_placed_send(struct node *node, const struct placed *send);
void post_placed_receive(struct node *node, const struct placed *receive);
struct placed placed_send_start(struct node *node, struct message message, enum place place);
struct placed placed_receive_start(struct node *node, struct message message, enum place place);
/* These wait, check and free. */
void placed_send_finish(struct placed send);
void placed_receive_finish(struct placed receive);

/* Closes the nodes, and gives what their domains printed. */
const char *close_and_capture(void);
uint64_t gpu_counter(const char *printed, const char *name);

#endif
