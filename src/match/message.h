/* A message that has arrived before its receive. */
#ifndef BRAID_MATCH_MESSAGE_H
#define BRAID_MATCH_MESSAGE_H

#include "base/list.h"
#include "base/request.h"

/* More than an endpoint can send in a century. */
#define BRAID_TICKET_BITS 54
#define BRAID_ARRIVED_BITS 18

/* What is known of a message once its first frame is here. */
struct braid_message_info {
	struct braid_queues *source;
	uint64_t tag, data;
	/* Packed, because a flood leaves millions of these. */
	uint64_t flags : 7, kind : 1;
	uint64_t length : BRAID_LENGTH_BITS;
	uint64_t ticket : BRAID_TICKET_BITS;
	uint64_t arrived : BRAID_ARRIVED_BITS; /* bytes of an eager payload, or of an exposure */
} __attribute__((packed, aligned(8)));

struct braid_message {
	struct BRAID_PRIVATE braid_message_place {
		struct braid_list source_link;
		struct braid_list link; /* on no list once it is claimed */
		union {
			struct braid_list node;
			const void *claimant;
		};
	} place;
	struct braid_message_info info;
	char bytes[];
};

_Static_assert(sizeof(struct braid_message) + sizeof(size_t) <= 96, "with malloc's own word");

#endif
