/* Every atomic operation on every datatype, against a model that works in the widest types. */
#include <complex.h>
#include <rdma/fi_atomic.h>
#include <string.h>

#include "tests/provider/support/area.h"

#define WIDEST sizeof(long double complex)

typedef unsigned __int128 bits_t;

enum kind {
	SIGNED,
	UNSIGNED,
	REAL,
	COMPLEX
};

static const struct type {
	enum fi_datatype name;
	enum kind kind;
	size_t size;
} types[] = {
	{FI_INT8, SIGNED, 1},
	{FI_UINT8, UNSIGNED, 1},
	{FI_INT16, SIGNED, 2},
	{FI_UINT16, UNSIGNED, 2},
	{FI_INT32, SIGNED, 4},
	{FI_UINT32, UNSIGNED, 4},
	{FI_INT64, SIGNED, 8},
	{FI_UINT64, UNSIGNED, 8},
	{FI_INT128, SIGNED, 16},
	{FI_UINT128, UNSIGNED, 16},
	{FI_FLOAT, REAL, sizeof(float)},
	{FI_DOUBLE, REAL, sizeof(double)},
	{FI_LONG_DOUBLE, REAL, sizeof(long double)},
	{FI_FLOAT_COMPLEX, COMPLEX, 2 * sizeof(float)},
	{FI_DOUBLE_COMPLEX, COMPLEX, 2 * sizeof(double)},
	{FI_LONG_DOUBLE_COMPLEX, COMPLEX, WIDEST},
};

/* Target, operand and compared value: each order of them, zeroes, signs, and sums that wrap. */
static const int samples[][3] = {
	{5, 3, 5}, {5, 9, 4}, {5, 12, 6}, {-7, 2, 1},	  {2, -7, -1},
	{0, 6, 0}, {6, 0, 3}, {0, 0, -2}, {120, 100, 85}, {-3, -3, -3},
};
#define SAMPLES COUNT_OF(samples)

/* An integer uses `bits`, cut to its width, and a floating type uses `number`. */
struct value {
	bits_t bits;
	long double complex number;
};

static struct value make(const struct type *type, bits_t bits, long double complex number)
{
	if (type->kind <= UNSIGNED)
		return (struct value){.bits = bits & (~(bits_t)0 >> (128 - 8 * type->size))};
	return (struct value){.number = type->kind == REAL ? creall(number) : number};
}

/* Quarters and halves, so that every result is exact in a float. */
static struct value sample(const struct type *type, int number)
{
	return make(type, number, number * (0.25L + 0.5L * I));
}

static bool is_equal(struct value one, struct value other)
{
	return one.bits == other.bits && one.number == other.number;
}

static bool is_less(const struct type *type, struct value one, struct value other)
{
	bits_t sign = type->kind == SIGNED ? (bits_t)1 << (8 * type->size - 1) : 0;

	return (one.bits ^ sign) < (other.bits ^ sign) || creall(one.number) < creall(other.number);
}

static struct value model(const struct type *type, enum fi_op op, struct value old,
			  struct value operand, struct value compared)
{
	bool is_set = old.bits || old.number != 0, sets = operand.bits || operand.number != 0;
	bool is_below = is_less(type, compared, old), is_same = is_equal(compared, old);
	const struct value results[] = {
		[FI_MIN] = is_less(type, operand, old) ? operand : old,
		[FI_MAX] = is_less(type, old, operand) ? operand : old,
		[FI_SUM] = make(type, old.bits + operand.bits, old.number + operand.number),
		[FI_PROD] = make(type, old.bits * operand.bits, old.number * operand.number),
		[FI_LOR] = make(type, is_set || sets, is_set || sets),
		[FI_LAND] = make(type, is_set && sets, is_set && sets),
		[FI_LXOR] = make(type, is_set != sets, is_set != sets),
		[FI_BOR] = make(type, old.bits | operand.bits, 0),
		[FI_BAND] = make(type, old.bits & operand.bits, 0),
		[FI_BXOR] = make(type, old.bits ^ operand.bits, 0),
		[FI_ATOMIC_READ] = old,
		[FI_ATOMIC_WRITE] = operand,
		[FI_CSWAP] = is_same ? operand : old,
		[FI_CSWAP_NE] = is_same ? old : operand,
		[FI_CSWAP_LE] = is_below || is_same ? operand : old,
		[FI_CSWAP_LT] = is_below ? operand : old,
		[FI_CSWAP_GE] = is_below ? old : operand,
		[FI_CSWAP_GT] = is_below || is_same ? old : operand,
		[FI_MSWAP] = make(type, old.bits ^ ((old.bits ^ operand.bits) & compared.bits), 0),
	};

	return results[op];
}

static bool is_defined(const struct type *type, enum fi_op op)
{
	if (op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP)
		return type->kind <= UNSIGNED;
	return type->kind != COMPLEX || (op != FI_MIN && op != FI_MAX && op < FI_CSWAP_LE);
}

/* A real number is the first half of a complex one. */
union element {
	bits_t bits;
	float complex narrow;
	double complex middle;
	long double complex wide;
};

static size_t part_size(const struct type *type)
{
	return type->kind == COMPLEX ? type->size / 2 : type->size;
}

static void store(const struct type *type, uint8_t *array, size_t index, struct value value)
{
	union element element = {.wide = value.number};

	if (type->kind <= UNSIGNED)
		element.bits = value.bits;
	else if (part_size(type) == sizeof(float))
		element.narrow = value.number;
	else if (part_size(type) == sizeof(double))
		element.middle = value.number;
	memcpy(array + index * type->size, &element, type->size);
}

static struct value load(const struct type *type, const uint8_t *array, size_t index)
{
	union element element = {.wide = 0};

	memcpy(&element, array + index * type->size, type->size);
	return make(type, element.bits,
		    part_size(type) == sizeof(float)	? element.narrow
		    : part_size(type) == sizeof(double) ? element.middle
							: element.wide);
}

enum family {
	UPDATE,
	FETCH,
	COMPARE
};
enum form {
	PLAIN,
	VECTOR,
	MESSAGE,
	FORMS
};

struct call {
	const struct type *type;
	enum fi_op op;
	enum family family;
	uint8_t operands[SAMPLES * WIDEST], compared[SAMPLES * WIDEST];
	struct operation *operation; /* its buffer takes the old values */
	uint64_t at, key;
};

static int ask_validity(const struct call *call, size_t *count)
{
	if (call->family == COMPARE)
		return fi_compare_atomicvalid(sender->ep, call->type->name, call->op, count);
	if (call->family == FETCH)
		return fi_fetch_atomicvalid(sender->ep, call->type->name, call->op, count);
	return fi_atomicvalid(sender->ep, call->type->name, call->op, count);
}

/* Each list is cut at a place of its own. */
static ssize_t post(struct call *call, enum form form)
{
	struct fid_ep *ep = sender->ep;
	enum fi_datatype name = call->type->name;
	size_t size = call->type->size;
	uint8_t *old = call->operation->buffer.data;
	struct fi_ioc operands[] = {{call->operands, 1}, {call->operands + size, SAMPLES - 1}};
	struct fi_ioc compared[] = {{call->compared, 2}, {call->compared + 2 * size, SAMPLES - 2}};
	struct fi_ioc results[] = {{old, 3}, {old + 3 * size, SAMPLES - 3}};
	struct fi_rma_ioc ranges[] = {{call->at, 4, call->key},
				      {call->at + 4 * size, SAMPLES - 4, call->key}};
	struct fi_msg_atomic message = {operands,	 NULL, 2, 0, ranges, 2, name, call->op,
					call->operation, 0};

#define TARGET 0, call->at, call->key, name, call->op, call->operation
	switch (call->family * FORMS + form) {
	case UPDATE *FORMS + PLAIN:
		return fi_atomic(ep, call->operands, SAMPLES, NULL, TARGET);
	case UPDATE *FORMS + VECTOR:
		return fi_atomicv(ep, operands, NULL, 2, TARGET);
	case UPDATE *FORMS + MESSAGE:
		return fi_atomicmsg(ep, &message, FI_COMPLETION);
	case FETCH *FORMS + PLAIN:
		return fi_fetch_atomic(ep, call->operands, SAMPLES, NULL, old, NULL, TARGET);
	case FETCH *FORMS + VECTOR:
		return fi_fetch_atomicv(ep, operands, NULL, 2, results, NULL, 2, TARGET);
	case FETCH *FORMS + MESSAGE:
		return fi_fetch_atomicmsg(ep, &message, results, NULL, 2, FI_COMPLETION);
	case COMPARE *FORMS + PLAIN:
		return fi_compare_atomic(ep, call->operands, SAMPLES, NULL, call->compared, NULL,
					 old, NULL, TARGET);
	case COMPARE *FORMS + VECTOR:
		return fi_compare_atomicv(ep, operands, NULL, 2, compared, NULL, 2, results, NULL,
					  2, TARGET);
	default:
		return fi_compare_atomicmsg(ep, &message, compared, NULL, 2, results, NULL, 2,
					    FI_COMPLETION);
	}
}

static void check_call(struct call *call, enum form form, const struct area *area, size_t offset)
{
	const struct type *type = call->type;
	uint8_t *target = area->buffer.data + offset;

	for (size_t i = 0; i < SAMPLES; i++) {
		store(type, target, i, sample(type, samples[i][0]));
		store(type, call->operands, i, sample(type, samples[i][1]));
		store(type, call->compared, i, sample(type, samples[i][2]));
	}
	call->at = area->base + offset;
	call->key = area->key;
	call->operation = receive_prepare((struct message){0}, SAMPLES * type->size);
	POST(post(call, form));
	await_outcome(call->operation, 0);
	for (size_t i = 0; i < SAMPLES; i++) {
		struct value old = sample(type, samples[i][0]);
		struct value new = model(type, call->op, old, sample(type, samples[i][1]),
					 sample(type, samples[i][2]));

		if (!is_equal(load(type, target, i), new) ||
		    (call->family != UPDATE &&
		     !is_equal(load(type, call->operation->buffer.data, i), old)))
			tap_fail(__FILE__, __LINE__,
				 "datatype %d, op %d, family %d, form %d: sample %zu", type->name,
				 call->op, call->family, form, i);
	}
	access_finish(call->operation, FI_ATOMIC | (call->family == UPDATE ? FI_WRITE : FI_READ));
	memset(target, BLANK_BYTE, SAMPLES * type->size);
	area_check(area, 0, (struct message){0});
}

/* Aligned elements and others take different code. The lab has time for one variant of each. */
static void check_variants(struct call *call, const struct area *area)
{
	static unsigned turn;
	size_t aligned = -(uintptr_t)area->buffer.data % WIDEST, count = 0;
	bool is_offered = is_defined(call->type, call->op) &&
			  (call->op >= FI_CSWAP) == (call->family == COMPARE) &&
			  (call->op != FI_ATOMIC_READ || call->family == FETCH);

	CHECK_EQ(ask_validity(call, &count), is_offered ? 0 : -FI_EOPNOTSUPP);
	if (!is_offered)
		return;
	CHECK(count >= SAMPLES);
	for (unsigned left = is_emulated() ? 1 : 2 * FORMS; left--; turn++)
		check_call(call, turn % FORMS, area, aligned + turn % 2);
}

static void every_operation_on_every_datatype(void)
{
	open_access_pair();
	struct area area = area_open(receiver, (SAMPLES + 1) * WIDEST, ALL_RIGHTS);
	struct call call;

	for (call.type = types; call.type < types + COUNT_OF(types); call.type++)
		for (call.op = FI_MIN; call.op <= FI_MSWAP; call.op++)
			for (call.family = UPDATE; call.family <= COMPARE; call.family++)
				check_variants(&call, &area);
	/* The core has pairs with the next numbers, which libfabric 2 gives to short floats. */
	for (int later = FI_UINT128 + 1; later < FI_UINT128 + 16; later++)
		CHECK_EQ(fi_atomicvalid(sender->ep, later, FI_MAX, &(size_t){0}), -FI_EOPNOTSUPP);
	area_close(&area);
	close_all();
}

/* Each sum takes several frames. Doubling and adding do not commute, so the order shows too. */
static void the_longest_atomics_keep_their_order(void)
{
	static uint32_t target[8 * KIB], operands[COUNT_OF(target)], old[COUNT_OF(target)];
	struct operation *fetch = receive_prepare((struct message){0}, 0);
	size_t count;

	open_access_pair();
	struct area area = area_over(receiver, target, sizeof(target), ALL_RIGHTS);

	CHECK_EQ(fi_atomicvalid(sender->ep, FI_UINT32, FI_SUM, &count), 0);
	CHECK(count < COUNT_OF(target));
	for (size_t i = 0; i < count; i++)
		operands[i] = i + 1;
	for (int round = 0; round < 2; round++) {
		POST(fi_inject_atomic(sender->ep, operands, count, 0, area.base, area.key,
				      FI_UINT32, FI_SUM));
		POST(fi_inject_atomic(sender->ep, &(uint32_t){2}, 1, 0, area.base, area.key,
				      FI_UINT32, FI_PROD));
	}
	POST(fi_fetch_atomic(sender->ep, NULL, count, NULL, old, NULL, 0, area.base, area.key,
			     FI_UINT32, FI_ATOMIC_READ, fetch));
	access_finish(fetch, FI_ATOMIC | FI_READ);
	for (size_t i = 0; i <= count; i++)
		CHECK(old[i] == target[i] && old[i] == (i ? 2 * operands[i] : 6));
	CHECK_EQ(fi_atomic(sender->ep, operands, count + 1, NULL, 0, area.base, area.key, FI_UINT32,
			   FI_SUM, NULL),
		 -FI_EMSGSIZE);
	area_close(&area);
	close_all();
}

const struct tap_test atomic_tests[] = {
	TAP_TEST(every_operation_on_every_datatype),
	TAP_TEST(the_longest_atomics_keep_their_order),
	{0},
};
