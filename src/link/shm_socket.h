/*
 * How processes on a node find each other: by an abstract socket named after the endpoint, which
 * leaves no file and vanishes with its owner. It carries one greeting, between equal users only.
 */
#ifndef BRAID_LINK_SHM_SOCKET_H
#define BRAID_LINK_SHM_SOCKET_H

#include "link/shm.h"

/* Returns the listening descriptor, or an error. */
int braid_shm_listen(uint64_t masked_id);
/* Returns a connection; -ECONNREFUSED if nobody listens, or -EACCES if another user does. */
int braid_shm_dial(struct braid_shm *shm, uint64_t masked_id);
/* False only if it is certain that nobody listens. It takes no place in the listener's backlog. */
bool braid_shm_is_there(struct braid_shm *shm, uint64_t masked_id);
int braid_shm_greet(int connection, const struct braid_shm_greeting *greeting,
		    size_t encoded_record_size, const int files[2]);

/*
 * An application may use up its descriptors, so the few that a greeting needs are kept in reserve.
 * This frees them if they would cure a call's error. True if the call is worth another try.
 */
bool braid_shm_spend_spares(struct braid_shm *shm, int error);
void braid_shm_keep_spares(struct braid_shm *shm);

/* shm_listener.c */
/* False if a greeting is still waiting for memory or descriptors. */
bool braid_shm_take_greetings(struct braid_shm *shm, unsigned *answered);
void braid_shm_stop_listening(struct braid_shm *shm);

#endif
