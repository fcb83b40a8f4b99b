/*
 * Coroutines and their scheduling. A coroutine is entered once through ucontext; later switches
 * use sigsetjmp, which unlike swapcontext makes no system call.
 */

#include "tests/sim/core/process.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <setjmp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/sim/core/sanitizer.h"

#define STACK_SIZE (512 * SIM_KIB)
#define STACK_GUARD_SIZE (64 * SIM_KIB)
#define SHORTEST_GAP_NS 150
#define LONGEST_GAP_NS (2 * BRAID_MS)
/* Past every deadline, and short of overflowing the clock. */
#define LONGEST_SLEEP_NS (UINT64_MAX / 4)
/* braid reads the clock once in 16 polls, so its timers run at most an eighth late. */
#define IDLE_TIME_PER_GAP 128

struct sim_coroutine {
	sigjmp_buf registers;
	bool started;
	const void *stack;
	size_t stack_size;
	void *sanitizer_state;
};

static struct sim_queue processes;
static struct sim_process *current;
static struct sim_coroutine scheduler = {.started = true};
static struct sim_coroutine *running = &scheduler;
static size_t alive;
static uint64_t run_deadline_ns;

struct sim_process *sim_self(void)
{
	SIM_REQUIRE(current, "a model was called from outside any simulated process");
	return current;
}

bool sim_is_acting(void)
{
	return current;
}

void sim_act_as(struct sim_process *process)
{
	current = process;
	sim_trace_as(process ? process->rank : -1);
}

bool sim_in_coroutine(void)
{
	return running != &scheduler;
}

static void coroutine_main(void);

static void start(struct sim_coroutine *coroutine)
{
	static ucontext_t context;

	coroutine->started = true;
	getcontext(&context);
	context.uc_stack.ss_sp = (void *)coroutine->stack;
	context.uc_stack.ss_size = coroutine->stack_size;
	makecontext(&context, coroutine_main, 0);
	setcontext(&context);
}

/*
 * The C library's own siglongjmp. A switch abandons no frame, so AddressSanitizer's version would
 * clean the stack for nothing, with a system call that doubles the time of a simulation.
 */
static void jump(sigjmp_buf registers)
{
	static void (*plain_jump)(sigjmp_buf, int);

	if (!plain_jump)
		plain_jump = dlsym(dlopen(LIBC_SO, RTLD_LAZY), "siglongjmp");
	plain_jump(registers, 1);
}

static void switch_to(struct sim_coroutine *target)
{
	if (sigsetjmp(running->registers, 0)) {
		SIM_FINISH_SWITCH(running->sanitizer_state, NULL, NULL);
		return;
	}
	SIM_START_SWITCH(&running->sanitizer_state, target->stack, target->stack_size);
	running = target;
	if (target->started)
		jump(target->registers);
	start(target);
}

static void check_nothing_is_held(const struct sim_process *process)
{
	static const char *const names[SIM_RESOURCE_COUNT] = {
		[SIM_TICKER] = "ticker",
		[SIM_PMIX_FETCH] = "PMIx fetch",
		[SIM_SOCKET] = "UDP socket",
		[SIM_INTERFACE_LIST] = "interface list",
		[SIM_DEVICE_LIST] = "device list",
		[SIM_DEVICE_CONTEXT] = "device context",
		[SIM_RC_QP] = "RC queue pair",
		[SIM_MAPPED_BYTES] = "mapped bytes",
		[SIM_REGISTERED_BYTES] = "registered bytes",
		[SIM_LOCKED_BYTES] = "locked bytes",
	};

	for (int i = 0; i < SIM_RESOURCE_COUNT; i++)
		SIM_REQUIRE(!process->held[i], "leaked at exit: %s (%ld)", names[i],
			    process->held[i]);
}

void sim_exit(void)
{
	check_nothing_is_held(current);
	SIM_TRACE("exits", 0);
	current->exited = true;
	alive--;
	switch_to(&scheduler);
	sim_fail("a process ran after its exit");
}

static void coroutine_main(void)
{
	SIM_FINISH_SWITCH(NULL, &scheduler.stack, &scheduler.stack_size);
	current->body(current->argument);
	sim_exit();
}

static void resume(struct sim_event *event)
{
	struct sim_process *process = SIM_CONTAINER(event, struct sim_process, resume);

	if (sim_now() < process->stopped_until_ns) {
		sim_schedule(event, process->stopped_until_ns);
		return;
	}
	sim_act_as(process);
	switch_to(process->coroutine);
	sim_act_as(NULL);
}

struct sim_process *sim_spawn(struct sim_host *host, void (*body)(void *), void *argument)
{
	struct sim_process *process = sim_allocate(sizeof(*process));
	char *stack = mmap(NULL, STACK_GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	SIM_REQUIRE(stack != MAP_FAILED && !mprotect(stack, STACK_GUARD_SIZE, PROT_NONE),
		    "no memory for a stack");
	*process = (struct sim_process){
		.rank = processes.count,
		.host = host,
		.body = body,
		.argument = argument,
		.coroutine = sim_allocate(sizeof(struct sim_coroutine)),
		.resume.fire = resume,
	};
	process->coroutine->stack = stack + STACK_GUARD_SIZE;
	process->coroutine->stack_size = STACK_SIZE;
	sim_queue_push(&processes, process);
	sim_schedule(&process->resume, sim_now());
	alive++;
	return process;
}

size_t sim_process_count(void)
{
	return processes.count;
}

struct sim_process *sim_process_at(size_t rank)
{
	return sim_queue_at(&processes, rank);
}

bool sim_run(uint64_t deadline_ns)
{
	run_deadline_ns = deadline_ns;
	while (alive && sim_now() <= deadline_ns && sim_step())
		continue;
	return !alive;
}

void sim_sleep(uint64_t duration_ns)
{
	uint64_t due_ns = sim_now() + duration_ns;

	SIM_REQUIRE(sim_in_coroutine(), "the ticker blocked");
	current->charged_ns = 0;
	if (due_ns >= current->stopped_until_ns && due_ns <= run_deadline_ns && sim_skip_to(due_ns))
		return;
	sim_schedule(&current->resume, due_ns);
	switch_to(&scheduler);
}

uint64_t sim_longest_poll_ns;

void sim_charge(uint64_t duration_ns)
{
	sim_self()->charged_ns += duration_ns;
}

void sim_begin_poll(void)
{
	sim_self()->charged_ns = 0;
}

void sim_end_poll(void)
{
	SIM_REQUIRE(!sim_longest_poll_ns || sim_self()->charged_ns <= sim_longest_poll_ns,
		    "one poll took %" PRIu64 " ns", sim_self()->charged_ns);
}

void sim_poll_gap(void)
{
	struct sim_process *process = sim_self();
	uint64_t gap_ns = (sim_now() - process->last_activity_ns) / IDLE_TIME_PER_GAP;

	process->polling = true;
	sim_sleep(SHORTEST_GAP_NS + (gap_ns < LONGEST_GAP_NS ? gap_ns : LONGEST_GAP_NS));
	process->polling = false;
}

void sim_stir(struct sim_process *process)
{
	uint64_t soon_ns = sim_now() + SHORTEST_GAP_NS;

	process->last_activity_ns = sim_now();
	if (process->polling && process->resume.position && process->resume.due_ns > soon_ns)
		sim_schedule(&process->resume, soon_ns);
}

void sim_await_waking(uint64_t limit_ns)
{
	struct sim_process *process = sim_self();

	process->counters[SIM_SLEEPS]++;
	process->awaits_waking = true;
	sim_sleep(limit_ns < LONGEST_SLEEP_NS ? limit_ns : LONGEST_SLEEP_NS);
	process->awaits_waking = false;
}

void sim_wake(struct sim_process *process, uint64_t delay_ns)
{
	if (process->awaits_waking && process->resume.position &&
	    process->resume.due_ns > sim_now() + delay_ns)
		sim_schedule(&process->resume, sim_now() + delay_ns);
}

void sim_stop(struct sim_process *process, uint64_t duration_ns)
{
	SIM_TRACE("rank %ld stops for %ld ns", process->rank, duration_ns);
	process->counters[SIM_STOPS]++;
	process->stopped_until_ns = sim_now() + duration_ns;
}

void sim_kill(struct sim_process *process)
{
	SIM_TRACE("rank %ld is killed", process->rank);
	sim_cancel(&process->resume);
	process->killed = true;
	/* What it holds is no leak. */
	SIM_KEEP_REACHABLE(process->coroutine->stack, process->coroutine->stack_size);
	alive--;
}

void sim_die(void)
{
	sim_kill(current);
	switch_to(&scheduler);
	sim_fail("a process ran after its death");
}

uint64_t sim_total(enum sim_counter counter)
{
	const struct sim_process *process;
	uint64_t total = 0;

	for (size_t i = 0; (process = sim_queue_at(&processes, i)); i++)
		total += process->counters[counter];
	return total;
}

const char *sim_counter_name(enum sim_counter counter)
{
#define COUNTER_NAME(name) #name,
	static const char *const names[] = {SIM_EACH_COUNTER(COUNTER_NAME)
						    SIM_EACH_RAIL_COUNTER(COUNTER_NAME)};

	return names[counter];
}

void sim_print_totals(const uint64_t totals[SIM_COUNTER_COUNT])
{
	printf("# totals:");
	for (int i = 0; i < SIM_COUNTER_COUNT; i++)
		if (totals[i])
			printf(" %s=%" PRIu64, sim_counter_name(i), totals[i]);
	printf("\n");
}

void sim_block(uint64_t duration_ns, bool may_poll)
{
	struct sim_process *self = sim_self();

	/* An errand for which there is no helper runs under the lock. */
	if (!self->other_thread || self->is_blocked || !sim_in_coroutine() ||
	    self->counters[SIM_REFUSED_CALLS])
		return;
	self->is_blocked = true;
	self->counters[SIM_BLOCKED_CALLS]++;
	if (duration_ns)
		sim_sleep(duration_ns);
	self->other_thread(may_poll);
	self->is_blocked = false;
}
