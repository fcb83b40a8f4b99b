/*
 * Gets a peer's record: from PMIx, from its bootstrap port, or by asking its listener to connect.
 */
#include "bootstrap/connector.h"
#include "channel/internal.h"
#include "pmix/client.h"

bool braid_lookup_can_fetch(const struct braid_channel *channel)
{
	return !channel->record->is_whole && braid_hub_has_in_job(channel->hub, channel->record) &&
	       braid_pmix_has_joined();
}

void braid_lookup_fetch(struct braid_channel *channel, bool refresh)
{
	const struct braid_record *record = channel->record;

	if (!channel->fetch && braid_lookup_can_fetch(channel))
		channel->fetch = braid_pmix_start_fetch(record->rank, record->index, refresh);
	braid_channel_ask_for_ticks(channel);
}

void braid_lookup_stop_fetching(struct braid_channel *channel)
{
	if (channel->fetch)
		braid_pmix_end_fetch(channel->fetch);
	channel->fetch = NULL;
}

static void poll_fetch(struct braid_channel *channel)
{
	uint8_t bytes[BRAID_RECORD_SIZE_MAX];
	ssize_t size = braid_pmix_fetch_result(channel->fetch, bytes, sizeof(bytes));

	if (size == -EAGAIN)
		return;
	braid_lookup_stop_fetching(channel);
	if (size > 0)
		braid_channel_take_record(channel, bytes, size);
}

/* An answer that is not genuine is taken only as the refusal of a query that is still open. */
static bool take_port_answer(void *hub, uint64_t key, const struct braid_bootstrap_arrival *answer)
{
	struct braid_channel *channel =
		braid_map_get(&((struct braid_hub *)hub)->by_bootstrap, key);
	struct iovec record = answer->message.record;
	char reason[BRAID_TEXT_SIZE] = "";

	if (!channel || !channel->query_nonce || channel->query_nonce != answer->message.nonce)
		return false;
	if (answer->verdict == BRAID_GENUINE) {
		braid_channel_take_record(channel, record.iov_base, record.iov_len);
		return true;
	}
	if (channel->record->id)
		return false;
	braid_bootstrap_explain(answer, reason, sizeof(reason));
	braid_channel_fail(channel, "%s", reason);
	return true;
}

static void meet_other_version(void *hub, unsigned version)
{
	braid_hub_explain_version(hub, version);
}

const struct braid_port_upcalls braid_lookup_port_upcalls = {take_port_answer, meet_other_version};

struct braid_channel *braid_channel_for_connection(struct braid_hub *hub)
{
	struct braid_channel *channel = braid_channel_create(hub, &(struct braid_record){0});

	if (channel)
		channel->is_connection = true;
	return channel;
}

int braid_channel_list_by_token(struct braid_channel *channel, uint64_t token)
{
	struct braid_map *by_id = &channel->hub->by_id;

	if (!token || braid_map_get(by_id, token))
		return -EALREADY;
	if (braid_map_put(by_id, token, channel))
		return -ENOMEM;
	channel->token = token;
	return 0;
}

static void close_connector(struct braid_channel *channel)
{
	braid_connector_close(channel->connector);
	channel->connector = NULL;
}

int braid_channel_request_connection(struct braid_channel *channel, struct braid_ip_port *from,
				     const struct braid_ip_port *to, struct iovec data)
{
	const struct braid_hub *hub = channel->hub;
	int error =
		braid_connector_open(&hub->local, hub->secret, from, to, data, &channel->connector);

	if (error || (error = braid_channel_list_by_token(
			      channel, ~braid_connector_token(channel->connector)))) {
		close_connector(channel);
		return error;
	}
	channel->is_client = channel->record->has_bootstrap = true;
	channel->record->bootstrap = *to;
	braid_channel_connect(channel);
	return 0;
}

int braid_channel_accept(struct braid_channel *channel, const struct braid_client *client)
{
	int error = braid_channel_learn(channel, &client->record);

	if (!error)
		error = braid_channel_list_by_token(channel, client->token);
	if (!error)
		braid_channel_connect(channel);
	return error;
}

static void tick_connector(struct braid_channel *channel)
{
	struct braid_hub *hub = channel->hub;
	struct braid_connector_failure failure;

	if (channel->record->id || braid_channel_has_ended(channel)) {
		close_connector(channel);
		return;
	}
	/* Thousands may be connecting, so each reads its socket only before it asks again. */
	if (hub->local.now_ns < channel->retry_at_ns ||
	    !braid_connector_poll(channel->connector, &hub->dropped_answers, &failure))
		return;
	braid_channel_fail(channel, "%s", failure.reason);
	hub->upcalls.refused(channel, failure.error,
			     (struct iovec){failure.data, failure.data_size});
}

void braid_lookup_ask(struct braid_channel *channel, bool is_first_try)
{
	if (channel->is_connection && !channel->is_aside)
		braid_connector_send(channel->connector);
	else if (channel->record->sibling)
		channel->hub->upcalls.ask_for_sibling(channel);
	else if (channel->record->has_bootstrap)
		braid_port_query(&channel->hub->port, &channel->record->bootstrap,
				 &channel->query_nonce);
	else
		braid_lookup_fetch(channel, !is_first_try);
}

void braid_lookup_tick(struct braid_channel *channel)
{
	if (channel->fetch)
		poll_fetch(channel);
	if (channel->is_connection && channel->connector)
		tick_connector(channel);
}

void braid_lookup_end(struct braid_channel *channel)
{
	braid_lookup_stop_fetching(channel);
	if (channel->is_connection)
		close_connector(channel);
}
