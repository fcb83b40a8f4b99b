/* MPI's sends, receives and probes. */
#include "ompi/front.h"

#include <ompi/mca/pml/base/pml_base_bsend.h>

#define MESSAGE_FLAGS (BRAID_TAGGED | BRAID_WITH_DATA)

/* With a `claimant`, it receives the message that a probe has set aside. */
static int post(struct pml_request *request, const void *claimant)
{
	ompi_communicator_t *comm = request->mpi.req_mpi_object.comm;
	struct braid_request *core = &request->core;
	uint64_t name = BRAID_NO_NAME, tag = pml_tag(comm, request->tag);
	int error = claimant ? OMPI_SUCCESS : pml_name_of(comm, request->peer, &name);

	if (error)
		return error;
	pml_request_activate(request);
	core->flags = MESSAGE_FLAGS;
	if (request->is_send && request->mode == MCA_PML_BASE_SEND_SYNCHRONOUS)
		core->flags |= BRAID_AWAIT_MATCH;
	braid_enter(pml.worker);

	struct braid_peer *peer = braid_peer_named(&pml.bound, name);
	if (request->is_send)
		error = braid_send(peer, tag, ompi_comm_rank(comm), core);
	else if (claimant)
		error = braid_receive_claimed(pml.bound.matcher, claimant, core);
	else
		error = braid_receive(pml.bound.matcher, peer, tag, pml_ignore(request->tag), core);
	pml_leave();
	if (error)
		pml_request_end(request, -error);
	return OMPI_SUCCESS;
}

static struct pml_request *create_send(const void *base, size_t count, ompi_datatype_t *datatype,
				       int target, int tag, mca_pml_base_send_mode_t mode,
				       ompi_communicator_t *comm, bool is_persistent)
{
	struct pml_request *request =
		pml_request_create(base, count, datatype, target, tag, comm, is_persistent);

	if (request) {
		request->is_send = true;
		request->mode = mode;
	}
	return request;
}

/* A copy goes by a request that the application never sees, and its own completes at once. */
static int post_buffered(struct pml_request *request)
{
	size_t length = request->count * request->datatype->super.size;
	void *copy = mca_pml_base_bsend_request_alloc_buf(braid_max(length, 1));

	if (!copy)
		return OMPI_ERR_BUFFER;

	struct pml_request *carrier =
		create_send(copy, length, MPI_BYTE, request->peer, request->tag,
			    MCA_PML_BASE_SEND_STANDARD, request->mpi.req_mpi_object.comm, false);
	int error = OMPI_ERR_OUT_OF_RESOURCE;

	pml_request_activate(request);
	if (carrier) {
		ompi_request_t *hidden = &carrier->mpi;

		if (braid_buffer_is_packed(&request->core.buffer))
			request->core.buffer.packer->pack(request->core.buffer.object, 0, copy,
							  length);
		else
			braid_copy(copy, request->core.buffer.segments->iov_base, length);
		carrier->buffered = copy;
		error = post(carrier, NULL);
		ompi_request_free(&hidden);
	}
	if (error)
		mca_pml_base_bsend_request_free(copy);
	pml_request_end(request, error ? EIO : 0);
	return OMPI_SUCCESS;
}

static int start(struct pml_request *request)
{
	return request->is_send && request->mode == MCA_PML_BASE_SEND_BUFFERED
		       ? post_buffered(request)
		       : post(request, NULL);
}

int pml_start(size_t count, ompi_request_t **requests)
{
	int error = OMPI_SUCCESS;

	for (size_t i = 0; i < count && !error; i++)
		if (requests[i] && requests[i]->req_type == OMPI_REQUEST_PML)
			error = start(container_of(requests[i], struct pml_request, mpi));
	return error;
}

/* Accepts NULL. */
static int hand_over(struct pml_request *request, bool starts, ompi_request_t **handle)
{
	if (!request)
		return OMPI_ERR_OUT_OF_RESOURCE;
	*handle = &request->mpi;

	int error = starts ? start(request) : OMPI_SUCCESS;
	if (error)
		ompi_request_free(handle);
	return error;
}

static bool send_now(const void *base, size_t count, ompi_datatype_t *datatype, int target, int tag,
		     mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
	struct iovec range;
	uint64_t name;

	if (mode == MCA_PML_BASE_SEND_SYNCHRONOUS ||
	    !pml_is_contiguous(base, count, datatype, &range) || range.iov_len > BRAID_INJECT_MAX ||
	    pml_name_of(comm, target, &name))
		return false;
	braid_enter(pml.worker);
	braid_note_busy(pml.worker);

	bool has_left =
		braid_send_now(braid_peer_named(&pml.bound, name), pml_tag(comm, tag),
			       ompi_comm_rank(comm), range.iov_base, range.iov_len, MESSAGE_FLAGS);
	braid_leave(pml.worker);
	return has_left;
}

static int prepare_send(const void *base, size_t count, ompi_datatype_t *datatype, int target,
			int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
			ompi_request_t **handle)
{
	return hand_over(create_send(base, count, datatype, target, tag, mode, comm, true), false,
			 handle);
}

static int start_send(const void *base, size_t count, ompi_datatype_t *datatype, int target,
		      int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
		      ompi_request_t **handle)
{
	*handle = &ompi_request_empty;
	if (send_now(base, count, datatype, target, tag, mode, comm))
		return OMPI_SUCCESS;
	return hand_over(create_send(base, count, datatype, target, tag, mode, comm, false), true,
			 handle);
}

static int send_and_wait(const void *base, size_t count, ompi_datatype_t *datatype, int target,
			 int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
	ompi_request_t *request;
	int error = start_send(base, count, datatype, target, tag, mode, comm, &request);

	return error || request == &ompi_request_empty
		       ? error
		       : pml_request_wait(request, MPI_STATUS_IGNORE);
}

static int prepare_receive(void *base, size_t count, ompi_datatype_t *datatype, int source, int tag,
			   ompi_communicator_t *comm, ompi_request_t **handle)
{
	return hand_over(pml_request_create(base, count, datatype, source, tag, comm, true), false,
			 handle);
}

static int start_receive(void *base, size_t count, ompi_datatype_t *datatype, int source, int tag,
			 ompi_communicator_t *comm, ompi_request_t **handle)
{
	return hand_over(pml_request_create(base, count, datatype, source, tag, comm, false), true,
			 handle);
}

static int receive_and_wait(void *base, size_t count, ompi_datatype_t *datatype, int source,
			    int tag, ompi_communicator_t *comm, ompi_status_public_t *status)
{
	ompi_request_t *request;
	int error = start_receive(base, count, datatype, source, tag, comm, &request);

	return error ? error : pml_request_wait(request, status);
}

/* With `message`, what it finds is set aside for that. */
static int look(int source, int tag, ompi_communicator_t *comm, int *is_found,
		ompi_message_t *message, ompi_status_public_t *status)
{
	struct braid_status found = {0};
	uint64_t name;
	int error = pml_name_of(comm, source, &name);

	*is_found = false;
	if (error)
		return error;
	braid_enter(pml.worker);
	error = braid_probe(pml.bound.matcher, braid_peer_named(&pml.bound, name),
			    pml_tag(comm, tag), pml_ignore(tag), message, &found);
	braid_leave(pml.worker);
	if (error || found.error == EHOSTUNREACH)
		return error ? OMPI_ERR_OUT_OF_RESOURCE : OMPI_ERR_UNREACH;
	if (found.error) {
		opal_progress();
		return OMPI_SUCCESS;
	}
	*is_found = true;
	if (status != MPI_STATUS_IGNORE)
		pml_describe_message(&found, status);
	if (message) {
		message->comm = comm;
		message->peer = (int)found.data;
		message->count = found.length;
	}
	return OMPI_SUCCESS;
}

static int try_probe(int source, int tag, ompi_communicator_t *comm, int *is_found,
		     ompi_status_public_t *status)
{
	return look(source, tag, comm, is_found, NULL, status);
}

static int try_claim(int source, int tag, ompi_communicator_t *comm, int *is_found,
		     ompi_message_t **handle, ompi_status_public_t *status)
{
	ompi_message_t *message = ompi_message_alloc();

	*is_found = false;
	*handle = MPI_MESSAGE_NULL;
	if (!message)
		return OMPI_ERR_OUT_OF_RESOURCE;

	int error = look(source, tag, comm, is_found, message, status);
	if (*is_found)
		*handle = message;
	else
		ompi_message_return(message);
	return error;
}

/* Ends: MPI lets both wait until the message comes. A source that dies gives an error. */
static int probe(int source, int tag, ompi_communicator_t *comm, ompi_status_public_t *status)
{
	int error = OMPI_SUCCESS;

	for (int is_found = false; !is_found && !error;)
		error = try_probe(source, tag, comm, &is_found, status);
	return error;
}

static int claim(int source, int tag, ompi_communicator_t *comm, ompi_message_t **handle,
		 ompi_status_public_t *status)
{
	int error = OMPI_SUCCESS;

	for (int is_found = false; !is_found && !error;)
		error = try_claim(source, tag, comm, &is_found, handle, status);
	return error;
}

static int start_claimed(void *base, size_t count, ompi_datatype_t *datatype,
			 ompi_message_t **message, ompi_request_t **handle)
{
	struct pml_request *request = pml_request_create(base, count, datatype, (*message)->peer,
							 MPI_ANY_TAG, (*message)->comm, false);

	if (!request)
		return OMPI_ERR_OUT_OF_RESOURCE;
	*handle = &request->mpi;

	int error = post(request, *message);
	ompi_message_return(*message);
	*message = MPI_MESSAGE_NULL;
	return error;
}

static int receive_claimed(void *base, size_t count, ompi_datatype_t *datatype,
			   ompi_message_t **message, ompi_status_public_t *status)
{
	ompi_request_t *request;
	int error = start_claimed(base, count, datatype, message, &request);

	return error ? error : pml_request_wait(request, status);
}

void pml_fill_message_calls(mca_pml_base_module_t *module)
{
	module->pml_isend_init = prepare_send;
	module->pml_isend = start_send;
	module->pml_send = send_and_wait;
	module->pml_irecv_init = prepare_receive;
	module->pml_irecv = start_receive;
	module->pml_recv = receive_and_wait;
	module->pml_iprobe = try_probe;
	module->pml_probe = probe;
	module->pml_improbe = try_claim;
	module->pml_mprobe = claim;
	module->pml_imrecv = start_claimed;
	module->pml_mrecv = receive_claimed;
}
