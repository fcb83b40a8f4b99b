/*
 * Messages and accesses through the public API, each recorded for the audit that ends the job. A
 * test says only what to start; the bytes, and whether the right ones arrived, are the driver's
 * concern.
 */
#ifndef BRAID_SIM_OPERATION_H
#define BRAID_SIM_OPERATION_H

#include <rdma/fi_atomic.h>

#include "tests/sim/driver/region.h"

#define SIM_ANY_RANK (-1)

enum sim_kind {
	SIM_IS_SEND,
	SIM_IS_RECEIVE,
	/* Accesses. The last two are atomics, on 64-bit words. */
	SIM_IS_WRITE,
	SIM_IS_READ,
	SIM_IS_UPDATE,
	SIM_IS_FETCH,
};

/* What is wrong with the last range of an access. */
enum sim_flaw {
	SIM_FLAWLESS,
	SIM_WRONG_KEY,
	SIM_BEFORE_START,
	SIM_PAST_END,
};

struct sim_request {
	int peer;
	size_t size;
	uint64_t tag, ignore;
	bool is_untagged, has_data;
	bool is_inject;		      /* by fi_inject or its kin, so with no completion */
	unsigned segments;	      /* 0 for the calls that take no iovec */
	uint64_t flags;		      /* for fi_sendmsg or its kin */
	struct sim_operation *reuses; /* a finished message of this size, whose buffer it takes */
	/* An outcome besides success, truncation, a requested cancellation and an empty peek. */
	int tolerated_error;

	/* For an access. Only atomics may overlap others that are under way. */
	struct sim_region *region;
	size_t offset;
	unsigned ranges; /* 0 for the calls that take one address */
	enum sim_flaw flaw;
	enum fi_op op;
	bool takes_ticket; /* adds 1 to a word that every rank may add 1 to */
};

struct sim_operation {
	struct fi_context2 context;
	struct sim_rank *owner;
	struct sim_request request;
	enum sim_kind kind;
	bool was_cancelled;
	struct sim_buffer buffer;
	/* Positions in the job's one order of starts and completions; 0 for not yet. */
	uint64_t number, completed_at;
	uint64_t started_ns, completed_ns;

	struct fi_cq_err_entry result;
	char *error_text;
	uint8_t *received; /* the buffer's contents at completion */
	fi_addr_t source;
	struct sim_queue parts; /* of a multi-receive: a receive for each message, in their order */

	/* Of an access. */
	unsigned range_count;
	struct sim_range {
		size_t offset, size;
	} ranges[SIM_MOST_SEGMENTS];
	struct sim_buffer operands; /* of a fetch, and then the values to compare */
	uint8_t *expected;	    /* what it writes, or should read */
	bool lacks_key, lacks_right;
	bool had_landed;     /* when its region closed */
	uint64_t settled_at; /* when it was known to have done with the target's memory */
};

static inline bool sim_is_access(const struct sim_operation *operation)
{
	return operation->kind >= SIM_IS_WRITE;
}

static inline bool sim_has_result(const struct sim_operation *access)
{
	return access->kind == SIM_IS_READ || access->kind == SIM_IS_FETCH;
}

/* These poll for as long as braid answers -FI_EAGAIN. */
struct sim_operation *sim_start_send(struct sim_request request);
struct sim_operation *sim_start_receive(struct sim_request request);
#define SIM_SEND(...) sim_start_send((struct sim_request){__VA_ARGS__})
#define SIM_RECEIVE(...) sim_start_receive((struct sim_request){__VA_ARGS__})
struct sim_operation *sim_start_access(enum sim_kind kind, struct sim_request request);
#define SIM_WRITE(...) sim_start_access(SIM_IS_WRITE, (struct sim_request){__VA_ARGS__})
#define SIM_READ(...) sim_start_access(SIM_IS_READ, (struct sim_request){__VA_ARGS__})
#define SIM_UPDATE(...) sim_start_access(SIM_IS_UPDATE, (struct sim_request){__VA_ARGS__})
#define SIM_FETCH(...) sim_start_access(SIM_IS_FETCH, (struct sim_request){__VA_ARGS__})
/* Starts a fence behind the injected accesses, which have no completion of their own. */
void sim_fence_injects(void);
/* Receives, or with FI_DISCARD drops, the message that a finished FI_PEEK | FI_CLAIM found. */
void sim_claim(struct sim_operation *peek, uint64_t flags);
void sim_cancel_receive(struct sim_operation *receive);

/* Reads the completion queue once, and lets a little time pass. */
void sim_poll(void);
void sim_poll_for(uint64_t duration_ns);
/* Returns the operation's error, or 0. These two wait as the rank's `waiting` says. */
int sim_await(const struct sim_operation *operation);
void sim_await_all(void);

/* Between the driver's files. */
struct sim_description {
	char text[200];
};
struct sim_description sim_describe(const struct sim_operation *operation);
uint64_t sim_next_position(void);
uint64_t sim_data_of(const struct sim_operation *send);
struct sim_operation *sim_record(enum sim_kind kind, struct sim_request request);
/* Makes the call until it is accepted. */
void sim_submit(struct sim_operation *operation,
		ssize_t (*call)(struct sim_operation *, fi_addr_t));
void sim_take_completion(const struct fi_cq_err_entry *result, fi_addr_t source,
			 const char *error_text);
void sim_drain_completions(void);
void sim_finish(struct sim_operation *operation);
void sim_abandon_pending(void);
void sim_audit(void);

/* effect.c */
void sim_effect_predict(struct sim_operation *access);
bool sim_effect_is_legal(const struct sim_operation *access, int error);
void sim_effect_check(struct sim_operation *access);
void sim_effect_check_fence(const struct sim_operation *fence);
void sim_effect_take_announcement(const struct fi_cq_err_entry *entry);
/* Of those that were settled before this position, none may be left. */
void sim_effect_check_announced(uint64_t position);
void sim_effect_note_closing(struct sim_operation *access);

/* multi.c */
void sim_multi_take_part(struct sim_operation *whole, const struct fi_cq_err_entry *result,
			 fi_addr_t source);
void sim_multi_check_layout(const struct sim_operation *whole);

/* counters.c */
void sim_counters_open(void);
void sim_counters_await_reads(void);
void sim_counters_close(void);
void sim_counters_note(const struct sim_operation *operation);
void sim_counters_audit(void);

#endif
