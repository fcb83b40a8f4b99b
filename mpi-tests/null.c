/*
 * A libfabric provider that moves nothing, to show what an MPI's own layers cost. Every operation
 * completes at the next read of the queue. A receive gets the process's own last word, which is
 * enough for a reduction of timings to come out sane.
 */
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_prov.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters): ignoring them is this provider's purpose. */

#define QUEUE_SIZE 1024

static struct fi_cq_tagged_entry queue[QUEUE_SIZE];
static size_t queued, taken;
static uint64_t last_word;

static ssize_t complete(void *context, void *buffer, size_t size, uint64_t tag)
{
	if (queued - taken == QUEUE_SIZE)
		return -FI_EAGAIN;
	queue[queued++ % QUEUE_SIZE] = (struct fi_cq_tagged_entry){
		.op_context = context, .buf = buffer, .len = size, .tag = tag};
	return 0;
}

static ssize_t inject(struct fid_ep *ep, const void *buffer, size_t size, uint64_t data,
		      fi_addr_t peer, uint64_t tag)
{
	if (size == sizeof(last_word))
		memcpy(&last_word, buffer, sizeof(last_word));
	return 0;
}

static ssize_t send_data(struct fid_ep *ep, const void *buffer, size_t size, void *descriptor,
			 uint64_t data, fi_addr_t peer, uint64_t tag, void *context)
{
	inject(ep, buffer, size, data, peer, tag);
	return complete(context, NULL, 0, 0);
}

static ssize_t receive(struct fid_ep *ep, void *buffer, size_t size, void *descriptor,
		       fi_addr_t peer, uint64_t tag, uint64_t ignore, void *context)
{
	return complete(context, buffer, size, tag);
}

static ssize_t read_queue(struct fid_cq *cq, void *entries, size_t limit)
{
	struct fi_cq_tagged_entry *entry = entries;
	size_t count = 0;

	for (; count < limit && taken != queued; count++, entry++) {
		*entry = queue[taken++ % QUEUE_SIZE];
		if (entry->len == sizeof(last_word))
			memcpy(entry->buf, &last_word, sizeof(last_word));
	}
	return count ? (ssize_t)count : -FI_EAGAIN;
}

static int close_object(struct fid *fid)
{
	return 0;
}

static int bind_object(struct fid *fid, struct fid *other, uint64_t flags)
{
	return 0;
}

static int control(struct fid *fid, int command, void *argument)
{
	return 0;
}

static int get_option(fid_t fid, int level, int name, void *value, size_t *size)
{
	return -FI_ENOPROTOOPT;
}

static int set_option(fid_t fid, int level, int name, const void *value, size_t size)
{
	return -FI_ENOPROTOOPT;
}

static int get_name(fid_t fid, void *name, size_t *size)
{
	size_t room = *size;

	*size = sizeof(uint64_t);
	if (room < *size)
		return -FI_ETOOSMALL;
	memset(name, 1, *size);
	return 0;
}

static int insert(struct fid_av *av, const void *names, size_t count, fi_addr_t *addresses,
		  uint64_t flags, void *context)
{
	memset(addresses, 0, count * sizeof(*addresses));
	return (int)count;
}

static int forget(struct fid_av *av, fi_addr_t *addresses, size_t count, uint64_t flags)
{
	return 0;
}

static struct fi_ops generic = {
	.size = sizeof(generic), .close = close_object, .bind = bind_object, .control = control};

static int open_av(struct fid_domain *domain, struct fi_av_attr *attributes, struct fid_av **opened,
		   void *context)
{
	static struct fi_ops_av ops = {.size = sizeof(ops), .insert = insert, .remove = forget};
	static struct fid_av av = {.fid.ops = &generic, .ops = &ops};

	*opened = &av;
	return 0;
}

static int open_cq(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **opened,
		   void *context)
{
	static struct fi_ops_cq ops = {.size = sizeof(ops), .read = read_queue};
	static struct fid_cq cq = {.fid.ops = &generic, .ops = &ops};

	*opened = &cq;
	return 0;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **opened,
			 void *context)
{
	static struct fi_ops_ep ops = {
		.size = sizeof(ops), .getopt = get_option, .setopt = set_option};
	static struct fi_ops_cm cm = {.size = sizeof(cm), .getname = get_name};
	static struct fi_ops_tagged tagged = {.size = sizeof(tagged),
					      .recv = receive,
					      .senddata = send_data,
					      .injectdata = inject};
	static struct fid_ep ep = {.fid.ops = &generic, .ops = &ops, .cm = &cm, .tagged = &tagged};

	*opened = &ep;
	return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
		       void *context)
{
	static struct fi_ops_domain ops = {.size = sizeof(ops),
					   .av_open = open_av,
					   .cq_open = open_cq,
					   .endpoint = open_endpoint};
	static struct fid_domain domain = {.fid.ops = &generic, .ops = &ops};

	*opened = &domain;
	return 0;
}

static int open_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **opened, void *context)
{
	static struct fi_ops_fabric ops = {.size = sizeof(ops), .domain = open_domain};
	static struct fid_fabric fabric = {.fid.ops = &generic, .ops = &ops};

	*opened = &fabric;
	return 0;
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
		    const struct fi_info *hints, struct fi_info **answer)
{
	if (!hints || !(hints->caps & FI_TAGGED) || hints->caps & FI_HMEM)
		return -FI_ENODATA;

	struct fi_info *info = *answer = fi_dupinfo(hints);
	if (!info)
		return -FI_ENOMEM;
	free(info->fabric_attr->prov_name);
	info->fabric_attr->prov_name = NULL;
	info->fabric_attr->name = strdup("null");
	info->domain_attr->name = strdup("null");
	info->domain_attr->mr_mode = 0;
	info->domain_attr->cq_data_size = sizeof(uint32_t);
	info->ep_attr->mem_tag_format = UINT64_MAX;
	info->ep_attr->max_msg_size = info->tx_attr->inject_size = INT32_MAX;
	return 0;
}

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
	static struct fi_provider provider = {
		.name = "null", .getinfo = get_info, .fabric = open_fabric};

	provider.fi_version = fi_version();
	return &provider;
}
/* NOLINTEND(misc-unused-parameters) */
