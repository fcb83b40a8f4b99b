/* A libfabric endpoint with all that it needs. Any unexpected failure ends the program. */
#ifndef BRAID_MPI_TESTS_ENDPOINT_H
#define BRAID_MPI_TESTS_ENDPOINT_H

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <stdbool.h>

struct endpoint {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
};

/* Must stay in place until it is complete. */
struct operation {
	struct fi_context2 context;
	size_t size;
	int error;
	bool complete;
	char error_text[256];
};

void endpoint_open(struct endpoint *endpoint);
void endpoint_open_with(struct endpoint *endpoint, uint64_t more_caps);
void endpoint_close(struct endpoint *endpoint);

void endpoint_send(struct endpoint *endpoint, struct operation *operation, const void *data,
		   size_t size, fi_addr_t to, uint64_t tag);
void endpoint_receive(struct endpoint *endpoint, struct operation *operation, void *data,
		      size_t size, fi_addr_t from, uint64_t tag);

/* Polls until the operation completes, with or without an error. */
void endpoint_await(struct endpoint *endpoint, const struct operation *operation);

#endif
