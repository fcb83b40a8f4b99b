/* Passive endpoints. One belongs to no domain, and so has a thread of its own while it listens. */
#include <inttypes.h>
#include <unistd.h>

#include "base/log.h"
#include "fabric/address.h"
#include "fabric/endpoint.h"
#include "fabric/unsupported.h"

struct passive {
	struct fid_pep fid;
	struct braid_fabric *fabric;
	struct fi_info *info;
	struct braid_eq *eq;
	struct braid_settings settings;
	pid_t process; /* a child of fork must leave the thread and the socket alone */
	struct braid_ticker *thread;
	pthread_mutex_t mutex; /* guards the listener */
	struct braid_ip_port address;
	struct braid_listener listener;
};

struct connreq {
	struct fid fid;
	struct passive *passive;
	struct braid_connreq inner;
};

static struct passive *passive_of(struct fid *fid)
{
	return container_of(fid, struct passive, fid.fid);
}

static struct braid_connreq *create_connreq(struct braid_listener *listener)
{
	struct connreq *connreq = calloc(1, sizeof(*connreq));

	if (!connreq)
		return NULL;
	connreq->fid.fclass = FI_CLASS_CONNREQ;
	connreq->passive = container_of(listener, struct passive, listener);
	return &connreq->inner;
}

static void destroy_connreq(struct braid_connreq *inner)
{
	free(container_of(inner, struct connreq, inner));
}

static bool offer_connreq(struct braid_listener *listener, struct braid_connreq *inner,
			  const struct braid_client *client, struct iovec data)
{
	struct passive *passive = container_of(listener, struct passive, listener);
	struct fi_info *info = fi_dupinfo(passive->info);

	if (!info)
		return false;
	info->handle = &container_of(inner, struct connreq, inner)->fid;
	if (!braid_address_set_ip_ports(info, &passive->address, &client->address) &&
	    !braid_eq_post_cm_event(passive->eq, FI_CONNREQ, &passive->fid.fid, info,
				    &(struct braid_cm_event){.data = data}))
		return true;
	fi_freeinfo(info);
	return false;
}

int braid_passive_hand_over(struct fid *handle, struct braid_ip_port *own,
			    struct braid_client *client)
{
	struct connreq *connreq = container_of(handle, struct connreq, fid);

	if (handle->fclass == FI_CLASS_PEP) {
		*own = passive_of(handle)->address;
		return 0;
	}
	if (handle->fclass != FI_CLASS_CONNREQ)
		return -FI_EINVAL;
	pthread_mutex_lock(&connreq->passive->mutex);

	const struct braid_client *taken =
		braid_listener_take(&connreq->passive->listener, &connreq->inner);
	*own = connreq->passive->address;
	if (taken)
		*client = *taken;
	pthread_mutex_unlock(&connreq->passive->mutex);
	return taken ? 1 : -FI_EINVAL;
}

static int reject(struct fid_pep *fid, fid_t handle, const void *bytes, size_t size)
{
	struct passive *passive = passive_of(&fid->fid);

	if (!handle || handle->fclass != FI_CLASS_CONNREQ ||
	    container_of(handle, struct connreq, fid)->passive != passive)
		return -FI_EINVAL;
	pthread_mutex_lock(&passive->mutex);
	braid_listener_refuse(&passive->listener, &container_of(handle, struct connreq, fid)->inner,
			      braid_cm_data(bytes, size));
	pthread_mutex_unlock(&passive->mutex);
	return 0;
}

static bool has_socket(const struct passive *passive)
{
	return braid_listener_socket(&passive->listener) >= 0;
}

static int open_socket(struct passive *passive)
{
	return has_socket(passive) ? 0
				   : braid_listener_open(&passive->listener, &passive->address,
							 passive->settings.traffic_class);
}

static void serve(void *argument, struct braid_nap *nap)
{
	struct passive *passive = argument;

	pthread_mutex_lock(&passive->mutex);
	braid_listener_poll(&passive->listener);
	pthread_mutex_unlock(&passive->mutex);
	nap->duration_ns = BRAID_SECOND;
	braid_nap_watch(nap, braid_listener_socket(&passive->listener));
}

static int start_listening(struct fid_pep *fid)
{
	struct passive *passive = passive_of(&fid->fid);
	int error = passive->eq ? open_socket(passive) : -FI_ENOEQ;

	if (!error && !passive->thread &&
	    !(passive->thread = braid_host_start_ticker(serve, NULL, passive)))
		return -FI_ENOMEM;
	return error;
}

static int set_name(struct fid *fid, void *name, size_t size)
{
	struct passive *passive = passive_of(fid);
	int error = has_socket(passive) ? -FI_EOPBADSTATE
					: braid_address_read_ip_port(passive->info->addr_format,
								     name, size, &passive->address);

	return error ? error : open_socket(passive);
}

/* A name must have its port. */
static int get_name(struct fid *fid, void *name, size_t *size)
{
	struct passive *passive = passive_of(fid);
	int error = open_socket(passive);

	return error ? error
		     : braid_address_hand_over_ip_port(passive->info->addr_format,
						       &passive->address, name, size);
}

static int get_option(struct fid *fid BRAID_UNUSED, int level, int name, void *value, size_t *size)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE)
		return -FI_ENOPROTOOPT;
	return braid_hand_over_size(BRAID_CM_DATA_MAX, value, size);
}

static int control(struct fid *fid, int command, void *argument)
{
	struct passive *passive = passive_of(fid);

	if (command != FI_BACKLOG)
		return -FI_ENOSYS;
	if (!argument || *(int *)argument < 1)
		return -FI_EINVAL;
	pthread_mutex_lock(&passive->mutex);
	braid_listener_set_backlog(&passive->listener, *(int *)argument);
	pthread_mutex_unlock(&passive->mutex);
	return 0;
}

static int bind_eq(struct fid *fid, struct fid *object, uint64_t flags)
{
	return flags ? -FI_EBADFLAGS : braid_eq_hold(&passive_of(fid)->eq, object);
}

static int close_passive(struct fid *fid)
{
	struct passive *passive = passive_of(fid);

	if (passive->process == getpid()) {
		if (passive->thread)
			braid_host_stop_ticker(passive->thread);
		if (passive->eq)
			braid_eq_forget(passive->eq, fid);
		braid_listener_close(&passive->listener);
		if (braid_listener_dropped(&passive->listener) && passive->settings.prints_stats)
			braid_notice("stats link=" BRAID_BOOTSTRAP_STATS_NAME
				     " messages=0 dropped=%" PRIu64,
				     braid_listener_dropped(&passive->listener));
		pthread_mutex_destroy(&passive->mutex);
	}
	braid_eq_release(passive->eq);
	atomic_fetch_sub(&passive->fabric->users, 1);
	fi_freeinfo(passive->info);
	free(passive);
	return 0;
}

static int describe(struct passive *passive, const struct fi_info *info)
{
	static const struct braid_listener_upcalls upcalls = {create_connreq, destroy_connreq,
							      offer_connreq};
	struct braid_secret secret = {0};
	int error = braid_read_settings(&passive->settings);

	passive->settings.traffic_class =
		braid_traffic_class_of(info, passive->settings.traffic_class);
	if (info->domain_attr)
		secret = braid_secret_from(info->domain_attr->auth_key,
					   info->domain_attr->auth_key_size);
	passive->address.ip = braid_ip_wildcard(info->addr_format != FI_SOCKADDR_IN6);
	braid_listener_init(&passive->listener, braid_secret_of(info, secret), &upcalls);
	if (!error && info->src_addr)
		error = braid_address_read_ip_port(info->addr_format, info->src_addr,
						   info->src_addrlen, &passive->address);
	if (!error && !(passive->info = fi_dupinfo(info)))
		error = -FI_ENOMEM;
	return error;
}

int braid_passive_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **opened,
		       void *context)
{
	static struct fi_ops generic_ops = BRAID_GENERIC_OPS(close_passive, bind_eq, control);
	static struct fi_ops_ep endpoint_ops = {.size = sizeof(endpoint_ops),
						.getopt = get_option,
						BRAID_UNSUPPORTED(fi_ops_ep, cancel),
						BRAID_UNSUPPORTED(fi_ops_ep, setopt),
						BRAID_UNSUPPORTED(fi_ops_ep, tx_ctx),
						BRAID_UNSUPPORTED(fi_ops_ep, rx_ctx),
						BRAID_UNSUPPORTED(fi_ops_ep, rx_size_left),
						BRAID_UNSUPPORTED(fi_ops_ep, tx_size_left)};
	static struct fi_ops_cm connection_ops = {.size = sizeof(connection_ops),
						  .getname = get_name,
						  .setname = set_name,
						  .listen = start_listening,
						  .reject = reject,
						  BRAID_UNSUPPORTED(fi_ops_cm, getpeer),
						  BRAID_UNSUPPORTED(fi_ops_cm, connect),
						  BRAID_UNSUPPORTED(fi_ops_cm, accept),
						  BRAID_UNSUPPORTED(fi_ops_cm, shutdown),
						  BRAID_UNSUPPORTED(fi_ops_cm, join)};

	if (!info || !info->ep_attr || info->ep_attr->type != FI_EP_MSG)
		return -FI_ENOSYS;
	if (!braid_info_is_served(info))
		return -FI_EINVAL;

	struct passive *passive = calloc(1, sizeof(*passive));
	int error = passive ? describe(passive, info) : -FI_ENOMEM;
	if (error) {
		free(passive);
		return error;
	}
	passive->fid = (struct fid_pep){
		{FI_CLASS_PEP, context, &generic_ops}, &endpoint_ops, &connection_ops};
	passive->fabric = container_of(fabric, struct braid_fabric, fid);
	passive->process = getpid();
	pthread_mutex_init(&passive->mutex, NULL);
	atomic_fetch_add(&passive->fabric->users, 1);
	*opened = &passive->fid;
	return 0;
}
