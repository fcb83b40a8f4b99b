/*
 * FI_SOURCE: finds a sender's entry in the address vector when it is first heard, so that an entry
 * which is never used needs no peer. Only a host and port is asked at once, because the endpoint
 * behind it may call itself by another of its host's addresses.
 */
#include "fabric/av.h"

static uint64_t key_of(const struct braid_record *record)
{
	return record->id ? record->id : braid_rank_key(record);
}

static uint32_t *slot_at(const struct braid_av_index *index, uint64_t key, size_t step)
{
	return &index->slots[(braid_mix(0, key) + step) % index->capacity];
}

static bool is_bootstrap(const struct braid_record *record)
{
	return !record->id && record->has_bootstrap;
}

static void add(struct braid_av *av, fi_addr_t entry)
{
	struct braid_record record;
	size_t step = 0;

	if (!braid_av_read(av, entry, &record) || is_bootstrap(&record))
		return;
	/* An address that comes back to its old entry finds its old slot. */
	for (uint32_t slot; (slot = *slot_at(&av->index, key_of(&record), step)); step++)
		if (slot == entry + 1)
			return;
	*slot_at(&av->index, key_of(&record), step) = entry + 1;
	av->index.used++;
}

static int build(struct braid_av *av)
{
	size_t capacity = 3 * av->count + 64;
	uint32_t *slots = av->count < UINT32_MAX ? calloc(capacity, sizeof(*slots)) : NULL;

	if (!slots)
		return -FI_ENOMEM;
	free(av->index.slots);
	av->index = (struct braid_av_index){.slots = slots, .capacity = capacity};
	for (fi_addr_t entry = 0; entry < av->count; entry++)
		add(av, entry);
	return 0;
}

static int name(struct braid_endpoint *endpoint, fi_addr_t entry)
{
	struct braid_peer *peer;

	return braid_av_resolve(endpoint, entry, &peer) == -FI_ENOMEM ? -FI_ENOMEM : 0;
}

static int name_if_due(struct braid_endpoint *endpoint, fi_addr_t entry)
{
	struct braid_record record;

	return braid_av_read(endpoint->av, entry, &record) &&
			       (is_bootstrap(&record) ||
				braid_hub_knows(&endpoint->engine.hub, &record))
		       ? name(endpoint, entry)
		       : 0;
}

int braid_av_announce(struct braid_av *av, fi_addr_t entry)
{
	int error = 0;

	if (!av->index.slots || av->domain->is_inherited)
		return 0;
	if (3 * av->index.used < 2 * av->index.capacity)
		add(av, entry);
	else
		error = build(av);
	braid_list_each (struct braid_endpoint, endpoint, &av->endpoints, av_link)
		if (!error && endpoint->caps & FI_SOURCE)
			error = name_if_due(endpoint, entry);
	return error;
}

int braid_av_start_naming(struct braid_endpoint *endpoint)
{
	int error = endpoint->av->index.slots ? 0 : build(endpoint->av);

	for (fi_addr_t entry = 0; entry < endpoint->av->count && !error; entry++)
		error = name_if_due(endpoint, entry);
	return error;
}

static fi_addr_t lowest_with(const struct braid_av *av, uint64_t key)
{
	fi_addr_t lowest = FI_ADDR_NOTAVAIL;
	struct braid_record record;
	uint32_t slot;

	for (size_t step = 0; (slot = *slot_at(&av->index, key, step)); step++)
		if (braid_av_read(av, slot - 1, &record) && !is_bootstrap(&record) &&
		    key_of(&record) == key)
			lowest = braid_min(lowest, slot - 1);
	return lowest;
}

int braid_av_find_names(struct braid_engine *engine, const struct braid_record *record)
{
	struct braid_endpoint *endpoint = container_of(engine, struct braid_endpoint, engine);
	fi_addr_t entry = record->id ? lowest_with(endpoint->av, record->id) : FI_ADDR_NOTAVAIL;

	if (braid_hub_has_in_job(&engine->hub, record))
		entry = braid_min(entry, lowest_with(endpoint->av, braid_rank_key(record)));
	return entry == FI_ADDR_NOTAVAIL ? 0 : name(endpoint, entry);
}
