/* Message buffers between guard bytes, and the pattern that makes every byte checkable. */
#ifndef BRAID_MPI_TESTS_BUFFER_H
#define BRAID_MPI_TESTS_BUFFER_H

#include <stddef.h>
#include <stdint.h>

/* What a blank buffer and the guards hold. */
#define BLANK_BYTE 0xa5
#define GUARD_SIZE ((size_t)64)

struct buffer {
	uint8_t *data;
	size_t size;
	void *allocation;
};

/* Zeroed memory. Ends the program if there is none. */
void *allocate(size_t count, size_t size);

/* Tells one message from all others; `round` separates the uses of one number. */
uint64_t pattern_seed(int sender, unsigned round, unsigned number);
void pattern_fill(uint8_t *data, size_t size, uint64_t seed);

/* Successive buffers have different alignments. */
struct buffer buffer_blank(size_t size);
struct buffer buffer_filled(size_t size, uint64_t seed);

/*
 * Returns NULL if the first `filled` bytes hold the pattern, and the rest and the guards are
 * blank. Otherwise describes the first wrong byte, in storage that the next call reuses.
 */
const char *buffer_fault(const struct buffer *buffer, size_t filled, uint64_t seed);

/* Wipes the bytes first, so a transport that still reads them delivers a wrong message. */
void buffer_free(struct buffer *buffer);

#endif
