/*
 * What the machine can do with no transport in the way: loops with no matching, no flow control to
 * speak of and no care for loss. MPI only starts and times them.
 */
#include <err.h>
#include <mpi.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "mpi-tests/support/timing.h"

#define USAGE "usage: mpirun -n 2 bare SECONDS_PER_FIGURE node|ip"
#define MUST(call) ((call) < 0 ? err(1, "%s", #call) : (void)0)
#define SEGMENT_SIZE 1472
#define BATCH_SIZE (44 * SEGMENT_SIZE)
/* Few enough for any socket buffer, so that nothing is lost. */
#define BATCHES_IN_FLIGHT 3

struct line {
	_Alignas(APART) _Atomic uint64_t count;
};

/* For each rank, the lines that it writes. */
static struct line (*lines)[WINDOW];
static uint64_t turn;
static char *buffer;
static struct {
	uint64_t process, buffer;
} peer;
static int udp;

static void signal_at(int line)
{
	atomic_store_explicit(&lines[rank][line].count, turn, memory_order_release);
}

static void await_at(int line)
{
	while (atomic_load_explicit(&lines[!rank][line].count, memory_order_acquire) < turn)
		;
}

static void pass_lines(int count)
{
	turn++;
	for (int line = 0; line < count; line++)
		(rank ? await_at : signal_at)(line);
	(rank ? signal_at : await_at)(0);
}

static void line_round_trip(int size)
{
	pass_lines(size / SMALL_SIZE);
}

static void line_window(int size)
{
	pass_lines(WINDOW * size / SMALL_SIZE);
}

/* The sender writes the second half of each message while the receiver reads the first. */
static void copy_window(int size)
{
	size_t offset = rank ? 0 : size / 2;
	struct iovec own = {buffer + offset, size / 2};
	struct iovec other = {(void *)(peer.buffer + offset), size / 2};

	for (int i = 0; i < WINDOW; i++) {
		MUST((rank ? process_vm_readv : process_vm_writev)((pid_t)peer.process, &own, 1,
								   &other, 1, 0));
		turn++;
		signal_at(0);
		await_at(0);
	}
}

static void swap(void *own, void *other, int size)
{
	MPI_Sendrecv(own, size, MPI_BYTE, !rank, 0, other, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD,
		     MPI_STATUS_IGNORE);
}

static void measure_node(void)
{
	if (!(lines = timing_shared_memory(2 * sizeof(*lines))))
		errx(2, "both ranks must be on one host");
	swap((uint64_t[]){getpid(), (uintptr_t)buffer}, &peer, sizeof(peer));
	report_latency(line_round_trip);
	report_rate(line_window);
	report_bandwidth(copy_window);
}

/*
 * Like every wait here, it ends unless a datagram is lost; the benchmark's time limit covers that.
 */
static size_t receive(char *place, size_t size)
{
	ssize_t got;

	while ((got = recv(udp, place, size, MSG_DONTWAIT)) < 0)
		;
	return got;
}

static void datagram_round_trip(int size)
{
	if (rank == 0)
		MUST(send(udp, buffer, size, 0));
	receive(buffer, size);
	if (rank == 1)
		MUST(send(udp, buffer, size, 0));
}

static void datagram_window(int size)
{
	int in_flight = 0;

	for (int i = 0; i < WINDOW; i++) {
		for (int at = 0; at < size; at += BATCH_SIZE) {
			size_t length = size - at < BATCH_SIZE ? size - at : BATCH_SIZE;

			if (rank == 1) {
				for (size_t got = 0; got < length;)
					got += receive(buffer + at + got, length - got);
				MUST(send(udp, buffer, 1, 0));
				continue;
			}
			if (in_flight == BATCHES_IN_FLIGHT)
				in_flight -= (int)receive(&(char){0}, 1);
			MUST(send(udp, buffer + at, length, 0));
			in_flight++;
		}
	}
	while (in_flight)
		in_flight -= (int)receive(&(char){0}, 1);
}

static void measure_ip(void)
{
	struct sockaddr_in other,
		own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

	MUST(udp = socket(AF_INET, SOCK_DGRAM, 0));
	MUST(setsockopt(udp, SOL_SOCKET, SO_RCVBUF, &(int){4 * LARGE_SIZE}, sizeof(int)));
	MUST(bind(udp, (struct sockaddr *)&own, sizeof(own)));
	MUST(getsockname(udp, (struct sockaddr *)&own, &(socklen_t){sizeof(own)}));
	swap(&own, &other, sizeof(own));
	MUST(connect(udp, (struct sockaddr *)&other, sizeof(other)));
	report_latency(datagram_round_trip);
	MUST(setsockopt(udp, SOL_UDP, UDP_GRO, &(int){1}, sizeof(int)));
	MUST(setsockopt(udp, SOL_UDP, UDP_SEGMENT, &(int){SEGMENT_SIZE}, sizeof(int)));
	report_bandwidth(datagram_window);
}

int main(int argc, char **argv)
{
	timing_start(&argc, &argv, USAGE);
	if (argc != 3 || ranks != 2 || (strcmp(argv[2], "node") != 0 && strcmp(argv[2], "ip") != 0))
		errx(2, USAGE);
	buffer = timing_buffer(LARGE_SIZE);
	report_placement();
	(strcmp(argv[2], "ip") ? measure_node : measure_ip)();
	report_placement();
	MPI_Finalize();
	return 0;
}
