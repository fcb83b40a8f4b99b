/* Where an fi_getinfo answer's endpoint listens, and whom it is to reach. */
#ifndef BRAID_FABRIC_PLACES_H
#define BRAID_FABRIC_PLACES_H

#include "fabric/compat.h"

/* Sets the address format and both addresses. -FI_ENODATA if braid cannot use those given. */
int braid_fill_places(struct fi_info *answer, const char *node, const char *service, uint64_t flags,
		      const struct fi_info *hints);

#endif
