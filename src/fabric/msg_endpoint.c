/* FI_EP_MSG: the calls and events of fi_cm(3) on an active endpoint. */
#include "ops/connection.h"

#include "base/log.h"
#include "fabric/address.h"
#include "fabric/endpoint.h"
#include "fabric/fork.h"
#include "fabric/progress.h"
#include "fabric/unsupported.h"

enum stage {
	UNUSED,
	REQUESTED, /* made for a request, which awaits fi_accept */
	CONNECTING,
	CONNECTED,
	OVER
};

struct braid_msg_endpoint {
	enum stage stage;
	struct braid_endpoint *switchboard;
	struct braid_client other; /* of a server, only the address */
};

static struct braid_endpoint *endpoint_of(struct fid_ep *fid)
{
	return container_of(fid, struct braid_endpoint, fid);
}

static void enter(struct braid_endpoint *endpoint, enum stage stage)
{
	endpoint->domain->connecting_count +=
		(stage == CONNECTING) - (endpoint->connection->stage == CONNECTING);
	endpoint->connection->stage = stage;
	if (stage == CONNECTED && endpoint->bound.sent)
		endpoint->tx.directions = endpoint->caps & BRAID_TX_DIRECTIONS;
}

static struct braid_eq *eq_of(const struct braid_endpoint *endpoint)
{
	return endpoint->eq ? endpoint->eq : endpoint->domain->eq;
}

/* Once it is over, sends give errors, as they do to any peer that has gone. */
static void tell(const struct braid_bindings *bound, const struct braid_cm_event *event)
{
	struct braid_endpoint *endpoint = container_of(bound, struct braid_endpoint, bound);
	enum stage stage = endpoint->connection->stage;
	struct braid_cm_event shown = *event;

	enter(endpoint, event->is_open ? CONNECTED : OVER);
	if (stage == CONNECTED)
		shown = (struct braid_cm_event){0};
	else if (stage != CONNECTING && !(stage == REQUESTED && event->is_open))
		return;
	else if (!event->is_open && !event->error)
		shown.error = FI_ECONNABORTED;
	if (braid_eq_post_cm_event(eq_of(endpoint), stage == CONNECTED ? FI_SHUTDOWN : FI_CONNECTED,
				   &endpoint->fid.fid, NULL, &shown))
		braid_notice("out of memory: an event of a connection is lost");
}

static int find_switchboard(struct braid_endpoint *endpoint, struct braid_endpoint **found)
{
	struct braid_domain *domain = endpoint->domain;

	braid_list_each (struct braid_endpoint, other, &domain->endpoints, link)
		if (other->users && braid_secrets_are_equal(other->secret, endpoint->secret)) {
			*found = other;
			return 0;
		}

	struct braid_endpoint *switchboard = braid_endpoint_create(domain, NULL);
	if (!switchboard)
		return -FI_ENOMEM;
	switchboard->secret = endpoint->secret;
	switchboard->bound.matcher = &switchboard->matcher;

	int error = braid_endpoint_start_engine(
		switchboard, &(struct braid_hub_config){.kind = BRAID_HUB_CONNECTIONS,
							.secret = endpoint->secret});
	if (error)
		braid_endpoint_destroy(switchboard);
	else
		*found = switchboard;
	return error;
}

int braid_msg_endpoint_enable(struct braid_endpoint *endpoint)
{
	struct braid_msg_endpoint *connection = endpoint->connection;

	if (!eq_of(endpoint))
		return -FI_ENOEQ;
	if (!connection->switchboard) {
		int error = find_switchboard(endpoint, &connection->switchboard);

		if (error)
			return error;
		connection->switchboard->users++;
	}
	endpoint->bound.tell = tell;
	endpoint->only_peer = braid_connection_open(&connection->switchboard->engine,
						    &endpoint->bound, (uintptr_t)&endpoint->fid);
	if (!endpoint->only_peer)
		return -FI_ENOMEM;
	braid_fork_list(&endpoint->domain->engineless, &endpoint->link);
	return 0;
}

static int request_connection(struct braid_endpoint *endpoint, const struct braid_ip_port *listener,
			      struct iovec data)
{
	if (endpoint->connection->stage != UNUSED)
		return -FI_EOPBADSTATE;
	endpoint->connection->other.address = *listener;

	int error = braid_endpoint_enable(endpoint);
	if (!error)
		error = braid_channel_request_connection(&endpoint->only_peer->channel,
							 &endpoint->bootstrap, listener, data);
	if (!error)
		enter(endpoint, CONNECTING);
	return error;
}

static int answer(struct braid_endpoint *endpoint, struct iovec data)
{
	struct braid_msg_endpoint *connection = endpoint->connection;
	int error =
		connection->stage == REQUESTED ? braid_endpoint_enable(endpoint) : -FI_EOPBADSTATE;

	return error ? error
		     : braid_connection_answer(endpoint->only_peer, &connection->other, false,
					       data);
}

/* The application will now wait on its event queue, which polls nothing. */
static void leave_to_progress_thread(struct braid_domain *domain)
{
	braid_host_rouse_ticker(domain->site.attention.progress_thread);
	braid_unlock_control(&domain->lock);
}

static int connect_to(struct fid_ep *fid, const void *address, const void *bytes, size_t size)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);
	struct braid_record record;

	if (!address ||
	    braid_address_read(endpoint->address_format, address, &(size_t){SIZE_MAX}, &record) ||
	    !record.has_bootstrap || !record.bootstrap.port)
		return -FI_EINVAL;
	braid_lock_for_control(&endpoint->domain->lock);

	int error = request_connection(endpoint, &record.bootstrap, braid_cm_data(bytes, size));
	leave_to_progress_thread(endpoint->domain);
	return error;
}

static int accept_connreq(struct fid_ep *fid, const void *bytes, size_t size)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);

	braid_lock_for_control(&endpoint->domain->lock);

	int error = answer(endpoint, braid_cm_data(bytes, size));
	leave_to_progress_thread(endpoint->domain);
	return error;
}

static int shut_down(struct fid_ep *fid, uint64_t flags)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);

	if (flags)
		return -FI_EBADFLAGS;
	braid_lock_for_control(&endpoint->domain->lock);

	bool has_begun = endpoint->connection->stage >= CONNECTING && endpoint->is_enabled;
	if (has_begun)
		braid_domain_disconnect(endpoint->domain, endpoint->only_peer);
	braid_unlock_control(&endpoint->domain->lock);
	return has_begun ? 0 : -FI_ENOTCONN;
}

static int get_name(struct fid *fid, void *name, size_t *size)
{
	struct braid_endpoint *endpoint = container_of(fid, struct braid_endpoint, fid.fid);

	return braid_address_hand_over_ip_port(endpoint->address_format, &endpoint->bootstrap, name,
					       size);
}

static int set_name(struct fid *fid, void *name, size_t size)
{
	struct braid_endpoint *endpoint = container_of(fid, struct braid_endpoint, fid.fid);

	if (endpoint->connection->stage != UNUSED)
		return -FI_EOPBADSTATE;
	return braid_address_read_ip_port(endpoint->address_format, name, size,
					  &endpoint->bootstrap);
}

static int get_peer(struct fid_ep *fid, void *name, size_t *size)
{
	const struct braid_endpoint *endpoint = endpoint_of(fid);
	const struct braid_ip_port *address = &endpoint->connection->other.address;

	return address->port ? braid_address_hand_over_ip_port(endpoint->address_format, address,
							       name, size)
			     : -FI_ENOTCONN;
}

int braid_msg_endpoint_prepare(struct braid_endpoint *endpoint, const struct fi_info *info)
{
	static struct fi_ops_cm ops = {.size = sizeof(ops),
				       .getname = get_name,
				       .setname = set_name,
				       .getpeer = get_peer,
				       .connect = connect_to,
				       .accept = accept_connreq,
				       .shutdown = shut_down,
				       BRAID_UNSUPPORTED(fi_ops_cm, listen),
				       BRAID_UNSUPPORTED(fi_ops_cm, reject),
				       BRAID_UNSUPPORTED(fi_ops_cm, join)};
	struct braid_msg_endpoint *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return -FI_ENOMEM;
	endpoint->connection = connection;
	endpoint->fid.cm = &ops;
	if (!endpoint->has_bootstrap)
		endpoint->bootstrap.ip = braid_ip_wildcard(info->addr_format != FI_SOCKADDR_IN6);

	int kind = info->handle ? braid_passive_hand_over(info->handle, &endpoint->bootstrap,
							  &connection->other)
				: 0;
	connection->stage = kind > 0 ? REQUESTED : UNUSED;
	return kind < 0 ? kind : 0;
}

void braid_msg_endpoint_destroy(struct braid_endpoint *endpoint)
{
	struct braid_msg_endpoint *connection = endpoint->connection;
	struct braid_endpoint *switchboard = connection->switchboard;
	struct braid_domain *domain = endpoint->domain;
	bool was_last = false;

	braid_lock_for_control(&domain->lock);
	if (endpoint->is_enabled) {
		/*
		 * The listener has handed the request over, so the client would wait for an answer
		 * until its timeout.
		 */
		if (connection->stage == REQUESTED)
			braid_connection_answer(endpoint->only_peer, &connection->other, true,
						(struct iovec){0});
		enter(endpoint, OVER);
		braid_domain_disconnect(domain, endpoint->only_peer);
		braid_connection_close(endpoint->only_peer);
		braid_eq_forget(eq_of(endpoint), &endpoint->fid.fid);
	}
	if (switchboard && !domain->is_inherited)
		was_last = !--switchboard->users;
	braid_unlock_control(&domain->lock);
	if (was_last) {
		braid_endpoint_drain(switchboard);
		braid_endpoint_destroy(switchboard);
	}
}
