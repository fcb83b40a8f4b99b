/* The domain: the settings and rails that its endpoints share, and their lock. */
#include "base/host.h"
#include "base/log.h"
#include "fabric/address.h"
#include "fabric/endpoint.h"
#include "fabric/fork.h"
#include "fabric/nic.h"
#include "fabric/progress.h"
#include "fabric/unsupported.h"

/* A runtime reports only that it found no provider, so the reason must be printed here. */
int braid_read_settings(struct braid_settings *settings)
{
	static pthread_once_t first_reading = PTHREAD_ONCE_INIT;
	static _Atomic uint64_t last_complaint;
	char complaint[BRAID_TEXT_SIZE];
	int error = braid_settings_read(settings, complaint, sizeof(complaint));
	uint64_t digest = error ? braid_hash(BRAID_HASH_START, complaint, strlen(complaint)) : 0;

	pthread_once(&first_reading, braid_settings_warn_of_misspellings);
	if (atomic_exchange(&last_complaint, digest) != digest && error)
		braid_notice("%s", complaint);
	return error;
}

void braid_domain_hold(struct braid_domain *domain)
{
	braid_lock_for_control(&domain->lock);
	domain->users++;
	braid_unlock_control(&domain->lock);
}

int braid_domain_release(struct braid_domain *domain, const unsigned *users)
{
	braid_lock_for_control(&domain->lock);

	bool is_busy = users && *users;
	domain->users -= !is_busy;
	braid_unlock_control(&domain->lock);
	return is_busy ? -FI_EBUSY : 0;
}

static void destroy(struct braid_domain *domain)
{
	braid_fork_unlist(&domain->link);
	braid_cache_close(&domain->site.cache);
	braid_rails_close(&domain->site.rails);
	braid_eq_release(domain->eq);
	braid_map_destroy(&domain->mrs);
	braid_lock_destroy(&domain->lock);
	free(domain);
}

static int close_domain(struct fid *fid)
{
	struct braid_domain *domain = container_of(fid, struct braid_domain, fid.fid);

	if (domain->users)
		return -FI_EBUSY;
	atomic_fetch_sub(&domain->fabric->users, 1);
	if (domain->is_inherited)
		return 0;
	braid_host_stop_ticker(domain->site.attention.progress_thread);
	destroy(domain);
	return 0;
}

static int bind_eq(struct fid *fid, struct fid *object, uint64_t flags)
{
	struct braid_domain *domain = container_of(fid, struct braid_domain, fid.fid);

	if (flags & ~FI_REG_MR)
		return -FI_EBADFLAGS;
	braid_lock_for_control(&domain->lock);

	int error = braid_eq_hold(&domain->eq, object);
	if (!error)
		domain->reports_registrations = flags;
	braid_unlock_control(&domain->lock);
	return error;
}

static void describe(void *argument, char *text, size_t capacity)
{
	struct braid_domain *domain = argument;

	braid_lock_for_control(&domain->lock);

	/* The progress thread naps only while it does the application's polling. */
	const char *activity = domain->armed_count ? "sleeps until a completion"
			       : domain->nap_ns	   ? "is not calling braid"
						   : "is polling";
	braid_list_each (struct braid_endpoint, endpoint, &domain->endpoints, link) {
		const struct braid_record *self = braid_hub_self(&endpoint->engine.hub);

		if (self->job)
			braid_append(text, capacity, "endpoint %u of rank %u", self->index,
				     self->rank);
		else
			braid_append(text, capacity, "an endpoint");
		braid_append(text, capacity, " on %s, whose application %s\n", self->host,
			     activity);
		braid_engine_describe(&endpoint->engine, text, capacity);
	}
	braid_unlock_control(&domain->lock);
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
	.endpoint = braid_endpoint_open,
	BRAID_UNSUPPORTED(fi_ops_domain, scalable_ep),
	.cntr_open = braid_cntr_open,
	.poll_open = braid_poll_open,
	.stx_ctx = braid_shared_tx_open,
	.srx_ctx = braid_shared_rx_open,
	.query_atomic = braid_query_atomic,
	BRAID_UNSUPPORTED(fi_ops_domain, query_collective),
};

int braid_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
		      void *context)
{
	if (!info || !braid_info_is_served(info))
		return -FI_EINVAL;

	struct braid_domain *domain = braid_fork_allocate(sizeof(*domain));
	int error = domain ? braid_read_settings(&domain->site.settings) : -FI_ENOMEM;
	if (!error) {
		braid_list_init(&domain->endpoints);
		braid_list_init(&domain->engineless);
		error = braid_fork_list_domain(domain);
	}
	if (error) {
		free(domain);
		return error;
	}
	domain->fid = (struct fid_domain){
		{FI_CLASS_DOMAIN, context, &generic_ops}, &domain_ops, &braid_mr_ops};
	domain->fabric = container_of(fabric, struct braid_fabric, fid);
	domain->address_format = braid_format_of(info);
	domain->mr_mode = mr_mode_of(info);
	domain->mrs_keep_their_pages =
		domain->mr_mode & FI_MR_ALLOCATED && !braid_host_has_unsafe_mr_cache();
	if (info->domain_attr)
		domain->secret = braid_secret_from(info->domain_attr->auth_key,
						   info->domain_attr->auth_key_size);
	braid_lock_init(&domain->lock,
			!info->domain_attr || info->domain_attr->threading != FI_THREAD_DOMAIN);

	/* What RDMA puts in a buffer would pass for uninitialised. */
	if (braid_host_is_under_checker())
		domain->site.settings.links &= ~BRAID_LINK_RC;
	domain->site.settings.traffic_class =
		braid_traffic_class_of(info, domain->site.settings.traffic_class);

	char device[BRAID_NAME_SIZE];
	bool has_device = braid_read_domain_name(info, &domain->site.settings, device);
	braid_rails_open(&domain->site.rails, &domain->site.settings, has_device ? device : NULL);
	if (!has_device)
		braid_rails_warn_of_unmatched(&domain->site.rails);
	braid_cache_open(&domain->site.cache, domain->site.settings.cache_bytes,
			 &domain->site.rails);
	domain->site.attention.progress_thread =
		braid_host_start_ticker(braid_progress_thread_tick, describe, domain);
	if (!domain->site.attention.progress_thread) {
		braid_notice("cannot start a thread; check `ulimit -u` and `ulimit -n`");
		destroy(domain);
		return -FI_ENOMEM;
	}
	atomic_fetch_add(&domain->fabric->users, 1);
	*opened = &domain->fid;
	return 0;
}
