/* What the protocols need from those who poll them. */
#ifndef BRAID_BASE_ATTENTION_H
#define BRAID_BASE_ATTENTION_H

#include "base/host.h"

struct braid_attention {
	bool has_deferred_frames; /* a poll must come before their sends are reported complete */
	/*
	 * Shared with the progress thread, which holds no lock. While it is prompt, it polls each
	 * millisecond, since receipts or frames may be waiting for a poll.
	 */
	atomic_bool was_asked, is_prompt;
	struct braid_ticker *progress_thread;
};

static inline void braid_ask_for_promptness(struct braid_attention *attention)
{
	if (atomic_load_explicit(&attention->was_asked, memory_order_relaxed))
		return;
	atomic_store(&attention->was_asked, true);
	if (!atomic_load(&attention->is_prompt) && attention->progress_thread)
		braid_host_rouse_ticker(attention->progress_thread);
}

#endif
