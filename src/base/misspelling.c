/* Finds environment variables that were meant to be settings. libfabric would ignore them. */
#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/settings.h"

#define WORD_SIZE 48

/* Upper case, with no separators. */
static void simplify(const char *text, size_t length, char word[WORD_SIZE])
{
	size_t used = 0;

	for (size_t i = 0; i < length && used < WORD_SIZE - 1; i++)
		if (isalnum((unsigned char)text[i]))
			word[used++] = (char)toupper((unsigned char)text[i]);
	word[used] = '\0';
}

/* Letters to add, drop or change. */
static unsigned edits_between(const char *a, const char *b)
{
	size_t length = strlen(b);
	unsigned row[WORD_SIZE];

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		unsigned diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			unsigned changed = diagonal + (*a != b[j - 1]);

			diagonal = row[j];
			row[j] = braid_min(changed, 1 + braid_min(row[j], row[j - 1]));
		}
	}
	return row[length];
}

/* `word` has no prefix. A part of a name, or a name with more, counts as one edit. */
static const struct braid_setting *nearest_to(const char *word, unsigned *edits)
{
	const struct braid_setting *setting, *nearest = NULL;

	*edits = UINT_MAX;
	for (size_t i = 0; (setting = braid_setting_at(i)); i++) {
		char name[WORD_SIZE] = "";

		simplify(setting->name, strlen(setting->name), name);

		unsigned count = edits_between(word, name);
		if (strstr(word, name) || (strlen(word) > 2 && strstr(name, word)))
			count = braid_min(count, 1);
		if (count < *edits) {
			*edits = count;
			nearest = setting;
		}
	}
	return nearest;
}

/* NULL if it has no such prefix. */
static const char *after_prefix(const char *word)
{
	if (!strncmp(word, "FIBRAID", 7) || !strncmp(word, "FIBRIAD", 7))
		return word + 7;
	return strncmp(word, "BRAID", 5) ? NULL : word + 5;
}

static struct braid_suggestion suggest(const char *word)
{
	struct braid_suggestion suggestion = {"braid-info lists them"};
	unsigned edits;
	const struct braid_setting *nearest = nearest_to(after_prefix(word) ?: word, &edits);

	if (edits <= braid_max(2, strlen(nearest->name) / 3))
		snprintf(suggestion.text, sizeof(suggestion.text),
			 "did you mean " BRAID_SETTING_PREFIX "%s?", nearest->name);
	return suggestion;
}

struct braid_suggestion braid_settings_suggest(const char *name)
{
	char word[WORD_SIZE] = "";

	simplify(name, strlen(name), word);
	return suggest(word);
}

static void check(const char *variable, int length)
{
	char word[WORD_SIZE] = "", right[WORD_SIZE] = BRAID_SETTING_PREFIX;
	unsigned edits;

	simplify(variable, length, word);
	if (!after_prefix(word))
		return;
	braid_append(right, sizeof(right), "%s", nearest_to(after_prefix(word), &edits)->name);

	bool is_right = !strncmp(variable, right, length) && !right[length];
	if (!is_right && (!edits || !strncmp(word, "FIBRAID", 7)))
		braid_notice("%.*s is not a setting, and is ignored: %s", length, variable,
			     suggest(word).text);
}

void braid_settings_warn_of_misspellings(void)
{
	for (char **variable = environ; variable && *variable; variable++)
		check(*variable, (int)strcspn(*variable, "="));
}
