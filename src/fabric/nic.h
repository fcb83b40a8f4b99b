/* NICs as fi_getinfo shows them: domains that are named after one, and `fi_info.nic`. */
#ifndef BRAID_FABRIC_NIC_H
#define BRAID_FABRIC_NIC_H

#include "base/settings.h"

/* The NIC that the domain's name selects, or NULL for the default domain. */
const char *braid_device_of(const struct fi_info *info);
/* Describes the answer's nearest NIC, if it has any. -FI_ENODATA if it names one that is unusable.
 */
int braid_fill_nic(struct fi_info *answer, const struct braid_settings *settings);

#endif
