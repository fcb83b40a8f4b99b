#include "fabric/unsupported.h"

ssize_t braid_unsupported(void)
{
	return -FI_ENOSYS;
}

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

struct fi_ops_cm braid_no_cm_ops =
	BRAID_NAMING_OPS(BRAID_STUB(fi_ops_cm, getname), BRAID_STUB(fi_ops_cm, setname));
