/* Address handles. All carriers of a NIC share one for each remote port, as do all processes there.
 */
#ifndef BRAID_LINK_HANDLES_H
#define BRAID_LINK_HANDLES_H

#include "rail/rail.h"

struct braid_handle;

/* Any thread may call these. NULL, with errno, if none can be made. */
struct braid_handle *braid_handle_hold(const struct braid_rail *rail,
				       const struct braid_locator *remote);
/* Accepts NULL. */
void braid_handle_release(struct braid_handle *handle);
struct ibv_ah *braid_handle_ah(const struct braid_handle *handle);

#endif
