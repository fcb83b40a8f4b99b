/* A forbidden access fails alone and touches no memory, even once the peer has RDMA keys. */
#include <rdma/fi_atomic.h>

#include "tests/provider/support/area.h"

#define ROOM (40 * KIB)

static const struct message nothing;
static const size_t sizes[] = {8, ROOM};

static struct area open_warm(uint64_t rights)
{
	struct area area = area_open(receiver, ROOM, rights);

	area_warm_up(&area, rights & FI_REMOTE_WRITE ?: FI_REMOTE_READ);
	return area;
}

static void check_write_fails(const struct area *area, size_t offset, size_t size, int error)
{
	failure_finish(write_start(sender, area, offset, (struct message){.size = size}, 0), error);
	area_check(area, 0, nothing);
}

static void check_read_fails(const struct area *area, size_t offset, size_t size, int error)
{
	struct message content = {.size = ROOM};

	area_fill(area, 0, content);
	struct operation *read =
		read_start(sender, area, offset, (struct message){.size = size}, 0);

	await(read);
	check_bytes(read, 0);
	failure_finish(read, error);
	area_check(area, 0, content);
}

static void check_fetch_fails(const struct area *area, size_t offset, int error)
{
	struct operation *fetch = receive_prepare(nothing, 8);

	POST(fi_fetch_atomic(sender->ep, "12345678", 8, NULL, fetch->buffer.data, NULL, 0,
			     area->base + offset, area->key, FI_UINT8, FI_SUM, fetch));
	await(fetch);
	check_bytes(fetch, 0);
	failure_finish(fetch, error);
	area_check(area, 0, nothing);
}

static void check_all_fail(const struct area *area, size_t offset, int error)
{
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		check_write_fails(area, offset, sizes[i], error);
		check_read_fails(area, offset, sizes[i], error);
	}
	check_fetch_fails(area, offset, error);
}

static void finish_with_a_good_access(struct area *area)
{
	area_warm_up(area, FI_REMOTE_WRITE);
	area_close(area);
	close_all();
}

static void a_bad_key(void)
{
	open_access_pair();
	struct area area = open_warm(ALL_RIGHTS), wrong = area;

	wrong.key++;
	check_all_fail(&wrong, 0, FI_ENOKEY);
	finish_with_a_good_access(&area);
}

/* The first write leaves before its node can have heard of the close. */
static void a_closed_region(void)
{
	open_access_pair();
	struct area other = open_warm(ALL_RIGHTS), area = open_warm(ALL_RIGHTS);
	struct message message = {.size = SMALL_SIZE};

	area_close(&area);
	struct operation *bad = write_start(sender, &area, 0, message, 0);
	struct operation *good = write_start(sender, &other, 0, message, 0);

	failure_finish(bad, FI_ENOKEY);
	access_finish(good, FI_RMA | FI_WRITE);
	area_check(&other, 0, message);
	area_check(&area, 0, nothing);
	check_all_fail(&area, 0, FI_ENOKEY);
	finish_with_a_good_access(&other);
}

static void a_missing_permission(void)
{
	open_access_pair();
	struct area readable = open_warm(FI_REMOTE_READ), writable = open_warm(FI_REMOTE_WRITE);
	struct area private = area_open(receiver, ROOM, FI_SEND | FI_RECV | FI_READ | FI_WRITE);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		check_write_fails(&readable, 0, sizes[i], FI_EACCES);
		check_read_fails(&writable, 0, sizes[i], FI_EACCES);
	}
	check_fetch_fails(&readable, 0, FI_EACCES);
	check_fetch_fails(&writable, 0, FI_EACCES);
	check_all_fail(&private, 0, FI_ENOKEY);
	area_close(&readable);
	area_close(&private);
	finish_with_a_good_access(&writable);
}

/* Over the end, before the start, and so far that the end wraps round. */
static void a_range_out_of_bounds(void)
{
	open_access_pair();
	struct area area = open_warm(ALL_RIGHTS);

	check_all_fail(&area, ROOM - 7, FI_EACCES);
	check_all_fail(&area, -1, FI_EACCES);
	check_all_fail(&area, -4 - area.base, FI_EACCES);
	finish_with_a_good_access(&area);
}

static void one_bad_range_spoils_the_whole_write(void)
{
	open_access_pair();
	struct area area = open_warm(ALL_RIGHTS);
	struct operation *write = send_prepare((struct message){.size = 16});
	struct iovec whole = {write->buffer.data, 16};
	struct fi_rma_iov ranges[] = {{area.base, 8, area.key}, {area.base + ROOM, 8, area.key}};
	struct fi_msg_rma description = {&whole, NULL, 1, 0, ranges, 2, write, 1};

	POST(fi_writemsg(sender->ep, &description, FI_COMPLETION | FI_REMOTE_CQ_DATA));
	failure_finish(write, FI_EACCES);
	area_check(&area, 0, nothing);
	settle(sender, receiver);
	CHECK_EQ(receiver->notice_count, 0);
	finish_with_a_good_access(&area);
}

static void an_application_key_leads_to_its_newest_region(void)
{
	ask_for_access();
	node_options.mr_mode = FI_MR_ALLOCATED;
	open_pair();
	struct area old = open_warm(ALL_RIGHTS), new = old;
	struct message message = {.size = SMALL_SIZE};

	new.buffer = buffer_blank(ROOM);
	CHECK_EQ(fi_mr_reg(receiver->domain, new.buffer.data, ROOM, ALL_RIGHTS, 0, old.key, 0,
			   &new.mr, NULL),
		 -FI_ENOKEY);
	area_close(&old);
	CHECK_EQ(fi_mr_reg(receiver->domain, new.buffer.data, ROOM, ALL_RIGHTS, 0, old.key, 0,
			   &new.mr, NULL),
		 0);
	access_finish(write_start(sender, &new, 0, message, 0), FI_RMA | FI_WRITE);
	area_check(&new, 0, message);
	area_check(&old, 0, nothing);
	finish_with_a_good_access(&new);
}

const struct tap_test protection_tests[] = {
	TAP_TEST(a_bad_key),
	TAP_TEST(a_closed_region),
	TAP_TEST(a_missing_permission),
	TAP_TEST(a_range_out_of_bounds),
	TAP_TEST(one_bad_range_spoils_the_whole_write),
	TAP_TEST(an_application_key_leads_to_its_newest_region),
	{0},
};
