/* The background thread of base/host.h. It is an event, so it runs between a process's calls. */
#include "tests/sim/model/ticker.h"

#include <poll.h>
#include <stdlib.h>

#include "base/common.h"
#include "tests/sim/model/sockets.h"

#define LONGEST_WAKE_UP_NS (60 * BRAID_US)

struct braid_ticker {
	struct sim_event event;
	struct sim_process *process;
	braid_tick_fn *tick;
	braid_caller_fn *take_caller;
	void *argument;
	bool is_roused;
	struct braid_nap nap;
};

static struct sim_queue tickers;

uint64_t sim_wake_up_ns(void)
{
	return 1 + sim_below(LONGEST_WAKE_UP_NS);
}

void braid_host_rouse_ticker(struct braid_ticker *ticker)
{
	if (ticker->is_roused)
		return;
	ticker->is_roused = true;
	sim_schedule(&ticker->event, sim_now() + sim_wake_up_ns());
}

void sim_note_readable(int descriptor)
{
	struct braid_ticker *ticker;

	for (size_t i = 0; (ticker = sim_queue_at(&tickers, i)); i++) {
		for (unsigned j = 0; !ticker->is_roused && j < ticker->nap.file_count; j++) {
			if (ticker->nap.files[j] == descriptor) {
				ticker->process->counters[SIM_NAPS_CUT_SHORT]++;
				braid_host_rouse_ticker(ticker);
			}
		}
	}
}

void sim_call_ticker(const struct sim_process *process, int connection)
{
	struct braid_ticker *ticker;

	for (size_t i = 0; (ticker = sim_queue_at(&tickers, i)); i++) {
		if (ticker->process == process && ticker->take_caller) {
			ticker->take_caller(ticker->argument, connection);
			braid_host_rouse_ticker(ticker);
			return;
		}
	}
	sim_fail("the process has no context to ask");
}

static bool has_readable_file(const struct braid_nap *nap)
{
	struct pollfd files[BRAID_NAP_FILES_MAX];
	unsigned count = 0;

	for (unsigned i = 0; i < nap->file_count; i++) {
		const struct sim_socket *udp = sim_socket_find(nap->files[i]);

		if (!udp)
			files[count++] = (struct pollfd){nap->files[i], POLLIN, 0};
		else if (udp->datagrams.count)
			return true;
	}
	return count && poll(files, count, 0) > 0;
}

static void run_tick(struct sim_event *event)
{
	struct braid_ticker *ticker = SIM_CONTAINER(event, struct braid_ticker, event);
	struct sim_process *process = ticker->process;

	if (process->killed)
		return;
	if (sim_now() < process->stopped_until_ns) {
		/* Either thread may be the first to run afterwards. */
		sim_schedule(event, process->stopped_until_ns + sim_below(2));
		return;
	}
	sim_act_as(process);
	process->counters[SIM_WAKE_UPS]++;
	ticker->is_roused = false;
	ticker->nap.duration_ns = ticker->nap.file_count = 0;
	sim_begin_poll();
	ticker->tick(ticker->argument, &ticker->nap);
	sim_end_poll();
	if (has_readable_file(&ticker->nap))
		braid_host_rouse_ticker(ticker);
	if (!ticker->is_roused)
		sim_schedule(event, sim_now() + ticker->nap.duration_ns + sim_wake_up_ns());
	sim_act_as(NULL);
}

struct braid_ticker *braid_host_start_ticker(braid_tick_fn *tick, braid_caller_fn *take_caller,
					     void *argument)
{
	if (SIM_REFUSES())
		return NULL;

	struct braid_ticker *ticker = sim_allocate(sizeof(*ticker));

	*ticker = (struct braid_ticker){.event.fire = run_tick,
					.process = sim_self(),
					.tick = tick,
					.take_caller = take_caller,
					.argument = argument};
	ticker->process->held[SIM_TICKER]++;
	sim_queue_push(&tickers, ticker);
	braid_host_rouse_ticker(ticker);
	return ticker;
}

void braid_host_stop_ticker(struct braid_ticker *ticker)
{
	ticker->process->held[SIM_TICKER]--;
	sim_cancel(&ticker->event);
	sim_queue_remove(&tickers, ticker);
	free(ticker);
}
