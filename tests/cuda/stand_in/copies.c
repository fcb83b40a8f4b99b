/* Copies, and when each kind returns. */
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/stand_in/internal.h"

static size_t limit_to_allocation(const char *address, size_t size)
{
	const struct allocation *allocation = find_allocation(address);
	size_t left = allocation ? (size_t)(allocation->start + allocation->size - address) : size;

	return left < size ? left : size;
}

/* A range may go on into the next mapping of the same reserved range, and into nothing else. */
static bool is_whole(const char *address, size_t size)
{
	const struct allocation *first = find_allocation(address);

	for (size_t at = 0; first && at < size; at += limit_to_allocation(address + at, size)) {
		const struct allocation *next = find_allocation(address + at);

		if (!next || range_of(next) != range_of(first))
			return false;
	}
	return true;
}

/* Addresses are looked up only now, so a copy that outlives its memory faults. */
static void run_copy(const struct work *work)
{
	for (size_t at = 0, step; at < work->size; at += step) {
		const char *from = (const char *)work->from + at, *to = (char *)work->to + at;

		step = limit_to_allocation(to, limit_to_allocation(from, work->size - at));
		memcpy(behind(to), behind(from), step);
	}
}

static void run_copy_of_snapshot(const struct work *work)
{
	run_copy(work);
	free((void *)work->from);
}

static CUresult start_copy(void *to, const void *from, size_t size, CUstream stream)
{
	struct work work = {run_copy, to, from, size};

	if (stand_in_faults.fails_copies || !is_whole(to, size) || !is_whole(from, size))
		return CUDA_ERROR_INVALID_VALUE;
	if (size && !find_allocation(from)) {
		void *snapshot = malloc(size);

		if (!snapshot)
			return CUDA_ERROR_OUT_OF_MEMORY;
		work = (struct work){run_copy_of_snapshot, to, memcpy(snapshot, from, size), size};
	}
	submit(stream, work);
	if (!find_allocation(to))
		await_stream(stream);
	return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(void *to, const void *from, size_t size, CUstream stream)
{
	ENTER(NEEDS_CONTEXT);
	return start_copy(to, from, size, stream);
}

static bool lets_copy_return_early(const void *address)
{
	const struct allocation *allocation = find_allocation(address);

	return allocation && allocation->kind >= PLAIN_DEVICE && !allocation->syncs_copies;
}

CUresult cuMemcpy(void *to, const void *from, size_t size)
{
	ENTER(NEEDS_CONTEXT);
	CUresult result = start_copy(to, from, size, NULL);

	if (!result && !(lets_copy_return_early(to) &&
			 (!find_allocation(from) || lets_copy_return_early(from))))
		await_stream(NULL);
	return result;
}
