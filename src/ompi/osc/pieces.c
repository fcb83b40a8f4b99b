/* Walks the datatypes of a call side by side, and so needs no copy of its data. */
#include "ompi/osc/window.h"

void osc_cursor_open(struct osc_cursor *cursor, const struct osc_side *side)
{
	cursor->at = 0;
	cursor->count = 1;
	cursor->has_convertor =
		side->datatype &&
		!pml_is_contiguous((void *)side->base, side->count, side->datatype, cursor->runs);
	/* A side that the call does not have never limits a piece. */
	if (!side->datatype)
		cursor->runs[0] = (struct iovec){NULL, SIZE_MAX};
	if (!cursor->has_convertor)
		return;
	cursor->count = 0;
	OBJ_CONSTRUCT(&cursor->convertor, opal_convertor_t);
	opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &side->datatype->super,
						 side->count, (void *)side->base, 0,
						 &cursor->convertor);
}

struct iovec *osc_cursor_run(struct osc_cursor *cursor)
{
	/* Ends: the side has more. */
	for (;; cursor->at++) {
		if (cursor->at == cursor->count) {
			cursor->at = 0;
			cursor->count = BRAID_COUNT(cursor->runs);
			opal_convertor_raw(&cursor->convertor, cursor->runs, &cursor->count,
					   &(size_t){SIZE_MAX});
		}
		if (cursor->runs[cursor->at].iov_len)
			return &cursor->runs[cursor->at];
	}
}

void osc_cursor_close(struct osc_cursor *cursor)
{
	if (cursor->has_convertor)
		OBJ_DESTRUCT(&cursor->convertor);
}

enum {
	TARGET,
	PAYLOAD,
	RESULT,
	SIDES
};

static bool continues(const struct braid_buffer *buffer, const struct iovec *run)
{
	const struct iovec *last = buffer->count ? &buffer->segments[buffer->count - 1] : NULL;

	return last && (uintptr_t)last->iov_base + last->iov_len == (uintptr_t)run->iov_base;
}

/* Adds the same number of bytes to the buffer of each side. False if one has no segment left. */
static bool extend(struct braid_buffer buffers[SIDES], struct osc_cursor cursors[SIDES],
		   size_t size)
{
	struct iovec *runs[SIDES];

	for (int side = 0; side < SIDES; side++) {
		runs[side] = osc_cursor_run(&cursors[side]);
		size = braid_min(size, runs[side]->iov_len);
		if (buffers[side].count == BRAID_IOV_LIMIT &&
		    !continues(&buffers[side], runs[side]))
			return false;
	}
	for (int side = 0; side < SIDES; side++) {
		struct braid_buffer *buffer = &buffers[side];

		if (!continues(buffer, runs[side]))
			buffer->segments[buffer->count++] = (struct iovec){runs[side]->iov_base, 0};
		buffer->segments[buffer->count - 1].iov_len += size;
		buffer->length += size;
		osc_take(runs[side], size);
	}
	return true;
}

static int start_piece(const struct osc_call *call, struct braid_access_head head,
		       const struct braid_buffer buffers[SIDES])
{
	struct braid_access access = {.head = head};

	access.head.range_count = buffers[TARGET].count;
	for (unsigned i = 0; i < buffers[TARGET].count; i++)
		access.head.ranges[i] = (struct braid_range){
			(uintptr_t)buffers[TARGET].segments[i].iov_base,
			buffers[TARGET].segments[i].iov_len, call->window->targets[call->rank].key};
	if (call->payload.datatype)
		access.payload = buffers[PAYLOAD];
	if (call->result.datatype)
		access.result = buffers[RESULT];
	pml_locate(&access.payload);
	pml_locate(&access.result);
	return osc_access(call->window, call->rank, &access, NULL);
}

int osc_start_pieces(const struct osc_call *call, struct braid_access_head head, size_t size_max)
{
	struct osc_cursor cursors[SIDES];
	int error = OMPI_SUCCESS;

	osc_cursor_open(&cursors[TARGET], &call->target);
	osc_cursor_open(&cursors[PAYLOAD], &call->payload);
	osc_cursor_open(&cursors[RESULT], &call->result);
	for (size_t left = osc_length(call); left && !error;) {
		struct braid_buffer buffers[SIDES] = {0};
		size_t size = braid_min(left, size_max);

		while (buffers->length < size && extend(buffers, cursors, size - buffers->length))
			;
		left -= buffers->length;
		error = start_piece(call, head, buffers);
	}
	for (int side = 0; side < SIDES; side++)
		osc_cursor_close(&cursors[side]);
	return error;
}
