#include "mpi-tests/support/endpoint.h"

#include <err.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <sched.h>
#include <stdio.h>

#include "mpi-tests/support/marker.h"

#define MUST(call) must(#call, call)

static void must(const char *call, ssize_t result)
{
	if (result < 0)
		errx(1, "%s: %s", call, fi_strerror((int)-result));
}

void endpoint_open_with(struct endpoint *endpoint, uint64_t more_caps)
{
	struct fi_av_attr av_attributes = {.type = FI_AV_TABLE};
	struct fi_cq_attr cq_attributes = {.format = FI_CQ_FORMAT_TAGGED};
	struct fi_info *hints = fi_allocinfo(), *info;

	if (!hints)
		errx(1, "out of memory");
	hints->caps = FI_TAGGED | FI_DIRECTED_RECV | more_caps;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	MUST(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	MUST(fi_fabric(info->fabric_attr, &endpoint->fabric, NULL));
	MUST(fi_domain(endpoint->fabric, info, &endpoint->domain, NULL));
	MUST(fi_av_open(endpoint->domain, &av_attributes, &endpoint->av, NULL));
	MUST(fi_cq_open(endpoint->domain, &cq_attributes, &endpoint->cq, NULL));
	MUST(fi_endpoint(endpoint->domain, info, &endpoint->ep, NULL));
	MUST(fi_ep_bind(endpoint->ep, &endpoint->av->fid, 0));
	MUST(fi_ep_bind(endpoint->ep, &endpoint->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(endpoint->ep));
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

void endpoint_open(struct endpoint *endpoint)
{
	endpoint_open_with(endpoint, 0);
}

void endpoint_close(struct endpoint *endpoint)
{
	MUST(fi_close(&endpoint->ep->fid));
	MUST(fi_close(&endpoint->cq->fid));
	MUST(fi_close(&endpoint->av->fid));
	MUST(fi_close(&endpoint->domain->fid));
	MUST(fi_close(&endpoint->fabric->fid));
}

/* Few operations are ever open, so even -FI_EAGAIN is a fault: a first send must be queued. */
void endpoint_send(struct endpoint *endpoint, struct operation *operation, const void *data,
		   size_t size, fi_addr_t to, uint64_t tag)
{
	*operation = (struct operation){0};
	MUST(fi_tsend(endpoint->ep, data, size, NULL, to, tag, operation));
}

void endpoint_receive(struct endpoint *endpoint, struct operation *operation, void *data,
		      size_t size, fi_addr_t from, uint64_t tag)
{
	*operation = (struct operation){0};
	MUST(fi_trecv(endpoint->ep, data, size, NULL, from, tag, 0, operation));
}

static struct operation *complete(void *context, size_t size)
{
	struct operation *operation = context;

	if (!operation || operation->complete)
		errx(1, "a completion belongs to no open operation");
	operation->complete = true;
	operation->size = size;
	return operation;
}

static void read_error(struct endpoint *endpoint)
{
	struct fi_cq_err_entry entry = {0};

	MUST(fi_cq_readerr(endpoint->cq, &entry, 0));
	struct operation *operation = complete(entry.op_context, entry.len);
	operation->error = entry.err;
	snprintf(operation->error_text, sizeof(operation->error_text), "%s",
		 fi_cq_strerror(endpoint->cq, entry.prov_errno, entry.err_data, NULL, 0));
}

void endpoint_await(struct endpoint *endpoint, const struct operation *operation)
{
	double deadline = seconds_now() + HANG_LIMIT_S;

	while (!operation->complete) {
		struct fi_cq_tagged_entry entry;
		ssize_t count = fi_cq_read(endpoint->cq, &entry, 1);

		if (count > 0)
			complete(entry.op_context, entry.len);
		else if (count == -FI_EAVAIL)
			read_error(endpoint);
		else if (count != -FI_EAGAIN)
			errx(1, "fi_cq_read: %s", fi_strerror((int)-count));
		else if (seconds_now() > deadline)
			errx(1, "an operation did not complete in %d s", HANG_LIMIT_S);
		else
			sched_yield();
	}
}
