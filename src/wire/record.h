/*
 * Who an endpoint is and how to reach it. Its address is the same encoding as its record, with only
 * the locators that fit and no host name.
 */
#ifndef BRAID_WIRE_RECORD_H
#define BRAID_WIRE_RECORD_H

#include "base/address.h"
#include "rail/rail.h"
#include "wire/notes.h"

/* It fits the smallest frame, with a prefix. The last locators are left out if need be. */
#define BRAID_RECORD_SIZE_MAX 472

struct braid_record {
	uint64_t id;   /* random; 0 while the endpoint is known only by rank or port */
	uint64_t node; /* from an address, only its tag */
	uint32_t job;  /* 0 without PMIx */
	uint32_t rank;
	uint16_t index; /* among the endpoints of its rank */
	bool has_rank;	/* though no job: its launcher has no PMIx. An address leaves that out */
	bool shares_memory;
	bool is_whole; /* a record, not an address */
	bool has_bootstrap;
	bool is_cut;	  /* some locators had no room */
	uint8_t revision; /* of a whole record: goes up when a locator is added or changed */
	uint8_t locator_count;
	/*
	 * Among the endpoints that share an address, which is that of the first. Ids count up too.
	 */
	uint8_t sibling;
	struct braid_ip_port bootstrap;
	char host[BRAID_HOST_SIZE];
	struct braid_locator locators[BRAID_RAIL_MAX];
};

/* Only a whole record makes it certain. */
static inline bool braid_record_shares_node(const struct braid_record *record,
					    const struct braid_record *self)
{
	return record->is_whole ? record->node == self->node
				: braid_node_tag(record->node) == braid_node_tag(self->node);
}

size_t braid_record_encode(const struct braid_record *record, uint8_t bytes[BRAID_RECORD_SIZE_MAX]);
void braid_record_to_address(const struct braid_record *record, struct braid_address *address);
/* -EINVAL if malformed, or -ENOPROTOOPT if the first byte is another version. */
int braid_record_decode(struct braid_record *record, const void *bytes, size_t size);

/* A copy cut to its locators, for free(). */
struct braid_record *braid_record_copy(const struct braid_record *record);
/* The other way round: from such a copy to a whole struct. */
void braid_record_expand(struct braid_record *record, const struct braid_record *copy);
/* Without decoding the rest. 0 if it has none. */
uint64_t braid_address_id(const struct braid_address *address);
const struct braid_locator *braid_record_locator(const struct braid_record *record, unsigned rail);
/* Appends a name for people, such as "rank 3 on n1". */
void braid_record_describe(const struct braid_record *record, char *text, size_t capacity);
struct braid_noted_peer braid_record_note(const struct braid_record *record);

#endif
