/* libfabric calls through its tables without looking, so no slot may be empty. */
#ifndef BRAID_FABRIC_UNSUPPORTED_H
#define BRAID_FABRIC_UNSUPPORTED_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>

/* Returns -FI_ENOSYS. On every ABI that braid supports, callers clean up their own arguments. */
ssize_t braid_unsupported(void);

#define BRAID_UNSUPPORTED(table, slot) \
	.slot = (__typeof__(((struct table *)0)->slot))(void (*)(void))braid_unsupported

#define BRAID_NO_EXTENSIONS \
	BRAID_UNSUPPORTED(fi_ops, ops_open), BRAID_UNSUPPORTED(fi_ops, tostr), \
		BRAID_UNSUPPORTED(fi_ops, ops_set)

/* The generic operations of an object that can only be closed. */
#define BRAID_CLOSABLE(close_function) \
	{ \
		.size = sizeof(struct fi_ops), .close = (close_function), \
		BRAID_UNSUPPORTED(fi_ops, bind), BRAID_UNSUPPORTED(fi_ops, control), \
		BRAID_NO_EXTENSIONS \
	}

extern struct fi_ops_rma braid_no_rma_ops;
extern struct fi_ops_atomic braid_no_atomic_ops;
extern struct fi_ops_collective braid_no_collective_ops;

#endif
