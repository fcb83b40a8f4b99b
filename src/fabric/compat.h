/*
 * Names that differ between versions of libfabric's headers. Their values are part of its ABI, and
 * one build serves programs that were compiled against any version.
 */
#ifndef BRAID_FABRIC_COMPAT_H
#define BRAID_FABRIC_COMPAT_H

#include <rdma/fi_domain.h>

#include "fabric/abi.h"

/* Removed in 1.21. */
#ifndef FI_PROV_SPECIFIC
#define FI_PROV_SPECIFIC (1U << 31)
#endif

/* Added in 1.18. */
#define BRAID_OPT_CUDA_API_PERMITTED (FI_OPT_XPU_TRIGGER + 1)

/* Added in 2.0 and 2.3. */
#ifndef FI_TAGGED_DIRECTED_RECV
#define FI_TAGGED_DIRECTED_RECV (1ULL << 45)
#endif
#define BRAID_SOCKADDR_IP 17

/* Since 2.0 each use of these gives a warning, but programs still pass them to a provider. */
#undef FI_MR_BASIC
#define FI_MR_BASIC 1
#undef FI_MR_SCALABLE
#define FI_MR_SCALABLE 2
#undef FI_REG_MR
#define FI_REG_MR (1ULL << 59)

#endif
