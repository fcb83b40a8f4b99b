/* A neighbour on the node with another layout of shared memory, played by the test itself. */
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/provider/support/operation.h"

/* Every version starts its greeting with its number, and its ring with room for the reader's. */
#define OTHER_VERSION 9999U

struct greeting {
	uint32_t version;
	struct iovec body;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))];
	struct msghdr message;
};

static int *files_of(struct greeting *greeting)
{
	return (int *)CMSG_DATA(CMSG_FIRSTHDR(&greeting->message));
}

static void prepare(struct greeting *greeting)
{
	*greeting = (struct greeting){.version = OTHER_VERSION,
				      .body = {&greeting->version, sizeof(greeting->version)},
				      .message = {.msg_iov = &greeting->body,
						  .msg_iovlen = 1,
						  .msg_control = greeting->control,
						  .msg_controllen = sizeof(greeting->control)}};
	*CMSG_FIRSTHDR(&greeting->message) = (struct cmsghdr){.cmsg_len = CMSG_LEN(2 * sizeof(int)),
							      .cmsg_level = SOL_SOCKET,
							      .cmsg_type = SCM_RIGHTS};
}

/* That of the one endpoint in this process. */
static socklen_t find_socket_name(struct sockaddr_un *name)
{
	const socklen_t wanted = offsetof(struct sockaddr_un, sun_path) + sizeof("braid.") + 16;

	for (int file = 0; file < 1024; file++) {
		socklen_t size = sizeof(*name);

		*name = (struct sockaddr_un){0};
		if (!getsockname(file, (struct sockaddr *)name, &size) && size == wanted &&
		    name->sun_family == AF_UNIX && !strncmp(name->sun_path + 1, "braid.", 6))
			return size;
	}
	tap_fail(__FILE__, __LINE__, "the endpoint has no socket");
}

static void a_writer_of_another_version_is_told(void)
{
	int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0), ring = memfd_create("ring", 0);
	struct sockaddr_un name;
	struct greeting greeting;
	uint32_t refusal = 0;

	node_open();
	prepare(&greeting);
	files_of(&greeting)[0] = files_of(&greeting)[1] = ring;
	CHECK_EQ(connect(connection, (struct sockaddr *)&name, find_socket_name(&name)), 0);
	capture_begin();
	CHECK(sendmsg(connection, &greeting.message, 0) > 0);
	AWAIT(pread(ring, &refusal, sizeof(refusal), 0) > 0);
	CHECK_CONTAINS(capture_end(), "shared-memory version 9999");
	CHECK(refusal);
}

static void a_send_to_a_reader_of_another_version_fails(void)
{
	int impostor = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	struct sockaddr_un name;
	struct greeting greeting;

	node_open();

	socklen_t size = find_socket_name(&name);
	node_close(receiver);
	CHECK(!bind(impostor, (struct sockaddr *)&name, size) && !listen(impostor, 1));
	node_insert(node_open(), &receiver->name);

	struct operation *send = send_start(sender, (struct message){.size = LARGE_SIZE});
	prepare(&greeting);
	CHECK(recvmsg(accept(impostor, NULL, NULL), &greeting.message, 0) > 0);
	CHECK(pwrite(files_of(&greeting)[1], &(uint32_t){OTHER_VERSION}, sizeof(uint32_t), 0) > 0);
	await_outcome(send, FI_EHOSTUNREACH);
	CHECK_CONTAINS(send->error_text, "version 9999, and this process version");
}

const struct tap_test greeting_tests[] = {
	TAP_TEST(a_writer_of_another_version_is_told),
	TAP_TEST(a_send_to_a_reader_of_another_version_fails),
	{0},
};
