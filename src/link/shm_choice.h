/*
 * Whether a peer's long messages should be copied once, by the kernel, or twice, through chunks.
 * Two copies are faster between cores that share a cache. They are far slower between others, or if
 * the sender does not poll. None of that can be asked, and all of it changes, so it is measured.
 */
#ifndef BRAID_LINK_SHM_CHOICE_H
#define BRAID_LINK_SHM_CHOICE_H

#include "base/common.h"

/* Messages are judged in classes of length. */
#define BRAID_CHOICE_CLASSES 4

enum braid_copies {
	BRAID_UNMEASURED,
	BRAID_ONE_COPY,
	BRAID_TWO_COPIES,
};

struct braid_choice {
	struct braid_choice_class {
		int64_t account_ns;	  /* what two copies have won over one, or lost */
		float single_ns_per_byte; /* 0 until it is known */
		uint16_t singles_due;	  /* to keep that figure fresh */
		uint16_t doubles_left;	  /* until more are due */
	} classes[BRAID_CHOICE_CLASSES];
	uint64_t last_start_ns, last_end_ns;
};

void braid_choice_init(struct braid_choice *choice);
enum braid_copies braid_choice_best(const struct braid_choice *choice, size_t length);
/* Whether two copies have earned the trust to make a message wait for its sender. */
bool braid_choice_favours_stream(const struct braid_choice *choice, size_t length);
/* The receiver times each message from its match. One that fails needs no end. */
void braid_choice_note_start(struct braid_choice *choice, enum braid_copies copies, size_t length,
			     uint64_t now_ns);
void braid_choice_note_end(struct braid_choice *choice, enum braid_copies copies, size_t length,
			   uint64_t start_ns, uint64_t now_ns);

#endif
