/* An option of fi_getopt that is private to a release, by which braid-check counts resends. */
#ifndef BRAID_FABRIC_TOTALS_H
#define BRAID_FABRIC_TOTALS_H

#include "base/stats.h"
#include "fabric/compat.h"

/* At the level FI_OPT_ENDPOINT. Its value is a struct braid_link_stats. */
#define BRAID_OPT_TOTALS ((int)(FI_PROV_SPECIFIC | 0xb4a1d))

#endif
