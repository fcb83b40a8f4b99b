/* The core's names for MPI's predefined types and operations. */
#ifndef BRAID_OMPI_OSC_ELEMENTS_H
#define BRAID_OMPI_OSC_ELEMENTS_H

#include "ompi/osc/window.h"

#include <ompi/mca/op/op.h>

#define UNKNOWN (-1)

/* It is declared in ompi/op/op.h, which needs a header that Open MPI does not install. */
OMPI_DECLSPEC extern int ompi_op_ddt_map[];

/* An enum braid_datatype for a predefined type, or UNKNOWN. */
BRAID_INLINE int kind_of(const ompi_datatype_t *element)
{
	size_t size = element->super.size;
	/* The core lists each width of integer, signed and then unsigned. */
	int signed_kind = size && size <= 8 ? BRAID_INT8 + 2 * __builtin_ctzl(size) : UNKNOWN;

	switch (ompi_op_ddt_map[element->id]) {
	case OMPI_OP_BASE_TYPE_INT8_T:
	case OMPI_OP_BASE_TYPE_INT16_T:
	case OMPI_OP_BASE_TYPE_INT32_T:
	case OMPI_OP_BASE_TYPE_INT64_T:
	case OMPI_OP_BASE_TYPE_LONG:
	case OMPI_OP_BASE_TYPE_INTEGER:
		return signed_kind;
	case OMPI_OP_BASE_TYPE_UINT8_T:
	case OMPI_OP_BASE_TYPE_UINT16_T:
	case OMPI_OP_BASE_TYPE_UINT32_T:
	case OMPI_OP_BASE_TYPE_UINT64_T:
	case OMPI_OP_BASE_TYPE_UNSIGNED_LONG:
	case OMPI_OP_BASE_TYPE_BYTE:
	case OMPI_OP_BASE_TYPE_BOOL:
		/* Open MPI takes MPI_OFFSET for unsigned. */
		return signed_kind + (element != MPI_OFFSET);
	case OMPI_OP_BASE_TYPE_FLOAT:
	case OMPI_OP_BASE_TYPE_DOUBLE:
	case OMPI_OP_BASE_TYPE_REAL:
	case OMPI_OP_BASE_TYPE_DOUBLE_PRECISION:
		return size == sizeof(float)	? BRAID_FLOAT
		       : size == sizeof(double) ? BRAID_DOUBLE
						: UNKNOWN;
	case OMPI_OP_BASE_TYPE_C_FLOAT_COMPLEX:
		return BRAID_FLOAT_COMPLEX;
	case OMPI_OP_BASE_TYPE_C_DOUBLE_COMPLEX:
		return BRAID_DOUBLE_COMPLEX;
	default:
		return UNKNOWN;
	}
}

/* The same for a pair of a value and an index. */
static inline int pair_kind_of(const ompi_datatype_t *element)
{
	static const struct {
		int mpi;
		enum braid_datatype core;
	} pairs[] = {{OMPI_OP_BASE_TYPE_SHORT_INT, BRAID_INT16_INT32},
		     {OMPI_OP_BASE_TYPE_2INT, BRAID_INT32_INT32},
		     {OMPI_OP_BASE_TYPE_2INTEGER, BRAID_INT32_INT32},
		     {OMPI_OP_BASE_TYPE_LONG_INT, BRAID_INT64_INT32},
		     {OMPI_OP_BASE_TYPE_FLOAT_INT, BRAID_FLOAT_INT32},
		     {OMPI_OP_BASE_TYPE_DOUBLE_INT, BRAID_DOUBLE_INT32},
		     {OMPI_OP_BASE_TYPE_LONG_DOUBLE_INT, BRAID_LONG_DOUBLE_INT32},
		     {OMPI_OP_BASE_TYPE_2REAL, BRAID_FLOAT_FLOAT},
		     {OMPI_OP_BASE_TYPE_2DOUBLE_PRECISION, BRAID_DOUBLE_DOUBLE}};

	/* A Fortran compiler may have been told to make its types wider. */
	for (size_t i = 0; i < BRAID_COUNT(pairs); i++)
		if (pairs[i].mpi == ompi_op_ddt_map[element->id] &&
		    braid_atomic_element_size(BRAID_MIN, pairs[i].core) == element->super.size)
			return pairs[i].core;
	return UNKNOWN;
}

/* An enum braid_op, or UNKNOWN. */
static inline int core_op_of(MPI_Op op)
{
	static const struct {
		MPI_Op mpi;
		enum braid_op core;
	} ops[] = {{MPI_SUM, BRAID_SUM},	   {MPI_REPLACE, BRAID_ATOMIC_WRITE},
		   {MPI_NO_OP, BRAID_ATOMIC_READ}, {MPI_MIN, BRAID_MIN},
		   {MPI_MAX, BRAID_MAX},	   {MPI_PROD, BRAID_PROD},
		   {MPI_LOR, BRAID_LOR},	   {MPI_LAND, BRAID_LAND},
		   {MPI_LXOR, BRAID_LXOR},	   {MPI_BOR, BRAID_BOR},
		   {MPI_BAND, BRAID_BAND},	   {MPI_BXOR, BRAID_BXOR},
		   {MPI_MINLOC, BRAID_MIN},	   {MPI_MAXLOC, BRAID_MAX}};

	for (size_t i = 0; i < BRAID_COUNT(ops); i++)
		if (ops[i].mpi == op)
			return ops[i].core;
	return UNKNOWN;
}

#endif
