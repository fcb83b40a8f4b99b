/* Finds the rails that are down, cut or lossy. */
#include <stdlib.h>

#include "tools/job/verdict.h"

/* Of round trips. */
#define LOSSY_SHARE 0.01
#define LOSSES_MIN 3
/* More could overflow the queue of the rank that they sound. */
#define SOUNDERS_MAX 8

/* What one rank has seen of one of its rails. */
struct symptom {
	const char *rail, *problem;
	const struct rank *rank, *peer; /* there may be no peer */
	uint64_t due, lost;
};

struct symptoms {
	struct symptom *all;
	size_t count;
};

static void add(struct symptoms *symptoms, struct symptom symptom)
{
	*COMMAND_EXTEND(symptoms->all, symptoms->count) = symptom;
}

static int compare_rails(const void *one, const void *other)
{
	const struct symptom *a = one, *b = other;

	return strverscmp(a->rail, b->rail) ?: braid_compare(a->rank->index, b->rank->index);
}

static bool touches(const struct symptom *symptom, const struct rank *end)
{
	return is_one_node(symptom->rank->self.node, end->self.node) ||
	       (symptom->peer && is_one_node(symptom->peer->self.node, end->self.node));
}

static bool touch_all(struct symptoms symptoms, const struct rank *end)
{
	for (size_t i = 0; end && i < symptoms.count; i++)
		if (!touches(&symptoms.all[i], end))
			return false;
	return end;
}

/* A bad cable is at the host that is at one end of every path that suffers. */
static struct phrase locate(struct symptoms symptoms, const struct group *ends)
{
	const struct symptom *first = symptoms.all;
	bool is_here = touch_all(symptoms, first->rank),
	     is_there = touch_all(symptoms, first->peer);
	struct phrase phrase = {""};

	if (is_here && is_there)
		ADD(&phrase, "between %s and %s", first->rank->self.host, first->peer->self.host);
	else if (is_here || is_there)
		ADD(&phrase, "at %s", (is_here ? first->rank : first->peer)->self.host);
	else
		ADD(&phrase, "at %s", hosts_of(ends).text);
	return phrase;
}

static void name_rail(struct symptoms symptoms, const char *kind, struct verdict *verdict)
{
	const struct symptom *first = symptoms.all;
	uint64_t due = 0, lost = 0;
	struct group ends = {0};

	for (const struct symptom *at = first; at < first + symptoms.count; at++) {
		group_add(&ends, at->rank);
		if (at->peer)
			group_add(&ends, at->peer);
		due += at->due;
		lost += at->lost;
	}

	struct finding *finding = verdict_add(verdict, kind, ends);
	struct phrase where = locate(symptoms, &finding->ranks);
	finding->subject = first->rail;
	if (first->problem)
		ADD(&finding->text, "rail %s is down %s: %s.", first->rail, where.text,
		    first->problem);
	else if (due)
		ADD(&finding->text, "rail %s loses packets %s: %.1f%% of round trips.", first->rail,
		    where.text, 100.0 * (double)lost / (double)due);
	else
		ADD(&finding->text, "rail %s is cut %s: nothing comes back on it.", first->rail,
		    where.text);
}

/* One finding for each name of a rail. */
static void name_rails(struct symptoms symptoms, const char *kind, struct verdict *verdict)
{
	if (symptoms.count)
		qsort(symptoms.all, symptoms.count, sizeof(*symptoms.all), compare_rails);
	for (size_t first = 0, end = 0; first < symptoms.count; first = end) {
		while (end < symptoms.count &&
		       !strcmp(symptoms.all[end].rail, symptoms.all[first].rail))
			end++;
		name_rail((struct symptoms){symptoms.all + first, end - first}, kind, verdict);
	}
	free(symptoms.all);
}

static bool has_port_down(const struct rank *rank, const char *rail)
{
	each_note (note, rank, BRAID_NOTE_LINK)
		if (note->link.is_down && !strcmp(note->link.rail, rail))
			return true;
	return false;
}

/* A peer that answers no ping on any rail may only have had no processor. */
static bool is_deaf(const struct rank *rank, const struct braid_link_note *link)
{
	each_note (other, rank, BRAID_NOTE_LINK)
		if (link->pings_sent && !link->pongs && other->link.pongs &&
		    other->link.sounded.id == link->sounded.id)
			return true;
	return false;
}

static void add_cut(struct symptoms *cut, const struct rank *rank, const struct rank *peer,
		    const char *rail)
{
	if (!has_port_down(rank, rail) && !(peer && has_port_down(peer, rail)))
		add(cut, (struct symptom){.rail = rail, .rank = rank, .peer = peer});
}

void find_broken_rails(const struct picture *picture, struct verdict *verdict)
{
	struct symptoms down = {0}, cut = {0};

	each_rank (rank, picture) {
		each_note (note, rank, BRAID_NOTE_LINK) {
			const struct braid_link_note *link = &note->link;

			if (link->is_down)
				add(&down,
				    (struct symptom){link->rail, link->problem, .rank = rank});
			else if (is_deaf(rank, link))
				add_cut(&cut, rank, picture_find(picture, &link->sounded),
					link->rail);
		}
		each_note (note, rank, BRAID_NOTE_LANE)
			if (note->lane.is_down)
				add_cut(&cut, rank, picture_find(picture, &note->lane.peer),
					note->lane.rail);
	}
	name_rails(down, "rail_down", verdict);
	name_rails(cut, "rail_cut", verdict);
}

void find_lossy_rails(const struct picture *picture, struct verdict *verdict)
{
	size_t *sounder_counts = command_allocate(picture->count, sizeof(size_t));
	struct symptoms lossy = {0};

	for (int is_judging = 0; is_judging < 2; is_judging++) {
		each_rank (rank, picture) {
			const struct rank *last = NULL;

			each_note (note, rank, BRAID_NOTE_LINK) {
				const struct braid_link_note *link = &note->link;
				const struct rank *peer =
					link->pings_sent ? picture_find(picture, &link->sounded)
							 : NULL;
				uint64_t lost = link->pings_due - link->pongs;

				if (peer && !is_judging && peer != last)
					sounder_counts[(last = peer)->index]++;
				if (peer && is_judging &&
				    sounder_counts[peer->index] <= SOUNDERS_MAX &&
				    lost >= LOSSES_MIN &&
				    (double)lost >= LOSSY_SHARE * link->pings_due)
					add(&lossy, (struct symptom){link->rail, NULL, rank, peer,
								     link->pings_due, lost});
			}
		}
	}
	name_rails(lossy, "rail_lossy", verdict);
	free(sounder_counts);
}
