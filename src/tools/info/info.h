/* Between the files of braid-info. Each part prints itself, as text or as members of JSON. */
#ifndef BRAID_TOOLS_INFO_H
#define BRAID_TOOLS_INFO_H

#include "base/log.h"
#include "fabric/abi.h"
#include "rail/rail.h"
#include "tools/command.h"
#include "tools/json.h"

extern bool prints_json;

/* rails.c */
const struct braid_rails *survey_rails(const struct braid_settings *settings);
void print_rails(void);
/* What will be on the wire. */
void print_wire(const struct braid_settings *settings);

/* host.c */
void print_host_features(const struct braid_settings *settings, const struct braid_rails *rails);

/* waits.c: `process` is 0 for all. Returns the exit status. */
int print_waits(pid_t process);

#endif
