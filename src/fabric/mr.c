/*
 * Memory regions. Each is a pool, which NICs register when they first need it, and one with remote
 * rights is also an area.
 */
#include "fabric/progress.h"
#include "fabric/unsupported.h"

/* Odd, so that keys never repeat; large, so that a slightly wrong key names nothing. */
#define KEY_STEP 0x9e3779b97f4a7c15ULL

struct braid_mr {
	struct fid_mr fid;
	struct braid_domain *domain;
	struct braid_area area;
	struct braid_cntr *cntr;
};

static void revoke_keys(struct braid_mr *mr)
{
	mr->area.allows_rdma = false;
	braid_list_each (struct braid_endpoint, endpoint, &mr->domain->endpoints, link)
		braid_engine_revoke(&endpoint->engine, mr->area.key);
}

static int close_mr(struct fid *fid)
{
	struct braid_mr *mr = container_of(fid, struct braid_mr, fid.fid);
	struct braid_domain *domain = mr->domain;

	braid_lock_for_control(&domain->lock);
	if (mr->area.rights && !domain->is_inherited) {
		braid_map_remove(&domain->areas, mr->area.key);
		revoke_keys(mr);
		braid_domain_drain_area(domain, &mr->area);
	}
	if (!domain->is_inherited)
		braid_cache_remove_pool(mr->area.pool);
	if (mr->cntr)
		mr->cntr->users--;
	domain->users--;
	braid_lock_stand_down(&domain->lock);
	free(mr);
	return 0;
}

static int bind_cntr(struct braid_mr *mr, struct braid_cntr *cntr, uint64_t flags)
{
	if (flags != FI_REMOTE_WRITE)
		return -FI_EBADFLAGS;
	if (mr->cntr || cntr->domain != mr->domain || mr->domain->is_inherited)
		return -FI_EINVAL;
	mr->cntr = cntr;
	cntr->users++;
	mr->area.write_counter = &cntr->counter;
	/* RDMA would go uncounted, and must fail even before a peer has heard of this. */
	revoke_keys(mr);
	braid_region_release(&mr->area.pool->region);
	return 0;
}

/* Every endpoint of the domain serves a region, so binding one to it changes nothing. */
static int bind_object(struct fid *fid, struct fid *object, uint64_t flags)
{
	struct braid_mr *mr = container_of(fid, struct braid_mr, fid.fid);

	if (!object || object->fclass != FI_CLASS_CNTR)
		return object && object->fclass == FI_CLASS_EP ? 0 : -FI_EINVAL;
	braid_lock_for_control(&mr->domain->lock);

	int error = bind_cntr(mr, container_of(object, struct braid_cntr, fid.fid), flags);
	braid_lock_stand_down(&mr->domain->lock);
	return error;
}

static int control(struct fid *fid BRAID_UNUSED, int command, void *argument BRAID_UNUSED)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

/* Peers read what we send, so that needs remote access too. */
static int verbs_access_for(uint64_t access)
{
	return (access & (FI_REMOTE_READ | FI_SEND | FI_WRITE) ? IBV_ACCESS_REMOTE_READ : 0) |
	       (access & (FI_REMOTE_WRITE | FI_RECV | FI_READ) ? IBV_ACCESS_LOCAL_WRITE : 0) |
	       (access & FI_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0);
}

/* Without FI_MR_ALLOCATED the pages may change, and a NIC would keep the old ones. */
static int open_area(struct braid_mr *mr, const struct fi_mr_attr *attributes)
{
	struct iovec range = attributes->iov_count ? attributes->mr_iov[0] : (struct iovec){0};
	struct braid_domain *domain = mr->domain;
	struct braid_area *area = &mr->area;

	area->key = domain->mr_mode & FI_MR_PROV_KEY ? ++domain->key_count * KEY_STEP
						     : attributes->requested_key;
	area->base = domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)range.iov_base : 0;
	area->rights = attributes->access & BRAID_REMOTE_RIGHTS;
	area->allows_rdma = domain->mr_mode & FI_MR_ALLOCATED;
	if (area->rights && braid_map_get(&domain->areas, area->key))
		return -FI_ENOKEY;
	area->pool = braid_cache_add_pool(&domain->site.cache, range,
					  verbs_access_for(attributes->access), area->allows_rdma);
	if (!area->pool)
		return -FI_ENOMEM;
	if (area->rights && braid_map_put(&domain->areas, area->key, area)) {
		braid_cache_remove_pool(area->pool);
		return -FI_ENOMEM;
	}
	return 0;
}

/* Every endpoint of the domain serves a region, so a key of its own could not be enforced. */
static bool has_own_auth_key(const struct braid_domain *domain, const struct fi_mr_attr *attributes)
{
	return FI_VERSION_GE(domain->fabric->fid.api_version, FI_VERSION(1, 5)) &&
	       attributes->auth_key_size &&
	       !braid_secrets_are_equal(
		       domain->secret,
		       braid_secret_from(attributes->auth_key, attributes->auth_key_size));
}

/* Open MPI 5 registers such memory even with a provider that does not offer FI_HMEM. */
static bool is_on_a_device(const struct braid_domain *domain, const struct fi_mr_attr *attributes)
{
	return FI_VERSION_GE(domain->fabric->fid.api_version, FI_VERSION(1, 9)) &&
	       attributes->iface != FI_HMEM_SYSTEM;
}

static int register_attributes(struct fid *fid, const struct fi_mr_attr *attributes, uint64_t flags,
			       struct fid_mr **opened)
{
	static struct fi_ops generic_ops = BRAID_GENERIC_OPS(close_mr, bind_object, control);
	struct braid_domain *domain = container_of(fid, struct braid_domain, fid.fid);

	if (flags & ~FI_RMA_EVENT)
		return -FI_EBADFLAGS;
	if (!attributes || attributes->iov_count > 1 ||
	    (attributes->iov_count && !attributes->mr_iov))
		return -FI_EINVAL;
	if (domain->is_inherited)
		return -FI_EOPBADSTATE;
	if (has_own_auth_key(domain, attributes) || is_on_a_device(domain, attributes))
		return -FI_ENOSYS;

	struct braid_mr *mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	mr->domain = domain;
	braid_lock_for_control(&domain->lock);

	int error = open_area(mr, attributes);
	struct braid_eq *eq = domain->reports_registrations ? domain->eq : NULL;
	domain->users += !error;
	braid_lock_stand_down(&domain->lock);
	if (error) {
		free(mr);
		return error;
	}
	mr->fid = (struct fid_mr){
		{FI_CLASS_MR, attributes->context, &generic_ops}, mr->area.pool, mr->area.key};
	*opened = &mr->fid;
	if (eq &&
	    (error = braid_eq_post(eq, FI_MR_COMPLETE,
				   (struct fi_eq_entry){&mr->fid.fid, attributes->context, 0}, 0)))
		close_mr(&mr->fid.fid);
	return error;
}

static int register_vector(struct fid *domain, const struct iovec *segments, size_t count,
			   uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
			   struct fid_mr **mr, void *context)
{
	struct fi_mr_attr attributes = {.mr_iov = segments,
					.iov_count = count,
					.access = access,
					.offset = offset,
					.requested_key = key,
					.context = context};

	return register_attributes(domain, &attributes, flags, mr);
}

static int register_range(struct fid *domain, const void *start, size_t length, uint64_t access,
			  uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
			  void *context)
{
	return register_vector(domain, &(struct iovec){(void *)start, length}, 1, access, offset,
			       key, flags, mr, context);
}

struct fi_ops_mr braid_mr_ops = {sizeof(braid_mr_ops), register_range, register_vector,
				 register_attributes};
