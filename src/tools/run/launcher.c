/* What braid-run must know of each launcher's arguments. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/run/run.h"

#define ENVIRONMENT_LIST "mca_base_env_list"
#define VERSION_PATIENCE_MS 20000

static bool is_one_of(const char *word, const char *const *words)
{
	for (; word && *words; words++)
		if (!strcmp(word, *words))
			return true;
	return false;
}

#define IS_ONE_OF(word, ...) is_one_of(word, (const char *const[]){__VA_ARGS__, NULL})

static bool is_mca_option(const char *word)
{
	return IS_ONE_OF(word, "--mca", "-mca", "--gmca", "-gmca", "--omca");
}

static bool is_named(char **line, const char *start)
{
	return !strncmp(basename(*line), start, strlen(start));
}

/* `name` ends at `length`. */
static void check_choice(const char *prefix, const char *name, int length, const char *value)
{
	char *variable = command_format("%s%.*s", prefix, length, name);
	const char *needed = getenv(variable);

	if (!strcmp(variable, "OMPI_MCA_pml") && !strcmp(value, "cm"))
		needed = value;
	if (IS_ONE_OF(variable, "FI_PROVIDER", "OMPI_MCA_pml", "OMPI_MCA_mtl",
		      "MPIR_CVAR_CH4_NETMOD", "I_MPI_OFI_PROVIDER") &&
	    needed && strcmp(value, needed) != 0)
		command_refuse("this line sets %.*s to %s, but braid needs %s: leave that out",
			       length, name, value, needed);
	if (!strcmp(variable, "I_MPI_FABRICS") && !strstr(value, "ofi"))
		command_refuse("this line sets I_MPI_FABRICS to %s, but braid needs ofi", value);
	free(variable);
}

static void check_assignment(const char *text)
{
	const char *equals = strchr(text, '=');

	if (equals)
		check_choice("", text, (int)(equals - text), equals + 1);
}

static void check_export(const char *list)
{
	char *items = command_format("%s", list), *rest = items;
	bool has_all = false;

	for (char *item; (item = strsep(&rest, ","));) {
		has_all |= !strcasecmp(item, "ALL");
		check_assignment(item);
	}
	free(items);
	if (!has_all)
		command_refuse("srun would export only %s, and not braid's settings: add ALL",
			       list);
}

static void check_srun(char **line)
{
	const char *exported = getenv("SLURM_EXPORT_ENV");

	/* srun takes the first. Any other would be the application's. */
	for (char **at = line + 1; *at; at++) {
		if (!strncmp(*at, "--export=", strlen("--export=")) ||
		    (!strcmp(*at, "--export") && at[1])) {
			check_export(strchr(*at, '=') ? strchr(*at, '=') + 1 : at[1]);
			return;
		}
	}
	/* sbatch --export=NONE leaves this behind, and sites undo it in just this way. */
	if (exported)
		setenv("SLURM_EXPORT_ENV", "ALL", true);
}

void launcher_check(char **line)
{
	if (is_named(line, "srun")) {
		check_srun(line);
		return;
	}
	if (!is_named(line, "mpi") && !is_named(line, "orterun") && !is_named(line, "prterun"))
		return;
	for (char **at = line + 1; *at; at++) {
		if (IS_ONE_OF(*at, "-genvnone", "-envnone", "-genvlist", "-envlist"))
			command_refuse("%s would keep braid's settings from the ranks", *at);
		if (at[1] && IS_ONE_OF(*at, "-x", "-genv", "-env"))
			check_assignment(at[1]);
		if (at[1] && at[2] && (is_mca_option(*at) || IS_ONE_OF(*at, "-genv", "-env")))
			check_choice(is_mca_option(*at) ? "OMPI_MCA_" : "", at[1],
				     (int)strlen(at[1]), at[2]);
	}
}

/* Each runtime has an mpirun and an mpiexec, so only its own words tell which one this is. */
static bool is_open_mpi(char **line)
{
	posix_spawn_file_actions_t actions;
	char answer[256] = "";
	int ends[2];
	pid_t process;

	if (is_named(line, "orterun") || is_named(line, "prterun"))
		return true;
	if (!is_named(line, "mpi") || pipe2(ends, O_CLOEXEC))
		return false;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

	bool has_started = !posix_spawnp(&process, *line, &actions, NULL,
					 (char *[]){*line, "--version", NULL}, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	for (ssize_t used = 0, got = 1; got > 0; used += got) {
		bool has_text =
			poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, VERSION_PATIENCE_MS) > 0;

		got = has_text ? read(ends[0], answer + used, sizeof(answer) - 1 - used) : 0;
	}
	close(ends[0]);
	if (has_started && !kill(process, SIGKILL))
		waitpid(process, NULL, 0);
	return strstr(answer, "Open MPI") || strstr(answer, "OpenRTE");
}

/* Ends with NULL. */
static char **names_to_forward(size_t *count)
{
	size_t total = 0;

	while (environ[total])
		total++;

	char **names = command_allocate(total + 1, sizeof(*names));
	for (char **at = environ; *at; at++)
		if (!strncmp(*at, "FI_", 3))
			names[(*count)++] = command_format("%.*s", (int)strcspn(*at, "="), *at);
	return names;
}

static char *extend_list(const char *list, char **names)
{
	char *longer = command_format("%s", list);

	for (; *names; names++) {
		char *shorter = longer;

		longer = command_format("%s%s%s", shorter, *shorter ? ";" : "", *names);
		free(shorter);
	}
	return longer;
}

/* Open MPI refuses -x beside its list of variables, so a list that is there must be used. */
static bool add_to_list(char **line, char **names)
{
	const char *list = getenv("OMPI_MCA_" ENVIRONMENT_LIST);

	for (char **at = line + 1; at[0] && at[1] && at[2]; at++) {
		if (is_mca_option(at[0]) && !strcmp(at[1], ENVIRONMENT_LIST)) {
			at[2] = extend_list(at[2], names);
			return true;
		}
	}
	if (list) {
		char *longer = extend_list(list, names);

		setenv("OMPI_MCA_" ENVIRONMENT_LIST, longer, true);
		free(longer);
	}
	return list;
}

/* Hydra and srun pass on every variable, and Open MPI only its own. */
char **launcher_forward(char **line)
{
	size_t count = 0, length = 0, used = 0;

	if (!is_open_mpi(line))
		return line;

	char **names = names_to_forward(&count), **longer = line;
	while (line[length])
		length++;
	if (!add_to_list(line, names)) {
		longer = command_allocate(length * (1 + 2 * count) + 1, sizeof(*longer));
		for (size_t i = 0; i < length; i++) {
			longer[used++] = line[i];
			/* Each program of the job has its own options. */
			for (size_t j = 0; j < count && (!i || !strcmp(line[i], ":")); j++) {
				longer[used++] = "-x";
				longer[used++] = names[j];
			}
		}
	}
	free(names);
	return longer;
}
