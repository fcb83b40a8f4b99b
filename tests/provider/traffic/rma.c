/* Reads and writes: every call, each way of naming memory, and what a completion promises. */
#include <string.h>

#include "tests/provider/support/area.h"

#define OFFSET 13
#define ROOM (LARGE_SIZE + 100)
#define WRITTEN (FI_RMA | FI_WRITE)
#define CQ_DATA 0xfeed

static struct area open_target(void)
{
	open_access_pair();
	return area_open(receiver, ROOM, ALL_RIGHTS);
}

static void finish(struct area *area)
{
	area_close(area);
	close_all();
}

static void write_and_read(const struct area *area, size_t offset, struct message message)
{
	access_finish(write_start(sender, area, offset, message, 0), WRITTEN);
	read_finish(read_start(sender, area, offset, message, 0));
	area_check(area, offset, message);
}

/* Three uneven segments and an empty one. */
static void split(const struct buffer *buffer, struct iovec segments[4])
{
	size_t cuts[] = {0, 1, 1, buffer->size / 3, buffer->size};

	for (size_t i = 0; i < 4; i++)
		segments[i] = (struct iovec){buffer->data + cuts[i], cuts[i + 1] - cuts[i]};
}

static void plain_and_vector_rma_calls(void)
{
	struct area area = open_target();
	uint64_t at = area.base + OFFSET;
	struct iovec segments[4];

	for (unsigned i = 0; i < 2 * SIZE_CLASSES; i++) {
		struct message message = {size_classes[i / 2], .number = i};
		struct operation *write = send_prepare(message);
		struct operation *read = receive_prepare(message, message.size);

		split(&write->buffer, segments);
		POST(i % 2 ? fi_writev(sender->ep, segments, NULL, 4, 0, at, area.key, write)
			   : fi_write(sender->ep, write->buffer.data, message.size, NULL, 0, at,
				      area.key, write));
		access_finish(write, WRITTEN);
		split(&read->buffer, segments);
		POST(i % 2 ? fi_readv(sender->ep, segments, NULL, 4, 0, at, area.key, read)
			   : fi_read(sender->ep, read->buffer.data, message.size, NULL, 0, at,
				     area.key, read));
		read_finish(read);
		area_check(&area, OFFSET, message);
	}
	finish(&area);
}

static void rma_of_each_size(void)
{
	const size_t sizes[] = {0, 1, 1400, 4096, 8193, 32 * KIB, 32 * KIB + 1, ROOM};
	struct area area = open_target();

	for (unsigned i = 0; i < COUNT_OF(sizes); i++)
		write_and_read(&area, ROOM - sizes[i], (struct message){sizes[i], .number = i});
	finish(&area);
}

/* The remote cuts differ from the local ones, and the ranges lie in two regions. */
static void several_remote_ranges(void)
{
	struct area first = open_target(), second = area_open(receiver, ROOM, ALL_RIGHTS);

	for (unsigned i = 0; i < SIZE_CLASSES; i++) {
		struct message message = {size_classes[i], .number = i};
		struct operation *write = send_prepare(message);
		struct operation *read = receive_prepare(message, message.size);
		size_t half = message.size / 2, rest = message.size - half - 5;
		struct fi_rma_iov ranges[] = {{first.base, half, first.key},
					      {second.base + OFFSET, 5, second.key},
					      {first.base + half + 5, rest, first.key}};
		struct iovec segments[4];
		struct fi_msg_rma description = {segments, NULL, 4, 0, ranges, 3, write, 0};

		split(&write->buffer, segments);
		POST(fi_writemsg(sender->ep, &description, FI_COMPLETION));
		access_finish(write, WRITTEN);
		split(&read->buffer, segments);
		description.context = read;
		POST(fi_readmsg(sender->ep, &description, FI_COMPLETION));
		read_finish(read);
		/* Swapping the middle part into the gap leaves one whole message. */
		for (size_t at = 0; at < 5; at++) {
			uint8_t byte = first.buffer.data[half + at];

			first.buffer.data[half + at] = second.buffer.data[OFFSET + at];
			second.buffer.data[OFFSET + at] = byte;
		}
		area_check(&first, 0, message);
		area_check(&second, 0, (struct message){0});
	}
	area_close(&second);
	finish(&first);
}

static void check_notice(unsigned count, size_t size)
{
	AWAIT(receiver->notice_count >= count);
	CHECK_EQ(receiver->notice_count, count);
	CHECK_EQ(receiver->notice.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	CHECK_EQ(receiver->notice.data, CQ_DATA + count);
	CHECK_EQ(receiver->notice.len, size);
}

/* The bytes are there when the target is told, and no posted receive is used up. */
static void writes_with_cq_data(void)
{
	struct area area = open_target();
	struct message last = {.size = 1, .is_untagged = true};
	struct operation *receive = receive_start(receiver, last);

	area_warm_up(&area, FI_REMOTE_WRITE);
	for (unsigned i = 1; i <= SIZE_CLASSES; i++) {
		struct message message = {size_classes[i - 1], .number = i};
		struct operation *write = send_prepare(message);

		POST(fi_writedata(sender->ep, write->buffer.data, message.size, NULL, CQ_DATA + i,
				  0, area.base, area.key, write));
		check_notice(i, message.size);
		area_check(&area, 0, message);
		access_finish(write, WRITTEN);
	}
	send_finish(send_start(sender, last));
	receive_finish(receive);
	finish(&area);
}

/* Each source is wiped on return. A completion for one would fail the test. */
static void injected_writes(void)
{
	struct area area = open_target();
	struct message message = {.size = sender->info->tx_attr->inject_size};
	struct operation *write;

	for (message.number = 0; message.number < 3; message.number++) {
		write = send_prepare(message);
		POST(fi_inject_write(sender->ep, write->buffer.data, message.size, 0, area.base,
				     area.key));
		operation_free(write);
		read_finish(read_start(sender, &area, 0, message, FI_FENCE));
		area_check(&area, 0, message);
	}
	write = send_prepare(message);
	POST(fi_inject_writedata(sender->ep, write->buffer.data, message.size, CQ_DATA + 1, 0,
				 area.base, area.key));
	operation_free(write);
	check_notice(1, message.size);
	area_check(&area, 0, message);

	write = write_start(sender, &area, 0, message, FI_INJECT);
	memset(write->buffer.data, 0, message.size);
	access_finish(write, WRITTEN);
	area_check(&area, 0, message);
	CHECK_EQ(fi_inject_write(sender->ep, area.buffer.data, message.size + 1, 0, area.base,
				 area.key),
		 -FI_EMSGSIZE);
	finish(&area);
}

/* The target is never polled, as if it were computing. */
static void rma_completion_levels(void)
{
	const uint64_t levels[] = {FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE};
	struct area area = open_target();

	for (unsigned i = 0; i < COUNT_OF(levels) * SIZE_CLASSES; i++) {
		struct message message = {size_classes[i % SIZE_CLASSES], .number = i};
		uint64_t level = levels[i / SIZE_CLASSES];
		struct operation *write = write_start(sender, &area, 0, message, level);

		await_on(sender, write);
		access_finish(write, WRITTEN);
		if (level != FI_DELIVERY_COMPLETE) {
			struct operation *read = read_start(sender, &area, 0, message, FI_FENCE);

			await_on(sender, read);
			read_finish(read);
		}
		area_check(&area, 0, message);
	}
	finish(&area);
}

/* Without the fence, the short operation would overtake the long write. */
static void a_fence_waits_for_earlier_writes(void)
{
	struct area area = open_target();

	for (unsigned round = 0; round < 2; round++) {
		struct message large = {LARGE_SIZE, .number = round}, flag = {.size = 1};
		struct message tail = {SMALL_SIZE, .number = 9};
		struct operation *receive = receive_start(receiver, flag);
		struct operation *write = write_start(sender, &area, 0, large, 0);
		struct operation *send = send_with(sender, flag, FI_FENCE);

		receive_finish(receive);
		area_check(&area, 0, large);
		access_finish(write, WRITTEN);
		send_finish(send);

		write = write_start(sender, &area, 0, large, 0);
		access_finish(write_start(sender, &area, LARGE_SIZE - tail.size, tail, FI_FENCE),
			      WRITTEN);
		access_finish(write, WRITTEN);
		memset(area.buffer.data, BLANK_BYTE, LARGE_SIZE - tail.size);
		area_check(&area, LARGE_SIZE - tail.size, tail);
	}
	finish(&area);
}

static void each_kind_of_key_and_address(void)
{
	const int modes[] = {FI_MR_ALLOCATED, FI_MR_VIRT_ADDR, 0, FI_MR_PROV_KEY | FI_MR_ALLOCATED};

	/* The first two give offsets by RDMA, and addresses by frames. */
	for (size_t i = 0; i < (is_emulated() ? 2 : COUNT_OF(modes)); i++) {
		ask_for_access();
		node_options.mr_mode = modes[i];
		open_pair();
		CHECK_EQ(receiver->info->domain_attr->mr_mode, modes[i]);
		struct area area = area_open(receiver, 2 * MEDIUM_SIZE, ALL_RIGHTS);

		write_and_read(&area, OFFSET, (struct message){.size = SMALL_SIZE});
		write_and_read(&area, MEDIUM_SIZE, (struct message){.size = MEDIUM_SIZE});
		finish(&area);
	}
}

static void many_writes_in_flight(void)
{
	const unsigned count = is_emulated() ? 100 : 3000;
	struct area area = open_target();
	struct operation *writes[3000];

	for (unsigned i = 0; i < count; i++)
		writes[i] = write_start(sender, &area, i * SMALL_SIZE,
					(struct message){SMALL_SIZE, .number = i}, 0);
	for (unsigned i = 0; i < count; i++) {
		await_outcome(writes[i], 0);
		CHECK(!memcmp(area.buffer.data + i * SMALL_SIZE, writes[i]->buffer.data,
			      SMALL_SIZE));
	}
	finish(&area);
}

static void rma_to_oneself(void)
{
	struct area other = open_target(), own = area_open(sender, ROOM, ALL_RIGHTS);

	for (size_t i = 0; i < SIZE_CLASSES; i++)
		write_and_read(&own, OFFSET, (struct message){.size = size_classes[i]});
	write_and_read(&other, 0, (struct message){.size = 1});
	area_close(&own);
	finish(&other);
}

/* Over RC the initiator's device does the work, and on a node there is one copy. */
static void rma_takes_the_direct_way(void)
{
	struct area area = open_target();

	area_warm_up(&area, FI_REMOTE_WRITE);
	write_and_read(&area, 0, (struct message){.size = LARGE_SIZE});
	area_close(&area);
	node_close(sender);
	if (is_testing("rc")) {
		CHECK(closed_total("rc", "written_bytes") >= LARGE_SIZE);
		CHECK(closed_total("rc", "read_bytes") >= LARGE_SIZE);
	}
	close_all();
	uint64_t direct = closed_total(link_under_test, "read_bytes") +
			  closed_total(link_under_test, "written_bytes");

	CHECK(is_testing("rc") || is_testing("shm") ? direct >= 2 * LARGE_SIZE : direct == 0);
}

const struct tap_test rma_tests[] = {
	TAP_TEST(plain_and_vector_rma_calls),
	TAP_TEST(rma_of_each_size),
	TAP_TEST(several_remote_ranges),
	TAP_TEST(writes_with_cq_data),
	TAP_TEST(injected_writes),
	TAP_TEST(rma_completion_levels),
	TAP_TEST(a_fence_waits_for_earlier_writes),
	TAP_TEST(each_kind_of_key_and_address),
	TAP_TEST(many_writes_in_flight),
	TAP_TEST(rma_to_oneself),
	TAP_TEST(rma_takes_the_direct_way),
	{0},
};
