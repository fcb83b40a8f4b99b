/*
 * How braid-info reaches a running process: by an abstract socket, which needs no signal and leaves
 * no file. Each context listens at one. Its name tells which process has it, even if that is
 * stopped.
 */
#ifndef BRAID_BASE_INQUIRY_H
#define BRAID_BASE_INQUIRY_H

#include <sys/types.h>

#include "base/host.h"

/* The longest message on such a socket. */
#define BRAID_INQUIRY_MESSAGE_MAX (32 * BRAID_KIB)

/* Any user can make such a name, so only a connection proves whose it is. */
struct braid_listening {
	uint64_t group; /* of its identity */
	uint64_t nonce;
	uint32_t user, process, rank;
};

/* These three give a descriptor that does not block, or -1. */
int braid_inquiry_listen(void);
/* Only for this user and root. */
int braid_inquiry_accept(int listener);
/* Only if the listener is of the user that its name gives. It sets errno. */
int braid_inquiry_call(const struct braid_listening *listening);

/* Those of this network namespace, by user, group and process; for free(). -1 sets errno. */
ssize_t braid_inquiry_list(struct braid_listening **list);
/* By a signal or a debugger. */
bool braid_process_is_stopped(uint32_t process);

#endif
