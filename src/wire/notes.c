#include "wire/notes.h"

#include <stdlib.h>
#include <string.h>

#define QUEUE_SIZE_MAX (64 * BRAID_MIB)
#define END(text) ((text)[sizeof(text) - 1] = '\0')

size_t braid_note_size(unsigned kind)
{
	static const size_t sizes[BRAID_NOTE_KINDS] = {
		[BRAID_NOTE_QUESTION] = sizeof(struct braid_question),
		[BRAID_NOTE_RANGE] = sizeof(struct braid_range_to_ask),
		[BRAID_NOTE_PROCESS] = sizeof(struct braid_process_note),
		[BRAID_NOTE_WAIT] = sizeof(struct braid_wait_note),
		[BRAID_NOTE_LANE] = sizeof(struct braid_noted_lane),
		[BRAID_NOTE_LINK] = sizeof(struct braid_link_note),
		[BRAID_NOTE_SETTING] = sizeof(struct braid_setting_note),
		[BRAID_NOTE_STOPPED] = sizeof(struct braid_stopped_note),
		[BRAID_NOTE_ABSENCE] = sizeof(struct braid_absence_note)};

	return BRAID_NOTE_HEAD_SIZE + sizes[kind];
}

static bool make_room(struct braid_notes *notes, size_t size)
{
	struct iovec pending = braid_notes_pending(notes);
	size_t capacity = 2 * (pending.iov_len + size);
	char *bytes = pending.iov_len + size <= QUEUE_SIZE_MAX ? malloc(capacity) : NULL;

	if (!bytes)
		return false;
	if (pending.iov_len)
		memcpy(bytes, pending.iov_base, pending.iov_len);
	free(notes->bytes);
	*notes = (struct braid_notes){bytes, 0, pending.iov_len, capacity};
	return true;
}

void braid_notes_append(struct braid_notes *notes, struct iovec more)
{
	if (!more.iov_len ||
	    (more.iov_len > notes->capacity - notes->end && !make_room(notes, more.iov_len)))
		return;
	memcpy(notes->bytes + notes->end, more.iov_base, more.iov_len);
	notes->end += more.iov_len;
}

void braid_notes_add(struct braid_notes *notes, struct braid_note note)
{
	note.version = BRAID_WIRE_VERSION;
	braid_notes_append(notes, (struct iovec){&note, braid_note_size(note.kind)});
}

struct iovec braid_notes_front(const struct braid_notes *notes, size_t capacity)
{
	struct iovec pending = braid_notes_pending(notes);
	const uint8_t *bytes = pending.iov_base;
	size_t size = 0, next;

	while (size < pending.iov_len &&
	       (next = size + braid_note_size(bytes[size + offsetof(struct braid_note, kind)])) <=
		       capacity)
		size = next;
	return (struct iovec){pending.iov_base, size};
}

void braid_notes_drop(struct braid_notes *notes, size_t size)
{
	notes->start += size;
	if (notes->start == notes->end)
		braid_notes_clear(notes);
}

void braid_notes_clear(struct braid_notes *notes)
{
	free(notes->bytes);
	*notes = (struct braid_notes){0};
}

/* False if a value that serves as an index is out of range. */
static bool tidy(struct braid_note *note)
{
	switch (note->kind) {
	case BRAID_NOTE_PROCESS:
		END(note->process.host), END(note->process.job), END(note->process.call);
		END(note->process.release), END(note->process.route);
		return note->process.activity < BRAID_ACTIVITIES;
	case BRAID_NOTE_WAIT:
		END(note->wait.peer.host);
		return note->wait.wait.kind < BRAID_WAIT_KINDS;
	case BRAID_NOTE_LANE:
		END(note->lane.peer.host), END(note->lane.link), END(note->lane.rail);
		return true;
	case BRAID_NOTE_LINK:
		END(note->link.sounded.host), END(note->link.link), END(note->link.rail);
		END(note->link.problem);
		return note->link.pongs <= note->link.pings_due;
	case BRAID_NOTE_SETTING:
		END(note->setting.name), END(note->setting.given.text);
		return note->setting.given.origin <= BRAID_FROM_ENVIRONMENT;
	case BRAID_NOTE_ABSENCE:
		END(note->absence.peer.host), END(note->absence.reason);
		return note->absence.absence < BRAID_ABSENCES;
	default:
		return true;
	}
}

bool braid_note_read(struct iovec *bytes, struct braid_note *note)
{
	memset(note, 0, sizeof(*note));
	if (bytes->iov_len < BRAID_NOTE_HEAD_SIZE)
		return false;
	memcpy(note, bytes->iov_base, BRAID_NOTE_HEAD_SIZE);
	if (note->version != BRAID_WIRE_VERSION || note->kind >= BRAID_NOTE_KINDS ||
	    bytes->iov_len < braid_note_size(note->kind))
		return false;
	memcpy(note, bytes->iov_base, braid_note_size(note->kind));
	if (!tidy(note))
		return false;
	*bytes = (struct iovec){(char *)bytes->iov_base + braid_note_size(note->kind),
				bytes->iov_len - braid_note_size(note->kind)};
	return true;
}
