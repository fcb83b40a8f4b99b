/*
 * FI_SOURCE: finds a sender's entry in the address vector when it is first heard, so that an entry
 * which is never used needs no peer. Only a host and port is asked at once, because the endpoint
 * behind it may call itself by another of its host's addresses.
 */
#include "fabric/av.h"

#include "base/table.h"

static uint64_t key_of(const struct braid_contact *contact)
{
	return contact->id ? contact->id : braid_rank_key(contact->rank, contact->index);
}

static uint32_t *slot_at(const struct braid_av_index *index, uint64_t key, size_t step)
{
	return &index->slots[(braid_mix(0, key) + step) % index->capacity];
}

static bool is_bootstrap(const struct braid_contact *contact)
{
	return !contact->id && contact->has_bootstrap;
}

static void add(struct braid_av *av, fi_addr_t entry)
{
	struct braid_contact contact;
	size_t step = 0;

	if (!braid_av_read(av, entry, &contact) || is_bootstrap(&contact))
		return;
	/* An address that comes back to its old entry finds its old slot. */
	for (uint32_t slot; (slot = *slot_at(&av->index, key_of(&contact), step)); step++)
		if (slot == entry + 1)
			return;
	*slot_at(&av->index, key_of(&contact), step) = entry + 1;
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

/* Call it with the worker's lock. */
static int name_if_due(struct braid_owner *owner, fi_addr_t entry)
{
	struct braid_contact contact;
	struct braid_peer *peer;

	if (!braid_av_read(owner->av, entry, &contact) ||
	    !(is_bootstrap(&contact) || braid_peer_is_known(owner->endpoint, &contact)))
		return 0;
	return braid_av_resolve(owner, entry, true, &peer) == -FI_ENOMEM ? -FI_ENOMEM : 0;
}

static int name_range(struct braid_owner *owner, fi_addr_t entry, fi_addr_t end)
{
	struct braid_worker *worker = braid_seat_enter_for_control(owner->seat);
	int error = 0;

	for (; entry < end && !error; entry++)
		error = name_if_due(owner, entry);
	braid_leave_control(worker);
	return error;
}

int braid_av_announce(struct braid_av *av, fi_addr_t entry)
{
	int error = 0;

	if (!av->index.slots || braid_domain_is_inherited(av->domain))
		return 0;
	pthread_mutex_lock(&av->mutex);
	if (3 * av->index.used < 2 * av->index.capacity)
		add(av, entry);
	else
		error = build(av);
	pthread_mutex_unlock(&av->mutex);
	braid_list_each (struct braid_owner, owner, &av->owners, av_link)
		if (!error && owner->bound.find_name)
			error = name_range(owner, entry, entry + 1);
	return error;
}

int braid_av_build_index(struct braid_av *av)
{
	pthread_mutex_lock(&av->mutex);

	int error = av->index.slots ? 0 : build(av);
	pthread_mutex_unlock(&av->mutex);
	return error;
}

int braid_av_name_those_due(struct braid_owner *owner)
{
	return name_range(owner, 0, owner->av->count);
}

static fi_addr_t lowest_with(const struct braid_av *av, uint64_t key)
{
	fi_addr_t lowest = FI_ADDR_NOTAVAIL;
	struct braid_contact contact;
	uint32_t slot;

	for (size_t step = 0; (slot = *slot_at(&av->index, key, step)); step++)
		if (braid_av_read(av, slot - 1, &contact) && !is_bootstrap(&contact) &&
		    key_of(&contact) == key)
			lowest = braid_min(lowest, slot - 1);
	return lowest;
}

uint64_t braid_av_find_name(const struct braid_bindings *bound, const struct braid_contact *peer,
			    struct braid_address *address)
{
	struct braid_av *av = braid_owner_of(bound)->av;

	pthread_mutex_lock(&av->mutex);

	fi_addr_t entry = peer->id ? lowest_with(av, peer->id) : FI_ADDR_NOTAVAIL;
	if (peer->job)
		entry = braid_min(entry, lowest_with(av, braid_rank_key(peer->rank, peer->index)));
	if (entry != FI_ADDR_NOTAVAIL)
		*address = av->addresses[entry];
	pthread_mutex_unlock(&av->mutex);
	return entry;
}
