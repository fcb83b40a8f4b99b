/* Between the files of the endpoint: its types, and the contexts that endpoints share. */
#ifndef BRAID_FABRIC_ENDPOINT_H
#define BRAID_FABRIC_ENDPOINT_H

#include "bootstrap/listener.h"
#include "fabric/objects.h"

struct braid_shared_tx {
	struct fid_stx fid;
	struct braid_domain *domain;
	unsigned users;
};

/* endpoint.c */
int braid_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
			void *context);
/* With the calls that all kinds have in common. NULL if memory is short. */
struct braid_endpoint *braid_endpoint_create(struct braid_domain *domain, void *context);
void braid_endpoint_destroy(struct braid_endpoint *endpoint);
/* For fi_getopt. */
int braid_hand_over_size(size_t answer, void *value, size_t *size);
/* Call these two with the lock for control. */
int braid_endpoint_enable(struct braid_endpoint *endpoint);
int braid_endpoint_start_engine(struct braid_endpoint *endpoint,
				const struct braid_hub_config *config);

/* shared.c */
int braid_shared_rx_open(struct fid_domain *domain, struct fi_rx_attr *attributes,
			 struct fid_ep **opened, void *context);
int braid_shared_tx_open(struct fid_domain *domain, struct fi_tx_attr *attributes,
			 struct fid_stx **opened, void *context);
/* Call these with the lock for control. */
int braid_shared_bind(struct braid_endpoint *endpoint, struct fid *context);
void braid_shared_join(struct braid_endpoint *endpoint);
void braid_shared_leave(struct braid_endpoint *endpoint);
/* After a change of its members, or of its own queue. */
void braid_shared_choose_fallback(struct braid_endpoint *context);

/* msg_endpoint.c */
int braid_msg_endpoint_prepare(struct braid_endpoint *endpoint, const struct fi_info *info);
int braid_msg_endpoint_enable(struct braid_endpoint *endpoint);
/* Call it without the lock. */
void braid_msg_endpoint_destroy(struct braid_endpoint *endpoint);

/* passive.c */
int braid_passive_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **opened,
		       void *context);
/* Reads an fi_info's handle. Gives 1 for a request, 0 for a passive endpoint, or an error. */
int braid_passive_hand_over(struct fid *handle, struct braid_ip_port *own,
			    struct braid_client *client);

#endif
