/* Between the files of braid-info. Each part prints itself, as text or as members of JSON. */
#ifndef BRAID_TOOLS_INFO_H
#define BRAID_TOOLS_INFO_H

#include "base/log.h"
#include "fabric/abi.h"
#include "rail/rail.h"
#include "tools/command.h"
#include "tools/job/picture.h"
#include "tools/json.h"
#include "tools/text.h"

extern bool prints_json;

/* rails.c */
struct braid_rails *survey_rails(const struct braid_settings *settings);
void print_rails(void);
/* What will be on the wire. */
void print_wire(const struct braid_settings *settings);

/* gpus.c: prints nothing, as text, on a host that has none. */
void print_gpus(const struct braid_settings *settings, struct braid_rails *rails);

/* host.c */
void print_host_features(const struct braid_settings *settings, const struct braid_rails *rails);

/* asking.c */
struct jobs {
	struct picture *pictures;
	size_t count;
};

/* Those that this user may see. A `process` other than 0 narrows them to itself, or its job. */
struct jobs ask_jobs(unsigned topics, uint32_t process);
void jobs_free(struct jobs *jobs);

/* waits.c */
/* Returns whether anything was found. */
bool print_verdicts(const struct jobs *jobs);
void print_waits(const struct jobs *jobs);

/* counters.c */
/* The table has rates, if `earlier` is from so many seconds before. It may be empty. */
void print_counters(const struct jobs *jobs, const struct jobs *earlier, double seconds);
void print_for_prometheus(const struct jobs *jobs);

static inline void json_rank(const char *key, uint32_t rank)
{
	json_number(key, rank == BRAID_NO_RANK ? -1.0 : rank);
}

static inline void json_identity(const struct rank *rank)
{
	json_rank("rank", rank->self.rank);
	json_text("host", rank->self.host);
	json_number("process", rank->self.process ? rank->self.process : -1.0);
	json_text("job", rank->self.job);
	json_truth("has_answered", has_answered(rank));
}

#endif
