#include "link/shm_socket.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/secret.h"

/* Any user can list these names, so they must not give away the id, which admits frames. */
static socklen_t name_socket(uint64_t masked_id, struct sockaddr_un *name)
{
	*name = (struct sockaddr_un){.sun_family = AF_UNIX};
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "braid.%016llx",
			(unsigned long long)braid_siphash((struct braid_secret){{masked_id}}, "",
							  0));
}

bool braid_shm_spend_spares(struct braid_shm *shm, int error)
{
	if ((error != EMFILE && error != ENFILE) || !shm->spare_count)
		return false;
	while (shm->spare_count)
		close(shm->spares[--shm->spare_count]);
	return true;
}

void braid_shm_keep_spares(struct braid_shm *shm)
{
	while (shm->listener >= 0 && shm->spare_count < BRAID_COUNT(shm->spares) &&
	       (shm->spares[shm->spare_count] = fcntl(shm->segment_file, F_DUPFD_CLOEXEC, 3)) >= 0)
		shm->spare_count++;
}

/* `shm` may be NULL. */
static int new_socket(struct braid_shm *shm)
{
	int created;

	do
		created = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	while (created < 0 && shm && braid_shm_spend_spares(shm, errno));
	return created < 0 ? -errno : created;
}

static int close_with(int file, int error)
{
	close(file);
	return error;
}

/*
 * The kernel reports the listener's effective id at the time when it began to listen. Ours may have
 * changed since then, so any of our three ids will do.
 */
static bool is_our_user(int connection)
{
	struct ucred listener;
	uid_t real, effective, saved;

	return !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &listener,
			   &(socklen_t){sizeof(listener)}) &&
	       !getresuid(&real, &effective, &saved) &&
	       (listener.uid == real || listener.uid == effective || listener.uid == saved);
}

int braid_shm_listen(uint64_t masked_id)
{
	struct sockaddr_un name;
	socklen_t size = name_socket(masked_id, &name);
	int listener = new_socket(NULL);

	if (listener >= 0 &&
	    (setsockopt(listener, SOL_SOCKET, SO_PASSCRED, &(int){true}, sizeof(int)) ||
	     bind(listener, (struct sockaddr *)&name, size) || listen(listener, SOMAXCONN)))
		return close_with(listener, -errno);
	return listener;
}

int braid_shm_dial(struct braid_shm *shm, uint64_t masked_id)
{
	struct sockaddr_un name;
	socklen_t size = name_socket(masked_id, &name);
	int connection = new_socket(shm);

	if (connection < 0)
		return connection;
	if (connect(connection, (struct sockaddr *)&name, size))
		return close_with(connection, -errno);
	return is_our_user(connection) ? connection : close_with(connection, -EACCES);
}

bool braid_shm_is_there(struct braid_shm *shm, uint64_t masked_id)
{
	struct sockaddr_un name;
	socklen_t size = name_socket(masked_id, &name);
	int trial = new_socket(shm);

	return trial < 0 || close_with(trial, bind(trial, (struct sockaddr *)&name, size));
}

int braid_shm_greet(int connection, const struct braid_shm_greeting *greeting,
		    size_t encoded_record_size, const int files[2])
{
	union {
		char bytes[CMSG_SPACE(2 * sizeof(int))];
		size_t alignment;
	} control = {0};
	struct iovec body = {(void *)greeting, BRAID_SHM_GREETING_FIXED_SIZE + encoded_record_size};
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
	return errno == ETOOMANYREFS ? -EAGAIN : -errno;
}
