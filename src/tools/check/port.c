/* Endpoints, through libfabric as an application would have them. */
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "tools/check/check.h"

static struct port *ports[1 + 2 * CHECKED_RAILS_MAX];
static size_t port_count;

static int open_objects(struct port *port, struct fi_info *info)
{
	int error = fi_fabric(info->fabric_attr, &port->fabric, NULL);

	error = error ?: fi_domain(port->fabric, info, &port->domain, NULL);
	error = error
			?: fi_av_open(port->domain, &(struct fi_av_attr){.type = FI_AV_TABLE},
				      &port->av, NULL);
	error = error
			?: fi_cq_open(port->domain,
				      &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT},
				      &port->cq, NULL);
	error = error ?: fi_endpoint(port->domain, info, &port->ep, NULL);
	error = error ?: fi_ep_bind(port->ep, &port->av->fid, 0);
	error = error ?: fi_ep_bind(port->ep, &port->cq->fid, FI_TRANSMIT | FI_RECV);
	return error ?: fi_enable(port->ep);
}

int port_open(struct port *port, uint64_t caps)
{
	struct fi_info *hints = fi_allocinfo(), *info = NULL;

	if (!hints)
		return -FI_ENOMEM;
	hints->caps = caps;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;

	int error = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info);
	error = error ?: open_objects(port, info);
	if (!error)
		ports[port_count++] = port;
	fi_freeinfo(info);
	fi_freeinfo(hints);
	return error;
}

/* Closing an endpoint delivers what it has sent. The end of the process does the rest. */
void port_close_all(void)
{
	for (size_t i = 0; i < port_count; i++)
		fi_close(&ports[i]->ep->fid);
	port_count = 0;
}

double seconds_now(void)
{
	return (double)braid_host_now_ns() / BRAID_SECOND;
}

static void poll_port(const struct port *port)
{
	struct fi_cq_err_entry entry = {0};
	ssize_t count = fi_cq_read(port->cq, &entry, 1);

	if (count == -FI_EAVAIL)
		count = fi_cq_readerr(port->cq, &entry, 0);
	if (count == 1 && entry.op_context)
		*(struct operation *)entry.op_context = (struct operation){true, entry.err};
}

int port_await(const struct operation *operation, double limit_s)
{
	double deadline = seconds_now() + limit_s;

	while (!operation->is_over && !is_interrupted && seconds_now() < deadline)
		for (size_t i = 0; i < port_count; i++)
			poll_port(ports[i]);
	return operation->is_over ? operation->error : FI_ETIMEDOUT;
}
