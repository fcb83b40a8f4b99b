/*
 * Serves braid-info. All of it runs on the progress thread, so a rank that computes answers as
 * soon as one that polls, and the application's calls have nothing to test for.
 */
#include <sys/socket.h>
#include <unistd.h>

#include "base/inquiry.h"
#include "core/internal.h"

#define NAP_NS (4 * BRAID_MS)
#define CALLERS_MAX 8
/* A caller may never ask, or never read. */
#define CALL_NS (15 * BRAID_SECOND)

struct caller {
	struct braid_list link;
	int connection;
	uint64_t called_at_ns, serial;
	unsigned topics;
	bool has_asked, needs_account, awaits_census, has_ended;
	struct braid_notes notes;
};

void braid_take_caller(void *argument, int connection)
{
	struct braid_context *context = argument;
	struct caller *caller = braid_list_length(&context->callers) < CALLERS_MAX
					? calloc(1, sizeof(*caller))
					: NULL;

	if (!caller) {
		close(connection);
		return;
	}
	*caller = (struct caller){.connection = connection,
				  .called_at_ns = braid_host_now_ns(),
				  .serial = ++context->caller_count};
	braid_list_append(&context->callers, &caller->link);
}

static void hang_up(struct caller *caller)
{
	braid_list_remove(&caller->link);
	close(caller->connection);
	braid_notes_clear(&caller->notes);
	free(caller);
}

void braid_inquiries_close(struct braid_context *context)
{
	braid_list_each_safe (struct caller, caller, &context->callers, link)
		hang_up(caller);
	braid_account_forget(context);
}

/* By the oldest endpoint that can, since the other ranks have most likely one like it. */
static void start_census(struct braid_context *context, const struct caller *caller)
{
	bool has_started = false;

	braid_list_each (struct braid_worker, worker, &context->active, active_link) {
		braid_lock_for_control(&worker->lock);
		braid_each_endpoint (endpoint, worker)
			if (!has_started && braid_hub_takes_censuses(braid_endpoint_hub(endpoint)))
				has_started =
					braid_census_start(braid_engine_censuses(&endpoint->engine),
							   caller->serial, caller->topics);
		braid_unlock(&worker->lock);
	}
}

/* A caller of another version learns ours from the first note, and gets no more. */
static void take_question(struct braid_context *context, struct caller *caller)
{
	struct braid_note note, bytes;
	ssize_t size = recv(caller->connection, &bytes, sizeof(bytes), 0);

	if (size < 0 && errno == EAGAIN)
		return;
	caller->has_asked = true;
	braid_notes_add(&caller->notes, (struct braid_note){.kind = BRAID_NOTE_HERE});
	if (size <= 0 || !braid_note_read(&(struct iovec){&bytes, size}, &note) ||
	    note.kind != BRAID_NOTE_QUESTION)
		return;
	caller->topics = note.question.topics;
	caller->needs_account = true;
	if (caller->topics & BRAID_OF_WHOLE_JOB)
		start_census(context, caller);
}

static bool collect(void *context, uint64_t serial, struct iovec notes)
{
	braid_list_each (struct caller, caller, &((struct braid_context *)context)->callers, link) {
		if (caller->serial == serial) {
			braid_notes_append(&caller->notes, notes);
			return caller->awaits_census = true;
		}
	}
	return false;
}

static bool advance_censuses(struct braid_context *context, struct braid_worker *worker)
{
	static const struct braid_census_upcalls upcalls = {braid_account_since, collect};
	bool is_under_way = false;

	if (!worker->attention.has_census)
		return false;
	braid_lock_for_control(&worker->lock);
	braid_each_endpoint (endpoint, worker)
		is_under_way |= braid_censuses_advance(braid_engine_censuses(&endpoint->engine),
						       &upcalls, context);
	worker->attention.has_census = is_under_way;
	braid_unlock(&worker->lock);
	return is_under_way;
}

/* False once it has had all, or has gone. */
static bool answer(struct braid_context *context, struct caller *caller)
{
	const struct braid_notes *account =
		caller->needs_account
			? braid_account_since(context, caller->topics, caller->called_at_ns)
			: NULL;
	struct iovec notes;

	if (account) {
		braid_notes_append(&caller->notes, braid_notes_pending(account));
		caller->needs_account = false;
	}
	if (caller->has_asked && !caller->needs_account && !caller->awaits_census &&
	    !caller->has_ended) {
		braid_notes_add(&caller->notes, (struct braid_note){.kind = BRAID_NOTE_END});
		caller->has_ended = true;
	}
	/* A census that is still under way says so again before the next call. */
	caller->awaits_census = false;
	while ((notes = braid_notes_front(&caller->notes, BRAID_INQUIRY_MESSAGE_MAX)).iov_len) {
		if (send(caller->connection, notes.iov_base, notes.iov_len, MSG_NOSIGNAL) < 0)
			return errno == EAGAIN;
		braid_notes_drop(&caller->notes, notes.iov_len);
	}
	return !caller->has_ended;
}

void braid_inquiries_serve(struct braid_context *context, struct braid_nap *nap)
{
	bool is_busy = !braid_list_is_empty(&context->callers);

	braid_list_each (struct caller, caller, &context->callers, link)
		if (!caller->has_asked)
			take_question(context, caller);
	braid_list_each (struct braid_worker, worker, &context->active, active_link)
		is_busy |= advance_censuses(context, worker);
	braid_list_each_safe (struct caller, caller, &context->callers, link)
		if (!answer(context, caller) ||
		    braid_host_now_ns() - caller->called_at_ns >= CALL_NS)
			hang_up(caller);
	if (braid_account_advance(context) || is_busy)
		nap->duration_ns = braid_min(nap->duration_ns, NAP_NS);
	else
		braid_account_forget(context);
}
