/* Simulated processes: coroutines that run straight-line code and give way only when they sleep. */
#ifndef BRAID_SIM_PROCESS_H
#define BRAID_SIM_PROCESS_H

#include "tests/sim/core/counters.h"
#include "tests/sim/core/engine.h"

/* Things a process must give back before it exits. */
enum sim_resource {
	SIM_TICKER,
	SIM_PMIX_FETCH,
	SIM_SOCKET,
	SIM_INTERFACE_LIST,
	SIM_DEVICE_LIST,
	SIM_DEVICE_CONTEXT,
	SIM_RC_QP,
	SIM_MAPPED_BYTES,
	SIM_REGISTERED_BYTES,
	SIM_LOCKED_BYTES, /* those, and the rings of queues */
	SIM_RESOURCE_COUNT
};

struct sim_process {
	int rank, local_rank;
	unsigned user;
	const char *mpi_call; /* that is on its stack */
	uint64_t cpus;	      /* a bit for each that it is bound to; 0 for all */
	struct sim_host *host;
	void (*body)(void *argument);
	void *argument;

	struct sim_coroutine *coroutine;
	struct sim_event resume;
	bool polling, awaits_waking, exited, killed;
	bool has_slow_yields, shares_cpu, was_displaced;
	uint64_t stopped_until_ns, last_activity_ns;

	/*
	 * If set, the application has a second thread, which does this while the first is blocked.
	 */
	void (*other_thread)(bool may_poll);
	bool is_blocked, is_on_errand;
	uint64_t
		charged_ns; /* what its calls to devices would have taken, since it last gave way */

	bool fork_protected, has_raised_lock_limit, is_under_checker;
	uint32_t endpoints_enabled, random_draws;
	struct sim_queue notices; /* the lines that braid printed */
	long held[SIM_RESOURCE_COUNT];
	long heap_bytes, heap_peak, allocation_count; /* the provider's */
	uint64_t counters[SIM_COUNTER_COUNT];
};

/* The process on whose behalf code is running, in its coroutine or in its ticker. */
struct sim_process *sim_self(void);
bool sim_is_acting(void);
void sim_act_as(struct sim_process *process);

/* Ranks are given out in the order of these calls. */
struct sim_process *sim_spawn(struct sim_host *host, void (*body)(void *), void *argument);
size_t sim_process_count(void);
struct sim_process *sim_process_at(size_t rank);
/* Runs until every process has exited or been killed. False if the deadline came first. */
bool sim_run(uint64_t deadline_ns);

_Noreturn void sim_exit(void);

static inline bool sim_is_gone(const struct sim_process *process)
{
	return process->exited || process->killed;
}

bool sim_in_coroutine(void);
void sim_sleep(uint64_t duration_ns);
/*
 * For a model to call where the real call may block. The process's other thread then takes the
 * worker's lock, which must be free.
 */
void sim_block(uint64_t duration_ns, bool may_poll);
/* For a model to call with the time that the real call takes. The clock does not move. */
void sim_charge(uint64_t duration_ns);
/* If it is set, a poll that is charged more fails the run. */
extern uint64_t sim_longest_poll_ns;
void sim_begin_poll(void);
void sim_end_poll(void);
/* The time between two polls. It grows while nothing happens, and sim_stir cuts it short. */
void sim_poll_gap(void);
void sim_stir(struct sim_process *process);
/* A sleep that only sim_wake cuts short. */
void sim_await_waking(uint64_t limit_ns);
void sim_wake(struct sim_process *process, uint64_t delay_ns);

/* As SIGSTOP and a later SIGCONT: the ticker stops too, while the NIC carries on. */
void sim_stop(struct sim_process *process, uint64_t duration_ns);
/* As SIGKILL, for a process other than the caller. */
void sim_kill(struct sim_process *process);
/* The same for the caller. */
_Noreturn void sim_die(void);

uint64_t sim_total(enum sim_counter counter);
const char *sim_counter_name(enum sim_counter counter);
void sim_print_totals(const uint64_t totals[SIM_COUNTER_COUNT]);

#endif
