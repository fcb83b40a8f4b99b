/*
 * An engine is an endpoint's protocol: it makes and ends the peers, gives each frame to the module
 * that it is for, and keeps the front end's names for peers. The caller holds the worker's lock.
 *
 * Each module's state for a peer holds that of the module below: a peer has a partner, which has an
 * inbox, which has an outbox, which has a channel. So all are found from any one with no pointer.
 */
#ifndef BRAID_ENGINE_ENGINE_H
#define BRAID_ENGINE_ENGINE_H

#include "access/access.h"
#include "census/census.h"

struct BRAID_PRIVATE braid_peer {
	struct braid_partner partner;
	uint64_t last_name; /* that it was given */
	unsigned name_count;
	unsigned sibling_count;			    /* peers whose kinship leads here */
	struct braid_kinship *kinship;		    /* of a sibling */
	uint64_t silent_since_ns;		    /* as far as closes have seen; or 0 */
	uint32_t taken_when_watched;		    /* by a close */
	bool is_connecting : 1, is_established : 1; /* of a connection */
	bool is_receipt_wanted : 1;		    /* for the message that is arriving */
	bool is_closing : 1;
};

struct braid_sibling_record {
	size_t size;
	uint8_t bytes[BRAID_RECORD_SIZE_MAX];
};

struct BRAID_PRIVATE braid_engine {
	struct braid_accessor accessor;
	struct braid_bindings *bound; /* for each peer but a connection */
	unsigned connecting_count;
	bool is_closing;
	struct braid_sibling_record *siblings; /* in the first of them, by number */
	unsigned sibling_count;
	struct braid_map asking; /* peers that await a sibling's record, by ticket */
	uint64_t question_count;
	struct braid_censuses censuses;
};

static inline struct braid_partner *braid_peer_partner(struct braid_peer *peer)
{
	return &peer->partner;
}

/* Accepts NULL. */
static inline struct braid_inbox *braid_peer_inbox(struct braid_peer *peer)
{
	return peer ? braid_partner_inbox(&peer->partner) : NULL;
}

static inline struct braid_outbox *braid_peer_outbox(struct braid_peer *peer)
{
	return braid_inbox_outbox(braid_partner_inbox(&peer->partner));
}

static inline struct braid_channel *braid_peer_channel(struct braid_peer *peer)
{
	return braid_outbox_channel(braid_peer_outbox(peer));
}

static inline struct braid_accessor *braid_engine_accessor(struct braid_engine *engine)
{
	return &engine->accessor;
}

static inline struct braid_sender *braid_engine_sender(struct braid_engine *engine)
{
	return braid_receiver_sender(braid_accessor_receiver(&engine->accessor));
}

static inline struct braid_hub *braid_engine_hub(struct braid_engine *engine)
{
	return braid_sender_hub(braid_engine_sender(engine));
}

static inline bool braid_engine_is_connecting(const struct braid_engine *engine)
{
	return engine->connecting_count;
}

static inline bool braid_engine_is_closing(const struct braid_engine *engine)
{
	return engine->is_closing;
}

static inline struct braid_censuses *braid_engine_censuses(struct braid_engine *engine)
{
	return &engine->censuses;
}

static inline const char *braid_engine_route(const struct braid_engine *engine)
{
	return engine->bound->route ? engine->bound->route : "the core";
}

/* engine.c */

/* For zeroed memory. All that it is given but `config` must outlive it. */
int braid_engine_open(struct braid_engine *engine, struct braid_shared *shared,
		      struct braid_mr_table *mrs, const struct braid_hub_config *config,
		      struct braid_bindings *bound);
/* Discards whatever is under way. engine/closing.h has what comes before. */
void braid_engine_close(struct braid_engine *engine);

/* waits.c */

/* Returns how many busy peers it has left out, beyond `peer_max`. */
unsigned braid_engine_note_waits(struct braid_engine *engine, unsigned peer_max,
				 struct braid_account *account);

/* names.c */

/* Finds or makes the peer, and lists it in the bindings. NULL if memory is short. */
struct braid_peer *braid_engine_name(struct braid_engine *engine, uint64_t name,
				     const struct braid_record *record);
/* The peer itself stays, with its operations: it may be named again. */
void braid_engine_forget_name(struct braid_engine *engine, uint64_t name, uint64_t id);

/* siblings.c */

/* Takes over the records of all the siblings, from malloc, to answer peers that ask. */
void braid_engine_set_siblings(struct braid_engine *engine, struct braid_sibling_record *records,
			       unsigned count);
/* The same as braid_engine_name, for a sibling of the peer that has this name. */
struct braid_peer *braid_engine_name_sibling(struct braid_engine *engine, uint64_t name,
					     unsigned sibling);

#endif
