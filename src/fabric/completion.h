/*
 * Operations, and the completions that they become. An operation is itself its entry in the queue,
 * so finishing one needs no memory and never fails. All of this runs under the worker's lock.
 */
#ifndef BRAID_FABRIC_COMPLETION_H
#define BRAID_FABRIC_COMPLETION_H

#include "fabric/objects.h"

/* Beside FI_* flags. The first is for the fi_inject family, which has no context to report to. */
#define BRAID_UNREPORTED (1ULL << 63)
#define BRAID_IS_NOTE (1ULL << 62)

struct braid_completion {
	struct braid_completion *next;
	uint64_t flags;	 /* of the call; the entry shows those that name its kind */
	void *buffer;	 /* of a part of a multi-receive, or NULL */
	size_t overflow; /* with an error */
};

/* A completion that needed no request. */
struct braid_note {
	struct braid_completion completion;
	struct braid_status status;
};

struct braid_operation {
	struct braid_completion completion;
	struct braid_request request;
	struct braid_ep *ep;
	union {
		struct braid_multi {
			size_t offset, least_left;
			unsigned part_count;
			bool is_released;
		} multi;
		struct braid_operation *whole; /* of a part */
	};
};

_Static_assert(offsetof(struct braid_note, status) ==
		       offsetof(struct braid_operation, request.status),
	       "a queue reads both alike");
_Static_assert(BRAID_NO_NAME == FI_ADDR_NOTAVAIL, "a source needs no translation");

/* With an error, its `text` is from malloc while it is in a queue. */
BRAID_INLINE struct braid_status *braid_completion_status(struct braid_completion *completion)
{
	return (struct braid_status *)((char *)completion + offsetof(struct braid_note, status));
}

BRAID_INLINE struct braid_operation *braid_operation_of(struct braid_request *request)
{
	return container_of(request, struct braid_operation, request);
}

BRAID_INLINE void braid_cq_add(struct braid_cq *cq, struct braid_completion *completion)
{
	completion->next = NULL;
	*cq->end = completion;
	cq->end = &completion->next;
	braid_waiter_note_change(&cq->waiter);
}

/* For a note from the queue's pool, whose status is filled in. */
BRAID_INLINE void braid_cq_add_note(struct braid_cq *cq, struct braid_note *note, uint64_t flags)
{
	note->completion.flags = flags | BRAID_IS_NOTE;
	note->completion.buffer = NULL;
	note->completion.overflow = 0;
	cq->note_count++;
	braid_cq_add(cq, &note->completion);
}

/* Makes the text of a status with an error its own. */
void braid_status_keep_text(struct braid_status *status);

/* The hooks of operations. The first is for accesses too. */
void braid_finish_send(struct braid_request *request);
void braid_finish_receive(struct braid_request *request);
/* What the second does in every case. Gives the completion if it is queued, and else frees it. */
struct braid_completion *braid_report_receive(struct braid_operation *operation);
/* The endpoint whose queue takes a receive of this one, with this status. NULL if there is none. */
struct braid_ep *braid_receiver_for(struct braid_ep *ep, const struct braid_status *status);

/* For the bindings of an owner. */
void braid_report_lost(const struct braid_bindings *bound, const char *text);
bool braid_report_served(const struct braid_bindings *bound, const struct braid_served *access);
size_t braid_count_unread(const struct braid_bindings *bound);

/* multi.c */
void braid_multi_prepare(struct braid_operation *whole);
braid_divide_fn braid_multi_divide;

#endif
