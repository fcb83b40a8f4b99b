/* The UDP carrier: one unconnected socket, with runs of equal packets joined by GSO and GRO. */
#include <netinet/udp.h>
#include <stdlib.h>
#include <unistd.h>

#include <linux/errqueue.h>

#include "base/host.h"
#include "base/log.h"
#include "link/link.h"
#include "link/socket.h"

/* Enterprise Linux 8's kernel has these options, and its C library lacks their names. */
#ifndef UDP_SEGMENT
#define UDP_SEGMENT 103
#endif
#ifndef UDP_GRO
#define UDP_GRO 104
#endif

#define RECEIVE_BATCH 8
#define RECEIVE_BUFFER_SIZE (64 * BRAID_KIB)
#define SOCKET_BUFFER_SIZE (4 * BRAID_MIB)
/* The kernel's bounds on one segmented send. */
#define GSO_SEGMENT_MAX 64
#define GSO_SIZE_MAX 65000
/* What the kernel charges a queued packet beyond its bytes. */
#define PACKET_OVERHEAD 1024
#define ERRORS_PER_LOOK 64
/* An ICMP error returns the start of the packet. This much holds its header. */
#define RETURNED_SIZE 64
/* A poll this soon after a packet comes from the same call of the application. */
#define AT_ONCE_NS (2 * BRAID_US)

union control {
	char bytes[CMSG_SPACE(sizeof(int))];
	size_t alignment;
};

struct udp {
	struct braid_carrier carrier;
	int socket;
	bool can_segment, was_idle;
	uint64_t lone_packet_at_ns; /* if the last poll ended an idle spell, or else 0 */
	struct mmsghdr arrivals[RECEIVE_BATCH];
	struct iovec buffers[RECEIVE_BATCH];
	union control controls[RECEIVE_BATCH];
	char memory[];
};

static struct udp *udp_of(struct braid_carrier *carrier)
{
	return container_of(carrier, struct udp, carrier);
}

static size_t size_of(const struct braid_packet *packet)
{
	return packet->head.iov_len + packet->tail.iov_len;
}

static int aim(struct braid_carrier *carrier, const struct braid_locator *remote,
	       struct braid_route *route)
{
	route->carrier = carrier;
	route->udp.refuses_segments = false;
	route->mtu = braid_min(carrier->locator.mtu, remote->mtu);
	route->udp.address_size =
		braid_ip_to_sockaddr(&remote->ip, remote->port, &route->udp.address);
	return 0;
}

/* How many packets can leave as one: equal in size, except that the last may be shorter. */
static unsigned run_length(const struct braid_packet *packets, unsigned count)
{
	size_t segment = size_of(packets);
	unsigned limit = braid_min(GSO_SEGMENT_MAX, GSO_SIZE_MAX / segment);
	unsigned length = 1;

	limit = braid_min(limit, count);
	while (length < limit && size_of(&packets[length - 1]) == segment &&
	       size_of(&packets[length]) <= segment)
		length++;
	return length;
}

static void ask_for_segments(struct msghdr *message, union control *control, uint16_t segment)
{
	memset(control, 0, sizeof(*control));
	message->msg_control = control;
	message->msg_controllen = CMSG_SPACE(sizeof(segment));

	struct cmsghdr *header = CMSG_FIRSTHDR(message);
	header->cmsg_level = SOL_UDP;
	header->cmsg_type = UDP_SEGMENT;
	header->cmsg_len = CMSG_LEN(sizeof(segment));
	memcpy(CMSG_DATA(header), &segment, sizeof(segment));
}

/* Any other failure, such as a missing route or a firewall's refusal, is a loss like any other. */
static bool is_full(void)
{
	return errno == EAGAIN || errno == EINTR;
}

/*
 * An ICMP error fails the socket's next call, whichever peer that is for. Returns whether there was
 * one, so that the call can be made again.
 */
static bool take_errors(struct udp *udp)
{
	char start[RETURNED_SIZE];
	union {
		char bytes[CMSG_SPACE(sizeof(struct sock_extended_err) +
				      sizeof(struct sockaddr_in6))];
		size_t alignment;
	} control;
	struct sock_extended_err error;
	int own_error = errno;
	bool has_found = false;

	for (unsigned count = 0; count < ERRORS_PER_LOOK; count++) {
		struct mmsghdr report = {
			.msg_hdr = {.msg_iov = &(struct iovec){start, sizeof(start)},
				    .msg_iovlen = 1,
				    .msg_control = &control,
				    .msg_controllen = sizeof(control)}};

		if (recvmmsg(udp->socket, &report, 1, MSG_ERRQUEUE, NULL) != 1 ||
		    !CMSG_FIRSTHDR(&report.msg_hdr))
			break;
		memcpy(&error, CMSG_DATA(CMSG_FIRSTHDR(&report.msg_hdr)), sizeof(error));
		has_found |= error.ee_origin != SO_EE_ORIGIN_LOCAL;
		if (error.ee_errno == ECONNREFUSED)
			udp->carrier.unreachable(udp->carrier.owner, &udp->carrier, start,
						 report.msg_len);
	}
	errno = own_error;
	return has_found;
}

/* Handles a batch whose first message has failed. Returns what send_batch does. */
static int take_failure(struct udp *udp, struct braid_route *route, const struct msghdr *first)
{
	if (is_full())
		return -1;
	if (take_errors(udp))
		return 0;
	if (!first->msg_control || (errno != EIO && errno != EINVAL && errno != EMSGSIZE))
		return (int)first->msg_iovlen / 2;
	braid_info("%s refuses UDP segmentation: %s\n", udp->carrier.name, strerror(errno));
	/* EIO comes from the device. The other errors may be due to this one route's MTU. */
	if (errno == EIO)
		udp->can_segment = false;
	route->udp.refuses_segments = true;
	return 0;
}

/* Returns how many packets are dealt with, or -1 if no more can go now. */
static int send_batch(struct udp *udp, struct braid_route *route,
		      const struct braid_packet *packets, unsigned count, bool may_segment)
{
	_Static_assert(sizeof(struct braid_packet) == 2 * sizeof(struct iovec), "a pair of iovecs");
	struct mmsghdr messages[BRAID_BATCH_MAX];
	union control controls[BRAID_BATCH_MAX];
	unsigned message_count = 0, at = 0;

	do {
		unsigned length = may_segment ? run_length(packets + at, count - at) : 1;
		struct msghdr *message = &messages[message_count].msg_hdr;

		*message = (struct msghdr){.msg_name = &route->udp.address,
					   .msg_namelen = route->udp.address_size,
					   .msg_iov = (struct iovec *)&packets[at],
					   .msg_iovlen = 2 * length};
		if (length > 1)
			ask_for_segments(message, &controls[message_count], size_of(&packets[at]));
		message_count++;
		at += length;
	} while (at < count);

	int sent = sendmmsg(udp->socket, messages, message_count, 0);
	if (sent < 0 && errno == EFAULT) {
		udp->carrier.has_met_fault = true;
		return -1;
	}
	if (sent < 0)
		return take_failure(udp, route, &messages[0].msg_hdr);

	int done = (int)messages[0].msg_hdr.msg_iovlen / 2;
	for (int i = 1; i < sent; i++)
		done += (int)messages[i].msg_hdr.msg_iovlen / 2;
	return done;
}

static unsigned send_packets(struct braid_route *route, const struct braid_packet *packets,
			     unsigned count)
{
	struct udp *udp = udp_of(route->carrier);
	unsigned taken = 0;

	if (count == 1 && !packets->tail.iov_len) {
		if (sendto(udp->socket, packets->head.iov_base, packets->head.iov_len, 0,
			   &route->udp.address.any, route->udp.address_size) >= 0)
			return 1;
		if (is_full() || !take_errors(udp))
			return !is_full();
	}
	/* Ends: each turn sends or drops a packet, uses up an error, or stops segmenting. */
	for (bool seeks_fault = false; taken < count;) {
		int done = send_batch(udp, route, packets + taken, count - taken,
				      udp->can_segment && !route->udp.refuses_segments &&
					      !seeks_fault);

		/* Sending the packets one by one shows which of them has the unreadable bytes. */
		if (udp->carrier.has_met_fault && !seeks_fault) {
			udp->carrier.has_met_fault = false;
			seeks_fault = true;
		} else if (done < 0) {
			break;
		} else {
			taken += done;
		}
	}
	return taken;
}

static size_t segment_size(struct mmsghdr *arrival)
{
	struct cmsghdr *header = CMSG_FIRSTHDR(&arrival->msg_hdr);
	int size = 0;

	if (header && header->cmsg_level == SOL_UDP && header->cmsg_type == UDP_GRO)
		memcpy(&size, CMSG_DATA(header), sizeof(size));
	return size > 0 ? (size_t)size : arrival->msg_len;
}

static unsigned read_socket(struct udp *udp, unsigned limit)
{
	struct braid_carrier *carrier = &udp->carrier;
	int count = recvmmsg(udp->socket, udp->arrivals, limit, 0, NULL);

	if (count < 0 && !is_full())
		take_errors(udp);
	for (int i = 0; i < count; i++) {
		struct mmsghdr *arrival = &udp->arrivals[i];
		const char *bytes = udp->buffers[i].iov_base;
		size_t segment = segment_size(arrival);

		arrival->msg_hdr.msg_controllen = sizeof(union control);
		if (arrival->msg_hdr.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
			carrier->stats.dropped++;
			continue;
		}
		for (size_t at = 0; at < arrival->msg_len; at += segment)
			carrier->receive(carrier->owner, carrier, bytes + at,
					 braid_min(segment, arrival->msg_len - at));
	}
	return count > 0 ? count : 0;
}

/*
 * A lone packet must not wait for a search for a second one: neither in its own system call, nor in
 * that of a runtime which reads its queue until it is empty.
 */
static unsigned poll_socket(struct braid_carrier *carrier)
{
	struct udp *udp = udp_of(carrier);
	uint64_t lone_packet_at_ns = udp->lone_packet_at_ns;

	udp->lone_packet_at_ns = 0;
	if (lone_packet_at_ns && braid_host_now_ns() - lone_packet_at_ns < AT_ONCE_NS)
		return 0;

	unsigned count = read_socket(udp, udp->was_idle ? 1 : RECEIVE_BATCH);
	if (count && udp->was_idle)
		udp->lone_packet_at_ns = braid_host_now_ns();
	udp->was_idle = !count;
	return count;
}

static int arm_socket(struct braid_carrier *carrier)
{
	return udp_of(carrier)->socket;
}

static void close_socket(struct braid_carrier *carrier)
{
	struct udp *udp = udp_of(carrier);

	close(udp->socket);
	free(udp);
}

static void force_interface(const struct udp *udp)
{
	bool is_v4 = braid_ip_is_v4(&udp->carrier.locator.ip);
	uint32_t interface = htonl(udp->carrier.rail->forced_interface);

	if (interface)
		setsockopt(udp->socket, is_v4 ? IPPROTO_IP : IPPROTO_IPV6,
			   is_v4 ? IP_UNICAST_IF : IPV6_UNICAST_IF, &interface, sizeof(interface));
}

/* The kernel may grant less than we ask, or nothing; the window follows what it granted. */
static void tune_socket(struct udp *udp)
{
	int wanted = SOCKET_BUFFER_SIZE, granted = 0, on = 1, off = 0;
	bool is_v4 = braid_ip_is_v4(&udp->carrier.locator.ip);
	socklen_t size = sizeof(granted);

	setsockopt(udp->socket, is_v4 ? IPPROTO_IP : IPPROTO_IPV6,
		   is_v4 ? IP_RECVERR : IPV6_RECVERR, &on, sizeof(on));
	setsockopt(udp->socket, SOL_SOCKET, SO_RCVBUF, &wanted, sizeof(wanted));
	setsockopt(udp->socket, SOL_SOCKET, SO_SNDBUF, &wanted, sizeof(wanted));
	setsockopt(udp->socket, SOL_UDP, UDP_GRO, &on, sizeof(on));
	/* A kernel that lacks the option would ignore our request and send one huge datagram. */
	udp->can_segment = !setsockopt(udp->socket, SOL_UDP, UDP_SEGMENT, &off, sizeof(off));
	getsockopt(udp->socket, SOL_SOCKET, SO_RCVBUF, &granted, &size);
	udp->carrier.capacity = granted / (udp->carrier.locator.mtu * 3 / 2 + PACKET_OVERHEAD);
}

int braid_udp_open(const struct braid_rail *rail, struct braid_carrier **carrier)
{
	static const struct braid_carrier_ops ops = {.link = "udp",
						     .aim = aim,
						     .send = send_packets,
						     .poll = poll_socket,
						     .arm = arm_socket,
						     .close = close_socket};
	struct udp *udp = malloc(sizeof(*udp) + RECEIVE_BATCH * RECEIVE_BUFFER_SIZE);

	if (!udp)
		return -ENOMEM;
	*udp = (struct udp){
		.carrier = {
			.ops = &ops, .rail = rail, .name = rail->name, .locator = rail->locator}};
	udp->carrier.locator.mtu = braid_min(rail->locator.mtu, BRAID_PACKET_MAX);

	uint16_t port = 0;
	int file = braid_socket_open(&rail->locator.ip, &port, rail->traffic_class);
	if (file < 0) {
		free(udp);
		return file;
	}
	udp->socket = file;
	udp->carrier.locator.port = port;
	force_interface(udp);
	tune_socket(udp);
	for (unsigned i = 0; i < RECEIVE_BATCH; i++) {
		udp->buffers[i] =
			(struct iovec){udp->memory + i * RECEIVE_BUFFER_SIZE, RECEIVE_BUFFER_SIZE};
		udp->arrivals[i].msg_hdr = (struct msghdr){.msg_iov = &udp->buffers[i],
							   .msg_iovlen = 1,
							   .msg_control = &udp->controls[i],
							   .msg_controllen = sizeof(union control)};
	}
	*carrier = &udp->carrier;
	return 0;
}
