/* Asks a job about itself, as braid-info --job does. */
#ifndef BRAID_SIM_ASKING_H
#define BRAID_SIM_ASKING_H

#include "tests/sim/scenarios/stage.h"
#include "tools/job/verdict.h"

struct answer {
	struct picture picture;
	struct verdict verdict;
	char *text;
	uint64_t took_ns;
};

/* Through the calling rank's progress thread. It sleeps meanwhile, unless it `polls`. */
struct answer ask_whole_job(bool polls);
void answer_free(struct answer *answer);
/* Fails unless the verdict is of this kind, and is about these ranks, as in "0-2,5". */
void expect_verdict(const struct answer *answer, const char *kind, const char *ranks);

#endif
