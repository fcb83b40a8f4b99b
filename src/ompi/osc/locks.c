/*
 * A lock is one word at its target, which origins change by atomic operations. From its low end it
 * has the count of readers, whether a writer holds it, the ticket that is served, and the next
 * ticket. Writers go in the order of their tickets, each when there is no reader.
 *
 * A reader waits only for the writer that holds the lock. If it also waited for those in line, two
 * ranks in MPI_Win_lock_all could wait for each other.
 */
#include "ompi/osc/window.h"

#define READER 1ULL
#define HELD (1ULL << 24)
#define TICKET_BITS 19
#define TICKET_MASK ((1U << TICKET_BITS) - 1)
#define SERVED_SHIFT 25
/* At the top, so that it wraps by itself. */
#define NEXT_SHIFT (64 - TICKET_BITS)

/* Between two looks at a word, so that those who wait leave its target time to serve the holder. */
#define PAUSE_MIN_NS BRAID_US
#define PAUSE_MAX_NS (256 * BRAID_US)
/* How long a reader lets writers go first. Readers that overlap would otherwise starve them. */
#define YIELD_NS (10 * BRAID_MS)

struct word {
	struct osc_window *window;
	int rank;
	enum osc_lock lock;
	uint64_t seen;
	uint64_t pause_ns;
	int error;
};

static uint32_t served(uint64_t value)
{
	return value >> SERVED_SHIFT & TICKET_MASK;
}

static bool has_writers(uint64_t value)
{
	return served(value) != value >> NEXT_SHIFT;
}

static struct braid_buffer buffer_of(uint64_t *value)
{
	return (struct braid_buffer){
		.length = sizeof(*value), .count = 1, .segments = {{value, sizeof(*value)}}};
}

/* Unless it `is_awaited`, it gives no old value, and the window's next flush gives its error. */
static void operate(struct word *word, enum braid_op op, uint64_t operand, bool is_awaited)
{
	const struct osc_target *target = &word->window->targets[word->rank];
	uint64_t compared = word->seen;
	struct pml_waiter waiter;

	if (target->locks) {
		braid_atomic_apply(op, BRAID_UINT64, (char *)&target->locks[word->lock],
				   (char *)&operand, (char *)&compared, sizeof(operand));
		word->seen = operand;
		return;
	}

	struct braid_access access = {.head = {.opcode = is_awaited ? BRAID_FETCH : BRAID_ATOMIC,
					       .op = op,
					       .datatype = BRAID_UINT64,
					       .range_count = 1,
					       .ranges = {{word->lock * sizeof(operand),
							   sizeof(operand), target->key + 1}}},
				      .payload = buffer_of(&operand),
				      .flags = BRAID_INJECT};
	if (braid_atomic_compares(op))
		access.compared = buffer_of(&compared);
	if (is_awaited)
		access.result = buffer_of(&word->seen);
	pml_waiter_init(&waiter);
	word->error = osc_access(word->window, word->rank, &access, is_awaited ? &waiter : NULL);
}

static void add(struct word *word, uint64_t amount)
{
	operate(word, BRAID_SUM, amount, true);
	word->seen += amount;
}

static void look_again(struct word *word)
{
	uint64_t until_ns = braid_host_now_ns() + word->pause_ns;

	do
		opal_progress();
	while (braid_host_now_ns() < until_ns);
	if (!word->window->targets[word->rank].locks)
		word->pause_ns =
			braid_min(braid_max(2 * word->pause_ns, PAUSE_MIN_NS), PAUSE_MAX_NS);
	add(word, 0);
}

int osc_lock_shared(struct osc_window *window, int rank, bool may_yield)
{
	struct word word = {.window = window, .rank = rank, .lock = OSC_EPOCH_LOCK};

	add(&word, READER);
	if (!word.error && may_yield && has_writers(word.seen) && !(word.seen & HELD)) {
		uint64_t until_ns = braid_host_now_ns() + YIELD_NS;
		uint32_t first = served(word.seen);

		add(&word, -READER);
		while (!word.error && !(word.seen & HELD) && served(word.seen) == first &&
		       braid_host_now_ns() < until_ns)
			look_again(&word);
		if (!word.error)
			add(&word, READER);
	}
	/* Ends: MPI lets it wait for the holder. No other writer gets in, since we are counted. */
	while (!word.error && word.seen & HELD)
		look_again(&word);
	return word.error;
}

/* Only readers look at it, and setting it takes a round trip. The accumulates' lock has none. */
static uint64_t held_bit(enum osc_lock lock)
{
	return lock == OSC_EPOCH_LOCK ? HELD : 0;
}

int osc_lock_exclusive(struct osc_window *window, int rank, enum osc_lock lock, uint32_t *ticket)
{
	struct word word = {.window = window, .rank = rank, .lock = lock};

	add(&word, 1ULL << NEXT_SHIFT);
	*ticket = ((word.seen >> NEXT_SHIFT) - 1) & TICKET_MASK;
	/* Ends: MPI lets it wait for the holders. */
	while (!word.error) {
		uint64_t expected = word.seen;

		if (served(expected) != *ticket || expected & (HELD - 1)) {
			look_again(&word);
			continue;
		}
		if (!held_bit(lock))
			break;
		operate(&word, BRAID_CSWAP, expected | HELD, true);
		if (word.seen == expected)
			break;
	}
	return word.error;
}

static int release(struct word word, uint64_t change)
{
	operate(&word, BRAID_SUM, change, false);
	return word.error;
}

int osc_unlock_shared(struct osc_window *window, int rank)
{
	return release((struct word){.window = window, .rank = rank, .lock = OSC_EPOCH_LOCK},
		       -READER);
}

int osc_unlock_exclusive(struct osc_window *window, int rank, enum osc_lock lock, uint32_t ticket)
{
	uint64_t step = (uint64_t)((ticket + 1) & TICKET_MASK) - ticket;

	return release((struct word){.window = window, .rank = rank, .lock = lock},
		       (step << SERVED_SHIFT) - held_bit(lock));
}
