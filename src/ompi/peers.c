/*
 * From a communicator's rank to a peer of the core. Records travel through Open MPI's modex, which
 * also reaches processes of other jobs, and each is fetched on first use.
 */
#include "ompi/front.h"

#include <ompi/errhandler/errcode.h>
#if OMPI_MAJOR_VERSION < 5
#include <opal/mca/pmix/pmix.h>
#else
#include <opal/mca/pmix/pmix-internal.h>
#define OPAL_PMIX_GLOBAL PMIX_GLOBAL
#endif

#include "base/log.h"

struct process {
	uint32_t name;
	_Atomic int error_code; /* 0 until it is lost */
};

int pml_publish(void)
{
	uint8_t record[BRAID_RECORD_BYTES];
	size_t size = braid_endpoint_record(pml.endpoint, record);
	int error;

	OPAL_MODEX_SEND(error, OPAL_PMIX_GLOBAL, &mca_pml_braid_component.pmlm_version, record,
			size);
	return error;
}

int pml_add_comm(ompi_communicator_t *comm)
{
	size_t size = (comm->c_remote_group->grp_proc_count + 1UL) * sizeof(_Atomic uint32_t);

	if (!comm->c_pml_comm)
		comm->c_pml_comm = calloc(1, size);
	return comm->c_pml_comm ? OMPI_SUCCESS : OMPI_ERR_OUT_OF_RESOURCE;
}

/* Open MPI frees some communicators after the PML has closed. */
int pml_delete_comm(ompi_communicator_t *comm)
{
	if (pml.endpoint)
		pml_purge(comm);
	free(comm->c_pml_comm);
	comm->c_pml_comm = NULL;
	return OMPI_SUCCESS;
}

void pml_forget_processes(void)
{
	for (size_t i = 0; i < pml.processes.capacity; i++)
		free(pml.processes.slots[i].value);
	braid_map_destroy(&pml.processes);
}

static uint64_t key_of(const ompi_proc_t *proc)
{
	return (uint64_t)proc->super.proc_name.jobid << 32 | proc->super.proc_name.vpid;
}

static struct process *find(const ompi_proc_t *proc)
{
	braid_enter(pml.worker);

	struct process *process = braid_map_get(&pml.processes, key_of(proc));
	braid_leave(pml.worker);
	return process;
}

/* Call it with the lock. */
static int name(const ompi_proc_t *proc, const uint8_t *record, size_t size)
{
	struct process *process = malloc(sizeof(*process));
	struct braid_peer *peer;

	if (!process)
		return -ENOMEM;
	*process = (struct process){.name = pml.processes.count};

	int error = braid_map_put(&pml.processes, key_of(proc), process);
	if (!error && (error = braid_peer_name(pml.endpoint, process->name, record, size,
					       ompi_proc_world_size(), &peer)))
		braid_map_remove(&pml.processes, key_of(proc));
	if (error)
		free(process);
	return error;
}

static struct process *meet(ompi_proc_t *proc)
{
	uint8_t *record;
	size_t size;
	int error;

	OPAL_MODEX_RECV(error, &mca_pml_braid_component.pmlm_version, &proc->super.proc_name,
			&record, &size);
	if (error) {
		braid_notice("rank %u of its job has published no address for braid's PML",
			     proc->super.proc_name.vpid);
		return NULL;
	}
	braid_enter(pml.worker);
	/* Another thread may have met it meanwhile. */
	if (!braid_map_get(&pml.processes, key_of(proc)))
		error = name(proc, record, size);
	braid_leave(pml.worker);
	if (error == -ENOPROTOOPT)
		braid_notice(
			"a peer has wire version %u, and this process version %u; they cannot talk",
			*record, BRAID_WIRE_VERSION);
	free(record);
	return find(proc);
}

BRAID_SLOW int pml_name_rank(ompi_communicator_t *comm, int rank)
{
	ompi_proc_t *proc = ompi_comm_peer_lookup(comm, rank);
	struct process *process = find(proc);

	if (!process && !(process = meet(proc)))
		return OMPI_ERR_UNREACH;
	*pml_name_slot(comm, rank) = process->name + 1;
	return OMPI_SUCCESS;
}

static BRAID_SLOW int code_for_lost(const ompi_proc_t *proc, const char *text)
{
	struct process *process = find(proc);
	char string[MPI_MAX_ERROR_STRING] = "";

	if (process->error_code)
		return process->error_code;

	int code = ompi_mpi_errcode_add(MPI_ERR_OTHER);
	if (code <= 0)
		return MPI_ERR_OTHER;
	braid_append(string, sizeof(string), "braid has lost rank %u of its job%s%s",
		     proc->super.proc_name.vpid, text ? ": " : "", text ? text : "");
	ompi_mpi_errnum_add_string(code, string, (int)strlen(string) + 1);
	process->error_code = code;
	return code;
}

int pml_error_code(int error, const char *text, ompi_communicator_t *comm, int rank)
{
	switch (error) {
	case 0:
	case ECANCELED:
		return MPI_SUCCESS;
	case EMSGSIZE:
		return MPI_ERR_TRUNCATE;
	case ENOMEM:
		return MPI_ERR_NO_MEM;
	case EACCES:
		return MPI_ERR_RMA_RANGE;
	case EHOSTUNREACH:
		if (rank >= 0 && *pml_name_slot(comm, rank))
			return code_for_lost(ompi_comm_peer_lookup(comm, rank), text);
		return MPI_ERR_OTHER;
	default:
		return MPI_ERR_OTHER;
	}
}
