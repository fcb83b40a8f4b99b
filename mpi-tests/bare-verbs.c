/*
 * What a pair of NICs can do with no transport in the way: sends on one RC queue pair, between
 * buffers that are registered already. MPI only connects and times them. It takes the rail that
 * braid ranks first, so that both have the same device and address.
 */
#include <err.h>
#include <mpi.h>
#include <string.h>

#include "mpi-tests/support/timing.h"
#include "rail/rail.h"

#define USAGE "usage: mpirun -n 2 bare-verbs SECONDS_PER_FIGURE basic|ladder"
#define MUST(call) ((call) ? (void)0 : err(1, "%s", #call))
#define DEPTH (2 * WINDOW)
#define SIGNAL_INTERVAL 32
#define INLINE_SIZE 32

static struct ibv_qp *qp;
static struct ibv_cq *send_cq, *receive_cq;
/* The first half is sent from, and every receive goes to the second. */
static struct ibv_mr *memory;

static void post_receive(void)
{
	struct ibv_sge entry = {(uintptr_t)memory->addr + LARGE_SIZE, LARGE_SIZE, memory->lkey};
	struct ibv_recv_wr request = {.sg_list = &entry, .num_sge = 1}, *refused;

	MUST(!ibv_post_recv(qp, &request, &refused));
}

/* Ends: a queue pair that gets no answer fails, and the benchmark has a time limit. */
static void await_one(struct ibv_cq *cq)
{
	struct ibv_wc completion;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &completion)))
		;
	if (count < 0 || completion.status != IBV_WC_SUCCESS)
		errx(1, "%s", count < 0 ? "a poll failed" : ibv_wc_status_str(completion.status));
}

static void send_one(int size)
{
	static unsigned posted, completed;
	struct ibv_sge entry = {(uintptr_t)memory->addr, size, memory->lkey};
	struct ibv_send_wr request = {.sg_list = &entry, .num_sge = 1, .opcode = IBV_WR_SEND};
	struct ibv_send_wr *refused;

	if (posted - completed == DEPTH) {
		await_one(send_cq);
		completed += SIGNAL_INTERVAL;
	}
	request.send_flags = (size <= INLINE_SIZE ? IBV_SEND_INLINE : 0) |
			     (++posted % SIGNAL_INTERVAL ? 0 : IBV_SEND_SIGNALED);
	MUST(!ibv_post_send(qp, &request, &refused));
}

static void receive_one(void)
{
	await_one(receive_cq);
	post_receive();
}

static void window_of(int count, int size, int reply_size)
{
	for (int i = 0; i < count; i++)
		rank ? receive_one() : send_one(size);
	rank ? send_one(reply_size) : receive_one();
}

static void round_trip(int size)
{
	window_of(1, size, size);
}

static void window(int size)
{
	window_of(WINDOW, size, 1);
}

static void make_queues(const struct braid_rail *rail)
{
	struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT,
					 .pkey_index = rail->pkey_index,
					 .port_num = rail->port_number};

	MUST(memory = ibv_reg_mr(rail->nic->protection, timing_buffer((size_t)2 * LARGE_SIZE),
				 (size_t)2 * LARGE_SIZE, IBV_ACCESS_LOCAL_WRITE));
	MUST(send_cq = ibv_create_cq(rail->nic->context, DEPTH, NULL, NULL, 0));
	MUST(receive_cq = ibv_create_cq(rail->nic->context, DEPTH, NULL, NULL, 0));

	struct ibv_qp_init_attr init = {.send_cq = send_cq,
					.recv_cq = receive_cq,
					.cap = {DEPTH, DEPTH, 1, 1, INLINE_SIZE},
					.qp_type = IBV_QPT_RC};
	MUST(qp = ibv_create_qp(rail->nic->protection, &init));
	MUST(!ibv_modify_qp(qp, &attributes,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	for (int i = 0; i < DEPTH; i++)
		post_receive();
}

static void connect_on(const struct braid_rail *rail)
{
	struct braid_locator own = rail->locator, other;
	struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTR,
					 .path_mtu = IBV_MTU_4096,
					 .min_rnr_timer = 1,
					 .timeout = 16,
					 .retry_cnt = 7,
					 .rnr_retry = 7};

	own.port = qp->qp_num;
	MPI_Sendrecv(&own, sizeof(own), MPI_BYTE, !rank, 0, &other, sizeof(other), MPI_BYTE, !rank,
		     0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	while (128U << attributes.path_mtu > braid_min(own.mtu, other.mtu))
		attributes.path_mtu--;
	attributes.ah_attr = braid_rail_path_to(rail, &other, 0);
	attributes.dest_qp_num = other.port;
	MUST(!ibv_modify_qp(qp, &attributes,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER));
	attributes.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attributes,
			    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
				    IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY));
	MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
	static struct braid_settings settings;
	static struct braid_rails rails;
	char complaint[BRAID_TEXT_SIZE] = "";

	timing_start(&argc, &argv, USAGE);
	if (argc != 3 || ranks != 2 ||
	    (strcmp(argv[2], "basic") != 0 && strcmp(argv[2], "ladder") != 0))
		errx(2, USAGE);
	if (braid_settings_read(&settings, complaint, sizeof(complaint)))
		errx(2, "%s", complaint);
	braid_rails_open(&rails, &settings, NULL);
	if (!rails.count || !rails.rails->nic || !rails.rails->is_up)
		errx(1, "this host has no working RDMA port");
	make_queues(rails.rails);
	connect_on(rails.rails);
	if (!strcmp(argv[2], "ladder")) {
		report_ladder(round_trip, window);
	} else {
		report_latency(round_trip);
		report_rate(window);
		report_bandwidth(window);
	}
	MPI_Finalize();
	return 0;
}
