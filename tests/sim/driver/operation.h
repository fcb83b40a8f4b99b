/*
 * Sends and receives through the public API, each recorded for the audit that ends the job. A test
 * says only what to start; the bytes, and whether the right ones arrived, are the driver's concern.
 */
#ifndef BRAID_SIM_OPERATION_H
#define BRAID_SIM_OPERATION_H

#include "tests/sim/driver/buffer.h"
#include "tests/sim/driver/job.h"

#define SIM_ANY_RANK (-1)

struct sim_request {
	int peer;
	size_t size;
	uint64_t tag, ignore;
	bool is_untagged, has_data;
	bool is_inject;	   /* by fi_inject or its kin, so with no completion */
	unsigned segments; /* 0 for the calls that take no iovec */
	uint64_t flags;	   /* for fi_sendmsg or its kin */
	/* An outcome besides success, truncation, a requested cancellation and an empty peek. */
	int tolerated_error;
};

struct sim_operation {
	struct fi_context2 context;
	struct sim_rank *owner;
	struct sim_request request;
	bool is_send, was_cancelled;
	struct sim_buffer buffer;
	/* Positions in the job's one order of starts and completions; 0 for not yet. */
	uint64_t number, completed_at;
	uint64_t started_ns, completed_ns;

	struct fi_cq_err_entry result;
	char *error_text;
	uint8_t *received; /* the buffer's contents at completion */
};

/* These poll for as long as braid answers -FI_EAGAIN. */
struct sim_operation *sim_start_send(struct sim_request request);
struct sim_operation *sim_start_receive(struct sim_request request);
#define SIM_SEND(...) sim_start_send((struct sim_request){__VA_ARGS__})
#define SIM_RECEIVE(...) sim_start_receive((struct sim_request){__VA_ARGS__})
/* Receives, or with FI_DISCARD drops, the message that a finished FI_PEEK | FI_CLAIM found. */
void sim_claim(struct sim_operation *peek, uint64_t flags);
void sim_cancel_receive(struct sim_operation *receive);

/* Reads the completion queue once, and lets a little time pass. */
void sim_poll(void);
void sim_poll_for(uint64_t duration_ns);
/* Returns the operation's error, or 0. */
int sim_await(const struct sim_operation *operation);
void sim_await_all(void);

/* Between the driver's files. */
struct sim_description {
	char text[200];
};
struct sim_description sim_describe(const struct sim_operation *operation);
uint64_t sim_next_position(void);
uint64_t sim_data_of(const struct sim_operation *send);
void sim_finish(struct sim_operation *operation);
void sim_abandon_pending(void);
void sim_audit(void);

#endif
