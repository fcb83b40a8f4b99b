/* What the protocols need from those who poll them. */
#ifndef BRAID_BASE_ATTENTION_H
#define BRAID_BASE_ATTENTION_H

#include "base/host.h"
#include "base/list.h"

/* Work that may take long, and that needs nothing which the worker's lock guards. */
struct braid_chore {
	struct braid_list link;
	void (*run)(struct braid_chore *chore);
};

struct braid_attention {
	bool has_deferred_frames; /* a poll must come before their sends are reported complete */
	/*
	 * The application's threads may call at once, so none of them may hold the lock for long.
	 */
	bool is_shared;
	bool has_held_long; /* for a step of a copy, so a thread that waits should go next */
	bool is_computing;  /* the application is, and the progress thread polls in its place */
	struct braid_list chores;
	/*
	 * Shared with the progress thread, which holds no lock. While it is prompt, it polls each
	 * millisecond, since receipts or frames may be waiting for a poll.
	 */
	atomic_bool was_asked, is_prompt;
	atomic_bool has_census; /* for that thread to drive; it changes only under the lock */
	struct braid_ticker *progress_thread;
};

/* Runs it at once, or else when this thread has released the lock. A poll then follows. */
static inline void braid_do_chore(struct braid_attention *attention, struct braid_chore *chore)
{
	if (attention->is_shared)
		braid_list_append(&attention->chores, &chore->link);
	else
		chore->run(chore);
}

static inline void braid_ask_for_promptness(struct braid_attention *attention)
{
	if (atomic_load_explicit(&attention->was_asked, memory_order_relaxed))
		return;
	atomic_store(&attention->was_asked, true);
	if (!atomic_load(&attention->is_prompt) && attention->progress_thread)
		braid_host_rouse_ticker(attention->progress_thread);
}

static inline void braid_ask_for_census(struct braid_attention *attention)
{
	if (!atomic_exchange(&attention->has_census, true) && attention->progress_thread)
		braid_host_rouse_ticker(attention->progress_thread);
}

#endif
