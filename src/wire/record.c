#include "wire/record.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/log.h"
#include "wire/packet.h"

#define SHARES_MEMORY 0x01
#define IS_WHOLE 0x02
#define HAS_BOOTSTRAP 0x04
#define HAS_JOB 0x08
#define IS_CUT 0x10
#define HAS_RANK 0x20
/* The second byte of a socket address is 0, which tells the two apart. */
#define ALWAYS_SET 0x80

/* A locator's first byte. Kinds count from 1 here, so that padding ends the list. */
#define KIND_MASK 0x07
#define RAIL_SHIFT 3
/* Its second says what it has in common with an earlier locator, and so leaves out. */
#define COMMON_BYTES_MASK 0x0f
#define BY_MASK 1 /* in place of that count */
#define FAMILY_SHIFT 4
#define FAMILY_MASK 0x03
#define SAME_PORT 0x40
#define SAME_TRAITS 0x80
/* Its traits. */
#define NEEDS_GRH 0x40
#define IS_DOUBTFUL 0x80

enum family {
	IPV4,
	LINK_LOCAL,
	OTHER,
	FROM_MAC /* link-local too, with ff:fe in the middle of its second half */
};

#define FILLER_AT 11

/* Of RDMA ports, and of UDP over IPv4 and IPv6 on Ethernet, jumbo frames and loopback. */
static const uint16_t usual_mtus[] = {1024, 2048, 4096, 1472, 1452, 8972, 8952, 65508, 65488};

/* Both directions run the same code, so the layout is written once. */
struct cursor {
	uint8_t *at, *end;
	bool is_writing, has_overrun;
	struct braid_ip last_ips[FAMILY_MASK + 1];
	struct braid_locator last[2]; /* without UD and with it */
};

static struct cursor cursor_at(const void *bytes, size_t size, bool is_writing)
{
	return (struct cursor){.at = (uint8_t *)bytes,
			       .end = (uint8_t *)bytes + size,
			       .is_writing = is_writing,
			       .last_ips = {[IPV4] = braid_ip_wildcard(true),
					    [LINK_LOCAL] = {{0xfe, 0x80}},
					    [FROM_MAC] = {{0xfe, 0x80, [FILLER_AT] = 0xff, 0xfe}}}};
}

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

/* Seven bits to a byte, the low ones first. The top bit says that more follow. */
static uint32_t code_number(struct cursor *cursor, uint32_t number)
{
	uint32_t coded = 0;
	uint8_t byte = 0x80;

	for (unsigned shift = 0; shift < 32 && byte & 0x80; shift += 7) {
		byte = (number >> shift & 0x7f) | (number >> shift > 0x7f ? 0x80 : 0);
		field(cursor, &byte, 1);
		coded |= (uint32_t)(byte & 0x7f) << shift;
	}
	return coded;
}

static void code_mtu(struct cursor *cursor, uint16_t *mtu)
{
	uint8_t place = 0;

	while (place < BRAID_COUNT(usual_mtus) && usual_mtus[place] != *mtu)
		place++;
	field(cursor, &place, 1);
	if (place < BRAID_COUNT(usual_mtus))
		*mtu = usual_mtus[place];
	else
		field(cursor, mtu, 2);
}

static enum family family_of(const struct braid_ip *ip)
{
	if (!braid_ip_is_link_local(ip))
		return braid_ip_is_v4(ip) ? IPV4 : OTHER;
	return ip->bytes[FILLER_AT] == 0xff && ip->bytes[FILLER_AT + 1] == 0xfe ? FROM_MAC
										: LINK_LOCAL;
}

/* In these two, bit N stands for byte N of an address. */
static uint16_t bytes_after(unsigned common_bytes, enum family family)
{
	return UINT16_MAX << common_bytes & ~(family == FROM_MAC ? 3 << FILLER_AT : 0);
}

static uint16_t bytes_that_differ(const struct braid_ip *ip, const struct braid_ip *other)
{
	uint16_t bytes = 0;

	for (unsigned i = 0; i < sizeof(*ip); i++)
		bytes |= (ip->bytes[i] != other->bytes[i]) << i;
	return bytes;
}

/* A host's IPv6 addresses have many zeroes, or differ only in the middle. A mask is then shorter.
 */
static unsigned common_bytes_of(const struct braid_ip *ip, const struct braid_ip *last)
{
	unsigned count = braid_min(braid_ip_common_bits(ip, last) / 8, COMMON_BYTES_MASK);

	count = count == BY_MASK ? 0 : count;
	return 2 + __builtin_popcount(bytes_that_differ(ip, last)) <
			       __builtin_popcount(bytes_after(count, family_of(ip)))
		       ? BY_MASK
		       : count;
}

static void code_ip(struct cursor *cursor, struct braid_ip *ip, uint8_t likeness)
{
	enum family family = likeness >> FAMILY_SHIFT & FAMILY_MASK;
	struct braid_ip *last = &cursor->last_ips[family];
	uint16_t coded = bytes_after(likeness & COMMON_BYTES_MASK, family);

	if ((likeness & COMMON_BYTES_MASK) == BY_MASK) {
		coded = bytes_that_differ(ip, last);
		field(cursor, &coded, 2);
	}
	for (unsigned i = 0; i < sizeof(*ip); i++) {
		if (coded >> i & 1)
			field(cursor, &ip->bytes[i], 1);
		else
			ip->bytes[i] = last->bytes[i];
	}
	*last = *ip;
}

static uint8_t traits_of(const struct braid_locator *locator)
{
	return locator->speed | (locator->needs_grh ? NEEDS_GRH : 0) |
	       (locator->is_doubtful ? IS_DOUBTFUL : 0);
}

static uint8_t likeness_of(const struct cursor *cursor, const struct braid_locator *locator)
{
	const struct braid_locator *last = &cursor->last[braid_locator_has_ud(locator)];
	enum family family = family_of(&locator->ip);
	bool has_same_traits = locator->mtu == last->mtu && traits_of(locator) == traits_of(last);

	return common_bytes_of(&locator->ip, &cursor->last_ips[family]) | family << FAMILY_SHIFT |
	       (locator->port == last->port ? SAME_PORT : 0) | (has_same_traits ? SAME_TRAITS : 0);
}

static void code_locator(struct cursor *cursor, struct braid_locator *locator)
{
	uint8_t name = (locator->kind + 1) | locator->rail << RAIL_SHIFT;
	uint8_t likeness = likeness_of(cursor, locator), traits = traits_of(locator);

	field(cursor, &name, 1);
	field(cursor, &likeness, 1);
	locator->kind = (name & KIND_MASK) - 1;
	locator->rail = name >> RAIL_SHIFT;

	struct braid_locator *last = &cursor->last[braid_locator_has_ud(locator)];
	if (likeness & SAME_TRAITS) {
		locator->mtu = last->mtu;
		traits = traits_of(last);
	} else {
		code_mtu(cursor, &locator->mtu);
		field(cursor, &traits, 1);
	}
	locator->speed = traits % BRAID_SPEEDS;
	locator->needs_grh = traits & NEEDS_GRH;
	locator->is_doubtful = traits & IS_DOUBTFUL;
	if (likeness & SAME_PORT)
		locator->port = last->port;
	else
		field(cursor, &locator->port, braid_locator_has_ud(locator) ? 3 : 2);
	if (locator->kind == BRAID_RAIL_INFINIBAND)
		field(cursor, &locator->lid, 2);
	code_ip(cursor, &locator->ip, likeness);
	*last = *locator;
}

static void code_node(struct cursor *cursor, struct braid_record *record)
{
	uint32_t tag = braid_node_tag(record->node);

	if (record->is_whole) {
		field(cursor, &record->node, 8);
	} else {
		field(cursor, &tag, 4);
		record->node = (uint64_t)tag << 32;
	}
}

static void code_job(struct cursor *cursor, struct braid_record *record)
{
	field(cursor, &record->job, 4);
	if (record->is_whole) {
		field(cursor, &record->rank, 4);
		field(cursor, &record->index, 2);
	} else {
		record->rank = code_number(cursor, record->rank);
		record->index = code_number(cursor, record->index);
	}
}

static void code_identity(struct cursor *cursor, struct braid_record *record)
{
	uint8_t version = BRAID_WIRE_VERSION, host_length = strlen(record->host);
	uint8_t traits = ALWAYS_SET | (record->shares_memory ? SHARES_MEMORY : 0) |
			 (record->is_whole ? IS_WHOLE : 0) |
			 (record->has_bootstrap ? HAS_BOOTSTRAP : 0) | (record->job ? HAS_JOB : 0) |
			 (record->has_rank && record->is_whole ? HAS_RANK : 0);

	field(cursor, &version, 1);
	field(cursor, &traits, 1);
	record->shares_memory = traits & SHARES_MEMORY;
	record->is_whole = traits & IS_WHOLE;
	record->has_bootstrap = traits & HAS_BOOTSTRAP;
	record->is_cut = traits & IS_CUT;
	field(cursor, &record->id, 8);
	code_node(cursor, record);
	if (traits & HAS_JOB)
		code_job(cursor, record);
	if (record->has_bootstrap) {
		field(cursor, &record->bootstrap.ip, sizeof(record->bootstrap.ip));
		field(cursor, &record->bootstrap.port, 2);
	}
	if (!record->is_whole)
		return;
	record->has_rank = traits & HAS_RANK;
	if (record->has_rank)
		field(cursor, &record->rank, 4);
	field(cursor, &record->revision, 1);
	field(cursor, &record->sibling, 1);
	field(cursor, &host_length, 1);
	cursor->has_overrun |= host_length >= BRAID_HOST_SIZE;
	if (!cursor->has_overrun)
		field(cursor, record->host, host_length);
}

/* Leaves out each locator for which there is no more room. Returns the size. */
static size_t encode(struct braid_record record, uint8_t *bytes, size_t capacity)
{
	struct cursor cursor = cursor_at(bytes, capacity, true);

	code_identity(&cursor, &record);
	BRAID_ASSERT(!cursor.has_overrun);
	for (unsigned i = 0; i < record.locator_count; i++) {
		struct cursor before = cursor;

		code_locator(&cursor, &record.locators[i]);
		if (cursor.has_overrun) {
			cursor = before;
			bytes[1] |= IS_CUT;
		}
	}
	memset(cursor.at, 0, cursor.end - cursor.at);
	return cursor.at - bytes;
}

size_t braid_record_encode(const struct braid_record *record, uint8_t bytes[BRAID_RECORD_SIZE_MAX])
{
	return encode(*record, bytes, BRAID_RECORD_SIZE_MAX);
}

/* Equal traits take no room. The whole record soon corrects them, and these are safe until then. */
static void level_traits(struct braid_record *brief)
{
	struct braid_locator *locators = brief->locators, *end = locators + brief->locator_count;

	for (struct braid_locator *locator = locators; locator < end; locator++)
		for (struct braid_locator *other = locators; other < end; other++)
			if (braid_locator_has_ud(other) == braid_locator_has_ud(locator) &&
			    other->is_doubtful == locator->is_doubtful) {
				locator->mtu = braid_min(locator->mtu, other->mtu);
				locator->speed = braid_max(locator->speed, other->speed);
			}
}

/* A RoCE port's address is a UDP rail too, but that adds no cable. */
static bool has_rdma_twin(const struct braid_record *record, const struct braid_locator *locator)
{
	for (unsigned i = 0; i < record->locator_count; i++)
		if (record->locators[i].kind != BRAID_RAIL_UDP &&
		    !memcmp(&record->locators[i].ip, &locator->ip, sizeof(locator->ip)))
			return true;
	return false;
}

/* RDMA and UDP take turns, since a peer may have only one of them. Lower comes first. */
static unsigned turn_of(const struct braid_record *record, const struct braid_locator *locator)
{
	bool is_udp = locator->kind == BRAID_RAIL_UDP;
	bool is_twin = is_udp && has_rdma_twin(record, locator);
	unsigned turn = 0;

	for (const struct braid_locator *other = record->locators;
	     other < record->locators + record->locator_count; other++) {
		bool is_other_twin = other->kind == BRAID_RAIL_UDP && has_rdma_twin(record, other);

		turn += (other->kind == BRAID_RAIL_UDP) == is_udp &&
			other->is_doubtful == locator->is_doubtful &&
			(is_other_twin == is_twin ? other < locator : is_twin);
	}
	return 2 * (locator->is_doubtful * BRAID_RAIL_MAX + turn) + is_udp;
}

static void list_by_turns(const struct braid_record *record, struct braid_record *brief)
{
	const struct braid_locator *by_turn[4 * BRAID_RAIL_MAX] = {0};

	for (unsigned i = 0; i < record->locator_count; i++)
		by_turn[turn_of(record, &record->locators[i])] = &record->locators[i];
	brief->locator_count = 0;
	for (size_t turn = 0; turn < BRAID_COUNT(by_turn); turn++)
		if (by_turn[turn])
			brief->locators[brief->locator_count++] = *by_turn[turn];
}

void braid_record_to_address(const struct braid_record *record, struct braid_address *address)
{
	struct braid_record brief = *record;

	brief.is_whole = false;
	brief.has_bootstrap &= !brief.id;
	list_by_turns(record, &brief);
	level_traits(&brief);
	encode(brief, address->bytes, sizeof(*address));
}

int braid_record_decode(struct braid_record *record, const void *bytes, size_t size)
{
	struct cursor cursor = cursor_at(bytes, size, false);

	if (!size || !*cursor.at)
		return -EINVAL;
	if (*cursor.at != BRAID_WIRE_VERSION)
		return -ENOPROTOOPT;
	memset(record, 0, sizeof(*record));
	code_identity(&cursor, record);
	while (!cursor.has_overrun && cursor.at < cursor.end && *cursor.at) {
		if (record->locator_count == BRAID_RAIL_MAX)
			return -EINVAL;

		struct braid_locator *locator = &record->locators[record->locator_count++];
		code_locator(&cursor, locator);
		if (locator->mtu < BRAID_MTU_MIN || locator->kind >= BRAID_RAIL_KINDS)
			return -EINVAL;
	}
	if (cursor.has_overrun || (record->sibling && record->id <= record->sibling) ||
	    (!record->id && (!record->job == !record->has_bootstrap || record->is_whole)))
		return -EINVAL;
	for (char *letter = record->host; *letter; letter++)
		if (!isgraph((unsigned char)*letter))
			*letter = '?';
	return 0;
}

uint64_t braid_address_id(const struct braid_address *address)
{
	uint64_t id;

	memcpy(&id, address->bytes + 2, sizeof(id));
	return *address->bytes == BRAID_WIRE_VERSION ? id : 0;
}

static size_t size_when_cut(const struct braid_record *record)
{
	return offsetof(struct braid_record, locators) +
	       record->locator_count * sizeof(struct braid_locator);
}

struct braid_record *braid_record_copy(const struct braid_record *record)
{
	void *copy = malloc(size_when_cut(record));

	return copy ? memcpy(copy, record, size_when_cut(record)) : NULL;
}

void braid_record_expand(struct braid_record *record, const struct braid_record *copy)
{
	memcpy(record, copy, size_when_cut(copy));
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

	if (record->job || record->has_rank)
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

struct braid_noted_peer braid_record_note(const struct braid_record *record)
{
	struct braid_noted_peer peer = {.id = record->id - record->sibling,
					.node = record->node,
					.rank = record->job || record->has_rank ? record->rank
										: BRAID_NO_RANK};
	char ip[INET6_ADDRSTRLEN];

	braid_append(peer.host, sizeof(peer.host), "%s",
		     *record->host || !record->locator_count
			     ? record->host
			     : braid_ip_format(&record->locators[0].ip, ip));
	return peer;
}
