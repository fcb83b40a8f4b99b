/* Atomic operations on this process's memory. */
#ifndef BRAID_ACCESS_ARITHMETIC_H
#define BRAID_ACCESS_ARITHMETIC_H

#include "base/request.h"

/*
 * Applies a defined operation to each element of `size` bytes at `target`, and leaves its old value
 * in place of its operand. An aligned element of up to 8 bytes is changed by the processor's own
 * atomic instruction, so that other processes which share it lose no update.
 */
void braid_atomic_apply(unsigned op, unsigned datatype, char *target, char *operands,
			const char *compared, size_t size);

#endif
