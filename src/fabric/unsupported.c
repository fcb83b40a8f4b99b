#include "fabric/unsupported.h"

ssize_t braid_unsupported(void)
{
	return -FI_ENOSYS;
}

struct fi_ops_rma braid_no_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	BRAID_UNSUPPORTED(fi_ops_rma, read),
	BRAID_UNSUPPORTED(fi_ops_rma, readv),
	BRAID_UNSUPPORTED(fi_ops_rma, readmsg),
	BRAID_UNSUPPORTED(fi_ops_rma, write),
	BRAID_UNSUPPORTED(fi_ops_rma, writev),
	BRAID_UNSUPPORTED(fi_ops_rma, writemsg),
	BRAID_UNSUPPORTED(fi_ops_rma, inject),
	BRAID_UNSUPPORTED(fi_ops_rma, writedata),
	BRAID_UNSUPPORTED(fi_ops_rma, injectdata),
};

struct fi_ops_atomic braid_no_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	BRAID_UNSUPPORTED(fi_ops_atomic, write),
	BRAID_UNSUPPORTED(fi_ops_atomic, writev),
	BRAID_UNSUPPORTED(fi_ops_atomic, writemsg),
	BRAID_UNSUPPORTED(fi_ops_atomic, inject),
	BRAID_UNSUPPORTED(fi_ops_atomic, readwrite),
	BRAID_UNSUPPORTED(fi_ops_atomic, readwritev),
	BRAID_UNSUPPORTED(fi_ops_atomic, readwritemsg),
	BRAID_UNSUPPORTED(fi_ops_atomic, compwrite),
	BRAID_UNSUPPORTED(fi_ops_atomic, compwritev),
	BRAID_UNSUPPORTED(fi_ops_atomic, compwritemsg),
	BRAID_UNSUPPORTED(fi_ops_atomic, writevalid),
	BRAID_UNSUPPORTED(fi_ops_atomic, readwritevalid),
	BRAID_UNSUPPORTED(fi_ops_atomic, compwritevalid),
};

struct fi_ops_collective braid_no_collective_ops = {
	.size = sizeof(struct fi_ops_collective),
	BRAID_UNSUPPORTED(fi_ops_collective, barrier),
	BRAID_UNSUPPORTED(fi_ops_collective, broadcast),
	BRAID_UNSUPPORTED(fi_ops_collective, alltoall),
	BRAID_UNSUPPORTED(fi_ops_collective, allreduce),
	BRAID_UNSUPPORTED(fi_ops_collective, allgather),
	BRAID_UNSUPPORTED(fi_ops_collective, reduce_scatter),
	BRAID_UNSUPPORTED(fi_ops_collective, reduce),
	BRAID_UNSUPPORTED(fi_ops_collective, scatter),
	BRAID_UNSUPPORTED(fi_ops_collective, gather),
	BRAID_UNSUPPORTED(fi_ops_collective, msg),
	BRAID_UNSUPPORTED(fi_ops_collective, barrier2),
};
