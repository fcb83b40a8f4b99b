#include "tests/provider/support/area.h"

#include <string.h>

void ask_for_access(void)
{
	node_options.with_caps |= FI_RMA | FI_ATOMIC | FI_FENCE;
	node_options.mr_mode = USUAL_MR_MODE;
}

void open_access_pair(void)
{
	ask_for_access();
	open_pair();
}

struct area area_over(struct node *node, void *start, size_t size, uint64_t rights)
{
	static atomic_uint key_count;
	int mode = node->info->domain_attr->mr_mode;
	uint64_t requested = 100 + 2 * key_count++;
	struct area area = {.buffer = {start, size},
			    .owner = node->address,
			    .base = mode & FI_MR_VIRT_ADDR ? (uintptr_t)start : 0};

	CHECK_EQ(fi_mr_reg(node->domain, start, size, rights, 0, requested, 0, &area.mr, NULL), 0);
	area.key = fi_mr_key(area.mr);
	CHECK(mode & FI_MR_PROV_KEY || area.key == requested);
	return area;
}

struct area area_open(struct node *node, size_t size, uint64_t rights)
{
	struct buffer buffer = buffer_blank(size);
	struct area area = area_over(node, buffer.data, size, rights);

	area.buffer = buffer;
	return area;
}

void area_close(struct area *area)
{
	CHECK_EQ(fi_close(&area->mr->fid), 0);
}

void area_fill(const struct area *area, size_t offset, struct message message)
{
	struct operation *model = send_prepare(message);

	memcpy(area->buffer.data + offset, model->buffer.data, message.size);
	operation_free(model);
}

void area_check(const struct area *area, size_t offset, struct message message)
{
	struct operation *copy = receive_prepare(message, message.size);

	memcpy(copy->buffer.data, area->buffer.data + offset, message.size);
	check_bytes(copy, message.size);
	operation_free(copy);
	memset(area->buffer.data + offset, BLANK_BYTE, message.size);
	const char *fault = buffer_fault(&area->buffer, 0, 0);

	if (fault)
		tap_fail(__FILE__, __LINE__, "outside the range: %s", fault);
}

void area_warm_up(const struct area *area, uint64_t right)
{
	struct message message = {.size = 1};

	for (int round = 0; round < 2; round++) {
		if (right == FI_REMOTE_WRITE) {
			access_finish(write_start(sender, area, 0, message, 0), FI_RMA | FI_WRITE);
		} else {
			area_fill(area, 0, message);
			read_finish(read_start(sender, area, 0, message, 0));
		}
		area_check(area, 0, message);
		settle(receiver, sender);
	}
}

static struct operation *start(struct node *node, const struct area *area, size_t offset,
			       struct operation *access, bool is_write, uint64_t flags)
{
	struct message message = access->message;
	struct iovec whole = {access->buffer.data, message.size};
	struct fi_rma_iov range = {area->base + offset, message.size, area->key};
	struct fi_msg_rma description = {&whole, NULL, 1,      area->owner,
					 &range, 1,    access, message.data};

	flags |= FI_COMPLETION | (message.data ? FI_REMOTE_CQ_DATA : 0);
	if (is_write)
		POST(fi_writemsg(node->ep, &description, flags));
	else
		POST(fi_readmsg(node->ep, &description, flags));
	return access;
}

struct operation *write_start(struct node *node, const struct area *area, size_t offset,
			      struct message message, uint64_t flags)
{
	return start(node, area, offset, send_prepare(message), true, flags);
}

struct operation *read_start(struct node *node, const struct area *area, size_t offset,
			     struct message message, uint64_t flags)
{
	return start(node, area, offset, receive_prepare(message, message.size), false, flags);
}

void access_finish(struct operation *access, uint64_t flags)
{
	await_outcome(access, 0);
	CHECK_EQ(access->entry.flags, flags);
	operation_free(access);
}

void read_finish(struct operation *read)
{
	await_outcome(read, 0);
	check_bytes(read, read->message.size);
	access_finish(read, FI_RMA | FI_READ);
}
