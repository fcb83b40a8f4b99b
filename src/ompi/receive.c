/* MPI's receives and probes. */
#include "ompi/front.h"

/* Call it with the lock. */
BRAID_INLINE int post(ompi_communicator_t *comm, int source, int tag, struct braid_request *core)
{
	return braid_receive(pml.bound.matcher, pml_peer(comm, source), pml_tag(comm, tag),
			     pml_ignore(tag), core);
}

/* Its source must be resolved. */
BRAID_INLINE void start(struct pml_request *request)
{
	pml_request_activate(request);
	braid_enter(pml.worker);

	int error = post(request->comm, request->peer, request->tag, &request->core);
	/* Completing more would end a batch of sends that is being gathered. */
	if (unlikely(braid_owes_poll(pml.worker)))
		braid_leave(pml.worker);
	else
		pml_leave();
	if (unlikely(error))
		pml_request_fail(request, -error);
}

int pml_start_receive(struct pml_request *request)
{
	int error = pml_resolve(request->comm, request->peer);

	if (!error)
		start(request);
	return error;
}

static struct pml_request *create(void *base, size_t count, ompi_datatype_t *datatype, int source,
				  int tag, ompi_communicator_t *comm, bool is_persistent)
{
	struct pml_request *request =
		pml_request_create(base, count, datatype, source, tag, comm, is_persistent);

	if (likely(request))
		request->is_receive = true;
	return request;
}

static int prepare_receive(void *base, size_t count, ompi_datatype_t *datatype, int source, int tag,
			   ompi_communicator_t *comm, ompi_request_t **handle)
{
	return pml_hand_over(create(base, count, datatype, source, tag, comm, true), handle);
}

BRAID_FLAT static int start_receive(void *base, size_t count, ompi_datatype_t *datatype, int source,
				    int tag, ompi_communicator_t *comm, ompi_request_t **handle)
{
	int error = pml_resolve(comm, source);
	struct pml_request *request =
		unlikely(error) ? NULL : create(base, count, datatype, source, tag, comm, false);

	if (unlikely(!request))
		return error ? error : OMPI_ERR_OUT_OF_RESOURCE;
	*handle = &request->mpi;
	start(request);
	return OMPI_SUCCESS;
}

static int receive_and_poll(struct iovec range, int source, int tag, ompi_communicator_t *comm,
			    ompi_status_public_t *status)
{
	struct pml_waiter waiter;

	pml_waiter_init(&waiter);
	braid_buffer_init(&waiter.core.buffer, &range, 1);
	braid_enter(pml.worker);

	int error = post(comm, source, tag, &waiter.core);
	if (unlikely(error)) {
		pml_leave();
		return pml_error_code(-error, NULL, comm, source);
	}
	error = pml_await(&waiter);
	if (status != MPI_STATUS_IGNORE && (!error || error == EMSGSIZE))
		pml_describe_message(&waiter.core.status, range.iov_len, status);
	return unlikely(error) ? pml_error_code(error, waiter.core.status.text, comm, source)
			       : OMPI_SUCCESS;
}

static __attribute__((noinline)) int receive_by_request(void *base, size_t count,
							ompi_datatype_t *datatype, int source,
							int tag, ompi_communicator_t *comm,
							ompi_status_public_t *status)
{
	ompi_request_t *request;
	int error = start_receive(base, count, datatype, source, tag, comm, &request);

	return error ? error : pml_request_wait(request, status);
}

BRAID_FLAT static int receive_and_wait(void *base, size_t count, ompi_datatype_t *datatype,
				       int source, int tag, ompi_communicator_t *comm,
				       ompi_status_public_t *status)
{
	struct iovec range;
	int error = pml_resolve(comm, source);

	if (unlikely(error))
		return error;
	/* Threads that wait by a request leave the polling to one of them. */
	if (likely(pml_is_plain(base, count, datatype, &range) && !opal_using_threads()))
		return receive_and_poll(range, source, tag, comm, status);
	return receive_by_request(base, count, datatype, source, tag, comm, status);
}

/* With `message`, what it finds is set aside for that. */
static int look(int source, int tag, ompi_communicator_t *comm, int *is_found,
		ompi_message_t *message, ompi_status_public_t *status)
{
	struct braid_status found = {0};
	int error = pml_resolve(comm, source);

	*is_found = false;
	if (error)
		return error;
	braid_enter(pml.worker);
	error = braid_probe(pml.bound.matcher, pml_peer(comm, source), pml_tag(comm, tag),
			    pml_ignore(tag), message, &found);
	braid_leave(pml.worker);
	if (!error && found.error == ENOMSG) {
		opal_progress();
		return OMPI_SUCCESS;
	}
	if (error || found.error)
		return pml_error_code(error ? -error : found.error, found.text, comm, source);
	*is_found = true;
	if (status != MPI_STATUS_IGNORE)
		pml_describe_message(&found, SIZE_MAX, status);
	if (message) {
		message->comm = comm;
		message->peer = (int)found.data;
		message->count = found.length;
		/* The application may free the communicator before it receives. */
		OBJ_RETAIN(comm);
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
	ompi_communicator_t *comm = (*message)->comm;
	struct pml_request *request =
		create(base, count, datatype, (*message)->peer, MPI_ANY_TAG, comm, false);

	if (!request)
		return OMPI_ERR_OUT_OF_RESOURCE;
	*handle = &request->mpi;
	pml_request_activate(request);
	braid_enter(pml.worker);

	int error = braid_receive_claimed(pml.bound.matcher, *message, &request->core);
	pml_leave();
	if (error)
		pml_request_fail(request, -error);
	OBJ_RELEASE(comm);
	ompi_message_return(*message);
	*message = MPI_MESSAGE_NULL;
	return OMPI_SUCCESS;
}

static int receive_claimed(void *base, size_t count, ompi_datatype_t *datatype,
			   ompi_message_t **message, ompi_status_public_t *status)
{
	ompi_request_t *request;
	int error = start_claimed(base, count, datatype, message, &request);

	return error ? error : pml_request_wait(request, status);
}

static void free_sink(struct braid_request *sink)
{
	free(sink);
}

void pml_purge(const ompi_communicator_t *comm)
{
	uint64_t tag = pml_tag(comm, 0);
	struct braid_status found;

	braid_enter(pml.worker);
	/* Ends: each round takes a message, and none arrives meanwhile. */
	while (!braid_probe(pml.bound.matcher, NULL, tag, pml_ignore(MPI_ANY_TAG), NULL, &found) &&
	       !found.error) {
		struct braid_request *sink = calloc(1, sizeof(*sink));

		if (sink)
			*sink = (struct braid_request){.hook = free_sink, .flags = BRAID_TAGGED};
		if (!sink ||
		    braid_receive(pml.bound.matcher, NULL, tag, pml_ignore(MPI_ANY_TAG), sink)) {
			free(sink);
			break;
		}
	}
	braid_leave(pml.worker);
}

void pml_fill_receive_calls(mca_pml_base_module_t *module)
{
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
