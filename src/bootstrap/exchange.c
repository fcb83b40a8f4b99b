#include "bootstrap/exchange.h"

#include "base/log.h"
#include "link/socket.h"
#include "wire/record.h"

#define HEAD_SIZE offsetof(struct braid_bootstrap_packet, body)

_Static_assert(HEAD_SIZE + BRAID_ECHOED_SIZE + BRAID_RECORD_SIZE_MAX + BRAID_SIGNATURE_SIZE <=
		       BRAID_QUERY_SIZE,
	       "an answer is no larger than its query");
_Static_assert(BRAID_CM_DATA_MAX + BRAID_RECORD_SIZE_MAX + BRAID_SIGNATURE_SIZE <=
		       BRAID_CONNREQ_SIZE - HEAD_SIZE,
	       "a connection request holds its data and a record");

/* The size to which a question is padded. 0 for an answer. */
static size_t question_size(unsigned kind)
{
	if (kind == BRAID_BOOTSTRAP_QUERY)
		return BRAID_QUERY_SIZE;
	return kind == BRAID_BOOTSTRAP_CONNREQ ? BRAID_CONNREQ_SIZE : 0;
}

bool braid_bootstrap_send(int socket, struct braid_secret secret,
			  const struct braid_bootstrap_message *message,
			  const struct braid_ip_port *to)
{
	struct iovec data = message->data, record = message->record;
	struct braid_bootstrap_packet packet = {.version = BRAID_WIRE_VERSION,
						.kind = message->kind,
						.data_size = data.iov_len,
						.nonce = message->nonce};
	size_t size = braid_max(HEAD_SIZE + data.iov_len + record.iov_len + BRAID_SIGNATURE_SIZE,
				question_size(message->kind));

	BRAID_ASSERT(size <= sizeof(packet));
	braid_copy(packet.body, data.iov_base, data.iov_len);
	braid_copy(packet.body + data.iov_len, record.iov_base, record.iov_len);
	braid_secret_sign_packet(secret, &packet, size - BRAID_SIGNATURE_SIZE);
	return braid_socket_send(socket, &packet, size, to);
}

static enum braid_verdict judge(struct braid_secret secret,
				const struct braid_bootstrap_packet *packet, size_t size)
{
	if (size < HEAD_SIZE ||
	    (question_size(packet->kind) && size != question_size(packet->kind)))
		return BRAID_MALFORMED;
	if (packet->version != BRAID_WIRE_VERSION)
		return BRAID_OTHER_VERSION;
	if (size < HEAD_SIZE + BRAID_SIGNATURE_SIZE)
		return BRAID_MALFORMED;
	if (packet->kind == BRAID_BOOTSTRAP_MISMATCH ||
	    !braid_secret_verify_packet(secret, packet, size - BRAID_SIGNATURE_SIZE))
		return BRAID_OTHER_KEY;
	return packet->data_size <=
			       braid_min(BRAID_CM_DATA_MAX, size - HEAD_SIZE - BRAID_SIGNATURE_SIZE)
		       ? BRAID_GENUINE
		       : BRAID_MALFORMED;
}

bool braid_bootstrap_receive(int socket, struct braid_secret secret,
			     struct braid_bootstrap_arrival *arrival)
{
	struct braid_bootstrap_packet *packet = &arrival->packet;

	memset(packet, 0, HEAD_SIZE + BRAID_ECHOED_SIZE);

	ssize_t size = braid_socket_receive(socket, packet, sizeof(*packet), &arrival->from);
	if (size < 0)
		return false;
	arrival->verdict = judge(secret, packet, size);
	arrival->version = packet->version;
	arrival->message = (struct braid_bootstrap_message){
		packet->kind, packet->nonce, {packet->body, BRAID_ECHOED_SIZE}, {0}};
	if (arrival->verdict == BRAID_GENUINE) {
		arrival->message.data.iov_len = packet->data_size;
		arrival->message.record =
			(struct iovec){packet->body + packet->data_size,
				       size - HEAD_SIZE - packet->data_size - BRAID_SIGNATURE_SIZE};
	}
	return true;
}

void braid_bootstrap_explain(const struct braid_bootstrap_arrival *arrival, char *text,
			     size_t capacity)
{
	if (arrival->verdict == BRAID_OTHER_VERSION)
		braid_append(text, capacity, BRAID_OTHER_VERSION_TEXT, arrival->version,
			     BRAID_WIRE_VERSION);
	else
		braid_append(text, capacity, "has another auth_key than this endpoint");
}

/*
 * A mismatch is not signed, since a signature would let the asker test guesses at the key offline.
 */
bool braid_bootstrap_admit(int socket, const struct braid_bootstrap_arrival *arrival,
			   enum braid_bootstrap_kind kind)
{
	uint8_t version = BRAID_WIRE_VERSION;
	struct braid_bootstrap_message mismatch = arrival->message;

	if (arrival->verdict == BRAID_MALFORMED || arrival->message.kind != kind)
		return false;
	if (arrival->verdict == BRAID_GENUINE)
		return true;
	mismatch.kind = BRAID_BOOTSTRAP_MISMATCH;
	/* Every version can read this much of a record. */
	mismatch.record = (struct iovec){&version, sizeof(version)};
	braid_bootstrap_send(socket, (struct braid_secret){0}, &mismatch, &arrival->from);
	return false;
}
