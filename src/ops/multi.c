/*
 * FI_MULTI_RECV. Each message gets a receive of its own, cut from the front of the buffer. Those
 * may finish in any order, and the buffer goes back to the application with the last of them.
 */
#include "ops/state.h"

static bool is_released(const struct braid_receive *whole)
{
	return whole->error || !whole->buffer.count;
}

/* Reports that the buffer is free. The caller holds the promise of a completion. */
static void hand_back(const struct braid_receive *whole, struct braid_completion *last)
{
	struct braid_completions *received = whole->bound->received;
	struct fi_cq_tagged_entry entry = {.op_context = whole->posting.context,
					   .flags = FI_MULTI_RECV};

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
}

/* `last` is the completion of the part that has just finished, if there is one. */
static void hand_back_if_done(struct braid_matcher *matcher, struct braid_receive *whole,
			      struct braid_completion *last)
{
	if (whole->part_count || !is_released(whole))
		return;
	/* This case needs no promise. Taking one could grow the queue, and so move `last`. */
	if (!whole->bound && last && !whole->error)
		last->entry.flags |= FI_MULTI_RECV;
	else if (braid_receive_bind(whole, matcher->fallback))
		hand_back(whole, last);
	braid_pool_put(&matcher->receive_pool, whole);
}

static void stop_taking(struct braid_matcher *matcher, struct braid_receive *whole)
{
	whole->buffer.count = 0;
	braid_receive_enter(matcher, whole, BRAID_RECEIVE_UNLISTED);
}

void braid_multi_release(struct braid_matcher *matcher, struct braid_receive *whole, int error)
{
	whole->error = error;
	stop_taking(matcher, whole);
	hand_back_if_done(matcher, whole, NULL);
}

static void finish_part(struct braid_receive *part, int error, const char *text)
{
	struct braid_matcher *matcher = part->info.source->matcher;
	struct braid_receive *whole = part->posting.context;

	part->posting.context = whole->posting.context;

	struct braid_completion *completion = braid_receive_report(part, error, text);
	if (completion)
		completion->entry.buf = part->buffer.segments[0].iov_base;
	if (error == BRAID_DISCARDED)
		whole->error = is_released(whole) ? error : 0;
	whole->part_count--;
	hand_back_if_done(matcher, whole, completion);
}

bool braid_multi_match(struct braid_receive *whole, const struct braid_message_info *info,
		       const char *bytes)
{
	const struct braid_bindings *bound = info->source->bound;
	struct iovec place = braid_buffer_run(&whole->buffer, whole->offset, info->length);
	struct braid_buffer buffer;

	/*
	 * The next buffer may hold the whole message. Only one that is too long for an empty buffer
	 * is cut.
	 */
	if (place.iov_len < info->length && whole->offset) {
		braid_multi_release(info->source->matcher, whole, 0);
		return false;
	}
	if (!braid_completions_promise(bound->received)) {
		braid_give_up_for_memory(info->source);
		return true;
	}
	braid_buffer_init(&buffer, &place, 1);
	buffer.descriptor = whole->buffer.descriptor;

	struct braid_receive *part = braid_receive_part(info->source, whole, &buffer, finish_part);
	if (!part) {
		braid_completions_release(bound->received);
		return true;
	}
	part->flags |= (whole->flags & ~FI_MULTI_RECV) | bound->receive_flags;
	whole->part_count++;
	whole->offset += place.iov_len;
	if (whole->buffer.length - whole->offset < whole->least_left)
		stop_taking(info->source->matcher, whole);
	braid_receive_match(part, info, bytes);
	return true;
}
