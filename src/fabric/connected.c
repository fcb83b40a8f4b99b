/* FI_EP_MSG: the calls and events of fi_cm(3) on an active endpoint. */
#include "base/log.h"
#include "fabric/address.h"
#include "fabric/endpoint.h"
#include "fabric/unsupported.h"

enum stage {
	UNUSED,
	REQUESTED, /* made for a request, which awaits fi_accept */
	CONNECTING,
	CONNECTED,
	OVER
};

/*
 * The endpoint of the core, and so the worker, that a domain's connections of one auth_key share.
 */
struct trunk {
	struct braid_list link;
	struct braid_secret secret;
	unsigned users;
	struct braid_seat seat;
	struct braid_owner owner;
};

struct connected {
	struct braid_ep ep;
	struct braid_owner owner;
	struct trunk *trunk;
	enum stage stage; /* under the worker's lock, once it is enabled */
	uint32_t address_format;
	struct braid_secret secret;
	struct braid_ip_port own, other;
	struct braid_client *client; /* of a server */
};

static struct connected *connected_of(struct fid *fid)
{
	return container_of(fid, struct connected, ep.fid.fid);
}

static struct braid_eq *eq_of(const struct braid_ep *ep)
{
	return ep->eq ? ep->eq : ep->domain->eq;
}

/* Once it is over, sends give errors, as they do to any peer that has gone. */
static void tell(const struct braid_bindings *bound, const struct braid_cm_event *event)
{
	struct connected *connected = container_of(braid_owner_of(bound), struct connected, owner);
	struct braid_ep *ep = &connected->ep;
	enum stage stage = connected->stage;
	struct braid_cm_event shown = *event;

	connected->stage = event->is_open ? CONNECTED : OVER;
	if (event->is_open && ep->tx.cq)
		braid_side_open(ep, &ep->tx, ep->caps & BRAID_TX_DIRECTIONS);
	if (stage == CONNECTED)
		shown = (struct braid_cm_event){0};
	else if (stage != CONNECTING && !(stage == REQUESTED && event->is_open))
		return;
	else if (!event->is_open && !event->error)
		shown.error = FI_ECONNABORTED;
	if (braid_eq_post_cm_event(eq_of(ep), stage == CONNECTED ? FI_SHUTDOWN : FI_CONNECTED,
				   &ep->fid.fid, NULL, &shown))
		braid_notice("out of memory: an event of a connection is lost");
}

static void destroy_trunk(struct trunk *trunk)
{
	if (trunk->owner.endpoint)
		braid_endpoint_close(trunk->owner.endpoint);
	braid_matcher_close(trunk->owner.bound.matcher);
	braid_worker_release(trunk->seat.held);
	free(trunk);
}

static int open_trunk(struct braid_domain *domain, struct braid_secret secret,
		      struct trunk **opened)
{
	struct trunk *trunk = calloc(1, sizeof(*trunk));

	if (!trunk || braid_domain_open_seat(domain, &trunk->seat)) {
		free(trunk);
		return -FI_ENOMEM;
	}
	braid_owner_init(&trunk->owner, &trunk->seat, 0);
	trunk->secret = secret;
	trunk->owner.bound.matcher = braid_matcher_open(NULL);

	struct braid_sibling only = {trunk->seat.held, &trunk->owner.bound, NULL};
	struct braid_endpoint_config config = {.kind = BRAID_CONNECTIONS, .secret = secret};
	int error =
		trunk->owner.bound.matcher ? braid_endpoints_open(&config, &only, 1) : -FI_ENOMEM;
	if (error) {
		destroy_trunk(trunk);
		return error;
	}
	trunk->owner.endpoint = only.opened;
	braid_list_append(&domain->trunks, &trunk->link);
	*opened = trunk;
	return 0;
}

static int join_trunk(struct connected *connected)
{
	struct braid_domain *domain = connected->ep.domain;

	braid_list_each (struct trunk, trunk, &domain->trunks, link)
		if (braid_secrets_are_equal(trunk->secret, connected->secret))
			connected->trunk = trunk;

	int error = connected->trunk ? 0 : open_trunk(domain, connected->secret, &connected->trunk);
	if (error)
		return error;
	connected->trunk->users++;
	braid_seat_join(&connected->ep.seat, &connected->trunk->seat);
	return 0;
}

static void leave_trunk(struct braid_domain *domain, struct trunk *trunk)
{
	braid_domain_lock(domain, &domain->mutex);

	bool was_last = !--trunk->users;
	if (was_last)
		braid_list_remove(&trunk->link);
	braid_domain_unlock(domain, &domain->mutex);
	if (was_last)
		destroy_trunk(trunk);
}

static int enable(struct braid_ep *ep)
{
	struct connected *connected = connected_of(&ep->fid.fid);
	int error = braid_ep_prepare(ep, ep->owner);

	if (error || !eq_of(ep))
		return error ? error : -FI_ENOEQ;
	if (!connected->trunk && (error = join_trunk(connected)))
		return error;

	struct braid_worker *worker = braid_seat_enter_for_control(&ep->seat);
	ep->only_peer = braid_connection_open(connected->trunk->owner.endpoint, &ep->owner->bound,
					      (uintptr_t)&ep->fid);
	braid_leave_control(worker);
	if (!ep->only_peer)
		return -FI_ENOMEM;
	braid_ep_start_receiving(ep);
	return 0;
}

static enum stage stage_of(struct connected *connected)
{
	struct braid_worker *worker = braid_seat_enter_for_control(&connected->ep.seat);
	enum stage stage = connected->stage;

	braid_leave_control(worker);
	return stage;
}

/* Enables it if need be, and asks `listener` for a connection, or with NULL accepts the client. */
static int begin(struct connected *connected, const struct braid_ip_port *listener,
		 struct iovec data)
{
	struct braid_ep *ep = &connected->ep;

	braid_domain_lock(ep->domain, &ep->domain->mutex);

	int error = stage_of(connected) == (listener ? UNUSED : REQUESTED) ? braid_ep_enable(ep)
									   : -FI_EOPBADSTATE;
	if (!error) {
		struct braid_worker *worker = braid_seat_enter_for_control(&ep->seat);

		if (listener)
			connected->other = *listener;
		error = listener ? braid_connection_request(ep->only_peer, &connected->own,
							    listener, data)
				 : braid_connection_answer(ep->only_peer, connected->client, false,
							   data);
		if (listener && !error)
			connected->stage = CONNECTING;
		braid_leave_control(worker);
		/* The application will now wait on its event queue, which polls nothing. */
		braid_hand_over(worker);
	}
	braid_domain_unlock(ep->domain, &ep->domain->mutex);
	return error;
}

static int connect_to(struct fid_ep *fid, const void *address, const void *bytes, size_t size)
{
	struct connected *connected = connected_of(&fid->fid);
	struct braid_ip_port listener;

	if (braid_address_read_ip_port(connected->address_format, address, SIZE_MAX, &listener) ||
	    !listener.port)
		return -FI_EINVAL;
	return begin(connected, &listener, braid_cm_data(bytes, size));
}

static int accept_client(struct fid_ep *fid, const void *bytes, size_t size)
{
	return begin(connected_of(&fid->fid), NULL, braid_cm_data(bytes, size));
}

static int shut_down(struct fid_ep *fid, uint64_t flags)
{
	struct connected *connected = connected_of(&fid->fid);

	if (flags)
		return -FI_EBADFLAGS;
	if (stage_of(connected) < CONNECTING || braid_domain_is_inherited(connected->ep.domain))
		return -FI_ENOTCONN;
	braid_connection_shut_down(connected->trunk->owner.endpoint, connected->ep.only_peer);
	return 0;
}

static int get_name(struct fid *fid, void *name, size_t *size)
{
	const struct connected *connected = connected_of(fid);

	return braid_address_hand_over_ip_port(connected->address_format, &connected->own, name,
					       size);
}

static int set_name(struct fid *fid, void *name, size_t size)
{
	struct connected *connected = connected_of(fid);

	if (stage_of(connected) != UNUSED)
		return -FI_EOPBADSTATE;
	return braid_address_read_ip_port(connected->address_format, name, size, &connected->own);
}

static int get_peer(struct fid_ep *fid, void *name, size_t *size)
{
	const struct connected *connected = connected_of(&fid->fid);

	return connected->other.port
		       ? braid_address_hand_over_ip_port(connected->address_format,
							 &connected->other, name, size)
		       : -FI_ENOTCONN;
}

static void disconnect(struct connected *connected)
{
	struct braid_ep *ep = &connected->ep;
	struct braid_worker *worker = braid_seat_enter_for_control(&ep->seat);

	/* The listener has handed the request over, so the client would wait until its timeout. */
	if (connected->stage == REQUESTED)
		braid_connection_answer(ep->only_peer, connected->client, true, (struct iovec){0});
	connected->stage = OVER;
	braid_leave_control(worker);
	braid_connection_shut_down(connected->trunk->owner.endpoint, ep->only_peer);
	worker = braid_seat_enter_for_control(&ep->seat);
	braid_connection_close(ep->only_peer);
	braid_leave_control(worker);
	braid_eq_forget(eq_of(ep), &ep->fid.fid);
}

static void close_connected(struct braid_ep *ep)
{
	struct connected *connected = connected_of(&ep->fid.fid);

	if (braid_domain_is_inherited(ep->domain))
		return;
	if (ep->is_enabled)
		disconnect(connected);
	if (connected->trunk)
		leave_trunk(ep->domain, connected->trunk);
	braid_ep_release_matcher(ep);
	free(connected->client);
}

/* Some programs bind an address vector to any endpoint. A connection has no use for it. */
static int bind_object(struct braid_ep *ep, struct fid *object)
{
	return object->fclass == FI_CLASS_AV ? 0 : braid_shared_bind(ep, object);
}

int braid_connected_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
			 void *context)
{
	static const struct braid_ep_type type = {.bind = bind_object,
						  .enable = enable,
						  .close = close_connected,
						  .is_connected = true};
	static struct fi_ops_cm ops = {.size = sizeof(ops),
				       .getname = get_name,
				       .setname = set_name,
				       .getpeer = get_peer,
				       .connect = connect_to,
				       .accept = accept_client,
				       .shutdown = shut_down,
				       BRAID_UNSUPPORTED(fi_ops_cm, listen),
				       BRAID_UNSUPPORTED(fi_ops_cm, reject),
				       BRAID_UNSUPPORTED(fi_ops_cm, join)};
	struct braid_ep *ep;
	int error =
		braid_ep_create_for(domain, info, &type, sizeof(struct connected), context, &ep);

	if (error)
		return error;

	struct connected *connected = connected_of(&ep->fid.fid);
	ep->fid.cm = &ops;
	ep->owner = &connected->owner;
	braid_owner_init(ep->owner, &ep->seat, ep->caps);
	ep->owner->bound.tell = tell;
	connected->address_format = braid_format_of(info);
	connected->secret = braid_secret_of(info, ep->domain->secret);
	connected->own.ip = braid_ip_wildcard(info->addr_format != FI_SOCKADDR_IN6);
	if (info->src_addr)
		error = set_name(&ep->fid.fid, info->src_addr, info->src_addrlen);
	if (!error && info->handle)
		error = braid_passive_hand_over(info->handle, &connected->own, &connected->client,
						&connected->other);
	connected->stage = connected->client ? REQUESTED : UNUSED;
	if (error)
		fi_close(&ep->fid.fid);
	else
		*opened = &ep->fid;
	return error;
}
