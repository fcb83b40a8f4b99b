/* Derived datatypes, packed by Open MPI's convertor straight into frames and out of them. */
#include "ompi/front.h"

/* Returns the bytes packed. */
static size_t pack_elements(struct pml_packing *packing, void *to, size_t size)
{
	opal_convertor_pack(&packing->convertor, &(struct iovec){to, size}, &(uint32_t){1}, &size);
	return size;
}

static bool pack(void *object, size_t offset BRAID_UNUSED, void *to, size_t size)
{
	struct pml_packing *packing = object;

	/* Ends: the core asks for no more than there is, and `carried` holds any element. */
	for (size_t done = 0, step; done < size; done += step) {
		char *place = (char *)to + done;

		if (packing->carried_from == packing->carried_to &&
		    size - done >= sizeof(packing->carried)) {
			step = pack_elements(packing, place, size - done);
			continue;
		}
		if (packing->carried_from == packing->carried_to) {
			packing->carried_from = 0;
			packing->carried_to =
				pack_elements(packing, packing->carried, sizeof(packing->carried));
		}
		step = braid_min(size - done, packing->carried_to - packing->carried_from);
		memcpy(place, packing->carried + packing->carried_from, step);
		packing->carried_from += step;
	}
	return true;
}

static void unpack(void *object, size_t offset BRAID_UNUSED, const void *from, size_t size)
{
	struct pml_packing *packing = object;

	opal_convertor_unpack(&packing->convertor, &(struct iovec){(void *)from, size},
			      &(uint32_t){1}, &size);
}

__attribute__((noinline)) void pml_describe_packed(struct pml_request *request)
{
	static const struct braid_packer packer = {pack, unpack};
	struct pml_packing *packing = &request->packing;

	if (pml_describe_strided(request))
		return;
	opal_convertor_cleanup(&packing->convertor);
	(request->is_receive ? opal_convertor_copy_and_prepare_for_recv
			     : opal_convertor_copy_and_prepare_for_send)(
		ompi_mpi_local_convertor, &request->datatype->super, request->count, request->base,
		0, &packing->convertor);
	packing->carried_from = packing->carried_to = 0;
	request->core.buffer =
		(struct braid_buffer){.length = request->count * request->datatype->super.size,
				      .packer = &packer,
				      .object = packing};
}
