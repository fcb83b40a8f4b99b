/*
 * One copy needs nothing of the sender, so it is the yardstick. Two copies are used while their
 * account against it is in credit. Each single copy pays a little in, so that they are tried again,
 * and all failed tries together cost no more than that share of the time.
 */
#include "link/shm_choice.h"

#include "base/host.h"

#define INTEREST_SHARE 32
/* Two copies must win by this much, since they also keep the sender busy. */
#define HANDICAP_SHARE 4
/* Enough to ride out the loss of a time slice, and to let a window of messages start. */
#define CREDIT_NS (4 * (int64_t)BRAID_MS)
#define CREDIT_MESSAGES 128
/* A sender that was stopped must not rule out two copies for good. */
#define DEBT_MAX_NS (40 * (int64_t)BRAID_MS)
/* The first single copies find the caches as two copies left them, so it takes a few. */
#define SINGLES_PER_CHECK 3
#define DOUBLES_PER_CHECK 512
/* A program with only a few long messages never tries the other way. */
#define FIRST_RUN 16

/* The first class has the messages that may go eager. */
static unsigned class_of(size_t length)
{
	static const size_t longest[BRAID_CHOICE_CLASSES] = {128 * BRAID_KIB, 512 * BRAID_KIB,
							     2 * BRAID_MIB, SIZE_MAX};
	unsigned index = 0;

	while (length > longest[index])
		index++;
	return index;
}

/* Senders start the first class as eager messages, and the others by rendezvous. */
void braid_choice_init(struct braid_choice *choice)
{
	*choice = (struct braid_choice){.classes[0].doubles_left = FIRST_RUN};
	for (unsigned i = 1; i < BRAID_CHOICE_CLASSES; i++)
		choice->classes[i] = (struct braid_choice_class){.singles_due = FIRST_RUN,
								 .doubles_left = DOUBLES_PER_CHECK};
}

enum braid_copies braid_choice_best(const struct braid_choice *choice, size_t length)
{
	const struct braid_choice_class *class = &choice->classes[class_of(length)];

	return class->singles_due || class->account_ns < 0 ? BRAID_ONE_COPY : BRAID_TWO_COPIES;
}

bool braid_choice_favours_stream(const struct braid_choice *choice, size_t length)
{
	return braid_choice_best(choice, length) == BRAID_TWO_COPIES &&
	       choice->classes[class_of(length)].account_ns > 0;
}

static int64_t single_ns(const struct braid_choice_class *class, size_t length)
{
	return (int64_t)(class->single_ns_per_byte * (float)length);
}

static void book(struct braid_choice_class *class, size_t length, int64_t gain_ns)
{
	int64_t most_ns = CREDIT_NS + CREDIT_MESSAGES * single_ns(class, length);
	int64_t account_ns = class->account_ns + gain_ns;

	class->account_ns = account_ns > most_ns	? most_ns
			    : account_ns < -DEBT_MAX_NS ? -DEBT_MAX_NS
							: account_ns;
}

void braid_choice_note_start(struct braid_choice *choice, enum braid_copies copies, size_t length,
			     uint64_t now_ns)
{
	struct braid_choice_class *class = &choice->classes[class_of(length)];

	choice->last_start_ns = now_ns;
	/* A stake, so that a whole window is not risked before its first message has ended. */
	if (copies == BRAID_TWO_COPIES)
		class->account_ns -= single_ns(class, length);
}

/* Noise only ever adds time, so the figure falls at once and rises slowly. */
static void learn(struct braid_choice_class *class, float ns_per_byte)
{
	float known = class->single_ns_per_byte;

	class->single_ns_per_byte = !known || ns_per_byte < known ? ns_per_byte
				    : ns_per_byte < 2 * known ? known + (ns_per_byte - known) / 4
							      : known + known / 4;
	class->singles_due -= class->singles_due != 0;
}

void braid_choice_note_end(struct braid_choice *choice, enum braid_copies copies, size_t length,
			   uint64_t start_ns, uint64_t now_ns)
{
	struct braid_choice_class *class = &choice->classes[class_of(length)];
	/* A message is not charged for the time that it queued behind another. */
	int64_t taken_ns = (int64_t)braid_max(now_ns - braid_max(start_ns, choice->last_end_ns), 1);
	bool was_alone = choice->last_start_ns == start_ns && choice->last_end_ns <= start_ns;

	choice->last_end_ns = now_ns;
	if (copies == BRAID_ONE_COPY) {
		if (was_alone)
			learn(class, (float)taken_ns / (float)length);
		book(class, length, single_ns(class, length) / INTEREST_SHARE);
		return;
	}
	/* It gets its stake back, and what one copy would have taken. */
	if (class->single_ns_per_byte)
		book(class, length,
		     2 * single_ns(class, length) - taken_ns - taken_ns / HANDICAP_SHARE);
	if (!--class->doubles_left) {
		class->doubles_left = DOUBLES_PER_CHECK;
		class->singles_due = SINGLES_PER_CHECK;
	}
}
