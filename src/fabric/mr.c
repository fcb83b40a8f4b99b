/* Memory regions. Every endpoint of the domain serves each one. */
#include "fabric/objects.h"
#include "fabric/unsupported.h"

/*
 * The step between keys is odd, so that they never repeat, and large, so that a slightly wrong key
 * names nothing.
 */
#define KEY_STEP 0x9e3779b97f4a7c15ULL

struct braid_fabric_mr {
	struct fid_mr fid;
	struct braid_domain *domain;
	struct braid_mr *mr;
	struct braid_cntr *cntr;
};

static void release(struct braid_domain *domain, struct braid_cntr *cntr)
{
	braid_domain_lock(domain, &domain->mutex);
	if (cntr)
		cntr->users--;
	domain->users--;
	braid_domain_unlock(domain, &domain->mutex);
}

static int close_mr(struct fid *fid)
{
	/* The object goes with the core's MR. */
	struct braid_fabric_mr object = *container_of(fid, struct braid_fabric_mr, fid.fid);

	braid_mr_close(object.domain->context, object.mr);
	release(object.domain, object.cntr);
	return 0;
}

/* Any endpoint may serve a write, and must hold the counter's lock to count it. */
static int bind_cntr(struct braid_fabric_mr *object, struct braid_cntr *cntr, uint64_t flags)
{
	if (flags != FI_REMOTE_WRITE)
		return -FI_EBADFLAGS;
	if (object->cntr || cntr->domain != object->domain ||
	    braid_domain_is_inherited(cntr->domain))
		return -FI_EINVAL;
	object->cntr = cntr;
	cntr->users++;
	braid_domain_unite(cntr->domain, &cntr->seat);
	braid_mr_count_writes(cntr->seat.held, object->mr, cntr);
	return 0;
}

static bool is_endpoint(const struct fid *object)
{
	return object->fclass == FI_CLASS_EP || object->fclass == FI_CLASS_SEP ||
	       object->fclass == FI_CLASS_TX_CTX || object->fclass == FI_CLASS_RX_CTX;
}

static int bind_object(struct fid *fid, struct fid *bound, uint64_t flags)
{
	struct braid_fabric_mr *object = container_of(fid, struct braid_fabric_mr, fid.fid);

	if (!bound || bound->fclass != FI_CLASS_CNTR)
		return bound && is_endpoint(bound) ? 0 : -FI_EINVAL;
	braid_domain_lock(object->domain, &object->domain->mutex);

	int error = bind_cntr(object, container_of(bound, struct braid_cntr, fid.fid), flags);
	braid_domain_unlock(object->domain, &object->domain->mutex);
	return error;
}

static int control(struct fid *fid BRAID_UNUSED, int command, void *argument BRAID_UNUSED)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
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

/* Open MPI 5 registers a device's memory even with a provider that does not offer FI_HMEM. */
static bool is_out_of_reach(const struct braid_domain *domain, const struct fi_mr_attr *attributes)
{
	return FI_VERSION_GE(domain->fabric->fid.api_version, FI_VERSION(1, 9)) &&
	       attributes->iface != FI_HMEM_SYSTEM &&
	       !(attributes->iface == FI_HMEM_CUDA && domain->takes_gpu_memory);
}

static struct braid_mr_config describe(struct braid_domain *domain,
				       const struct fi_mr_attr *attributes)
{
	struct iovec range = attributes->iov_count ? attributes->mr_iov[0] : (struct iovec){0};

	return (struct braid_mr_config){
		.range = range,
		.may_be_on_gpu = domain->takes_gpu_memory,
		.key = domain->mr_mode & FI_MR_PROV_KEY ? ++domain->key_count * KEY_STEP
							: attributes->requested_key,
		.base = domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)range.iov_base : 0,
		.rights = braid_rights_of(attributes->access),
		.is_sent_from = attributes->access & (FI_SEND | FI_WRITE),
		.is_received_into = attributes->access & (FI_RECV | FI_READ),
		.keeps_its_pages = domain->mrs_keep_their_pages,
		.owner_size = sizeof(struct braid_fabric_mr)};
}

static int register_attributes(struct fid *fid, const struct fi_mr_attr *attributes, uint64_t flags,
			       struct fid_mr **opened)
{
	static struct fi_ops generic_ops = BRAID_GENERIC_OPS(close_mr, bind_object, control);
	struct braid_domain *domain = container_of(fid, struct braid_domain, fid.fid);

	if (flags & ~(FI_RMA_EVENT | FI_HMEM_DEVICE_ONLY | FI_HMEM_HOST_ALLOC))
		return -FI_EBADFLAGS;
	if (!attributes || attributes->iov_count > 1 ||
	    (attributes->iov_count && !attributes->mr_iov))
		return -FI_EINVAL;
	if (braid_domain_is_inherited(domain))
		return -FI_EOPBADSTATE;
	if (has_own_auth_key(domain, attributes) || is_out_of_reach(domain, attributes))
		return -FI_ENOSYS;
	braid_domain_lock(domain, &domain->mutex);

	struct braid_mr_config config = describe(domain, attributes);
	struct braid_eq *eq = domain->reports_registrations ? domain->eq : NULL;
	domain->users++;
	braid_domain_unlock(domain, &domain->mutex);

	struct braid_mr *mr;
	int error = braid_mr_open(domain->context, &config, &mr);
	if (error) {
		release(domain, NULL);
		return error == -ENOKEY ? -FI_ENOKEY : error;
	}

	struct braid_fabric_mr *object = braid_mr_owner(mr);
	*object = (struct braid_fabric_mr){.fid = {{FI_CLASS_MR, attributes->context, &generic_ops},
						   braid_mr_descriptor(mr),
						   config.key},
					   .domain = domain,
					   .mr = mr};
	*opened = &object->fid;
	if (eq)
		error = braid_eq_post(
			eq, FI_MR_COMPLETE,
			(struct fi_eq_entry){&object->fid.fid, attributes->context, 0}, 0);
	if (error)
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
