#include "census/roster.h"

/* Odd, so that no two ranks get one key. Multiples of the golden ratio spread most evenly. */
#define SCRAMBLER 0x9e3779b97f4a7c15ULL

static void add(struct braid_roster *roster, const struct braid_member *member)
{
	if (member->key < roster->first_key || member->key > roster->last_key ||
	    member->key == roster->own_key)
		return;
	if (roster->count == roster->capacity) {
		size_t capacity = 2 * roster->capacity + 16;
		struct braid_member *members = realloc(roster->members, capacity * sizeof(*member));

		if (!members)
			return;
		roster->members = members;
		roster->capacity = capacity;
	}
	roster->members[roster->count++] = *member;
}

static void add_address(void *roster, const struct braid_address *address)
{
	add(roster, &(struct braid_member){.key = braid_address_id(address), .address = *address});
}

static void add_peers(struct braid_roster *roster, struct braid_hub *hub)
{
	braid_each_channel (channel, hub) {
		const struct braid_record *record = braid_channel_record(channel);
		struct braid_record whole = {0};
		struct braid_address address;

		if (!record->id || record->sibling || braid_channel_is_connection(channel))
			continue;
		braid_record_expand(&whole, record);
		braid_record_to_address(&whole, &address);
		add_address(roster, &address);
	}
}

static int compare_keys(const void *a, const void *b)
{
	return braid_compare(((const struct braid_member *)a)->key,
			     ((const struct braid_member *)b)->key);
}

static void sort(struct braid_roster *roster)
{
	size_t count = roster->count;

	if (!count)
		return;
	qsort(roster->members, count, sizeof(*roster->members), compare_keys);
	roster->count = 1;
	for (size_t i = 1; i < count; i++)
		if (roster->members[i].key != roster->members[i - 1].key)
			roster->members[roster->count++] = roster->members[i];
}

struct braid_roster braid_roster_list(struct braid_hub *hub, const struct braid_bindings *bound,
				      uint64_t first_key, uint64_t last_key)
{
	const struct braid_record *self = braid_hub_self(hub);
	uint32_t rank_count = braid_hub_job_size(hub);
	struct braid_roster roster = {.first_key = braid_max(first_key, 1),
				      .last_key = last_key,
				      .own_key = rank_count ? (self->rank + 1ULL) * SCRAMBLER
							    : self->id};

	if (roster.first_key > last_key)
		return roster;
	for (uint32_t rank = 0; rank < rank_count; rank++)
		add(&roster,
		    &(struct braid_member){.key = (rank + 1ULL) * SCRAMBLER, .rank = rank});
	if (!rank_count && bound->list_addresses)
		bound->list_addresses(bound, add_address, &roster);
	if (!rank_count)
		add_peers(&roster, hub);
	sort(&roster);
	return roster;
}

struct braid_record braid_member_record(const struct braid_hub *hub,
					const struct braid_member *member)
{
	const struct braid_record *self = braid_hub_self(hub);
	struct braid_record record = {.job = self->job, .rank = member->rank, .index = self->index};

	if (*member->address.bytes)
		braid_record_decode(&record, &member->address, sizeof(member->address));

	const struct braid_channel *channel = braid_hub_channel_of(hub, &record);
	if (channel && (braid_channel_record(channel)->is_whole || !record.id))
		braid_record_expand(&record, braid_channel_record(channel));
	return record;
}
