/*
 * Finds a peer's channel by id, by rank or by bootstrap port. A channel that is made for a rank or
 * a port learns the id later, and is merged if that id already has a channel.
 */
#include "channel/internal.h"

bool braid_hub_has_in_job(const struct braid_hub *hub, const struct braid_record *record)
{
	/* A rank names only the first of the siblings. */
	return record->job && record->job == hub->local.self.job && !record->sibling;
}

struct braid_channel *braid_hub_next_channel(const struct braid_hub *hub,
					     const struct braid_channel *channel)
{
	struct braid_list *next = (channel ? &channel->link : &hub->channels)->next;

	return next == &hub->channels ? NULL : braid_list_entry(next, struct braid_channel, link);
}

struct braid_channel *braid_hub_find(const struct braid_hub *hub, uint64_t id)
{
	return braid_map_get(&hub->by_id, id);
}

static struct braid_channel *look_up(const struct braid_map *map, uint64_t key)
{
	struct braid_channel *channel = braid_map_get(map, key);

	return channel ? braid_channel_survivor(channel) : NULL;
}

/* A sibling's record has the port of the first. */
static bool owns_port(const struct braid_record *record)
{
	return record->has_bootstrap && !record->sibling;
}

/* Ports are reused, so a port leads to its latest owner, unless a query to it is still open. */
static int list_bootstrap(struct braid_channel *channel)
{
	struct braid_map *by_bootstrap = &channel->hub->by_bootstrap;

	if (!owns_port(channel->record))
		return 0;

	uint64_t key = braid_port_key(&channel->record->bootstrap);
	const struct braid_channel *other = braid_map_get(by_bootstrap, key);
	if (other && !other->record->id && !braid_channel_has_ended(other))
		return 0;
	braid_map_remove(by_bootstrap, key);
	return braid_map_put(by_bootstrap, key, channel);
}

void braid_hub_forget_bootstrap(struct braid_hub *hub, const struct braid_ip_port *bootstrap)
{
	const struct braid_channel *channel =
		look_up(&hub->by_bootstrap, braid_port_key(bootstrap));

	if (channel && channel->record->id)
		braid_map_remove(&hub->by_bootstrap, braid_port_key(bootstrap));
}

static void unlist_from(struct braid_map *map, uint64_t key, const struct braid_channel *channel)
{
	if (braid_map_get(map, key) == channel)
		braid_map_remove(map, key);
}

void braid_channel_unlist(struct braid_channel *channel)
{
	struct braid_hub *hub = channel->hub;

	unlist_from(&hub->by_id, braid_channel_key(channel), channel);
	unlist_from(&hub->by_rank, braid_rank_key(channel->record->rank, channel->record->index),
		    channel);
	unlist_from(&hub->by_bootstrap, braid_port_key(&channel->record->bootstrap), channel);
	unlist_from(&hub->by_bootstrap, channel->queried_key, channel);
}

static void meet(struct braid_channel *channel)
{
	if (braid_departed_has(&channel->hub->departed, channel->record->id))
		braid_channel_fail(channel, "has closed its endpoint, died or been given up");
	channel->hub->upcalls.met(channel);
}

int braid_channel_learn(struct braid_channel *channel, const struct braid_record *record)
{
	struct braid_record *known = channel->record;

	if (!record->id ||
	    (known->id && !record->is_whole &&
	     (known->is_whole || known->locator_count || !record->locator_count)) ||
	    (known->is_whole && (int8_t)(record->revision - known->revision) <= 0))
		return 0;

	struct braid_record *copy = braid_record_copy(record);
	bool is_new = !known->id && !channel->is_connection;
	if (!copy || (is_new && braid_map_put(&channel->hub->by_id, record->id, channel))) {
		free(copy);
		return -ENOMEM;
	}
	channel->record = copy;
	channel->retry_at_ns = 0;
	/* Its address may have had our node's tag by chance. */
	channel->has_left_node &= braid_record_shares_node(record, &channel->hub->local.self);
	/* If this fails, the port is just queried again when it is next named. */
	if (!channel->is_connection)
		(void)list_bootstrap(channel);
	if (record->is_whole)
		braid_lookup_stop_fetching(channel);
	if (channel->remote)
		braid_paths_take_record(braid_remote_paths(channel->remote), copy);
	if (is_new)
		meet(channel);
	free(known);
	return 0;
}

struct braid_channel *braid_channel_create(struct braid_hub *hub, const struct braid_record *record)
{
	struct braid_channel *channel = hub->upcalls.create(hub);

	if (!channel)
		return NULL;
	*channel = (struct braid_channel){.hub = hub, .record = braid_record_copy(record)};
	braid_list_init(&channel->link);
	braid_list_init(&channel->timed_link);
	braid_list_init(&channel->ending_link);
	if (!channel->record) {
		braid_channel_destroy(channel);
		return NULL;
	}
	braid_channel_schedule_visit(channel);
	return channel;
}

static struct braid_channel *create(struct braid_hub *hub, const struct braid_record *record,
				    bool takes_rank)
{
	struct braid_channel *channel = braid_channel_create(hub, record);

	if (!channel)
		return NULL;
	if ((record->id && braid_map_put(&hub->by_id, record->id, channel)) ||
	    (takes_rank &&
	     braid_map_put(&hub->by_rank, braid_rank_key(record->rank, record->index), channel)) ||
	    (list_bootstrap(channel) && !record->id)) {
		braid_channel_unlist(channel);
		braid_channel_destroy(channel);
		return NULL;
	}
	if (record->id)
		meet(channel);
	else if (record->has_bootstrap)
		channel->queried_key = braid_port_key(&record->bootstrap);
	return channel;
}

static struct braid_channel *channel_to_bootstrap(struct braid_hub *hub,
						  const struct braid_record *record)
{
	struct braid_channel *channel =
		look_up(&hub->by_bootstrap, braid_port_key(&record->bootstrap));

	if (channel && (!braid_channel_has_ended(channel) || hub->upcalls.has_unread(channel)))
		return channel;
	channel = create(hub, record, false);
	/* Querying now lets a receive that names the port match before we have sent anything. */
	if (channel)
		braid_lookup_ask(channel, true);
	return channel;
}

/* The channel that was made for this record's bootstrap port, if it still awaits the record. */
static struct braid_channel *asking_for(const struct braid_hub *hub,
					const struct braid_record *record)
{
	struct braid_channel *channel =
		owns_port(record) ? look_up(&hub->by_bootstrap, braid_port_key(&record->bootstrap))
				  : NULL;

	return channel && !channel->record->id && !braid_channel_has_ended(channel) ? channel
										    : NULL;
}

static bool names_self(const struct braid_hub *hub, const struct braid_record *record)
{
	const struct braid_record *self = &hub->local.self;

	if (record->id)
		return record->id == self->id;
	if (record->has_bootstrap)
		return owns_port(self) &&
		       braid_port_key(&record->bootstrap) == braid_port_key(&self->bootstrap);
	return braid_hub_has_in_job(hub, record) && !self->sibling &&
	       braid_rank_key(record->rank, record->index) ==
		       braid_rank_key(self->rank, self->index);
}

struct braid_channel *braid_channel_to(struct braid_hub *hub, const struct braid_record *record)
{
	if (names_self(hub, record))
		record = &hub->local.self;
	if (!record->id && record->has_bootstrap)
		return channel_to_bootstrap(hub, record);

	struct braid_channel *channel = braid_map_get(&hub->by_id, record->id);
	bool takes_rank = braid_hub_has_in_job(hub, record);
	if (!channel && takes_rank) {
		channel = look_up(&hub->by_rank, braid_rank_key(record->rank, record->index));
		/* A restarted process is a new peer, whatever its rank. */
		if (channel && record->id && channel->record->id) {
			channel = NULL;
			takes_rank = false;
		}
	}
	if (!channel)
		channel = asking_for(hub, record);
	if (!channel)
		return create(hub, record, takes_rank);
	return braid_channel_learn(channel, record) ? NULL : channel;
}

int braid_channel_introduced(struct braid_hub *hub, uint64_t key, const struct braid_record *record,
			     struct braid_channel **channel)
{
	if (hub->kind != BRAID_HUB_CONNECTIONS && record->id == key)
		return (*channel = braid_channel_to(hub, record)) ? 0 : -ENOMEM;
	*channel = braid_map_get(&hub->by_id, key);
	if (!*channel)
		return braid_aside_accept(hub, key, record, channel);
	if (!(*channel)->is_connection ||
	    ((*channel)->record->id && (*channel)->record->id != record->id))
		return -EINVAL;
	return braid_channel_learn(*channel, record);
}

struct braid_channel *braid_hub_channel_of(const struct braid_hub *hub,
					   const struct braid_record *record)
{
	struct braid_channel *channel = braid_map_get(&hub->by_id, record->id);

	return channel || !braid_hub_has_in_job(hub, record)
		       ? channel
		       : look_up(&hub->by_rank, braid_rank_key(record->rank, record->index));
}

static void merge(struct braid_channel *channel, struct braid_channel *survivor)
{
	if (survivor->state == BRAID_CHANNEL_FAILED) {
		braid_channel_fail(channel, "is gone: %s", braid_channel_close_reason(survivor));
		return;
	}
	channel->merged_into = survivor;
	survivor->alias_count++;
	braid_channel_enter(channel, BRAID_CHANNEL_MERGED);
	channel->hub->upcalls.merged(channel);
	/*
	 * The survivor has ended. Finishing it again fails the sends that it has just been given.
	 */
	if (braid_channel_has_ended(survivor))
		braid_list_enlist(&survivor->hub->ending, &survivor->ending_link);
}

void braid_channel_take_record(struct braid_channel *channel, const void *bytes, size_t size)
{
	const struct braid_record *known = channel->record;
	struct braid_record record;
	int error = braid_record_decode(&record, bytes, size);

	if (error == -ENOPROTOOPT)
		braid_channel_fail(channel, BRAID_OTHER_VERSION_TEXT, *(const uint8_t *)bytes,
				   BRAID_WIRE_VERSION);
	if (error || !record.id || (known->id && record.id != known->id) ||
	    braid_channel_has_ended(channel))
		return;

	struct braid_channel *survivor =
		channel->is_aside ? NULL : braid_map_get(&channel->hub->by_id, record.id);
	/* A survivor that is known only through a sibling has no locator yet. */
	braid_channel_learn(survivor ? survivor : channel, &record);
	if (survivor && survivor != channel)
		merge(channel, survivor);
}
