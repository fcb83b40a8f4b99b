/*
 * Private to pmix/. libpmix is found at run time, never linked: a second copy beside the MPI
 * library's crashes. For the same reason no PMIx macro is used that expands to a library call.
 */
#ifndef BRAID_PMIX_LIBRARY_H
#define BRAID_PMIX_LIBRARY_H

#include <pmix.h>
#include <stdio.h>

#include "pmix/client.h"

struct braid_pmix_library {
	__typeof__(PMIx_Init) *init;
	__typeof__(PMIx_Initialized) *initialized;
	__typeof__(PMIx_Finalize) *finalize;
	__typeof__(PMIx_Put) *put;
	__typeof__(PMIx_Commit) *commit;
	__typeof__(PMIx_Get) *get;
	__typeof__(PMIx_Get_nb) *get_nb;
	__typeof__(PMIx_Get_version) *get_version;
};

/* Both hold once this process has joined. */
extern struct braid_pmix_library braid_libpmix;
extern pmix_proc_t braid_pmix_self;

static inline void braid_pmix_name_key(pmix_key_t key, uint32_t index)
{
	snprintf(key, sizeof(pmix_key_t), "braid.endpoint.%u", index);
}

/* Returns when no refresh is inside libpmix, or after a second. */
void braid_pmix_await_refresh(void);

#endif
