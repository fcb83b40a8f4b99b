/* Puts a question to the braid processes of this host, or through one of them to its whole job. */
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/inquiry.h"
#include "base/seqpacket.h"
#include "tools/info/info.h"

/* For a process to say that it has the question. It may be waiting for a processor. */
#define HERE_NS (2 * BRAID_SECOND)
/* A census ends by itself within half of this. */
#define ANSWER_NS (10 * BRAID_SECOND)
#define ROOTS_TRIED 3

/* Those of one job, in which those of one process are together. */
struct listeners {
	const struct braid_listening *all;
	size_t count;
};

static int call(const struct braid_listening *listening, unsigned topics)
{
	struct braid_note question = {.version = BRAID_WIRE_VERSION,
				      .kind = BRAID_NOTE_QUESTION,
				      .question.topics = topics};
	int connection = braid_inquiry_call(listening);

	if (connection >= 0)
		send(connection, &question, braid_note_size(question.kind), MSG_NOSIGNAL);
	return connection;
}

/* False at the end of the answer. */
static bool take_message(int connection, const struct braid_listening *from,
			 struct picture *picture)
{
	static uint8_t bytes[BRAID_INQUIRY_MESSAGE_MAX];
	struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof(bytes)}, .msg_iovlen = 1};
	ssize_t size = braid_seqpacket_receive(connection, &message, 0);
	struct iovec notes = {bytes, size > 0 ? size : 0};
	struct braid_note note;

	if (size > 0 && *bytes != BRAID_WIRE_VERSION)
		warnx("process %u speaks wire version %u, and this command version %u; use its own braid-info",
		      from->process, *bytes, BRAID_WIRE_VERSION);
	while (braid_note_read(&notes, &note) && note.kind != BRAID_NOTE_END)
		picture_take(picture, &note);
	return size > 0 ? !notes.iov_len && note.kind != BRAID_NOTE_END : size && errno == EAGAIN;
}

/* All at once. Returns whether any of them has begun to answer. */
static bool ask(struct listeners listeners, unsigned topics, struct picture *picture)
{
	struct pollfd *calls = command_allocate(listeners.count, sizeof(*calls));
	bool *is_here = command_allocate(listeners.count, sizeof(bool)), has_any = false;
	uint64_t started_ns = braid_host_now_ns();

	for (size_t i = 0; i < listeners.count; i++)
		calls[i] = (struct pollfd){call(&listeners.all[i], topics), POLLIN, 0};
	for (bool is_open = true; is_open;) {
		is_open = false;
		poll(calls, listeners.count, 50);
		for (size_t i = 0; i < listeners.count; i++) {
			has_any |= is_here[i] |= calls[i].revents & POLLIN;
			if (calls[i].fd >= 0 &&
			    ((calls[i].revents &&
			      !take_message(calls[i].fd, &listeners.all[i], picture)) ||
			     braid_host_now_ns() - started_ns >=
				     (is_here[i] ? ANSWER_NS : HERE_NS))) {
				close(calls[i].fd);
				calls[i].fd = -1;
			}
			is_open |= calls[i].fd >= 0;
		}
	}
	free(is_here);
	free(calls);
	return has_any;
}

static struct braid_process_note describe(const struct braid_listening *listening)
{
	struct braid_process_note process = {.node = braid_host_node_hash(),
					     .rank = listening->rank,
					     .process = listening->process};

	braid_host_name(process.host, sizeof(process.host));
	return process;
}

static bool is_in(const struct picture *picture, const struct braid_listening *listening)
{
	uint64_t node = braid_host_node_hash();

	each_rank (rank, picture)
		if (rank->self.process == listening->process && rank->self.node == node)
			return true;
	return false;
}

static void ask_through_one(struct listeners job, unsigned topics, struct picture *picture)
{
	unsigned tries = 0;

	for (size_t first = 0, end = 0; first < job.count && tries < ROOTS_TRIED; first = end) {
		while (end < job.count && job.all[end].process == job.all[first].process)
			end++;
		if (braid_process_is_stopped(job.all[first].process))
			continue;
		if (ask((struct listeners){job.all + first, end - first}, topics, picture))
			return;
		tries++;
	}
}

/* Those that no census has reached can still speak for themselves. */
static struct picture ask_job(struct listeners job, unsigned topics)
{
	struct braid_listening *rest = command_allocate(job.count, sizeof(*rest));
	struct picture picture = {0};
	size_t count = 0;

	if (topics & BRAID_OF_WHOLE_JOB)
		ask_through_one(job, topics, &picture);
	for (const struct braid_listening *at = job.all; at < job.all + job.count; at++)
		if (!is_in(&picture, at) && !braid_process_is_stopped(at->process))
			rest[count++] = *at;
	if (count)
		ask((struct listeners){rest, count}, topics & ~BRAID_OF_WHOLE_JOB, &picture);
	for (const struct braid_listening *at = job.all; at < job.all + job.count; at++) {
		struct braid_process_note process = describe(at);

		if (!is_in(&picture, at))
			picture_take_sighting(&picture, &process,
					      braid_process_is_stopped(at->process) ? STOPPED
										    : SILENT);
	}
	picture_finish(&picture, topics & BRAID_OF_WHOLE_JOB);
	free(rest);
	return picture;
}

static bool has_process(struct listeners job, uint32_t process)
{
	for (size_t i = 0; i < job.count; i++)
		if (job.all[i].process == process)
			return true;
	return false;
}

struct jobs ask_jobs(unsigned topics, uint32_t process)
{
	struct braid_listening *all;
	ssize_t listed = braid_inquiry_list(&all);
	struct jobs jobs = {0};
	size_t count = 0;

	if (listed < 0)
		err(EXIT_FAILURE, "cannot list the sockets in /proc");
	for (ssize_t i = 0; i < listed; i++)
		if ((all[i].user == geteuid() || !geteuid()) &&
		    (!process || topics & BRAID_OF_WHOLE_JOB || all[i].process == process))
			all[count++] = all[i];
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && all[end].user == all[first].user &&
		       all[end].group == all[first].group)
			end++;

		struct listeners job = {all + first, end - first};
		if (!process || has_process(job, process))
			*COMMAND_EXTEND(jobs.pictures, jobs.count) = ask_job(job, topics);
	}
	free(all);
	return jobs;
}

void jobs_free(struct jobs *jobs)
{
	for (size_t i = 0; i < jobs->count; i++)
		picture_free(&jobs->pictures[i]);
	free(jobs->pictures);
}
