/*
 * Notes are what ranks tell braid-info and each other when a job is asked about itself. Each stands
 * by itself, so that a rank can pass on those of many others in any order. docs/wire.md explains
 * them.
 */
#ifndef BRAID_WIRE_NOTES_H
#define BRAID_WIRE_NOTES_H

#include <sys/uio.h>

#include "base/address.h"
#include "base/identity.h"
#include "base/settings.h"
#include "base/stats.h"
#include "base/wait.h"

#define BRAID_HOST_SIZE 48

enum braid_note_kind {
	/* These four go no further than whoever gets them. */
	BRAID_NOTE_QUESTION,
	BRAID_NOTE_HERE, /* the question has come; this one is the same in every version */
	BRAID_NOTE_RANGE,
	BRAID_NOTE_END,

	BRAID_NOTE_PROCESS, /* precedes its author's other notes, but for those of absence */
	BRAID_NOTE_WAIT,
	BRAID_NOTE_LANE,
	BRAID_NOTE_LINK,
	BRAID_NOTE_SETTING,
	BRAID_NOTE_STOPPED,
	BRAID_NOTE_ABSENCE,
	BRAID_NOTE_KINDS
};

enum braid_topics {
	BRAID_OF_WHOLE_JOB = 1,
	BRAID_OF_WAITS = 2, /* as well as counters; the process is then watched for a moment */
};

enum braid_activity {
	BRAID_COMPUTES,
	BRAID_SLEEPS,
	BRAID_POLLS,
	BRAID_CLOSES,
	BRAID_ACTIVITIES
};

enum braid_absence {
	BRAID_UNASKED, /* too many others were silent */
	BRAID_SILENT,
	BRAID_GONE,
	BRAID_ABSENCES
};

/* Another endpoint, as far as the author knows it. */
struct braid_noted_peer {
	uint64_t id, node; /* 0 if unknown */
	uint32_t rank;	   /* or BRAID_NO_RANK */
	uint32_t is_anyone;
	char host[BRAID_HOST_SIZE];
};

struct braid_question {
	uint32_t topics, user, job, unused;
};

/* The receiver is to ask those whose keys lie here, ends included. */
struct braid_range_to_ask {
	uint64_t first_key, last_key;
	uint64_t time_ns;
};

struct braid_process_note {
	uint64_t id, node;
	uint64_t quiet_ns; /* since it last sent */
	uint64_t cache_hits, cache_misses, unexpected_bytes, unexpected_count;
	uint32_t rank, job_size, process, activity;
	uint32_t neighbour_count; /* the job's processes on its host; 0 if they were not counted */
	uint32_t peers_left_out;
	char host[BRAID_HOST_SIZE], job[BRAID_JOB_ID_SIZE], call[BRAID_CALL_SIZE];
	char release[24], route[32];
};

struct braid_wait_note {
	struct braid_noted_peer peer;
	struct braid_wait wait;
};

/* One way to a peer that is waited for, or a way that is down. */
struct braid_noted_lane {
	struct braid_noted_peer peer;
	uint64_t unacked;   /* frames, or in shared memory bytes */
	uint64_t silent_ns; /* for which the peer has acked nothing, by any way */
	uint32_t is_down, flow;
	char link[8], rail[BRAID_NAME_SIZE];
};

struct braid_link_note {
	struct braid_link_stats stats;
	uint64_t round_trip_ns; /* 0 if unknown */
	uint64_t failovers;
	/* Of pings to one peer: those sent, those up to the last answer, and the answers. */
	struct braid_noted_peer sounded;
	uint16_t pings_sent, pings_due, pongs, is_down;
	char link[8], rail[BRAID_NAME_SIZE], problem[96];
};

/* One that does not mean the same as its default. */
struct braid_setting_note {
	char name[24];
	struct braid_given given;
};

/* A process of the same job and host. */
struct braid_stopped_note {
	uint32_t rank, process;
};

struct braid_absence_note {
	struct braid_noted_peer peer;
	uint64_t absence;
	char reason[200];
};

/* On the wire, it ends with the member for its kind. */
struct braid_note {
	uint8_t version, kind, unused[6];
	uint64_t author; /* equal in all the notes of one process */
	union {
		struct braid_question question;
		struct braid_range_to_ask range;
		struct braid_process_note process;
		struct braid_wait_note wait;
		struct braid_noted_lane lane;
		struct braid_link_note link;
		struct braid_setting_note setting;
		struct braid_stopped_note stopped;
		struct braid_absence_note absence;
	};
};

#define BRAID_NOTE_HEAD_SIZE offsetof(struct braid_note, question)

_Static_assert(sizeof(struct braid_note) == 336, "wire layout");

/* Notes, end to end. All zeroes is an empty queue. */
struct braid_notes {
	char *bytes;
	size_t start, end, capacity;
};

static inline struct iovec braid_notes_pending(const struct braid_notes *notes)
{
	if (!notes->bytes)
		return (struct iovec){0};
	return (struct iovec){notes->bytes + notes->start, notes->end - notes->start};
}

/*
 * Both drop what finds no memory, or would make the queue pass 64 MiB. braid-info then lacks some
 * ranks, and says so.
 */
void braid_notes_add(struct braid_notes *notes, struct braid_note note);
void braid_notes_append(struct braid_notes *notes, struct iovec more);
/* The whole notes at the front that fit in `capacity`. */
struct iovec braid_notes_front(const struct braid_notes *notes, size_t capacity);
void braid_notes_drop(struct braid_notes *notes, size_t size);
void braid_notes_clear(struct braid_notes *notes);

/* The notes of one process. */
struct braid_account {
	uint64_t author;
	struct braid_notes notes;
};

static inline void braid_account_add(struct braid_account *account, struct braid_note note)
{
	note.author = account->author;
	braid_notes_add(&account->notes, note);
}

size_t braid_note_size(unsigned kind);
/* Takes a note from the front, and ends its strings. False at the end, or if it is malformed. */
bool braid_note_read(struct iovec *bytes, struct braid_note *note);

#endif
