/* Point-to-point messages that check themselves when they finish. */
#ifndef BRAID_MPI_TESTS_TRANSFER_H
#define BRAID_MPI_TESTS_TRANSFER_H

#include "mpi-tests/support/job.h"

/* Both sides describe a message alike, apart from `peer`. The number selects the pattern. */
struct message {
	int peer;
	int tag;
	int number;
	int size;
};

struct transfer {
	struct message message;
	struct buffer buffer;
	MPI_Request request;
};

typedef struct transfer start_function(struct message message);
typedef void finish_function(struct transfer *transfer);
/* Gives the messages of a series, by number. */
typedef struct message series_function(int peer, int number);

/* Mixed sizes under one tag, so that only their order tells them apart. */
series_function mixed_message;
/* The same sizes, each under its own tag. */
series_function tagged_message;

/* Transfers with a buffer, which the caller starts. */
struct transfer send_prepare(struct message message);
struct transfer receive_prepare(struct message message);

struct transfer send_start(struct message message);
struct transfer receive_start(struct message message);

/* These wait for the transfer, check its buffer and free it. */
void send_finish(struct transfer *transfer);
void receive_finish(struct transfer *transfer);

/* For a receive that has already completed. */
void receive_check(struct transfer *transfer, const MPI_Status *status);
void expect_status(const MPI_Status *status, struct message message);

void send_blocking(struct message message);
void receive_blocking(struct message message);

struct series {
	struct transfer *transfers;
	int count;
};

struct series series_start(start_function *start, series_function *describe, int peer, int count);
void series_finish(finish_function *finish, struct series series);

/* An empty message. It arrives behind all that was sent before it. */
void signal_send(int peer);
void signal_await(int peer);

/* Starts a series, then signals: once the peer has the signal, the series is waiting there. */
void send_unexpected(series_function *describe, int peer, int count);

/* A series twice over: first to receives that are already posted, then ahead of its receives. */
void send_both_orders(series_function *describe, int peer, int count);
void receive_both_orders(start_function *start, finish_function *finish, series_function *describe,
			 int peer, int count);

#endif
