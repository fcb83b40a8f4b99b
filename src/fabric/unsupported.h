/* libfabric calls through its tables without looking, so no slot may be empty. */
#ifndef BRAID_FABRIC_UNSUPPORTED_H
#define BRAID_FABRIC_UNSUPPORTED_H

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>

/* Returns -FI_ENOSYS. On every ABI that braid supports, callers clean up their own arguments. */
ssize_t braid_unsupported(void);

#define BRAID_STUB(table, slot) \
	(__typeof__(((struct table *)0)->slot))(void (*)(void))braid_unsupported
#define BRAID_UNSUPPORTED(table, slot) .slot = BRAID_STUB(table, slot)

/* The generic operations of an object. Give BRAID_NO_BIND or BRAID_NO_CONTROL for what it lacks. */
#define BRAID_GENERIC_OPS(close_function, bind_function, control_function) \
	{ \
		.size = sizeof(struct fi_ops), .close = (close_function), .bind = (bind_function), \
		.control = (control_function), BRAID_UNSUPPORTED(fi_ops, ops_open), \
		BRAID_UNSUPPORTED(fi_ops, tostr), BRAID_UNSUPPORTED(fi_ops, ops_set) \
	}
#define BRAID_NO_BIND BRAID_STUB(fi_ops, bind)
#define BRAID_NO_CONTROL BRAID_STUB(fi_ops, control)

/* The calls of fi_cm(3) for an endpoint that has a name and no connection. */
#define BRAID_NAMING_OPS(get_function, set_function) \
	{ \
		.size = sizeof(struct fi_ops_cm), .getname = (get_function), \
		.setname = (set_function), BRAID_UNSUPPORTED(fi_ops_cm, getpeer), \
		BRAID_UNSUPPORTED(fi_ops_cm, connect), BRAID_UNSUPPORTED(fi_ops_cm, listen), \
		BRAID_UNSUPPORTED(fi_ops_cm, accept), BRAID_UNSUPPORTED(fi_ops_cm, reject), \
		BRAID_UNSUPPORTED(fi_ops_cm, shutdown), BRAID_UNSUPPORTED(fi_ops_cm, join) \
	}

extern struct fi_ops_cm braid_no_cm_ops;
extern struct fi_ops_collective braid_no_collective_ops;

#endif
