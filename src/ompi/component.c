/* The PML component that Open MPI loads, and its life. */
#include "ompi/front.h"

#include <ompi/mca/pml/base/base.h>

#include "base/log.h"

#if OMPI_MAJOR_VERSION < 5
#define INTERFACE_VERSION MCA_PML_BASE_VERSION_2_0_0
#else
#define INTERFACE_VERSION MCA_PML_BASE_VERSION_2_1_0
#endif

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

static int dump(ompi_communicator_t *comm BRAID_UNUSED, int verbosity BRAID_UNUSED)
{
	return OMPI_ERR_NOT_IMPLEMENTED;
}

static int enable(bool is_enabled BRAID_UNUSED)
{
	return OMPI_SUCCESS;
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
		OBJ_DESTRUCT(&pml.requests);
	}
	braid_matcher_close(pml.bound.matcher);
	if (pml.worker)
		braid_worker_release(pml.worker);
	if (pml.context)
		braid_context_close(pml.context);
	pml_forget_processes();
	braid_leave_job();
	pml = (struct pml_state){0};
	return OMPI_SUCCESS;
}

static int open_core(bool has_threads)
{
	struct braid_settings settings;
	int error = braid_read_settings(&settings);

	if (error || (error = braid_context_open(&settings, NULL, &pml.context)))
		return error;
	pml.shares_memory = settings.links & BRAID_LINK_SHM;
	pml.has_accelerator = PML_KNOWS_ACCELERATORS && pml_find_accelerator();
	pml.finished_end = &pml.finished;
	pml.worker = braid_worker_open(pml.context, has_threads);
	pml.bound.matcher = braid_matcher_open(NULL);
	pml.bound.rights = BRAID_MAY_READ | BRAID_MAY_WRITE;
	pml.bound.lost = abort_for_loss;
	pml.bound.route = "Open MPI components";
	pml.bound.explain = pml_explain_tag;
	if (!pml.worker || !pml.bound.matcher)
		return -ENOMEM;

	struct braid_sibling only = {pml.worker, &pml.bound, NULL};
	error = braid_endpoints_open(&(struct braid_endpoint_config){.kind = BRAID_RELIABLE}, &only,
				     1);
	pml.endpoint = only.opened;
	return error;
}

static mca_pml_base_module_t *initialise(int *priority, bool has_progress_threads BRAID_UNUSED,
					 bool has_threads BRAID_UNUSED)
{
	static mca_pml_base_module_t module = {
		.pml_add_procs = add_procs,
		.pml_del_procs = delete_procs,
		.pml_enable = enable,
		.pml_progress = pml_progress,
		.pml_add_comm = pml_add_comm,
		.pml_del_comm = pml_delete_comm,
		.pml_start = pml_start,
		.pml_dump = dump,
		.pml_max_contextid = INT32_MAX,
		.pml_max_tag = INT32_MAX,
#if OMPI_MAJOR_VERSION >= 5
		.pml_flags = MCA_PML_BASE_FLAG_SUPPORTS_EXT_CID
#endif
	};

	pml_restore_selections();
	pml_start_logging();

	/* A session sets only Open MPI's own flag for threads, and not the argument. */
	int error = open_core(opal_using_threads());
	if (error)
		braid_notice("the PML cannot start: %s", strerror(-error));
	if (error || pml_requests_open() || pml_publish()) {
		close_core();
		return NULL;
	}
	pml_fill_send_calls(&module);
	pml_fill_receive_calls(&module);
	*priority = 0;
	return &module;
}

/* Open MPI calls nothing else of a component that fails here. */
static int register_variables(void)
{
	return pml_is_admitted() ? pml_register_counters() : OMPI_ERR_NOT_AVAILABLE;
}

mca_pml_base_component_t mca_pml_braid_component = {
	.pmlm_version = {INTERFACE_VERSION, .mca_component_name = "braid",
			 MCA_BASE_MAKE_VERSION(component, BRAID_VERSION_MAJOR, BRAID_VERSION_MINOR,
					       0),
			 .mca_register_component_params = register_variables},
	.pmlm_init = initialise,
	.pmlm_finalize = close_core,
};
