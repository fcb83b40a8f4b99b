/*
 * An errand is a call that may block, such as making an address handle. On a shared worker it runs
 * as a chore, so that it delays no other thread, and its owner looks later whether it is over.
 */
#ifndef BRAID_BASE_ERRAND_H
#define BRAID_BASE_ERRAND_H

#include "base/attention.h"

struct braid_errand;

/*
 * Until it is over, the owner must leave alone what `run` uses. Returns NULL if it is over already:
 * it runs at once where the worker is not shared, or memory is short.
 */
struct braid_errand *braid_errand_start(struct braid_attention *attention,
					void (*run)(void *argument), void *argument);
/* These two accept a NULL errand, and set it to NULL once it is over. */
bool braid_errand_is_over(struct braid_errand **errand);
/* One that has not started never does. One that has is waited for. */
void braid_errand_cancel(struct braid_errand **errand);

#endif
