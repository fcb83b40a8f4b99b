/* What each MPI runtime is told, so that its traffic takes braid. docs/runtimes.md has the reasons.
 */
#include <stdlib.h>
#include <string.h>

#include "tools/run/run.h"

static bool is_set_to(const char *name, const char *value)
{
	const char *actual = getenv(name);

	return actual && !strcmp(actual, value);
}

static void tell_open_mpi(bool is_braid_on_node)
{
	/* pml/cm returns wrong data on any provider, so only a user's own choice selects it. */
	variable_set("OMPI_MCA_pml", is_set_to("OMPI_MCA_pml", "cm") ? "cm" : "ob1");
	variable_set("OMPI_MCA_mtl", "ofi");
	/* Open MPI 5 takes vader as another name for sm. */
	variable_set("OMPI_MCA_btl", is_braid_on_node ? "self,ofi" : "self,vader,ofi");
	/* Messages, as well as one-sided calls. */
	variable_set("OMPI_MCA_btl_ofi_mode", "2");
	variable_set("OMPI_MCA_opal_common_ofi_provider_include", "braid");
	variable_unset("OMPI_MCA_mtl_ofi_provider_include");
	variable_unset("OMPI_MCA_btl_ofi_provider_include");
	variable_unset("OMPI_MCA_mtl_ofi_provider_exclude");
	variable_unset("OMPI_MCA_opal_common_ofi_provider_exclude");
	/* Open MPI 4.1 then prefers osc/pt2pt, which 5 lacks. */
	variable_set("OMPI_MCA_osc", "^ucx");
	variable_set("OMPI_MCA_osc_rdma_priority", "5");
	variable_set("OMPI_MCA_osc_rdma_acc_use_amo", "0");
}

static void tell_mpich(bool is_braid_on_node)
{
	variable_set("MPIR_CVAR_CH4_NETMOD", "ofi");
	variable_set("MPIR_CVAR_NOLOCAL", is_braid_on_node ? "1" : "0");
	variable_unset("MPIR_CVAR_OFI_USE_PROVIDER");
}

static void tell_intel_mpi(bool is_braid_on_node)
{
	variable_set("I_MPI_FABRICS", is_braid_on_node ? "ofi" : "shm:ofi");
	variable_set("I_MPI_OFI_PROVIDER", "braid");
}

void route_choose(bool is_braid_on_node)
{
	variable_set("FI_PROVIDER", "braid");
	tell_open_mpi(is_braid_on_node);
	tell_mpich(is_braid_on_node);
	tell_intel_mpi(is_braid_on_node);
}
