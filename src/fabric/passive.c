/* Passive endpoints. One belongs to no domain, and is a server of the core. */
#include "fabric/address.h"
#include "fabric/endpoint.h"
#include "fabric/unsupported.h"

struct passive {
	struct fid_pep fid;
	struct braid_fabric *fabric;
	struct fi_info *info;
	struct braid_eq *eq;
	struct braid_ip_port address;
	bool has_port;
	struct braid_server *server;
};

struct connreq {
	struct fid fid;
	struct passive *passive;
};

static struct passive *passive_of(struct fid *fid)
{
	return container_of(fid, struct passive, fid.fid);
}

static bool offer(void *owner, void *handle, const struct braid_ip_port *client, struct iovec data)
{
	struct passive *passive = owner;
	struct fi_info *info = fi_dupinfo(passive->info);
	struct connreq *connreq = handle;

	if (!info)
		return false;
	*connreq = (struct connreq){.fid.fclass = FI_CLASS_CONNREQ, .passive = passive};
	info->handle = &connreq->fid;
	if (!braid_address_set_ip_ports(info, &passive->address, client) &&
	    !braid_eq_post_cm_event(passive->eq, FI_CONNREQ, &passive->fid.fid, info,
				    &(struct braid_cm_event){.data = data}))
		return true;
	fi_freeinfo(info);
	return false;
}

int braid_passive_hand_over(struct fid *handle, struct braid_ip_port *own,
			    struct braid_client **client, struct braid_ip_port *other)
{
	struct connreq *connreq = container_of(handle, struct connreq, fid);

	if (handle->fclass == FI_CLASS_PEP) {
		*own = passive_of(handle)->address;
		return 0;
	}
	if (handle->fclass != FI_CLASS_CONNREQ)
		return -FI_EINVAL;
	*own = connreq->passive->address;
	return braid_server_take(connreq->passive->server, connreq, client, other);
}

static int reject(struct fid_pep *fid, fid_t handle, const void *bytes, size_t size)
{
	struct passive *passive = passive_of(&fid->fid);

	if (!handle || handle->fclass != FI_CLASS_CONNREQ ||
	    container_of(handle, struct connreq, fid)->passive != passive)
		return -FI_EINVAL;
	braid_server_refuse(passive->server, handle, braid_cm_data(bytes, size));
	return 0;
}

static int take_port(struct passive *passive)
{
	int error = passive->has_port ? 0 : braid_server_bind(passive->server, &passive->address);

	passive->has_port = !error;
	return error;
}

static int start_listening(struct fid_pep *fid)
{
	struct passive *passive = passive_of(&fid->fid);
	int error = passive->eq ? take_port(passive) : -FI_ENOEQ;

	return error ? error : braid_server_listen(passive->server);
}

static int set_name(struct fid *fid, void *name, size_t size)
{
	struct passive *passive = passive_of(fid);
	int error = passive->has_port ? -FI_EOPBADSTATE
				      : braid_address_read_ip_port(passive->info->addr_format, name,
								   size, &passive->address);

	return error ? error : take_port(passive);
}

/* A name must have its port. */
static int get_name(struct fid *fid, void *name, size_t *size)
{
	struct passive *passive = passive_of(fid);
	int error = take_port(passive);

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
	braid_server_set_backlog(passive->server, *(int *)argument);
	return 0;
}

static int bind_eq(struct fid *fid, struct fid *object, uint64_t flags)
{
	return flags ? -FI_EBADFLAGS : braid_eq_hold(&passive_of(fid)->eq, object);
}

static int close_passive(struct fid *fid)
{
	struct passive *passive = passive_of(fid);

	if (braid_server_close(passive->server) && passive->eq)
		braid_eq_forget(passive->eq, fid);
	braid_eq_release(passive->eq);
	atomic_fetch_sub(&passive->fabric->users, 1);
	fi_freeinfo(passive->info);
	free(passive);
	return 0;
}

static int open_server(struct passive *passive, const struct fi_info *info)
{
	struct braid_settings settings;
	struct braid_server_config config = {.settings = &settings,
					     .handle_size = sizeof(struct connreq),
					     .offer = offer,
					     .owner = passive};
	int error = braid_read_settings(&settings);

	settings.traffic_class = braid_traffic_class_of(info, settings.traffic_class);
	if (info->domain_attr)
		config.secret = braid_secret_from(info->domain_attr->auth_key,
						  info->domain_attr->auth_key_size);
	config.secret = braid_secret_of(info, config.secret);
	passive->address.ip = braid_ip_wildcard(info->addr_format != FI_SOCKADDR_IN6);
	if (!error && info->src_addr)
		error = braid_address_read_ip_port(info->addr_format, info->src_addr,
						   info->src_addrlen, &passive->address);
	if (error)
		return error;
	passive->info = fi_dupinfo(info);
	passive->server = passive->info ? braid_server_open(&config) : NULL;
	if (!passive->server)
		fi_freeinfo(passive->info);
	return passive->server ? 0 : -FI_ENOMEM;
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
	int error = passive ? open_server(passive, info) : -FI_ENOMEM;
	if (error) {
		free(passive);
		return error;
	}
	passive->fid = (struct fid_pep){
		{FI_CLASS_PEP, context, &generic_ops}, &endpoint_ops, &connection_ops};
	passive->fabric = container_of(fabric, struct braid_fabric, fid);
	atomic_fetch_add(&passive->fabric->users, 1);
	*opened = &passive->fid;
	return 0;
}
