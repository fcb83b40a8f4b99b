/* The little that all of braid's UDP sockets share. */
#ifndef BRAID_LINK_SOCKET_H
#define BRAID_LINK_SOCKET_H

#include "base/ip.h"

/* Returns a non-blocking socket or an error. A port of 0 is replaced by the kernel's choice. */
int braid_socket_open(const struct braid_ip *ip, uint16_t *port, uint8_t traffic_class);
/* The address from which this host would send to `ip`. Sends nothing. */
bool braid_socket_find_source(const struct braid_ip *ip, struct braid_ip *source);
/* Prints the reason if it fails. A wildcard address is replaced by one that others can use. */
int braid_socket_listen(struct braid_ip_port *ip_port, uint8_t traffic_class);
/*
 * Opens a connected socket, which gets an error if the port is closed. Fills in whatever `from`
 * leaves open.
 */
int braid_socket_open_to(struct braid_ip_port *from, const struct braid_ip_port *to,
			 uint8_t traffic_class);

/* -1 if there is no datagram; one that is too long has size 0. `from` may be NULL. */
ssize_t braid_socket_receive(int file, void *bytes, size_t capacity, struct braid_ip_port *from);
bool braid_socket_send(int file, const void *bytes, size_t size, const struct braid_ip_port *to);

#endif
