/* Who this process is, as its launcher and its scheduler have it. */
#ifndef BRAID_BASE_IDENTITY_H
#define BRAID_BASE_IDENTITY_H

#include "base/common.h"

#define BRAID_NO_RANK UINT32_MAX
#define BRAID_JOB_ID_SIZE 48
#define BRAID_CALL_SIZE 32

struct braid_identity {
	uint32_t rank;	   /* or BRAID_NO_RANK */
	uint32_t job_size; /* 0 if it is not known */
	uint32_t user;
	uint64_t group;		     /* equal in the processes of one job on one host */
	bool is_group_sure;	     /* or else it is only those that share a parent */
	char job[BRAID_JOB_ID_SIZE]; /* the scheduler's id, or empty */
};

/* The environment is read once, so later calls are safe on any thread. */
struct braid_identity braid_identity(void);
/* The outermost MPI function on this thread's stack, or an empty string. */
void braid_name_mpi_call(char name[BRAID_CALL_SIZE]);

#endif
