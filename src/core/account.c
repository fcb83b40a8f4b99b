/*
 * A context's *account* of itself, in notes. To tell of its waits, it first watches the application
 * for a moment: whether that polls, and in which MPI call. It sounds its rails meanwhile.
 */
#include "base/inquiry.h"
#include "base/log.h"
#include "core/internal.h"

#define WATCH_NS (400 * BRAID_MS)
/* An application that makes fewer in that time is taken to be computing. */
#define POLLS_OF_A_WAIT 8
/* Those whose waits are told, by one endpoint and in a whole job. */
#define PEERS_MAX 64
#define PEERS_MAX_IN_JOB 16
/* Of a job's processes on a host. They share its rails, so more would only add load. */
#define SOUNDERS_MAX 4

typedef void worker_fn(struct braid_watch *watch, struct braid_worker *worker);

static void visit_workers(struct braid_context *context, worker_fn *visit)
{
	braid_list_each (struct braid_worker, worker, &context->active, active_link) {
		braid_lock_for_control(&worker->lock);
		visit(&context->watch, worker);
		braid_unlock(&worker->lock);
	}
}

static bool is_of_own_job(const struct braid_listening *listening)
{
	return listening->user == braid_identity().user &&
	       listening->group == braid_identity().group;
}

/*
 * A stopped process cannot say so. Each process tells of those that follow it on its host, up to
 * the next that runs. Returns its own place among them.
 */
static unsigned look_at_neighbours(struct braid_watch *watch)
{
	struct braid_listening *list;
	ssize_t listed = braid_inquiry_list(&list);
	unsigned count = 0, place = 0;

	for (ssize_t i = 0; i < listed; i++) {
		if (!is_of_own_job(&list[i]) ||
		    (count && list[i].process == list[count - 1].process))
			continue;
		place = list[i].process == braid_host_process_id() ? count : place;
		list[count++] = list[i];
	}
	for (unsigned step = 1; step < count; step++) {
		const struct braid_listening *next = &list[(place + step) % count];

		if (!braid_process_is_stopped(next->process))
			break;
		braid_account_add(&watch->findings,
				  (struct braid_note){.kind = BRAID_NOTE_STOPPED,
						      .stopped = {next->rank, next->process}});
	}
	free(list);
	watch->self.neighbour_count = braid_identity().is_group_sure ? count : 0;
	return place;
}

static void start_watching(struct braid_watch *watch, struct braid_worker *worker)
{
	worker->wants_call = watch->topics & BRAID_OF_WAITS;
	*worker->call = '\0';
	worker->poll_count_at_watch = worker->poll_count;
	braid_each_endpoint (endpoint, worker)
		braid_hub_start_sounding(braid_endpoint_hub(endpoint), watch->sounds);
}

static void sound(struct braid_watch *watch BRAID_UNUSED, struct braid_worker *worker)
{
	braid_each_endpoint (endpoint, worker)
		braid_hub_sound(braid_endpoint_hub(endpoint));
}

static enum braid_activity activity_of(struct braid_worker *worker)
{
	braid_each_endpoint (endpoint, worker)
		if (braid_engine_is_closing(&endpoint->engine))
			return BRAID_CLOSES;
	if (worker->poll_count - worker->poll_count_at_watch >= POLLS_OF_A_WAIT)
		return BRAID_POLLS;
	return worker->armed_count ? BRAID_SLEEPS : BRAID_COMPUTES;
}

static void note_endpoint(struct braid_watch *watch, struct braid_endpoint *endpoint)
{
	struct braid_process_note *self = &watch->self;
	struct braid_hub *hub = braid_endpoint_hub(endpoint);
	const struct braid_receiver *receiver =
		braid_accessor_receiver(braid_engine_accessor(&endpoint->engine));

	if (!self->id && braid_hub_takes_censuses(hub))
		self->id = braid_hub_self(hub)->id;
	if (!*self->route)
		braid_append(self->route, sizeof(self->route), "%s",
			     braid_engine_route(&endpoint->engine));
	self->job_size = braid_hub_job_size(hub) ?: self->job_size;
	self->quiet_ns = braid_min(self->quiet_ns, braid_hub_quiet_ns(hub));
	self->unexpected_bytes += braid_receiver_unexpected_bytes(receiver);
	self->unexpected_count += braid_receiver_unexpected_count(receiver);
	braid_hub_note_links(hub, &watch->findings);
	if (watch->topics & BRAID_OF_WAITS)
		self->peers_left_out += braid_engine_note_waits(
			&endpoint->engine,
			watch->topics & BRAID_OF_WHOLE_JOB ? PEERS_MAX_IN_JOB : PEERS_MAX,
			&watch->findings);
}

static void note_worker(struct braid_watch *watch, struct braid_worker *worker)
{
	watch->self.activity = braid_max(watch->self.activity, activity_of(worker));
	if (*worker->call)
		memcpy(watch->self.call, worker->call, sizeof(worker->call));
	worker->wants_call = false;
	braid_each_endpoint (endpoint, worker)
		note_endpoint(watch, endpoint);
}

static void note_settings(struct braid_account *account, const struct braid_settings *settings)
{
	for (size_t i = 0; i < BRAID_SETTING_COUNT; i++) {
		struct braid_note note = {.kind = BRAID_NOTE_SETTING,
					  .setting.given = settings->given[i]};

		braid_append(note.setting.name, sizeof(note.setting.name), "%s",
			     braid_setting_at(i)->name);
		if (!braid_given_is_default(settings, i))
			braid_account_add(account, note);
	}
}

static void start(struct braid_context *context, unsigned topics, uint64_t now_ns)
{
	struct braid_watch *watch = &context->watch;
	struct braid_identity identity = braid_identity();
	uint64_t node = braid_host_node_hash();
	uint32_t process = braid_host_process_id();

	braid_account_forget(context);
	*watch = (struct braid_watch){
		.topics = topics,
		.ends_at_ns = now_ns + (topics & BRAID_OF_WAITS ? WATCH_NS : 0),
		.findings.author = node ^ ((uint64_t)identity.rank << 32 | process),
		.self = {.node = node,
			 .process = process,
			 .rank = identity.rank,
			 .job_size = identity.job_size,
			 .quiet_ns = UINT64_MAX,
			 .release = PACKAGE_VERSION}};
	braid_host_name(watch->self.host, sizeof(watch->self.host));
	memcpy(watch->self.job, identity.job, sizeof(identity.job));
	/* The first use loads the unwinder, which the application should not wait for. */
	if (topics & BRAID_OF_WAITS)
		braid_name_mpi_call((char[BRAID_CALL_SIZE]){""});
	if (topics == (BRAID_OF_WHOLE_JOB | BRAID_OF_WAITS))
		watch->sounds = look_at_neighbours(watch) < SOUNDERS_MAX;
	visit_workers(context, start_watching);
}

static void finish(struct braid_context *context, uint64_t now_ns)
{
	struct braid_watch *watch = &context->watch;
	struct braid_account whole = {.author = watch->findings.author};

	visit_workers(context, note_worker);
	note_settings(&watch->findings, &context->shared.settings);
	braid_cache_count(&context->shared.cache, &watch->self.cache_hits,
			  &watch->self.cache_misses);
	braid_account_add(&whole,
			  (struct braid_note){.kind = BRAID_NOTE_PROCESS, .process = watch->self});
	braid_notes_append(&whole.notes, braid_notes_pending(&watch->findings.notes));
	braid_notes_clear(&watch->findings.notes);
	watch->findings = whole;
	watch->ends_at_ns = 0;
	watch->finished_at_ns = now_ns;
}

const struct braid_notes *braid_account_since(void *argument, unsigned topics, uint64_t since_ns)
{
	struct braid_watch *watch = &((struct braid_context *)argument)->watch;

	topics &= BRAID_OF_WHOLE_JOB | BRAID_OF_WAITS;
	if (watch->topics == topics && watch->finished_at_ns >= since_ns)
		return &watch->findings.notes;
	/* The longer kind goes first, so that frequent questions for counters cannot starve it. */
	watch->wanted_topics = braid_max(watch->wanted_topics, topics);
	watch->is_wanted = true;
	return NULL;
}

bool braid_account_advance(struct braid_context *context)
{
	struct braid_watch *watch = &context->watch;
	uint64_t now_ns = braid_host_now_ns();

	if (!watch->ends_at_ns && !watch->is_wanted)
		return false;
	if (!watch->ends_at_ns)
		start(context, watch->wanted_topics, now_ns);
	if (now_ns >= watch->ends_at_ns)
		finish(context, now_ns);
	else if (watch->sounds)
		visit_workers(context, sound);
	watch->wanted_topics = watch->is_wanted = 0;
	return true;
}

void braid_account_forget(struct braid_context *context)
{
	braid_notes_clear(&context->watch.findings.notes);
	context->watch.finished_at_ns = 0;
}
