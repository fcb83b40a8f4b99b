#include "gpu/staging.h"

#include <stdlib.h>

#include "gpu/internal.h"

/* A transfer waits for its first window and for its last, so each is a small part of the whole. */
#define WINDOWS_PER_BUFFER 16

/* The part of a buffer that one bounce buffer holds. */
struct window {
	struct braid_bounce *bounce; /* or NULL */
	size_t offset, size, capacity;
	bool is_copying;
};

/* The processor works in the front window, while the GPU fills or empties the back one. */
struct stage {
	struct braid_buffer plain;
	void (*hook)(struct braid_request *request);
	struct braid_allocation allocation; /* of the first segment that is on a GPU */
	struct braid_gpu *gpu;
	unsigned on_gpu; /* a bit for each such segment */
	struct window front, back;
	bool is_written, has_failed;
};

/* False if the memory has been freed, or the driver cannot copy it. */
static bool open_stage(struct stage *stage, const struct braid_buffer *buffer)
{
	const struct braid_vendor *vendor = buffer->gpus->vendor;
	struct braid_allocation allocation;

	*stage = (struct stage){.plain = *buffer};
	for (unsigned i = buffer->count; i--;) {
		if (buffer->segments[i].iov_len &&
		    vendor->find(buffer->segments[i].iov_base, &allocation)) {
			stage->allocation = allocation;
			stage->on_gpu |= 1U << i;
		}
	}
	return stage->on_gpu && (stage->gpu = braid_gpu_of(buffer->gpus, &stage->allocation));
}

/* Between `host` and a range of the buffer. With a bounce, the copy only starts. */
static void copy(struct stage *stage, size_t offset, size_t size, char *host,
		 struct braid_bounce *bounce)
{
	struct braid_gpus *gpus = stage->plain.gpus;

	for (unsigned i = 0; i < stage->plain.count && size && !stage->has_failed; i++) {
		const struct iovec *segment = &stage->plain.segments[i];
		size_t skipped = braid_min(offset, segment->iov_len);
		size_t part = braid_min(segment->iov_len - skipped, size);
		char *place = (char *)segment->iov_base + skipped;
		char *to = stage->is_written ? place : host,
		     *from = stage->is_written ? host : place;

		if (part && stage->on_gpu >> i & 1) {
			stage->has_failed =
				!gpus->vendor->copy(stage->gpu->copier, to, from, part, bounce);
			gpus->stats.staged_bytes += part;
		} else {
			braid_copy(to, from, part);
		}
		offset -= skipped;
		size -= part;
		host += part;
	}
}

static void start_copy(struct stage *stage, struct window *window)
{
	copy(stage, window->offset, window->size, window->bounce->bytes, window->bounce);
	window->is_copying = true;
}

/* Ends: the copy is on a stream of our own, and waits for nothing but other copies. */
static void await_copy(struct stage *stage, struct window *window)
{
	if (window->is_copying)
		stage->has_failed |=
			!stage->plain.gpus->vendor->await(stage->gpu->copier, window->bounce);
	window->is_copying = false;
}

/* Makes the window an empty one at this offset. False if it has no bounce buffer. */
static bool place(struct stage *stage, struct window *window, size_t offset)
{
	size_t wanted = braid_round_up(stage->plain.length / WINDOWS_PER_BUFFER + 1,
				       BRAID_SMALL_BOUNCE_SIZE);

	await_copy(stage, window);
	window->offset = offset;
	window->size = 0;
	if (!window->bounce && (window->bounce = braid_bounce_take(stage->gpu, wanted)))
		window->capacity = braid_min(wanted, window->bounce->size);
	return window->bounce;
}

static void swap_windows(struct stage *stage)
{
	struct window front = stage->front;

	stage->front = stage->back;
	stage->back = front;
}

static size_t end_of(const struct window *window)
{
	return window->offset + window->size;
}

static bool holds(const struct window *window, size_t offset)
{
	return offset >= window->offset && offset < end_of(window);
}

static bool fetch(struct stage *stage, struct window *window, size_t offset)
{
	if (offset >= stage->plain.length || !place(stage, window, offset))
		return false;
	window->size = braid_min(stage->plain.length - offset, window->capacity);
	start_copy(stage, window);
	return true;
}

/* Returns once the front window holds this byte. False if there is no bounce buffer. */
static bool turn_to(struct stage *stage, size_t offset)
{
	if (holds(&stage->front, offset))
		return true;
	if (holds(&stage->back, offset))
		swap_windows(stage);
	else if (!fetch(stage, &stage->front, offset))
		return false;
	fetch(stage, &stage->back, end_of(&stage->front));
	await_copy(stage, &stage->front);
	return true;
}

/* Returns the bounce buffers, once all that was written is on the GPU. */
static void settle(struct stage *stage)
{
	struct window *const windows[] = {&stage->front, &stage->back};

	if (stage->is_written && stage->front.size)
		start_copy(stage, &stage->front);
	for (size_t i = 0; i < BRAID_COUNT(windows); i++) {
		await_copy(stage, windows[i]);
		if (windows[i]->bounce)
			braid_bounce_give_back(stage->gpu, windows[i]->bounce);
		*windows[i] = (struct window){0};
	}
}

static bool pack(void *object, size_t offset, void *to, size_t size)
{
	struct stage *stage = object;
	const struct window *front = &stage->front;
	size_t done = 0;

	for (size_t step; done < size && turn_to(stage, offset + done); done += step) {
		step = braid_min(size - done, end_of(front) - (offset + done));
		memcpy((char *)to + done, front->bounce->bytes + (offset + done - front->offset),
		       step);
	}
	copy(stage, offset + done, size - done, (char *)to + done, NULL);
	/* The send may now wait long for its answer. */
	if (offset + size == stage->plain.length)
		settle(stage);
	/* A bounce buffer would still hold some other message. */
	if (stage->has_failed)
		memset(to, 0, size);
	return !stage->has_failed;
}

/* Sends the front window on its way to the GPU, and puts an empty one in its place. */
static bool open_window(struct stage *stage, size_t offset)
{
	if (stage->front.size) {
		start_copy(stage, &stage->front);
		swap_windows(stage);
	}
	return place(stage, &stage->front, offset);
}

/* Returns once the front window has room for this byte. False if there is no bounce buffer. */
static bool make_room(struct stage *stage, size_t offset)
{
	const struct window *front = &stage->front;

	return (front->size && front->size < front->capacity && end_of(front) == offset) ||
	       open_window(stage, offset);
}

static void unpack(void *object, size_t offset, const void *from, size_t size)
{
	struct stage *stage = object;
	struct window *front = &stage->front;
	size_t done = 0;

	stage->is_written = true;
	for (size_t step; done < size && make_room(stage, offset + done); done += step) {
		step = braid_min(size - done, front->capacity - front->size);
		memcpy(front->bounce->bytes + front->size, (const char *)from + done, step);
		front->size += step;
	}
	copy(stage, offset + done, size - done, (char *)from + done, NULL);
}

struct iovec braid_stage_lend(const struct braid_buffer *staged, size_t offset, size_t end)
{
	struct stage *stage = staged->object;
	const struct window *front = &stage->front;

	if (!turn_to(stage, offset) || stage->has_failed)
		return (struct iovec){0};
	return (struct iovec){front->bounce->bytes + (offset - front->offset),
			      braid_min(end_of(front), end) - offset};
}

struct iovec braid_stage_borrow(const struct braid_buffer *staged, size_t offset, size_t end)
{
	struct stage *stage = staged->object;

	stage->is_written = true;
	if (!open_window(stage, offset) || stage->has_failed)
		return (struct iovec){0};
	return (struct iovec){stage->front.bounce->bytes,
			      braid_min(stage->front.capacity, end - offset)};
}

void braid_stage_give_back(const struct braid_buffer *staged, size_t size)
{
	((struct stage *)staged->object)->front.size = size;
}

static void restore(struct braid_request *request)
{
	struct stage *stage = request->buffer.object;

	request->buffer = stage->plain;
	request->hook = stage->hook;
	free(stage);
}

static void finish(struct braid_request *request)
{
	struct stage *stage = request->buffer.object;
	struct braid_status *status = &request->status;

	settle(stage);
	if (stage->has_failed && status->error != BRAID_DISCARDED) {
		status->error = EIO;
		status->text = BRAID_GPU_FAILURE;
	}
	restore(request);
	request->hook(request);
}

BRAID_SLOW int braid_stage(struct braid_request *request)
{
	static const struct braid_packer packer = {pack, unpack};
	struct braid_buffer *buffer = &request->buffer;

	/* Such as an empty part of a larger buffer. */
	if (!buffer->length) {
		buffer->memory = BRAID_HOST_MEMORY;
		return 0;
	}

	struct stage *stage = malloc(sizeof(*stage));
	if (!stage)
		return -ENOMEM;
	if (!open_stage(stage, buffer)) {
		free(stage);
		return -EIO;
	}
	stage->hook = request->hook;
	request->hook = finish;
	*buffer = (struct braid_buffer){.length = buffer->length,
					.memory = BRAID_STAGED_MEMORY,
					.packer = &packer,
					.object = stage};
	return 0;
}

void braid_unstage(struct braid_request *request)
{
	if (request->buffer.memory != BRAID_STAGED_MEMORY)
		return;
	settle(request->buffer.object);
	restore(request);
}

const struct braid_buffer *braid_staged_range(const struct braid_buffer *staged)
{
	const struct stage *stage = staged->object;

	return stage->plain.count == 1 ? &stage->plain : NULL;
}

const struct braid_allocation *braid_direct_allocation(const struct braid_buffer *direct)
{
	return &container_of(direct, struct stage, plain)->allocation;
}

static bool copy_whole(const struct braid_buffer *buffer, char *host, bool is_written)
{
	struct stage stage;

	if (!buffer->length)
		return true;
	if (!open_stage(&stage, buffer))
		return false;
	stage.is_written = is_written;
	copy(&stage, 0, buffer->length, host, NULL);
	return !stage.has_failed;
}

bool braid_gpu_read(const struct braid_buffer *buffer, void *to)
{
	return copy_whole(buffer, to, false);
}

bool braid_gpu_write(const struct braid_buffer *buffer, const void *from)
{
	return copy_whole(buffer, (char *)from, true);
}
