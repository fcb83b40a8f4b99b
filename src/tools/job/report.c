/* Prints a verdict, and a table in which like ranks share a row. */
#include <ctype.h>
#include <stdlib.h>

#include "tools/job/verdict.h"
#include "tools/text.h"

/* With two lines for each finding, this fits 24. */
#define FINDINGS_SHOWN 5
#define ROWS_SHOWN 8

struct row {
	struct group ranks, awaited;
	const struct braid_wait_note *wait; /* of its first rank, or NULL */
};

static void print_sentence(FILE *out, const char *lead, struct phrase sentence)
{
	if (strncmp(sentence.text, "braid", strlen("braid")) != 0)
		*sentence.text = (char)toupper((unsigned char)*sentence.text);
	if (*sentence.text)
		text_line(out, "%-9s%s", lead, sentence.text);
}

static const struct braid_wait_note *main_wait(const struct rank *rank)
{
	each_note (note, rank, BRAID_NOTE_WAIT)
		if (rank->state == WAITING && holds_up(rank, note))
			return &note->wait;
	return NULL;
}

/* What the rank does, with no word of the peers, so that those of a ring or a tree are alike. */
static struct phrase doing_of(const struct rank *rank)
{
	static const char *const objects[BRAID_WAIT_KINDS] = {
		[BRAID_AWAITS_MESSAGE] = "to receive",
		[BRAID_AWAITS_RECEIVE] = "for a receive of",
		[BRAID_AWAITS_ROOM] = "for room to send",
		[BRAID_AWAITS_RELIEF] = "for a flooded peer to take",
		[BRAID_AWAITS_DATA] = "for the data of",
		[BRAID_AWAITS_ACCESS] = "for RMA or atomics"};
	const struct braid_wait_note *wait = main_wait(rank);
	struct phrase phrase = {""};

	ADD(&phrase, "%s", name_of_state(rank->state));
	if (rank->state == WAITING)
		ADD(&phrase, "%s", calls_of(&(struct group){&rank, 1}).text);
	if (has_answered(rank) && rank->self.activity == BRAID_CLOSES)
		ADD(&phrase, " as it closes");
	if (wait && wait->wait.is_collective)
		ADD(&phrase, ": %s", envelope_of(&wait->wait).text);
	else if (wait && wait->wait.kind == BRAID_AWAITS_ACCESS)
		ADD(&phrase, " %s", objects[wait->wait.kind]);
	else if (wait)
		ADD(&phrase, " %s %s", objects[wait->wait.kind], envelope_of(&wait->wait).text);
	return phrase;
}

/* The small rows come first, since the odd ranks are those to look at. */
static int compare_rows(const void *one, const void *other)
{
	const struct group *a = &(*(struct row *const *)one)->ranks;
	const struct group *b = &(*(struct row *const *)other)->ranks;

	return braid_compare(b->ranks[0]->state, a->ranks[0]->state) ?:
	       braid_compare(a->count, b->count)		     ?:
	       braid_compare(a->ranks[0]->index, b->ranks[0]->index);
}

static size_t fold(const struct picture *picture, struct row ***rows)
{
	struct braid_map by_doing = {0};
	size_t count = 0;

	each_rank (rank, picture) {
		struct phrase doing = doing_of(rank);
		uint64_t key = braid_hash(BRAID_HASH_START, doing.text, strlen(doing.text));
		struct row *row = braid_map_get(&by_doing, key);

		if (!row) {
			row = *COMMAND_EXTEND(*rows, count) = command_allocate(1, sizeof(*row));
			row->wait = main_wait(rank);
			if (braid_map_put(&by_doing, key, row))
				errx(EXIT_FAILURE, "out of memory");
		}
		group_add(&row->ranks, rank);
		each_note (note, rank, BRAID_NOTE_WAIT) {
			const struct rank *peer = picture_find(picture, &note->wait.peer);

			if (row->wait && peer && holds_up(rank, note))
				group_add(&row->awaited, peer);
		}
	}
	braid_map_destroy(&by_doing);
	if (count)
		qsort(*rows, count, sizeof(struct row *), compare_rows);
	return count;
}

static void print_row(FILE *out, struct row *row, int ranks_width, int hosts_width)
{
	struct phrase doing = doing_of(row->ranks.ranks[0]);

	group_sort(&row->awaited);
	if (row->awaited.count)
		ADD(&doing, " (%s %s)", agreeing(&row->awaited, "peer", "peers"),
		    numbers_of(&row->awaited).text);
	else if (row->wait && row->wait->peer.is_anyone)
		ADD(&doing, " (any peer)");
	text_line(out, "%-*s  %-*s  %s", ranks_width, numbers_of(&row->ranks).text, hosts_width,
		  hosts_of(&row->ranks).text, doing.text);
}

static void print_table(FILE *out, const struct picture *picture)
{
	const char *heading = picture->has_ranks ? "ranks" : "processes";
	size_t ranks_width = strlen(heading), hosts_width = strlen("hosts"), left_out = 0;
	struct row **rows = NULL;
	size_t count = fold(picture, &rows);

	for (size_t i = 0; i < count && i < ROWS_SHOWN; i++) {
		ranks_width = braid_max(ranks_width, strlen(numbers_of(&rows[i]->ranks).text));
		hosts_width = braid_max(hosts_width, strlen(hosts_of(&rows[i]->ranks).text));
	}
	text_line(out, "%-*s  %-*s  state", (int)ranks_width, heading, (int)hosts_width, "hosts");
	for (size_t i = 0; i < count; i++) {
		if (i < ROWS_SHOWN)
			print_row(out, rows[i], (int)ranks_width, (int)hosts_width);
		else
			left_out += rows[i]->ranks.count;
		group_clear(&rows[i]->ranks);
		group_clear(&rows[i]->awaited);
		free(rows[i]);
	}
	if (left_out)
		text_line(out, "%zu more wait for other things; --json has them all.", left_out);
	free(rows);
}

static void print_heading(FILE *out, const struct picture *picture)
{
	each_rank (rank, picture) {
		if (!has_answered(rank))
			continue;
		text_line(out, "%zu of %zu answered%s%s, on braid %s through %s.",
			  picture->answer_count, picture->count, *rank->self.job ? " in job " : "",
			  rank->self.job, rank->self.release,
			  *rank->self.route ? rank->self.route : "no endpoint");
		return;
	}
}

void print_verdict_on(FILE *out, const struct picture *picture, const struct verdict *verdict)
{
	if (!verdict->count)
		print_sentence(out, "Verdict:",
			       (struct phrase){"no rank is held up, and no rail is sick."});
	for (size_t i = 0; i < verdict->count && i < FINDINGS_SHOWN; i++) {
		print_sentence(out, i ? "Also:" : "Verdict:", verdict->findings[i].text);
		print_sentence(out, "", verdict->findings[i].remark);
	}
	if (verdict->count > FINDINGS_SHOWN)
		text_line(out, "%-9s%zu more findings, which --json has.",
			  "Also:", verdict->count - FINDINGS_SHOWN);
	fputc('\n', out);
	print_heading(out, picture);
	print_table(out, picture);
}
