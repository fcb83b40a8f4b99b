/*
 * Datatypes that are equal blocks at equal distances, such as a column of a grid. Open MPI's
 * convertor makes a call for each block, which for short ones is most of a message's time.
 */
#include "ompi/front.h"

#include <opal/datatype/opal_datatype_internal.h>

/*
 * Blocks this far apart fall in a few sets of the cache. On AMD's Zen, a tight loop of stores to
 * them takes twice as long as a call for each.
 */
#define ALIASING_STRIDE 2048

/* With a constant `block`, each turn is a load and a store. */
BRAID_INLINE void copy_blocks_of(size_t block, uintptr_t to, ptrdiff_t to_stride, uintptr_t from,
				 ptrdiff_t from_stride, size_t count)
{
	for (; count; count--, to += to_stride, from += from_stride)
		memcpy((void *)to, (const void *)from, block);
}

static void copy_blocks(size_t block, uintptr_t to, ptrdiff_t to_stride, uintptr_t from,
			ptrdiff_t from_stride, size_t count)
{
	size_t inlined = to_stride % ALIASING_STRIDE ? block : 0;

	if (inlined == 4)
		copy_blocks_of(4, to, to_stride, from, from_stride, count);
	else if (inlined == 8)
		copy_blocks_of(8, to, to_stride, from, from_stride, count);
	else if (inlined == 16)
		copy_blocks_of(16, to, to_stride, from, from_stride, count);
	else
		copy_blocks_of(block, to, to_stride, from, from_stride, count);
}

/* A frame may start and end inside a block, and hold any number of items. */
static void copy(const struct pml_strides *strides, size_t offset, uintptr_t packed, size_t size,
		 bool is_packing)
{
	for (size_t step; size; offset += step, packed += step, size -= step) {
		size_t index = offset / strides->block, skip = offset % strides->block;
		size_t item = index / strides->per_item, in_item = index % strides->per_item;
		uintptr_t place =
			strides->first + item * strides->extent + in_item * strides->stride + skip;
		size_t block = braid_min(strides->block - skip, size);
		size_t count = block < strides->block
				       ? 1
				       : braid_min(size / block, strides->per_item - in_item);

		if (is_packing)
			copy_blocks(block, packed, (ptrdiff_t)block, place, strides->stride, count);
		else
			copy_blocks(block, place, strides->stride, packed, (ptrdiff_t)block, count);
		step = count * block;
	}
}

static bool pack(void *object, size_t offset, void *to, size_t size)
{
	copy(object, offset, (uintptr_t)to, size, true);
	return true;
}

static void unpack(void *object, size_t offset, const void *from, size_t size)
{
	copy(object, offset, (uintptr_t)from, size, false);
}

bool pml_describe_strided(struct pml_request *request)
{
	static const struct braid_packer packer = {pack, unpack};
	const opal_datatype_t *type = &request->datatype->super;
	struct pml_strides *strides = &request->strides;

	/* A committed type has its shortest description there, and one entry of it is a vector. */
	if (type->opt_desc.used != 1)
		return false;

	const ddt_elem_desc_t *vector = &type->opt_desc.desc->elem;
	if (!(vector->common.flags & OPAL_DATATYPE_FLAG_DATA))
		return false;
	*strides = (struct pml_strides){.first = (uintptr_t)request->base + vector->disp,
					.block = type->size / vector->count,
					.per_item = vector->count,
					.stride = vector->extent,
					.extent = type->ub - type->lb};
	/* Items of one block each are the blocks of one item. */
	if (vector->count == 1) {
		strides->per_item = request->count;
		strides->stride = strides->extent;
	}
	request->core.buffer = (struct braid_buffer){
		.length = request->count * type->size, .packer = &packer, .object = strides};
	return true;
}
