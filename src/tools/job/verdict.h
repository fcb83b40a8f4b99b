/* What is wrong with a job, as *findings*. The first is the verdict. */
#ifndef BRAID_TOOLS_JOB_VERDICT_H
#define BRAID_TOOLS_JOB_VERDICT_H

#include <stdio.h>

#include "tools/job/words.h"

struct finding {
	const char *kind;     /* braid-info(1) lists them */
	const char *subject;  /* the name of a rail or a setting, or NULL */
	struct group ranks;   /* that it is about */
	struct group waiters; /* that they hold up */
	struct phrase text, remark;
};

/* It points into its picture. */
struct verdict {
	struct finding *findings;
	size_t count;
};

struct verdict verdict_on(const struct picture *picture);
void verdict_free(struct verdict *verdict);
/* Takes over the group, and sorts it. The result is valid until the next is added. */
struct finding *verdict_add(struct verdict *verdict, const char *kind, struct group ranks);

/* Whether a rank's wait is one that it is likely to be held up in. */
bool holds_up(const struct rank *rank, const struct braid_note *note);

/* rails.c */
void find_broken_rails(const struct picture *picture, struct verdict *verdict);
void find_lossy_rails(const struct picture *picture, struct verdict *verdict);

/* differences.c */
void find_differences(const struct picture *picture, struct verdict *verdict);

/* report.c: the findings, and then like ranks folded together, all on one screen. */
void print_verdict_on(FILE *out, const struct picture *picture, const struct verdict *verdict);

#endif
