/*
 * The UDP carrier: one unconnected socket, with runs of equal packets joined by GSO and GRO. Each
 * further flow has a socket that only sends.
 */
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
/* The kernel's bounds on one segmented send. */
#define GSO_SEGMENT_MAX 64
#define GSO_SIZE_MAX 65000
/* Whatever made the kernel refuse one may pass, such as a dip in the MTU. */
#define SENDS_AFTER_REFUSAL 256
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
	int flows[BRAID_FLOW_MAX]; /* each is the carrier's socket until it has its own */
	struct braid_udp_options options;
	unsigned interface_index; /* that the sockets know */
	int buffer_size;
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

static void set_option(int file, bool is_v4, int v4_option, int v6_option, int value)
{
	setsockopt(file, is_v4 ? IPPROTO_IP : IPPROTO_IPV6, is_v4 ? v4_option : v6_option, &value,
		   sizeof(value));
}

/* Returns a bound socket or an error. `settings` is NULL if any port will do. */
static int open_socket(const struct udp *udp, uint16_t *port, const struct braid_settings *settings)
{
	const struct braid_rail *rail = udp->carrier.rail;
	struct braid_ip_port place = {rail->locator.ip, *port};
	bool is_v4 = braid_ip_is_v4(&place.ip);
	int file = braid_socket_create(is_v4, rail->traffic_class);

	if (file < 0)
		return file;
	/* A new IPv6 address cannot be bound otherwise, until it is known to have no duplicate. */
	setsockopt(file, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int));
	setsockopt(file, SOL_SOCKET, SO_SNDBUF, &(int){BRAID_SOCKET_BUFFER_SIZE}, sizeof(int));
	if (rail->forces_interface)
		set_option(file, is_v4, IP_UNICAST_IF, IPV6_UNICAST_IF,
			   (int)htonl(rail->interface_index));
	/* Fragments are slow and often filtered. Without them, a probe shows the path's MTU. */
	_Static_assert(IP_PMTUDISC_PROBE == IPV6_PMTUDISC_PROBE, "one value serves both");
	if (!udp->options.may_fragment)
		set_option(file, is_v4, IP_MTU_DISCOVER, IPV6_MTU_DISCOVER, IP_PMTUDISC_PROBE);

	int error = braid_socket_bind(file, &place, rail->interface_index, settings);
	if (error && place.port) {
		place.port = 0;
		error = braid_socket_bind(file, &place, rail->interface_index, settings);
	}
	if (error)
		close(file);
	*port = place.port;
	return error ? error : file;
}

/* If the process has no descriptor to spare, the flow takes the path of the first. */
static void open_flow(struct udp *udp, unsigned flow)
{
	int file = open_socket(udp, &(uint16_t){0}, NULL);

	if (file < 0)
		return;
	setsockopt(file, SOL_SOCKET, SO_RCVBUF, &(int){0}, sizeof(int));
	udp->flows[flow] = file;
}

static int aim(struct braid_carrier *carrier, const struct braid_locator *remote, unsigned flow,
	       struct braid_route *route)
{
	struct udp *udp = udp_of(carrier);

	if (flow && udp->flows[flow] == carrier->socket)
		open_flow(udp, flow);
	*route = (struct braid_route){.carrier = carrier,
				      .mtu = braid_min(carrier->locator.mtu, remote->mtu),
				      .udp.flow = flow};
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

		if (recvmmsg(udp->carrier.socket, &report, 1, MSG_ERRQUEUE, NULL) != 1 ||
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
	route->udp.plain_sends = SENDS_AFTER_REFUSAL;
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

	int sent = sendmmsg(udp->flows[route->udp.flow], messages, message_count, 0);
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
		if (sendto(udp->flows[route->udp.flow], packets->head.iov_base,
			   packets->head.iov_len, 0, &route->udp.address.any,
			   route->udp.address_size) >= 0)
			return 1;
		if (is_full() || !take_errors(udp))
			return !is_full();
	}
	route->udp.plain_sends -= route->udp.plain_sends > 0;
	/* Ends: each turn sends or drops a packet, uses up an error, or stops segmenting. */
	for (bool seeks_fault = false; taken < count;) {
		int done = send_batch(udp, route, packets + taken, count - taken,
				      udp->can_segment && !route->udp.plain_sends && !seeks_fault);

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
	int count = recvmmsg(udp->carrier.socket, udp->arrivals, limit, 0, NULL);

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
	return carrier->socket;
}

static void close_sockets(struct udp *udp)
{
	for (unsigned flow = 1; flow < BRAID_FLOW_MAX; flow++)
		if (udp->flows[flow] != udp->carrier.socket)
			close(udp->flows[flow]);
	close(udp->carrier.socket);
}

static void close_carrier(struct braid_carrier *carrier)
{
	close_sockets(udp_of(carrier));
	free(udp_of(carrier));
}

/* The kernel may grant less than we ask, or nothing; the window follows what it granted. */
static void adopt_socket(struct udp *udp, int file, uint16_t port)
{
	const struct braid_rail *rail = udp->carrier.rail;
	socklen_t size = sizeof(udp->buffer_size);

	udp->carrier.socket = file;
	udp->carrier.locator = rail->locator;
	udp->carrier.locator.port = port;
	udp->interface_index = rail->interface_index;
	for (unsigned flow = 0; flow < BRAID_FLOW_MAX; flow++)
		udp->flows[flow] = file;
	set_option(file, braid_ip_is_v4(&rail->locator.ip), IP_RECVERR, IPV6_RECVERR, 1);
	setsockopt(file, SOL_SOCKET, SO_RCVBUF, &(int){BRAID_SOCKET_BUFFER_SIZE}, sizeof(int));
	setsockopt(file, SOL_UDP, UDP_GRO, &(int){1}, sizeof(int));
	/* A kernel that lacks the option would ignore our request and send one huge datagram. */
	udp->can_segment = !setsockopt(file, SOL_UDP, UDP_SEGMENT, &(int){0}, sizeof(int));
	getsockopt(file, SOL_SOCKET, SO_RCVBUF, &udp->buffer_size, &size);
}

static void copy_traits(struct udp *udp)
{
	struct braid_carrier *carrier = &udp->carrier;

	carrier->locator.mtu = braid_min(carrier->rail->locator.mtu, BRAID_PACKET_MAX);
	carrier->locator.speed = carrier->rail->locator.speed;
	carrier->capacity = udp->buffer_size / (carrier->locator.mtu * 3 / 2 + PACKET_OVERHEAD);
}

/* A socket outlives its interface, unless it was bound to that by a link-local address. */
static void follow_rail(struct braid_carrier *carrier)
{
	const struct braid_rail *rail = carrier->rail;
	const struct braid_ip *ip = &rail->locator.ip;
	struct udp *udp = udp_of(carrier);
	bool is_v4 = braid_ip_is_v4(ip), is_new = udp->interface_index != rail->interface_index;

	if (memcmp(ip, &carrier->locator.ip, sizeof(*ip)) != 0 ||
	    (is_new && !is_v4 && braid_ip_is_link_local(ip))) {
		uint16_t port = carrier->locator.port;
		int file = open_socket(udp, &port, udp->options.settings);

		if (file < 0)
			return;
		close_sockets(udp);
		adopt_socket(udp, file, port);
	} else if (is_new) {
		for (unsigned flow = 0; flow < BRAID_FLOW_MAX; flow++)
			set_option(udp->flows[flow], is_v4, IP_UNICAST_IF, IPV6_UNICAST_IF,
				   rail->forces_interface ? (int)htonl(rail->interface_index) : 0);
		udp->interface_index = rail->interface_index;
	}
	copy_traits(udp);
}

int braid_udp_open(const struct braid_rail *rail, struct braid_udp_options options,
		   struct braid_carrier **carrier)
{
	static const struct braid_carrier_ops ops = {.link = "udp",
						     .aim = aim,
						     .send = send_packets,
						     .arm = arm_socket,
						     .follow_rail = follow_rail,
						     .close = close_carrier};
	struct udp *udp = malloc(sizeof(*udp) + RECEIVE_BATCH * RECEIVE_BUFFER_SIZE);

	if (!udp)
		return -ENOMEM;
	*udp = (struct udp){
		.carrier = {.ops = &ops, .poll = poll_socket, .rail = rail, .name = rail->name},
		.options = options};

	int file = open_socket(udp, &options.port, options.settings);
	if (file < 0) {
		free(udp);
		return file;
	}
	adopt_socket(udp, file, options.port);
	copy_traits(udp);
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
