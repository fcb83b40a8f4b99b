#include "base/inquiry.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/identity.h"

#define PREFIX "braid-inquiry"
#define SOCKET_TYPE (SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC)

static socklen_t make_name(const struct braid_listening *of, struct sockaddr_un *name)
{
	*name = (struct sockaddr_un){.sun_family = AF_UNIX};
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1,
			PREFIX ".%x.%" PRIx64 ".%x.%x.%" PRIx64, of->user, of->group, of->process,
			of->rank, of->nonce);
}

static bool read_name(char *name, struct braid_listening *listening)
{
	uint64_t parts[5];

	for (size_t i = 0; i < BRAID_COUNT(parts); i++) {
		if (*name != '.')
			return false;
		parts[i] = strtoull(name + 1, &name, 16);
	}
	*listening = (struct braid_listening){.user = parts[0],
					      .group = parts[1],
					      .process = parts[2],
					      .rank = parts[3],
					      .nonce = parts[4]};
	return true;
}

static int close_and_fail(int file)
{
	int error = errno;

	if (file >= 0)
		close(file);
	errno = error;
	return -1;
}

int braid_inquiry_listen(void)
{
	struct braid_listening own = {.group = braid_identity().group,
				      .user = geteuid(),
				      .process = getpid(),
				      .rank = braid_identity().rank};
	int listener = socket(AF_UNIX, SOCKET_TYPE, 0);
	struct sockaddr_un name;

	braid_host_random(&own.nonce);

	socklen_t size = make_name(&own, &name);
	if (listener < 0 || bind(listener, (struct sockaddr *)&name, size) || listen(listener, 8))
		return close_and_fail(listener);
	return listener;
}

static uid_t user_at(int connection)
{
	struct ucred who = {.uid = -1};

	getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){sizeof(who)});
	return who.uid;
}

int braid_inquiry_accept(int listener)
{
	int caller = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	/* With no descriptor to spare the listener stays readable, and would keep us spinning. */
	if (caller < 0)
		braid_host_nap(BRAID_MS);
	else if (user_at(caller) == geteuid() || !user_at(caller))
		return caller;
	return close_and_fail(caller);
}

int braid_inquiry_call(const struct braid_listening *listening)
{
	int connection = socket(AF_UNIX, SOCKET_TYPE, 0);
	struct sockaddr_un name;
	socklen_t size = make_name(listening, &name);

	if (connection < 0 || connect(connection, (struct sockaddr *)&name, size))
		return close_and_fail(connection);
	errno = EPERM;
	return user_at(connection) == listening->user ? connection : close_and_fail(connection);
}

static int compare(const void *one, const void *other)
{
	const struct braid_listening *a = one, *b = other;

	return braid_compare(a->user, b->user)	     ?:
	       braid_compare(a->group, b->group)     ?:
	       braid_compare(a->process, b->process) ?: braid_compare(a->nonce, b->nonce);
}

ssize_t braid_inquiry_list(struct braid_listening **list)
{
	FILE *sockets = fopen("/proc/thread-self/net/unix", "re");
	char line[512], flags[16], name[108];
	struct braid_listening found, *longer;
	ssize_t count = 0;

	*list = NULL;
	if (!sockets)
		return -1;
	while (fgets(line, sizeof(line), sockets)) {
		/* An accepted connection has its listener's name, but no flags. */
		if (sscanf(line, "%*s %*s %*s %15s %*s %*s %*s @" PREFIX "%100s", flags, name) !=
			    2 ||
		    !strtoul(flags, NULL, 16) || !read_name(name, &found))
			continue;
		if (!(longer = reallocarray(*list, count + 1, sizeof(found))))
			break;
		(*list = longer)[count++] = found;
	}
	fclose(sockets);
	if (count)
		qsort(*list, count, sizeof(found), compare);
	return count;
}

bool braid_process_is_stopped(uint32_t process)
{
	char path[32], status[256] = "";

	snprintf(path, sizeof(path), "/proc/%u/stat", process);

	FILE *file = fopen(path, "re");
	if (!file)
		return false;

	/* The state follows the program's name, which may hold anything. */
	const char *end = fread(status, 1, sizeof(status) - 1, file) ? strrchr(status, ')') : NULL;
	fclose(file);
	return end && (!strncmp(end, ") T", 3) || !strncmp(end, ") t", 3));
}
