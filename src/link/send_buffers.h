/*
 * The registered buffers from which a verbs carrier sends. Its owner may borrow one and build a
 * packet in it, which is then posted where it lies. Any other packet is copied into one. A buffer
 * is spare again once its borrower and the NIC have both done with it.
 */
#ifndef BRAID_LINK_SEND_BUFFERS_H
#define BRAID_LINK_SEND_BUFFERS_H

#include "link/queues.h"
#include "memory/stock.h"

/* A borrower may keep so much of its own in front of the packet. */
#define BRAID_HEADROOM 48

struct braid_send_buffers {
	struct braid_stock stock;
	uint32_t packet_max;
	uint32_t lent_count; /* at most half, since a borrower may keep one for long */
	bool was_short;	     /* and so it grows */
};

struct braid_send_buffer {
	struct braid_send_buffers *pool;
	uint32_t index;
	uint16_t users;
	bool is_lent;
	_Alignas(8) char headroom[BRAID_HEADROOM];
	char packet[];
};

_Static_assert(sizeof(struct braid_send_buffer) == BRAID_CACHE_LINE, "packets start a line");

static inline int braid_send_buffers_open(struct braid_send_buffers *pool,
					  const struct braid_nic *nic, uint32_t packet_max,
					  uint32_t count, uint32_t limit)
{
	*pool = (struct braid_send_buffers){.packet_max = packet_max};
	return braid_stock_open(&pool->stock, nic, sizeof(struct braid_send_buffer) + packet_max,
				count, limit);
}

static inline struct braid_send_buffer *braid_send_buffer_of(void *packet)
{
	return container_of(packet, struct braid_send_buffer, packet);
}

/* NULL if none is spare. */
static inline struct braid_send_buffer *braid_send_buffers_take(struct braid_send_buffers *pool)
{
	if (!pool->stock.spare_count) {
		pool->was_short = true;
		return NULL;
	}

	uint32_t index = pool->stock.spare[--pool->stock.spare_count];
	struct braid_send_buffer *buffer = (void *)braid_stock_buffer(&pool->stock, index);
	buffer->pool = pool;
	buffer->index = index;
	buffer->users = 1;
	buffer->is_lent = false;
	return buffer;
}

/* For a packet of this size, which may change until it is first sent. NULL if none can be spared.
 */
static inline struct braid_send_buffer *braid_send_buffers_lend(struct braid_send_buffers *pool,
								size_t size)
{
	struct braid_send_buffer *buffer = NULL;

	if (pool->lent_count >= pool->stock.count / 2) {
		pool->was_short = true;
	} else if (size <= pool->packet_max && (buffer = braid_send_buffers_take(pool))) {
		buffer->is_lent = true;
		pool->lent_count++;
	}
	return buffer;
}

static inline void braid_send_buffer_release(struct braid_send_buffer *buffer)
{
	struct braid_send_buffers *pool = buffer->pool;

	BRAID_ASSERT(buffer->users);
	if (--buffer->users)
		return;
	pool->lent_count -= buffer->is_lent;
	pool->stock.spare[pool->stock.spare_count++] = buffer->index;
}

/* The buffer that a packet was built in, with one more user. NULL if it lies elsewhere. */
static inline struct braid_send_buffer *braid_send_buffers_share(struct braid_send_buffers *pool,
								 const struct braid_packet *packet)
{
	struct braid_send_buffer *buffer =
		(void *)braid_stock_find(&pool->stock, packet->head.iov_base);

	if (!buffer)
		return NULL;
	BRAID_ASSERT(buffer->is_lent && !packet->tail.iov_len);
	buffer->users++;
	return buffer;
}

/* A buffer with a copy of the packet. NULL if none is spare. */
static inline struct braid_send_buffer *braid_send_buffers_copy(struct braid_send_buffers *pool,
								const struct braid_packet *packet)
{
	struct braid_send_buffer *buffer = braid_send_buffers_take(pool);

	if (buffer) {
		memcpy(buffer->packet, packet->head.iov_base, packet->head.iov_len);
		braid_copy(buffer->packet + packet->head.iov_len, packet->tail.iov_base,
			   packet->tail.iov_len);
	}
	return buffer;
}

static inline uint32_t braid_send_buffer_key(const struct braid_send_buffer *buffer)
{
	return buffer->pool->stock.buffers[buffer->index].lkey;
}

/* A send of the packet from the buffer that holds it or its copy, or inline if that is NULL. */
static inline struct braid_work braid_send_work(const struct braid_packet *packet,
						const struct braid_send_buffer *buffer)
{
	const void *start = buffer && !buffer->is_lent ? buffer->packet : packet->head.iov_base;

	return (struct braid_work){.data = {(uintptr_t)start,
					    packet->head.iov_len + packet->tail.iov_len,
					    buffer ? braid_send_buffer_key(buffer) : 0},
				   .opcode = IBV_WR_SEND,
				   .flags = buffer ? 0 : IBV_SEND_INLINE};
}

#endif
