/* fi_rma(3). Every call comes down to one access. */
#include "fabric/endpoint.h"

#define ACCESS_FLAGS (BRAID_TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_FENCE | FI_MORE)
/* Callers often add the kind or direction of the call, which says nothing new. */
#define REDUNDANT_FLAGS (BRAID_ACCESS_CAPS | FI_READ | FI_WRITE)

static int start(struct braid_ep *ep, fi_addr_t target, struct braid_access *access, uint64_t flags,
		 void *context)
{
	struct braid_pool *pool = &ep->tx.cq->operations;
	struct braid_peer *peer;
	int error = braid_find_peer(ep, target, false, &peer);

	if (error)
		return error;

	struct braid_operation *operation = braid_operation_create(ep, pool, flags, context);
	if (!operation)
		return -FI_ENOMEM;
	operation->request.hook = braid_finish_send;
	access->flags = braid_flags_for(flags);
	if ((error = braid_access(peer, access, &operation->request)))
		braid_pool_put(pool, operation);
	return error;
}

ssize_t braid_post_access(struct fid_ep *fid, fi_addr_t target, struct braid_access *access,
			  uint64_t flags, void *context)
{
	struct braid_ep *ep = braid_ep_of(fid);
	struct braid_worker *worker;

	if (!ep->is_enabled)
		return -FI_EOPBADSTATE;
	if (!(ep->tx.directions & (FI_READ | FI_WRITE)))
		return ep->type->is_connected && ep->caps & (FI_READ | FI_WRITE) ? -FI_EOPBADSTATE
										 : -FI_EOPNOTSUPP;
	if (flags & ~(ACCESS_FLAGS | REDUNDANT_FLAGS | BRAID_UNREPORTED))
		return -FI_EBADFLAGS;
	flags = (flags & ~REDUNDANT_FLAGS) |
		(access->head.opcode >= BRAID_ATOMIC ? FI_ATOMIC : FI_RMA) |
		(braid_has_result(access->head.opcode) ? FI_READ : FI_WRITE) |
		(flags & BRAID_UNREPORTED ? 0 : ep->tx.forced_flags);
	if (unlikely(ep->takes_gpu_memory)) {
		braid_locate(ep->domain->context, &access->payload);
		braid_locate(ep->domain->context, &access->compared);
		braid_locate(ep->domain->context, &access->result);
	}
	if (!braid_seat_enter_to_post(&ep->seat, &worker))
		return -FI_EOPBADSTATE;
	braid_note_busy(worker);

	int error = start(ep, target, access, flags, context);
	braid_leave(worker);
	return error;
}

static ssize_t post(struct fid_ep *fid, enum braid_opcode opcode, const struct fi_msg_rma *message,
		    uint64_t flags)
{
	struct braid_access access = {
		.head = {.opcode = opcode, .range_count = message->rma_iov_count},
		.data = message->data};
	struct braid_buffer *local = opcode == BRAID_READ ? &access.result : &access.payload;

	if (message->iov_count > BRAID_IOV_LIMIT || message->rma_iov_count > BRAID_IOV_LIMIT)
		return -FI_EINVAL;
	braid_buffer_init(local, message->msg_iov, message->iov_count);
	local->descriptor = braid_first_descriptor(message->desc, message->iov_count);
	for (size_t i = 0; i < message->rma_iov_count; i++) {
		const struct fi_rma_iov *range = &message->rma_iov[i];

		access.head.ranges[i] = (struct braid_range){range->addr, range->len, range->key};
	}
	return braid_post_access(fid, message->addr, &access,
				 opcode == BRAID_READ ? flags & ~FI_REMOTE_CQ_DATA : flags,
				 message->context);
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
#define TX_FLAGS (braid_ep_of(fid)->tx.op_flags)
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
