/*
 * cost PROVIDER COUNT [PAUSE_NS]: passes 8-byte tagged messages between two endpoints of one
 * process, for callgrind to count the instructions in `measured_send` and `measured_receive`. Each
 * message has arrived before it is polled for, so idle polling is left out.
 */
#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#define WARM_UP 200
/* About what a message takes between real NICs. */
#define MESSAGE_NS 1000
#define SECOND_NS 1000000000
#define POLLS_MAX 100000
#define MUST(call) ((call) < 0 ? errx(1, "%s failed", #call) : (void)0)

struct side {
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;
	struct fi_context2 send_context, receive_context;
	uint64_t in, out;
};

static struct side sides[2];
/* 0 while the clock is the real one. */
static _Atomic int64_t counted_time_ns;

/*
 * Callgrind slows a message a thousandfold, and each would be charged for a thousand times its
 * share of the provider's timers. So while they are counted, time passes with the messages.
 */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *time)
{
	int64_t now_ns = counted_time_ns;

	if (!now_ns || clock != CLOCK_MONOTONIC)
		return (int)syscall(SYS_clock_gettime, clock, time);
	*time = (struct timespec){now_ns / SECOND_NS, now_ns % SECOND_NS};
	return 0;
}

/* By that clock the count ends before braid's thread would wake, so it takes none of the work. */
__attribute__((visibility("default"))) int
ppoll(struct pollfd *files, nfds_t count, const struct timespec *limit, const sigset_t *signals)
{
	struct timespec left = limit ? *limit : (struct timespec){0};
	int ready = (int)syscall(SYS_ppoll, files, count, limit ? &left : NULL, signals, _NSIG / 8);

	while (counted_time_ns)
		usleep(100000);
	return ready;
}

static void open_side(struct fid_fabric *fabric, struct fi_info *info, struct side *side)
{
	MUST(fi_domain(fabric, info, &side->domain, NULL));
	MUST(fi_av_open(side->domain, &(struct fi_av_attr){.type = FI_AV_MAP, .count = 2},
			&side->av, NULL));
	MUST(fi_cq_open(side->domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED},
			&side->cq, NULL));
	MUST(fi_endpoint(side->domain, info, &side->ep, NULL));
	MUST(fi_ep_bind(side->ep, &side->av->fid, 0));
	MUST(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(side->ep));
}

static void open_sides(const char *provider)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;
	char name[256];

	hints->caps = FI_TAGGED | FI_DIRECTED_RECV;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->fabric_attr->prov_name = strdup(provider);
	MUST(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	for (int i = 0; i < 2; i++)
		open_side(fabric, info, &sides[i]);
	for (int i = 0; i < 2; i++) {
		MUST(fi_getname(&sides[i].ep->fid, name, &(size_t){sizeof(name)}));
		MUST(fi_av_insert(sides[!i].av, name, 1, &sides[!i].peer, 0, NULL));
	}
}

static ssize_t send_one(struct side *from, struct side *to)
{
	MUST(fi_trecv(to->ep, &to->in, 8, NULL, to->peer, 1, 0, &to->receive_context));
	return fi_tinjectdata(from->ep, &from->out, 8, 1, from->peer, 1);
}

static ssize_t receive_one(struct side *to)
{
	return fi_cq_read(to->cq, &(struct fi_cq_tagged_entry){0}, 1);
}

static __attribute__((noinline)) ssize_t measured_send(struct side *from, struct side *to)
{
	return send_one(from, to);
}

static __attribute__((noinline)) ssize_t measured_receive(struct side *to)
{
	return receive_one(to);
}

static void pass(struct side *from, struct side *to, int is_measured, long pause_ns)
{
	ssize_t result = is_measured ? measured_send(from, to) : send_one(from, to);
	int polls = 0;

	/* Some providers refuse until their connection is up. */
	for (; result == -FI_EAGAIN && polls < POLLS_MAX; polls++) {
		receive_one(to);
		receive_one(from);
		result = fi_tinjectdata(from->ep, &from->out, 8, 1, from->peer, 1);
	}
	MUST(result);
	if (pause_ns)
		nanosleep(&(struct timespec){.tv_nsec = pause_ns}, NULL);
	while ((is_measured ? measured_receive(to) : receive_one(to)) != 1) {
		receive_one(from);
		if (++polls > POLLS_MAX)
			errx(1, "a message did not arrive");
	}
	if (to->in != from->out++)
		errx(1, "a message has the wrong bytes");
}

static void start_counting(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	counted_time_ns = now.tv_sec * SECOND_NS + now.tv_nsec;
}

int main(int argc, char **argv)
{
	if (argc < 3 || argc > 4)
		errx(2, "usage: cost PROVIDER COUNT [PAUSE_NS]");
	open_sides(argv[1]);
	for (long i = -WARM_UP; i < atol(argv[2]); i++) {
		if (i == 0)
			start_counting();
		if (i >= 0)
			counted_time_ns += MESSAGE_NS;
		pass(&sides[i & 1], &sides[!(i & 1)], i >= 0, argc > 3 ? atol(argv[3]) : 0);
	}
	counted_time_ns = 0;
	for (int i = 0; i < 2; i++)
		MUST(fi_close(&sides[i].ep->fid));
	return 0;
}
