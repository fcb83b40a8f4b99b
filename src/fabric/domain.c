/* The domain, which is a context of the core. */
#include "fabric/address.h"
#include "fabric/endpoint.h"
#include "fabric/nic.h"
#include "fabric/unsupported.h"

/* Another thread may have held it at the fork. */
void braid_domain_lock(const struct braid_domain *domain, pthread_mutex_t *mutex)
{
	if (!braid_domain_is_inherited(domain))
		pthread_mutex_lock(mutex);
}

void braid_domain_unlock(const struct braid_domain *domain, pthread_mutex_t *mutex)
{
	if (!braid_domain_is_inherited(domain))
		pthread_mutex_unlock(mutex);
}

int braid_domain_open_seat(struct braid_domain *domain, struct braid_seat *seat)
{
	if (domain->only_worker)
		braid_worker_hold(domain->only_worker);
	seat->held = domain->only_worker ? domain->only_worker
					 : braid_worker_open(domain->context, true);
	seat->worker = seat->held;
	seat->context = domain->context;
	return seat->held ? 0 : -FI_ENOMEM;
}

void braid_domain_unite(struct braid_domain *domain, const struct braid_seat *seat)
{
	if (domain->only_worker)
		return;
	domain->only_worker = seat->held;
	braid_worker_hold(domain->only_worker);
	braid_worker_merge_all(domain->only_worker);
}

int braid_domain_hold(struct braid_domain *domain, struct braid_seat *seat)
{
	braid_domain_lock(domain, &domain->mutex);

	int error = seat ? braid_domain_open_seat(domain, seat) : 0;
	domain->users += !error;
	braid_domain_unlock(domain, &domain->mutex);
	return error;
}

int braid_domain_release(struct braid_domain *domain, const unsigned *users,
			 struct braid_seat *seat)
{
	braid_domain_lock(domain, &domain->mutex);

	bool is_busy = users && *users;
	if (!is_busy && seat)
		braid_worker_release(seat->held);
	domain->users -= !is_busy;
	braid_domain_unlock(domain, &domain->mutex);
	return is_busy ? -FI_EBUSY : 0;
}

static int close_domain(struct fid *fid)
{
	struct braid_domain *domain = container_of(fid, struct braid_domain, fid.fid);

	if (domain->users)
		return -FI_EBUSY;
	braid_poll_disown_sets(domain);
	atomic_fetch_sub(&domain->fabric->users, 1);
	if (domain->only_worker)
		braid_worker_release(domain->only_worker);
	braid_context_close(domain->context);
	braid_eq_release(domain->eq);
	pthread_mutex_destroy(&domain->mutex);
	free(domain);
	return 0;
}

static int bind_eq(struct fid *fid, struct fid *object, uint64_t flags)
{
	struct braid_domain *domain = container_of(fid, struct braid_domain, fid.fid);

	if (flags & ~FI_REG_MR)
		return -FI_EBADFLAGS;
	braid_domain_lock(domain, &domain->mutex);

	int error = braid_eq_hold(&domain->eq, object);
	if (!error)
		domain->reports_registrations = flags;
	braid_domain_unlock(domain, &domain->mutex);
	return error;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
			 void *context)
{
	if (!info)
		return -FI_EINVAL;
	return (braid_type_of(info) == FI_EP_MSG ? braid_connected_open : braid_unconnected_open)(
		domain, info, opened, context);
}

static int mr_mode_of(const struct fi_info *info)
{
	int mode = info->domain_attr ? info->domain_attr->mr_mode : 0;

	return mode == FI_MR_BASIC ? BRAID_MR_MODES : mode & BRAID_MR_MODES;
}

static struct fi_ops generic_ops = BRAID_GENERIC_OPS(close_domain, bind_eq, BRAID_NO_CONTROL);

static struct fi_ops_domain domain_ops = {
	.size = offsetof(struct fi_ops_domain, endpoint2),
	.av_open = braid_av_open,
	.cq_open = braid_cq_open,
	.endpoint = open_endpoint,
	.scalable_ep = braid_scalable_open,
	.cntr_open = braid_cntr_open,
	.poll_open = braid_poll_open,
	.stx_ctx = braid_shared_tx_open,
	.srx_ctx = braid_shared_rx_open,
	.query_atomic = braid_query_atomic,
	BRAID_UNSUPPORTED(fi_ops_domain, query_collective),
};

static int open_context(struct braid_domain *domain, const struct fi_info *info)
{
	struct braid_settings settings;
	char device[BRAID_NAME_SIZE];
	int error = braid_read_settings(&settings);

	if (error)
		return error;
	domain->traffic_class = settings.traffic_class =
		braid_traffic_class_of(info, settings.traffic_class);

	bool has_device = braid_read_domain_name(info, &settings, device);
	error = braid_context_open(&settings, has_device ? device : NULL, &domain->context);
	if (error || !info->domain_attr || info->domain_attr->threading != FI_THREAD_DOMAIN)
		return error;
	domain->only_worker = braid_worker_open(domain->context, false);
	if (!domain->only_worker)
		braid_context_close(domain->context);
	return domain->only_worker ? 0 : -FI_ENOMEM;
}

int braid_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
		      void *context)
{
	if (!info || !braid_info_is_served(info))
		return -FI_EINVAL;

	struct braid_domain *domain = calloc(1, sizeof(*domain));
	int error = domain ? open_context(domain, info) : -FI_ENOMEM;
	if (error) {
		free(domain);
		return error;
	}
	domain->fid = (struct fid_domain){
		{FI_CLASS_DOMAIN, context, &generic_ops}, &domain_ops, &braid_mr_ops};
	domain->fabric = container_of(fabric, struct braid_fabric, fid);
	domain->address_format = braid_format_of(info);
	domain->mr_mode = mr_mode_of(info);
	domain->takes_gpu_memory = info->caps & FI_HMEM;
	domain->mrs_keep_their_pages =
		domain->mr_mode & FI_MR_ALLOCATED && !braid_host_has_unsafe_mr_cache();
	if (info->domain_attr)
		domain->secret = braid_secret_from(info->domain_attr->auth_key,
						   info->domain_attr->auth_key_size);
	pthread_mutex_init(&domain->mutex, NULL);
	braid_list_init(&domain->trunks);
	braid_list_init(&domain->poll_sets);
	atomic_fetch_add(&domain->fabric->users, 1);
	*opened = &domain->fid;
	return 0;
}
