#include "wire/record.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/log.h"
#include "wire/packet.h"

#define COUNT_MASK 0x1f
#define SHARES_MEMORY 0x20
#define IS_WHOLE 0x40
#define HAS_BOOTSTRAP 0x80

#define KIND_MASK 0x03
#define IS_V4 0x04
#define NEEDS_GRH 0x08
#define RAIL_SHIFT 4

/* Both directions run the same code, so the layout is written once. */
struct cursor {
	uint8_t *at, *end;
	bool is_writing, has_overrun;
};

static void field(struct cursor *cursor, void *value, size_t size)
{
	if (size > (size_t)(cursor->end - cursor->at)) {
		cursor->has_overrun = true;
		return;
	}
	memcpy(cursor->is_writing ? cursor->at : value, cursor->is_writing ? value : cursor->at,
	       size);
	cursor->at += size;
}

static void code_locator(struct cursor *cursor, struct braid_locator *locator)
{
	uint8_t traits = locator->kind | (braid_ip_is_v4(&locator->ip) ? IS_V4 : 0) |
			 (locator->needs_grh ? NEEDS_GRH : 0) | locator->rail << RAIL_SHIFT;

	field(cursor, &traits, 1);
	locator->kind = traits & KIND_MASK;
	locator->needs_grh = traits & NEEDS_GRH;
	locator->rail = traits >> RAIL_SHIFT;
	field(cursor, &locator->mtu, 2);
	field(cursor, &locator->port, 3);
	if (locator->kind == BRAID_RAIL_INFINIBAND)
		field(cursor, &locator->lid, 2);
	if (traits & IS_V4) {
		field(cursor, locator->ip.bytes + BRAID_IPV4_OFFSET, 4);
		locator->ip = braid_ip_from_v4(locator->ip.bytes + BRAID_IPV4_OFFSET);
	} else {
		field(cursor, &locator->ip, sizeof(locator->ip));
	}
}

static void code_record(struct cursor *cursor, struct braid_record *record)
{
	uint8_t version = BRAID_WIRE_VERSION, host_length = strlen(record->host);
	uint8_t traits = record->locator_count | (record->shares_memory ? SHARES_MEMORY : 0) |
			 (record->is_whole ? IS_WHOLE : 0) |
			 (record->has_bootstrap ? HAS_BOOTSTRAP : 0);

	field(cursor, &version, 1);
	field(cursor, &traits, 1);
	record->locator_count = traits & COUNT_MASK;
	record->shares_memory = traits & SHARES_MEMORY;
	record->is_whole = traits & IS_WHOLE;
	record->has_bootstrap = traits & HAS_BOOTSTRAP;
	field(cursor, &record->index, 2);
	field(cursor, &record->job, 4);
	field(cursor, &record->id, 8);
	field(cursor, &record->node, 8);
	field(cursor, &record->rank, 4);
	if (record->has_bootstrap) {
		field(cursor, &record->bootstrap.ip, sizeof(record->bootstrap.ip));
		field(cursor, &record->bootstrap.port, 2);
	}
	cursor->has_overrun |= record->locator_count > BRAID_RAIL_MAX;
	for (unsigned i = 0; i < record->locator_count && !cursor->has_overrun; i++)
		code_locator(cursor, &record->locators[i]);
	if (!record->is_whole)
		return;
	field(cursor, &record->revision, 1);
	field(cursor, &record->sibling, 1);
	field(cursor, &host_length, 1);
	cursor->has_overrun |= host_length >= BRAID_HOST_SIZE;
	if (!cursor->has_overrun)
		field(cursor, record->host, host_length);
}

/* Returns the size, or 0 if it does not fit. */
static size_t encode(struct braid_record record, uint8_t *bytes, size_t capacity)
{
	struct cursor cursor = {bytes, bytes + capacity, .is_writing = true};

	memset(bytes, 0, capacity);
	code_record(&cursor, &record);
	return cursor.has_overrun ? 0 : cursor.at - bytes;
}

size_t braid_record_encode(const struct braid_record *record, uint8_t bytes[BRAID_RECORD_SIZE_MAX])
{
	return encode(*record, bytes, BRAID_RECORD_SIZE_MAX);
}

static void add_if_it_fits(struct braid_record *brief, const struct braid_locator *locator)
{
	struct braid_address scratch;

	if (braid_record_locator(brief, locator->rail))
		return;
	brief->locators[brief->locator_count++] = *locator;
	if (!encode(*brief, scratch.bytes, sizeof(scratch)))
		brief->locator_count--;
}

void braid_record_to_address(const struct braid_record *record, struct braid_address *address)
{
	struct braid_record brief = *record;

	brief.is_whole = false;
	brief.has_bootstrap &= !brief.id;
	brief.locator_count = 0;
	/* The best rail and the best UDP rail come first: a peer may have only one of the kinds. */
	for (unsigned i = 0; i < record->locator_count; i++) {
		bool is_udp = record->locators[i].kind == BRAID_RAIL_UDP;

		if (!i || is_udp)
			add_if_it_fits(&brief, &record->locators[i]);
		if (is_udp)
			break;
	}
	for (unsigned i = 0; i < record->locator_count; i++)
		add_if_it_fits(&brief, &record->locators[i]);
	encode(brief, address->bytes, sizeof(*address));
}

int braid_record_decode(struct braid_record *record, const void *bytes, size_t size)
{
	struct cursor cursor = {.at = (uint8_t *)bytes, .end = (uint8_t *)bytes + size};

	if (!size || !*cursor.at)
		return -EINVAL;
	if (*cursor.at != BRAID_WIRE_VERSION)
		return -ENOPROTOOPT;
	memset(record, 0, sizeof(*record));
	code_record(&cursor, record);
	if (cursor.has_overrun || (record->sibling && record->id <= record->sibling) ||
	    (!record->id && (!record->job == !record->has_bootstrap || record->is_whole)))
		return -EINVAL;
	for (unsigned i = 0; i < record->locator_count; i++)
		if (record->locators[i].mtu < BRAID_MTU_MIN)
			return -EINVAL;
	for (char *letter = record->host; *letter; letter++)
		if (!isgraph((unsigned char)*letter))
			*letter = '?';
	return 0;
}

struct braid_record *braid_record_copy(const struct braid_record *record)
{
	size_t size = offsetof(struct braid_record, locators) +
		      record->locator_count * sizeof(struct braid_locator);
	void *copy = malloc(size);

	return copy ? memcpy(copy, record, size) : NULL;
}

const struct braid_locator *braid_record_locator(const struct braid_record *record, unsigned rail)
{
	for (unsigned i = 0; i < record->locator_count; i++)
		if (record->locators[i].rail == rail)
			return &record->locators[i];
	return NULL;
}

void braid_record_describe(const struct braid_record *record, char *text, size_t capacity)
{
	char ip[INET6_ADDRSTRLEN];

	if (record->job)
		braid_append(text, capacity, "rank %u", record->rank);
	else
		braid_append(text, capacity, "the peer");
	if (record->index && record->job)
		braid_append(text, capacity, " (endpoint %u)", record->index);
	if (record->sibling)
		braid_append(text, capacity, " (context %u)", record->sibling);
	if (record->host[0])
		braid_append(text, capacity, " on %s", record->host);
	else if (record->has_bootstrap)
		braid_append(text, capacity, " at %s, UDP port %u",
			     braid_ip_format(&record->bootstrap.ip, ip), record->bootstrap.port);
	else if (record->locator_count)
		braid_append(text, capacity, " at %s",
			     braid_ip_format(&record->locators[0].ip, ip));
}
