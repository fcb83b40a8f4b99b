/* MPI's sends. */
#include "ompi/front.h"

#include <ompi/mca/pml/base/pml_base_bsend.h>

BRAID_INLINE unsigned flags_for(mca_pml_base_send_mode_t mode)
{
	return PML_MESSAGE_FLAGS | (mode == MCA_PML_BASE_SEND_SYNCHRONOUS ? BRAID_AWAIT_MATCH : 0);
}

static int post(struct pml_request *request)
{
	ompi_communicator_t *comm = request->comm;
	int error = pml_resolve(comm, request->peer);

	if (error)
		return error;
	pml_request_activate(request);
	request->core.flags = flags_for(request->mode);
	braid_enter(pml.worker);
	braid_note_busy(pml.worker);
	error = braid_send(pml_peer(comm, request->peer), pml_send_tag(comm, request->tag),
			   ompi_comm_rank(comm), &request->core);
	pml_leave();
	if (error)
		pml_request_fail(request, -error);
	return OMPI_SUCCESS;
}

static struct pml_request *create(const void *base, size_t count, ompi_datatype_t *datatype,
				  int target, int tag, mca_pml_base_send_mode_t mode,
				  ompi_communicator_t *comm, bool is_persistent)
{
	struct pml_request *request =
		pml_request_create(base, count, datatype, target, tag, comm, is_persistent);

	if (request)
		request->mode = mode;
	return request;
}

/* A copy goes by a request that the application never sees, and its own completes at once. */
static int post_buffered(struct pml_request *request)
{
	size_t length = request->count * request->datatype->super.size;
	const struct braid_buffer *data = &request->core.buffer;
	int error = pml_resolve(request->comm, request->peer);

	if (error)
		return error;

	void *copy = mca_pml_base_bsend_request_alloc_buf(braid_max(length, 1));
	if (!copy)
		return OMPI_ERR_BUFFER;

	struct pml_request *carrier = create(copy, length, MPI_BYTE, request->peer, request->tag,
					     MCA_PML_BASE_SEND_STANDARD, request->comm, false);
	if (!carrier) {
		mca_pml_base_bsend_request_free(copy);
		return OMPI_ERR_OUT_OF_RESOURCE;
	}
	pml_request_activate(request);
	if (braid_buffer_is_packed(data))
		data->packer->pack(data->object, 0, copy, length);
	else if (PML_KNOWS_ACCELERATORS && data->memory != BRAID_HOST_MEMORY)
		pml_copy_to_host(copy, request->base, request->count, request->datatype, length);
	else
		braid_copy(copy, data->segments->iov_base, length);
	carrier->buffered = copy;
	post(carrier);
	ompi_request_free(&(ompi_request_t *){&carrier->mpi});
	pml_request_end(request, 0);
	return OMPI_SUCCESS;
}

int pml_start(size_t count, ompi_request_t **requests)
{
	int error = OMPI_SUCCESS;

	for (size_t i = 0; i < count && !error; i++) {
		if (!requests[i] || requests[i]->req_type != OMPI_REQUEST_PML)
			continue;

		struct pml_request *request = container_of(requests[i], struct pml_request, mpi);
		if (request->is_receive)
			error = pml_start_receive(request);
		else if (request->mode == MCA_PML_BASE_SEND_BUFFERED)
			error = post_buffered(request);
		else
			error = post(request);
	}
	return error;
}

/* Call it with the lock. False if the message needs a request. */
BRAID_INLINE bool send_now(struct iovec range, int target, int tag, mca_pml_base_send_mode_t mode,
			   ompi_communicator_t *comm, unsigned flags)
{
	braid_note_busy(pml.worker);
	return mode != MCA_PML_BASE_SEND_SYNCHRONOUS && range.iov_len <= BRAID_INJECT_MAX &&
	       braid_send_now(pml_peer(comm, target), pml_send_tag(comm, tag), ompi_comm_rank(comm),
			      range.iov_base, range.iov_len, PML_MESSAGE_FLAGS | flags);
}

static int prepare_send(const void *base, size_t count, ompi_datatype_t *datatype, int target,
			int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
			ompi_request_t **handle)
{
	return pml_hand_over(create(base, count, datatype, target, tag, mode, comm, true), handle);
}

/* Call it with the lock. The message waits to share a packet, until the poll that completes it. */
static __attribute__((noinline)) ompi_request_t *await_batch(int target, ompi_communicator_t *comm)
{
	struct pml_request *request = pml_request_create(NULL, 0, MPI_BYTE, target, 0, comm, false);

	if (!request) {
		braid_poll(pml.worker);
		return &ompi_request_empty;
	}
	pml_request_activate(request);
	pml_request_end_after_poll(request);
	return &request->mpi;
}

static int start_send(const void *base, size_t count, ompi_datatype_t *datatype, int target,
		      int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
		      ompi_request_t **handle)
{
	struct iovec range;

	if (likely(pml_is_plain(base, count, datatype, &range) && *pml_name_slot(comm, target))) {
		braid_enter(pml.worker);

		bool is_sent = send_now(range, target, tag, mode, comm, BRAID_POLL_FOLLOWS);
		if (likely(is_sent))
			*handle = unlikely(braid_owes_poll(pml.worker)) ? await_batch(target, comm)
									: &ompi_request_empty;
		braid_leave(pml.worker);
		if (likely(is_sent))
			return OMPI_SUCCESS;
	}
	return pml_hand_over(create(base, count, datatype, target, tag, mode, comm, false), handle);
}

static BRAID_SLOW int send_by_request(const void *base, size_t count, ompi_datatype_t *datatype,
				      int target, int tag, mca_pml_base_send_mode_t mode,
				      ompi_communicator_t *comm)
{
	ompi_request_t *request;
	int error = pml_hand_over(create(base, count, datatype, target, tag, mode, comm, false),
				  &request);

	return error ? error : pml_request_wait(request, MPI_STATUS_IGNORE);
}

/* Call it with the lock, which it releases. */
static __attribute__((noinline)) int send_and_poll(struct iovec range, int target, int tag,
						   mca_pml_base_send_mode_t mode,
						   ompi_communicator_t *comm)
{
	struct pml_waiter waiter;

	pml_waiter_init(&waiter);
	waiter.core.flags = flags_for(mode);
	braid_buffer_init(&waiter.core.buffer, &range, 1);

	int error = braid_send(pml_peer(comm, target), pml_send_tag(comm, tag),
			       ompi_comm_rank(comm), &waiter.core);
	if (error) {
		pml_leave();
		return pml_error_code(-error, NULL, comm, target);
	}
	error = pml_await(&waiter);
	return error ? pml_error_code(error, waiter.core.status.text, comm, target) : OMPI_SUCCESS;
}

static int send_and_wait(const void *base, size_t count, ompi_datatype_t *datatype, int target,
			 int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
	struct iovec range;

	if (likely(pml_is_plain(base, count, datatype, &range) && *pml_name_slot(comm, target))) {
		braid_enter(pml.worker);
		if (likely(send_now(range, target, tag, mode, comm, 0))) {
			braid_leave(pml.worker);
			return OMPI_SUCCESS;
		}
		/* Threads that wait by a request leave the polling to one of them. */
		if (mode != MCA_PML_BASE_SEND_BUFFERED && !opal_using_threads())
			return send_and_poll(range, target, tag, mode, comm);
		braid_leave(pml.worker);
	}
	return send_by_request(base, count, datatype, target, tag, mode, comm);
}

void pml_fill_send_calls(mca_pml_base_module_t *module)
{
	module->pml_isend_init = prepare_send;
	module->pml_isend = start_send;
	module->pml_send = send_and_wait;
}
