/* What a link has carried. fi_braid(7) describes the counters, under FI_BRAID_STATS. */
#ifndef BRAID_BASE_STATS_H
#define BRAID_BASE_STATS_H

#include <stdint.h>

struct braid_link_stats {
	uint64_t messages, bytes, resends, read_bytes, written_bytes, dropped;
};

static inline void braid_link_stats_add(struct braid_link_stats *sum, struct braid_link_stats more)
{
	sum->messages += more.messages;
	sum->bytes += more.bytes;
	sum->resends += more.resends;
	sum->read_bytes += more.read_bytes;
	sum->written_bytes += more.written_bytes;
	sum->dropped += more.dropped;
}

#endif
