/* fi_atomic(3). Every call comes down to one access, with its elements counted in bytes. */
#include "fabric/endpoint.h"

#define IS_SAME(name) \
	_Static_assert((int)FI_##name == (int)BRAID_##name, "no translation is needed")
IS_SAME(MIN);
IS_SAME(MAX);
IS_SAME(SUM);
IS_SAME(PROD);
IS_SAME(LOR);
IS_SAME(LAND);
IS_SAME(BOR);
IS_SAME(BAND);
IS_SAME(LXOR);
IS_SAME(BXOR);
IS_SAME(ATOMIC_READ);
IS_SAME(ATOMIC_WRITE);
IS_SAME(CSWAP);
IS_SAME(CSWAP_NE);
IS_SAME(CSWAP_LE);
IS_SAME(CSWAP_LT);
IS_SAME(CSWAP_GE);
IS_SAME(CSWAP_GT);
IS_SAME(MSWAP);
IS_SAME(INT8);
IS_SAME(UINT8);
IS_SAME(INT16);
IS_SAME(UINT16);
IS_SAME(INT32);
IS_SAME(UINT32);
IS_SAME(INT64);
IS_SAME(UINT64);
IS_SAME(FLOAT);
IS_SAME(DOUBLE);
IS_SAME(FLOAT_COMPLEX);
IS_SAME(DOUBLE_COMPLEX);
IS_SAME(LONG_DOUBLE);
IS_SAME(LONG_DOUBLE_COMPLEX);
IS_SAME(INT128);
IS_SAME(UINT128);

struct elements {
	const struct fi_ioc *runs;
	size_t count;
};

#define NONE ((struct elements){0})
#define MANY(runs, count) ((struct elements){runs, count})
#define ONE(buffer) MANY((&(struct fi_ioc){(void *)(buffer), count}), 1)

/* `family` is 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC. 0 if it has no such operation. */
static size_t element_size(uint64_t family, enum fi_datatype datatype, enum fi_op op)
{
	/* libfabric gives the numbers of braid's pairs to other types. */
	if (braid_atomic_is_pair(datatype) ||
	    braid_atomic_compares(op) != (family == FI_COMPARE_ATOMIC) ||
	    (op == FI_ATOMIC_READ && !family))
		return 0;
	return braid_atomic_element_size(op, datatype);
}

int braid_query_atomic(struct fid_domain *domain BRAID_UNUSED, enum fi_datatype datatype,
		       enum fi_op op, struct fi_atomic_attr *attributes, uint64_t flags)
{
	size_t size = element_size(flags, datatype, op);

	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
		return -FI_EBADFLAGS;
	if (!size)
		return -FI_EOPNOTSUPP;
	if (attributes)
		*attributes = (struct fi_atomic_attr){BRAID_ATOMIC_SIZE_MAX / size, size};
	return 0;
}

static int to_buffer(struct elements elements, size_t size, struct braid_buffer *buffer)
{
	struct iovec segments[BRAID_IOV_LIMIT];

	if (elements.count > BRAID_IOV_LIMIT)
		return -FI_EINVAL;
	for (size_t i = 0; i < elements.count; i++) {
		if (elements.runs[i].count > BRAID_ATOMIC_SIZE_MAX)
			return -FI_EMSGSIZE;
		segments[i] = (struct iovec){elements.runs[i].addr, elements.runs[i].count * size};
	}
	braid_buffer_init(buffer, segments, elements.count);
	return buffer->length > BRAID_ATOMIC_SIZE_MAX ? -FI_EMSGSIZE : 0;
}

static ssize_t post(struct fid_ep *fid, uint64_t family, const struct fi_msg_atomic *message,
		    struct elements compared, struct elements results, uint64_t flags)
{
	size_t size = element_size(family, message->datatype, message->op);
	bool has_operands = braid_atomic_operand_count(message->op);
	struct braid_access access = {.head = {.opcode = family ? BRAID_FETCH : BRAID_ATOMIC,
					       .op = message->op,
					       .datatype = message->datatype,
					       .range_count = message->rma_iov_count},
				      .data = message->data};
	int error;

	if (!size)
		return -FI_EOPNOTSUPP;
	if ((error = to_buffer(MANY(message->msg_iov, has_operands ? message->iov_count : 0), size,
			       &access.payload)) ||
	    (error = to_buffer(compared, size, &access.compared)) ||
	    (error = to_buffer(results, size, &access.result)))
		return error;
	if (message->rma_iov_count > BRAID_IOV_LIMIT ||
	    (family && has_operands && access.result.length != access.payload.length) ||
	    (family == FI_COMPARE_ATOMIC && access.compared.length != access.payload.length))
		return -FI_EINVAL;
	for (size_t i = 0; i < message->rma_iov_count; i++) {
		const struct fi_rma_ioc *range = &message->rma_iov[i];

		access.head.ranges[i] = (struct braid_range){
			range->addr, braid_min(range->count, BRAID_ATOMIC_SIZE_MAX) * size,
			range->key};
	}
	return braid_post_access(fid, message->addr, &access, flags, message->context);
}

/* For the calls that name one remote range, as long as the local buffer. */
#define POST(family, operands, compared, results, its_context, flags) \
	post(fid, family, \
	     &(struct fi_msg_atomic){.msg_iov = (operands).runs, \
				     .iov_count = (operands).count, \
				     .addr = target, \
				     .rma_iov = &(struct fi_rma_ioc){address, SIZE_MAX, key}, \
				     .rma_iov_count = 1, \
				     .datatype = datatype, \
				     .op = op, \
				     .context = (its_context)}, \
	     compared, results, flags)
#define TX_FLAGS (braid_ep_of(fid)->tx.op_flags)

static ssize_t update(struct fid_ep *fid, const void *buffer, size_t count,
		      void *descriptor BRAID_UNUSED, fi_addr_t target, uint64_t address,
		      uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	return POST(0, ONE(buffer), NONE, NONE, context, TX_FLAGS);
}

static ssize_t update_vector(struct fid_ep *fid, const struct fi_ioc *operands,
			     void **descriptors BRAID_UNUSED, size_t count, fi_addr_t target,
			     uint64_t address, uint64_t key, enum fi_datatype datatype,
			     enum fi_op op, void *context)
{
	return POST(0, MANY(operands, count), NONE, NONE, context, TX_FLAGS);
}

static ssize_t update_message(struct fid_ep *fid, const struct fi_msg_atomic *message,
			      uint64_t flags)
{
	return flags & BRAID_UNREPORTED ? -FI_EBADFLAGS : post(fid, 0, message, NONE, NONE, flags);
}

static ssize_t inject(struct fid_ep *fid, const void *buffer, size_t count, fi_addr_t target,
		      uint64_t address, uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
	return POST(0, ONE(buffer), NONE, NONE, NULL, FI_INJECT | BRAID_UNREPORTED);
}

static ssize_t fetch(struct fid_ep *fid, const void *buffer, size_t count,
		     void *descriptor BRAID_UNUSED, void *result,
		     void *result_descriptor BRAID_UNUSED, fi_addr_t target, uint64_t address,
		     uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	return POST(FI_FETCH_ATOMIC, ONE(buffer), NONE, ONE(result), context, TX_FLAGS);
}

static ssize_t fetch_vector(struct fid_ep *fid, const struct fi_ioc *operands,
			    void **descriptors BRAID_UNUSED, size_t count, struct fi_ioc *results,
			    void **result_descriptors BRAID_UNUSED, size_t result_count,
			    fi_addr_t target, uint64_t address, uint64_t key,
			    enum fi_datatype datatype, enum fi_op op, void *context)
{
	return POST(FI_FETCH_ATOMIC, MANY(operands, count), NONE, MANY(results, result_count),
		    context, TX_FLAGS);
}

static ssize_t fetch_message(struct fid_ep *fid, const struct fi_msg_atomic *message,
			     struct fi_ioc *results, void **result_descriptors BRAID_UNUSED,
			     size_t result_count, uint64_t flags)
{
	if (flags & BRAID_UNREPORTED)
		return -FI_EBADFLAGS;
	return post(fid, FI_FETCH_ATOMIC, message, NONE, MANY(results, result_count), flags);
}

static ssize_t compare(struct fid_ep *fid, const void *buffer, size_t count,
		       void *descriptor BRAID_UNUSED, const void *compared,
		       void *compared_descriptor BRAID_UNUSED, void *result,
		       void *result_descriptor BRAID_UNUSED, fi_addr_t target, uint64_t address,
		       uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	return POST(FI_COMPARE_ATOMIC, ONE(buffer), ONE(compared), ONE(result), context, TX_FLAGS);
}

static ssize_t compare_vector(struct fid_ep *fid, const struct fi_ioc *operands,
			      void **descriptors BRAID_UNUSED, size_t count,
			      const struct fi_ioc *compared,
			      void **compared_descriptors BRAID_UNUSED, size_t compared_count,
			      struct fi_ioc *results, void **result_descriptors BRAID_UNUSED,
			      size_t result_count, fi_addr_t target, uint64_t address, uint64_t key,
			      enum fi_datatype datatype, enum fi_op op, void *context)
{
	return POST(FI_COMPARE_ATOMIC, MANY(operands, count), MANY(compared, compared_count),
		    MANY(results, result_count), context, TX_FLAGS);
}

static ssize_t compare_message(struct fid_ep *fid, const struct fi_msg_atomic *message,
			       const struct fi_ioc *compared,
			       void **compared_descriptors BRAID_UNUSED, size_t compared_count,
			       struct fi_ioc *results, void **result_descriptors BRAID_UNUSED,
			       size_t result_count, uint64_t flags)
{
	if (flags & BRAID_UNREPORTED)
		return -FI_EBADFLAGS;
	return post(fid, FI_COMPARE_ATOMIC, message, MANY(compared, compared_count),
		    MANY(results, result_count), flags);
}

static int count_limit(uint64_t family, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	struct fi_atomic_attr attributes;
	int error = braid_query_atomic(NULL, datatype, op, &attributes, family);

	if (!error && count)
		*count = attributes.count;
	return error;
}

static int can_update(struct fid_ep *fid BRAID_UNUSED, enum fi_datatype datatype, enum fi_op op,
		      size_t *count)
{
	return count_limit(0, datatype, op, count);
}

static int can_fetch(struct fid_ep *fid BRAID_UNUSED, enum fi_datatype datatype, enum fi_op op,
		     size_t *count)
{
	return count_limit(FI_FETCH_ATOMIC, datatype, op, count);
}

static int can_compare(struct fid_ep *fid BRAID_UNUSED, enum fi_datatype datatype, enum fi_op op,
		       size_t *count)
{
	return count_limit(FI_COMPARE_ATOMIC, datatype, op, count);
}

struct fi_ops_atomic braid_atomic_ops = {
	.size = sizeof(braid_atomic_ops),
	.write = update,
	.writev = update_vector,
	.writemsg = update_message,
	.inject = inject,
	.readwrite = fetch,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_message,
	.compwrite = compare,
	.compwritev = compare_vector,
	.compwritemsg = compare_message,
	.writevalid = can_update,
	.readwritevalid = can_fetch,
	.compwritevalid = can_compare,
};
