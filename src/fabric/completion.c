/* Turns what the core has finished into entries of queues, and counts it. */
#include "fabric/endpoint.h"

void braid_status_keep_text(struct braid_status *status)
{
	if (status->error)
		status->text = status->text ? strdup(status->text) : NULL;
}

static bool is_send_reported(uint64_t flags, int error)
{
	if (error <= 0)
		return !error && flags & FI_COMPLETION;
	/* Injects that are lost with their peer share one entry; a refused one gets its own. */
	return !(flags & BRAID_UNREPORTED) || (error != EHOSTUNREACH && error != ECANCELED);
}

void braid_finish_send(struct braid_request *request)
{
	struct braid_operation *operation = braid_operation_of(request);
	uint64_t flags = operation->completion.flags;
	struct braid_cq *cq = operation->ep->tx.cq;
	int error = request->status.error;

	if (error != BRAID_DISCARDED)
		braid_count(operation->ep->cntrs[braid_counted_kind(flags)], error);
	if (!is_send_reported(flags, error)) {
		braid_pool_put(&cq->operations, operation);
		return;
	}
	operation->completion.overflow = 0;
	braid_status_keep_text(&request->status);
	braid_cq_add(cq, &operation->completion);
}

struct braid_ep *braid_receiver_for(struct braid_ep *ep, const struct braid_status *status)
{
	if (ep->fid.fid.fclass != FI_CLASS_SRX_CTX)
		return ep;
	return status->bound ? braid_owner_of(status->bound)->rx : braid_shared_fallback(ep);
}

__attribute__((noinline)) struct braid_completion *
braid_report_receive(struct braid_operation *operation)
{
	struct braid_completion *completion = &operation->completion;
	struct braid_status *status = &operation->request.status;
	struct braid_ep *ep = braid_receiver_for(operation->ep, status);

	completion->overflow = 0;
	if (status->error == EMSGSIZE && completion->flags & FI_DISCARD) {
		status->error = 0;
	} else if (status->error == EMSGSIZE) {
		completion->overflow = status->length - operation->request.buffer.length;
		status->length = operation->request.buffer.length;
	}
	if (ep && status->error != BRAID_DISCARDED) {
		braid_count(ep->cntrs[braid_counted_kind(FI_RECV)], status->error);
		if (status->error || (completion->flags | ep->rx.forced_flags) & FI_COMPLETION) {
			braid_status_keep_text(status);
			braid_cq_add(ep->rx.cq, completion);
			return completion;
		}
	}
	braid_pool_put(operation->ep->receive_pool, operation);
	return NULL;
}

void braid_finish_receive(struct braid_request *request)
{
	struct braid_operation *operation = braid_operation_of(request);
	const struct braid_ep *ep = operation->ep;

	if (unlikely(braid_skips_fast_paths || request->status.error || !ep->has_usual_receives))
		braid_report_receive(operation);
	else
		braid_cq_add(ep->rx.cq, &operation->completion);
}

void braid_report_lost(const struct braid_bindings *bound, const char *text)
{
	const struct braid_ep *ep = braid_owner_of(bound)->tx;
	struct braid_note *note = ep && ep->tx.cq ? braid_pool_get(&ep->tx.cq->notes) : NULL;

	if (!note)
		return;
	note->status =
		(struct braid_status){.source = BRAID_NO_NAME, .error = EHOSTUNREACH, .text = text};
	braid_status_keep_text(&note->status);
	braid_cq_add_note(ep->tx.cq, note, FI_SEND);
}

bool braid_report_served(const struct braid_bindings *bound, const struct braid_served *access)
{
	const struct braid_ep *ep = braid_owner_of(bound)->rx;
	uint64_t flags = (access->opcode >= BRAID_ATOMIC ? FI_ATOMIC : FI_RMA) |
			 (braid_has_result(access->opcode) ? FI_REMOTE_READ : FI_REMOTE_WRITE);

	for (unsigned i = 0; i < BRAID_IOV_LIMIT; i++)
		braid_count(access->counters[i], 0);
	if (ep)
		braid_count(ep->cntrs[braid_counted_kind(flags)], 0);
	if (!ep || !access->has_data || !ep->rx.cq)
		return true;

	struct braid_note *note = braid_pool_get(&ep->rx.cq->notes);
	if (!note)
		return false;
	note->status = (struct braid_status){.length = access->length,
					     .data = access->data,
					     .source = access->source,
					     .flags = BRAID_WITH_DATA};
	braid_cq_add_note(ep->rx.cq, note, flags);
	return true;
}

size_t braid_count_unread(const struct braid_bindings *bound)
{
	const struct braid_ep *ep = braid_owner_of(bound)->rx;

	return ep && ep->rx.cq ? ep->rx.cq->note_count : 0;
}
