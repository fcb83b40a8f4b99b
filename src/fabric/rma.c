/* fi_rma(3). Every call comes down to one access. */
#include "fabric/objects.h"

#define ACCESS_FLAGS (BRAID_TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_FENCE | FI_MORE)
/* Callers often add the kind or direction of the call, which says nothing new. */
#define REDUNDANT_FLAGS (BRAID_ACCESS_CAPS | FI_READ | FI_WRITE)

/* The local buffer sets the length. False if the remote ranges hold less. */
static bool fit_ranges(struct braid_access_head *head, size_t length)
{
	for (unsigned i = 0; i < head->range_count; i++) {
		head->ranges[i].len = braid_min(head->ranges[i].len, length);
		length -= head->ranges[i].len;
	}
	return !length;
}

ssize_t braid_post_access(struct fid_ep *fid, fi_addr_t target, struct braid_access_args *args)
{
	struct braid_endpoint *endpoint = container_of(fid, struct braid_endpoint, fid);
	bool has_result = args->head.opcode == BRAID_READ || args->head.opcode == BRAID_FETCH;
	uint64_t kind = args->head.opcode >= BRAID_ATOMIC ? FI_ATOMIC : FI_RMA;
	struct braid_peer *peer;

	if (!endpoint->is_enabled)
		return -FI_EOPBADSTATE;
	if (!(endpoint->tx.directions & (FI_READ | FI_WRITE)))
		return endpoint->connection && endpoint->caps & (FI_READ | FI_WRITE)
			       ? -FI_EOPBADSTATE
			       : -FI_EOPNOTSUPP;
	if (args->flags & ~(ACCESS_FLAGS | REDUNDANT_FLAGS | BRAID_UNREPORTED))
		return -FI_EBADFLAGS;
	if (braid_max(args->result.length, args->payload.length) > BRAID_LENGTH_MAX)
		return -FI_EMSGSIZE;
	if (!fit_ranges(&args->head, has_result ? args->result.length : args->payload.length))
		return -FI_EINVAL;
	if (args->flags & FI_INJECT && args->payload.length > BRAID_INJECT_MAX)
		return -FI_EMSGSIZE;
	args->flags = (args->flags & ~REDUNDANT_FLAGS) | kind | (has_result ? FI_READ : FI_WRITE);
	if (!(args->flags & BRAID_UNREPORTED))
		args->flags |= endpoint->tx.forced_flags;
	braid_lock(&endpoint->domain->lock);
	endpoint->domain->idle_polls = 0;

	ssize_t error = braid_find_peer(endpoint, target, &peer);
	if (!error)
		error = braid_access(peer, args);
	braid_unlock(&endpoint->domain->lock);
	return error;
}

static ssize_t post(struct fid_ep *fid, enum braid_opcode opcode, const struct fi_msg_rma *message,
		    uint64_t flags)
{
	struct braid_access_args args = {
		.head = {.opcode = opcode, .range_count = message->rma_iov_count},
		.data = message->data,
		.flags = opcode == BRAID_READ ? flags & ~FI_REMOTE_CQ_DATA : flags,
		.context = message->context};
	struct braid_buffer *local = opcode == BRAID_READ ? &args.result : &args.payload;

	if (message->iov_count > BRAID_IOV_LIMIT || message->rma_iov_count > BRAID_IOV_LIMIT)
		return -FI_EINVAL;
	braid_buffer_init(local, message->msg_iov, message->iov_count);
	local->descriptor = braid_first_descriptor(message->desc, message->iov_count);
	for (size_t i = 0; i < message->rma_iov_count; i++)
		args.head.ranges[i] = message->rma_iov[i];
	return braid_post_access(fid, message->addr, &args);
}

/* For the calls that name one remote range, as long as the local buffer. */
#define POST(opcode, segments, descriptors, count, cq_data, its_context, flags) \
	post(fid, opcode, \
	     &(struct fi_msg_rma){.msg_iov = (segments), \
				  .desc = (descriptors), \
				  .iov_count = (count), \
				  .addr = target, \
				  .rma_iov = &(struct fi_rma_iov){address, SIZE_MAX, key}, \
				  .rma_iov_count = 1, \
				  .context = (its_context), \
				  .data = (cq_data)}, \
	     flags)
#define ONE (&(struct iovec){(void *)buffer, length})
#define TX_FLAGS (container_of(fid, struct braid_endpoint, fid)->tx.op_flags)
#define INJECT_FLAGS (FI_INJECT | BRAID_UNREPORTED)

static ssize_t read_plain(struct fid_ep *fid, void *buffer, size_t length, void *descriptor,
			  fi_addr_t target, uint64_t address, uint64_t key, void *context)
{
	return POST(BRAID_READ, ONE, &descriptor, 1, 0, context, TX_FLAGS);
}

static ssize_t read_vector(struct fid_ep *fid, const struct iovec *segments, void **descriptors,
			   size_t count, fi_addr_t target, uint64_t address, uint64_t key,
			   void *context)
{
	return POST(BRAID_READ, segments, descriptors, count, 0, context, TX_FLAGS);
}

static ssize_t read_message(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return flags & BRAID_UNREPORTED ? -FI_EBADFLAGS : post(fid, BRAID_READ, message, flags);
}

static ssize_t write_plain(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
			   fi_addr_t target, uint64_t address, uint64_t key, void *context)
{
	return POST(BRAID_WRITE, ONE, &descriptor, 1, 0, context, TX_FLAGS);
}

static ssize_t write_vector(struct fid_ep *fid, const struct iovec *segments, void **descriptors,
			    size_t count, fi_addr_t target, uint64_t address, uint64_t key,
			    void *context)
{
	return POST(BRAID_WRITE, segments, descriptors, count, 0, context, TX_FLAGS);
}

static ssize_t write_message(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return flags & BRAID_UNREPORTED ? -FI_EBADFLAGS : post(fid, BRAID_WRITE, message, flags);
}

static ssize_t inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t target,
		      uint64_t address, uint64_t key)
{
	return POST(BRAID_WRITE, ONE, NULL, 1, 0, NULL, INJECT_FLAGS);
}

static ssize_t write_data(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
			  uint64_t data, fi_addr_t target, uint64_t address, uint64_t key,
			  void *context)
{
	return POST(BRAID_WRITE, ONE, &descriptor, 1, data, context, TX_FLAGS | FI_REMOTE_CQ_DATA);
}

static ssize_t inject_data(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
			   fi_addr_t target, uint64_t address, uint64_t key)
{
	return POST(BRAID_WRITE, ONE, NULL, 1, data, NULL, INJECT_FLAGS | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma braid_rma_ops = {
	.size = sizeof(braid_rma_ops),
	.read = read_plain,
	.readv = read_vector,
	.readmsg = read_message,
	.write = write_plain,
	.writev = write_vector,
	.writemsg = write_message,
	.inject = inject,
	.writedata = write_data,
	.injectdata = inject_data,
};
