/* Transfers by RDMA, straight to or from one peer's memory, over every lane with a connection. */
#ifndef BRAID_BULK_BULK_H
#define BRAID_BULK_BULK_H

#include "base/pool.h"
#include "link/shm.h"
#include "memory/pinning.h"
#include "path/paths.h"

/* Moves the bytes from `start` up to `length`. It belongs to the link until `finish` runs. */
struct braid_transfer {
	const struct braid_buffer *local; /* from braid_buffer_direct */
	size_t start, length;		  /* a copy on the node takes them all */
	bool is_write;
	bool is_peer_busy; /* it probably has as much to copy from us */
	/*
	 * Nothing touches `local` once this runs. After a failed write, frames that are sent from
	 * now on reach the peer only when no more of that write can land.
	 */
	void (*finish)(struct braid_transfer *transfer, bool has_succeeded);

	union {
		struct BRAID_PRIVATE braid_striping {
			struct braid_list link;
			struct braid_bulk *bulk;
			struct braid_pinning *pinning;
			size_t started, first_lost;
			unsigned fragment_count; /* under way */
			bool has_failed;
		} striping;
		struct braid_shm_pull on_node;
	};
	struct braid_exposure exposure;
};

/* What all the peers of an endpoint share. */
struct BRAID_PRIVATE braid_bulk_common {
	struct braid_pool fragment_pool;
	const struct braid_pinner *pinner;
	const struct braid_rail_view *rails;
};

struct BRAID_PRIVATE braid_bulk {
	struct braid_list waiting; /* transfers with fragments yet to start */
	struct braid_paths *paths;
	struct braid_bulk_common *common;
};

void braid_bulk_common_init(struct braid_bulk_common *common, const struct braid_pinner *pinner,
			    const struct braid_rail_view *rails);
void braid_bulk_common_destroy(struct braid_bulk_common *common);
void braid_bulk_init(struct braid_bulk *bulk, struct braid_bulk_common *common,
		     struct braid_paths *paths);

/* Calls `transfer->finish` once, at once or from a later poll. */
void braid_bulk_start(struct braid_bulk *bulk, struct braid_transfer *transfer);
/* Starts what there is room for. Call it when the paths' task is ready. */
void braid_bulk_advance(struct braid_bulk *bulk);
/* Fails what has yet to start. */
void braid_bulk_abandon(struct braid_bulk *bulk);

static inline bool braid_bulk_has_waiting(const struct braid_bulk *bulk)
{
	return !braid_list_is_empty(&bulk->waiting);
}

/* Whether reading it by RDMA beats copying it. False if no connection is open. */
bool braid_bulk_favours_reading(const struct braid_bulk *bulk, const struct braid_buffer *buffer);
/* A bit for each NIC that has a connection to the peer. */
unsigned braid_bulk_nics(const struct braid_bulk *bulk);
/*
 * Adds the keys for each rail with a connection to an exposure that has the spans of the pinning.
 * False if there is no such key.
 */
bool braid_bulk_expose(struct braid_bulk *bulk, struct braid_pinning *pinning,
		       struct braid_exposure *exposure);

#endif
