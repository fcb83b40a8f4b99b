/* What fi_getinfo says of this host's hardware, and the domain names that choose a device. */
#ifndef BRAID_FABRIC_NIC_H
#define BRAID_FABRIC_NIC_H

#include "base/settings.h"
#include "fabric/compat.h"

/*
 * False if the domain spans all rails. Otherwise gives its device, and for DEVICE-dgram narrows the
 * settings to UD.
 */
bool braid_read_domain_name(const struct fi_info *info, struct braid_settings *settings,
			    char device[BRAID_NAME_SIZE]);
bool braid_domain_is_for_datagrams(const struct fi_info *info);
/*
 * Describes the best NIC of the answer's domain, and gives the longest datagram there.
 * -FI_ENODATA if it names one that is not usable.
 */
int braid_fill_nic(struct fi_info *answer, struct braid_settings settings,
		   size_t *datagram_size_max);

#endif
