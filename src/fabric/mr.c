/* Memory regions. Messages need none, but a program written for other providers registers anyway.
 */
#include "fabric/objects.h"
#include "fabric/unsupported.h"

struct braid_mr {
	struct fid_mr fid;
	struct braid_domain *domain;
};

static int close_mr(struct fid *fid)
{
	struct braid_mr *mr = container_of(fid, struct braid_mr, fid.fid);

	braid_domain_release(mr->domain, NULL);
	free(mr);
	return 0;
}

static int register_attributes(struct fid *domain, const struct fi_mr_attr *attributes,
			       uint64_t flags, struct fid_mr **opened)
{
	static struct fi_ops generic_ops = BRAID_CLOSABLE(close_mr);

	if (flags)
		return -FI_EBADFLAGS;
	if (!attributes || attributes->iov_count > BRAID_IOV_LIMIT)
		return -FI_EINVAL;
	if (attributes->access & (FI_REMOTE_READ | FI_REMOTE_WRITE))
		return -FI_EOPNOTSUPP;

	struct braid_mr *mr = malloc(sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	*mr = (struct braid_mr){
		{{FI_CLASS_MR, attributes->context, &generic_ops}, mr, attributes->requested_key},
		container_of(domain, struct braid_domain, fid.fid)};
	braid_domain_hold(mr->domain);
	*opened = &mr->fid;
	return 0;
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
