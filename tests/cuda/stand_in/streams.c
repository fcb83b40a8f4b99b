/*
 * Streams, each with a thread that runs its work in order, and events. Blocking streams are all the
 * default stream, which orders them more than a GPU would. A capture records no work.
 */
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/cuda/stand_in/internal.h"

/* Before each piece of work, so that a caller which does not wait finds it not done. */
#define DELAY_US 100

struct queued {
	struct queued *next;
	struct work work;
};

struct cuda_stream {
	struct cuda_stream *next;
	struct queued *first, **end;
	uint64_t submitted_count, done_count;
	bool is_destroyed;
};

struct cuda_event {
	const struct cuda_stream *stream;
	uint64_t count; /* of that stream's work, up to the event */
	unsigned reset_count;
};

static pthread_cond_t change = PTHREAD_COND_INITIALIZER;
static struct cuda_stream *streams, *default_stream;
static unsigned reset_count;
static bool is_capturing, is_capture_spoilt;
static _Thread_local CUstreamCaptureMode capture_mode;

static void *new_object(size_t size)
{
	void *object = calloc(1, size);

	if (!object)
		err(1, "CUDA stand-in");
	return object;
}

static void *serve(void *argument)
{
	struct cuda_stream *stream = argument;

	/* Ends: with the process. */
	for (;;) {
		usleep(DELAY_US);
		pthread_mutex_lock(&mutex);

		struct queued *queued = stream->first;
		if (queued) {
			queued->work.run(&queued->work);
			if (!(stream->first = queued->next))
				stream->end = &stream->first;
			free(queued);
			stream->done_count++;
			pthread_cond_broadcast(&change);
		} else {
			pthread_cond_wait(&change, &mutex);
		}
		pthread_mutex_unlock(&mutex);
	}
	return NULL;
}

static CUstream new_stream(void)
{
	struct cuda_stream *stream = new_object(sizeof(*stream));

	*stream = (struct cuda_stream){.next = streams, .end = &stream->first};
	if (pthread_create(&(pthread_t){0}, NULL, serve, stream))
		errx(1, "CUDA stand-in: no thread for a stream");
	return streams = stream;
}

static CUstream resolve(CUstream stream)
{
	if (!stream && !default_stream)
		default_stream = new_stream();
	if (stream && stream->is_destroyed)
		errx(1, "CUDA stand-in: a stream was used after its end");
	return stream ? stream : default_stream;
}

void submit(CUstream stream, struct work work)
{
	struct queued *queued = new_object(sizeof(*queued));

	stream = resolve(stream);
	queued->work = work;
	*stream->end = queued;
	stream->end = &queued->next;
	stream->submitted_count++;
	pthread_cond_broadcast(&change);
}

/* Ends: as on a GPU, when the application's kernels do. */
void await_stream(CUstream stream)
{
	stream = resolve(stream);
	for (uint64_t count = stream->submitted_count; stream->done_count < count;)
		pthread_cond_wait(&change, &mutex);
}

void await_all_streams(void)
{
	for (CUstream stream = streams; stream; stream = stream->next)
		if (!stream->is_destroyed)
			await_stream(stream);
}

void invalidate_streams(void)
{
	for (CUstream stream = streams; stream; stream = stream->next)
		stream->is_destroyed = stream != default_stream;
	reset_count++;
}

static CUevent checked(CUevent event)
{
	if (event->reset_count != reset_count)
		errx(1, "CUDA stand-in: an event was used after a reset");
	return event;
}

static bool spoils_capture(void)
{
	bool is_forbidden = is_capturing && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;

	is_capture_spoilt |= is_forbidden;
	return is_forbidden;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
	ENTER(NEEDS_CONTEXT);
	*stream = flags & CU_STREAM_NON_BLOCKING ? new_stream() : resolve(NULL);
	return CUDA_SUCCESS;
}

/* Its thread stays, and finishes what was submitted. */
CUresult cuStreamDestroy(CUstream stream)
{
	ENTER(NEEDS_DRIVER);
	stream->is_destroyed = resolve(stream) != default_stream;
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
	ENTER(NEEDS_CONTEXT);
	if (spoils_capture())
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	await_stream(stream);
	return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
	ENTER(NEEDS_CONTEXT);
	if (!stream || is_capturing || mode != CU_STREAM_CAPTURE_MODE_GLOBAL)
		return CUDA_ERROR_NOT_SUPPORTED;
	is_capturing = true;
	is_capture_spoilt = false;
	return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
	ENTER(NEEDS_CONTEXT);
	if (!stream || !is_capturing)
		return CUDA_ERROR_INVALID_VALUE;
	is_capturing = false;
	*graph = NULL;
	return is_capture_spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	ENTER(NEEDS_DRIVER);
	CUstreamCaptureMode old = capture_mode;

	capture_mode = *mode;
	*mode = old;
	return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
	(void)flags;
	ENTER(NEEDS_CONTEXT);
	*event = new_object(sizeof(**event));
	(*event)->reset_count = reset_count;
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	ENTER(NEEDS_CONTEXT);
	checked(event)->stream = resolve(stream);
	event->count = event->stream->submitted_count;
	return CUDA_SUCCESS;
}

static bool is_pending(CUevent event)
{
	return checked(event)->stream && event->stream->done_count < event->count;
}

CUresult cuEventQuery(CUevent event)
{
	ENTER(NEEDS_DRIVER);
	if (spoils_capture())
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	return is_pending(event) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
	ENTER(NEEDS_DRIVER);
	if (spoils_capture())
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	while (is_pending(event))
		pthread_cond_wait(&change, &mutex);
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
	ENTER(NEEDS_DRIVER);
	free(checked(event));
	return CUDA_SUCCESS;
}
