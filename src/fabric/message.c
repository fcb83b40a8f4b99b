/* fi_msg(3) and fi_tagged(3). Every call comes down to one send or one receive, inlined. */
#include "fabric/endpoint.h"

#define SEND_FLAGS (BRAID_TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_FENCE | FI_MORE)
/* fi_msg(3) allows FI_TRANSMIT_COMPLETE on a receive, where it means nothing to braid. */
#define RECEIVE_FLAGS (BRAID_RX_OP_FLAGS | FI_MORE | FI_TRANSMIT_COMPLETE)
#define PROBE_FLAGS (FI_PEEK | FI_CLAIM | FI_DISCARD)
/* Callers often add the kind or direction of the call, which says nothing new. */
#define REDUNDANT_FLAGS (FI_MSG | FI_TAGGED | FI_SEND | FI_RECV)
#define INJECT_FLAGS (FI_INJECT | BRAID_UNREPORTED)

/* What the application asked for. With FI_COMPLETION in `flags`, success is reported too. */
struct call {
	const struct iovec *segments;
	size_t count;
	const void *descriptor;
	uint64_t tag, ignore, data, flags;
	void *context;
	enum braid_memory memory;
};

#define MANY(segments, count, descriptors) \
	segments, count, braid_first_descriptor(descriptors, count)
#define ONE(buffer, length, descriptor) &(struct iovec){(void *)(buffer), length}, 1, descriptor

/* A copy for the slow case, so that the original never needs an address and stays in registers. */
#define SPILLED(call) \
	(&(struct call){(call).count == 1 ? &(struct iovec){(call).segments->iov_base, \
							    (call).segments->iov_len} \
					  : (call).segments, \
			(call).count, (call).descriptor, (call).tag, (call).ignore, (call).data, \
			(call).flags, (call).context, BRAID_HOST_MEMORY})

BRAID_INLINE struct braid_operation *create(struct braid_ep *ep, struct braid_pool *pool,
					    const struct call *call, uint64_t direction)
{
	struct braid_operation *operation =
		braid_operation_create(ep, pool, call->flags | direction, call->context);

	if (likely(operation)) {
		braid_buffer_init(&operation->request.buffer, call->segments, call->count);
		operation->request.buffer.descriptor = call->descriptor;
		operation->request.buffer.memory = call->memory;
	}
	return operation;
}

static __attribute__((noinline)) int send_slowly(struct braid_ep *ep, struct braid_peer *peer,
						 const struct call *call)
{
	struct braid_pool *pool = &ep->tx.cq->operations;
	struct braid_operation *operation = create(ep, pool, call, FI_SEND);
	int error = -FI_EMSGSIZE;

	if (!operation)
		return -FI_ENOMEM;
	operation->request.hook = braid_finish_send;
	operation->request.flags = braid_flags_for(call->flags);
	if (operation->request.buffer.length <= ep->size_max)
		error = braid_send(peer, call->tag,
				   call->flags & FI_REMOTE_CQ_DATA ? call->data : 0,
				   &operation->request);
	if (error)
		braid_pool_put(pool, operation);
	return error;
}

/* A message that fits one frame, and can leave now, needs no operation. False for any other. */
BRAID_INLINE bool send_quickly(struct braid_ep *ep, struct braid_peer *peer,
			       const struct call *call)
{
	bool is_reported = call->flags & FI_COMPLETION;

	if (unlikely(call->count != 1 || call->segments->iov_len > ep->inject_max ||
		     call->flags & (BRAID_NEEDS_REPLY | FI_FENCE)))
		return false;

	struct braid_note *note = is_reported ? braid_pool_get(&ep->tx.cq->notes) : NULL;
	if (unlikely(is_reported && !note))
		return false;
	if (unlikely(!braid_send_now(
		    peer, call->tag, call->flags & FI_REMOTE_CQ_DATA ? call->data : 0,
		    call->segments->iov_base, call->segments->iov_len,
		    braid_flags_for(call->flags) &
			    (BRAID_TAGGED | BRAID_WITH_DATA | BRAID_POLL_FOLLOWS)))) {
		if (is_reported)
			braid_pool_put(&ep->tx.cq->notes, note);
		return false;
	}
	if (is_reported) {
		note->status =
			(struct braid_status){.context = call->context, .source = BRAID_NO_NAME};
		braid_cq_add_note(ep->tx.cq, note, FI_SEND | (call->flags & BRAID_MESSAGE_CAPS));
	}
	braid_count(ep->cntrs[braid_counted_kind(FI_SEND)], 0);
	return true;
}

BRAID_INLINE ssize_t enter_and_send(struct braid_ep *ep, fi_addr_t address, struct call call,
				    const struct call *located)
{
	struct braid_worker *worker;
	struct braid_peer *peer;

	if (unlikely(!braid_seat_enter_to_post(&ep->seat, &worker)))
		return -FI_EOPBADSTATE;
	braid_note_busy(worker);

	ssize_t error = braid_find_peer(ep, address, false, &peer);
	if (likely(!error) && (call.memory != BRAID_HOST_MEMORY || !send_quickly(ep, peer, &call)))
		error = send_slowly(ep, peer, located ?: SPILLED(call));
	braid_leave(worker);
	return error;
}

/* The driver is asked about every buffer, since MPICH injects from a GPU with no descriptor. */
static void locate(const struct braid_ep *ep, struct call *call)
{
	struct braid_buffer buffer;

	braid_buffer_init(&buffer, call->segments, call->count);
	buffer.descriptor = call->descriptor;
	braid_locate(ep->domain->context, &buffer);
	call->descriptor = buffer.descriptor;
	call->memory = buffer.memory;
}

static __attribute__((noinline)) ssize_t locate_and_send(struct braid_ep *ep, fi_addr_t address,
							 struct call *call)
{
	if (!(ep->tx.directions & FI_SEND))
		return -FI_EOPBADSTATE;
	locate(ep, call);
	return enter_and_send(ep, address, *call, call);
}

BRAID_INLINE ssize_t post_send(struct fid_ep *fid, fi_addr_t address, struct call call)
{
	struct braid_ep *ep = braid_ep_of(fid);

	if (call.count > BRAID_IOV_LIMIT)
		return -FI_EINVAL;
	if (!(call.flags & BRAID_UNREPORTED))
		call.flags |= ep->tx.forced_flags;
	if (unlikely(!ep->tx.is_plain))
		return locate_and_send(ep, address, SPILLED(call));
	return enter_and_send(ep, address, call, NULL);
}

BRAID_INLINE struct braid_operation *create_receive(struct braid_ep *ep, const struct call *call)
{
	struct braid_operation *operation = create(ep, ep->receive_pool, call, FI_RECV);

	if (likely(operation)) {
		operation->request.hook = braid_finish_receive;
		operation->request.flags = call->flags & FI_TAGGED ? BRAID_TAGGED : 0;
	}
	return operation;
}

/* A claimed message is known by the context. A discarded one is received into no buffer. */
static int receive_any(struct braid_ep *ep, struct braid_peer *source, const struct call *call)
{
	struct braid_operation *operation = create_receive(ep, call);
	int error;

	if (!operation)
		return -FI_ENOMEM;
	if (call->flags & FI_DISCARD)
		braid_buffer_init(&operation->request.buffer, NULL, 0);
	if (call->flags & FI_MULTI_RECV)
		braid_multi_prepare(operation);
	if (operation->request.buffer.length == SIZE_MAX && call->count > 1)
		error = -FI_EMSGSIZE;
	else if ((call->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM)
		error = braid_receive_claimed(ep->matcher, call->context, &operation->request);
	else
		error = braid_receive(ep->matcher, source, call->tag, call->ignore,
				      &operation->request);
	if (error)
		braid_pool_put(ep->receive_pool, operation);
	return error;
}

static int peek(struct braid_ep *ep, struct braid_peer *source, const struct call *call)
{
	bool claims = (call->flags & (FI_CLAIM | FI_DISCARD)) == FI_CLAIM;
	const struct braid_ep *reporter = braid_receiver_for(ep, &(struct braid_status){0});

	if (!reporter || (claims && !call->context))
		return reporter ? -FI_EINVAL : -FI_ENOCQ;

	struct braid_pool *pool = &reporter->rx.cq->notes;
	struct braid_note *note = braid_pool_get(pool);
	if (!note)
		return -FI_ENOMEM;
	note->status.context = call->context;

	int error = braid_probe(ep->matcher, source, call->tag, call->ignore,
				claims ? call->context : NULL, &note->status);
	if (error || (!note->status.error && call->flags & FI_DISCARD)) {
		braid_pool_put(pool, note);
		return error ? error : receive_any(ep, source, call);
	}
	reporter = braid_receiver_for(ep, &note->status);
	if (note->status.error == EHOSTUNREACH)
		braid_count(reporter->cntrs[braid_counted_kind(FI_RECV)], EHOSTUNREACH);
	braid_status_keep_text(&note->status);
	braid_cq_add_note(reporter->rx.cq, note, FI_RECV | FI_TAGGED);
	return 0;
}

/* A claimed message already has its source, and Open MPI passes 0 for it. */
BRAID_INLINE bool is_directed(const struct braid_ep *ep, fi_addr_t address, uint64_t flags)
{
	return address != FI_ADDR_UNSPEC &&
	       ep->caps & (FI_DIRECTED_RECV | (flags & FI_TAGGED ? FI_TAGGED_DIRECTED_RECV : 0)) &&
	       (flags & (FI_PEEK | FI_CLAIM)) != FI_CLAIM;
}

static int probe(struct braid_ep *ep, struct braid_worker *worker, struct braid_peer *source,
		 const struct call *call)
{
	if (!(call->flags & FI_PEEK))
		return call->flags & FI_CLAIM ? receive_any(ep, source, call) : -FI_EBADFLAGS;

	int error = peek(ep, source, call);
	/*
	 * A caller may loop on peeks alone. The poll comes last, because MPICH mixes up two
	 * messages if its first probe finds one here while another is still in its own shared
	 * memory.
	 */
	braid_poll(worker);
	return error;
}

/* Entered with the lock if `is_locked`. Otherwise braid_enter_quickly has failed. */
static __attribute__((noinline)) ssize_t finish_posting(struct braid_ep *ep, bool is_locked,
							fi_addr_t address, const struct call *call)
{
	struct braid_worker *worker =
		is_locked ? braid_seat_worker(&ep->seat) : braid_seat_try_slowly(&ep->seat);
	struct braid_peer *source = ep->only_peer;
	int error = 0;

	if (!worker)
		return -FI_EOPBADSTATE;
	if (is_directed(ep, address, call->flags))
		error = braid_find_peer(ep, address, true, &source);
	if (!error)
		error = call->flags & PROBE_FLAGS ? probe(ep, worker, source, call)
						  : receive_any(ep, source, call);
	braid_leave(worker);
	return error;
}

static __attribute__((noinline)) ssize_t locate_and_post(struct braid_ep *ep, fi_addr_t address,
							 struct call *call)
{
	if (!ep->rx.directions)
		return -FI_EOPBADSTATE;
	locate(ep, call);
	return finish_posting(ep, braid_enter_quickly(braid_seat_worker(&ep->seat)), address, call);
}

/* The usual receive makes one call, and so saves few registers. */
BRAID_INLINE ssize_t post_receive(struct fid_ep *fid, fi_addr_t address, struct call call)
{
	struct braid_ep *ep = braid_ep_of(fid);
	struct braid_worker *worker = braid_seat_worker(&ep->seat);
	struct braid_peer *source;

	if (call.count > (call.flags & FI_MULTI_RECV ? 1 : BRAID_IOV_LIMIT))
		return -FI_EINVAL;
	if (unlikely(!ep->rx.is_plain))
		return locate_and_post(ep, address, SPILLED(call));
	if (!braid_enter_quickly(worker))
		return finish_posting(ep, false, address, SPILLED(call));
	if (!is_directed(ep, address, call.flags))
		source = ep->only_peer;
	else if (unlikely(!(source = braid_peer_named(&ep->owner->bound, address))))
		return finish_posting(ep, true, address, SPILLED(call));
	if (unlikely(call.flags & (PROBE_FLAGS | FI_MULTI_RECV) || call.count > 1 ||
		     !ep->receive_pool->spare))
		return finish_posting(ep, true, address, SPILLED(call));
	braid_receive(ep->matcher, source, call.tag, call.ignore,
		      &create_receive(ep, &call)->request);
	braid_leave(worker);
	return 0;
}

#define SEND(address, ...) post_send(fid, address, (struct call){__VA_ARGS__})
#define RECEIVE(address, ...) post_receive(fid, address, (struct call){__VA_ARGS__})
#define TX_FLAGS (braid_ep_of(fid)->tx.op_flags)
#define RX_FLAGS (braid_ep_of(fid)->rx.op_flags)
#define TAGGED_RX_FLAGS ((RX_FLAGS & FI_COMPLETION) | FI_TAGGED)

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
