/* Asks Open MPI which buffers are on an accelerator, and has it copy them to and from the host. */
#include "ompi/front.h"

#if PML_KNOWS_ACCELERATORS
#include <opal/mca/accelerator/base/base.h>

bool pml_find_accelerator(void)
{
	return strcmp(opal_accelerator_base_selected_component.base_version.mca_component_name,
		      "null") != 0;
}

bool pml_accelerator_has(uintptr_t address)
{
	return opal_accelerator.check_addr((void *)address, &(int){0}, &(uint64_t){0}) > 0;
}

bool pml_core_reaches(const void *base, size_t count, const ompi_datatype_t *datatype)
{
	struct braid_buffer buffer;
	struct iovec range;

	if (!pml_is_contiguous(base, count, datatype, &range))
		return false;
	braid_buffer_init(&buffer, &range, 1);
	pml_locate(&buffer);
	return buffer.memory != BRAID_HOST_MEMORY;
}

static void convert(struct iovec host, const void *base, size_t count, ompi_datatype_t *datatype,
		    bool is_to_host)
{
	opal_convertor_t convertor;

	OBJ_CONSTRUCT(&convertor, opal_convertor_t);
	(is_to_host ? opal_convertor_copy_and_prepare_for_send
		    : opal_convertor_copy_and_prepare_for_recv)(
		ompi_mpi_local_convertor, &datatype->super, count, base, 0, &convertor);
	/* Open MPI looks only at `base`, which may be MPI_BOTTOM. */
	convertor.flags |= CONVERTOR_ACCELERATOR;
	(is_to_host ? opal_convertor_pack : opal_convertor_unpack)(
		&convertor, &host, &(uint32_t){1}, &(size_t){host.iov_len});
	OBJ_DESTRUCT(&convertor);
}

void pml_copy_to_host(void *host, const void *base, size_t count, ompi_datatype_t *datatype,
		      size_t size)
{
	convert((struct iovec){host, size}, base, count, datatype, true);
}

void pml_copy_to_accelerator(const void *host, void *base, size_t count, ompi_datatype_t *datatype,
			     size_t size)
{
	if (size)
		convert((struct iovec){(void *)host, size}, base, count, datatype, false);
}
#endif
