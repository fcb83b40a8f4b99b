/*
 * Lets a build against any libfabric load into 1.17 and later. That matters because runtimes bring
 * their own: Intel MPI always does.
 *
 * libfabric gives three calls a new symbol version whenever fi_info's structures grow, and the
 * linker would take the newest. These macros ask for the version that 1.17 has. In return, the
 * structures may be shorter than our headers say: code may touch only the fields of 1.17, and must
 * not assign a whole fi_ep_attr or fi_domain_attr.
 */
#ifndef BRAID_FABRIC_ABI_H
#define BRAID_FABRIC_ABI_H

#include <stddef.h>

#include <rdma/fabric.h>

#define BRAID_SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))
#define BRAID_EP_ATTR_SIZE BRAID_SIZE_THROUGH(struct fi_ep_attr, auth_key)
#define BRAID_DOMAIN_ATTR_SIZE BRAID_SIZE_THROUGH(struct fi_domain_attr, tclass)

/* The directive stands at each call, since link-time optimisation may move that to another file. */
#define BRAID_OLDEST(function) \
	({ \
		__asm__(".symver " #function ", " #function "@FABRIC_1.3"); \
		function; \
	})

#define fi_getinfo(...) BRAID_OLDEST(fi_getinfo)(__VA_ARGS__)
#define fi_dupinfo(info) BRAID_OLDEST(fi_dupinfo)(info)
#define fi_freeinfo(info) BRAID_OLDEST(fi_freeinfo)(info)
#define fi_allocinfo() fi_dupinfo(NULL)

#endif
