/* Changes Open MPI's selections from the libfabric route to these components, if the job allows. */
#include "ompi/front.h"

#include <ompi/runtime/params.h>
#include <opal/mca/base/mca_base_component_repository.h>

#include "base/selection.h"
#include "ompi/choice.h"

static struct {
	const char *name, *ours;
	char *former;
} selections[] = {
	{"OMPI_MCA_pml", "braid", NULL},
	/* Shared windows are left to Open MPI. */
	{"OMPI_MCA_osc", "braid,sm", NULL},
	/* Open MPI starts its BTLs under any PML. */
	{"OMPI_MCA_btl", "self", NULL},
};

static bool is_admitted, has_selected;

/* ULFM revokes by BTL messages, and takes every request for one of ob1's. */
static bool wants_fault_tolerance(void)
{
#if OPAL_ENABLE_FT_MPI
	return ompi_ftmpi_enabled;
#else
	return false;
#endif
}

static const char *selection_of(const char *name)
{
	const char *value = getenv(name);

	return value ? value : "";
}

/* Behind a module, a job may have chosen another transport in any of these. */
static bool leaves_the_choice(void)
{
	return !strcmp(selection_of("OMPI_MCA_pml"), BRAID_OPEN_PML) &&
	       braid_selection_allows(selection_of("OMPI_MCA_btl"), "ofi") &&
	       braid_selection_allows(selection_of("OMPI_MCA_osc"), "braid") &&
	       braid_selection_allows(selection_of("FI_PROVIDER"), "braid") &&
	       !wants_fault_tolerance();
}

void braid_take_over(const char *folder)
{
	if (has_selected ||
	    (strcmp(selection_of("OMPI_MCA_pml"), "braid") != 0 && !leaves_the_choice()))
		return;
	is_admitted = has_selected = true;
	mca_base_component_repository_add(folder);
	for (size_t i = 0; i < BRAID_COUNT(selections); i++) {
		const char *former = getenv(selections[i].name);

		selections[i].former = former ? strdup(former) : NULL;
		setenv(selections[i].name, selections[i].ours, true);
	}
}

bool pml_is_admitted(void)
{
	return is_admitted;
}

void pml_restore_selections(void)
{
	for (size_t i = 0; has_selected && i < BRAID_COUNT(selections); i++) {
		if (selections[i].former)
			setenv(selections[i].name, selections[i].former, true);
		else
			unsetenv(selections[i].name);
		free(selections[i].former);
	}
	has_selected = false;
}
