/* Messages from and to each kind of memory, and the way that they take. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/cuda/traffic/placed.h"

#define REPEAT_COUNT 5
/* Longer than braid keeps an idle mapping. */
#define IDLE_US 2600000

static const size_t sizes[] = {0, SMALL_SIZE, MEDIUM_SIZE, 100 * KIB, PIPELINED_SIZE};
#define MIX_COUNT (COUNT_OF(sizes) * PLACE_COUNT * PLACE_COUNT)

/* The lab has time for a few. The step shares no factor with the counts. */
static unsigned mix_step(void)
{
	return is_emulated() ? 7 : 1;
}

static struct message message_of_mix(unsigned mix)
{
	return (struct message){sizes[mix % COUNT_OF(sizes)], .number = mix, .tag = mix};
}

static void send_each_mix(void)
{
	for (unsigned mix = 0; mix < MIX_COUNT; mix += mix_step()) {
		/* Every other one is unexpected. */
		if (mix % 2)
			cue_await();

		struct placed send = placed_send_start(local, message_of_mix(mix),
						       mix / COUNT_OF(sizes) % PLACE_COUNT);
		if (!(mix % 2))
			cue_give();
		placed_send_finish(send);
	}
	close_and_capture();
}

static void messages_pass_between_all_kinds_of_memory(void)
{
	size_t large_bytes = 0;

	gpu_process_start(send_each_mix);
	for (unsigned mix = 0; mix < MIX_COUNT; mix += mix_step()) {
		large_bytes += message_of_mix(mix).size == PIPELINED_SIZE ? MIB : 0;
		if (!(mix % 2)) {
			cue_await();
			poll_for(0.002);
		}

		struct placed receive = placed_receive_start(local, message_of_mix(mix),
							     mix / COUNT_OF(sizes) / PLACE_COUNT);
		if (mix % 2)
			cue_give();
		placed_receive_finish(receive);
	}
	CHECK(gpu_counter(close_and_capture(), "staged_bytes") > 0);
	/* Soft-RoCE reaches no GPU, but it does reach bounce buffers. */
	CHECK(!is_testing("rc") || closed_total("rc", "read_bytes") >= large_bytes);
	process_join();
}

static void an_inject_from_a_gpu_is_done_with_its_buffer(void)
{
	open_gpu_pair();
	for (size_t size = 8; size <= sender->info->tx_attr->inject_size; size *= 4) {
		struct message message = {size, .number = size};
		struct placed send = place_operation(send_prepare(message), ON_GPU);

		POST(fi_tinject(sender->ep, send.data, size, receiver->address, 0));
		operation_free(unplace(send));
		placed_receive_finish(placed_receive_start(receiver, message, ON_GPU));
	}
	close_and_capture();
}

/* The middle third is in the host's buffer, and the rest on the GPU. */
static void split(const struct placed *placed, size_t size, struct iovec segments[3])
{
	size_t third = size / 3;

	segments[0] = (struct iovec){placed->data, third};
	segments[1] = (struct iovec){placed->operation->buffer.data + third, third};
	segments[2] = (struct iovec){placed->data + 2 * third, size - 2 * third};
}

static void a_vector_may_mix_kinds_of_memory(void)
{
	struct iovec from[3], to[3];

	open_gpu_pair();
	for (size_t i = 1; i < COUNT_OF(sizes); i++) {
		struct message message = {sizes[i], .number = i};
		struct placed send = place_operation(send_prepare(message), ON_GPU);
		struct placed receive = place_operation(receive_prepare(message, sizes[i]), ON_GPU);

		split(&send, sizes[i], from);
		split(&receive, sizes[i], to);
		POST(fi_trecvv(receiver->ep, to, NULL, 3, FI_ADDR_UNSPEC, 0, 0, receive.operation));
		POST(fi_tsendv(sender->ep, from, NULL, 3, receiver->address, 0, send.operation));
		await(receive.operation);
		copy_and_wait(receive.data + to[0].iov_len, to[1].iov_base, to[1].iov_len);
		placed_receive_finish(receive);
		placed_send_finish(send);
	}
	close_and_capture();
}

static void a_message_is_cut_to_a_buffer_on_a_gpu(void)
{
	open_gpu_pair();
	for (size_t i = 1; i < COUNT_OF(sizes); i++) {
		struct message message = {sizes[i], .number = i};
		size_t room = sizes[i] / 2;
		struct placed receive = place_operation(receive_prepare(message, room), ON_GPU);

		post_placed_receive(receiver, &receive);
		placed_send_finish(placed_send_start(sender, message, ON_GPU));
		await_outcome(receive.operation, FI_ETRUNC);
		check_bytes(unplace(receive), room);
		operation_free(receive.operation);
	}
	close_and_capture();
}

static void a_receive_on_a_gpu_can_be_cancelled_or_left_posted(void)
{
	struct message message = {.size = LARGE_SIZE};

	open_gpu_pair();

	struct placed cancelled = placed_receive_start(receiver, message, ON_GPU);
	CHECK_EQ(fi_cancel(&receiver->ep->fid, cancelled.operation), 0);
	await_outcome(cancelled.operation, FI_ECANCELED);
	transfer(sender, message);
	check_bytes(unplace(cancelled), 0);

	struct placed left = placed_receive_start(receiver, message, ON_GPU);
	close_and_capture();
	check_bytes(unplace(left), 0);
}

static void descriptors_are_taken_but_not_needed(void)
{
	struct message message = {.size = LARGE_SIZE};
	struct fid_mr *mr;

	node_options.with_caps = FI_HMEM;
	open_gpu_pair();

	struct placed send = place_operation(send_prepare(message), ON_GPU);
	struct fi_mr_attr attributes = {.mr_iov = &(struct iovec){send.data, message.size},
					.iov_count = 1,
					.access = FI_SEND,
					.iface = FI_HMEM_ROCR};
	CHECK_EQ(fi_mr_regattr(sender->domain, &attributes, 0, &mr), -FI_ENOSYS);
	attributes.iface = FI_HMEM_CUDA;
	CHECK_EQ(fi_mr_regattr(sender->domain, &attributes, FI_HMEM_DEVICE_ONLY, &mr), 0);
	POST(fi_tsend(sender->ep, send.data, message.size, fi_mr_desc(mr), receiver->address, 0,
		      send.operation));
	placed_receive_finish(placed_receive_start(receiver, message, ON_GPU));
	await(send.operation);
	CHECK_EQ(fi_close(&mr->fid), 0);
	placed_send_finish(send);
	close_and_capture();
}

static int result_of_asking(void)
{
	struct fi_info *hints = usual_hints(), *info = NULL;

	hints->domain_attr->mr_mode |= FI_MR_HMEM;

	int result = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info);
	CHECK(result || (!(info->domain_attr->mr_mode & FI_MR_HMEM) &&
			 (info->caps & FI_HMEM) == (hints->caps & FI_HMEM)));
	fi_freeinfo(info);
	fi_freeinfo(hints);
	return result;
}

static void gpu_memory_takes_a_setting_and_a_request(void)
{
	setenv("FI_BRAID_GPU", "1", true);
	CHECK_EQ(result_of_asking(), 0);
	node_options.with_caps = FI_HMEM;
	CHECK_EQ(result_of_asking(), 0);

	struct fid *ep = &node_create()->ep->fid;
	CHECK_EQ(fi_setopt(ep, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &(int){FI_HMEM_P2P_PREFERRED},
			   sizeof(int)),
		 0);
	CHECK_EQ(fi_setopt(ep, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &(int){FI_HMEM_P2P_REQUIRED},
			   sizeof(int)),
		 -FI_EOPNOTSUPP);
	unsetenv("FI_BRAID_GPU");
	CHECK_EQ(result_of_asking(), -FI_ENODATA);
}

/* Each allocation takes the address of the last, and is sent twice. */
static void send_from_one_address(void)
{
	const char *address = NULL;

	for (unsigned i = 0; i < REPEAT_COUNT; i++) {
		struct placed send = placed_send_start(
			local, (struct message){PIPELINED_SIZE, .number = i}, ON_GPU);

		CHECK(!address || send.data == address);
		address = send.data;
		await_outcome(send.operation, 0);
		post_placed_send(local, &send);
		placed_send_finish(send);
	}
	close_and_capture();
}

static void a_reallocated_buffer_is_never_stale(void)
{
	gpu_process_start(send_from_one_address);
	for (unsigned i = 0; i < 2 * REPEAT_COUNT; i++)
		placed_receive_finish(placed_receive_start(
			local, (struct message){PIPELINED_SIZE, .number = i / 2}, ON_GPU));
	close_and_capture();
	process_join();
}

const struct tap_test message_tests[] = {
	TAP_TEST(messages_pass_between_all_kinds_of_memory),
	TAP_TEST(an_inject_from_a_gpu_is_done_with_its_buffer),
	TAP_TEST(a_vector_may_mix_kinds_of_memory),
	TAP_TEST(a_message_is_cut_to_a_buffer_on_a_gpu),
	TAP_TEST(a_receive_on_a_gpu_can_be_cancelled_or_left_posted),
	TAP_TEST(descriptors_are_taken_but_not_needed),
	TAP_TEST(gpu_memory_takes_a_setting_and_a_request),
	TAP_TEST(a_reallocated_buffer_is_never_stale),
	{0},
};

/* It takes more than one step. */
static const struct message huge = {.size = 40 * MIB};

static void send_again_and_again(void)
{
	struct placed send = place_operation(send_prepare(huge), ON_GPU);

	for (unsigned i = 0; i < 3; i++) {
		post_placed_send(local, &send);
		await_outcome(send.operation, 0);
	}
	CHECK_EQ(gpu_counter(close_and_capture(), "staged_bytes"), 0);
}

static void a_handle_is_opened_once_and_closed_when_idle(void)
{
	gpu_process_start(send_again_and_again);

	struct placed receives[3];
	for (unsigned i = 0; i < COUNT_OF(receives); i++)
		receives[i] = place_operation(receive_prepare(huge, huge.size), ON_GPU);
	for (unsigned i = 0; i < COUNT_OF(receives); i++) {
		if (i == 2)
			usleep(IDLE_US);
		post_placed_receive(local, &receives[i]);
		await(receives[i].operation);
	}
	for (unsigned i = 0; i < COUNT_OF(receives); i++)
		placed_receive_finish(receives[i]);

	const char *printed = close_and_capture();
	CHECK_EQ(gpu_counter(printed, "ipc_bytes"), 3 * huge.size);
	CHECK_EQ(gpu_counter(printed, "ipc_opens"), 2);
	CHECK_EQ(gpu_counter(printed, "staged_bytes"), 0);
	process_join();
}

static void a_message_to_oneself_stays_on_the_gpu(void)
{
	struct message message = {.size = PIPELINED_SIZE};

	open_gpu_pair();
	transfer(sender, message);

	struct placed send = placed_send_start(receiver, message, ON_GPU);
	placed_receive_finish(placed_receive_start(receiver, message, ON_GPU));
	placed_send_finish(send);

	const char *printed = close_and_capture();
	CHECK_EQ(gpu_counter(printed, "ipc_bytes"), message.size);
	CHECK_EQ(gpu_counter(printed, "ipc_opens") + gpu_counter(printed, "staged_bytes"), 0);
}

const struct tap_test shm_message_tests[] = {
	TAP_TEST(a_handle_is_opened_once_and_closed_when_idle),
	TAP_TEST(a_message_to_oneself_stays_on_the_gpu),
	{0},
};
