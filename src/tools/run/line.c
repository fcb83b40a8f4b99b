/*
 * Reads a launcher's own options. Hydra and srun have no agent, so what could take a job off braid
 * must be found here.
 */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tools/run/run.h"

static bool is_one_of(const char *word, size_t length, const char *const *words)
{
	for (; *words; words++)
		if (strlen(*words) == length && !strncasecmp(word, *words, length))
			return true;
	return false;
}

/* Compares the text up to the first of `ends`. */
#define IS_ONE_OF(text, ends, ...) \
	is_one_of(text, strcspn(text, ends), (const char *const[]){__VA_ARGS__, NULL})

char **line_find_launcher(char **line)
{
	for (; *line; line++) {
		const char *name = basename(*line);

		if (IS_ONE_OF(name, ".", "mpirun", "mpiexec", "srun", "oshrun", "shmemrun",
			      "orterun", "prterun", "prun") &&
		    !strstr(name, ".sh"))
			return line;
	}
	return NULL;
}

/* A word that follows an option may be its value, as in `-launcher ssh`. */
static bool is_program(char **word)
{
	char *file = **word == '-' || (*word[-1] == '-' && !strchr(word[-1], '='))
			     ? NULL
			     : program_find(*word);

	free(file);
	return file;
}

/* Skips each program and its arguments. NULL at the end. */
static char **next_option_word(char **word)
{
	if (word && *++word && is_program(word))
		while (*word && strcmp(*word, ":") != 0)
			word++;
	return word && *word ? word : NULL;
}

#define each_option_word(word, line) \
	for (char **(word) = next_option_word(line_find_launcher(line)); (word); \
	     (word) = next_option_word(word))

bool line_sets_links(char **line)
{
	each_option_word (word, line)
		if (strstr(*word, "FI_BRAID_LINKS"))
			return true;
	return false;
}

/* The text is NAME=VALUE, or else NAME with the value in the next word. */
static void check_assignment(const char *text, const char *next)
{
	char *name = command_format("%.*s", (int)strcspn(text, "="), text);
	const char *value = strchr(text, '=') ? strchr(text, '=') + 1 : next,
		   *needed = getenv(name);

	if (value && needed && strcasecmp(value, needed) != 0 &&
	    (IS_ONE_OF(name, "", "FI_PROVIDER", "MPIR_CVAR_CH4_NETMOD", "I_MPI_OFI_PROVIDER") ||
	     (IS_ONE_OF(name, "", "OMPI_MCA_pml") && !IS_ONE_OF(value, "", "braid", "ob1", "cm")) ||
	     (IS_ONE_OF(name, "", "I_MPI_FABRICS") && !strstr(value, "ofi"))))
		command_refuse("this line sets %s to %s, but braid needs %s: leave that out", name,
			       value, needed);
	free(name);
}

/* Returns whether it has ALL. */
static bool check_export_list(const char *list)
{
	char *items = command_format("%s", list), *rest = items;
	bool has_all = false;

	for (char *item; (item = strsep(&rest, ","));) {
		has_all |= !strcasecmp(item, "ALL");
		check_assignment(item, NULL);
	}
	free(items);
	return has_all;
}

/* sbatch --export=NONE leaves such a variable behind, and sites undo it in just this way. */
static void export_all(const char *name)
{
	const char *list = getenv(name);

	if (!list || IS_ONE_OF(list, ",", "ALL"))
		return;

	char *longer = IS_ONE_OF(list, "", "NONE", "NIL", "") ? command_format("ALL")
							      : command_format("ALL,%s", list);
	environment_set(name, longer);
	free(longer);
}

void line_check(char **line)
{
	const char *exported = NULL;

	export_all("SLURM_EXPORT_ENV");
	export_all("SRUN_EXPORT_ENV");
	if (getenv("HYDRA_ENV"))
		environment_set("HYDRA_ENV", "all");
	/* Hydra takes any number of dashes and any case, and both launchers take OPTION=VALUE. */
	each_option_word (word, line) {
		const char *option = *word + strspn(*word, "-"), *equals = strchr(option, '=');
		const char *value = equals ? equals + 1 : word[1];

		if (option == *word)
			continue;
		if (IS_ONE_OF(option, "=", "genvnone", "envnone", "genvlist", "envlist"))
			command_refuse("%s would keep braid's settings from the ranks", *word);
		if (value && IS_ONE_OF(option, "=", "genv", "env"))
			check_assignment(value, word[equals ? 1 : 2]);
		if (value && IS_ONE_OF(option, "=", "export"))
			exported = value;
	}
	if (exported && !check_export_list(exported))
		command_refuse("srun would export only %s, and not braid's settings: add ALL",
			       exported);
}
