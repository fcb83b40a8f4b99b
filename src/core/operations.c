/* The data calls. Link-time optimisation makes each of them one function. */
#include "core/internal.h"

struct braid_matcher *braid_matcher_open(braid_divide_fn *divide)
{
	struct braid_matcher *matcher = braid_allocate_lines(sizeof(*matcher));

	if (matcher)
		braid_matcher_init(matcher, divide);
	return matcher;
}

void braid_matcher_close(struct braid_matcher *matcher)
{
	if (matcher)
		braid_matcher_destroy(matcher);
	free(matcher);
}

bool braid_send_now(struct braid_peer *peer, uint64_t tag, uint64_t data, const void *bytes,
		    size_t length, unsigned flags)
{
	return braid_outbox_send_now(braid_peer_outbox(peer), tag, data, bytes, length, flags);
}

int braid_send(struct braid_peer *peer, uint64_t tag, uint64_t data, struct braid_request *request)
{
	return braid_outbox_send(braid_peer_outbox(peer), tag, data, request);
}

int braid_receive(struct braid_matcher *matcher, struct braid_peer *source, uint64_t tag,
		  uint64_t ignore, struct braid_request *request)
{
	return braid_matcher_post(matcher, braid_peer_inbox(source), tag, ignore, request);
}

int braid_probe(struct braid_matcher *matcher, struct braid_peer *source, uint64_t tag,
		uint64_t ignore, const void *claim, struct braid_status *status)
{
	return braid_matcher_probe(matcher, braid_peer_inbox(source), tag, ignore, claim, status);
}

int braid_receive_claimed(struct braid_matcher *matcher, const void *claim,
			  struct braid_request *request)
{
	return braid_matcher_take_claimed(matcher, claim, request);
}

bool braid_cancel(struct braid_matcher *matcher, const void *context)
{
	return braid_matcher_cancel(matcher, context);
}

int braid_access(struct braid_peer *peer, struct braid_access *access,
		 struct braid_request *request)
{
	return braid_partner_access(braid_peer_partner(peer), access, request);
}

void braid_flush(struct braid_endpoint *endpoint, struct braid_peer *peer,
		 struct braid_request *request)
{
	braid_accessor_flush(braid_engine_accessor(&endpoint->engine),
			     peer ? braid_peer_partner(peer) : NULL, request);
}
