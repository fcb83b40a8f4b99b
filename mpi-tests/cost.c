/*
 * cost PROVIDER SIZE COUNT [PAUSE_NS]: passes tagged messages between two endpoints of one process,
 * for callgrind to count the instructions in `measured_*`. What a poll looks for has arrived before
 * it, so waiting is left out.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include "mpi-tests/support/counting.h"

#define INJECTED_MAX 64
#define POLLS_MAX 100000
#define MUST(call) ((call) < 0 ? errx(1, "%s failed", #call) : (void)0)

struct side {
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;
	struct fi_context2 send_context, receive_context;
	char *in, *out;
};

static struct side sides[2];
static size_t size;
static struct timespec pause_time;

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
	if (posix_memalign((void **)&side->in, getpagesize(), size) ||
	    posix_memalign((void **)&side->out, getpagesize(), size))
		errx(1, "out of memory");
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

static inline ssize_t send_one(struct side *from)
{
	return size <= INJECTED_MAX ? fi_tinjectdata(from->ep, from->out, size, 1, from->peer, 1)
				    : fi_tsenddata(from->ep, from->out, size, NULL, 1, from->peer,
						   1, &from->send_context);
}

static inline ssize_t start(struct side *from, struct side *to)
{
	MUST(fi_trecv(to->ep, to->in, size, NULL, to->peer, 1, 0, &to->receive_context));
	return send_one(from);
}

static inline bool finishes(struct side *side)
{
	struct fi_cq_tagged_entry entry;

	return fi_cq_read(side->cq, &entry, 1) == 1;
}

static __attribute__((noinline)) ssize_t measured_start(struct side *from, struct side *to)
{
	return start(from, to);
}

static __attribute__((noinline)) bool measured_poll(struct side *side)
{
	return finishes(side);
}

static bool finishes_after_pause(struct side *side, bool is_measured)
{
	if (pause_time.tv_nsec)
		nanosleep(&pause_time, NULL);
	return is_measured ? measured_poll(side) : finishes(side);
}

static void pass(struct side *from, struct side *to, bool is_measured)
{
	ssize_t result = is_measured ? measured_start(from, to) : start(from, to);
	bool is_sent = size <= INJECTED_MAX, is_received = false;
	int polls = 0;

	/* Some providers refuse until their connection is up. */
	for (; result == -FI_EAGAIN && polls < POLLS_MAX; polls++) {
		finishes(to);
		finishes(from);
		result = send_one(from);
	}
	MUST(result);
	for (; !is_sent || !is_received; polls++) {
		if (polls > POLLS_MAX)
			errx(1, "a message did not arrive");
		/* A side that is done may still have to help, but that is not counted. */
		is_received |= finishes_after_pause(to, is_measured && !is_received);
		if (!is_sent || !is_received)
			is_sent |= finishes_after_pause(from, is_measured && !is_sent);
	}
	if (memcmp(to->in, from->out, size) != 0)
		errx(1, "a message has the wrong bytes");
}

int main(int argc, char **argv)
{
	if (argc < 4 || argc > 5 || !(size = atol(argv[2])))
		errx(2, "usage: cost PROVIDER SIZE COUNT [PAUSE_NS]");
	pause_time.tv_nsec = argc > 4 ? atol(argv[4]) : 0;
	open_sides(argv[1]);
	for (long i = COUNTING_FIRST; i < atol(argv[3]); i++) {
		memset(sides[i & 1].out, (int)i, size);
		pass(&sides[i & 1], &sides[!(i & 1)], counting_step(i));
	}
	counting_stop();
	for (int i = 0; i < 2; i++)
		MUST(fi_close(&sides[i].ep->fid));
	return 0;
}
