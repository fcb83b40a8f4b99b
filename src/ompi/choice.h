/* What braid-run, the chooser and the components agree on. It needs no header of Open MPI's. */
#ifndef BRAID_OMPI_CHOICE_H
#define BRAID_OMPI_CHOICE_H

#include "base/common.h"

/*
 * braid-run's selection of a PML. To Open MPI it means ob1. The comma tells it from a user's own
 * choice of ob1, and lets the components take its place.
 */
#define BRAID_OPEN_PML "ob1,"

/* Beside the chooser, each build of Open MPI has a folder, named by its libmpi's fingerprint. */
#define BRAID_CHOOSER_FILE "mca_hook_braid.so"
#define BRAID_COMPONENTS_FILE "mca_pml_braid.so"

/* The chooser calls this with that folder, and only in the Open MPI that it was built for. */
BRAID_EXPORT void braid_take_over(const char *folder);

#endif
