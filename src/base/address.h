/* How an endpoint is named to its peers. docs/wire.md has the format. */
#ifndef BRAID_BASE_ADDRESS_H
#define BRAID_BASE_ADDRESS_H

#include "base/ip.h"

/* The first byte of an address. Never 2 or 10, with which a socket address starts. */
#define BRAID_WIRE_VERSION 7
/* The most that NCCL's plug-in for libfabric and NIXL have room for. */
#define BRAID_ADDRESS_SIZE 56
/* The most endpoints that can share one address. */
#define BRAID_SIBLINGS_MAX 256
/* The most that an application can send with a connection request, or with its answer. */
#define BRAID_CM_DATA_MAX 256

struct braid_address {
	uint8_t bytes[BRAID_ADDRESS_SIZE];
};

/* Whom an address means. With no id, it is a rank's endpoint or else a bootstrap port. */
struct braid_contact {
	uint64_t id;
	uint32_t job; /* 0 without PMIx */
	uint32_t rank;
	uint16_t index; /* among the endpoints of its rank */
	bool has_bootstrap;
	struct braid_ip_port bootstrap;
	struct braid_address address; /* valid only with an id */
};

/*
 * The half of a node hash that an address has room for. One cluster of 10,000 hosts in a hundred
 * has two that share it, so a wrong match must cost no more than a try.
 */
static inline uint32_t braid_node_tag(uint64_t node)
{
	return node >> 32;
}

/* One number for an endpoint of a rank, within its job. */
static inline uint64_t braid_rank_key(uint32_t rank, uint16_t index)
{
	return (uint64_t)rank << 16 | index;
}

#endif
