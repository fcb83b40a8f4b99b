#include "link/shm_socket.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"

#define GREETING_FIXED_SIZE offsetof(struct braid_shm_greeting, introduction)

/* An accepted connection whose greeting we have yet to act on. */
struct caller {
	struct braid_list link;
	int connection;
};

union descriptors {
	char bytes[CMSG_SPACE(2 * sizeof(int))];
	size_t alignment;
};

/* Any user can list these names, so they must not give away the id, which admits frames. */
static socklen_t name_socket(uint64_t id, struct sockaddr_un *name)
{
	uint64_t digest = id;

	for (int round = 0; round < 4; round++)
		digest = (digest ^ digest >> 29) * 0xbf58476d1ce4e5b9ULL + id;
	*name = (struct sockaddr_un){.sun_family = AF_UNIX};
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "braid.%016llx",
			(unsigned long long)digest);
}

static int new_socket(void)
{
	int created = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return created < 0 ? -errno : created;
}

static int close_with(int file, int error)
{
	close(file);
	return error;
}

/* The process is 0 if it lives in a PID namespace that we cannot see. */
static bool is_our_user(int connection, pid_t *process)
{
	struct ucred credentials;
	socklen_t size = sizeof(credentials);

	if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &credentials, &size))
		return false;
	*process = credentials.pid;
	return credentials.uid == geteuid();
}

int braid_shm_listen(uint64_t id)
{
	struct sockaddr_un name;
	socklen_t size = name_socket(id, &name);
	int listener = new_socket();

	if (listener >= 0 &&
	    (bind(listener, (struct sockaddr *)&name, size) || listen(listener, SOMAXCONN)))
		return close_with(listener, -errno);
	return listener;
}

int braid_shm_dial(uint64_t id)
{
	struct sockaddr_un name;
	socklen_t size = name_socket(id, &name);
	int connection = new_socket();
	pid_t process;

	if (connection < 0)
		return connection;
	if (connect(connection, (struct sockaddr *)&name, size))
		return close_with(connection, -errno);
	if (!is_our_user(connection, &process))
		return close_with(connection, -FI_ECONNREFUSED);
	return connection;
}

int braid_shm_greet(int connection, const struct braid_shm_greeting *greeting,
		    size_t introduction_size, const int files[2])
{
	union descriptors control = {0};
	struct iovec body = {(void *)greeting, GREETING_FIXED_SIZE + introduction_size};
	struct msghdr message = {.msg_iov = &body,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control)};
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);

	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	header->cmsg_len = CMSG_LEN(2 * sizeof(int));
	memcpy(CMSG_DATA(header), files, 2 * sizeof(int));
	if (sendmsg(connection, &message, MSG_NOSIGNAL) >= 0)
		return 0;
	/* Too many descriptors are on their way to peers that have yet to take them. */
	return errno == ETOOMANYREFS ? -FI_EAGAIN : -errno;
}

static bool is_for_us(const struct braid_shm *shm, const struct braid_shm_greeting *greeting,
		      size_t size)
{
	if (size >= sizeof(greeting->version) && greeting->version != BRAID_SHM_VERSION) {
		braid_notice(
			"a peer on this node has shared-memory version %u and this process has version %u; they cannot talk",
			greeting->version, BRAID_SHM_VERSION);
		return false;
	}
	return size >= GREETING_FIXED_SIZE && greeting->to == shm->id;
}

/*
 * -FI_EAGAIN: no greeting yet. -FI_ENOMEM: try again later, which is why this only peeks; the
 * sender may have exited, and its frames exist nowhere else.
 */
static int hear(struct braid_shm *shm, int connection)
{
	struct braid_shm_greeting greeting;
	union descriptors control;
	struct iovec body = {&greeting, sizeof(greeting)};
	struct msghdr message = {.msg_iov = &body,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control)};
	int files[2], error = 0;
	size_t file_count = 0;
	pid_t process;

	if (!is_our_user(connection, &process))
		return -FI_EACCES;

	ssize_t size = recvmsg(connection, &message, MSG_PEEK | MSG_CMSG_CLOEXEC);
	if (size <= 0)
		return size ? -errno : 0;

	struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
		file_count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(files, CMSG_DATA(header), file_count * sizeof(int));
	}
	if (!is_for_us(shm, &greeting, size))
		error = -FI_EINVAL;
	else if (file_count < 2)
		error = message.msg_flags & MSG_CTRUNC ? -FI_ENOMEM : -FI_EINVAL;
	else
		error = braid_shm_attach(shm, &greeting, size - GREETING_FIXED_SIZE, files,
					 process);
	while (file_count)
		close(files[--file_count]);
	return error;
}

static bool accept_callers(struct braid_shm *shm)
{
	struct pollfd listener = {.fd = shm->listener, .events = POLLIN};

	/* Polling first is several times cheaper than an accept that finds nobody. */
	for (int i = 0; i < SOMAXCONN && poll(&listener, 1, 0) > 0; i++) {
		struct caller *caller = malloc(sizeof(*caller));

		if (!caller)
			return false;
		caller->connection =
			accept4(shm->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (caller->connection < 0) {
			free(caller);
			return false;
		}
		braid_list_append(&shm->callers, &caller->link);
	}
	return true;
}

static void dismiss(struct caller *caller)
{
	close(caller->connection);
	braid_list_remove(&caller->link);
	free(caller);
}

bool braid_shm_answer_callers(struct braid_shm *shm, unsigned *answered)
{
	bool has_heard_all = shm->listener < 0 || accept_callers(shm);

	*answered = 0;
	braid_list_each_safe (struct caller, caller, &shm->callers, link) {
		int error = hear(shm, caller->connection);

		has_heard_all &= error != -FI_ENOMEM;
		if (error == -FI_EAGAIN || error == -FI_ENOMEM)
			continue;
		shm->stats.dropped += error != 0;
		++*answered;
		dismiss(caller);
	}
	return has_heard_all;
}

void braid_shm_hang_up(struct braid_shm *shm)
{
	braid_list_each_safe (struct caller, caller, &shm->callers, link)
		dismiss(caller);
	if (shm->listener >= 0)
		close(shm->listener);
}
