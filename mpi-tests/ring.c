/*
 * Passes checked messages round a ring by rank alone: no MPI, no PMIx call and no exchange of
 * addresses. Each case opens an endpoint, so the K-th case addresses service K of its peers.
 */
#include <err.h>
#include <rdma/fi_errno.h>
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpi-tests/support/buffer.h"
#include "mpi-tests/support/endpoint.h"
#include "mpi-tests/support/marker.h"

#define USAGE \
	"usage: mpirun -n RANKS ring RANKS {insertsym|insertsvc|late|outside|absent|stalled}..."
/* Enough for a busy peer to get a connection. */
#define LAPS 40
#define GREETING_TAG 1000
#define GREETING_SIZE 100
#define ABSENT_SERVICE "999"

static int rank, ranks;
static unsigned service;
static struct endpoint *endpoint;
static fi_addr_t *addresses;

struct name {
	char text[32];
};

static struct name name_of(const char *prefix, unsigned number)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), "%s%u", prefix, number);
	return name;
}

static void expect_inserted(int inserted, int expected)
{
	if (inserted != expected)
		errx(1, "rank %d: an insert returned %d, not %d", rank, inserted, expected);
}

static void open_and_insert_all(void)
{
	endpoint_open(endpoint);
	expect_inserted(fi_av_insertsym(endpoint->av, "rank0", ranks, name_of("", service).text, 1,
					addresses, 0, NULL),
			ranks);
}

static int insert_one(int peer, const char *peer_service, fi_addr_t *address)
{
	return fi_av_insertsvc(endpoint->av, name_of("rank", peer).text, peer_service, address, 0,
			       NULL);
}

static void await_success(const struct operation *operation)
{
	endpoint_await(endpoint, operation);
	if (operation->error)
		errx(1, "rank %d: %s: %s", rank, fi_strerror(operation->error),
		     operation->error_text);
}

static void send_to(int peer, unsigned tag, size_t size)
{
	struct buffer buffer = buffer_filled(size, pattern_seed(rank, service, tag));
	struct operation send;

	endpoint_send(endpoint, &send, buffer.data, size, addresses[peer], tag);
	await_success(&send);
	buffer_free(&buffer);
}

static void receive_from(int peer, unsigned tag, size_t size)
{
	struct buffer buffer = buffer_blank(size + 8);
	struct operation receive;

	endpoint_receive(endpoint, &receive, buffer.data, buffer.size, addresses[peer], tag);
	await_success(&receive);
	const char *fault = buffer_fault(&buffer, size, pattern_seed(peer, service, tag));
	if (fault || receive.size != size)
		errx(1, "rank %d: message %u of rank %d: %s", rank, tag, peer,
		     fault ? fault : "wrong length");
	buffer_free(&buffer);
}

/* Among the first `members` ranks. */
static void pass_round(int members)
{
	static const size_t sizes[] = {8, 0, 100, 1500, 9000, 8, 64, 150001};
	int next = (rank + 1) % members, previous = (rank + members - 1) % members;

	for (unsigned lap = 0; lap < LAPS; lap++) {
		size_t size = sizes[lap % (sizeof(sizes) / sizeof(sizes[0]))];
		if (rank == 0)
			send_to(next, lap, size);
		receive_from(previous, lap, size);
		if (rank != 0)
			send_to(next, lap, size);
	}
}

static void by_insertsym(void)
{
	open_and_insert_all();
	pass_round(ranks);
}

/* Last rank first, so that a place in the table is not a rank. */
static void by_insertsvc(void)
{
	endpoint_open(endpoint);
	for (int peer = ranks - 1; peer >= 0; peer--)
		expect_inserted(insert_one(peer, name_of("", service).text, &addresses[peer]), 1);
	pass_round(ranks);
}

static void start_late(void)
{
	if (!marker_take("others_done", 0))
		errx(1, "the other ranks did not finish their ring without the late one");
	open_and_insert_all();
	for (int peer = 0; peer < rank; peer++)
		receive_from(peer, GREETING_TAG, GREETING_SIZE);
}

static void start_early(int late)
{
	struct buffer greeting =
		buffer_filled(GREETING_SIZE, pattern_seed(rank, service, GREETING_TAG));
	struct operation send;

	open_and_insert_all();
	endpoint_send(endpoint, &send, greeting.data, greeting.size, addresses[late], GREETING_TAG);
	pass_round(late);
	if (rank == 0)
		marker_set("others_done", 0);
	await_success(&send);
	buffer_free(&greeting);
}

/* The last rank starts only after the others, each with a send to it open, have been round. */
static void with_late_rank(void)
{
	if (ranks < 3 || service != 0)
		errx(2, "late must be the first case, and needs three ranks");
	if (rank == ranks - 1)
		start_late();
	else
		start_early(ranks - 1);
	pass_round(ranks);
}

static void with_rank_outside_job(void)
{
	fi_addr_t address = 0;

	open_and_insert_all();
	expect_inserted(insert_one(ranks, "0", &address), 0);
	if (address != FI_ADDR_NOTAVAIL)
		errx(1, "rank %d, outside the job, was given an address", ranks);
	pass_round(ranks);
}

static bool names_rank(const char *text, int peer)
{
	char pattern[64];
	regex_t expression;

	snprintf(pattern, sizeof(pattern), "rank[ =]?%d([^0-9]|$)", peer);
	if (regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB) != 0)
		errx(1, "cannot compile %s", pattern);
	bool found = regexec(&expression, text, 0, NULL, 0) == 0;
	regfree(&expression);
	return found;
}

static void send_to_absent_endpoint(bool stalls_server)
{
	const char *timeout = getenv("FI_BRAID_TIMEOUT");
	int peer = (rank + 1) % ranks;
	struct operation send;
	fi_addr_t address;

	if (!timeout)
		errx(2, "absent needs FI_BRAID_TIMEOUT, in seconds");
	double started = seconds_now();
	expect_inserted(insert_one(peer, ABSENT_SERVICE, &address), 1);
	endpoint_send(endpoint, &send, "anyone?", 8, address, GREETING_TAG);
	/* The launcher is this rank's parent, and is also its PMIx server. */
	if (stalls_server)
		kill(getppid(), SIGSTOP);
	endpoint_await(endpoint, &send);
	if (stalls_server)
		kill(getppid(), SIGCONT);
	double waited = seconds_now() - started;

	if (send.error != FI_EHOSTUNREACH || !names_rank(send.error_text, peer))
		errx(1, "expected FI_EHOSTUNREACH naming rank %d, got \"%s\" and \"%s\"", peer,
		     fi_strerror(send.error), send.error_text);
	/* The provider may read a coarser clock. */
	if (waited < atof(timeout) - 0.1)
		errx(1, "gave up on rank %d after %.1f s of %s", peer, waited, timeout);
}

static void with_absent_endpoint(void)
{
	open_and_insert_all();
	send_to_absent_endpoint(false);
	pass_round(ranks);
}

static void with_stalled_server(void)
{
	open_and_insert_all();
	pass_round(ranks);
	if (rank == 0)
		send_to_absent_endpoint(true);
	pass_round(ranks);
}

static void run_case(const char *name)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		{"insertsym", by_insertsym},	  {"insertsvc", by_insertsvc},
		{"late", with_late_rank},	  {"outside", with_rank_outside_job},
		{"absent", with_absent_endpoint}, {"stalled", with_stalled_server},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		if (strcmp(name, cases[i].name) == 0) {
			cases[i].run();
			printf("rank %d passed %s\n", rank, name);
			fflush(stdout);
			return;
		}
	}
	errx(2, "there is no case %s\n" USAGE, name);
}

int main(int argc, char **argv)
{
	const char *rank_text = getenv("PMIX_RANK");

	if (argc < 3 || !rank_text)
		errx(2, USAGE);
	rank = atoi(rank_text);
	ranks = atoi(argv[1]);
	if (ranks < 2 || rank >= ranks)
		errx(2, "RANKS must be the size of the job, and at least 2\n" USAGE);

	unsigned count = argc - 2;
	struct endpoint *endpoints = allocate(count, sizeof(*endpoints));
	addresses = allocate(ranks, sizeof(*addresses));
	for (service = 0; service < count; service++) {
		endpoint = &endpoints[service];
		run_case(argv[2 + service]);
	}
	for (unsigned i = 0; i < count; i++)
		endpoint_close(&endpoints[i]);
	free(addresses);
	free(endpoints);
	return 0;
}
