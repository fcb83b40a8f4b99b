/*
 * The processor time that braid takes for N of each kind of object, and for ten times as many.
 * Each is timed with warm caches and with cold ones. With cold ones, it fails if the second is more
 * than GROWTH_MAX times the first. Arguments select cases.
 */
#include <err.h>
#include <malloc.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "mpi-tests/support/buffer.h"
#include "mpi-tests/support/endpoint.h"
#include "mpi-tests/support/median.h"

#define GROWTH_MAX 15
#define FEW 5000
#define FEW_ENDPOINTS 100
#define POLLS 2000
#define ROUNDS 15
#define SENDERS 20
#define KEPT_BYTES (32 << 20)
#define SWEEP_BYTES (128 << 20)
#define ADDRESS_SIZE 56
#define REQUEST_SIZE 384
/* Where an address has its random id. */
#define ID_OFFSET 2
/* As in Open MPI: the communicator in the top bits, and a bit that no receive compares. */
#define ANY_TAG 0x7fffffffULL
#define SYNC_BIT 0x80000000ULL
#define COMMUNICATOR_SHIFT 48
#define MUST(call) ((call) < 0 ? errx(1, "%s failed", #call) : (void)0)

static struct endpoint receiver, senders[SENDERS];
static char own_name[ADDRESS_SIZE];
static struct fi_context2 *contexts;
static size_t open_count;
static double unmeasured_seconds;
static bool empties_caches;

static double thread_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/*
 * Each phase of a case starts with this. A core's own cache holds the smaller size but not the
 * larger, and adds its own ratio to braid's unless it is emptied.
 */
static void empty_caches(void)
{
	static volatile char sweep[SWEEP_BYTES];
	double start = thread_seconds();

	for (size_t i = 0; empties_caches && i < sizeof(sweep); i += 64)
		sweep[i]++;
	unmeasured_seconds += thread_seconds() - start;
}

/* Cancelled receives count as complete. Returns false if there was nothing to read. */
static bool read_completion(void)
{
	struct fi_cq_err_entry error = {0};
	struct fi_cq_tagged_entry entry;
	ssize_t count = fi_cq_read(receiver.cq, &entry, 1);

	if (count == -FI_EAGAIN)
		return false;
	if (count < 0 && (fi_cq_readerr(receiver.cq, &error, 0) != 1 || error.err != FI_ECANCELED))
		errx(1, "a receive failed");
	open_count--;
	return true;
}

static void finish_all(void)
{
	while (open_count)
		read_completion();
}

static void post(size_t number, fi_addr_t from, uint64_t tag, uint64_t ignore)
{
	MUST(fi_trecv(receiver.ep, NULL, 0, NULL, from, tag, ignore, &contexts[number]));
	open_count++;
}

static void cancel(size_t number)
{
	MUST(fi_cancel(&receiver.ep->fid, &contexts[number]));
}

/* The receiver takes each from its ring at once, so that no thread of braid's does the work. */
static void deliver(unsigned from, uint64_t tag)
{
	MUST(fi_tinject(senders[from].ep, NULL, 0, 0, tag));
	while (read_completion())
		;
}

/* An order in which each of `count` numbers comes once, and neighbours lie far apart. */
static size_t scatter(size_t index, size_t count)
{
	return index * 7919 % count;
}

/* They belong to no endpoint, and so may only be named. */
static void insert_strangers(size_t count, fi_addr_t *addresses)
{
	char name[ADDRESS_SIZE];

	memcpy(name, own_name, sizeof(name));
	for (size_t i = 0; i < count; i++) {
		pattern_fill((uint8_t *)name + ID_OFFSET, sizeof(uint64_t), pattern_seed(0, 0, i));
		MUST(fi_av_insert(receiver.av, name, 1, &addresses[i], 0, NULL) - 1);
	}
}

static void receives_in_reverse(size_t count)
{
	for (size_t i = 0; i < count; i++)
		post(i, 0, i, 0);
	empty_caches();
	for (size_t i = count; i--;)
		deliver(0, i);
}

static void receives_with_many_masks(size_t count)
{
	for (size_t i = 0; i < count; i++)
		post(i, 0, i << 16, 1 << i % 16);
	empty_caches();
	for (size_t i = count; i--;)
		deliver(0, i << 16);
}

static void receives_behind_a_wildcard(size_t count)
{
	post(count, FI_ADDR_UNSPEC, 1ULL << COMMUNICATOR_SHIFT, ANY_TAG);
	receives_in_reverse(count);
	cancel(count);
}

static void messages_in_reverse(size_t count)
{
	for (size_t i = 0; i < count; i++)
		deliver(0, i);
	empty_caches();
	for (size_t i = count; i--;)
		post(i, 0, i, 0);
}

static void communicators_with_any_tag(size_t count)
{
	for (size_t i = 0; i < count; i++)
		deliver(0, i << COMMUNICATOR_SHIFT | 5);
	empty_caches();
	for (size_t i = count; i--;)
		post(i, i % 4 < 2 ? 0 : FI_ADDR_UNSPEC, i << COMMUNICATOR_SHIFT | 5,
		     i % 2 ? ANY_TAG : SYNC_BIT);
}

static void sources_with_equal_tags(size_t count)
{
	for (size_t i = 0; i < count; i++)
		deliver(i % SENDERS, i / SENDERS % 2);
	empty_caches();
	for (size_t source = SENDERS, number = 0; source--;)
		for (uint64_t tag = 2; tag--;)
			for (size_t i = 0; i < count / SENDERS / 2; i++)
				post(number++, source, tag, 0);
}

static void cancels(size_t count)
{
	for (size_t i = 0; i < count; i++)
		post(i, FI_ADDR_UNSPEC, i, 0);
	empty_caches();
	for (size_t i = 0; i < count; i++)
		cancel(scatter(i, count));
}

static void cancels_across_peers(size_t count)
{
	fi_addr_t *addresses = allocate(count, sizeof(*addresses));

	insert_strangers(count, addresses);
	for (size_t i = 0; i < count; i++)
		post(i, addresses[i], 0, 0);
	empty_caches();
	for (size_t i = 0; i < count; i++)
		cancel(scatter(i, count));
	free(addresses);
}

static void addresses_replaced(size_t count)
{
	fi_addr_t *addresses = allocate(count, sizeof(*addresses));

	insert_strangers(count, addresses);
	for (size_t i = 0; i < count; i++) {
		fi_addr_t pair[] = {addresses[i / 2], addresses[count - 1 - i / 2]};

		MUST(fi_av_remove(receiver.av, pair, 2, 0));
		insert_strangers(2, pair);
	}
	free(addresses);
}

static void regions(size_t count)
{
	struct fid_mr **opened = allocate(count, sizeof(struct fid_mr *));

	for (size_t i = 0; i < count; i++)
		MUST(fi_mr_reg(receiver.domain, &contexts[i], sizeof(*contexts), FI_REMOTE_READ, 0,
			       i, 0, &opened[i], NULL));
	empty_caches();
	for (size_t i = 0; i < count; i++)
		MUST(fi_close(&opened[scatter(i, count)]->fid));
	free(opened);
}

/* With no braid at all, to show what the processor's caches add to a scattered order. */
static void bare_allocations(size_t count)
{
	void **objects = allocate(count, sizeof(*objects));

	for (size_t i = 0; i < count; i++)
		objects[i] = allocate(1, REQUEST_SIZE);
	empty_caches();
	for (size_t i = 0; i < count; i++)
		free(objects[scatter(i, count)]);
	free(objects);
}

/* They share the receiver's queue. The time that this takes is not measured. */
static struct fid_ep **open_endpoints(size_t count)
{
	struct fid_ep **opened = allocate(count, sizeof(struct fid_ep *));
	struct fi_info *info = fi_allocinfo();
	double start = thread_seconds();

	for (size_t i = 0; i < count; i++) {
		MUST(fi_endpoint(receiver.domain, info, &opened[i], NULL));
		MUST(fi_ep_bind(opened[i], &receiver.av->fid, 0));
		MUST(fi_ep_bind(opened[i], &receiver.cq->fid, FI_TRANSMIT | FI_RECV));
		MUST(fi_enable(opened[i]));
	}
	fi_freeinfo(info);
	unmeasured_seconds += thread_seconds() - start;
	return opened;
}

static void close_endpoints(struct fid_ep **opened, size_t count)
{
	for (size_t i = 0; i < count; i++)
		MUST(fi_close(&opened[scatter(i, count)]->fid));
	free(opened);
}

static void endpoints_closed(size_t count)
{
	struct fid_ep **opened = open_endpoints(count);

	empty_caches();
	close_endpoints(opened, count);
}

static void endpoints_polled(size_t count)
{
	struct fid_ep **opened = open_endpoints(count);

	for (unsigned i = 0; i < POLLS; i++)
		read_completion();

	double start = thread_seconds();
	close_endpoints(opened, count);
	unmeasured_seconds += thread_seconds() - start;
}

/* clang-format off */
#define CASE(function) {#function, function, FEW}
/* clang-format on */

static const struct growth_case {
	const char *name;
	void (*run)(size_t count);
	int few;
} cases[] = {
	CASE(receives_in_reverse),
	CASE(receives_with_many_masks),
	CASE(receives_behind_a_wildcard),
	CASE(messages_in_reverse),
	CASE(communicators_with_any_tag),
	CASE(sources_with_equal_tags),
	CASE(cancels),
	CASE(cancels_across_peers),
	CASE(addresses_replaced),
	CASE(regions),
	CASE(bare_allocations),
	{"endpoints_polled", endpoints_polled, FEW_ENDPOINTS},
	{"endpoints_closed", endpoints_closed, FEW_ENDPOINTS},
};

/* A new receiver each time, so that no case finds what an earlier one has left. */
static void open_receiver(void)
{
	struct operation arrival;
	char name[ADDRESS_SIZE];

	endpoint_open(&receiver);
	MUST(fi_getname(&receiver.ep->fid, own_name, &(size_t){ADDRESS_SIZE}));
	for (unsigned i = 0; i < SENDERS; i++) {
		endpoint_open(&senders[i]);
		MUST(fi_getname(&senders[i].ep->fid, name, &(size_t){ADDRESS_SIZE}));
		MUST(fi_av_insert(receiver.av, name, 1, NULL, 0, NULL));
		MUST(fi_av_insert(senders[i].av, own_name, 1, NULL, 0, NULL));
		MUST(fi_tinject(senders[i].ep, NULL, 0, 0, 0));
		endpoint_receive(&receiver, &arrival, NULL, 0, i, 0);
		endpoint_await(&receiver, &arrival);
	}
}

static double measure(const struct growth_case *chosen, size_t count)
{
	contexts = allocate(count + 1, sizeof(*contexts));
	open_receiver();

	double seconds = thread_seconds();
	unmeasured_seconds = 0;
	empty_caches();
	chosen->run(count);
	empty_caches();
	finish_all();
	seconds = thread_seconds() - seconds - unmeasured_seconds;

	for (unsigned i = 0; i < SENDERS; i++)
		endpoint_close(&senders[i]);
	endpoint_close(&receiver);
	free(contexts);
	return seconds;
}

static bool is_linear(const struct growth_case *chosen, bool is_cold)
{
	double few[ROUNDS], many[ROUNDS];

	empties_caches = is_cold;
	for (unsigned round = 0; round < ROUNDS; round++) {
		few[round] = measure(chosen, chosen->few);
		many[round] = measure(chosen, 10 * (size_t)chosen->few);
	}

	double growth = median(many, ROUNDS) / median(few, ROUNDS);
	printf("%-28s %s %6d: %8.2f ms; ten times as many: %8.2f ms, %5.1f times\n", chosen->name,
	       is_cold ? "cold" : "warm", chosen->few, 1e3 * median(few, ROUNDS),
	       1e3 * median(many, ROUNDS), growth);
	return growth <= GROWTH_MAX || !is_cold || chosen->run == bare_allocations;
}

static const struct growth_case *find_case(const char *name)
{
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		if (!strcmp(cases[i].name, name))
			return &cases[i];
	errx(2, "there is no case %s", name);
}

int main(int argc, char **argv)
{
	size_t count = argc > 1 ? (size_t)argc - 1 : sizeof(cases) / sizeof(*cases);
	bool all_are_linear = true;

	setvbuf(stdout, NULL, _IOLBF, 0);
	/*
	 * Otherwise only the larger size would give its pages back, and pay for new ones each
	 * round.
	 */
	mallopt(M_MMAP_THRESHOLD, KEPT_BYTES);
	mallopt(M_TRIM_THRESHOLD, 32 * KEPT_BYTES);
	for (size_t i = 0; i < count; i++)
		for (int is_cold = 0; is_cold < 2; is_cold++)
			all_are_linear &=
				is_linear(argc > 1 ? find_case(argv[i + 1]) : &cases[i], is_cold);
	if (!all_are_linear)
		errx(1, "a case grew more than %d times", GROWTH_MAX);
	return 0;
}
