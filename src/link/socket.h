/* The little that all of braid's UDP sockets share. */
#ifndef BRAID_LINK_SOCKET_H
#define BRAID_LINK_SOCKET_H

#include "base/ip.h"

/* Returns a non-blocking socket or an error. A port of 0 is replaced by the kernel's choice. */
int braid_socket_open(const struct braid_ip *ip, uint16_t *port, uint8_t traffic_class);
/* The address from which this host would send to `ip`. Sends nothing. */
bool braid_socket_find_source(const struct braid_ip *ip, struct braid_ip *source);

#endif
