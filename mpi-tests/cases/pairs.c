/* Accumulates on pairs of a value and an index, whose padding must stay as it is. */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "mpi-tests/cases/cases.h"
#include "mpi-tests/support/window.h"

struct pair_type {
	MPI_Datatype type;
	size_t extent;
	void (*set)(void *pair, int value, int index);
	bool (*holds)(const void *pair, int value, int index);
};

/* The padding between and after the fields is neither set nor allowed to change. */
#define DEFINE_PAIR(name, value_type, index_type) \
	struct name { \
		value_type value; \
		index_type index; \
	}; \
	static void set_##name(void *pair, int value, int index) \
	{ \
		((volatile struct name *)pair)->value = value; \
		((volatile struct name *)pair)->index = index; \
	} \
	static bool holds_##name(const void *memory, int value, int index) \
	{ \
		const struct name *pair = memory; \
		const uint8_t *bytes = memory; \
\
		for (size_t at = sizeof(pair->value); at < sizeof(*pair); at++) \
			if (at - offsetof(struct name, index) >= sizeof(pair->index) && \
			    bytes[at] != BLANK_BYTE) \
				return false; \
		return pair->value == value && pair->index == index; \
	}
DEFINE_PAIR(short_int, short, int)
DEFINE_PAIR(int_int, int, int)
DEFINE_PAIR(long_int, long, int)
DEFINE_PAIR(float_int, float, int)
DEFINE_PAIR(double_int, double, int)
DEFINE_PAIR(long_double_int, long double, int)
DEFINE_PAIR(float_float, float, float)
DEFINE_PAIR(double_double, double, double)
#define PAIR_TYPE(type, name) \
	((struct pair_type){type, sizeof(struct name), set_##name, holds_##name})

/* Few values, so that ranks often tie. */
static int value_of(int rank, int position)
{
	return (int)(pattern_seed(rank, 0, position) % 4) - 2;
}

/* The lowest rank among those with the extreme value. */
static int winner_at(int position, MPI_Op op)
{
	int sign = op == MPI_MAXLOC ? 1 : -1, winner = 0;

	for (int rank = 1; rank < job.ranks; rank++)
		if (sign * value_of(rank, position) > sign * value_of(winner, position))
			winner = rank;
	return winner;
}

static char *blank_pairs(struct pair_type pair, int count)
{
	return memset(allocate(count, pair.extent), BLANK_BYTE, count * pair.extent);
}

static void expect_winners(struct pair_type pair, const char *pairs, int count, int stride,
			   MPI_Op op)
{
	for (int i = 0; i < count; i++, pairs += stride * pair.extent) {
		int winner = winner_at(i, op);

		if (!pair.holds(pairs, value_of(winner, i), winner))
			job_fault("pair %d of %d, of %zu bytes, is wrong", i, count, pair.extent);
		for (size_t at = pair.extent; at < stride * pair.extent; at++)
			EXPECT_EQ((uint8_t)pairs[at], BLANK_BYTE);
	}
}

/* Each rank stores its own pairs, has all the others compete with them, and fetches the winners. */
static void compete(struct pair_type pair, enum flavor flavor, int count, int stride, MPI_Op op)
{
	struct window window = window_open(flavor, (size_t)count * stride * pair.extent);
	/* Our padding is zeroes, so that it shows if it lands on the target's. */
	char *own = allocate(count, pair.extent), *fetched = blank_pairs(pair, count);
	MPI_Datatype spread;

	MPI_Type_vector(count, 1, stride, pair.type, &spread);
	MPI_Type_commit(&spread);
	for (int i = 0; i < count; i++)
		pair.set(own + i * pair.extent, value_of(job.rank, i), job.rank);
	MPI_Win_fence(0, window.handle);
	MPI_Accumulate(own, count, pair.type, job.rank, window.starts[job.rank], 1, spread,
		       MPI_REPLACE, window.handle);
	MPI_Win_fence(0, window.handle);
	for (int rank = 0; rank < job.ranks; rank++)
		if (rank != job.rank)
			MPI_Accumulate(own, count, pair.type, rank, window.starts[rank], 1, spread,
				       op, window.handle);
	MPI_Win_fence(0, window.handle);
	MPI_Get_accumulate(NULL, 0, pair.type, fetched, count, pair.type, rank_ahead(),
			   window.starts[rank_ahead()], 1, spread, MPI_NO_OP, window.handle);
	MPI_Win_fence(0, window.handle);
	expect_winners(pair, (char *)window.memory.data, count, stride, op);
	expect_winners(pair, fetched, count, 1, op);
	MPI_Type_free(&spread);
	free(own);
	free(fetched);
	window_close(&window, window.memory.size);
}

static void pairs(void)
{
	const struct pair_type types[] = {PAIR_TYPE(MPI_SHORT_INT, short_int),
					  PAIR_TYPE(MPI_2INT, int_int),
					  PAIR_TYPE(MPI_LONG_INT, long_int),
					  PAIR_TYPE(MPI_FLOAT_INT, float_int),
					  PAIR_TYPE(MPI_DOUBLE_INT, double_int),
					  PAIR_TYPE(MPI_LONG_DOUBLE_INT, long_double_int),
					  PAIR_TYPE(MPI_2REAL, float_float),
					  PAIR_TYPE(MPI_2DOUBLE_PRECISION, double_double)};

	for (int i = 0; i < COUNT_OF(types); i++) {
		compete(types[i], CREATED, 37 + scaled(5000), 1, MPI_MAXLOC);
		compete(types[i], DYNAMIC, 37, 2, MPI_MINLOC);
		compete(types[i], ALLOCATED, 37, 1 + i % 2, MPI_MINLOC);
	}
}

const struct test_case pair_cases[] = {
	{"pairs", .everyone = pairs},
	{0},
};
