/* The operations of fi_atomic(3), on this process's memory. */
#ifndef BRAID_OPS_ARITHMETIC_H
#define BRAID_OPS_ARITHMETIC_H

#include <rdma/fi_atomic.h>

#include "base/common.h"

/* The size of an element, or 0 if the operation is not defined for the datatype. */
size_t braid_atomic_element_size(unsigned op, unsigned datatype);

static inline bool braid_atomic_compares(unsigned op)
{
	return op >= FI_CSWAP;
}

/* How many values an element needs from the initiator. */
static inline unsigned braid_atomic_operand_count(unsigned op)
{
	return op == FI_ATOMIC_READ ? 0 : 1 + braid_atomic_compares(op);
}

/*
 * Applies a defined operation to each element of `size` bytes at `target`, and leaves its old value
 * in place of its operand. An aligned element of up to 8 bytes is changed by the processor's own
 * atomic instruction, so that other domains and processes which share it lose no update.
 */
void braid_atomic_apply(unsigned op, unsigned datatype, char *target, char *operands,
			const char *compared, size_t size);

#endif
