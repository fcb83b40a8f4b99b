/*
 * How braid-info asks a running process what it waits for: by an abstract socket, which needs no
 * signal and leaves no file. Connecting is the question, and the answer is one message of text.
 */
#ifndef BRAID_BASE_INQUIRY_H
#define BRAID_BASE_INQUIRY_H

#include "base/host.h"

#define BRAID_INQUIRY_PREFIX "braid-waits."
#define BRAID_INQUIRY_ANSWER_MAX (64 * 1024)

/* A descriptor, or -1. */
int braid_inquiry_listen(void);
/* Never waits for the caller, and answers only this user and root. */
void braid_inquiry_answer(int listener, braid_describe_fn *describe, void *argument);

#endif
