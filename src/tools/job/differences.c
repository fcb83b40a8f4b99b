/* Finds the settings, releases and routes that are not the same in all ranks. */
#include <stdlib.h>

#include "tools/job/verdict.h"

#define VALUES_SHOWN 3

struct value {
	uint64_t digest;
	struct phrase text;
	struct group ranks;
};

typedef void value_fn(const struct rank *rank, const char *name, struct value *value);

static void setting_of(const struct rank *rank, const char *name, struct value *value)
{
	each_note (note, rank, BRAID_NOTE_SETTING) {
		const struct braid_given *given = &note->setting.given;

		if (strcmp(note->setting.name, name) != 0)
			continue;
		value->digest = given->digest;
		ADD(&value->text, "%s (from %s)", given->text,
		    given->origin == BRAID_FROM_SITE ? "braid.conf" : "the environment");
		return;
	}
	ADD(&value->text, "the default");
}

static void text_of(const struct rank *rank, const char *name, struct value *value)
{
	const char *text = strcmp(name, "release") ? rank->self.route : rank->self.release;

	value->digest = braid_hash(BRAID_HASH_START, text, strlen(text));
	ADD(&value->text, "%s", text);
}

static int compare_sizes(const void *one, const void *other)
{
	const struct group *a = &((const struct value *)one)->ranks;
	const struct group *b = &((const struct value *)other)->ranks;

	return braid_compare(a->count, b->count)
		       ?: braid_compare(b->ranks[0]->index, a->ranks[0]->index);
}

/* The rarest come first, and the finding is about all but the commonest. */
static void name_values(struct value *values, size_t count, const char *kind, const char *name,
			struct verdict *verdict)
{
	struct group odd = {0};

	qsort(values, count, sizeof(*values), compare_sizes);
	for (size_t i = 0; i + 1 < count; i++)
		for (size_t j = 0; j < values[i].ranks.count; j++)
			group_add(&odd, values[i].ranks.ranks[j]);

	struct finding *finding = verdict_add(verdict, kind, odd);
	finding->subject = name;
	ADD(&finding->text,
	    "%s%s differs:", strcmp(kind, "setting") ? "braid's " : BRAID_SETTING_PREFIX, name);
	for (size_t i = 0; i < count; i++)
		if (i + 1 < VALUES_SHOWN || i + 1 == count)
			ADD(&finding->text, " %s in %s%s", values[i].text.text,
			    places_of(&values[i].ranks).text, i + 1 < count ? ";" : ".");
	if (count > VALUES_SHOWN)
		ADD(&finding->text, " It has %zu values.", count);
}

static void compare(const struct picture *picture, value_fn *value_of, const char *kind,
		    const char *name, struct verdict *verdict)
{
	struct value *values = NULL;
	struct braid_map places = {0}; /* each value's index, plus 1 */
	size_t count = 0;

	each_rank (rank, picture) {
		struct value own = {0};

		/* With no route it has no endpoint, and its settings have yet to matter. */
		if (!has_answered(rank) || !*rank->self.route)
			continue;
		value_of(rank, name, &own);

		uintptr_t place = (uintptr_t)braid_map_get(&places, own.digest);
		if (!place) {
			*COMMAND_EXTEND(values, count) = own;
			if (braid_map_put(&places, own.digest, (void *)(place = count)))
				errx(EXIT_FAILURE, "out of memory");
		}
		group_add(&values[place - 1].ranks, rank);
	}
	if (count > 1)
		name_values(values, count, kind, name, verdict);
	for (size_t i = 0; i < count; i++)
		group_clear(&values[i].ranks);
	braid_map_destroy(&places);
	free(values);
}

void find_differences(const struct picture *picture, struct verdict *verdict)
{
	compare(picture, text_of, "version", "release", verdict);
	compare(picture, text_of, "version", "route", verdict);
	for (size_t i = 0; braid_setting_at(i); i++)
		compare(picture, setting_of, "setting", braid_setting_at(i)->name, verdict);
}
