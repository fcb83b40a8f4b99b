/*
 * RMA and atomics. An access is a send that its target answers, so it finishes only once it has
 * taken effect. With a key from the target, RMA goes by RDMA instead.
 */
#ifndef BRAID_ACCESS_ACCESS_H
#define BRAID_ACCESS_ACCESS_H

#include "access/mr.h"
#include "receive/inbox.h"

/* One peer, as the target of our accesses and as the initiator of its own. */
struct BRAID_PRIVATE braid_partner {
	struct braid_inbox inbox;
	struct braid_keys *keys; /* NULL until one side has shared any */
	unsigned access_count;	 /* of ours */
	int error; /* the first of an access with no request, until a flush has told it */
};

/* What the partners of an endpoint share. */
struct BRAID_PRIVATE braid_accessor {
	struct braid_pool access_pool, service_pool;
	struct braid_mr_table *mrs;
	struct braid_map holds; /* on MRs, by key */
	struct braid_list flushes;
	uint64_t started_count;
	size_t access_count;
	int error;
	struct braid_receiver receiver;
};

static inline struct braid_inbox *braid_partner_inbox(struct braid_partner *partner)
{
	return &partner->inbox;
}

static inline struct braid_partner *braid_partner_of(const struct braid_channel *channel)
{
	return container_of(braid_inbox_of(channel), struct braid_partner, inbox);
}

static inline unsigned braid_partner_access_count(const struct braid_partner *partner)
{
	return partner->access_count;
}

static inline struct braid_receiver *braid_accessor_receiver(struct braid_accessor *accessor)
{
	return &accessor->receiver;
}

static inline struct braid_accessor *braid_accessor_of(const struct braid_hub *hub)
{
	return container_of(braid_receiver_of(hub), struct braid_accessor, receiver);
}

/* access.c */

void braid_accessor_init(struct braid_accessor *accessor, struct braid_mr_table *mrs);
/* After its hub has closed. */
void braid_accessor_destroy(struct braid_accessor *accessor);
/* For a partner whose channel has carried nothing, and was merged into another. */
void braid_partner_hand_over(struct braid_partner *partner, struct braid_partner *survivor);

/* core/core.h has the rules of these two. */
int braid_partner_access(struct braid_partner *partner, struct braid_access *access,
			 struct braid_request *request);
void braid_accessor_flush(struct braid_accessor *accessor, struct braid_partner *partner,
			  struct braid_request *request);

/* The sender's `try_rdma`. */
bool braid_access_try_rdma(struct braid_request *send);
void braid_access_take_response(const struct braid_message_info *info, const char *bytes);

/* service.c */

void braid_serve(const struct braid_message_info *info, const struct braid_access_head *head,
		 const char *bytes);

/* holds.c */

/*
 * Tells peers to stop using the RDMA keys of an MR. The endpoint stops being its holder once the
 * accesses that it is serving have ended.
 */
void braid_accessor_let_go(struct braid_accessor *accessor, const struct braid_mr *mr);

/* keys.c */

/* For the sender's `describe`. */
ssize_t braid_keys_describe(struct braid_partner *partner, uint64_t key, struct braid_key *frame);
void braid_keys_take(struct braid_partner *partner, const char *frame, size_t size);
void braid_keys_forget(struct braid_partner *partner, uint64_t key);
void braid_keys_forget_all(struct braid_partner *partner);

#endif
