/*
 * A correct verbs program in steps, between two hosts. Each test of a rule spoils one thing and
 * passes only if the model then ends the run for that very reason.
 */
#ifndef BRAID_SIM_RIG_H
#define BRAID_SIM_RIG_H

#include "tests/sim/core/runner.h"
#include "tests/sim/verbs/control.h"

#define RIG_DEPTH 4
#define RIG_INLINE_SIZE 64
#define RIG_GRH_SIZE 40
#define RIG_BUFFER_SIZE 8192

enum rig_fabric {
	RIG_INFINIBAND,
	RIG_ROUTED_ROCE
};

struct rig_end {
	struct sim_device *device;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	/* What the steps below pass to the model. */
	struct ibv_qp_attr attributes;
	struct ibv_sge entry;
	struct ibv_send_wr request;
	size_t posted_size; /* receives take successive parts of the buffer */
	char buffer[RIG_BUFFER_SIZE];
};

/* Both are open, with a PD, a CQ and a region, when a test begins. */
extern struct rig_end rig_near, rig_far;

/* On both ends. RC queue pairs get a shared receive queue. */
void rig_create(enum ibv_qp_type type);
void rig_connect(enum ibv_qp_type type);
void rig_post_receive(struct rig_end *end, uint32_t size);
/* From the near end. */
void rig_post(enum ibv_wr_opcode opcode, uint32_t size);
/* Posts a receive and a request, and waits until the network is quiet. */
void rig_transfer(enum ibv_wr_opcode opcode, uint32_t size);
void rig_settle(void);
struct ibv_wc rig_await_completion(const struct rig_end *end);
int rig_move(struct rig_end *end, enum ibv_qp_state state, int mask);

/* Never returns. `phrase` is NULL if the steps are legal. */
void rig_run(enum rig_fabric fabric, void (*steps)(void), const char *phrase);

#define RIG_TEST(name, fabric, phrase) \
	static void name##_steps(void); \
	SIM_TEST(name, 1) \
	{ \
		rig_run(fabric, name##_steps, phrase); \
	} \
	static void name##_steps(void)

#define RIG_REJECTS(name, phrase) RIG_TEST(model_rejects_##name, RIG_INFINIBAND, phrase)
#define RIG_REJECTS_ON_ROCE(name, phrase) RIG_TEST(model_rejects_##name, RIG_ROUTED_ROCE, phrase)

#endif
