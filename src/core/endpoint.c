/* Opens endpoints, and names their peers. closing.c has their end. */
#include "core/connection.h"
#include "core/internal.h"
#include "engine/connection.h"

_Static_assert(BRAID_RECORD_BYTES == BRAID_RECORD_SIZE_MAX, "a record fits");

static int open_engine(const struct braid_endpoint_config *config, struct braid_sibling *siblings,
		       unsigned number)
{
	static const enum braid_hub_kind kinds[] = {[BRAID_RELIABLE] = BRAID_HUB_PEERS,
						    [BRAID_DATAGRAMS] = BRAID_HUB_DATAGRAMS,
						    [BRAID_CONNECTIONS] = BRAID_HUB_CONNECTIONS};
	struct braid_sibling *sibling = &siblings[number];
	struct braid_context *context = sibling->worker->context;
	struct braid_endpoint *endpoint = braid_fork_allocate(sizeof(*endpoint));
	struct braid_hub_config hub = {
		.kind = kinds[config->kind],
		.bootstrap = number ? NULL : config->bootstrap,
		.secret = config->secret,
		.sibling = number,
		.first = number ? braid_hub_self(braid_endpoint_hub(siblings->opened)) : NULL};
	int error = endpoint ? braid_engine_open(&endpoint->engine, &context->shared, &context->mrs,
						 &hub, sibling->bound)
			     : -ENOMEM;

	if (error)
		free(endpoint);
	else
		sibling->opened = endpoint;
	return error;
}

static int introduce(struct braid_sibling *siblings, unsigned count)
{
	struct braid_sibling_record *records = calloc(count, sizeof(*records));

	if (!records)
		return -ENOMEM;
	for (unsigned i = 1; i < count; i++) {
		struct braid_record record =
			*braid_hub_self(braid_endpoint_hub(siblings[i].opened));

		/* Whoever asks has found the first, and so needs no port. */
		record.has_bootstrap = false;
		records[i].size = braid_record_encode(&record, records[i].bytes);
	}
	braid_engine_set_siblings(&siblings->opened->engine, records, count);
	return 0;
}

static void start_polling(const struct braid_sibling *sibling)
{
	struct braid_context *context = sibling->worker->context;
	struct braid_endpoint *endpoint = sibling->opened;

	endpoint->worker = sibling->worker;
	braid_worker_hold(endpoint->worker);
	braid_fork_list(&context->endpoints, &endpoint->context_link);
	pthread_mutex_lock(&context->mutex);

	struct braid_worker *worker = braid_enter_for_control(endpoint->worker);
	braid_worker_add(worker, endpoint);
	braid_leave_control(worker);
	pthread_mutex_unlock(&context->mutex);
}

/* For the whole job, so only its first rank does it. */
static void announce(struct braid_endpoint *endpoint)
{
	static atomic_bool has_announced;
	const struct braid_hub *hub = braid_endpoint_hub(endpoint);
	uint32_t rank = braid_identity().rank;

	if (braid_hub_local(hub)->settings->announces && (!rank || rank == BRAID_NO_RANK) &&
	    !atomic_exchange(&has_announced, true))
		braid_hub_announce(hub, braid_engine_route(&endpoint->engine));
}

/* Nobody polls them until all are open, so that the first can answer for each from the start. */
int braid_endpoints_open(const struct braid_endpoint_config *config, struct braid_sibling *siblings,
			 unsigned count)
{
	unsigned open_count = 0;
	int error = 0;

	if (!count || count > (config->kind == BRAID_RELIABLE ? BRAID_SIBLINGS_MAX : 1))
		return -EINVAL;
	while (open_count < count && !(error = open_engine(config, siblings, open_count)))
		open_count++;
	if (!error && count > 1)
		error = introduce(siblings, count);
	if (!error)
		announce(siblings->opened);
	for (struct braid_sibling *sibling = siblings; sibling < siblings + open_count; sibling++) {
		if (!error) {
			start_polling(sibling);
			continue;
		}
		braid_engine_close(&sibling->opened->engine);
		braid_hub_release(braid_endpoint_hub(sibling->opened));
		free(sibling->opened);
		sibling->opened = NULL;
	}
	return error;
}

static struct braid_record self_of(struct braid_endpoint *endpoint)
{
	struct braid_worker *worker = braid_enter_for_control(endpoint->worker);
	struct braid_record self = *braid_hub_self(braid_endpoint_hub(endpoint));

	braid_leave_control(worker);
	return self;
}

static void to_contact(const struct braid_record *record, struct braid_contact *contact)
{
	*contact = (struct braid_contact){.id = record->id,
					  .job = record->job,
					  .rank = record->rank,
					  .index = record->index,
					  .has_bootstrap = record->has_bootstrap,
					  .bootstrap = record->bootstrap};
}

/* It has no locator. */
static struct braid_record to_record(const struct braid_contact *contact)
{
	return (struct braid_record){.id = contact->id,
				     .job = contact->job,
				     .rank = contact->rank,
				     .index = contact->index,
				     .has_bootstrap = contact->has_bootstrap,
				     .bootstrap = contact->bootstrap};
}

int braid_contact_read(struct braid_contact *contact, const void *address)
{
	struct braid_record record;
	int error = braid_record_decode(&record, address, BRAID_ADDRESS_SIZE);

	if (error)
		return error;
	to_contact(&record, contact);
	memcpy(&contact->address, address, sizeof(contact->address));
	return 0;
}

struct braid_address braid_contact_address(const struct braid_contact *contact)
{
	struct braid_record record = to_record(contact);
	struct braid_address address = contact->address;

	if (!contact->id)
		braid_record_to_address(&record, &address);
	return address;
}

void braid_endpoint_contact(struct braid_endpoint *endpoint, struct braid_contact *contact)
{
	struct braid_record self = self_of(endpoint);

	to_contact(&self, contact);
	braid_record_to_address(&self, &contact->address);
}

size_t braid_endpoint_record(struct braid_endpoint *endpoint, uint8_t bytes[BRAID_RECORD_BYTES])
{
	struct braid_record self = self_of(endpoint);

	return braid_record_encode(&self, bytes);
}

struct braid_link_stats braid_endpoint_totals(struct braid_endpoint *endpoint)
{
	struct braid_worker *worker = braid_enter_for_control(endpoint->worker);
	struct braid_link_stats totals = braid_hub_totals(braid_endpoint_hub(endpoint));

	braid_leave_control(worker);
	return totals;
}

size_t braid_endpoint_size_max(struct braid_endpoint *endpoint)
{
	const struct braid_hub *hub = braid_endpoint_hub(endpoint);

	if (!braid_hub_sends_datagrams(hub))
		return BRAID_LENGTH_MAX;

	struct braid_worker *worker = braid_enter_for_control(endpoint->worker);
	size_t frame_max = braid_datagram_frame_max(braid_hub_local(hub)->rails);
	braid_leave_control(worker);
	return braid_datagram_size_max(frame_max);
}

int braid_peer_name(struct braid_endpoint *endpoint, uint64_t name, const void *address,
		    size_t size, size_t peer_count, struct braid_peer **peer)
{
	struct braid_hub *hub = braid_endpoint_hub(endpoint);
	struct braid_record record;
	int error = braid_record_decode(&record, address, size);

	if (error)
		return error;
	if (record.sibling ||
	    (!record.id && !record.has_bootstrap && !braid_hub_has_in_job(hub, &record)))
		return -EINVAL;
	braid_hub_expect_peers(hub, peer_count);
	*peer = braid_engine_name(&endpoint->engine, name, &record);
	return *peer ? 0 : -ENOMEM;
}

int braid_peer_sibling(struct braid_endpoint *endpoint, uint64_t name, unsigned sibling,
		       struct braid_peer **peer)
{
	if (!sibling || sibling >= BRAID_SIBLINGS_MAX ||
	    braid_hub_sends_datagrams(braid_endpoint_hub(endpoint)))
		return -EINVAL;
	*peer = braid_engine_name_sibling(&endpoint->engine, name, sibling);
	return *peer ? 0 : -ENOMEM;
}

void braid_peer_forget(struct braid_endpoint *endpoint, uint64_t name,
		       const struct braid_contact *contact)
{
	braid_engine_forget_name(&endpoint->engine, name, contact->id);
	if (contact->has_bootstrap)
		braid_hub_forget_bootstrap(braid_endpoint_hub(endpoint), &contact->bootstrap);
}

bool braid_peer_is_known(struct braid_endpoint *endpoint, const struct braid_contact *contact)
{
	struct braid_record record = to_record(contact);

	return braid_hub_channel_of(braid_endpoint_hub(endpoint), &record);
}

struct braid_peer *braid_connection_open(struct braid_endpoint *endpoint,
					 const struct braid_bindings *bound, uint64_t name)
{
	return braid_engine_add_connection(&endpoint->engine, bound, name);
}

int braid_connection_request(struct braid_peer *peer, struct braid_ip_port *from,
			     const struct braid_ip_port *to, struct iovec data)
{
	return braid_peer_request_connection(peer, from, to, data);
}

int braid_connection_answer(struct braid_peer *peer, const struct braid_client *client,
			    bool refuses, struct iovec data)
{
	return braid_peer_answer_connection(peer, client, refuses, data);
}

void braid_connection_close(struct braid_peer *peer)
{
	braid_peer_drop_connection(peer);
}
