/* Finds environment variables that were meant to be settings. libfabric would ignore them. */
#include <ctype.h>
#include <limits.h>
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

static void check(const char *variable, int length)
{
	char word[WORD_SIZE] = "", right[WORD_SIZE] = BRAID_SETTING_PREFIX;
	unsigned edits;

	simplify(variable, length, word);

	bool has_prefix = !strncmp(word, "FIBRAID", 7);
	const char *rest = has_prefix || !strncmp(word, "FIBRIAD", 7) ? word + 7
			   : !strncmp(word, "BRAID", 5)		      ? word + 5
								      : NULL;
	if (!rest)
		return;

	const struct braid_setting *nearest = nearest_to(rest, &edits);
	braid_append(right, sizeof(right), "%s", nearest->name);
	if ((!strncmp(variable, right, length) && !right[length]) || (!has_prefix && edits))
		return;
	if (edits <= braid_max(2, strlen(nearest->name) / 3))
		braid_notice("%.*s is not a setting, and is ignored: did you mean %s?", length,
			     variable, right);
	else
		braid_notice("%.*s is not a setting, and is ignored: braid-info lists them", length,
			     variable);
}

void braid_settings_warn_of_misspellings(void)
{
	for (char **variable = environ; variable && *variable; variable++)
		check(*variable, (int)strcspn(*variable, "="));
}
