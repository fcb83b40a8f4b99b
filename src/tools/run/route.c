/* What each MPI runtime is told, so that it takes braid. docs/runtimes.md has the reasons. */
#include <stdlib.h>
#include <string.h>

#include "base/selection.h"
#include "base/settings.h"
#include "ompi/choice.h"
#include "tools/run/run.h"

#define PML "OMPI_MCA_pml"
#define MTL "OMPI_MCA_mtl"
#define BTL "OMPI_MCA_btl"
#define OSC "OMPI_MCA_osc"
#define COMPONENT_PATH "OMPI_MCA_mca_base_component_path"

static const char *value_of(const char *name)
{
	const char *value = getenv(name);

	return value ? value : "";
}

static void set_default(const char *name, const char *value)
{
	environment_set(name, *value_of(name) ? value_of(name) : value);
}

bool route_has_links(void)
{
	enum braid_origin origin;

	braid_setting_value(braid_setting_index("LINKS"), &origin);
	return origin != BRAID_FROM_DEFAULT;
}

/* Open MPI 5 takes vader as another name for sm. */
static void choose_btls(bool is_braid_on_node)
{
	environment_set(BTL, is_braid_on_node ? "self,ofi" : "self,vader,ofi");
}

/* Keeps as much of the user's selection as leaves UCX out. False if that is none of it. */
static bool choose_oscs(void)
{
	const char *selection = value_of(OSC);
	bool lists_ucx =
		*selection && *selection != '^' && braid_selection_allows(selection, "ucx");
	char *ours = !braid_selection_allows(selection, "ucx") ? command_format("%s", selection)
		     : *selection == '^'		       ? command_format("%s,ucx", selection)
							       : command_format("^ucx");

	environment_set(OSC, ours);
	free(ours);
	return !lists_ucx;
}

static void tune_open_mpi(void)
{
	/* Messages, as well as one-sided calls. */
	environment_set("OMPI_MCA_btl_ofi_mode", "2");
	/* That mode ranks btl/ofi level with these, and it would share their traffic. */
	environment_set("OMPI_MCA_btl_self_exclusivity", "65538");
	environment_set("OMPI_MCA_btl_vader_exclusivity", "65537");
	/* Its ten would leave most of a burst unexpected, and copied once more. */
	set_default("OMPI_MCA_btl_ofi_rd_num", "128");
	/* Each of these names, in a site's file, outranks the others in the environment. */
	environment_set("OMPI_MCA_opal_common_ofi_provider_include", "braid");
	environment_set("OMPI_MCA_btl_ofi_provider_include", "braid");
	environment_set("OMPI_MCA_mtl_ofi_provider_include", "braid");
	environment_unset("OMPI_MCA_opal_common_ofi_provider_exclude");
	environment_unset("OMPI_MCA_mtl_ofi_provider_exclude");
	/* Open MPI 4.1 then prefers osc/pt2pt, which 5 lacks. */
	environment_set("OMPI_MCA_osc_rdma_priority", "5");
	environment_set("OMPI_MCA_osc_rdma_acc_use_amo", "0");
	/*
	 * With more, it deadlocks on an accumulate that comes while it answers a compare-and-swap.
	 */
	environment_set("OMPI_MCA_osc_pt2pt_receive_count", "1");
	/* These libraries have transports of their own. */
	set_default("OMPI_MCA_coll_hcoll_enable", "0");
	set_default("OMPI_MCA_coll_ucc_enable", "0");
}

/* The chooser then takes braid's own components, in an Open MPI for which they were built. */
static void show_chooser(void)
{
	const char *folder = command_chooser_directory();

	if (!folder)
		return;

	char *path = command_put_first(folder, *value_of(COMPONENT_PATH)
						       ? value_of(COMPONENT_PATH)
						       : "SYSTEM_DEFAULT:USER_DEFAULT");
	environment_set(COMPONENT_PATH, path);
	/*
	 * Unless this is set, Open MPI 5 passes its path to PMIx, which complains of each item. The
	 * colon is an empty list, since an empty value crashes that launcher.
	 */
	set_default("PMIX_MCA_mca_base_component_path", ":");
	free(path);
}

static void tell_open_mpi(bool is_braid_on_node, struct wishes wishes)
{
	/* pml/cm returns wrong data on any provider, so a site's environment cannot select it. */
	environment_set(PML, wishes.keeps_own_shm ? "ob1" : BRAID_OPEN_PML);
	show_chooser();
	environment_set(MTL, "ofi");
	choose_btls(is_braid_on_node);
	choose_oscs();
	tune_open_mpi();
}

static void tell_mpich(bool is_braid_on_node)
{
	environment_set("MPIR_CVAR_CH4_NETMOD", "ofi");
	environment_unset("MPIR_CVAR_OFI_USE_PROVIDER");
	if (is_braid_on_node)
		environment_set("MPIR_CVAR_NOLOCAL", "1");
}

static void tell_intel_mpi(bool is_braid_on_node)
{
	bool skips_shm = is_braid_on_node || !strcmp(value_of("I_MPI_FABRICS"), "ofi");

	environment_set("I_MPI_FABRICS", skips_shm ? "ofi" : "shm:ofi");
	environment_set("I_MPI_OFI_PROVIDER", "braid");
}

static void tell_libfabric(void)
{
	environment_prepend("FI_PROVIDER_PATH", command_need_provider_directory());
	environment_set("FI_PROVIDER", "braid");
}

void route_choose(bool is_braid_on_node, struct wishes wishes)
{
	tell_libfabric();
	tell_open_mpi(is_braid_on_node, wishes);
	tell_mpich(is_braid_on_node);
	tell_intel_mpi(is_braid_on_node);
}

static bool asks_for_cm(void)
{
	return *value_of(PML) != '^' && !braid_selection_allows(value_of(PML), "ob1") &&
	       braid_selection_allows(value_of(PML), "cm");
}

/* The variable by which the job has chosen another transport, or NULL. */
static const char *find_rival_choice(void)
{
	if (!braid_selection_allows(value_of("FI_PROVIDER"), "braid"))
		return "FI_PROVIDER";
	if (!strcmp(value_of(PML), "braid"))
		return NULL;
	if (asks_for_cm())
		return braid_selection_allows(value_of(MTL), "ofi") ? NULL : MTL;
	if (!braid_selection_allows(value_of(PML), "ob1"))
		return PML;
	return braid_selection_allows(value_of(BTL), "ofi") ? NULL : BTL;
}

static _Noreturn void refuse(const char *name, const char *value)
{
	command_refuse("this job sets %s to %s, which would take it off braid: leave that out",
		       name + (strncmp(name, "OMPI_MCA_", 9) ? 0 : 9), value);
}

static bool keeps_ob1(struct wishes wishes)
{
	return wishes.keeps_own_shm || (strcmp(value_of(PML), BRAID_OPEN_PML) != 0 &&
					!braid_selection_allows(value_of(PML), "braid"));
}

void route_settle(struct wishes wishes)
{
	const char *rival = find_rival_choice(), *oscs = value_of(OSC);
	bool allows_own_shm = braid_selection_allows(value_of(BTL), "vader") ||
			      braid_selection_allows(value_of(BTL), "sm");

	if (rival && wishes.is_module)
		return;
	if (rival)
		refuse(rival, value_of(rival));
	if (!wishes.is_module && !choose_oscs())
		refuse(OSC, oscs);
	tell_libfabric();
	tune_open_mpi();
	environment_set(MTL, "ofi");
	if (asks_for_cm())
		return;
	if (strcmp(value_of(PML), "braid") != 0)
		environment_set(PML, keeps_ob1(wishes) ? "ob1" : BRAID_OPEN_PML);
	show_chooser();
	choose_btls(!allows_own_shm || (route_has_links() && !wishes.keeps_own_shm));
}
