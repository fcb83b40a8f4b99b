#include "base/identity.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define FRAMES_MAX 64

static struct braid_identity identity;

/* `names` ends with NULL. */
static const char *first_of(const char *const *names)
{
	for (; *names; names++) {
		const char *value = getenv(*names);

		if (value && *value)
			return value;
	}
	return NULL;
}

#define FIRST_OF(...) first_of((const char *const[]){__VA_ARGS__, NULL})

static uint64_t hash_text(uint64_t hash, const char *text)
{
	return text ? braid_hash(hash, text, strlen(text) + 1) : hash;
}

/* Hydra names no job, but one proxy on each host holds the other end of every rank's socket. */
static uint64_t find_group(void)
{
	const char *namespace = FIRST_OF("PMIX_NAMESPACE"), *socket = FIRST_OF("PMI_FD");
	struct ucred launcher = {.pid = getppid()};

	if (namespace)
		return hash_text(BRAID_HASH_START, namespace);
	if (socket)
		getsockopt((int)strtol(socket, NULL, 10), SOL_SOCKET, SO_PEERCRED, &launcher,
			   &(socklen_t){sizeof(launcher)});
	return braid_hash(BRAID_HASH_START, &launcher.pid, sizeof(launcher.pid));
}

static void read_environment(void)
{
	/* A batch script has SLURM_PROCID too, and so has whatever it starts without srun. */
	const char *step_size = FIRST_OF("SLURM_STEP_NUM_TASKS");
	const char *rank = FIRST_OF("PMIX_RANK", "PMI_RANK", step_size ? "SLURM_PROCID" : NULL);
	const char *size = FIRST_OF("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS");
	const char *job =
		FIRST_OF("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "JOB_ID");

	identity.rank = rank ? strtoul(rank, NULL, 10) : BRAID_NO_RANK;
	identity.job_size = rank && size ? strtoul(size, NULL, 10) : 0;
	identity.user = geteuid();
	identity.group = find_group();
	identity.is_group_sure = FIRST_OF("PMIX_NAMESPACE", "PMI_FD");
	snprintf(identity.job, sizeof(identity.job), "%s", job ? job : "");
}

struct braid_identity braid_identity(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_environment);
	return identity;
}

/* Every MPI exports its calls, and has each also under a name that starts with PMPI_. */
void braid_name_mpi_call(char name[BRAID_CALL_SIZE])
{
	void *frames[FRAMES_MAX];
	int count = backtrace(frames, FRAMES_MAX);
	Dl_info symbol;

	*name = '\0';
	for (int i = 0; i < count; i++) {
		if (!dladdr(frames[i], &symbol) || !symbol.dli_sname)
			continue;

		const char *plain = symbol.dli_sname + (*symbol.dli_sname == 'P');
		if (!strncmp(plain, "MPI_", strlen("MPI_")))
			snprintf(name, BRAID_CALL_SIZE, "%s", plain);
	}
}
