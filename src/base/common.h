/* Small helpers that every layer uses. */
#ifndef BRAID_BASE_COMMON_H
#define BRAID_BASE_COMMON_H

#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/check.h"

/* libfabric's headers before 2.0 define this too. */
#ifndef container_of
#define container_of(pointer, type, field) ((type *)((char *)(pointer)-offsetof(type, field)))
#endif

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* Keeps a rare case out of the fast path that calls it. */
#define BRAID_SLOW __attribute__((noinline, cold))
/* Inlines every call but those that are BRAID_SLOW, from other files too. */
#define BRAID_FLAT __attribute__((flatten))
#define BRAID_INLINE static inline __attribute__((always_inline))
/* libbraid.so exports it, for the front ends. */
#define BRAID_EXPORT __attribute__((visibility("default")))
#define BRAID_UNUSED __attribute__((unused))
#define BRAID_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/*
 * Marks a struct that is in a header only so that it can be embedded, or used by inline functions.
 * The lint suite lets no code outside the header's folder touch its fields.
 */
#ifdef __clang__
#define BRAID_PRIVATE __attribute__((annotate("private")))
#else
#define BRAID_PRIVATE
#endif

#define BRAID_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define BRAID_KIB ((size_t)1024)
#define BRAID_MIB (1024 * BRAID_KIB)
#define BRAID_CACHE_LINE 64
/* For a message to the user. */
#define BRAID_TEXT_SIZE 400

/* For qsort. */
static inline int braid_compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static inline uint64_t braid_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t braid_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t braid_round_up(uint64_t value, uint64_t unit)
{
	return (value + unit - 1) / unit * unit;
}

/* Whether `length` bytes at `address` lie within the `size` bytes at `base`. */
static inline bool braid_range_is_within(uint64_t address, uint64_t length, uint64_t base,
					 uint64_t size)
{
	return address >= base && length <= size && address - base <= size - length;
}

/* FNV-1a. Pass BRAID_HASH_START, or an earlier result to extend it. */
#define BRAID_HASH_START 0xcbf29ce484222325ULL
static inline uint64_t braid_hash(uint64_t hash, const void *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3ULL;
	return hash;
}

#endif
