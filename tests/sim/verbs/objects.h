/*
 * The objects of the verbs model, each of which begins with its libibverbs structure.
 *
 * What a correct program may run into (a limit, an unreachable peer) is an error return or an
 * error completion. What only a wrong program does ends the run, even where some device would
 * forgive it.
 */
#ifndef BRAID_SIM_VERBS_OBJECTS_H
#define BRAID_SIM_VERBS_OBJECTS_H

#include <errno.h>

#include "tests/sim/model/refusals.h"
#include "tests/sim/verbs/control.h"

#define SIM_MAX_SGE 16
#define SIM_GRH_BYTES 40
#define SIM_PSN_MASK 0xffffffU

struct sim_context {
	struct ibv_context verbs;
	struct sim_device *device;
	struct sim_process *owner;
	int children; /* protection domains and completion queues */
	bool known_nonblocking, is_readable;
	bool is_dead; /* since the device failed, though that may work again */
	struct sim_queue events;
	int unacked_events;
};

struct sim_pd {
	struct ibv_pd verbs;
	int queues; /* queue pairs, shared receive queues and parent domains */
	/* Of a parent domain, which stands for that one and has a thread domain. */
	struct sim_pd *underlying;
	int *td_parents;
	struct sim_queue mrs, ahs;
	struct sim_queue revoked; /* regions that are gone, and whose keys peers may rightly hold */
};

struct sim_mr {
	struct ibv_mr verbs;
	uint64_t iova;
	unsigned access;
	uint64_t allocation_id; /* on a GPU, or else 0 */
	int requests;		/* posted and not yet finished */
};

/* The memory that a work request names. */
struct sim_scatter {
	size_t size;
	int count;
	bool written;
	struct sim_piece {
		char *memory;
		size_t size;
		struct sim_mr *mr;
	} pieces[SIM_MAX_SGE];
};

struct sim_path {
	struct ibv_ah_attr attributes;
	struct sim_device *destination; /* NULL if packets go nowhere */
	/* The source's GID slot when the path was made, and how often the table had changed. */
	struct ibv_gid_entry source_gid;
	unsigned gid_changes;
	unsigned destination_moves;
};

struct sim_ah {
	struct ibv_ah verbs;
	struct sim_path path;
	uint64_t made_at_ns;
	int requests;
};

struct sim_completion {
	struct ibv_wc verbs;
	struct sim_qp *qp; /* NULL once that is destroyed */
	bool is_receive;
	uint64_t send_slots_freed; /* in all, once this is polled */
};

struct sim_cq {
	union {
		struct ibv_cq verbs;
		struct ibv_cq_ex extended;
	};
	struct ibv_wc current; /* of an extended poll */
	bool is_armed, has_failed, is_in_poll, has_no_lock;
	uint64_t cleaned_until_ns; /* by a helper thread that destroys a queue pair */
	size_t locked_bytes;
	unsigned unacked_events;
	struct sim_queue completions;
	int users;
};

struct sim_receive {
	uint64_t id;
	struct sim_scatter scatter;
};

struct sim_receive_queue {
	struct sim_queue posted;
	uint32_t capacity, max_sge;
};

struct sim_srq {
	struct ibv_srq verbs;
	struct sim_receive_queue receives;
	int users;
	bool leaked_buffers, has_failed;
	size_t locked_bytes;
};

struct sim_send {
	struct ibv_send_wr request; /* its pointers to lists are stale */
	struct sim_scatter scatter;
	uint64_t number; /* counts the queue pair's posts */
	struct sim_ah *ah;
	char inline_bytes[];
};

struct sim_qp {
	union {
		struct ibv_qp verbs;
		struct ibv_qp_ex extended;
	};
	struct sim_context *context;
	struct sim_device *port; /* which lists it; the first, until it is given one */
	size_t locked_bytes;
	uint64_t serial; /* unlike the number, never reused */
	struct ibv_qp_cap capacity;
	bool signals_all;
	bool has_failed_by_itself; /* so the program may not know yet */
	bool fails_next_send;
	uint64_t free_ns; /* when its own ceiling lets it send again */
	struct ibv_qp_attr attributes;
	struct sim_path path;
	int unacked_events;

	struct sim_receive_queue own_receives;
	/* Set from RTR until the program has seen that no shared buffer is left with this QP. */
	bool may_hold_shared_buffer;
	struct sim_event last_receive;

	struct sim_queue sends; /* unfinished, oldest first */
	size_t transmitted;	/* how many of them are on their way */
	uint64_t posted, slots_freed;
	struct sim_event transmitter;

	uint32_t expected_psn;
	bool gap_reported;
	unsigned retries, rnr_retries;
	struct sim_event retry_timer;

	struct sim_queue
		unplaced; /* writes that were acknowledged, and are not yet all in memory */
	struct sim_event placer;
};

struct sim_wire {
	struct sim_packet packet;
	enum sim_wire_kind kind;
	struct sim_device *source, *destination;
	uint32_t source_qp, destination_qp;
	uint64_t source_serial;
	bool has_grh;
	uint32_t psn, key; /* the Q_Key, the rkey, or the code of the RNR timer */
	uint64_t address;
	size_t read_size;
	char payload[];
};

static inline struct sim_context *sim_context_of(struct ibv_context *context)
{
	return (struct sim_context *)context;
}

static inline const struct sim_device *sim_device_of(const struct sim_device *port)
{
	return port->first_port ? port->first_port : port;
}

/* NULL if there is no such port. */
static inline struct sim_device *sim_port_of(const struct sim_context *context, unsigned number)
{
	return number == 1 ? context->device : number == 2 ? context->device->second_port : NULL;
}

/* The queue pairs of all the device's ports, by index. NULL after the last. */
static inline struct sim_qp *sim_qp_of_device(const struct sim_device *port, size_t index)
{
	const struct sim_device *first = sim_device_of(port);

	if (index < first->qps.count || !first->second_port)
		return sim_queue_at(&first->qps, index);
	return sim_queue_at(&first->second_port->qps, index - first->qps.count);
}

/* That whose regions and address handles a queue of this domain may use. */
static inline struct sim_pd *sim_pd_of(struct ibv_pd *verbs)
{
	struct sim_pd *pd = (struct sim_pd *)verbs;

	return pd->underlying ? pd->underlying : pd;
}

/* What a wait for a neighbour in vain takes. */
#define SIM_NEIGHBOUR_NS BRAID_SECOND

static inline void sim_verbs_block(void)
{
	uint64_t extra_ns =
		sim_faults.longest_block_ns ? sim_below(sim_faults.longest_block_ns) : 0;

	if (sim_self()->is_on_errand)
		sim_charge(extra_ns);
	else
		sim_block(extra_ns, true);
}

static inline void *sim_refuse(int error)
{
	errno = error;
	return NULL;
}

/* device.c */
/* `object` is a queue pair, a completion queue or a shared receive queue; NULL for the device. */
void sim_event_raise(struct sim_context *context, enum ibv_event_type type, void *object);
void sim_event_announce(const struct sim_device *port, enum ibv_event_type type);
void sim_event_forget(struct sim_context *context, const void *object);

/* extended.c */
void sim_extend_context(struct verbs_context *context, const struct sim_device *device);

/* memory.c */
/* What a queue's ring takes of locked memory, as on mlx5. */
size_t sim_ring_bytes(size_t entry_count, size_t entry_size);
/* False if the process may not lock so much more. */
bool sim_lock(size_t size);
void sim_unlock(size_t size);
void sim_scatter_acquire(struct sim_scatter *scatter, struct ibv_pd *pd, const struct ibv_sge *list,
			 int count, bool written);
/* May be repeated. */
void sim_scatter_release(struct sim_scatter *scatter);
void sim_scatter_read(const struct sim_scatter *scatter, char *bytes);
void sim_scatter_write(const struct sim_scatter *scatter, size_t offset, const char *bytes,
		       size_t size);
/* Writes the first bytes of a request that goes on. */
void sim_scatter_tear(const struct sim_scatter *scatter, const char *bytes, size_t size);
/* NULL if the key was revoked. */
char *sim_memory_for_peer(struct ibv_pd *pd, uint32_t rkey, uint64_t address, size_t size,
			  unsigned access);

/* placement.c */
void sim_write_accept(struct sim_qp *qp, char *memory, const struct sim_wire *wire);
void sim_write_place_piece(struct sim_event *event);
void sim_write_place_all(struct sim_qp *qp);
/* Finishes the writes that came through a key which is about to go. */
void sim_write_place_through(const struct ibv_mr *mr);
/* For a queue pair that stops: some of what it had accepted lands now, and the rest never. */
void sim_write_abandon(struct sim_qp *qp);

/* path.c */
/* 0 or an errno. */
int sim_path_resolve(struct sim_path *path, struct sim_device *source,
		     const struct ibv_ah_attr *attributes);
struct sim_wire *sim_wire_create(struct sim_qp *qp, enum sim_wire_kind kind, size_t size);
/* Takes over the packet. Returns the time at which the NIC is done with it. */
uint64_t sim_wire_send(struct sim_qp *qp, struct sim_wire *wire, const struct sim_path *path,
		       uint32_t destination_qp);

/* completion.c */
void sim_complete(struct sim_qp *qp, struct sim_completion completion);
void sim_cq_forget(struct ibv_cq *cq, struct sim_qp *qp);
int sim_req_notify_cq(struct ibv_cq *verbs, int solicited_only);
int sim_poll_cq(struct ibv_cq *cq, int capacity, struct ibv_wc *completions);

/* receive.c */
int sim_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **bad);
int sim_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *request, struct ibv_recv_wr **bad);
/* False if no buffer is posted. */
bool sim_receive_place(struct sim_qp *qp, const struct sim_wire *wire);
/* False if no buffer is posted. */
bool sim_receive_flush_one(struct sim_qp *qp);
void sim_receive_queue_free(struct sim_receive_queue *queue);

/* qp.c */
struct sim_qp *sim_qp_find(const struct sim_device *device, uint32_t number);
/* The oldest unfinished send gets `status`, and the rest are flushed. */
void sim_qp_fail(struct sim_qp *qp, enum ibv_wc_status status);

/* send.c */
int sim_post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **bad);
void sim_send_transmit(struct sim_event *event);
void sim_send_wake(struct sim_qp *qp);
void sim_send_finish_oldest(struct sim_qp *qp, enum ibv_wc_status status);
void sim_send_free(struct sim_send *send);

/* ud.c and rc.c */
uint64_t sim_ud_transmit(struct sim_qp *qp, struct sim_send *send);
void sim_ud_arrive(struct sim_qp *qp, const struct sim_wire *wire);
/* 0 if the request must wait for earlier reads. */
uint64_t sim_rc_transmit(struct sim_qp *qp, struct sim_send *send);
void sim_rc_arrive(struct sim_qp *qp, const struct sim_wire *wire);
void sim_rc_time_out(struct sim_event *event);

#endif
