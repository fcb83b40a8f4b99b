/* An echo server with one receive queue for all its connections, and its client. */
#include "common.h"

#define USAGE "usage: server listen PORT CLIENTS | server call HOST PORT TEXT"
#define MOST_CLIENTS 16

static struct fid_eq *eq;
static char text[256];

static struct fi_info *await_event(uint32_t wanted)
{
	struct fi_eq_cm_entry entry;
	uint32_t event;

	do
		MUST(fi_eq_sread(eq, &event, &entry, sizeof(entry), PATIENCE_MS, 0));
	while (event != wanted);
	return entry.info;
}

static struct fid_ep *open_connected_endpoint(struct fi_info *description)
{
	struct fid_ep *opened;

	MUST(fi_endpoint(domain, description, &opened, NULL));
	MUST(fi_ep_bind(opened, &eq->fid, 0));
	MUST(fi_ep_bind(opened, &cq->fid, FI_TRANSMIT | FI_RECV));
	return opened;
}

static void serve(int count)
{
	struct fid_ep *shared, *connections[MOST_CLIENTS];
	struct fid_pep *listener;
	fi_addr_t source;

	MUST(fi_srx_context(domain, NULL, &shared, NULL));
	MUST(fi_passive_ep(fabric, info, &listener, NULL));
	MUST(fi_pep_bind(listener, &eq->fid, 0));
	MUST(fi_listen(listener));
	for (int i = 0; i < count; i++) {
		struct fi_info *request = await_event(FI_CONNREQ);

		connections[i] = open_connected_endpoint(request);
		MUST(fi_ep_bind(connections[i], &shared->fid, 0));
		MUST(fi_accept(connections[i], NULL, 0));
		fi_freeinfo(request);
	}
	for (int i = 0; i < count; i++) {
		MUST(fi_recv(shared, text, sizeof(text), NULL, FI_ADDR_UNSPEC, NULL));

		/* The source of a connection's message is that connection's endpoint. */
		size_t size = await_completion(&source).len;
		MUST(fi_inject((struct fid_ep *)(uintptr_t)source, text, size, 0));
	}
	for (int i = 0; i < count; i++)
		MUST(fi_close(&connections[i]->fid));
}

static void call(const char *question)
{
	ep = open_connected_endpoint(info);
	MUST(fi_connect(ep, info->dest_addr, NULL, 0));
	MUST(fi_recv(ep, text, sizeof(text) - 1, NULL, FI_ADDR_UNSPEC, NULL));
	await_event(FI_CONNECTED);
	MUST(fi_inject(ep, question, strnlen(question, sizeof(text) - 1), 0));
	await_completion(NULL);
	printf("echo: %s\n", text);
	MUST(fi_close(&ep->fid));
}

int main(int argc, char **argv)
{
	int count = argc == 4 && !strcmp(argv[1], "listen") ? atoi(argv[3]) : 0;

	if (count > 0 && count <= MOST_CLIENTS)
		open_domain(FI_EP_MSG, NULL, argv[2], FI_SOURCE);
	else if (argc == 5 && !strcmp(argv[1], "call"))
		open_domain(FI_EP_MSG, argv[2], argv[3], 0);
	else
		errx(2, USAGE);
	MUST(fi_eq_open(fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_UNSPEC}, &eq, NULL));
	if (count)
		serve(count);
	else
		call(argv[4]);
	return 0;
}
