/* The initiator's side: starts accesses, takes their responses, and flushes. */
#include "access/internal.h"

struct started {
	struct braid_request send;
	struct braid_request *request; /* the caller's, or NULL */
	uint64_t number;
	struct braid_access_head head;
	bool has_tried_rdma;
	struct braid_request response; /* its buffer is the result's from the start */
	struct braid_transfer transfer;
};

/* It lies in its request. */
struct flush {
	struct braid_list link;
	struct braid_partner *partner; /* NULL for all */
	uint64_t before;	       /* the number of the first access that it does not await */
	size_t left;
	int error;
} __attribute__((may_alias));

void braid_accessor_init(struct braid_accessor *accessor, struct braid_mr_table *mrs)
{
	accessor->mrs = mrs;
	braid_list_init(&accessor->flushes);
	braid_pool_init(&accessor->access_pool, sizeof(struct started), 2 * BRAID_POOL_KEEP_BYTES);
	braid_service_init_pool(&accessor->service_pool);
}

void braid_accessor_destroy(struct braid_accessor *accessor)
{
	BRAID_ASSERT(!accessor->access_count && braid_list_is_empty(&accessor->flushes));
	braid_holds_destroy(accessor);
	braid_pool_destroy(&accessor->access_pool);
	braid_pool_destroy(&accessor->service_pool);
}

static struct braid_partner *target_of(const struct started *started)
{
	return braid_partner_of(braid_outbox_channel(braid_send_outbox(&started->send)));
}

static void finish_flush(struct flush *flush)
{
	braid_list_remove(&flush->link);
	braid_report_sent(container_of(flush, struct braid_request, reserved), flush->error, NULL);
}

void braid_accessor_flush(struct braid_accessor *accessor, struct braid_partner *partner,
			  struct braid_request *request)
{
	struct flush *flush = (struct flush *)request->reserved;
	int *error = partner ? &partner->error : &accessor->error;

	*flush = (struct flush){.partner = partner,
				.before = accessor->started_count,
				.left = partner ? partner->access_count : accessor->access_count,
				.error = *error};
	*error = 0;
	braid_list_append(&accessor->flushes, &flush->link);
	if (!flush->left)
		finish_flush(flush);
}

/* An error that no request and no flush takes is kept for the next flush. */
static __attribute__((noinline)) void tell_flushes(const struct started *started, int error)
{
	struct braid_partner *partner = target_of(started);
	struct braid_accessor *accessor = braid_partner_accessor(partner);
	bool is_told = started->request;

	braid_list_each_safe (struct flush, flush, &accessor->flushes, link) {
		if (started->number >= flush->before ||
		    (flush->partner && flush->partner != partner))
			continue;
		is_told = true;
		flush->error = flush->error ? flush->error : error;
		if (!--flush->left)
			finish_flush(flush);
	}
	if (!is_told && !partner->error)
		partner->error = error;
	if (!is_told && !accessor->error)
		accessor->error = error;
}

void braid_partner_hand_over(struct braid_partner *partner, struct braid_partner *survivor)
{
	struct braid_accessor *accessor = braid_partner_accessor(partner);

	/*
	 * Such a flush no longer knows which accesses are its own, and awaits all that there are.
	 */
	survivor->access_count += partner->access_count;
	partner->access_count = 0;
	braid_list_each (struct flush, flush, &accessor->flushes, link) {
		if (flush->partner != partner && flush->partner != survivor)
			continue;
		flush->partner = survivor;
		flush->before = accessor->started_count;
		flush->left = survivor->access_count;
	}
}

static void release(struct started *started)
{
	struct braid_partner *partner = target_of(started);
	struct braid_accessor *accessor = braid_partner_accessor(partner);

	braid_unstage(&started->response);
	partner->access_count--;
	accessor->access_count--;
	braid_pool_put(&accessor->access_pool, started);
}

static void finish(struct braid_request *send)
{
	struct started *started = container_of(send, struct started, send);
	int error = send->status.error;

	if (started->request)
		braid_report_sent(started->request, error, send->status.text);
	if (unlikely(error ||
		     !braid_list_is_empty(&braid_partner_accessor(target_of(started))->flushes)))
		tell_flushes(started, error);
	release(started);
}

static void finish_response(struct braid_request *response)
{
	const struct braid_status *status = &response->status;

	braid_send_finish(&container_of(response, struct started, response)->send, status->error,
			  status->error ? status->text : NULL);
}

/* False if the ranges hold less. */
static bool cut_ranges(struct braid_access_head *head, size_t length)
{
	for (unsigned i = 0; i < head->range_count; i++) {
		head->ranges[i].length = braid_min(head->ranges[i].length, length);
		length -= head->ranges[i].length;
	}
	return !length;
}

static int check(struct braid_access *access)
{
	const struct braid_buffer *local =
		braid_has_result(access->head.opcode) ? &access->result : &access->payload;

	if (local->length > BRAID_LENGTH_MAX)
		return -EMSGSIZE;
	if (access->head.range_count > BRAID_IOV_LIMIT || !cut_ranges(&access->head, local->length))
		return -EINVAL;
	return access->flags & BRAID_INJECT && access->payload.length > BRAID_INJECT_MAX ? -EMSGSIZE
											 : 0;
}

static bool is_full(const struct braid_partner *partner)
{
	return partner->access_count >= BRAID_BACKLOG_MAX;
}

int braid_partner_access(struct braid_partner *partner, struct braid_access *access,
			 struct braid_request *request)
{
	struct braid_outbox *outbox = braid_partner_outbox(partner);
	struct braid_accessor *accessor = braid_partner_accessor(partner);
	unsigned flags = access->flags | (request ? 0 : BRAID_UNAWAITED);
	int error = check(access);

	if (error || (error = braid_outbox_find_room(&outbox, 0, flags, is_full(partner))))
		return error == -EHOSTUNREACH ? braid_outbox_refuse(outbox, flags, request) : error;
	partner = braid_partner_of(braid_outbox_channel(outbox));
	if (flags & BRAID_MAY_REFUSE && is_full(partner))
		return -EAGAIN;

	struct started *started = braid_pool_get(&accessor->access_pool);
	if (!started)
		return -ENOMEM;
	started->send.hook = finish;
	started->send.status.context = NULL;
	started->send.flags = flags;
	started->send.buffer = access->payload;
	started->request = request;
	started->number = accessor->started_count++;
	started->head = access->head;
	started->has_tried_rdma = false;
	started->response.hook = finish_response;
	started->response.buffer = access->result;
	partner->access_count++;
	accessor->access_count++;
	braid_send_prepare(
		&started->send, outbox,
		(struct braid_envelope){.flags = BRAID_IS_ACCESS | (flags & BRAID_WITH_DATA),
					.data = flags & BRAID_WITH_DATA ? access->data : 0},
		&started->head);
	if ((error = braid_stage_if_needed(&started->response)) ||
	    (error = braid_send_start(&started->send, &access->compared)))
		release(started);
	return error;
}

/* Only the target can say why an access is not allowed, and frames survive a broken connection. */
static void finish_rdma(struct braid_transfer *transfer, bool has_succeeded)
{
	struct started *started = container_of(transfer, struct started, transfer);
	const struct braid_channel *channel = braid_partner_channel(target_of(started));

	if (has_succeeded)
		braid_send_finish(&started->send, 0, NULL);
	else if (braid_channel_has_ended(channel))
		braid_send_finish(&started->send, EHOSTUNREACH,
				  braid_channel_close_reason(channel));
	else
		braid_send_put_back(&started->send);
}

bool braid_access_try_rdma(struct braid_request *send)
{
	struct started *started = container_of(send, struct started, send);
	struct braid_partner *partner = target_of(started);
	struct braid_transfer *transfer = &started->transfer;
	const struct braid_range *range = started->head.ranges;
	bool is_write = started->head.opcode == BRAID_WRITE;

	transfer->local = braid_buffer_direct(is_write ? &send->buffer : &started->response.buffer);
	/* Frames carry data, and keep a fenced access behind messages that needed no state. */
	if (!partner->keys || started->has_tried_rdma || started->head.opcode >= BRAID_ATOMIC ||
	    send->flags & (BRAID_WITH_DATA | BRAID_FENCE) || started->head.range_count != 1 ||
	    !range->length || !transfer->local)
		return false;
	/*
	 * One that is refused a key is to fetch it, so it must go by frames however long it waits.
	 */
	started->has_tried_rdma = true;
	if (!braid_keys_find(partner, range, is_write, &transfer->exposure))
		return false;
	transfer->start = 0;
	transfer->length = range->length;
	transfer->is_write = is_write;
	transfer->finish = finish_rdma;
	braid_send_take_away(send);
	braid_channel_transfer(braid_partner_channel(partner), transfer);
	return true;
}

void braid_access_take_response(const struct braid_message_info *info, const char *bytes)
{
	struct braid_partner *partner = braid_partner_at(info);
	struct braid_request *send =
		braid_outbox_find_access(braid_partner_outbox(partner), info->tag);
	struct braid_request *response =
		send ? &container_of(send, struct started, send)->response : NULL;

	if (!response || info->length != response->buffer.length) {
		braid_channel_reject_frame(braid_partner_channel(partner));
		return;
	}
	response->flags = 0;
	braid_send_take_away(send);
	braid_inbox_deliver(response, info, bytes);
}
