/*
 * A PML for Open MPI 4.1: the second front end of the core. One worker serves the process.
 *
 * A message's tag is its communicator's context id above its MPI tag, and its data is its sender's
 * rank. A hook only lists its request. It is completed after the lock is released, because Open
 * MPI's callbacks post new operations, and never on braid's thread, because below
 * MPI_THREAD_MULTIPLE Open MPI's atomics are plain stores.
 */
#ifndef BRAID_OMPI_FRONT_H
#define BRAID_OMPI_FRONT_H

#include <ompi_config.h>

#include <ompi/communicator/communicator.h>
#include <ompi/datatype/ompi_datatype.h>
#include <ompi/mca/pml/pml.h>
#include <ompi/message/message.h>
#include <opal/datatype/opal_convertor.h>

#include "core/core.h"

/* Open MPI's convertor packs only whole elements, and a frame may end inside one. */
struct pml_packing {
	opal_convertor_t convertor;
	size_t carried_from, carried_to;
	char carried[128];
};

struct pml_request {
	ompi_request_t mpi;
	struct braid_request core;
	struct pml_request *next_finished;
	atomic_uint holders; /* the application, and each start that has yet to complete */

	void *base;
	size_t count;
	ompi_datatype_t *datatype;
	int peer, tag;
	bool is_send;
	mca_pml_base_send_mode_t mode;
	void *buffered; /* from the buffer that the application has attached */
	struct pml_packing packing;
};

struct pml_state {
	struct braid_context *context;
	struct braid_worker *worker;
	struct braid_endpoint *endpoint;
	opal_free_list_t requests;
	/* The worker's lock guards the rest. */
	struct braid_bindings bound;
	uint64_t name_count;
	struct pml_request *finished, **finished_end;
};

extern struct pml_state pml;
OMPI_DECLSPEC extern mca_pml_base_component_t mca_pml_braid_component;

static inline uint64_t pml_tag(const ompi_communicator_t *comm, int tag)
{
	return (uint64_t)comm->c_contextid << 32 | (tag == MPI_ANY_TAG ? 0 : (uint32_t)tag);
}

/* MPI_ANY_TAG must not take the negative tags of collectives. */
static inline uint64_t pml_ignore(int tag)
{
	return tag == MPI_ANY_TAG ? INT32_MAX : 0;
}

/* peers.c */
int pml_publish(void);
/* Call it without the lock, since Open MPI's modex may block. MPI_ANY_SOURCE has BRAID_NO_NAME. */
int pml_name_of(ompi_communicator_t *comm, int rank, uint64_t *name);

/* packing.c */
/* False if the data is not one range of memory. */
bool pml_is_contiguous(const void *base, size_t count, const ompi_datatype_t *datatype,
		       struct iovec *range);
/* Fills in the buffer of the core's request, for one transfer. */
void pml_describe_buffer(struct pml_request *request);

/* request.c */
int pml_requests_open(void);
/* An inactive one. NULL if memory is short. */
struct pml_request *pml_request_create(const void *base, size_t count, ompi_datatype_t *datatype,
				       int peer, int tag, ompi_communicator_t *comm,
				       bool is_persistent);
void pml_request_activate(struct pml_request *request);
/* Each activation ends in this, or in the core's hook. `error` is an errno or 0. */
void pml_request_end(struct pml_request *request, int error);
/* Releases the lock, and completes what has finished. Returns how many. */
int pml_leave(void);
int pml_progress(void);
/* Frees it too. `status` may be MPI_STATUS_IGNORE. */
int pml_request_wait(ompi_request_t *request, ompi_status_public_t *status);
void pml_describe_message(const struct braid_status *from, ompi_status_public_t *to);

/* messages.c */
int pml_start(size_t count, ompi_request_t **requests);
void pml_fill_message_calls(mca_pml_base_module_t *module);

#endif
