/*
 * FI_MULTI_RECV. Each message gets a receive of its own, cut from the front of the buffer. Those
 * may finish in any order, and the buffer goes back to the application with the last of them.
 */
#include "ops/state.h"

static bool is_released(const struct braid_receive *whole)
{
	return whole->error || !whole->buffer.count;
}

/* `last` is the completion of the part that has just finished, if there is one. */
static void hand_back_if_done(struct braid_engine *engine, struct braid_receive *whole,
			      struct braid_completion *last)
{
	struct braid_completions *received = engine->bound.received;
	struct fi_cq_tagged_entry entry = {.op_context = whole->context, .flags = FI_MULTI_RECV};

	if (whole->part_count || !is_released(whole))
		return;
	if (whole->error > 0) {
		entry.flags |= FI_RECV | FI_MSG;
		braid_completions_fail(received, entry, whole->error, NULL);
	} else if (whole->error) {
		braid_completions_release(received);
	} else if (last) {
		last->entry.flags |= FI_MULTI_RECV;
		braid_completions_release(received);
	} else {
		braid_completions_push(received, entry);
	}
	braid_pool_put(&engine->receive_pool, whole);
}

static void stop_taking(struct braid_receive *whole)
{
	whole->buffer.count = 0;
	braid_list_remove(&whole->link);
}

void braid_multi_release(struct braid_engine *engine, struct braid_receive *whole, int error)
{
	whole->error = error;
	stop_taking(whole);
	hand_back_if_done(engine, whole, NULL);
}

static void finish_part(struct braid_receive *part, int error, const char *text)
{
	struct braid_engine *engine = braid_engine_of(part->label.source);
	struct braid_receive *whole = part->context;

	part->context = whole->context;

	struct braid_completion *completion = braid_receive_report(engine, part, error, text);
	if (completion)
		completion->entry.buf = part->buffer.segments[0].iov_base;
	if (error == BRAID_DISCARDED)
		whole->error = is_released(whole) ? error : 0;
	whole->part_count--;
	hand_back_if_done(engine, whole, completion);
}

bool braid_multi_match(struct braid_receive *whole, const struct braid_label *label,
		       const char *bytes)
{
	struct braid_engine *engine = braid_engine_of(label->source);
	struct iovec place = braid_buffer_run(&whole->buffer, whole->offset, label->length);
	struct braid_buffer buffer;

	/* Another buffer may hold all of it. Only one that is too long for a whole buffer is cut.
	 */
	if (place.iov_len < label->length && whole->offset) {
		braid_multi_release(engine, whole, 0);
		return false;
	}
	if (!braid_completions_promise(engine->bound.received)) {
		braid_give_up_for_memory(label->source);
		return true;
	}
	braid_buffer_init(&buffer, &place, 1);
	buffer.descriptor = whole->buffer.descriptor;

	struct braid_receive *part = braid_receive_part(label->source, whole, &buffer, finish_part);
	if (!part) {
		braid_completions_release(engine->bound.received);
		return true;
	}
	part->flags |= whole->flags & ~FI_MULTI_RECV;
	whole->part_count++;
	whole->offset += place.iov_len;
	if (whole->buffer.length - whole->offset < braid_max(engine->multi_receive_min, 1))
		stop_taking(whole);
	braid_receive_match(part, label, bytes);
	return true;
}
