/*
 * A PML for Open MPI 4.1 and 5: the second front end of the core. One worker and one endpoint serve
 * the process, and the OSC in osc/ too.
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
#include <opal/runtime/opal_progress.h>

#include "core/core.h"

#define PML_MESSAGE_FLAGS (BRAID_TAGGED | BRAID_WITH_DATA)
/* Whoever polls by itself gives the rest of Open MPI a turn once in so many polls. */
#define PML_POLLS_PER_TURN 64
/* Only version 5 can say, for any vendor, that a buffer is on an accelerator. */
#define PML_KNOWS_ACCELERATORS (OMPI_MAJOR_VERSION >= 5)

/* Open MPI's convertor packs only whole elements, and a frame may end inside one. */
struct pml_packing {
	opal_convertor_t convertor;
	size_t carried_from, carried_to;
	char carried[128];
};

/* Each item of the datatype has `per_item` blocks, `stride` apart. Items are `extent` apart. */
struct pml_strides {
	uintptr_t first;
	size_t block, per_item;
	ptrdiff_t stride, extent;
};

struct pml_request {
	ompi_request_t mpi;
	struct pml_request *next_finished;
	volatile int32_t holders; /* the application, and each start that has yet to complete */
	int peer, tag;
	bool is_receive;
	mca_pml_base_send_mode_t mode;
	void *base;
	size_t count;
	ompi_datatype_t *datatype;
	ompi_communicator_t *comm;
	void *buffered; /* from the buffer that the application has attached */
	struct braid_request core;
	struct pml_strides strides;
	struct pml_packing packing;
	void *staging; /* the packed data, if the buffer is on an accelerator that the core cannot
			  reach */
};

/* A request of the core's for which its caller waits, and of which Open MPI need not know. */
struct pml_waiter {
	struct braid_request core;
	atomic_bool is_finished;
};

struct pml_state {
	struct braid_worker *worker;
	/* The worker's lock guards these four. */
	struct pml_request *finished, **finished_end;
	struct braid_bindings bound;
	struct braid_map processes; /* those that have a name, by Open MPI's name for them */

	struct braid_context *context;
	struct braid_endpoint *endpoint;
	bool shares_memory, has_accelerator;
	opal_free_list_t requests;
};

extern struct pml_state pml;
OMPI_DECLSPEC extern mca_pml_base_component_t mca_pml_braid_component;

static inline uint32_t pml_context(const ompi_communicator_t *comm)
{
#if OMPI_MAJOR_VERSION < 5
	return comm->c_contextid;
#else
	/*
	 * One that is made from a group has an index that differs by rank, and PMIx's serial
	 * number.
	 */
	return likely(OMPI_COMM_IS_GLOBAL_INDEX(comm))
		       ? comm->c_index
		       : (uint32_t)comm->c_contextid.cid_base | 1U << 31;
#endif
}

static inline uint64_t pml_send_tag(const ompi_communicator_t *comm, int tag)
{
	return (uint64_t)pml_context(comm) << 32 | (uint32_t)tag;
}

static inline uint64_t pml_tag(const ompi_communicator_t *comm, int tag)
{
	return pml_send_tag(comm, tag == MPI_ANY_TAG ? 0 : tag);
}

/* MPI_ANY_TAG must not take the negative tags of collectives. */
static inline uint64_t pml_ignore(int tag)
{
	return tag == MPI_ANY_TAG ? INT32_MAX : 0;
}

/* selection.c */
/* Whether the chooser has found that this is the Open MPI for which we were built. */
bool pml_is_admitted(void);
/* Call it once Open MPI has read them, so that a child process does not inherit ours. */
void pml_restore_selections(void);

/* reports.c */
void pml_start_logging(void);
int pml_register_counters(void);
void pml_explain_tag(struct braid_wait *wait);

/* peers.c */
int pml_publish(void);
int pml_add_comm(ompi_communicator_t *comm);
int pml_delete_comm(ompi_communicator_t *comm);
void pml_forget_processes(void);
int pml_name_rank(ompi_communicator_t *comm, int rank);
/* An MPI error code for an errno. For a peer that is lost, its string names the peer. */
int pml_error_code(int error, const char *text, ompi_communicator_t *comm, int rank);

/* The core's name for a rank, plus 1. It is 0 until the rank is first used. */
static inline _Atomic uint32_t *pml_name_slot(const ompi_communicator_t *comm, int rank)
{
	return (_Atomic uint32_t *)comm->c_pml_comm + rank;
}

/* Call it without the lock, since Open MPI's modex may block. It accepts MPI_ANY_SOURCE. */
BRAID_INLINE int pml_resolve(ompi_communicator_t *comm, int rank)
{
	return rank < 0 || likely(*pml_name_slot(comm, rank)) ? OMPI_SUCCESS
							      : pml_name_rank(comm, rank);
}

/* Call it with the lock, for a rank that is resolved. NULL for MPI_ANY_SOURCE. */
BRAID_INLINE struct braid_peer *pml_peer(const ompi_communicator_t *comm, int rank)
{
	return rank < 0 ? NULL : pml.bound.named[*pml_name_slot(comm, rank) - 1];
}

/* accelerator.c */
bool pml_find_accelerator(void);
bool pml_accelerator_has(uintptr_t address);
/*
 * Both copy the first `size` packed bytes of a buffer on an accelerator. Never call them from a
 * hook, since braid's thread has no context on the device.
 */
void pml_copy_to_host(void *host, const void *base, size_t count, ompi_datatype_t *datatype,
		      size_t size);
void pml_copy_to_accelerator(const void *host, void *base, size_t count, ompi_datatype_t *datatype,
			     size_t size);

BRAID_INLINE bool pml_is_on_accelerator(const void *base, size_t count,
					const ompi_datatype_t *datatype)
{
	return PML_KNOWS_ACCELERATORS && unlikely(pml.has_accelerator) && count &&
	       datatype->super.size &&
	       pml_accelerator_has((uintptr_t)base + datatype->super.true_lb);
}

/* packing.c */

/* False if the data is not one range of memory. The range has its length either way. */
BRAID_INLINE bool pml_is_contiguous(const void *base, size_t count, const ompi_datatype_t *datatype,
				    struct iovec *range)
{
	const opal_datatype_t *type = &datatype->super;

	/* Integers, because MPI_BOTTOM is NULL. */
	*range = (struct iovec){(void *)((uintptr_t)base + type->true_lb), count * type->size};
	return likely(opal_datatype_is_contiguous_memory_layout(type, count == 1 ? 1 : 2)) ||
	       !range->iov_len;
}

/* The same, but false too if the processor cannot reach it. */
BRAID_INLINE bool pml_is_plain(const void *base, size_t count, const ompi_datatype_t *datatype,
			       struct iovec *range)
{
	return pml_is_contiguous(base, count, datatype, range) &&
	       !pml_is_on_accelerator(base, count, datatype);
}

/* For data on an accelerator: whether the core can move it, so that it needs no copy of ours. */
bool pml_core_reaches(const void *base, size_t count, const ompi_datatype_t *datatype);

/* Call it without the lock, for each buffer of segments that may be the application's. */
BRAID_INLINE void pml_locate(struct braid_buffer *buffer)
{
	if (PML_KNOWS_ACCELERATORS && unlikely(pml.has_accelerator))
		braid_locate(pml.context, buffer);
}

BRAID_INLINE bool pml_needs_staging(const void *base, size_t count, const ompi_datatype_t *datatype)
{
	return pml_is_on_accelerator(base, count, datatype) &&
	       !pml_core_reaches(base, count, datatype);
}

/* Makes the core's buffer one that packs and unpacks, for one transfer. */
void pml_describe_packed(struct pml_request *request);

/* strides.c */
/* The same without Open MPI's convertor. False if the datatype is not regular enough. */
bool pml_describe_strided(struct pml_request *request);

/* request.c */
int pml_requests_open(void);
/* An inactive one, for a send. NULL if memory is short. */
struct pml_request *pml_request_create(const void *base, size_t count, ompi_datatype_t *datatype,
				       int peer, int tag, ompi_communicator_t *comm,
				       bool is_persistent);
void pml_request_activate(struct pml_request *request);
/* Each activation ends in this, or in the core's hook. `error` is an errno or 0. */
void pml_request_end(struct pml_request *request, int error);
/* For one that the core has refused. */
void pml_request_fail(struct pml_request *request, int error);
/* Call it with the lock, instead of giving the request to the core. */
void pml_request_end_after_poll(struct pml_request *request);
/* Frees it too. `status` may be MPI_STATUS_IGNORE. */
int pml_request_wait(ompi_request_t *request, ompi_status_public_t *status);
void pml_describe_message(const struct braid_status *from, size_t capacity,
			  ompi_status_public_t *to);

/* Releases the lock, and completes what has finished. Returns how many. */
int pml_leave(void);
int pml_progress(void);
void pml_waiter_init(struct pml_waiter *waiter);
/* Call it with the lock, which it releases. Returns the errno of the waiter's status. */
int pml_await(struct pml_waiter *waiter);

/* send.c, receive.c */
int pml_start(size_t count, ompi_request_t **requests);
int pml_start_receive(struct pml_request *request);
/* Gives a new request to the caller, and starts it unless it is persistent. It accepts NULL. */
int pml_hand_over(struct pml_request *request, ompi_request_t **handle);
void pml_fill_send_calls(mca_pml_base_module_t *module);
void pml_fill_receive_calls(mca_pml_base_module_t *module);
/* Drops the messages that no receive has taken, since the id will be used again. */
void pml_purge(const ompi_communicator_t *comm);

#endif
