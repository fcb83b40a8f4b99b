/* Atomic operations on this process's memory. */
#include <pthread.h>
#include <string.h>

#include "base/request.h"

#define ELEMENT_SIZE_MAX sizeof(long double _Complex)
#define WORD_SIZE sizeof(uint64_t)
/* A run of elements is combined on the stack, this many bytes at a time. */
#define BLOCK_SIZE 256

#define OP(op) (1U << (op))
#define NUMBER_OPS \
	(OP(BRAID_SUM) | OP(BRAID_PROD) | OP(BRAID_LOR) | OP(BRAID_LAND) | OP(BRAID_LXOR) | \
	 OP(BRAID_ATOMIC_READ) | OP(BRAID_ATOMIC_WRITE) | OP(BRAID_CSWAP) | OP(BRAID_CSWAP_NE))
#define ORDER_OPS \
	(OP(BRAID_MIN) | OP(BRAID_MAX) | OP(BRAID_CSWAP_LE) | OP(BRAID_CSWAP_LT) | \
	 OP(BRAID_CSWAP_GE) | OP(BRAID_CSWAP_GT))
#define BIT_OPS (OP(BRAID_BOR) | OP(BRAID_BAND) | OP(BRAID_BXOR) | OP(BRAID_MSWAP))
#define PAIR_OPS (OP(BRAID_MIN) | OP(BRAID_MAX) | OP(BRAID_ATOMIC_READ) | OP(BRAID_ATOMIC_WRITE))

/* The whole of a case. Each has its own loop, so that the op is looked at only once. */
#define FOR_EACH_IF(condition, change) \
	for (size_t at = 0; at < size; at += sizeof(value)) { \
		memcpy(&value, elements + at, sizeof(value)); \
		memcpy(&operand, operands + at, sizeof(value)); \
		memcpy(&compared, comparands + at, sizeof(value)); \
		if (condition) { \
			change; \
			memcpy(elements + at, &value, sizeof(value)); \
		} \
	} \
	break
#define BECOMES(expression) FOR_EACH_IF(true, value = (expression))
#define TAKES_OPERAND_IF(condition) FOR_EACH_IF(condition, value = operand)

#define COMMON_CASES \
	case BRAID_ATOMIC_WRITE: \
		BECOMES(operand); \
	default: \
		break;

#define NUMBER_CASES \
	case BRAID_LOR: \
		BECOMES(value != 0 || operand != 0); \
	case BRAID_LAND: \
		BECOMES(value != 0 && operand != 0); \
	case BRAID_LXOR: \
		BECOMES((value != 0) != (operand != 0)); \
	case BRAID_CSWAP: \
		TAKES_OPERAND_IF(compared == value); \
	case BRAID_CSWAP_NE: \
		TAKES_OPERAND_IF(compared != value);

#define ORDER_CASES \
	case BRAID_MIN: \
		TAKES_OPERAND_IF(operand < value); \
	case BRAID_MAX: \
		TAKES_OPERAND_IF(operand > value); \
	case BRAID_CSWAP_LE: \
		TAKES_OPERAND_IF(compared <= value); \
	case BRAID_CSWAP_LT: \
		TAKES_OPERAND_IF(compared < value); \
	case BRAID_CSWAP_GE: \
		TAKES_OPERAND_IF(compared >= value); \
	case BRAID_CSWAP_GT: \
		TAKES_OPERAND_IF(compared > value);

#define FLOATING_CASES \
	NUMBER_CASES \
	case BRAID_SUM: \
		BECOMES(value + operand); \
	case BRAID_PROD: \
		BECOMES(value *operand);

/* The built-ins wrap, where signed arithmetic would be undefined. */
#define INTEGER_CASES \
	NUMBER_CASES \
	case BRAID_SUM: \
		FOR_EACH_IF(true, __builtin_add_overflow(value, operand, &value)); \
	case BRAID_PROD: \
		FOR_EACH_IF(true, __builtin_mul_overflow(value, operand, &value)); \
	case BRAID_BOR: \
		BECOMES(value | operand); \
	case BRAID_BAND: \
		BECOMES(value &operand); \
	case BRAID_BXOR: \
		BECOMES(value ^ operand); \
	case BRAID_MSWAP: \
		BECOMES((operand & compared) | (value & ~compared));

#define PAIR(key_type, index_type) \
	struct __attribute__((packed)) { \
		key_type key; \
		index_type index; \
	}
#define WINS_TIE (operand.key == value.key && operand.index < value.index)
#define PAIR_CASES \
	case BRAID_MIN: \
		TAKES_OPERAND_IF(operand.key < value.key || WINS_TIE); \
	case BRAID_MAX: \
		TAKES_OPERAND_IF(operand.key > value.key || WINS_TIE);

/* Changes `size` bytes of elements, and not atomically. No pointer need be aligned. */
typedef void combine_fn(unsigned op, char *elements, const char *operands, const char *comparands,
			size_t size);

#define DEFINE_COMBINE(name, type, cases) \
	static void name(unsigned op, char *elements, const char *operands, \
			 const char *comparands, size_t size) \
	{ \
		type value, operand, compared; \
\
		switch (op) { \
			cases COMMON_CASES \
		} \
	}

DEFINE_COMBINE(combine_int8, int8_t, INTEGER_CASES ORDER_CASES)
DEFINE_COMBINE(combine_uint8, uint8_t, INTEGER_CASES ORDER_CASES)
DEFINE_COMBINE(combine_int16, int16_t, INTEGER_CASES ORDER_CASES)
DEFINE_COMBINE(combine_uint16, uint16_t, INTEGER_CASES ORDER_CASES)
DEFINE_COMBINE(combine_int32, int32_t, INTEGER_CASES ORDER_CASES)
DEFINE_COMBINE(combine_uint32, uint32_t, INTEGER_CASES ORDER_CASES)
DEFINE_COMBINE(combine_int64, int64_t, INTEGER_CASES ORDER_CASES)
DEFINE_COMBINE(combine_uint64, uint64_t, INTEGER_CASES ORDER_CASES)
DEFINE_COMBINE(combine_int128, __int128, INTEGER_CASES ORDER_CASES)
DEFINE_COMBINE(combine_uint128, unsigned __int128, INTEGER_CASES ORDER_CASES)
DEFINE_COMBINE(combine_float, float, FLOATING_CASES ORDER_CASES)
DEFINE_COMBINE(combine_double, double, FLOATING_CASES ORDER_CASES)
DEFINE_COMBINE(combine_long_double, long double, FLOATING_CASES ORDER_CASES)
DEFINE_COMBINE(combine_float_complex, float _Complex, FLOATING_CASES)
DEFINE_COMBINE(combine_double_complex, double _Complex, FLOATING_CASES)
DEFINE_COMBINE(combine_long_double_complex, long double _Complex, FLOATING_CASES)
DEFINE_COMBINE(combine_int16_int32, PAIR(int16_t, int32_t), PAIR_CASES)
DEFINE_COMBINE(combine_int32_int32, PAIR(int32_t, int32_t), PAIR_CASES)
DEFINE_COMBINE(combine_int64_int32, PAIR(int64_t, int32_t), PAIR_CASES)
DEFINE_COMBINE(combine_float_int32, PAIR(float, int32_t), PAIR_CASES)
DEFINE_COMBINE(combine_double_int32, PAIR(double, int32_t), PAIR_CASES)
DEFINE_COMBINE(combine_long_double_int32, PAIR(long double, int32_t), PAIR_CASES)
DEFINE_COMBINE(combine_float_float, PAIR(float, float), PAIR_CASES)
DEFINE_COMBINE(combine_double_double, PAIR(double, double), PAIR_CASES)

static const struct datatype {
	combine_fn *combine;
	size_t size;
	unsigned ops;
} datatypes[] = {
	[BRAID_INT8] = {combine_int8, 1, NUMBER_OPS | ORDER_OPS | BIT_OPS},
	[BRAID_UINT8] = {combine_uint8, 1, NUMBER_OPS | ORDER_OPS | BIT_OPS},
	[BRAID_INT16] = {combine_int16, 2, NUMBER_OPS | ORDER_OPS | BIT_OPS},
	[BRAID_UINT16] = {combine_uint16, 2, NUMBER_OPS | ORDER_OPS | BIT_OPS},
	[BRAID_INT32] = {combine_int32, 4, NUMBER_OPS | ORDER_OPS | BIT_OPS},
	[BRAID_UINT32] = {combine_uint32, 4, NUMBER_OPS | ORDER_OPS | BIT_OPS},
	[BRAID_INT64] = {combine_int64, 8, NUMBER_OPS | ORDER_OPS | BIT_OPS},
	[BRAID_UINT64] = {combine_uint64, 8, NUMBER_OPS | ORDER_OPS | BIT_OPS},
	[BRAID_INT128] = {combine_int128, 16, NUMBER_OPS | ORDER_OPS | BIT_OPS},
	[BRAID_UINT128] = {combine_uint128, 16, NUMBER_OPS | ORDER_OPS | BIT_OPS},
	[BRAID_FLOAT] = {combine_float, sizeof(float), NUMBER_OPS | ORDER_OPS},
	[BRAID_DOUBLE] = {combine_double, sizeof(double), NUMBER_OPS | ORDER_OPS},
	[BRAID_LONG_DOUBLE] = {combine_long_double, sizeof(long double), NUMBER_OPS | ORDER_OPS},
	[BRAID_FLOAT_COMPLEX] = {combine_float_complex, sizeof(float _Complex), NUMBER_OPS},
	[BRAID_DOUBLE_COMPLEX] = {combine_double_complex, sizeof(double _Complex), NUMBER_OPS},
	[BRAID_LONG_DOUBLE_COMPLEX] = {combine_long_double_complex, ELEMENT_SIZE_MAX, NUMBER_OPS},
	[BRAID_INT16_INT32] = {combine_int16_int32, 6, PAIR_OPS},
	[BRAID_INT32_INT32] = {combine_int32_int32, 8, PAIR_OPS},
	[BRAID_INT64_INT32] = {combine_int64_int32, 12, PAIR_OPS},
	[BRAID_FLOAT_INT32] = {combine_float_int32, 8, PAIR_OPS},
	[BRAID_DOUBLE_INT32] = {combine_double_int32, 12, PAIR_OPS},
	[BRAID_LONG_DOUBLE_INT32] = {combine_long_double_int32, sizeof(long double) + 4, PAIR_OPS},
	[BRAID_FLOAT_FLOAT] = {combine_float_float, 8, PAIR_OPS},
	[BRAID_DOUBLE_DOUBLE] = {combine_double_double, 16, PAIR_OPS},
};

size_t braid_atomic_element_size(unsigned op, unsigned datatype)
{
	if (op > BRAID_MSWAP || datatype >= BRAID_COUNT(datatypes))
		return 0;
	return datatypes[datatype].ops & OP(op) ? datatypes[datatype].size : 0;
}

/* On failure, `seen` becomes the word's value now. A word that stays the same is not written. */
#define TRY_EXCHANGE(word, seen, next) \
	((next) == (seen) || __atomic_compare_exchange_n(word, &(seen), next, false, \
							 __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))

/* Ends: the exchange fails only when another processor's has succeeded. */
#define EXCHANGE_LOOP(word) \
	do { \
		word seen = __atomic_load_n((word *)element, __ATOMIC_ACQUIRE), next; \
\
		do { \
			next = seen; \
			type->combine(op, (char *)&next, operand, compared, sizeof(next)); \
		} while (!TRY_EXCHANGE((word *)element, seen, next)); \
		memcpy(operand, &seen, sizeof(seen)); \
	} while (0)

/* For an element that no instruction can exchange, which several workers may change at once. */
static pthread_mutex_t wide_mutex = PTHREAD_MUTEX_INITIALIZER;

static void apply_one(const struct datatype *type, unsigned op, char *element, char *operand,
		      const char *compared)
{
	char old[ELEMENT_SIZE_MAX];

	switch ((uintptr_t)element & (type->size - 1) ? 0 : type->size) {
	case 1:
		EXCHANGE_LOOP(uint8_t);
		break;
	case 2:
		EXCHANGE_LOOP(uint16_t);
		break;
	case 4:
		EXCHANGE_LOOP(uint32_t);
		break;
	case 8:
		EXCHANGE_LOOP(uint64_t);
		break;
	default:
		pthread_mutex_lock(&wide_mutex);
		memcpy(old, element, type->size);
		type->combine(op, element, operand, compared, type->size);
		pthread_mutex_unlock(&wide_mutex);
		memcpy(operand, old, type->size);
	}
}

/* An exchange costs far more than the arithmetic, so a word takes one for all its elements. */
static void apply_to_words(const struct datatype *type, unsigned op, uint64_t *words,
			   char *operands, const char *compared, size_t size)
{
	uint64_t seen[BLOCK_SIZE / WORD_SIZE], next[BLOCK_SIZE / WORD_SIZE];
	size_t count = size / WORD_SIZE;

	for (size_t i = 0; i < count; i++)
		next[i] = seen[i] = __atomic_load_n(&words[i], __ATOMIC_ACQUIRE);
	type->combine(op, (char *)next, operands, compared, size);
	for (size_t i = 0; i < count; i++, operands += WORD_SIZE, compared += WORD_SIZE) {
		while (!TRY_EXCHANGE(&words[i], seen[i], next[i])) {
			next[i] = seen[i];
			type->combine(op, (char *)&next[i], operands, compared, WORD_SIZE);
		}
		memcpy(operands, &seen[i], WORD_SIZE);
	}
}

void braid_atomic_apply(unsigned op, unsigned datatype, char *target, char *operands,
			const char *compared, size_t size)
{
	const struct datatype *type = &datatypes[datatype];

	if (!braid_atomic_compares(op))
		compared = operands;
	for (size_t at = 0, step; at < size; at += step) {
		if (size - at > WORD_SIZE && type->size <= WORD_SIZE &&
		    (uintptr_t)(target + at) % WORD_SIZE == 0) {
			step = braid_min(BLOCK_SIZE, (size - at) / WORD_SIZE * WORD_SIZE);
			apply_to_words(type, op, (uint64_t *)(target + at), operands + at,
				       compared + at, step);
		} else {
			step = type->size;
			apply_one(type, op, target + at, operands + at, compared + at);
		}
	}
}

void braid_atomic_apply_to_pairs(unsigned op, unsigned datatype, const struct braid_buffer *target,
				 char *operands)
{
	const struct datatype *type = &datatypes[datatype];
	char old[ELEMENT_SIZE_MAX], next[ELEMENT_SIZE_MAX];

	pthread_mutex_lock(&wide_mutex);
	for (size_t at = 0; at < target->length; at += type->size) {
		braid_buffer_read(target, at, old, type->size);
		memcpy(next, old, type->size);
		type->combine(op, next, operands + at, operands + at, type->size);
		if (op != BRAID_ATOMIC_READ)
			braid_buffer_write(target, at, next, type->size);
		memcpy(operands + at, old, type->size);
	}
	pthread_mutex_unlock(&wide_mutex);
}
