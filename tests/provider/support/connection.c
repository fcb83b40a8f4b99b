#include "tests/provider/support/connection.h"

#include <string.h>

struct fid_pep *listener;
struct name listener_name;

void listen_at(const char *host)
{
	size_t size = sizeof(listener_name);

	node_options.type = FI_EP_MSG;
	node_options.host = host;
	node_options.port = "0";
	node_options.lookup_flags = FI_SOURCE;
	node_prepare();
	CHECK_EQ(fi_passive_ep(receiver->fabric, receiver->info, &listener, NULL), 0);
	CHECK_EQ(fi_pep_bind(listener, &receiver->eq->fid, 0), 0);
	CHECK_EQ(fi_listen(listener), 0);
	CHECK_EQ(fi_getname(&listener->fid, &listener_name, &size), 0);
}

void bind_connected(struct node *node, struct fid_ep *ep, struct fid_ep *shared)
{
	CHECK_EQ(fi_ep_bind(ep, &node->eq->fid, 0), 0);
	CHECK_EQ(fi_ep_bind(ep, &node->cq->fid, FI_TRANSMIT | FI_RECV), 0);
	if (shared)
		CHECK_EQ(fi_ep_bind(ep, &shared->fid, 0), 0);
	CHECK_EQ(fi_enable(ep), 0);
}

struct node *client_start(const void *data, size_t size)
{
	struct node *client = node_create();

	bind_connected(client, client->ep, NULL);
	CHECK_EQ(fi_connect(client->ep, &listener_name, data, size), 0);
	return client;
}

struct fid_ep *endpoint_for(struct cm_event request, struct fid_ep *shared)
{
	struct fid_ep *ep;

	CHECK(request.object == &listener->fid);
	CHECK_EQ(fi_endpoint(receiver->domain, request.info, &ep, NULL), 0);
	fi_freeinfo(request.info);
	bind_connected(receiver, ep, shared);
	return ep;
}

struct fid_ep *connect_client(struct fid_ep *shared)
{
	struct node *client = client_start(NULL, 0);
	struct fid_ep *ep = endpoint_for(await_event(receiver, FI_CONNREQ), shared);

	CHECK_EQ(fi_accept(ep, NULL, 0), 0);
	/* Or else the client's next request could overtake it. */
	CHECK(fi_eq_read(receiver->eq, &(uint32_t){0}, &(struct fi_eq_cm_entry){0},
			 sizeof(struct fi_eq_cm_entry), FI_PEEK) > 0);
	CHECK(await_event(receiver, FI_CONNECTED).object == &ep->fid);
	CHECK(await_event(client, FI_CONNECTED).object == &client->ep->fid);
	return ep;
}

void open_connected_pair(void)
{
	listen_at("127.0.0.1");
	receiver->ep = connect_client(NULL);
	CHECK_EQ(fi_close(&listener->fid), 0);
	warm_up(sender, receiver);
}

struct cm_event await_event(struct node *node, uint32_t type)
{
	_Alignas(struct fi_eq_cm_entry) char bytes[sizeof(struct fi_eq_cm_entry) + CM_DATA_MAX];
	const struct fi_eq_cm_entry *entry = (void *)bytes;
	uint32_t found;
	ssize_t size = fi_eq_sread(node->eq, &found, bytes, sizeof(bytes), HANG_LIMIT_S * 1000, 0);

	CHECK(size >= (ssize_t)sizeof(*entry));
	CHECK_EQ(found, type);

	struct cm_event event = {entry->fid, entry->info, size - sizeof(*entry), {0}};
	memcpy(event.data, entry->data, event.size);
	return event;
}

struct cm_event await_error(struct node *node, int error)
{
	struct cm_event event = {0};
	struct fi_eq_err_entry entry = {.err_data = event.data, .err_data_size = CM_DATA_MAX};
	struct fi_eq_cm_entry unused;
	uint32_t type;

	CHECK_EQ(fi_eq_sread(node->eq, &type, &unused, sizeof(unused), HANG_LIMIT_S * 1000, 0),
		 -FI_EAVAIL);
	CHECK_EQ(fi_eq_readerr(node->eq, &entry, 0), sizeof(entry));
	CHECK_EQ(entry.err, error);
	event.object = entry.fid;
	event.size = entry.err_data_size;
	return event;
}
