/*
 * What threads of one domain cost each other. It fails if two threads pass fewer than GAIN_MIN
 * times the messages that one does, or if a huge receive delays a small message by DELAY_MAX_S.
 */
#include <err.h>
#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "mpi-tests/support/buffer.h"
#include "mpi-tests/support/marker.h"
#include "mpi-tests/support/median.h"

#define GAIN_MIN 1.7
#define DELAY_MAX_S 1e-3
#define ROUNDS 11
#define ROUND_S 0.15
#define WINDOW 32
#define HUGE_SIZE ((size_t)1 << 30)
#define CONTEXT_BITS 1
#define MUST(call) ((call) < 0 ? errx(1, "%s failed", #call) : (void)0)

/* An endpoint, or a pair of contexts, with its queue. */
struct station {
	struct fid_ep *tx, *rx;
	struct fid_cq *cq;
	fi_addr_t address;
};

/* What one thread uses. */
struct lane {
	struct station from, to;
	int cpu;
	double rate;
} __attribute__((aligned(128)));

static struct fi_info *info;
static struct fid_domain *domain;
static struct fid_av *av;
static int cpus[2];

static void open_domain(enum fi_threading threading)
{
	struct fi_info *hints = fi_allocinfo();
	struct fid_fabric *fabric;

	hints->caps = FI_TAGGED | FI_NAMED_RX_CTX;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = threading;
	MUST(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_av_open(domain, &(struct fi_av_attr){.rx_ctx_bits = CONTEXT_BITS}, &av, NULL));
	fi_freeinfo(hints);
}

static fi_addr_t insert(struct fid_ep *ep)
{
	fi_addr_t address;
	char name[64];

	MUST(fi_getname(&ep->fid, name, &(size_t){sizeof(name)}));
	MUST(fi_av_insert(av, name, 1, &address, 0, NULL));
	return address;
}

static void start(struct station *station)
{
	MUST(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &station->cq,
			NULL));
	MUST(fi_ep_bind(station->tx, &station->cq->fid, FI_TRANSMIT));
	MUST(fi_ep_bind(station->rx, &station->cq->fid, FI_RECV));
	MUST(fi_enable(station->tx));
	MUST(fi_enable(station->rx));
}

static void open_endpoint(struct station *station)
{
	MUST(fi_endpoint(domain, info, &station->tx, NULL));
	MUST(fi_ep_bind(station->tx, &av->fid, 0));
	station->rx = station->tx;
	start(station);
	station->address = insert(station->tx);
}

static void open_scalable(struct station *first, struct station *second)
{
	struct fid_ep *whole;

	info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = 2;
	MUST(fi_scalable_ep(domain, info, &whole, NULL));
	MUST(fi_scalable_ep_bind(whole, &av->fid, 0));

	fi_addr_t address = insert(whole);
	for (int i = 0; i < 2; i++) {
		struct station *station = i ? second : first;

		MUST(fi_tx_context(whole, i, NULL, &station->tx, NULL));
		MUST(fi_rx_context(whole, i, NULL, &station->rx, NULL));
		start(station);
		station->address = fi_rx_addr(address, i, CONTEXT_BITS);
	}
}

/* Each operation's context is a counter of those that are open. */
static void poll_station(const struct station *station)
{
	struct fi_cq_entry entries[WINDOW];
	ssize_t count = fi_cq_read(station->cq, entries, WINDOW);

	MUST(count == -FI_EAGAIN ? 0 : count);
	for (ssize_t i = 0; i < count; i++)
		--*(atomic_int *)entries[i].op_context;
}

static void pass_window(const struct lane *lane, int count)
{
	atomic_int open_count = count;
	uint64_t words[WINDOW];

	for (int i = 0; i < count; i++)
		MUST(fi_trecv(lane->to.rx, &words[i], sizeof(*words), NULL, FI_ADDR_UNSPEC, 0, 0,
			      &open_count));
	for (uint64_t i = 0; i < (uint64_t)count; i++)
		MUST(fi_tinject(lane->from.tx, &i, sizeof(i), lane->to.address, 0));
	while (poll_station(&lane->to), open_count)
		poll_station(&lane->from);
	if (words[count - 1] != (uint64_t)count - 1)
		errx(1, "a message has the wrong bytes");
}

static void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	pthread_setaffinity_np(pthread_self(), sizeof(set), &set);
}

static void *measure_rate(void *argument)
{
	struct lane *lane = argument;
	double start_s = seconds_now(), count = 0;

	pin(lane->cpu);
	do {
		for (int i = 0; i < 16; i++, count += WINDOW)
			pass_window(lane, WINDOW);
	} while (seconds_now() - start_s < ROUND_S);
	lane->rate = count / (seconds_now() - start_s);
	return NULL;
}

static double rate_of(struct lane *lanes, int count)
{
	pthread_t threads[2];
	double rate = 0;

	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, measure_rate, &lanes[i]);
	for (int i = 0; i < count; i++) {
		pthread_join(threads[i], NULL);
		rate += lanes[i].rate;
	}
	return rate;
}

static bool scales(const char *name, enum fi_threading threading, bool is_scalable)
{
	struct lane lanes[2] = {{.cpu = cpus[0]}, {.cpu = cpus[1]}};
	double one[ROUNDS], two[ROUNDS], gains[ROUNDS];

	open_domain(threading);
	if (is_scalable) {
		open_scalable(&lanes[0].from, &lanes[1].from);
		open_scalable(&lanes[0].to, &lanes[1].to);
	}
	for (int i = 0; i < 2 && !is_scalable; i++) {
		open_endpoint(&lanes[i].from);
		open_endpoint(&lanes[i].to);
	}
	rate_of(lanes, 2);
	for (int round = 0; round < ROUNDS; round++) {
		one[round] = (rate_of(&lanes[0], 1) + rate_of(&lanes[1], 1)) / 2;
		two[round] = rate_of(lanes, 2);
		gains[round] = two[round] / one[round];
	}

	double gain = median(two, ROUNDS) / median(one, ROUNDS);
	median(gains, ROUNDS);
	printf("%-36s one thread %5.2f M/s, two %5.2f M/s: %.2f times (rounds: %.2f to %.2f)\n",
	       name, median(one, ROUNDS) / 1e6, median(two, ROUNDS) / 1e6, gain, gains[0],
	       gains[ROUNDS - 1]);
	return gain >= GAIN_MIN;
}

static struct station huge_from, huge_to;
static atomic_int huge_open_count;
static uint8_t *huge_source, *huge_target;

/* Its sender is not polled, as if it were a process that computes, so this thread copies all. */
static void *receive_huge(void *argument)
{
	pin(cpus[1]);
	MUST(fi_trecv(huge_to.rx, huge_target, HUGE_SIZE, NULL, FI_ADDR_UNSPEC, 1, 0,
		      &huge_open_count));
	while (huge_open_count)
		poll_station(&huge_to);
	return argument;
}

static double longest_delay_s(const struct lane *lane)
{
	atomic_int send_count = 1;
	double longest_s = 0;
	pthread_t thread;

	huge_open_count = 1;
	MUST(fi_tsend(huge_from.tx, huge_source, HUGE_SIZE, NULL, huge_to.address, 1, &send_count));
	pthread_create(&thread, NULL, receive_huge, NULL);
	for (double start_s = seconds_now(); huge_open_count;) {
		pass_window(lane, 1);

		double end_s = seconds_now();
		longest_s = end_s - start_s > longest_s ? end_s - start_s : longest_s;
		start_s = end_s;
	}
	pthread_join(thread, NULL);
	while (send_count)
		poll_station(&huge_from);
	return longest_s;
}

static bool is_prompt(const char *name, bool shares_endpoint)
{
	double delays[ROUNDS];
	struct lane lane;

	open_domain(FI_THREAD_SAFE);
	open_endpoint(&huge_from);

	struct fid_av *sender_av = av;
	open_domain(FI_THREAD_SAFE);
	open_endpoint(&lane.from);
	open_endpoint(&lane.to);
	huge_to = lane.to;
	if (!shares_endpoint)
		open_endpoint(&huge_to);
	pass_window(&lane, 1);
	av = sender_av;
	huge_to.address = insert(huge_to.rx);
	pin(cpus[0]);
	for (int round = 0; round < ROUNDS; round++)
		delays[round] = longest_delay_s(&lane);

	double delay_s = median(delays, ROUNDS);
	printf("%-36s longest small message during 1 GiB: %.3f ms (rounds: %.3f to %.3f)\n", name,
	       1e3 * delay_s, 1e3 * delays[0], 1e3 * delays[ROUNDS - 1]);
	return delay_s < DELAY_MAX_S;
}

static void find_cpus(void)
{
	cpu_set_t set;
	int count = 0;

	sched_getaffinity(0, sizeof(set), &set);
	for (int cpu = 0; cpu < CPU_SETSIZE && count < 2; cpu++)
		if (CPU_ISSET(cpu, &set))
			cpus[count++] = cpu;
	if (count < 2)
		errx(1, "this needs two processors");
}

int main(void)
{
	bool is_met = true;

	setvbuf(stdout, NULL, _IOLBF, 0);
	find_cpus();
	is_met &= scales("endpoints, FI_THREAD_ENDPOINT", FI_THREAD_ENDPOINT, false);
	is_met &= scales("endpoints, FI_THREAD_COMPLETION", FI_THREAD_COMPLETION, false);
	is_met &= scales("contexts of a scalable endpoint", FI_THREAD_COMPLETION, true);
	huge_source = memset(allocate(HUGE_SIZE, 1), 1, HUGE_SIZE);
	huge_target = memset(allocate(HUGE_SIZE, 1), 2, HUGE_SIZE);
	is_met &= is_prompt("on another endpoint", false);
	is_met &= is_prompt("on the same endpoint", true);
	if (memcmp(huge_source, huge_target, HUGE_SIZE) != 0)
		errx(1, "the huge message has the wrong bytes");
	if (!is_met)
		errx(1, "a target was missed");
	return 0;
}
