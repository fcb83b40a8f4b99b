/* Ordinary clusters and pieces of traffic that scenarios share. */
#ifndef BRAID_SIM_STAGE_H
#define BRAID_SIM_STAGE_H

#include "tests/sim/core/runner.h"
#include "tests/sim/driver/operation.h"
#include "tests/sim/model/launcher.h"
#include "tests/sim/model/notices.h"
#include "tests/sim/verbs/control.h"
#include "tests/support/tap.h"

enum stage_link {
	STAGE_UDP,
	STAGE_UD,
	STAGE_RC,
	STAGE_SHM
};

/* Ranks that can use no faster link than this; except for shm, each on a host of its own. */
void stage_ranks(enum stage_link link, int count);
/* A link that can lose packets, or any link, as the seed has it. */
enum stage_link stage_network_link(void);
enum stage_link stage_any_link(void);
void stage_set_timeout(const char *timeout);

struct sim_host *stage_host(int rank);
struct sim_device *stage_device(int rank, int index);

/* Between ranks 0 and 1, which both call it. */
void stage_ping_pong(int count, size_t size);
/* Plays ping-pong for long enough that RC, where allowed, is in use. */
void stage_warm_up(void);

#endif
