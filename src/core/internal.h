/*
 * Between the files of this module. Locks are taken in this order: a context's mutex, a worker's
 * lock, and then any other. Only the holder of the first takes two workers' locks.
 */
#ifndef BRAID_CORE_INTERNAL_H
#define BRAID_CORE_INTERNAL_H

#include "core/core.h"
#include "engine/engine.h"

/* The making of a context's account, and then its result. */
struct braid_watch {
	unsigned topics, wanted_topics;
	bool is_wanted, sounds;
	uint64_t ends_at_ns;	 /* 0 unless it is under way */
	uint64_t finished_at_ns; /* 0 unless there is a result */
	struct braid_process_note self;
	struct braid_account findings;
};

struct braid_context {
	pthread_mutex_t mutex;
	struct braid_list active; /* the workers that have an endpoint */
	atomic_uint active_count;
	struct braid_ticker *progress_thread;
	struct braid_mr_table mrs;
	bool is_inherited;
	unsigned process_id;
	struct braid_list link, workers, endpoints; /* changed only through braid_fork_list */
	struct braid_shared shared;
	/* Only the progress thread uses these. */
	struct braid_list callers;
	uint64_t caller_count;
	struct braid_watch watch;
};

struct braid_endpoint {
	struct braid_list link; /* in its worker */
	struct braid_engine engine;
	struct braid_list turn_link; /* among the hot or the cold */
	unsigned hot_polls;	     /* that it has left */
	struct braid_list context_link;
	struct braid_worker *worker; /* held; it may have a successor */
};

#define braid_each_endpoint(endpoint, worker) \
	braid_list_each (struct braid_endpoint, endpoint, &(worker)->endpoints, link)

static inline struct braid_hub *braid_endpoint_hub(struct braid_endpoint *endpoint)
{
	return braid_engine_hub(&endpoint->engine);
}

/* worker.c */
/* Call these with the context's mutex and the worker's lock. */
void braid_worker_add(struct braid_worker *worker, struct braid_endpoint *endpoint);
void braid_worker_remove(struct braid_worker *worker, struct braid_endpoint *endpoint);
void braid_worker_disown(struct braid_worker *worker);

/* poll.c */
/* A poll that does not count as the application's. */
unsigned braid_worker_serve(struct braid_worker *worker);
/* Polls every endpoint a few times, with the clock read. Returns whether anything happened. */
bool braid_worker_take_turn(struct braid_worker *worker);
/* The polls in which each endpoint is served once. */
unsigned braid_worker_polls_per_sweep(const struct braid_worker *worker);

/* progress.c */
braid_tick_fn braid_progress_thread_tick;
/* Call it with the lock. */
void braid_worker_end_doze(struct braid_worker *worker);
uint64_t braid_next_nap(uint64_t nap_ns, bool was_busy);

/* inquiries.c */
braid_caller_fn braid_take_caller;
/* Call it with the context's mutex. It shortens the nap while a question is open. */
void braid_inquiries_serve(struct braid_context *context, struct braid_nap *nap);
void braid_inquiries_close(struct braid_context *context);

/* account.c */
/* As a census's upcall. If it gives NULL, the next of these makes a start on what was asked. */
const struct braid_notes *braid_account_since(void *context, unsigned topics, uint64_t since_ns);
/* Call it with the context's mutex. Returns whether it had anything to do. */
bool braid_account_advance(struct braid_context *context);
void braid_account_forget(struct braid_context *context);

/* closing.c */
/* For a wait with no lock: naps, and then polls every worker that is free. */
void braid_context_nap_then_poll(struct braid_context *context, uint64_t *nap_ns);

/* fork.c */
/*
 * Zeroed memory, for free(), that a child is sure to have: under ibv_fork_init it lacks each page
 * that holds part of a registered buffer. Such memory also shares no cache line.
 */
void *braid_fork_allocate(size_t size);
int braid_fork_list_context(struct braid_context *context);
/* The lists that a child walks change only through these, so that a fork finds them whole. */
void braid_fork_list(struct braid_list *list, struct braid_list *link);
void braid_fork_unlist(struct braid_list *link);
/* Whether an open endpoint of this process has this id. */
bool braid_fork_has_endpoint(uint64_t id);

#endif
