/* Cuts transfers into chunks of RDMA, and gives them to a peer's connection as it has room. */
#include "channel/remote.h"

#define CHUNK_SIZE_MAX BRAID_MIB
#define BYTES_UNDER_WAY_MAX (4 * BRAID_MIB)

struct chunk {
	struct braid_rdma rdma;
	struct braid_transfer *transfer;
};

void braid_stripe_open_pool(struct braid_hub *hub)
{
	braid_pool_init(&hub->chunk_pool, sizeof(struct chunk), 64 * BRAID_KIB);
}

/* A transfer is on its remote's list until all of it has started, or it has failed. */
static void finish_if_settled(struct braid_transfer *transfer)
{
	if (transfer->chunk_count || braid_list_is_linked(&transfer->link))
		return;
	braid_unpin(transfer->pinning);
	transfer->finish(transfer, !transfer->has_failed);
}

static void fail(struct braid_transfer *transfer)
{
	transfer->has_failed = true;
	braid_list_remove(&transfer->link);
}

static void finish_chunk(struct braid_rdma *rdma, bool has_succeeded)
{
	struct braid_transfer *transfer = container_of(rdma, struct chunk, rdma)->transfer;
	struct braid_remote *remote = transfer->owner;

	braid_pool_put(&remote->hub->chunk_pool, rdma);
	transfer->chunk_count--;
	if (!has_succeeded)
		fail(transfer);
	finish_if_settled(transfer);
	if (!braid_list_is_empty(&remote->transfers))
		braid_remote_make_ready(remote);
}

/* Describes the next bytes that are contiguous on both sides. False if they cannot be reached. */
static bool cut(const struct braid_transfer *transfer, const struct braid_promotion *rc,
		struct braid_rdma *rdma)
{
	const uint32_t *keys = braid_source_keys(&transfer->remote, rc->peer_rail);
	const struct braid_span *span = transfer->remote.spans;
	const struct braid_rail *rail = rc->connection->rail;
	size_t in_span = transfer->started;

	if (!keys)
		return false;
	for (; in_span >= span->length; span++, keys++)
		in_span -= span->length;

	size_t limit =
		braid_min(braid_min(span->length - in_span, transfer->length - transfer->started),
			  braid_min(CHUNK_SIZE_MAX, rail->transfer_max));
	*rdma = (struct braid_rdma){
		.local = braid_buffer_run(transfer->local, transfer->started, limit),
		.address = span->address + in_span,
		.key = *keys,
		.is_write = transfer->is_write,
		.finish = finish_chunk};
	if (!transfer->pinning)
		return !braid_rc_is_starved(rc->connection);
	rdma->registration = braid_pinning_on(transfer->pinning, transfer->started, rail->nic);
	return rdma->registration;
}

/* False if the transfer must wait for room. */
static bool start_chunk(struct braid_remote *remote, struct braid_transfer *transfer)
{
	struct braid_promotion *rc = &remote->rc;

	if (rc->is_open && rc->connection->rdma_bytes >= BYTES_UNDER_WAY_MAX)
		return false;

	struct chunk *chunk = braid_pool_get(&remote->hub->chunk_pool);
	if (!chunk || !rc->is_open || !cut(transfer, rc, &chunk->rdma)) {
		free(chunk);
		fail(transfer);
		finish_if_settled(transfer);
		return true;
	}
	if (!braid_rc_start(rc->connection, &chunk->rdma)) {
		braid_pool_put(&remote->hub->chunk_pool, chunk);
		braid_remote_make_ready(remote);
		return false;
	}
	braid_hub_use(remote->hub, rc->connection->route.carrier);
	chunk->transfer = transfer;
	transfer->chunk_count++;
	transfer->started += chunk->rdma.local.iov_len;
	if (transfer->started == transfer->length)
		braid_list_remove(&transfer->link);
	return true;
}

void braid_stripe_advance(struct braid_remote *remote)
{
	struct braid_transfer *transfer;

	while ((transfer = braid_list_first(&remote->transfers, struct braid_transfer, link)) &&
	       start_chunk(remote, transfer))
		;
}

void braid_stripe_abandon(struct braid_remote *remote)
{
	struct braid_transfer *transfer;

	while ((transfer = braid_list_pop(&remote->transfers, struct braid_transfer, link))) {
		fail(transfer);
		finish_if_settled(transfer);
	}
}

void braid_stripe_start(struct braid_remote *remote, struct braid_transfer *transfer)
{
	transfer->owner = remote;
	transfer->started = transfer->chunk_count = 0;
	transfer->has_failed = false;
	transfer->pinning = NULL;
	/* Copying a short one costs less than registering it. */
	if (transfer->length > BRAID_PACKET_MAX &&
	    !(transfer->pinning = braid_pin(transfer->local, transfer->length,
					    transfer->is_write ? 0 : IBV_ACCESS_LOCAL_WRITE))) {
		transfer->finish(transfer, false);
		return;
	}
	braid_list_append(&remote->transfers, &transfer->link);
	braid_stripe_advance(remote);
}
