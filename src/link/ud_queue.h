/*
 * The UD queue pair of a port, which reaches every peer. The carriers of all the port's GIDs share
 * it. Sends complete in order, so one completion releases the buffers of all earlier ones.
 */
#ifndef BRAID_LINK_UD_QUEUE_H
#define BRAID_LINK_UD_QUEUE_H

#include "link/queues.h"
#include "link/receive_queue.h"
#include "link/send_buffers.h"

#define BRAID_GRH_SIZE 40
#define BRAID_UD_SEND_DEPTH 256

struct BRAID_PRIVATE braid_ud_queue {
	struct braid_qp qp;
	/*
	 * Sends have their own queue, so that they can be reaped without reading a backlog of
	 * arrivals.
	 */
	struct braid_verbs_cq cq, send_cq;
	/* It moves nothing until it is repaired, and only the repair touches the queues. */
	bool is_broken;
	unsigned poll_count;
	uint64_t posted, completed;
	uint32_t send_depth, signal_mask;
	struct braid_send_buffers sends;
	struct braid_receive_queue receives;

	struct braid_nic *nic;
	struct braid_queue_domain domain;
	unsigned users;
	struct ibv_qp_attr placement;	  /* the port and keys with which the queue pair starts */
	struct braid_queue_events events; /* of its completion queues */
	struct braid_errand *repair;
	bool is_repaired;
	struct braid_send_buffer *held[BRAID_UD_SEND_DEPTH]; /* by each send under way, or NULL */
};

int braid_ud_queue_open(const struct braid_rail *rail, bool starts_small,
			struct braid_ud_queue **opened);
/* All sends before this number have ended. */
void braid_ud_queue_complete(struct braid_ud_queue *queue, uint64_t until);
void braid_ud_queue_grow(struct braid_ud_queue *queue, bool is_in_use);
/* Destroys the queue pair, for all its users, so that no send refers to a handle any more. */
void braid_ud_queue_stop(struct braid_ud_queue *queue);
void braid_ud_queue_release(struct braid_ud_queue *queue);
/* Finds out if it is broken, and repairs it. It may then have another number. */
void braid_ud_queue_tend(struct braid_ud_queue *queue, const struct braid_rail *rail);

#endif
