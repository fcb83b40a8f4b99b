/*
 * FI_MULTI_RECV. Each message gets a receive of its own, cut from the front of the buffer. Those
 * may finish in any order, and the buffer goes back to the application with the last of them.
 */
#include "fabric/endpoint.h"

/* `last` is the completion of the part that has just finished, if there is one. */
static void hand_back_if_done(struct braid_operation *whole, struct braid_completion *last)
{
	struct braid_status *status = &whole->request.status;

	if (whole->multi.part_count || !whole->multi.is_released)
		return;

	struct braid_ep *ep = braid_receiver_for(whole->ep, status);
	if (last && !status->error)
		last->flags |= FI_MULTI_RECV;
	if (!ep || status->error == BRAID_DISCARDED || (last && !status->error)) {
		braid_pool_put(whole->ep->receive_pool, whole);
		return;
	}
	whole->completion.flags = FI_MULTI_RECV | (status->error ? FI_RECV | FI_MSG : 0);
	whole->completion.overflow = 0;
	braid_cq_add(ep->rx.cq, &whole->completion);
}

static void finish_whole(struct braid_request *request)
{
	struct braid_operation *whole = braid_operation_of(request);

	request->status.text = NULL;
	whole->multi.is_released = true;
	hand_back_if_done(whole, NULL);
}

static void finish_part(struct braid_request *request)
{
	struct braid_operation *whole = braid_operation_of(request)->whole;

	if (request->status.error == BRAID_DISCARDED && whole->multi.is_released)
		whole->request.status.error = BRAID_DISCARDED;
	whole->multi.part_count--;
	hand_back_if_done(whole, braid_report_receive(braid_operation_of(request)));
}

void braid_multi_prepare(struct braid_operation *whole)
{
	whole->request.hook = finish_whole;
	whole->request.flags |= BRAID_DIVISIBLE;
	whole->multi =
		(struct braid_multi){.least_left = braid_max(whole->ep->multi_receive_min, 1)};
}

struct braid_request *braid_multi_divide(struct braid_request *request, size_t length,
					 bool *is_spent)
{
	struct braid_operation *whole = braid_operation_of(request);
	struct braid_multi *multi = &whole->multi;
	struct iovec place = braid_buffer_run(&request->buffer, multi->offset, length);

	/*
	 * The next buffer may hold the whole message. Only one that is too long for an empty buffer
	 * is cut.
	 */
	*is_spent = place.iov_len < length && multi->offset;

	struct braid_operation *part = *is_spent ? NULL : braid_pool_get(whole->ep->receive_pool);
	if (!part)
		return NULL;
	part->completion.flags = whole->completion.flags & ~FI_MULTI_RECV;
	part->completion.buffer = place.iov_base;
	part->ep = whole->ep;
	part->whole = whole;
	part->request.status.context = request->status.context;
	part->request.hook = finish_part;
	part->request.flags = 0;
	braid_buffer_init(&part->request.buffer, &place, 1);
	part->request.buffer.memory = request->buffer.memory;
	part->request.buffer.descriptor = request->buffer.descriptor;
	multi->part_count++;
	multi->offset += place.iov_len;
	*is_spent = request->buffer.length - multi->offset < multi->least_left;
	return &part->request;
}
