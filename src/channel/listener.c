/* The listener's side of a connection: each call is offered once, however often it comes. */
#include <unistd.h>

#include "channel/call.h"
#include "link/socket.h"

#define CALLS_PER_POLL 64
/* Far longer than a caller pauses between two tries. */
#define LINGER_NS (30 * BRAID_SECOND)

int braid_listener_open(struct braid_listener *listener, uint8_t traffic_class)
{
	braid_list_init(&listener->open);
	braid_list_init(&listener->settled);
	listener->socket = braid_socket_listen(&listener->door, traffic_class);
	return listener->socket < 0 ? listener->socket : 0;
}

/* Always shorter than a call. */
static void answer(const struct braid_listener *listener, const struct braid_caller *caller,
		   enum braid_call_kind kind, struct iovec data)
{
	struct braid_call_packet packet = {.version = BRAID_WIRE_VERSION,
					   .kind = kind,
					   .data_size = data.iov_len,
					   .token = caller->token};
	size_t size = offsetof(struct braid_call_packet, data) + data.iov_len;

	braid_copy(packet.data, data.iov_base, data.iov_len);
	if (kind != BRAID_CALL_STRANGER) {
		braid_secret_seal(listener->secret, &packet, size);
		size += BRAID_SIGNATURE_SIZE;
	}
	braid_socket_send(listener->socket, &packet, size, &caller->place);
}

static void answer_request(const struct braid_listener *listener, struct braid_request *request)
{
	if (request->state == BRAID_REQUEST_REFUSED)
		answer(listener, &request->caller, BRAID_CALL_REFUSED,
		       (struct iovec){request->data, request->data_size});
	else
		answer(listener, &request->caller, BRAID_CALL_RINGS, (struct iovec){0});
}

static void linger(struct braid_listener *listener, struct braid_request *request)
{
	request->heard_at_ns = braid_host_now_ns();
	braid_list_move(&listener->settled, &request->link);
}

void braid_listener_take(struct braid_listener *listener, struct braid_request *request)
{
	if (request->state != BRAID_REQUEST_OPEN)
		return;
	listener->open_count--;
	request->state = BRAID_REQUEST_TAKEN;
	linger(listener, request);
}

void braid_listener_refuse(struct braid_listener *listener, struct braid_request *request,
			   struct iovec data)
{
	braid_listener_take(listener, request);
	request->state = BRAID_REQUEST_REFUSED;
	request->data_size = data.iov_len;
	braid_copy(request->data, data.iov_base, data.iov_len);
	answer_request(listener, request);
}

static void forget(struct braid_listener *listener, struct braid_request *request)
{
	braid_map_remove(&listener->by_token, request->caller.token);
	braid_list_remove(&request->link);
	listener->destroy(request);
}

/* With no room or no memory it does nothing, and the caller tries again. */
static void offer(struct braid_listener *listener, const struct braid_caller *caller,
		  const struct braid_call_packet *call)
{
	struct braid_request *request =
		listener->open_count < listener->backlog ? listener->create(listener) : NULL;

	if (!request)
		return;
	*request = (struct braid_request){.caller = *caller, .data_size = call->data_size};
	memcpy(request->data, call->data, call->data_size);
	braid_list_append(&listener->open, &request->link);
	if (braid_map_put(&listener->by_token, caller->token, request) ||
	    !listener->offer(listener, request))
		forget(listener, request);
	else
		listener->open_count++;
}

static bool take_call(struct braid_listener *listener, const struct braid_call_packet *call,
		      struct braid_caller *caller)
{
	struct braid_request *request = braid_map_get(&listener->by_token, call->token);

	caller->token = call->token;
	if (call->version != BRAID_WIRE_VERSION ||
	    !braid_secret_is_sealed(listener->secret, call, sizeof(*call))) {
		answer(listener, caller, BRAID_CALL_STRANGER, (struct iovec){0});
		return false;
	}
	if (!call->token || !~call->token || call->data_size > sizeof(call->data) ||
	    call->record_size > sizeof(call->record) ||
	    braid_record_decode(&caller->record, call->record, call->record_size) ||
	    !caller->record.is_whole)
		return false;
	if (!request) {
		answer(listener, caller, BRAID_CALL_RINGS, (struct iovec){0});
		offer(listener, caller, call);
		return true;
	}
	if (request->state != BRAID_REQUEST_OPEN)
		linger(listener, request);
	answer_request(listener, request);
	return true;
}

void braid_listener_poll(struct braid_listener *listener)
{
	struct braid_request *oldest;
	struct braid_caller caller;
	struct {
		struct braid_call_packet call;
		uint8_t signature[BRAID_SIGNATURE_SIZE];
	} packet;

	for (unsigned count = 0; count < CALLS_PER_POLL; count++) {
		ssize_t size = braid_socket_receive(listener->socket, &packet, sizeof(packet),
						    &caller.place);

		if (size < 0)
			break;
		listener->dropped += size != sizeof(packet) || packet.call.kind != BRAID_CALL ||
				     !take_call(listener, &packet.call, &caller);
	}
	while ((oldest = braid_list_first(&listener->settled, struct braid_request, link)) &&
	       braid_host_now_ns() - oldest->heard_at_ns > LINGER_NS)
		forget(listener, oldest);
}

void braid_listener_close(struct braid_listener *listener)
{
	struct braid_request *request;

	while ((request = braid_list_first(&listener->open, struct braid_request, link)))
		braid_listener_refuse(listener, request, (struct iovec){0});
	while ((request = braid_list_pop(&listener->settled, struct braid_request, link)))
		forget(listener, request);
	braid_map_destroy(&listener->by_token);
	close(listener->socket);
}
