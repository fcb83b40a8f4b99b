/* Event queues: the application's own events, and those of inserts and registrations. */
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "fabric/compat.h"
#include "tests/provider/support/operation.h"

/* libfabric 2 deprecates calls that programs still make. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static struct fid_eq *open_queue(struct node *node)
{
	struct fi_eq_attr attributes = {.flags = FI_WRITE, .wait_obj = FI_WAIT_FD};
	struct fid_eq *eq;

	CHECK_EQ(fi_eq_open(node->fabric, &attributes, &eq, NULL), 0);
	return eq;
}

static struct fi_eq_entry take(struct fid_eq *eq, uint32_t expected, uint64_t flags)
{
	struct fi_eq_entry entry;
	uint32_t type;

	CHECK_EQ(fi_eq_sread(eq, &type, &entry, sizeof(entry), HANG_LIMIT_S * 1000, flags),
		 sizeof(entry));
	CHECK_EQ(type, expected);
	return entry;
}

static void *write_two_later(void *eq)
{
	for (struct fi_eq_entry entry = {.data = 1}; entry.data <= 2; entry.data++) {
		usleep(50000);
		CHECK_EQ(fi_eq_write(eq, FI_NOTIFY, &entry, sizeof(entry), 0), sizeof(entry));
	}
	return NULL;
}

static void written_events_wake_a_reader(void)
{
	struct node *node = node_open();
	struct fid_eq *eq = open_queue(node);
	struct pollfd watched = {.events = POLLIN};
	double deadline = seconds_now() + HANG_LIMIT_S;
	struct fi_eq_entry entry;
	pthread_t writer;
	uint32_t type;

	CHECK_EQ(fi_control(&eq->fid, FI_GETWAIT, &watched.fd), 0);
	CHECK_EQ(fi_trywait(node->fabric, &(struct fid *){&eq->fid}, 1), 0);
	CHECK_EQ(poll(&watched, 1, 0), 0);
	CHECK_EQ(pthread_create(&writer, NULL, write_two_later, eq), 0);
	CHECK_EQ(poll(&watched, 1, HANG_LIMIT_S * 1000), 1);
	CHECK_EQ(take(eq, FI_NOTIFY, FI_PEEK).data, 1);
	CHECK_EQ(take(eq, FI_NOTIFY, 0).data, 1);
	CHECK_EQ(take(eq, FI_NOTIFY, 0).data, 2);
	CHECK(seconds_now() < deadline);
	CHECK_EQ(pthread_join(writer, NULL), 0);
	CHECK_EQ(fi_eq_sread(eq, &type, &entry, sizeof(entry), 10, 0), -FI_EAGAIN);
	CHECK_EQ(fi_close(&eq->fid), 0);
	node_close(node);
}

static void inserts_report_to_a_queue(void)
{
	struct node *node = node_open();
	struct fid_eq *eq = open_queue(node);
	struct fi_av_attr attributes = {.type = FI_AV_TABLE, .flags = FI_EVENT};
	struct name names[] = {node->name, {{0}}, node->name};
	struct fi_eq_err_entry error = {0};
	fi_addr_t addresses[3];
	struct fid_av *av;

	CHECK_EQ(fi_av_open(node->domain, &attributes, &av, NULL), 0);
	CHECK_EQ(fi_av_insert(av, names, 1, addresses, 0, names), -FI_ENOEQ);
	CHECK_EQ(fi_av_bind(av, &eq->fid, 0), 0);
	capture_begin();
	int result = fi_av_insert(av, names, 3, addresses, 0, names);

	capture_end();
	CHECK_EQ(result, 0);
	CHECK_EQ(fi_eq_read(eq, &(uint32_t){0}, &error, sizeof(error), 0), -FI_EAVAIL);
	CHECK_EQ(fi_eq_readerr(eq, &error, 0), sizeof(error));
	CHECK(error.context == names && error.data == 1 && error.err == FI_EINVAL);
	struct fi_eq_entry entry = take(eq, FI_AV_COMPLETE, 0);

	CHECK(entry.fid == &av->fid && entry.context == names && entry.data == 2);
	CHECK(addresses[0] == 0 && addresses[1] == FI_ADDR_NOTAVAIL && addresses[2] == 1);
	CHECK_EQ(fi_close(&eq->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&av->fid), 0);
	CHECK_EQ(fi_close(&eq->fid), 0);
	node_close(node);
}

static void registrations_report_to_a_queue(void)
{
	struct node *node = node_open();
	struct fid_eq *eq = open_queue(node);
	struct fid_mr *mr;
	char bytes[8];

	CHECK_EQ(fi_domain_bind(node->domain, &eq->fid, FI_REG_MR), 0);
	CHECK_EQ(fi_mr_reg(node->domain, bytes, sizeof(bytes), FI_SEND, 0, 1, 0, &mr, bytes), 0);
	struct fi_eq_entry entry = take(eq, FI_MR_COMPLETE, 0);

	CHECK(entry.fid == &mr->fid && entry.context == bytes);
}

const struct tap_test event_queue_tests[] = {
	TAP_TEST(written_events_wake_a_reader),
	TAP_TEST(inserts_report_to_a_queue),
	TAP_TEST(registrations_report_to_a_queue),
	{0},
};
