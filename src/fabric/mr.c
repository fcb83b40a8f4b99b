/*
 * Memory regions. NICs register each when they first need it, and peers can reach one that has
 * remote rights.
 */
#include "fabric/progress.h"
#include "fabric/unsupported.h"

/*
 * The step between keys is odd, so that they never repeat, and large, so that a slightly wrong key
 * names nothing.
 */
#define KEY_STEP 0x9e3779b97f4a7c15ULL

struct braid_fabric_mr {
	struct fid_mr fid;
	struct braid_domain *domain;
	struct braid_mr mr;
	struct braid_cntr *cntr;
};

static void revoke_keys(struct braid_fabric_mr *object)
{
	object->mr.allows_rdma = false;
	braid_list_each (struct braid_endpoint, endpoint, &object->domain->endpoints, link)
		braid_engine_revoke(&endpoint->engine, object->mr.key);
}

static int close_mr(struct fid *fid)
{
	struct braid_fabric_mr *object = container_of(fid, struct braid_fabric_mr, fid.fid);
	struct braid_domain *domain = object->domain;

	braid_lock_for_control(&domain->lock);
	if (object->mr.rights && !domain->is_inherited) {
		braid_map_remove(&domain->mrs, object->mr.key);
		revoke_keys(object);
		braid_domain_drain_mr(domain, &object->mr);
	}
	if (!domain->is_inherited)
		braid_cache_remove_mr(object->mr.entry);
	if (object->cntr)
		object->cntr->users--;
	domain->users--;
	braid_unlock_control(&domain->lock);
	free(object);
	return 0;
}

static int bind_cntr(struct braid_fabric_mr *object, struct braid_cntr *cntr, uint64_t flags)
{
	if (flags != FI_REMOTE_WRITE)
		return -FI_EBADFLAGS;
	if (object->cntr || cntr->domain != object->domain || object->domain->is_inherited)
		return -FI_EINVAL;
	object->cntr = cntr;
	cntr->users++;
	object->mr.write_counter = &cntr->counter;
	/* RDMA would go uncounted, and must fail even before a peer has heard of this. */
	revoke_keys(object);
	braid_region_release(&object->mr.entry->region);
	return 0;
}

/* Every endpoint of the domain serves a region, so binding one to it changes nothing. */
static int bind_object(struct fid *fid, struct fid *bound, uint64_t flags)
{
	struct braid_fabric_mr *object = container_of(fid, struct braid_fabric_mr, fid.fid);

	if (!bound || bound->fclass != FI_CLASS_CNTR)
		return bound && bound->fclass == FI_CLASS_EP ? 0 : -FI_EINVAL;
	braid_lock_for_control(&object->domain->lock);

	int error = bind_cntr(object, container_of(bound, struct braid_cntr, fid.fid), flags);
	braid_unlock_control(&object->domain->lock);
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

/* If the pages may change, a NIC would keep the old ones. Transfers then go through the cache. */
static int open_mr(struct braid_fabric_mr *object, const struct fi_mr_attr *attributes)
{
	struct iovec range = attributes->iov_count ? attributes->mr_iov[0] : (struct iovec){0};
	struct braid_domain *domain = object->domain;
	struct braid_mr *mr = &object->mr;

	mr->key = domain->mr_mode & FI_MR_PROV_KEY ? ++domain->key_count * KEY_STEP
						   : attributes->requested_key;
	mr->base = domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)range.iov_base : 0;
	mr->rights = attributes->access & BRAID_REMOTE_RIGHTS;
	mr->allows_rdma = domain->mrs_keep_their_pages;
	if (mr->rights && braid_map_get(&domain->mrs, mr->key))
		return -FI_ENOKEY;
	mr->entry = braid_cache_add_mr(&domain->site.cache, range,
				       verbs_access_for(attributes->access), mr->allows_rdma);
	if (!mr->entry)
		return -FI_ENOMEM;
	if (mr->rights && braid_map_put(&domain->mrs, mr->key, mr)) {
		braid_cache_remove_mr(mr->entry);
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

	struct braid_fabric_mr *object = calloc(1, sizeof(*object));
	if (!object)
		return -FI_ENOMEM;
	object->domain = domain;
	braid_lock_for_control(&domain->lock);

	int error = open_mr(object, attributes);
	struct braid_eq *eq = domain->reports_registrations ? domain->eq : NULL;
	domain->users += !error;
	braid_unlock_control(&domain->lock);
	if (error) {
		free(object);
		return error;
	}
	object->fid = (struct fid_mr){
		{FI_CLASS_MR, attributes->context, &generic_ops}, object->mr.entry, object->mr.key};
	*opened = &object->fid;
	if (eq && (error = braid_eq_post(
			   eq, FI_MR_COMPLETE,
			   (struct fi_eq_entry){&object->fid.fid, attributes->context, 0}, 0)))
		close_mr(&object->fid.fid);
	return error;
}

static int register_vector(struct fid *domain, const struct iovec *segments, size_t count,
			   uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
			   struct fid_mr **object, void *context)
{
	struct fi_mr_attr attributes = {.mr_iov = segments,
					.iov_count = count,
					.access = access,
					.offset = offset,
					.requested_key = key,
					.context = context};

	return register_attributes(domain, &attributes, flags, object);
}

static int register_range(struct fid *domain, const void *start, size_t length, uint64_t access,
			  uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **object,
			  void *context)
{
	return register_vector(domain, &(struct iovec){(void *)start, length}, 1, access, offset,
			       key, flags, object, context);
}

struct fi_ops_mr braid_mr_ops = {sizeof(braid_mr_ops), register_range, register_vector,
				 register_attributes};
