/* A close: start it, poll and review while there is work, let the hub leave, close the engine. */
#ifndef BRAID_ENGINE_CLOSING_H
#define BRAID_ENGINE_CLOSING_H

#include "engine/engine.h"

struct braid_closing {
	struct braid_engine *engine;
	struct braid_peer *only_peer; /* if one connection is closing */
	/* An endpoint in this process may never receive, since its application is busy closing. */
	bool (*is_in_this_process)(uint64_t id);
	uint64_t started_at_ns, probed_at_ns;
	bool has_explained;
};

void braid_engine_start_closing(struct braid_engine *engine);
bool braid_closing_has_work(const struct braid_closing *closing);
/* Notes which peers have taken nothing of late. Their silence counts in later closes too. */
void braid_engine_watch_peers(struct braid_engine *engine);
/* Gives up on peers that have been silent for too long, and asks the others for a sign of life. */
void braid_closing_review(struct braid_closing *closing);

/* Discards the posted receives, and refuses what awaits a match until it starts again. */
void braid_engine_stop_receiving(struct braid_engine *engine);
void braid_engine_start_receiving(struct braid_engine *engine);
/* Whether a receive that has matched is unfinished. */
bool braid_engine_is_receiving(struct braid_engine *engine);

#endif
