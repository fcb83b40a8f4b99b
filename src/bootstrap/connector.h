/*
 * The client's side of a connection. It repeats a request at a listener's UDP port, which can only
 * say "pending" or reject it. An acceptance is the first frame of a channel that the server opens.
 */
#ifndef BRAID_BOOTSTRAP_CONNECTOR_H
#define BRAID_BOOTSTRAP_CONNECTOR_H

#include "bootstrap/exchange.h"
#include "network/local.h"

struct braid_connector;

/* Why a request has failed. */
struct braid_connector_failure {
	int error;		      /* positive */
	char reason[BRAID_TEXT_SIZE]; /* to go after the listener's name */
	size_t data_size;
	uint8_t data[BRAID_CM_DATA_MAX]; /* of fi_reject */
};

/* Fills in whatever `from` leaves open. It sends nothing yet. */
int braid_connector_open(const struct braid_local *local, struct braid_secret secret,
			 struct braid_ip_port *from, const struct braid_ip_port *to,
			 struct iovec data, struct braid_connector **connector);
/* The client's id on the connection. Its complement is the server's. */
uint64_t braid_connector_token(const struct braid_connector *connector);
void braid_connector_send(struct braid_connector *connector);
/*
 * Reads the listener's answers, and counts bad ones in `dropped`. True once the request has failed.
 */
bool braid_connector_poll(struct braid_connector *connector, uint64_t *dropped,
			  struct braid_connector_failure *failure);
/* Accepts NULL. */
void braid_connector_close(struct braid_connector *connector);

#endif
