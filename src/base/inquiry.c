#include "base/inquiry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int braid_inquiry_listen(void)
{
	struct sockaddr_un name = {.sun_family = AF_UNIX};
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	uint64_t nonce = 0;

	if (listener < 0)
		return -1;
	braid_host_random(&nonce);

	socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 +
			 snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1,
				  BRAID_INQUIRY_PREFIX "%016llx", (unsigned long long)nonce);
	if (!bind(listener, (struct sockaddr *)&name, size) && !listen(listener, 8))
		return listener;
	close(listener);
	return -1;
}

void braid_inquiry_answer(int listener, braid_describe_fn *describe, void *argument)
{
	int caller = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ucred who;
	char *text;

	/*
	 * With no descriptor to spare the listener stays readable, and must not keep us spinning.
	 */
	if (caller < 0) {
		braid_host_nap(BRAID_MS);
		return;
	}
	if (!getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){sizeof(who)}) &&
	    (who.uid == geteuid() || !who.uid) && (text = calloc(1, BRAID_INQUIRY_ANSWER_MAX))) {
		describe(argument, text, BRAID_INQUIRY_ANSWER_MAX);
		send(caller, text, strlen(text), MSG_NOSIGNAL);
		free(text);
	}
	close(caller);
}
