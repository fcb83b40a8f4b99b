/* Counters. Reading one drives progress, as reading a completion queue does. */
#include "fabric/unsupported.h"
#include "fabric/wait.h"

static struct braid_cntr *cntr_of(struct fid_cntr *fid)
{
	return container_of(fid, struct braid_cntr, fid);
}

bool braid_cntr_take_news(struct braid_cntr *cntr)
{
	bool has_news =
		cntr->seen_successes != cntr->successes || cntr->seen_failures != cntr->failures;

	cntr->seen_successes = cntr->successes;
	cntr->seen_failures = cntr->failures;
	return has_news;
}

static uint64_t poll_and_read(struct braid_cntr *cntr, const uint64_t *value, uint64_t *seen)
{
	struct braid_worker *worker = braid_seat_enter(&cntr->seat);
	bool is_idle = braid_progress(worker);
	uint64_t result = *seen = *value;

	braid_leave(worker);
	if (is_idle)
		braid_rest(worker);
	return result;
}

static uint64_t read_successes(struct fid_cntr *fid)
{
	struct braid_cntr *cntr = cntr_of(fid);

	return poll_and_read(cntr, &cntr->successes, &cntr->seen_successes);
}

static uint64_t read_failures(struct fid_cntr *fid)
{
	struct braid_cntr *cntr = cntr_of(fid);

	return poll_and_read(cntr, &cntr->failures, &cntr->seen_failures);
}

static int change(struct braid_cntr *cntr, uint64_t *value, bool is_relative, uint64_t operand)
{
	struct braid_worker *worker = braid_seat_enter(&cntr->seat);

	*value = (is_relative ? *value : 0) + operand;
	braid_waiter_note_change(&cntr->waiter);
	braid_leave(worker);
	return 0;
}

static int add_successes(struct fid_cntr *fid, uint64_t value)
{
	return change(cntr_of(fid), &cntr_of(fid)->successes, true, value);
}

static int set_successes(struct fid_cntr *fid, uint64_t value)
{
	return change(cntr_of(fid), &cntr_of(fid)->successes, false, value);
}

static int add_failures(struct fid_cntr *fid, uint64_t value)
{
	return change(cntr_of(fid), &cntr_of(fid)->failures, true, value);
}

static int set_failures(struct fid_cntr *fid, uint64_t value)
{
	return change(cntr_of(fid), &cntr_of(fid)->failures, false, value);
}

struct waiting {
	struct braid_cntr *cntr;
	uint64_t threshold, failures;
	int result;
};

/* A failure from before the call ends it too, unless the application has seen that one. */
static bool has_outcome(void *argument)
{
	struct waiting *waiting = argument;
	struct braid_cntr *cntr = waiting->cntr;

	if (cntr->successes >= waiting->threshold)
		waiting->result = 0;
	else if (cntr->failures != waiting->failures)
		waiting->result = -FI_EAVAIL;
	if (waiting->result == -FI_EAVAIL)
		cntr->seen_failures = cntr->failures;
	return waiting->result != -FI_ETIMEDOUT;
}

static int await_threshold(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
	struct braid_cntr *cntr = cntr_of(fid);
	struct waiting waiting = {.cntr = cntr, .threshold = threshold, .result = -FI_ETIMEDOUT};
	struct braid_worker *worker = braid_seat_enter(&cntr->seat);

	waiting.failures = braid_min(cntr->seen_failures, cntr->failures);
	braid_leave(worker);
	braid_wait(worker, &cntr->waiter, has_outcome, &waiting, braid_deadline_ns(timeout_ms));
	return waiting.result;
}

static int control(struct fid *fid, int command, void *argument)
{
	struct braid_cntr *cntr = container_of(fid, struct braid_cntr, fid.fid);

	return braid_seat_wait_control(&cntr->seat, &cntr->waiter, cntr->wait_object, command,
				       argument);
}

static int close_cntr(struct fid *fid)
{
	struct braid_cntr *cntr = container_of(fid, struct braid_cntr, fid.fid);
	int error =
		braid_domain_release_waiter(cntr->domain, &cntr->users, &cntr->seat, &cntr->waiter);

	if (!error)
		free(cntr);
	return error;
}

int braid_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attributes,
		    struct fid_cntr **opened, void *context)
{
	static struct fi_ops generic_ops = BRAID_GENERIC_OPS(close_cntr, BRAID_NO_BIND, control);
	static struct fi_ops_cntr ops = {.size = sizeof(ops),
					 .read = read_successes,
					 .readerr = read_failures,
					 .add = add_successes,
					 .set = set_successes,
					 .wait = await_threshold,
					 .adderr = add_failures,
					 .seterr = set_failures};

	if (!attributes || attributes->flags)
		return -FI_EINVAL;
	if (attributes->events != FI_CNTR_EVENTS_COMP ||
	    !braid_wait_object_is_served(attributes->wait_obj))
		return -FI_ENOSYS;

	struct braid_cntr *cntr = braid_allocate_lines(sizeof(*cntr));
	if (!cntr ||
	    braid_domain_hold(container_of(domain, struct braid_domain, fid), &cntr->seat)) {
		free(cntr);
		return -FI_ENOMEM;
	}
	cntr->fid = (struct fid_cntr){{FI_CLASS_CNTR, context, &generic_ops}, &ops};
	cntr->domain = container_of(domain, struct braid_domain, fid);
	cntr->wait_object = attributes->wait_obj;
	braid_waiter_init(&cntr->waiter);
	*opened = &cntr->fid;
	return 0;
}
