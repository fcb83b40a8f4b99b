/*
 * The poll of an RC carrier. Its owner compiles it together with the function that takes packets,
 * which saves each of them a call.
 */
#ifndef BRAID_LINK_RC_POLL_H
#define BRAID_LINK_RC_POLL_H

#include "link/rc.h"

/* The packet is valid, and may be changed, only during the call. */
typedef void braid_rc_receive_fn(struct braid_rc_connection *connection, char *packet, size_t size);

/* Returns whether the queue may be polled. */
bool braid_rc_take_care(struct braid_rc *rc);
/* Takes a completion of one connection's own queues. That may be NULL. */
void braid_rc_take_own(struct braid_rc_connection *connection, const struct ibv_wc *completion,
		       braid_rc_receive_fn *receive);

BRAID_INLINE void braid_rc_take(struct braid_rc *rc, const struct ibv_wc *completion,
				braid_rc_receive_fn *receive)
{
	struct braid_rc_connection *connection = rc->last_found;
	bool is_known =
		likely(connection && connection->number == completion->qp_num) ||
		(connection = rc->last_found = braid_map_get(&rc->by_number, completion->qp_num));

	/* A buffer of the shared queue has no serial. */
	if (unlikely(completion->wr_id >> 32)) {
		braid_rc_take_own(connection, completion, receive);
		return;
	}
	if (likely(is_known && completion->status == IBV_WC_SUCCESS))
		receive(connection, braid_receive_queue_buffer(&rc->receives, completion->wr_id),
			completion->byte_len);
	else
		rc->carrier.stats.dropped++;
	braid_receive_queue_recycle(&rc->receives, completion->wr_id);
}

BRAID_INLINE unsigned braid_rc_poll(struct braid_carrier *carrier, braid_rc_receive_fn *receive)
{
	struct braid_rc *rc = container_of(carrier, struct braid_rc, carrier);
	struct ibv_wc completions[BRAID_POLL_BATCH];

	if (unlikely(rc->needs_care) && !braid_rc_take_care(rc))
		return 0;

	int count = braid_verbs_cq_poll(&rc->cq, completions);
	if (count <= 0)
		return 0;

	const struct ibv_wc *completion = completions;
	for (int left = count; left; left--)
		braid_rc_take(rc, completion++, receive);
	return count;
}

#endif
