/*
 * Open MPI passes only its own variables to other hosts, and takes options in many spellings, from
 * lines and files that a wrapper may hide. So it is told to start each rank through braid-run, as
 * its agent. The agent's arguments carry the FI_* variables, and it sees what the options came to:
 *
 *	braid-run --agent [OPTION...] [NAME=VALUE...] -- [THE USER'S OWN AGENT...] PROGRAM...
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/run/run.h"

#define MARK "/braid-run --agent"
#define ORTE_AGENT "OMPI_MCA_orte_fork_agent"
#define PRRTE_AGENT "PRTE_MCA_odls_base_exec_agent"

/* The launcher splits the agent's line at spaces, and passes it through a remote shell. */
static bool is_plain(char character)
{
	return isalnum((unsigned char)character) || !isascii(character) ||
	       strchr("/._-+,:=@", character);
}

static bool is_all_plain(const char *text)
{
	while (*text && is_plain(*text))
		text++;
	return !*text;
}

static void write_encoded(FILE *stream, const char *text)
{
	for (; *text; text++)
		fprintf(stream, is_plain(*text) ? "%c" : "%%%02x", (unsigned char)*text);
}

static void decode(char *text)
{
	char *to = text;

	for (; *text; text++, to++) {
		*to = *text;
		if (*text == '%' && text[1] && text[2]) {
			*to = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
			text += 2;
		}
	}
	*to = '\0';
}

static const char *users_agent(const char *name)
{
	const char *agent = getenv(name);

	if (!agent || !strstr(agent, MARK))
		return agent ? agent : "";
	return strstr(agent, " -- ") ? strstr(agent, " -- ") + strlen(" -- ") : "";
}

static void appoint_in(const char *name, struct wishes wishes)
{
	char *line = NULL;
	size_t size;
	FILE *stream = open_memstream(&line, &size);

	if (!stream)
		errx(EXIT_FAILURE, "out of memory");
	fprintf(stream, "%s" MARK "%s%s", command_directory(),
		wishes.keeps_own_shm ? " --own-shm" : "", wishes.is_module ? " --module" : "");
	for (char **at = environ; *at; at++) {
		if (!strncmp(*at, "FI_", 3)) {
			fputc(' ', stream);
			write_encoded(stream, *at);
		}
	}
	fprintf(stream, " --%s%s", *users_agent(name) ? " " : "", users_agent(name));
	if (fclose(stream))
		errx(EXIT_FAILURE, "out of memory");
	environment_set(name, line);
	free(line);
}

void agent_appoint(struct wishes wishes)
{
	/* Open MPI 5 then also passes on what a wrapper sets after us. */
	environment_set("PMIX_MCA_pmdl_ompi_include_envars", "OMPI_*,OPAL_*,FI_*");
	if (!is_all_plain(command_directory())) {
		warnx("Open MPI cannot start ranks through %s, whose name has spaces or other special characters: its options are not checked, and 4.1 needs -x for each FI_* variable",
		      command_directory());
		return;
	}
	appoint_in(ORTE_AGENT, wishes);
	appoint_in(PRRTE_AGENT, wishes);
}

void agent_renew(void)
{
	const char *agent = getenv(ORTE_AGENT);

	if (agent && strstr(agent, MARK))
		agent_appoint((struct wishes){.keeps_own_shm = strstr(agent, " --own-shm "),
					      .is_module = strstr(agent, " --module ")});
}

/* prun's daemons are already running, and have read their environment. */
char **agent_introduce(char **line)
{
	char **launcher = line_find_launcher(line);
	size_t length = 0;

	if (!launcher || strcmp(basename(*launcher), "prun") != 0 || !getenv(PRRTE_AGENT))
		return line;
	while (line[length])
		length++;

	char **longer = command_allocate(length + 3, sizeof(*longer)), **to = longer;
	for (char **at = line; *at; at++) {
		*to++ = *at;
		if (at == launcher) {
			*to++ = "--exec-agent";
			*to++ = getenv(PRRTE_AGENT);
		}
	}
	return longer;
}

/* Whether the daemon that starts this rank began with a variable that starts so. */
static bool daemon_has(const char *start, size_t length)
{
	char *path = command_format("/proc/%d/environ", getppid()), *entry = NULL;
	FILE *file = fopen(path, "re");
	bool is_found = false;
	size_t size;

	while (file && !is_found && getdelim(&entry, &size, '\0', file) > 0)
		is_found = !strncmp(entry, start, length);
	if (file)
		fclose(file);
	free(entry);
	free(path);
	return is_found;
}

/* As with -x, the user's value outranks that of a remote login, but not that of an option. */
static void take_variable(char *assignment)
{
	char *name = command_format("%.*s", (int)strcspn(assignment, "="), assignment);
	char *present = command_format("%s=%s", name, getenv(name) ? getenv(name) : "");

	if (!getenv(name) || (daemon_has(present, strlen(present) + 1) &&
			      !daemon_has(ORTE_AGENT "=", strlen(ORTE_AGENT "="))))
		putenv(assignment);
	free(present);
	free(name);
}

/* The launcher looks in its --path, in PATH, and then in the working directory. */
static char *find_as_launcher_would(char *name)
{
	const char *first = getenv("OMPI_exec_path");
	char *file = first ? program_find_in(first, name) : NULL;

	file = file ? file : program_find(name);
	file = file ? file : program_find_in(".", name);
	return file ? file : name;
}

/* Open MPI 4.1 also takes for its own any --mca among the program's arguments. */
static void disregard_arguments(char **words)
{
	for (; words[0] && words[1] && words[2]; words++) {
		char *name = command_format("OMPI_MCA_%s", words[1]);
		const char *value = getenv(name);

		if (**words == '-' && !strcmp(*words + strspn(*words, "-g"), "mca") && value &&
		    !strcmp(value, words[2]))
			unsetenv(name);
		free(name);
	}
}

void agent_run(char **words, struct wishes wishes)
{
	for (; *words && strcmp(*words, "--") != 0; words++) {
		decode(*words);
		take_variable(*words);
	}
	if (!*words || !*++words)
		command_refuse("--agent is for Open MPI's own use");
	disregard_arguments(words);
	route_settle(wishes);
	program_become(find_as_launcher_would(*words), words);
}
