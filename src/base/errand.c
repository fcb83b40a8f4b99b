#include "base/errand.h"

#include <stdlib.h>

#define CANCEL_NAP_NS (100 * BRAID_US)

enum state {
	QUEUED,
	RUNNING,
	OVER,	  /* its owner frees it */
	CANCELLED /* its chore frees it */
};

struct braid_errand {
	struct braid_chore chore;
	_Atomic enum state state;
	void (*run)(void *argument);
	void *argument;
};

/* False if the other side was first. */
static bool claim(struct braid_errand *errand, enum state state)
{
	return atomic_compare_exchange_strong(&errand->state, &(enum state){QUEUED}, state);
}

static void run_chore(struct braid_chore *chore)
{
	struct braid_errand *errand = container_of(chore, struct braid_errand, chore);

	if (!claim(errand, RUNNING)) {
		free(errand);
		return;
	}
	errand->run(errand->argument);
	errand->state = OVER;
}

struct braid_errand *braid_errand_start(struct braid_attention *attention,
					void (*run)(void *argument), void *argument)
{
	struct braid_errand *errand = attention->is_shared ? malloc(sizeof(*errand)) : NULL;

	if (!errand) {
		run(argument);
		return NULL;
	}
	*errand = (struct braid_errand){.chore.run = run_chore, .run = run, .argument = argument};
	braid_do_chore(attention, &errand->chore);
	return errand;
}

bool braid_errand_is_over(struct braid_errand **errand)
{
	if (*errand && (*errand)->state == OVER) {
		free(*errand);
		*errand = NULL;
	}
	return !*errand;
}

void braid_errand_cancel(struct braid_errand **errand)
{
	if (*errand && claim(*errand, CANCELLED))
		*errand = NULL;
	/* Ends: an errand waits only for the kernel, which bounds each such call. */
	while (!braid_errand_is_over(errand))
		braid_host_nap(CANCEL_NAP_NS);
}
