#include "census/census.h"

#include "base/log.h"
#include "wire/frames.h"

/* Up to so many members are all asked at once. */
#define FEW_MEMBERS 48
/* This leaves room to ask four members of each, on average. */
#define BRANCHES 15
/* For a branch's member to be there, before the next is asked as well. */
#define TURN_NS (200 * BRAID_MS)
/* For all ranks to be there. Each level of the tree has a little less than the one above. */
#define PATIENCE_NS (3 * BRAID_SECOND)
#define LEVEL_NS (200 * BRAID_MS)
/* After that, for the notes of those that were. */
#define GRACE_NS BRAID_SECOND
/* A parent may die, or be stopped. */
#define LIFE_NS (10 * BRAID_SECOND)
/* Such a frame fits any link, and needs no chunk of shared memory. */
#define FRAME_NOTES_MAX (BRAID_FRAME_MIN - sizeof(struct braid_prefix))

_Static_assert(sizeof(struct braid_note) <= FRAME_NOTES_MAX, "a note is never cut");

/* NOLINTBEGIN(bugprone-macro-parentheses): `child` is declared. */
#define each_child(child, census) \
	for (struct braid_child *child = (census)->children; \
	     child < (census)->children + (census)->child_count; child++)
/* NOLINTEND(bugprone-macro-parentheses) */

void braid_censuses_init(struct braid_censuses *censuses, struct braid_hub *hub,
			 const struct braid_bindings *bound)
{
	*censuses = (struct braid_censuses){.hub = hub, .bound = bound};
	braid_list_init(&censuses->all);
}

static struct braid_census *create(struct braid_censuses *censuses, struct braid_question question)
{
	struct braid_census *census = braid_list_length(&censuses->all) < BRAID_CENSUSES_MAX
					      ? calloc(1, sizeof(*census))
					      : NULL;

	if (!census)
		return NULL;
	census->question = question;
	census->started_at_ns = braid_host_now_ns();
	braid_list_append(&censuses->all, &census->link);
	braid_ask_for_census(braid_hub_local(censuses->hub)->attention);
	return census;
}

static void take_range(struct braid_census *census, struct braid_range_to_ask range)
{
	census->range = range;
	census->deadline_ns = braid_host_now_ns() + braid_min(range.time_ns, PATIENCE_NS);
}

bool braid_census_start(struct braid_censuses *censuses, uint64_t serial, unsigned topics)
{
	struct braid_census *census = create(
		censuses, (struct braid_question){.topics = topics,
						  .user = braid_identity().user,
						  .job = braid_hub_self(censuses->hub)->job});

	if (!census)
		return false;
	census->serial = serial;
	take_range(census, (struct braid_range_to_ask){0, UINT64_MAX, PATIENCE_NS});
	return true;
}

static void hang_up(struct braid_channel **aside)
{
	struct braid_channel *channel = *aside;

	*aside = NULL;
	if (channel)
		braid_aside_give_up(channel);
}

static void destroy(struct braid_census *census)
{
	braid_list_remove(&census->link);
	each_child (child, census)
		hang_up(&child->aside);
	hang_up(&census->parent);
	braid_notes_clear(&census->notes);
	free(census->roster.members);
	free(census);
}

void braid_censuses_abandon(struct braid_censuses *censuses)
{
	braid_list_each_safe (struct braid_census, census, &censuses->all, link)
		destroy(census);
}

static bool send_frame(struct braid_channel *aside, struct iovec notes)
{
	struct braid_prefix prefix = {.kind = BRAID_NOTES};
	char *frame = braid_channel_reserve_whole(aside, sizeof(prefix) + notes.iov_len);

	if (!frame)
		return false;
	memcpy(frame, &prefix, sizeof(prefix));
	memcpy(frame + sizeof(prefix), notes.iov_base, notes.iov_len);
	braid_aside_send(aside, sizeof(prefix) + notes.iov_len);
	return true;
}

static bool send_note(struct braid_channel *aside, struct braid_note note)
{
	note.version = BRAID_WIRE_VERSION;
	return send_frame(aside, (struct iovec){&note, braid_note_size(note.kind)});
}

static void note_absence(struct braid_census *census, const struct braid_record *record,
			 enum braid_absence absence, const char *reason)
{
	struct braid_note note = {
		.kind = BRAID_NOTE_ABSENCE,
		.absence = {.peer = braid_record_note(record), .absence = absence}};

	braid_append(note.absence.reason, sizeof(note.absence.reason), "%s", reason);
	braid_notes_add(&census->notes, note);
}

static void note_silence(struct braid_census *census, const struct braid_channel *aside)
{
	note_absence(census, braid_channel_record(aside),
		     braid_channel_peer_is_gone(aside) ? BRAID_GONE : BRAID_SILENT,
		     braid_channel_has_ended(aside) ? braid_channel_close_reason(aside) : "");
}

static void spread(struct braid_censuses *censuses, struct braid_census *census)
{
	census->is_spread = true;
	census->roster = braid_roster_list(censuses->hub, censuses->bound, census->range.first_key,
					   census->range.last_key);

	size_t count = census->roster.count;
	census->branch_count = count <= FEW_MEMBERS ? count : BRANCHES;
	for (size_t i = 0; i < census->branch_count; i++)
		census->branches[i] =
			(struct braid_branch){.next = i * count / census->branch_count,
					      .end = (i + 1) * count / census->branch_count};
}

static void ask_next(struct braid_censuses *censuses, struct braid_census *census, unsigned index,
		     uint64_t now_ns)
{
	struct braid_branch *branch = &census->branches[index];
	struct braid_record record =
		braid_member_record(censuses->hub, &census->roster.members[branch->next++]);
	const struct braid_channel *parked = braid_aside_find_parked(censuses->hub, &record);

	if (parked) {
		note_silence(census, parked);
		return;
	}

	struct braid_channel *aside = braid_aside_open(censuses->hub, &record);
	branch->ask_next_at_ns = now_ns + TURN_NS;
	if (aside)
		census->children[census->child_count++] =
			(struct braid_child){.aside = aside, .branch = index};
	else
		note_absence(census, &record, BRAID_UNASKED, "");
}

/* A branch's first child to be there gets all that is left of it, and any other gets nothing. */
static void give_range(struct braid_census *census, struct braid_child *child, uint64_t now_ns)
{
	struct braid_branch *branch = &census->branches[child->branch];
	const struct braid_member *members = census->roster.members;
	struct braid_note note = {.kind = BRAID_NOTE_RANGE};

	if (branch->next < branch->end)
		note.range = (struct braid_range_to_ask){
			members[branch->next].key, members[branch->end - 1].key,
			census->deadline_ns - braid_min(census->deadline_ns, now_ns + LEVEL_NS)};
	child->has_range = send_note(child->aside, note);
	if (child->has_range)
		branch->next = branch->end;
}

/* Returns whether any has yet to finish. */
static bool tend_children(struct braid_census *census, uint64_t now_ns)
{
	struct braid_note question = {.kind = BRAID_NOTE_QUESTION, .question = census->question};
	bool is_waiting = false;

	each_child (child, census) {
		if (!child->aside)
			continue;
		if (child->has_finished ||
		    now_ns >= census->deadline_ns + (child->is_here ? GRACE_NS : 0)) {
			if (!child->has_finished)
				note_silence(census, child->aside);
			hang_up(&child->aside);
			continue;
		}
		is_waiting = true;
		if (!child->is_asked)
			child->is_asked = send_note(child->aside, question);
		else if (child->is_here && !child->has_range)
			give_range(census, child, now_ns);
	}
	return is_waiting;
}

/* The same for branches that no child has taken over. */
static bool tend_branches(struct braid_censuses *censuses, struct braid_census *census,
			  uint64_t now_ns)
{
	bool is_waiting = false;

	for (unsigned i = 0; i < census->branch_count; i++) {
		struct braid_branch *branch = &census->branches[i];

		/* A rank that is asked so late could be taken for silent when it is only slow. */
		if (branch->next < branch->end && now_ns >= branch->ask_next_at_ns &&
		    now_ns + 2 * TURN_NS < census->deadline_ns &&
		    census->child_count < BRAID_CENSUS_CHILDREN_MAX)
			ask_next(censuses, census, i, now_ns);
		while (now_ns >= census->deadline_ns && branch->next < branch->end) {
			struct braid_record record = braid_member_record(
				censuses->hub, &census->roster.members[branch->next++]);

			note_absence(census, &record, BRAID_UNASKED, "");
		}
		is_waiting |= branch->next < branch->end;
	}
	return is_waiting;
}

static void send_up(struct braid_census *census)
{
	struct iovec notes;

	while ((notes = braid_notes_front(&census->notes, FRAME_NOTES_MAX)).iov_len &&
	       send_frame(census->parent, notes))
		braid_notes_drop(&census->notes, notes.iov_len);
}

/* False once it is over. Below the root, that is when the parent has hung up. */
static bool advance(struct braid_censuses *censuses, struct braid_census *census,
		    const struct braid_census_upcalls *upcalls, void *owner)
{
	uint64_t now_ns = braid_host_now_ns();
	const struct braid_notes *account;

	if ((!census->serial && !census->parent) || now_ns - census->started_at_ns >= LIFE_NS)
		return false;
	if (census->needs_account &&
	    (account = upcalls->account(owner, census->question.topics, census->started_at_ns))) {
		braid_notes_append(&census->notes, braid_notes_pending(account));
		census->needs_account = false;
	}
	if (census->deadline_ns && !census->is_spread)
		spread(censuses, census);

	bool is_waiting = tend_branches(censuses, census, now_ns);
	is_waiting |= tend_children(census, now_ns);
	is_waiting |= census->needs_account || !census->is_spread;
	if (census->serial) {
		is_waiting &= upcalls->collect(owner, census->serial,
					       braid_notes_pending(&census->notes));
		braid_notes_clear(&census->notes);
		return is_waiting;
	}
	if (!is_waiting && !census->has_ended)
		braid_notes_add(&census->notes, (struct braid_note){.kind = BRAID_NOTE_END});
	census->has_ended |= !is_waiting;
	send_up(census);
	return true;
}

bool braid_censuses_advance(struct braid_censuses *censuses,
			    const struct braid_census_upcalls *upcalls, void *owner)
{
	braid_list_each_safe (struct braid_census, census, &censuses->all, link)
		if (!advance(censuses, census, upcalls, owner))
			destroy(census);
	return !braid_list_is_empty(&censuses->all);
}

/* `*child` is NULL if the aside leads to the parent. */
static struct braid_census *find(struct braid_censuses *censuses, const struct braid_channel *aside,
				 struct braid_child **found)
{
	*found = NULL;
	braid_list_each (struct braid_census, census, &censuses->all, link) {
		if (census->parent == aside)
			return census;
		each_child (child, census) {
			if (child->aside == aside) {
				*found = child;
				return census;
			}
		}
	}
	return NULL;
}

/*
 * Only one who was given our address can ask at all. That may be another user's program, which we
 * talk to, or anyone at all if we have a bootstrap port.
 */
static bool may_answer(const struct braid_hub *hub, struct braid_question question)
{
	return !braid_hub_is_public(hub) &&
	       (question.user == braid_identity().user ||
		(question.job && question.job == braid_hub_self(hub)->job));
}

static struct braid_census *take_question(struct braid_censuses *censuses,
					  struct braid_channel *aside,
					  struct braid_question question)
{
	struct braid_census *census =
		may_answer(censuses->hub, question) ? create(censuses, question) : NULL;

	if (!census) {
		braid_channel_fail(aside, "gets no answer");
		return NULL;
	}
	census->parent = aside;
	census->needs_account = true;
	braid_notes_add(&census->notes, (struct braid_note){.kind = BRAID_NOTE_HERE});
	return census;
}

void braid_census_take_notes(struct braid_censuses *censuses, struct braid_channel *aside,
			     struct iovec notes)
{
	struct braid_child *child;
	struct braid_census *census = find(censuses, aside, &child);
	struct braid_note note;

	while (notes.iov_len && !braid_channel_has_ended(aside)) {
		bool is_valid = braid_note_read(&notes, &note);

		if (is_valid && !census && note.kind == BRAID_NOTE_QUESTION)
			census = take_question(censuses, aside, note.question);
		else if (is_valid && census && !child && note.kind == BRAID_NOTE_RANGE)
			take_range(census, note.range);
		else if (is_valid && child && note.kind == BRAID_NOTE_HERE)
			child->is_here = true;
		else if (is_valid && child && note.kind == BRAID_NOTE_END)
			child->has_finished = true;
		else if (is_valid && child && note.kind >= BRAID_NOTE_PROCESS)
			braid_notes_add(&census->notes, note);
		else
			braid_channel_reject_frame(aside);
	}
}

void braid_census_take_end(struct braid_censuses *censuses, struct braid_channel *aside)
{
	struct braid_child *child;
	struct braid_census *census = find(censuses, aside, &child);

	if (!census)
		return;
	if (!child) {
		census->parent = NULL;
		return;
	}
	if (!child->has_finished)
		note_silence(census, aside);
	census->branches[child->branch].ask_next_at_ns = 0;
	child->aside = NULL;
}
