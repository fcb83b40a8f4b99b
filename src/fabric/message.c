/* fi_msg(3) and fi_tagged(3). Every call comes down to one send or one receive, inlined. */
#include "fabric/progress.h"
#include "ops/receive.h"

#define SEND_FLAGS (BRAID_TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_FENCE | FI_MORE)
/* fi_msg(3) allows FI_TRANSMIT_COMPLETE on a receive, where it means nothing to braid. */
#define RECEIVE_FLAGS (BRAID_RX_OP_FLAGS | FI_MORE | FI_TRANSMIT_COMPLETE)
#define PROBE_FLAGS (FI_PEEK | FI_CLAIM | FI_DISCARD)
/* Callers often add the kind or direction of the call, which says nothing new. */
#define REDUNDANT_FLAGS (FI_MSG | FI_TAGGED | FI_SEND | FI_RECV)
#define INJECT_FLAGS (FI_INJECT | BRAID_UNREPORTED)

#define MANY(segments, count, descriptors) \
	segments, count, braid_first_descriptor(descriptors, count)
#define ONE(buffer, length, descriptor) &(struct iovec){(void *)(buffer), length}, 1, descriptor

/* A copy for the slow case, so that the original never needs an address and stays in registers. */
#define SPILLED(operation) \
	(&(struct braid_operation){ \
		(operation).count == 1 ? &(struct iovec){(operation).segments->iov_base, \
							 (operation).segments->iov_len} \
				       : (operation).segments, \
		(operation).count, (operation).descriptor, (operation).tag, (operation).ignore, \
		(operation).data, (operation).flags, (operation).context})

BRAID_INLINE struct braid_endpoint *endpoint_of(struct fid_ep *fid)
{
	return container_of(fid, struct braid_endpoint, fid);
}

BRAID_INLINE ssize_t post_send(struct fid_ep *fid, fi_addr_t address,
			       struct braid_operation operation)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);
	struct braid_peer *peer;

	if (unlikely(!(endpoint->tx.directions & FI_SEND)))
		return -FI_EOPBADSTATE;
	if (operation.count > BRAID_IOV_LIMIT)
		return -FI_EINVAL;
	if (!(operation.flags & BRAID_UNREPORTED))
		operation.flags |= endpoint->tx.forced_flags;
	braid_lock(&endpoint->domain->lock);
	endpoint->domain->idle_polls = 0;

	ssize_t error = braid_find_peer(endpoint, address, &peer);
	if (likely(!error) && !braid_send_quickly(peer, &operation))
		error = braid_send_slowly(peer, SPILLED(operation));
	braid_unlock(&endpoint->domain->lock);
	return error;
}

static ssize_t receive_slowly(struct braid_endpoint *endpoint, struct braid_peer *source,
			      const struct braid_operation *operation)
{
	ssize_t result = braid_receive_slowly(&endpoint->receiver, source, operation);

	/*
	 * A caller may loop on peeks alone. The poll comes last, because MPICH mixes up two
	 * messages if its first probe finds one here while another is still in its own shared
	 * memory.
	 */
	if (operation->flags & FI_PEEK)
		braid_domain_poll(endpoint->domain);
	return result;
}

BRAID_INLINE ssize_t post_receive(struct fid_ep *fid, fi_addr_t address,
				  struct braid_operation operation)
{
	struct braid_endpoint *endpoint = endpoint_of(fid);
	struct braid_peer *source = endpoint->only_peer;
	ssize_t error = 0;

	if (unlikely(!endpoint->rx.directions))
		return -FI_EOPBADSTATE;
	if (operation.count > (operation.flags & FI_MULTI_RECV ? 1 : BRAID_IOV_LIMIT))
		return -FI_EINVAL;
	operation.flags |= endpoint->rx.forced_flags;
	braid_lock(&endpoint->domain->lock);
	/* A claimed message already has its source, and Open MPI passes 0 for it. */
	if (address != FI_ADDR_UNSPEC &&
	    endpoint->caps & (FI_DIRECTED_RECV |
			      (operation.flags & FI_TAGGED ? FI_TAGGED_DIRECTED_RECV : 0)) &&
	    (operation.flags & (FI_PEEK | FI_CLAIM)) != FI_CLAIM)
		error = braid_find_peer(endpoint, address, &source);
	if (likely(!error) && !braid_receive_quickly(&endpoint->receiver, source, &operation))
		error = receive_slowly(endpoint, source, SPILLED(operation));
	braid_unlock(&endpoint->domain->lock);
	return error;
}

#define SEND(address, ...) post_send(fid, address, (struct braid_operation){__VA_ARGS__})
#define RECEIVE(address, ...) post_receive(fid, address, (struct braid_operation){__VA_ARGS__})
#define TX_FLAGS (endpoint_of(fid)->tx.op_flags)
#define RX_FLAGS (endpoint_of(fid)->rx.op_flags)
#define TAGGED_RX_FLAGS ((RX_FLAGS & ~FI_MULTI_RECV) | FI_TAGGED)

static ssize_t tagged_receive(struct fid_ep *fid, void *buffer, size_t length, void *descriptor,
			      fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
	return RECEIVE(source, ONE(buffer, length, descriptor), .tag = tag, .ignore = ignore,
		       .flags = TAGGED_RX_FLAGS, .context = context);
}

static ssize_t tagged_receive_vector(struct fid_ep *fid, const struct iovec *segments,
				     void **descriptors, size_t count, fi_addr_t source,
				     uint64_t tag, uint64_t ignore, void *context)
{
	return RECEIVE(source, MANY(segments, count, descriptors), .tag = tag, .ignore = ignore,
		       .flags = TAGGED_RX_FLAGS, .context = context);
}

static ssize_t tagged_receive_message(struct fid_ep *fid, const struct fi_msg_tagged *message,
				      uint64_t flags)
{
	flags &= ~REDUNDANT_FLAGS;
	if (flags & ~(RECEIVE_FLAGS | PROBE_FLAGS) || flags & FI_MULTI_RECV)
		return -FI_EBADFLAGS;
	return RECEIVE(message->addr, MANY(message->msg_iov, message->iov_count, message->desc),
		       .tag = message->tag, .ignore = message->ignore, .flags = flags | FI_TAGGED,
		       .context = message->context);
}

static ssize_t tagged_send(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
			   fi_addr_t target, uint64_t tag, void *context)
{
	return SEND(target, ONE(buffer, length, descriptor), .tag = tag,
		    .flags = TX_FLAGS | FI_TAGGED, .context = context);
}

static ssize_t tagged_send_vector(struct fid_ep *fid, const struct iovec *segments,
				  void **descriptors, size_t count, fi_addr_t target, uint64_t tag,
				  void *context)
{
	return SEND(target, MANY(segments, count, descriptors), .tag = tag,
		    .flags = TX_FLAGS | FI_TAGGED, .context = context);
}

static ssize_t tagged_send_message(struct fid_ep *fid, const struct fi_msg_tagged *message,
				   uint64_t flags)
{
	flags &= ~REDUNDANT_FLAGS;
	if (flags & ~SEND_FLAGS)
		return -FI_EBADFLAGS;
	return SEND(message->addr, MANY(message->msg_iov, message->iov_count, message->desc),
		    .tag = message->tag, .data = message->data, .flags = flags | FI_TAGGED,
		    .context = message->context);
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *buffer, size_t length,
			     fi_addr_t target, uint64_t tag)
{
	return SEND(target, ONE(buffer, length, NULL), .tag = tag,
		    .flags = INJECT_FLAGS | FI_TAGGED);
}

static ssize_t tagged_send_data(struct fid_ep *fid, const void *buffer, size_t length,
				void *descriptor, uint64_t data, fi_addr_t target, uint64_t tag,
				void *context)
{
	return SEND(target, ONE(buffer, length, descriptor), .tag = tag, .data = data,
		    .flags = TX_FLAGS | FI_TAGGED | FI_REMOTE_CQ_DATA, .context = context);
}

static ssize_t tagged_inject_data(struct fid_ep *fid, const void *buffer, size_t length,
				  uint64_t data, fi_addr_t target, uint64_t tag)
{
	return SEND(target, ONE(buffer, length, NULL), .tag = tag, .data = data,
		    .flags = INJECT_FLAGS | FI_TAGGED | FI_REMOTE_CQ_DATA);
}

struct fi_ops_tagged braid_tagged_ops = {
	.size = sizeof(braid_tagged_ops),
	.recv = tagged_receive,
	.recvv = tagged_receive_vector,
	.recvmsg = tagged_receive_message,
	.send = tagged_send,
	.sendv = tagged_send_vector,
	.sendmsg = tagged_send_message,
	.inject = tagged_inject,
	.senddata = tagged_send_data,
	.injectdata = tagged_inject_data,
};

static ssize_t receive_vector(struct fid_ep *fid, const struct iovec *segments, void **descriptors,
			      size_t count, fi_addr_t source, void *context)
{
	return RECEIVE(source, MANY(segments, count, descriptors), .flags = RX_FLAGS | FI_MSG,
		       .context = context);
}

static ssize_t receive(struct fid_ep *fid, void *buffer, size_t length, void *descriptor,
		       fi_addr_t source, void *context)
{
	return RECEIVE(source, ONE(buffer, length, descriptor), .flags = RX_FLAGS | FI_MSG,
		       .context = context);
}

static ssize_t receive_message(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
	flags &= ~REDUNDANT_FLAGS;
	if (flags & ~RECEIVE_FLAGS)
		return -FI_EBADFLAGS;
	return RECEIVE(message->addr, MANY(message->msg_iov, message->iov_count, message->desc),
		       .flags = flags | FI_MSG, .context = message->context);
}

static ssize_t send_plain(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
			  fi_addr_t target, void *context)
{
	return SEND(target, ONE(buffer, length, descriptor), .flags = TX_FLAGS | FI_MSG,
		    .context = context);
}

static ssize_t send_vector(struct fid_ep *fid, const struct iovec *segments, void **descriptors,
			   size_t count, fi_addr_t target, void *context)
{
	return SEND(target, MANY(segments, count, descriptors), .flags = TX_FLAGS | FI_MSG,
		    .context = context);
}

static ssize_t send_message(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
	flags &= ~REDUNDANT_FLAGS;
	if (flags & ~SEND_FLAGS)
		return -FI_EBADFLAGS;
	return SEND(message->addr, MANY(message->msg_iov, message->iov_count, message->desc),
		    .data = message->data, .flags = flags | FI_MSG, .context = message->context);
}

static ssize_t inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t target)
{
	return SEND(target, ONE(buffer, length, NULL), .flags = INJECT_FLAGS | FI_MSG);
}

static ssize_t send_data(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
			 uint64_t data, fi_addr_t target, void *context)
{
	return SEND(target, ONE(buffer, length, descriptor), .data = data,
		    .flags = TX_FLAGS | FI_MSG | FI_REMOTE_CQ_DATA, .context = context);
}

static ssize_t inject_data(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
			   fi_addr_t target)
{
	return SEND(target, ONE(buffer, length, NULL), .data = data,
		    .flags = INJECT_FLAGS | FI_MSG | FI_REMOTE_CQ_DATA);
}

struct fi_ops_msg braid_msg_ops = {
	.size = sizeof(braid_msg_ops),
	.recv = receive,
	.recvv = receive_vector,
	.recvmsg = receive_message,
	.send = send_plain,
	.sendv = send_vector,
	.sendmsg = send_message,
	.inject = inject,
	.senddata = send_data,
	.injectdata = inject_data,
};
