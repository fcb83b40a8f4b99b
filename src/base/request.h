/* The operations that a front end gives to the core. core/core.h has the calls and their rules. */
#ifndef BRAID_BASE_REQUEST_H
#define BRAID_BASE_REQUEST_H

#include "base/buffer.h"

#define BRAID_LENGTH_BITS 48
/* More than a process can map. */
#define BRAID_LENGTH_MAX ((1ULL << BRAID_LENGTH_BITS) - 1)
#define BRAID_INJECT_MAX (8 * BRAID_KIB)
#define BRAID_ATOMIC_SIZE_MAX (8 * BRAID_KIB)
/* Per peer: sends that wait for its channel, and unfinished accesses. See BRAID_MAY_REFUSE. */
#define BRAID_BACKLOG_MAX 1024

/* In place of an error: the endpoint is closing, and the application is to hear nothing. */
#define BRAID_DISCARDED (-1)

#define BRAID_NO_NAME UINT64_MAX

enum braid_flags {
	/* Tagged and untagged messages never match each other. */
	BRAID_TAGGED = 1 << 0,
	BRAID_WITH_DATA = 1 << 1,
	/* The buffer, of at most BRAID_INJECT_MAX, is the caller's again when the call returns. */
	BRAID_INJECT = 1 << 2,
	/* It starts when all earlier sends and accesses to the peer have finished. */
	BRAID_FENCE = 1 << 3,
	/* A send finishes only when it has reached the peer, or when a receive has matched it. */
	BRAID_AWAIT_ARRIVAL = 1 << 4,
	BRAID_AWAIT_MATCH = 1 << 5,
	/* The application will not hear of its end, so the call fails if the peer has gone. */
	BRAID_UNAWAITED = 1 << 6,
	/* The call gives -EAGAIN rather than pass BRAID_BACKLOG_MAX. */
	BRAID_MAY_REFUSE = 1 << 7,
	/*
	 * The caller polls before its application can take the send as done, so it may be batched.
	 */
	BRAID_POLL_FOLLOWS = 1 << 8,
	/* A receive that takes many messages, each in a part. See braid_divide_fn. */
	BRAID_DIVISIBLE = 1 << 9,
	/* The first that the core keeps for itself. */
	BRAID_INNER_FLAG = 1 << 16,
};

struct braid_bindings;

struct braid_status {
	void *context; /* the caller's own word, by which it can cancel a receive */
	size_t length; /* of a message, which may be more than the buffer took */
	uint64_t tag, data;
	/* Of a message: its sender's name, if `find_name` is set, and whose bindings it came by. */
	uint64_t source;
	const struct braid_bindings *bound;
	unsigned flags; /* BRAID_TAGGED and BRAID_WITH_DATA */
	/* 0, BRAID_DISCARDED or an errno. EMSGSIZE means that the message was cut to the buffer. */
	int error;
	/*
	 * With an error, its reason or NULL. It lasts through the hook, and while the peer is
	 * named.
	 */
	const char *text;
};

/* The caller fills in `hook`, `flags`, `buffer` and `status.context`. */
struct braid_request {
	struct braid_status status;
	/* Gives it back. This runs under the lock and on any thread, and must not call the core. */
	void (*hook)(struct braid_request *request);
	unsigned flags;
	struct braid_buffer buffer;
	uint64_t reserved[23];
};

/*
 * Gives the receive for the next message of a divisible one, under the rules of a hook. If it sets
 * `is_spent`, the whole one finishes first. NULL leaves the message to later receives, or without
 * `is_spent` means that memory is short.
 */
typedef struct braid_request *braid_divide_fn(struct braid_request *whole, size_t length,
					      bool *is_spent);

/* The values of the next three enums are on the wire. */
enum braid_opcode {
	BRAID_WRITE,
	BRAID_READ,
	BRAID_ATOMIC,
	BRAID_FETCH, /* an atomic that gives the old values */
};

enum braid_op {
	BRAID_MIN,
	BRAID_MAX,
	BRAID_SUM,
	BRAID_PROD,
	BRAID_LOR,
	BRAID_LAND,
	BRAID_BOR,
	BRAID_BAND,
	BRAID_LXOR,
	BRAID_BXOR,
	BRAID_ATOMIC_READ,
	BRAID_ATOMIC_WRITE,
	/* The rest compare. */
	BRAID_CSWAP,
	BRAID_CSWAP_NE,
	BRAID_CSWAP_LE,
	BRAID_CSWAP_LT,
	BRAID_CSWAP_GE,
	BRAID_CSWAP_GT,
	BRAID_MSWAP,
};

enum braid_datatype {
	BRAID_INT8,
	BRAID_UINT8,
	BRAID_INT16,
	BRAID_UINT16,
	BRAID_INT32,
	BRAID_UINT32,
	BRAID_INT64,
	BRAID_UINT64,
	BRAID_FLOAT,
	BRAID_DOUBLE,
	BRAID_FLOAT_COMPLEX,
	BRAID_DOUBLE_COMPLEX,
	BRAID_LONG_DOUBLE,
	BRAID_LONG_DOUBLE_COMPLEX,
	BRAID_INT128,
	BRAID_UINT128,
	/*
	 * The rest are a value and then an index, with no padding. BRAID_MIN and BRAID_MAX compare
	 * the values, and of two that are equal keep the lower index.
	 */
	BRAID_INT16_INT32,
	BRAID_INT32_INT32,
	BRAID_INT64_INT32,
	BRAID_FLOAT_INT32,
	BRAID_DOUBLE_INT32,
	BRAID_LONG_DOUBLE_INT32,
	BRAID_FLOAT_FLOAT,
	BRAID_DOUBLE_DOUBLE,
};

static inline bool braid_atomic_is_pair(unsigned datatype)
{
	return datatype >= BRAID_INT16_INT32;
}

static inline bool braid_atomic_compares(unsigned op)
{
	return op >= BRAID_CSWAP;
}

/* How many values an element needs from the initiator. */
static inline unsigned braid_atomic_operand_count(unsigned op)
{
	return op == BRAID_ATOMIC_READ ? 0 : 1 + braid_atomic_compares(op);
}

/* The size of an element, or 0 if the operation is not defined for the datatype. */
BRAID_EXPORT size_t braid_atomic_element_size(unsigned op, unsigned datatype);
/*
 * Applies a defined operation to each element of `size` bytes at `target`, and leaves its old value
 * in place of its operand. An aligned element of up to 8 bytes is changed by the processor's own
 * atomic instruction, so that other processes which share it lose no update. Not for pairs.
 */
BRAID_EXPORT void braid_atomic_apply(unsigned op, unsigned datatype, char *target, char *operands,
				     const char *compared, size_t size);
/* The same within one process. A pair may straddle two segments, which skips its padding. */
void braid_atomic_apply_to_pairs(unsigned op, unsigned datatype, const struct braid_buffer *target,
				 char *operands);

enum braid_rights {
	BRAID_MAY_READ = 1,
	BRAID_MAY_WRITE = 2
};

/* Bytes of a peer's MR. */
struct braid_range {
	uint64_t address, length, key;
};

/* Crosses the wire cut to `range_count` ranges. */
struct braid_access_head {
	uint8_t opcode, op, datatype, range_count, unused[4];
	struct braid_range ranges[BRAID_IOV_LIMIT];
};

static inline bool braid_has_result(unsigned opcode)
{
	return opcode == BRAID_READ || opcode == BRAID_FETCH;
}

/* An RMA or atomic operation. The local buffer sets its length, and the ranges are cut to that. */
struct braid_access {
	struct braid_access_head head;
	struct braid_buffer payload, compared, result;
	uint64_t data;
	unsigned flags;
};

#endif
