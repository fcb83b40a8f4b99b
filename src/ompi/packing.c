/* Derived datatypes, packed by Open MPI's convertor straight into frames and out of them. */
#include "ompi/front.h"

bool pml_is_contiguous(const void *base, size_t count, const ompi_datatype_t *datatype,
		       struct iovec *range)
{
	const opal_datatype_t *type = &datatype->super;

	/* Integers, because MPI_BOTTOM is NULL. */
	*range = (struct iovec){(void *)((uintptr_t)base + type->true_lb), count * type->size};
	return !range->iov_len || (type->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS &&
				   (count == 1 || type->flags & OPAL_DATATYPE_FLAG_NO_GAPS));
}

/* Returns the bytes packed. */
static size_t pack_elements(struct pml_packing *packing, void *to, size_t size)
{
	opal_convertor_pack(&packing->convertor, &(struct iovec){to, size}, &(uint32_t){1}, &size);
	return size;
}

static void pack(void *object, size_t offset BRAID_UNUSED, void *to, size_t size)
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
}

static void unpack(void *object, size_t offset BRAID_UNUSED, const void *from, size_t size)
{
	struct pml_packing *packing = object;

	opal_convertor_unpack(&packing->convertor, &(struct iovec){(void *)from, size},
			      &(uint32_t){1}, &size);
}

void pml_describe_buffer(struct pml_request *request)
{
	static const struct braid_packer packer = {pack, unpack};
	struct pml_packing *packing = &request->packing;
	struct iovec range;

	if (pml_is_contiguous(request->base, request->count, request->datatype, &range)) {
		braid_buffer_init(&request->core.buffer, &range, 1);
		return;
	}
	opal_convertor_cleanup(&packing->convertor);
	(request->is_send ? opal_convertor_copy_and_prepare_for_send
			  : opal_convertor_copy_and_prepare_for_recv)(
		ompi_mpi_local_convertor, &request->datatype->super, request->count, request->base,
		0, &packing->convertor);
	packing->carried_from = packing->carried_to = 0;
	request->core.buffer = (struct braid_buffer){
		.length = range.iov_len, .packer = &packer, .object = packing};
}
