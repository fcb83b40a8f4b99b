/*
 * A child of fork shares its parent's rings, sockets and queue pairs, and must touch none of them.
 * Its copies of the objects refuse all work, and closing them only returns.
 */
#ifndef BRAID_FABRIC_FORK_H
#define BRAID_FABRIC_FORK_H

#include "fabric/objects.h"

/* The lists that a child walks change only through these, so that a fork finds them whole. */
/*
 * Zeroed memory, for free(), that the child is sure to have. Under ibv_fork_init's protection it
 * lacks each page that holds part of a registered buffer.
 */
void *braid_fork_allocate(size_t size);
int braid_fork_list_domain(struct braid_domain *domain);
void braid_fork_list(struct braid_list *list, struct braid_list *link);
void braid_fork_unlist(struct braid_list *link);
/* Whether an open endpoint of this process has this id. */
bool braid_fork_has_endpoint(uint64_t id);

#endif
