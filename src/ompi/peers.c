/* Records travel through Open MPI's modex, which also reaches processes of other jobs. */
#include "ompi/front.h"

#include <opal/mca/pmix/pmix.h>

#include "base/log.h"

int pml_publish(void)
{
	uint8_t record[BRAID_RECORD_BYTES];
	size_t size = braid_endpoint_record(pml.endpoint, record);
	int error;

	OPAL_MODEX_SEND(error, OPAL_PMIX_GLOBAL, &mca_pml_braid_component.pmlm_version, record,
			size);
	return error;
}

/* It holds the name plus 1, and changes under the worker's lock. */
static _Atomic uintptr_t *slot_of(ompi_proc_t *process)
{
	return (_Atomic uintptr_t *)&process->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_PML];
}

static int meet(ompi_proc_t *process)
{
	struct braid_peer *peer;
	uint8_t *record;
	size_t size;
	int error;

	OPAL_MODEX_RECV(error, &mca_pml_braid_component.pmlm_version, &process->super.proc_name,
			&record, &size);
	if (error)
		return error;
	braid_enter(pml.worker);
	if (!*slot_of(process) &&
	    !(error = braid_peer_name(pml.endpoint, pml.name_count, record, size,
				      ompi_comm_size(MPI_COMM_WORLD), &peer)))
		*slot_of(process) = ++pml.name_count;
	pml_leave();
	if (error == -ENOPROTOOPT)
		braid_notice(
			"a peer has wire version %u, and this process version %u; they cannot talk",
			*record, BRAID_WIRE_VERSION);
	free(record);
	return error ? OMPI_ERR_UNREACH : OMPI_SUCCESS;
}

int pml_name_of(ompi_communicator_t *comm, int rank, uint64_t *name)
{
	*name = BRAID_NO_NAME;
	if (rank == MPI_ANY_SOURCE)
		return OMPI_SUCCESS;

	ompi_proc_t *process = ompi_comm_peer_lookup(comm, rank);
	int error = *slot_of(process) ? OMPI_SUCCESS : meet(process);

	*name = *slot_of(process) - 1;
	return error;
}
