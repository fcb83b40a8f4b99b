/* What a link has carried. fi_braid(7) describes the counters, under FI_BRAID_STATS. */
#ifndef BRAID_BASE_STATS_H
#define BRAID_BASE_STATS_H

#include <stdint.h>

struct braid_link_stats {
	uint64_t messages, bytes, resends, read_bytes, written_bytes, dropped;
};

#endif
