/*
 * How processes on a node find each other: by an abstract socket named after the endpoint, which
 * leaves no file and vanishes with its owner. It carries one greeting, between equal users only.
 */
#ifndef BRAID_LINK_SHM_SOCKET_H
#define BRAID_LINK_SHM_SOCKET_H

#include "link/shm.h"

/* Both return a descriptor. Dialling gives -FI_ECONNREFUSED if nobody of our user is there. */
int braid_shm_listen(uint64_t id);
int braid_shm_dial(uint64_t id);
int braid_shm_greet(int connection, const struct braid_shm_greeting *greeting,
		    size_t introduction_size, const int files[2]);
void braid_shm_hang_up(struct braid_shm *shm);
/* False if a caller whose greeting has come is still waiting for memory or descriptors. */
bool braid_shm_answer_callers(struct braid_shm *shm, unsigned *answered);

#endif
