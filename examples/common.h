/* What the examples share. Any error ends the program. */
#ifndef BRAID_EXAMPLES_COMMON_H
#define BRAID_EXAMPLES_COMMON_H

#include <err.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(call) must(#call, call)
#define PATIENCE_MS 60000

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_cq *cq;
static struct fid_av *av;
static struct fid_ep *ep;

static inline ssize_t must(const char *call, ssize_t result)
{
	if (result < 0)
		errx(1, "%s: %s", call, fi_strerror((int)-result));
	return result;
}

/* `host`, `port` and `flags` are those of fi_getinfo. */
static inline void open_domain(enum fi_ep_type type, const char *host, const char *port,
			       uint64_t flags)
{
	struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_UNSPEC};
	struct fi_info *hints = fi_allocinfo();

	if (!hints || !(hints->fabric_attr->prov_name = strdup("braid")))
		errx(1, "out of memory");
	hints->ep_attr->type = type;
	hints->caps = FI_MSG | FI_SOURCE;
	MUST(fi_getinfo(FI_VERSION(1, 17), host, port, flags, hints, &info));
	fi_freeinfo(hints);
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_cq_open(domain, &queue, &cq, NULL));
}

static inline void open_unconnected_endpoint(void)
{
	MUST(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &av, NULL));
	MUST(fi_endpoint(domain, info, &ep, NULL));
	MUST(fi_ep_bind(ep, &av->fid, 0));
	MUST(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(ep));
}

static inline struct fi_cq_msg_entry await_completion(fi_addr_t *source)
{
	struct fi_cq_msg_entry entry;

	MUST(fi_cq_sreadfrom(cq, &entry, 1, source ? source : &(fi_addr_t){0}, NULL, PATIENCE_MS));
	return entry;
}

static inline int pmix_rank(void)
{
	const char *rank = getenv("PMIX_RANK");

	if (!rank)
		errx(2, "start it with a PMIx launcher, such as Open MPI's mpirun");
	return atoi(rank);
}

#endif
