#include "tests/cuda/traffic/placed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SPARE_ROOM 24
/* In place of the rig's, which is too short for the lab. */
#define TEST_LIMIT_S 300

static void (*run_in_child)(void);

static void start_driver(void)
{
	rig_start();
	alarm(TEST_LIMIT_S);
}

void ask_for_gpus(void)
{
	setenv("FI_BRAID_GPU", "1", true);
	node_options.with_caps |= FI_HMEM;
	ask_for_access();
}

void open_gpu_pair(void)
{
	ask_for_gpus();
	open_pair();
	start_driver();
}

static void start_and_run(void)
{
	start_driver();
	run_in_child();
}

void gpu_process_start(void (*run)(void))
{
	ask_for_gpus();
	run_in_child = run;
	process_start(start_and_run);
	start_driver();
}

static size_t guarded_size(const struct placed *placed)
{
	return placed->operation->buffer.size + 2 * GUARD_SIZE;
}

void upload(const struct placed *placed)
{
	if (placed->place != ON_HOST)
		copy_and_wait(placed->data - GUARD_SIZE,
			      placed->operation->buffer.data - GUARD_SIZE, guarded_size(placed));
}

void download(const struct placed *placed)
{
	if (placed->place != ON_HOST)
		copy_and_wait(placed->operation->buffer.data - GUARD_SIZE,
			      placed->data - GUARD_SIZE, guarded_size(placed));
}

struct placed place_operation(struct operation *operation, enum place place)
{
	struct placed placed = {operation, place, NULL};
	size_t size = guarded_size(&placed);
	void *start = operation->buffer.data - GUARD_SIZE;

	if (place == PINNED)
		MUST(cuMemHostAlloc(&start, size, 0));
	else if (place == MANAGED)
		MUST(cuMemAllocManaged(&start, size, CU_MEM_ATTACH_GLOBAL));
	else if (place == ON_GPU)
		MUST(cuMemAlloc(&start, size));
	else if (place == POOLED)
		MUST(cuMemAllocAsync(&start, size, own_stream));
	placed.data = (char *)start + GUARD_SIZE;
	upload(&placed);
	return placed;
}

struct operation *unplace(struct placed placed)
{
	void *start = placed.data - GUARD_SIZE;

	download(&placed);
	if (placed.place == PINNED)
		MUST(cuMemFreeHost(start));
	else if (placed.place == POOLED)
		MUST(cuMemFreeAsync(start, own_stream));
	else if (placed.place != ON_HOST)
		MUST(cuMemFree(start));
	return placed.operation;
}

void post_placed_send(struct node *node, const struct placed *send)
{
	const struct message *message = &send->operation->message;

	send->operation->is_complete = false;
	POST(fi_tsend(node->ep, send->data, message->size, NULL, message->to, message->tag,
		      send->operation));
}

void post_placed_receive(struct node *node, const struct placed *receive)
{
	receive->operation->is_complete = false;
	POST(fi_trecv(node->ep, receive->data, receive->operation->buffer.size, NULL,
		      FI_ADDR_UNSPEC, receive->operation->message.tag, 0, receive->operation));
}

struct placed placed_send_start(struct node *node, struct message message, enum place place)
{
	struct placed send = place_operation(send_prepare(message), place);

	post_placed_send(node, &send);
	return send;
}

struct placed placed_receive_start(struct node *node, struct message message, enum place place)
{
	struct placed receive =
		place_operation(receive_prepare(message, message.size + SPARE_ROOM), place);

	post_placed_receive(node, &receive);
	return receive;
}

void placed_send_finish(struct placed send)
{
	await(send.operation);
	send_finish(unplace(send));
}

void placed_receive_finish(struct placed receive)
{
	await(receive.operation);
	receive_finish(unplace(receive));
}

const char *close_and_capture(void)
{
	for (size_t i = node_count; i--;)
		node_close_endpoint(&nodes[i]);
	CHECK(closed_total(link_under_test, "messages") > 0);
	capture_begin();
	while (node_count)
		node_close_rest(&nodes[--node_count]);
	return capture_end();
}

uint64_t gpu_counter(const char *printed, const char *name)
{
	uint64_t total = 0;
	char key[32];

	snprintf(key, sizeof(key), " %s=", name);
	CHECK_CONTAINS(printed, key);
	for (const char *at = printed; (at = strstr(at, key)); at++)
		total += strtoull(at + strlen(key), NULL, 10);
	return total;
}
