/* The OSC component that Open MPI loads, and the life of a window. */
#include "ompi/osc/window.h"

#include "base/log.h"
#include "base/mapping.h"

/* Above that of osc/sm, which would take allocated windows within a node. */
#define PRIORITY 110

/* What each rank tells the others. */
struct offer {
	uint64_t key, size;
	struct braid_mapping_ticket ticket;
	int32_t unit, error;
};

/* An allocated window's mapping starts with a page for its locks. */
static size_t mapping_size(uint64_t window_size)
{
	return getpagesize() + window_size;
}

static void use_mapping(struct osc_target *target, char *mapping)
{
	target->locks = (uint64_t *)mapping;
	target->memory = mapping ? mapping + getpagesize() : NULL;
}

static void destroy(struct osc_window *window)
{
	if (window->memory_mr)
		braid_mr_close(pml.context, window->memory_mr);
	if (window->locks_mr)
		braid_mr_close(pml.context, window->locks_mr);
	for (int rank = 0; rank < ompi_comm_size(window->comm); rank++) {
		const struct osc_target *target = &window->targets[rank];

		if (window->flavor == MPI_WIN_FLAVOR_ALLOCATE && target->locks)
			braid_mapping_leave(target->locks, mapping_size(target->size));
	}
	ompi_comm_free(&window->comm);
	free(window->started);
	free(window->endings);
	free(window);
}

static int free_window(ompi_win_t *win)
{
	struct osc_window *window = osc_window_of(win);
	int error = osc_flush(window, MPI_ANY_SOURCE), barrier_error = osc_barrier(window->comm);

	destroy(window);
	return error ? error : barrier_error;
}

/* Only the core can serve a GPU's memory while its owner computes. */
static bool refuses(const void *base, size_t size)
{
	if (!pml_needs_staging(base, size, MPI_BYTE))
		return false;
	braid_notice("a window can be on a GPU only if that is CUDA's, and FI_BRAID_GPU is 1");
	return true;
}

/* A dynamic window is one MR over the whole address space, so these have nothing to do. */
static int detach(ompi_win_t *win, const void *base BRAID_UNUSED)
{
	return osc_window_of(win)->flavor == MPI_WIN_FLAVOR_DYNAMIC ? OMPI_SUCCESS
								    : OMPI_ERR_RMA_FLAVOR;
}

static int attach(ompi_win_t *win, void *base, size_t size)
{
	if (!pml_is_on_accelerator(base, size, MPI_BYTE))
		return detach(win, base);
	braid_notice("memory on a GPU cannot be attached to a dynamic window");
	return MPI_ERR_RMA_ATTACH;
}

static int refuse_query(ompi_win_t *win BRAID_UNUSED, int rank BRAID_UNUSED,
			size_t *size BRAID_UNUSED, int *unit BRAID_UNUSED, void *base BRAID_UNUSED)
{
	return MPI_ERR_WIN;
}

static int open_mr(uint64_t key, struct iovec range, bool keeps_its_pages, struct braid_mr **mr)
{
	return braid_mr_open(pml.context,
			     &(struct braid_mr_config){.range = range,
						       .key = key,
						       .rights = BRAID_MAY_READ | BRAID_MAY_WRITE,
						       .may_be_on_gpu = PML_KNOWS_ACCELERATORS &&
									pml.has_accelerator,
						       .keeps_its_pages = keeps_its_pages},
			     mr);
}

/* Makes our own part of the window. */
static int expose(struct osc_window *window, void **base, struct offer *offer)
{
	struct osc_target *own = &window->targets[ompi_comm_rank(window->comm)];
	bool is_dynamic = window->flavor == MPI_WIN_FLAVOR_DYNAMIC;

	if (window->flavor == MPI_WIN_FLAVOR_CREATE && refuses(*base, offer->size))
		return MPI_ERR_WIN;
	own->size = offer->size;
	if (window->flavor == MPI_WIN_FLAVOR_ALLOCATE) {
		use_mapping(own, braid_mapping_create(mapping_size(own->size), pml.shares_memory,
						      &offer->ticket));
		*base = own->memory;
	} else {
		own->locks = window->own_locks;
		own->memory = is_dynamic ? NULL : *base;
	}
	/* A key that cannot be guessed keeps out the processes that are not of the window. */
	if (!own->locks || braid_host_random(&offer->key) ||
	    open_mr(offer->key, (struct iovec){own->memory, own->size}, !is_dynamic,
		    &window->memory_mr) ||
	    open_mr(offer->key + 1, (struct iovec){own->locks, sizeof(window->own_locks)}, false,
		    &window->locks_mr))
		return MPI_ERR_NO_MEM;
	/* A rank reaches its own part on a GPU as it does the others', through the core. */
	if (window->flavor == MPI_WIN_FLAVOR_CREATE &&
	    pml_is_on_accelerator(*base, own->size, MPI_BYTE))
		use_mapping(own, NULL);
	return MPI_SUCCESS;
}

/* If any rank has failed, all give its error. */
static int take_offers(struct osc_window *window, const struct offer *offers)
{
	for (int rank = 0; rank < ompi_comm_size(window->comm); rank++) {
		struct osc_target *target = &window->targets[rank];
		const struct offer *offer = &offers[rank];

		if (offer->error)
			return offer->error;
		target->key = offer->key;
		target->size = offer->size;
		target->unit = offer->unit;
		if (!target->locks && pml.shares_memory)
			use_mapping(target,
				    braid_mapping_join(&offer->ticket, mapping_size(offer->size)));
	}
	return MPI_SUCCESS;
}

/* It is also the barrier after which nobody needs a ticket. */
static int agree_on_mappings(struct osc_window *window)
{
	ompi_communicator_t *comm = window->comm;
	bool has_all = true;

	for (int rank = 0; rank < ompi_comm_size(comm); rank++)
		has_all &= window->targets[rank].locks != NULL;
	return comm->c_coll->coll_allreduce(&has_all, &window->is_mapped_by_all, 1, MPI_C_BOOL,
					    MPI_LAND, comm, comm->c_coll->coll_allreduce_module);
}

static int meet(struct osc_window *window, void **base, struct offer *own, struct offer *offers)
{
	ompi_communicator_t *comm = window->comm;

	own->error = expose(window, base, own);

	int error =
		comm->c_coll->coll_allgather(own, sizeof(*own), MPI_BYTE, offers, sizeof(*own),
					     MPI_BYTE, comm, comm->c_coll->coll_allgather_module);
	if (!error)
		error = take_offers(window, offers);
	if (!error && window->flavor == MPI_WIN_FLAVOR_ALLOCATE)
		error = agree_on_mappings(window);
	braid_mapping_withdraw(&own->ticket);
	return error;
}

static int create(ompi_win_t *win, void **base, size_t size, int unit, ompi_communicator_t *comm,
		  opal_info_t *info BRAID_UNUSED, int flavor, int *model)
{
	size_t rank_count = ompi_comm_size(comm);
	struct osc_window *window =
		calloc(1, sizeof(*window) + rank_count * sizeof(*window->targets));
	struct offer *offers = calloc(rank_count, sizeof(*offers));
	struct offer own = {.size = flavor == MPI_WIN_FLAVOR_DYNAMIC ? INTPTR_MAX : size,
			    .unit = unit};
	int error = window && offers ? ompi_comm_dup(comm, &window->comm) : MPI_ERR_NO_MEM;

	if (error) {
		free(offers);
		free(window);
		return error;
	}
	window->flavor = flavor;
	error = meet(window, base, &own, offers);
	free(offers);
	if (error) {
		destroy(window);
		return error;
	}
	window->module = (ompi_osc_base_module_t){.osc_win_shared_query = refuse_query,
						  .osc_win_attach = attach,
						  .osc_win_detach = detach,
						  .osc_free = free_window};
	osc_fill_epoch_calls(&window->module);
	osc_fill_transfer_calls(&window->module);
	osc_fill_accumulate_calls(&window->module);
	win->w_osc_module = &window->module;
	*model = MPI_WIN_UNIFIED;
	return OMPI_SUCCESS;
}

/* Each rank chooses alone, so this looks only at what they all share. */
static int query(ompi_win_t *win BRAID_UNUSED, void **base BRAID_UNUSED, size_t size BRAID_UNUSED,
		 int unit BRAID_UNUSED, ompi_communicator_t *comm BRAID_UNUSED,
		 opal_info_t *info BRAID_UNUSED, int flavor)
{
	return pml.endpoint && flavor != MPI_WIN_FLAVOR_SHARED ? PRIORITY : -1;
}

static int initialise(bool has_progress_threads BRAID_UNUSED, bool has_threads BRAID_UNUSED)
{
	return OMPI_SUCCESS;
}

static int finalise(void)
{
	return OMPI_SUCCESS;
}

static int check_admission(void)
{
	return pml_is_admitted() ? OMPI_SUCCESS : OMPI_ERR_NOT_AVAILABLE;
}

ompi_osc_base_component_t mca_osc_braid_component = {
	.osc_version = {OMPI_OSC_BASE_VERSION_3_0_0, .mca_component_name = "braid",
			MCA_BASE_MAKE_VERSION(component, BRAID_VERSION_MAJOR, BRAID_VERSION_MINOR,
					      0),
			.mca_register_component_params = check_admission},
	.osc_init = initialise,
	.osc_query = query,
	.osc_select = create,
	.osc_finalize = finalise,
};
