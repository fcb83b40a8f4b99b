/* Starts operations; for a message, through whichever call of the API fits the request. */
#include "tests/sim/driver/operation.h"

#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>

#define CALL_NS 40

uint64_t sim_next_position(void)
{
	static uint64_t last;

	return ++last;
}

uint64_t sim_data_of(const struct sim_operation *send)
{
	return sim_mix(~send->number);
}

struct sim_description sim_describe(const struct sim_operation *operation)
{
	static const char *const kinds[] = {"send", "receive", "write", "read", "atomic", "fetch"};
	const struct sim_request *request = &operation->request;
	bool is_access = sim_is_access(operation);
	struct sim_description description;

	snprintf(description.text, sizeof(description.text),
		 "%s %" PRIu64 " of rank %d (peer %d, %zu bytes, %s %#" PRIx64 ", flags %#" PRIx64
		 "%s)",
		 kinds[operation->kind], operation->number, operation->owner->process->rank,
		 request->peer, request->size,
		 is_access		? "offset"
		 : request->is_untagged ? "untagged"
					: "tag",
		 is_access ? request->offset : request->tag, request->flags,
		 request->is_inject ? ", inject" : "");
	return description;
}

static ssize_t call_with_descriptor(struct sim_operation *operation, fi_addr_t peer)
{
	const struct sim_request *request = &operation->request;
	struct fid_ep *ep =
		operation->kind == SIM_IS_SEND ? operation->owner->ep : operation->owner->rx_ep;
	uint64_t flags =
		request->flags | FI_COMPLETION | (request->has_data ? FI_REMOTE_CQ_DATA : 0);
	struct fi_msg plain = {.msg_iov = operation->buffer.given,
			       .iov_count = operation->buffer.count,
			       .addr = peer,
			       .context = operation,
			       .data = sim_data_of(operation)};
	struct fi_msg_tagged tagged = {.msg_iov = plain.msg_iov,
				       .iov_count = plain.iov_count,
				       .addr = peer,
				       .tag = request->tag,
				       .ignore = request->ignore,
				       .context = operation,
				       .data = plain.data};

	if (request->is_untagged)
		return (operation->kind == SIM_IS_SEND ? fi_sendmsg : fi_recvmsg)(ep, &plain,
										  flags);
	return (operation->kind == SIM_IS_SEND ? fi_tsendmsg : fi_trecvmsg)(ep, &tagged, flags);
}

static ssize_t call_inject(const struct sim_operation *send, fi_addr_t peer)
{
	const struct sim_request *request = &send->request;
	const void *bytes = send->buffer.given->iov_base;
	struct fid_ep *ep = send->owner->ep;

	if (request->is_untagged && request->has_data)
		return fi_injectdata(ep, bytes, request->size, sim_data_of(send), peer);
	if (request->is_untagged)
		return fi_inject(ep, bytes, request->size, peer);
	if (request->has_data)
		return fi_tinjectdata(ep, bytes, request->size, sim_data_of(send), peer,
				      request->tag);
	return fi_tinject(ep, bytes, request->size, peer, request->tag);
}

static ssize_t call_send(struct sim_operation *send, fi_addr_t peer)
{
	const struct sim_request *request = &send->request;
	const struct iovec *iov = send->buffer.given;
	struct fid_ep *ep = send->owner->ep;
	uint64_t tag = request->tag, data = sim_data_of(send);

	if (request->is_inject)
		return call_inject(send, peer);
	if (request->flags || (request->segments && request->has_data))
		return call_with_descriptor(send, peer);
	if (request->is_untagged && request->segments)
		return fi_sendv(ep, iov, NULL, request->segments, peer, send);
	if (request->is_untagged && request->has_data)
		return fi_senddata(ep, iov->iov_base, iov->iov_len, NULL, data, peer, send);
	if (request->is_untagged)
		return fi_send(ep, iov->iov_base, iov->iov_len, NULL, peer, send);
	if (request->segments)
		return fi_tsendv(ep, iov, NULL, request->segments, peer, tag, send);
	if (request->has_data)
		return fi_tsenddata(ep, iov->iov_base, iov->iov_len, NULL, data, peer, tag, send);
	return fi_tsend(ep, iov->iov_base, iov->iov_len, NULL, peer, tag, send);
}

static ssize_t call_receive(struct sim_operation *receive, fi_addr_t peer)
{
	const struct sim_request *request = &receive->request;
	const struct iovec *iov = receive->buffer.given;
	struct fid_ep *ep = receive->owner->rx_ep;
	uint64_t tag = request->tag, ignore = request->ignore;

	if (request->flags)
		return call_with_descriptor(receive, peer);
	if (request->is_untagged && request->segments)
		return fi_recvv(ep, iov, NULL, request->segments, peer, receive);
	if (request->is_untagged)
		return fi_recv(ep, iov->iov_base, iov->iov_len, NULL, peer, receive);
	if (request->segments)
		return fi_trecvv(ep, iov, NULL, request->segments, peer, tag, ignore, receive);
	return fi_trecv(ep, iov->iov_base, iov->iov_len, NULL, peer, tag, ignore, receive);
}

void sim_submit(struct sim_operation *operation, ssize_t (*call)(struct sim_operation *, fi_addr_t))
{
	const struct sim_request *request = &operation->request;
	fi_addr_t peer = sim_address_of(request->peer);
	ssize_t result;

	if (peer != FI_ADDR_UNSPEC && sim_ranks[request->peer].context_count)
		peer = fi_rx_addr(peer, (int)sim_ranks[request->peer].context_count - 1,
				  SIM_CONTEXT_BITS);
	SIM_TRACE("starts operation %ld: %ld bytes, rank %ld, flags %#lx", operation->number,
		  request->size, request->peer, request->flags);
	if (sim_tracing)
		sim_remark("it is %s", sim_describe(operation).text);
	operation->owner->pending++;
	operation->started_ns = sim_now();
	while ((result = SIM_PERSIST(call(operation, peer))) == -FI_EAGAIN)
		sim_poll();
	SIM_REQUIRE(!result || -result == request->tolerated_error, "%s was refused: %s",
		    sim_describe(operation).text, fi_strerror((int)-result));
	operation->result.err = (int)-result;
	if (request->is_inject || request->flags & FI_INJECT)
		sim_buffer_take_back(&operation->buffer);
	if (request->is_inject || result)
		sim_finish(operation);
	sim_stir(sim_self());
	sim_sleep(CALL_NS);
}

struct sim_operation *sim_record(enum sim_kind kind, struct sim_request request)
{
	struct sim_operation *operation = sim_allocate(sizeof(*operation));

	/* This may wait, and an operation's number must not be older than its start. */
	sim_address_of(request.peer);
	*operation = (struct sim_operation){
		.owner = sim_me(), .request = request, .kind = kind, .number = sim_next_position()};
	sim_queue_push(&operation->owner->operations, operation);
	return operation;
}

static struct sim_operation *submit_message(struct sim_operation *operation)
{
	const struct sim_request *request = &operation->request;

	if (request->reuses)
		SIM_REQUIRE(sim_buffer_reuse(&operation->buffer, &request->reuses->buffer),
			    "%s wrote outside its buffer, or after it completed",
			    sim_describe(request->reuses).text);
	else
		sim_buffer_create(&operation->buffer, request->size,
				  request->segments ? request->segments : 1);
	if (operation->kind == SIM_IS_SEND) {
		uint8_t *bytes = sim_message_bytes(operation->number, request->size);

		sim_buffer_scatter(&operation->buffer, bytes);
		free(bytes);
	}
	sim_submit(operation, operation->kind == SIM_IS_SEND ? call_send : call_receive);
	return operation;
}

struct sim_operation *sim_start_send(struct sim_request request)
{
	sim_self()->counters[SIM_MESSAGES]++;
	sim_self()->counters[SIM_MESSAGE_BYTES] += request.size;
	return submit_message(sim_record(SIM_IS_SEND, request));
}

struct sim_operation *sim_start_receive(struct sim_request request)
{
	sim_self()->counters[SIM_DISCARDS] += !!(request.flags & FI_DISCARD);
	return submit_message(sim_record(SIM_IS_RECEIVE, request));
}

/* The claim reuses the peek's context, as the API demands, and its place in the matching order. */
void sim_claim(struct sim_operation *peek, uint64_t flags)
{
	sim_self()->counters[flags & FI_DISCARD ? SIM_DISCARDS : SIM_CLAIMS]++;
	SIM_REQUIRE(sim_buffer_destroy(&peek->buffer), "%s wrote outside its buffer",
		    sim_describe(peek).text);
	peek->request.flags = FI_CLAIM | flags;
	peek->completed_at = 0;
	submit_message(peek);
}

void sim_cancel_receive(struct sim_operation *receive)
{
	ssize_t result = fi_cancel(&receive->owner->rx_ep->fid, receive);

	SIM_TRACE("cancels receive %ld", receive->number);
	SIM_REQUIRE(!result || result == -FI_ENOENT, "fi_cancel: %s", fi_strerror((int)-result));
	receive->was_cancelled = true;
}
