/* Starts RMA and atomics, through whichever call of the API fits the request. */
#include <rdma/fi_rma.h>
#include <stdlib.h>

#include "tests/sim/driver/operation.h"

#define WORD sizeof(uint64_t)

/* Listed from the end backwards, so that taking them for one range would show. */
static void cut_ranges(struct sim_operation *access)
{
	const struct sim_request *request = &access->request;
	size_t unit = access->kind >= SIM_IS_UPDATE ? WORD : 1, left = request->size / unit;

	do {
		bool is_last = left < 2 || access->range_count + 1 >= request->ranges;
		size_t count = is_last ? left : 1 + sim_below(left);

		left -= count;
		access->ranges[access->range_count++] =
			(struct sim_range){request->offset + left * unit, count * unit};
	} while (left);
}

static struct fi_rma_iov name_range(const struct sim_operation *access, unsigned index)
{
	const struct sim_region *region = access->request.region;
	const struct sim_range *range = &access->ranges[index];
	enum sim_flaw flaw = index + 1 == access->range_count ? access->request.flaw : SIM_FLAWLESS;
	struct fi_rma_iov named = {region->base + range->offset, range->size,
				   region->key + (flaw == SIM_WRONG_KEY)};

	if (flaw == SIM_BEFORE_START)
		named.addr = region->base - 1;
	else if (flaw == SIM_PAST_END)
		named.addr = region->base + region->size - range->size + 1;
	return named;
}

static bool needs_descriptor(const struct sim_request *request)
{
	return request->flags || request->ranges || (request->segments && request->has_data);
}

static uint64_t flags_of(const struct sim_request *request)
{
	return request->flags | FI_COMPLETION | (request->has_data ? FI_REMOTE_CQ_DATA : 0);
}

static ssize_t call_rma(struct sim_operation *access, fi_addr_t peer)
{
	const struct sim_request *request = &access->request;
	const struct iovec *iov = access->buffer.given;
	struct fid_ep *ep = access->owner->ep;
	struct fi_rma_iov ranges[SIM_MOST_SEGMENTS] = {0};
	bool is_read = access->kind == SIM_IS_READ;

	for (unsigned i = 0; i < access->range_count; i++)
		ranges[i] = name_range(access, i);

	uint64_t address = ranges->addr, key = ranges->key, data = sim_data_of(access);
	struct fi_msg_rma message = {
		iov, NULL, access->buffer.count, peer, ranges, access->range_count, access, data};
	if (request->is_inject && request->has_data)
		return fi_inject_writedata(ep, iov->iov_base, iov->iov_len, data, peer, address,
					   key);
	if (request->is_inject)
		return fi_inject_write(ep, iov->iov_base, iov->iov_len, peer, address, key);
	if (needs_descriptor(request))
		return (is_read ? fi_readmsg : fi_writemsg)(ep, &message, flags_of(request));
	if (request->segments)
		return (is_read ? fi_readv : fi_writev)(ep, iov, NULL, request->segments, peer,
							address, key, access);
	if (is_read)
		return fi_read(ep, iov->iov_base, iov->iov_len, NULL, peer, address, key, access);
	if (request->has_data)
		return fi_writedata(ep, iov->iov_base, iov->iov_len, NULL, data, peer, address, key,
				    access);
	return fi_write(ep, iov->iov_base, iov->iov_len, NULL, peer, address, key, access);
}

static struct fi_ioc *split(const struct sim_request *request, char *words,
			    struct fi_ioc runs[SIM_MOST_SEGMENTS])
{
	size_t left = request->size / WORD;

	for (unsigned i = 0; i < SIM_MOST_SEGMENTS; i++) {
		runs[i] = (struct fi_ioc){words,
					  i + 1 < request->segments ? sim_below(left + 1) : left};
		words += runs[i].count * WORD;
		left -= runs[i].count;
	}
	return runs;
}

static ssize_t call_update(const struct sim_operation *access, const struct fi_msg_atomic *message)
{
	const struct sim_request *request = &access->request;
	const struct fi_ioc *operands = message->msg_iov;
	uint64_t address = message->rma_iov->addr, key = message->rma_iov->key;
	struct fid_ep *ep = access->owner->ep;

	if (request->is_inject)
		return fi_inject_atomic(ep, operands->addr, operands->count, message->addr, address,
					key, FI_UINT64, request->op);
	if (needs_descriptor(request) || request->has_data)
		return fi_atomicmsg(ep, message, flags_of(request));
	if (request->segments)
		return fi_atomicv(ep, operands, NULL, request->segments, message->addr, address,
				  key, FI_UINT64, request->op, message->context);
	return fi_atomic(ep, operands->addr, operands->count, NULL, message->addr, address, key,
			 FI_UINT64, request->op, message->context);
}

static ssize_t call_fetch(const struct sim_operation *access, const struct fi_msg_atomic *message)
{
	const struct sim_request *request = &access->request;
	const struct fi_ioc *operands = message->msg_iov;
	uint64_t address = message->rma_iov->addr, key = message->rma_iov->key;
	struct fi_ioc results[SIM_MOST_SEGMENTS], compared[SIM_MOST_SEGMENTS];
	bool compares = request->op >= FI_CSWAP;
	struct fid_ep *ep = access->owner->ep;
	size_t count = message->iov_count;

	split(request, access->buffer.given->iov_base, results);
	split(request, (char *)operands->addr + request->size, compared);
	if (needs_descriptor(request) && compares)
		return fi_compare_atomicmsg(ep, message, compared, NULL, count, results, NULL,
					    count, flags_of(request));
	if (needs_descriptor(request))
		return fi_fetch_atomicmsg(ep, message, results, NULL, count, flags_of(request));
	if (request->segments && compares)
		return fi_compare_atomicv(ep, operands, NULL, count, compared, NULL, count, results,
					  NULL, count, message->addr, address, key, FI_UINT64,
					  request->op, message->context);
	if (request->segments)
		return fi_fetch_atomicv(ep, operands, NULL, count, results, NULL, count,
					message->addr, address, key, FI_UINT64, request->op,
					message->context);
	if (compares)
		return fi_compare_atomic(ep, operands->addr, operands->count, NULL, compared->addr,
					 NULL, results->addr, NULL, message->addr, address, key,
					 FI_UINT64, request->op, message->context);
	return fi_fetch_atomic(ep, operands->addr, operands->count, NULL, results->addr, NULL,
			       message->addr, address, key, FI_UINT64, request->op,
			       message->context);
}

static ssize_t call_atomic(struct sim_operation *access, fi_addr_t peer)
{
	const struct sim_request *request = &access->request;
	bool is_fetch = access->kind == SIM_IS_FETCH;
	struct fi_rma_ioc ranges[SIM_MOST_SEGMENTS] = {0};
	struct fi_ioc operands[SIM_MOST_SEGMENTS];
	struct fi_msg_atomic message = {
		.msg_iov = split(request,
				 (is_fetch ? &access->operands : &access->buffer)->given->iov_base,
				 operands),
		.iov_count = request->segments ? request->segments : 1,
		.addr = peer,
		.rma_iov = ranges,
		.rma_iov_count = access->range_count,
		.datatype = FI_UINT64,
		.op = request->op,
		.context = access,
		.data = sim_data_of(access)};

	for (unsigned i = 0; i < access->range_count; i++) {
		struct fi_rma_iov range = name_range(access, i);

		ranges[i] = (struct fi_rma_ioc){range.addr, range.len / WORD, range.key};
	}
	return (is_fetch ? call_fetch : call_update)(access, &message);
}

struct sim_operation *sim_start_access(enum sim_kind kind, struct sim_request request)
{
	bool is_atomic = kind >= SIM_IS_UPDATE;

	request.peer = request.region->owner->process->rank;
	if (request.takes_ticket)
		request.op = FI_SUM;

	struct sim_operation *access = sim_record(kind, request);
	sim_self()->counters[is_atomic		   ? SIM_ATOMICS
			     : kind == SIM_IS_READ ? SIM_READS
						   : SIM_WRITES]++;
	cut_ranges(access);
	sim_buffer_create(&access->buffer, request.size,
			  request.segments && !is_atomic ? request.segments : 1);
	if (kind == SIM_IS_FETCH)
		sim_buffer_create(&access->operands, 2 * request.size, 1);
	sim_effect_predict(access);
	if (kind == SIM_IS_WRITE && access->expected)
		sim_buffer_scatter(&access->buffer, access->expected);
	sim_submit(access, is_atomic ? call_atomic : call_rma);
	return access;
}

void sim_fence_injects(void)
{
	const struct sim_operation *operation;
	bool is_fenced[SIM_MOST_RANKS] = {0};

	for (size_t i = 0; (operation = sim_queue_at(&sim_me()->operations, i)); i++) {
		const struct sim_request *request = &operation->request;

		if (!sim_is_access(operation) || !request->is_inject || operation->settled_at ||
		    is_fenced[request->peer])
			continue;
		is_fenced[request->peer] = true;
		SIM_WRITE(.region = request->region, .flags = FI_FENCE,
			  .tolerated_error = request->tolerated_error);
	}
}
