/*
 * The core as a front end uses it. The first of two endpoints sends, and the second is the target.
 */
#include "core/core.h"

#include <link.h>
#include <stdlib.h>

#include "mpi-tests/support/buffer.h"
#include "tests/support/tap.h"

#define HANG_LIMIT_NS (60 * BRAID_SECOND)
#define KEY 7
#define REGION_SIZE (300 * BRAID_KIB)
#define STRIDE 3

struct operation {
	struct braid_request request;
	bool is_finished;
};

/* Every third byte of some memory. */
struct strided {
	uint8_t *bytes;
	size_t offset;
};

static struct braid_context *context;
static struct braid_worker *worker;
static struct braid_bindings bound[2];
static struct braid_endpoint *endpoints[2];

static void open_endpoints(const char *link)
{
	uint8_t record[BRAID_RECORD_BYTES];
	struct braid_settings settings;
	struct braid_peer *peer;

	setenv("FI_BRAID_LINKS", link, true);
	setenv("FI_BRAID_RAILS", "lo", true);
	CHECK(!braid_read_settings(&settings) && !braid_context_open(&settings, NULL, &context));
	CHECK((worker = braid_worker_open(context, false)));
	for (unsigned i = 0; i < 2; i++) {
		struct braid_sibling only = {worker, &bound[i], NULL};

		bound[i] = (struct braid_bindings){.matcher = braid_matcher_open(NULL),
						   .rights = BRAID_MAY_READ | BRAID_MAY_WRITE};
		CHECK_EQ(braid_endpoints_open(&(struct braid_endpoint_config){0}, &only, 1), 0);
		endpoints[i] = only.opened;
	}

	size_t size = braid_endpoint_record(endpoints[1], record);
	braid_enter(worker);
	CHECK_EQ(braid_peer_name(endpoints[0], 0, record, size, 1, &peer), 0);
	braid_leave(worker);
}

static void close_endpoints(void)
{
	for (unsigned i = 0; i < 2; i++) {
		braid_endpoint_close(endpoints[i]);
		braid_matcher_close(bound[i].matcher);
	}
	braid_worker_release(worker);
	braid_context_close(context);
}

static struct braid_peer *target(void)
{
	return braid_peer_named(&bound[0], 0);
}

static void note_end(struct braid_request *request)
{
	struct operation *operation = container_of(request, struct operation, request);

	CHECK(!operation->is_finished);
	operation->is_finished = true;
}

static struct operation prepare(struct braid_buffer buffer)
{
	return (struct operation){{.hook = note_end, .flags = BRAID_TAGGED, .buffer = buffer},
				  false};
}

/* Call it with the lock. Returns the error. */
static int await(const struct operation *operation)
{
	for (uint64_t limit_ns = braid_host_now_ns() + HANG_LIMIT_NS; !operation->is_finished;) {
		CHECK(braid_host_now_ns() < limit_ns);
		braid_poll(worker);
	}
	return operation->request.status.error;
}

static bool pack(void *object, size_t offset, void *to, size_t size)
{
	struct strided *strided = object;

	CHECK_EQ(offset, strided->offset);
	for (size_t i = 0; i < size; i++)
		((uint8_t *)to)[i] = strided->bytes[STRIDE * strided->offset++];
	return true;
}

static void unpack(void *object, size_t offset, const void *from, size_t size)
{
	struct strided *strided = object;

	CHECK_EQ(offset, strided->offset);
	for (size_t i = 0; i < size; i++)
		strided->bytes[STRIDE * strided->offset++] = ((const uint8_t *)from)[i];
}

static struct braid_buffer packed(struct strided *strided, size_t size)
{
	static const struct braid_packer packer = {pack, unpack};

	strided->offset = 0;
	return (struct braid_buffer){.length = size, .packer = &packer, .object = strided};
}

static struct braid_buffer plain(void *bytes, size_t size)
{
	return (struct braid_buffer){.length = size, .count = 1, .segments = {{bytes, size}}};
}

static void pass(struct braid_buffer from, struct braid_buffer to, bool is_expected)
{
	struct operation send = prepare(from), receive = prepare(to);
	struct braid_status found = {.error = ENOMSG};

	braid_enter(worker);
	CHECK_EQ(braid_send(target(), 5, 0, &send.request), 0);
	while (!is_expected && found.error) {
		braid_poll(worker);
		CHECK_EQ(braid_probe(bound[1].matcher, NULL, 5, 0, NULL, &found), 0);
	}
	CHECK_EQ(braid_receive(bound[1].matcher, NULL, 5, 0, &receive.request), 0);
	CHECK_EQ(await(&send), 0);
	CHECK_EQ(await(&receive), from.length > to.length ? EMSGSIZE : 0);
	CHECK_EQ(receive.request.status.length, from.length);
	braid_leave(worker);
}

static void pass_packed_data(const char *link)
{
	open_endpoints(link);
	for (size_t size = 1, round = 0; size < 2 * BRAID_MIB; size = 2 * size + 1, round++) {
		struct buffer first = buffer_filled(size, round), last = buffer_blank(size);
		struct strided second = {allocate(size, STRIDE), 0},
			       third = {allocate(size, STRIDE), 0};

		pass(plain(first.data, size), packed(&second, size), round % 2);
		pass(packed(&second, size), packed(&third, size), round % 3);
		pass(packed(&third, size), plain(last.data, size), round % 5);
		CHECK(!buffer_fault(&last, size, round));
		pass(plain(first.data, size), packed(&second, size / 2), round % 2);
		CHECK_EQ(second.offset, size / 2);
		buffer_free(&first);
		buffer_free(&last);
		free(second.bytes);
		free(third.bytes);
	}
	close_endpoints();
}

static void packed_data_goes_in_order_over_shm(void)
{
	pass_packed_data("shm");
}

static void packed_data_goes_in_order_over_udp(void)
{
	pass_packed_data("udp");
}

static void put(void *bytes, size_t offset, size_t size, uint64_t key)
{
	struct braid_access access = {
		.head = {.opcode = BRAID_WRITE, .range_count = 1, .ranges = {{offset, size, key}}},
		.payload = plain(bytes, size)};

	CHECK_EQ(braid_access(target(), &access, NULL), 0);
}

static int flush(struct braid_peer *peer)
{
	struct operation operation = prepare((struct braid_buffer){0});

	braid_flush(endpoints[0], peer, &operation.request);
	return await(&operation);
}

static void a_flush_awaits_earlier_accesses_and_tells_their_error(void)
{
	struct buffer data = buffer_filled(REGION_SIZE, 1), region = buffer_blank(REGION_SIZE);
	struct braid_mr_config config = {
		.range = {region.data, REGION_SIZE}, .key = KEY, .rights = BRAID_MAY_WRITE};
	struct braid_mr *mr;

	open_endpoints("udp");
	CHECK_EQ(braid_mr_open(context, &config, &mr), 0);
	braid_enter(worker);
	CHECK_EQ(flush(NULL), 0);
	/* There are more of them than any backlog of a front end. */
	for (size_t offset = 0; offset < REGION_SIZE / 3; offset += 32)
		put(data.data + offset, offset, 32, KEY);
	put(data.data + REGION_SIZE / 3, REGION_SIZE / 3, 2 * REGION_SIZE / 3, KEY);
	CHECK_EQ(flush(target()), 0);
	CHECK(!buffer_fault(&region, REGION_SIZE, 1));

	put(data.data, 0, 8, KEY + 1);
	CHECK_EQ(flush(NULL), ENOKEY);
	CHECK_EQ(flush(NULL), 0);

	/* This one fails before its flush is asked for. */
	put(data.data, REGION_SIZE, 8, KEY);
	for (uint64_t until_ns = braid_host_now_ns() + 100 * BRAID_MS;
	     braid_host_now_ns() < until_ns;)
		braid_poll(worker);
	CHECK_EQ(flush(target()), EACCES);
	CHECK_EQ(flush(target()), 0);
	braid_leave(worker);
	braid_mr_close(context, mr);
	close_endpoints();
	buffer_free(&data);
	buffer_free(&region);
}

static int check_library(struct dl_phdr_info *library, size_t size BRAID_UNUSED, void *core_count)
{
	CHECK(!strstr(library->dlpi_name, "libfabric.") && !strstr(library->dlpi_name, "libmpi."));
	*(int *)core_count += strstr(library->dlpi_name, "libbraid.so") != NULL;
	return 0;
}

static void it_links_neither_libfabric_nor_mpi(void)
{
	int core_count = 0;

	open_endpoints("all");
	dl_iterate_phdr(check_library, &core_count);
	CHECK_EQ(core_count, 1);
	close_endpoints();
}

int main(int argc, char **argv)
{
	static const struct tap_test tests[] = {
		TAP_TEST(packed_data_goes_in_order_over_shm),
		TAP_TEST(packed_data_goes_in_order_over_udp),
		TAP_TEST(a_flush_awaits_earlier_accesses_and_tells_their_error),
		TAP_TEST(it_links_neither_libfabric_nor_mpi),
	};

	return tap_main(tests, BRAID_COUNT(tests), argc, argv);
}
