/* The life of a request, from Open MPI's side and from the core's. */
#include "ompi/front.h"

#include <ompi/mca/pml/base/pml_base_bsend.h>

#define REQUESTS_PER_ALLOCATION 64

static struct pml_request *request_of(ompi_request_t *request)
{
	return container_of(request, struct pml_request, mpi);
}

static bool is_staged(const struct pml_request *request)
{
	return PML_KNOWS_ACCELERATORS && unlikely(request->staging);
}

static void release(struct pml_request *request)
{
	if (OPAL_THREAD_ADD_FETCH32((void *)&request->holders, -1))
		return;
	if (is_staged(request)) {
		free(request->staging);
		request->staging = NULL;
	}
	OBJ_RELEASE(request->comm);
	OMPI_DATATYPE_RELEASE(request->datatype);
	OMPI_REQUEST_FINI(&request->mpi);
	opal_free_list_return(&pml.requests, &request->mpi.super);
}

BRAID_FLAT static int free_request(ompi_request_t **request)
{
	release(request_of(*request));
	*request = MPI_REQUEST_NULL;
	return OMPI_SUCCESS;
}

/* MPI lets the cancel of a send fail, and it always does. */
static int cancel(ompi_request_t *request, int is_complete BRAID_UNUSED)
{
	braid_enter(pml.worker);
	braid_cancel(pml.bound.matcher, request);
	pml_leave();
	return OMPI_SUCCESS;
}

static void list_as_finished(struct braid_request *core)
{
	struct pml_request *request = container_of(core, struct pml_request, core);

	request->next_finished = NULL;
	*pml.finished_end = request;
	pml.finished_end = &request->next_finished;
}

static void construct(struct pml_request *request)
{
	request->mpi.req_start = pml_start;
	request->mpi.req_free = free_request;
	request->mpi.req_cancel = cancel;
	request->core.hook = list_as_finished;
	request->core.status.context = &request->mpi;
	request->staging = NULL;
	OBJ_CONSTRUCT(&request->packing.convertor, opal_convertor_t);
}

static void destruct(struct pml_request *request)
{
	OBJ_DESTRUCT(&request->packing.convertor);
}

typedef struct pml_request pml_request_t;
static OBJ_CLASS_INSTANCE(pml_request_t, ompi_request_t, construct, destruct);

int pml_requests_open(void)
{
	OBJ_CONSTRUCT(&pml.requests, opal_free_list_t);
	return opal_free_list_init(&pml.requests, sizeof(struct pml_request), BRAID_CACHE_LINE,
				   OBJ_CLASS(pml_request_t), 0, 0, 0, -1, REQUESTS_PER_ALLOCATION,
				   NULL, 0, NULL, NULL, NULL);
}

struct pml_request *pml_request_create(const void *base, size_t count, ompi_datatype_t *datatype,
				       int peer, int tag, ompi_communicator_t *comm,
				       bool is_persistent)
{
	struct pml_request *request = (struct pml_request *)opal_free_list_get(&pml.requests);

	if (unlikely(!request))
		return NULL;
	OMPI_REQUEST_INIT(&request->mpi, is_persistent);
	OBJ_RETAIN(comm);
	OMPI_DATATYPE_RETAIN(datatype);
	request->mpi.req_type = OMPI_REQUEST_PML;
	request->mpi.req_mpi_object.comm = request->comm = comm;
	request->mpi.req_status = ompi_status_empty;
	request->holders = 1;
	request->base = (void *)base;
	request->count = count;
	request->datatype = datatype;
	request->peer = peer;
	request->tag = tag;
	request->is_receive = false;
	request->buffered = NULL;
	if (pml_needs_staging(base, count, datatype) &&
	    !(request->staging = malloc(count * datatype->super.size))) {
		release(request);
		return NULL;
	}
	return request;
}

static BRAID_SLOW void describe_staged(struct pml_request *request)
{
	struct iovec range = {request->staging, request->count * request->datatype->super.size};

	if (!request->is_receive)
		pml_copy_to_host(range.iov_base, request->base, request->count, request->datatype,
				 range.iov_len);
	braid_buffer_init(&request->core.buffer, &range, 1);
}

void pml_request_activate(struct pml_request *request)
{
	struct iovec range;

	OPAL_THREAD_ADD_FETCH32((void *)&request->holders, 1);
	request->mpi.req_state = OMPI_REQUEST_ACTIVE;
	request->mpi.req_complete = REQUEST_PENDING;
	request->core.flags = PML_MESSAGE_FLAGS;
	if (is_staged(request)) {
		describe_staged(request);
	} else if (pml_is_contiguous(request->base, request->count, request->datatype, &range)) {
		braid_buffer_init(&request->core.buffer, &range, 1);
		pml_locate(&request->core.buffer);
	} else {
		pml_describe_packed(request);
	}
}

void pml_describe_message(const struct braid_status *from, size_t capacity,
			  ompi_status_public_t *to)
{
	to->MPI_SOURCE = (int)from->data;
	to->MPI_TAG = (int32_t)from->tag;
	to->_ucount = braid_min(from->length, capacity);
	to->_cancelled = false;
}

static BRAID_SLOW void describe_failure(struct pml_request *request, int error)
{
	ompi_status_public_t *status = &request->mpi.req_status;

	if (error != EMSGSIZE)
		*status = ompi_status_empty;
	status->_cancelled = error == ECANCELED;
	status->MPI_ERROR =
		pml_error_code(error, request->core.status.text, request->comm, request->peer);
}

void pml_request_end(struct pml_request *request, int error)
{
	request->mpi.req_status.MPI_ERROR = MPI_SUCCESS;
	if (request->is_receive)
		pml_describe_message(&request->core.status, request->core.buffer.length,
				     &request->mpi.req_status);
	if (is_staged(request) && request->is_receive && (!error || error == EMSGSIZE))
		pml_copy_to_accelerator(request->staging, request->base, request->count,
					request->datatype, request->mpi.req_status._ucount);
	if (unlikely(error))
		describe_failure(request, error);
	if (unlikely(request->buffered))
		mca_pml_base_bsend_request_free(request->buffered);
	ompi_request_complete(&request->mpi, true);
	release(request);
}

BRAID_SLOW void pml_request_fail(struct pml_request *request, int error)
{
	request->core.status.text = NULL;
	pml_request_end(request, error);
}

void pml_request_end_after_poll(struct pml_request *request)
{
	request->core.status.error = 0;
	list_as_finished(&request->core);
}

int pml_request_wait(ompi_request_t *request, ompi_status_public_t *status)
{
	ompi_request_wait_completion(request);

	int error = request->req_status.MPI_ERROR;
	if (status != MPI_STATUS_IGNORE)
		OMPI_COPY_STATUS(status, request->req_status, false);
	free_request(&request);
	return error;
}

int pml_hand_over(struct pml_request *request, ompi_request_t **handle)
{
	if (unlikely(!request))
		return OMPI_ERR_OUT_OF_RESOURCE;
	*handle = &request->mpi;

	int error = request->mpi.req_persistent ? OMPI_SUCCESS : pml_start(1, handle);
	if (unlikely(error))
		free_request(handle);
	return error;
}
