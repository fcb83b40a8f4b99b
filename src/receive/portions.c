/*
 * Reads by RDMA in *portions*: what a sender exposes bit by bit, and whatever is bound for a GPU
 * that no NIC reaches. That lands in one bounce buffer while the GPU empties another.
 */
#include "receive/internal.h"

static struct braid_inbox *source_of(const struct braid_pull *pull)
{
	return braid_inbox_at(pull->receive->info.source);
}

static bool is_staged(const struct braid_pull *pull)
{
	return braid_receive_buffer(pull->receive)->memory == BRAID_STAGED_MEMORY;
}

/* The sender streams from where it has stopped, which is before all that this pull has read. */
static void fail(struct braid_pull *pull)
{
	pull->receive->offset = pull->portions.start;
	braid_pull_end(pull, false);
}

static void ask_for_next(struct braid_pull *pull)
{
	struct braid_receive *receive = pull->receive;
	struct braid_inbox *inbox = source_of(pull);

	braid_pool_put(&braid_inbox_receiver(inbox)->pull_pool, pull);
	braid_receive_enter(inbox->matcher, receive, BRAID_RECEIVE_MATCHED);
	braid_receive_enter(inbox->matcher, receive, BRAID_RECEIVE_STREAMING);
	braid_outbox_answer(&inbox->outbox, (struct braid_reply){.kind = BRAID_NEXT,
								 .ticket = receive->info.ticket});
}

static void read_on(struct braid_pull *pull)
{
	struct braid_portions *portions = &pull->portions;
	const struct braid_buffer *buffer = braid_receive_buffer(pull->receive);
	struct braid_transfer *transfer = &pull->transfer;
	size_t offset = pull->receive->offset;
	struct iovec runs[BRAID_IOV_LIMIT];
	unsigned count = 1;

	if (is_staged(pull))
		runs[0] = braid_stage_borrow(buffer, offset, portions->end);
	else
		count = braid_buffer_runs(buffer, offset, portions->end - offset, runs);
	braid_buffer_init(&portions->landing, runs, count);
	if (!portions->landing.length) {
		fail(pull);
		return;
	}
	transfer->local = &portions->landing;
	transfer->start = 0;
	transfer->length = portions->landing.length;
	transfer->exposure.spans[0] =
		(struct braid_span){portions->origin + offset, transfer->length};
	braid_channel_transfer(braid_inbox_channel(source_of(pull)), transfer);
}

static void finish_read(struct braid_transfer *transfer, bool has_succeeded)
{
	struct braid_pull *pull = container_of(transfer, struct braid_pull, transfer);
	struct braid_receive *receive = pull->receive;

	if (!has_succeeded) {
		fail(pull);
		return;
	}
	if (is_staged(pull))
		braid_stage_give_back(braid_receive_buffer(receive), transfer->length);
	receive->offset += transfer->length;
	if (receive->offset == braid_receive_length(receive))
		braid_pull_end(pull, true);
	else if (braid_channel_has_ended(braid_inbox_channel(source_of(pull))))
		fail(pull);
	else if (receive->offset < pull->portions.end)
		read_on(pull);
	else
		ask_for_next(pull);
}

void braid_portions_read(struct braid_pull *pull, size_t exposed_from)
{
	const struct braid_exposure *exposure = &pull->transfer.exposure;
	struct braid_receive *receive = pull->receive;

	pull->portions.start = receive->offset;
	pull->portions.end =
		braid_min(exposed_from + exposure->spans[0].length, braid_receive_length(receive));
	pull->portions.origin = exposure->spans[0].address - exposed_from;
	pull->transfer.finish = finish_read;
	if (exposure->span_count == 1 && exposure->rail_count &&
	    !braid_channel_has_ended(braid_inbox_channel(source_of(pull))))
		read_on(pull);
	else
		fail(pull);
}
