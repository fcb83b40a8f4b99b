/* Between the files of this module. */
#ifndef BRAID_ACCESS_INTERNAL_H
#define BRAID_ACCESS_INTERNAL_H

#include "access/access.h"
#include "gpu/staging.h"

/* One endpoint's hold on an MR. Accesses count here, so that workers write no line in common. */
struct braid_hold {
	struct braid_mr *mr;
	unsigned users;		  /* accesses that are being served, and 1 while it is listed */
	struct braid_list grants; /* of its RDMA keys to peers */
};

static inline struct braid_channel *braid_partner_channel(struct braid_partner *partner)
{
	return braid_inbox_channel(&partner->inbox);
}

static inline struct braid_outbox *braid_partner_outbox(struct braid_partner *partner)
{
	return braid_inbox_outbox(&partner->inbox);
}

static inline struct braid_accessor *braid_partner_accessor(struct braid_partner *partner)
{
	return braid_accessor_of(braid_channel_hub(braid_partner_channel(partner)));
}

static inline struct braid_partner *braid_partner_at(const struct braid_message_info *info)
{
	return container_of(braid_inbox_at(info->source), struct braid_partner, inbox);
}

/* service.c */
void braid_service_init_pool(struct braid_pool *pool);

/* holds.c */
/* Gives -ENOKEY if there is no such MR. It counts no user. */
int braid_hold_find(struct braid_accessor *accessor, uint64_t key, struct braid_hold **hold);
void braid_hold_release(struct braid_hold *hold);
void braid_holds_destroy(struct braid_accessor *accessor);

/* keys.c */
/* Gives the peer this MR's RDMA keys, if it could use them and lacks them. */
void braid_keys_grant(struct braid_partner *partner, struct braid_hold *hold);
void braid_keys_revoke(struct braid_hold *hold);
/* Says how RDMA reaches the range. False if we hold no key that allows it. */
bool braid_keys_find(struct braid_partner *partner, const struct braid_range *range, bool is_write,
		     struct braid_exposure *exposure);

#endif
