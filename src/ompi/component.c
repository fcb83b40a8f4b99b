/* The component that Open MPI loads, and its life. */
#include "ompi/front.h"

#include <ompi/mca/pml/base/base.h>
#include <opal/runtime/opal_progress.h>

#include "base/log.h"

struct pml_state pml;

/* Peers are found on first use. Only this check keeps a job of mixed PMLs from hanging. */
static int add_procs(ompi_proc_t **procs, size_t count)
{
	return mca_pml_base_pml_check_selected("braid", procs, count);
}

static int delete_procs(ompi_proc_t **procs BRAID_UNUSED, size_t count BRAID_UNUSED)
{
	return OMPI_SUCCESS;
}

static int keep_nothing(ompi_communicator_t *comm BRAID_UNUSED)
{
	return OMPI_SUCCESS;
}

static int dump(ompi_communicator_t *comm BRAID_UNUSED, int verbosity BRAID_UNUSED)
{
	return OMPI_ERR_NOT_IMPLEMENTED;
}

/* Open MPI has published its own data by now, so a poll may commit ours. */
static int enable(bool is_enabled BRAID_UNUSED)
{
	return opal_progress_register(pml_progress);
}

/* MPI_ERRORS_RETURN cannot help: the call that sent them has long returned. */
static void abort_for_loss(const struct braid_bindings *bound BRAID_UNUSED, const char *text)
{
	braid_notice("messages were lost: %s", text);
	abort();
}

static int close_core(void)
{
	if (pml.endpoint) {
		opal_progress_unregister(pml_progress);
		braid_endpoint_close(pml.endpoint);
	}
	braid_matcher_close(pml.bound.matcher);
	if (pml.worker)
		braid_worker_release(pml.worker);
	if (pml.context)
		braid_context_close(pml.context);
	pml = (struct pml_state){0};
	return OMPI_SUCCESS;
}

static bool open_core(bool has_threads)
{
	struct braid_settings settings;

	if (braid_read_settings(&settings) || braid_context_open(&settings, NULL, &pml.context))
		return false;
	pml.finished_end = &pml.finished;
	pml.worker = braid_worker_open(pml.context, has_threads);
	pml.bound.matcher = braid_matcher_open(NULL);
	pml.bound.lost = abort_for_loss;

	struct braid_sibling only = {pml.worker, &pml.bound, NULL};
	if (!pml.worker || !pml.bound.matcher ||
	    braid_endpoints_open(&(struct braid_endpoint_config){.kind = BRAID_RELIABLE}, &only, 1))
		return false;
	pml.endpoint = only.opened;
	return true;
}

static mca_pml_base_module_t *initialise(int *priority, bool has_progress_threads BRAID_UNUSED,
					 bool has_threads)
{
	static mca_pml_base_module_t module = {.pml_add_procs = add_procs,
					       .pml_del_procs = delete_procs,
					       .pml_enable = enable,
					       .pml_progress = pml_progress,
					       .pml_add_comm = keep_nothing,
					       .pml_del_comm = keep_nothing,
					       .pml_start = pml_start,
					       .pml_dump = dump,
					       .pml_max_contextid = INT32_MAX,
					       .pml_max_tag = INT32_MAX};

	if (!open_core(has_threads) || pml_publish() || pml_requests_open()) {
		close_core();
		return NULL;
	}
	pml_fill_message_calls(&module);
	*priority = 0;
	return &module;
}

mca_pml_base_component_t mca_pml_braid_component = {
	.pmlm_version = {MCA_PML_BASE_VERSION_2_0_0, .mca_component_name = "braid",
			 MCA_BASE_MAKE_VERSION(component, BRAID_VERSION_MAJOR, BRAID_VERSION_MINOR,
					       0)},
	.pmlm_init = initialise,
	.pmlm_finalize = close_core,
};
