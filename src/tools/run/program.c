/*
 * Finds and runs programs, and looks at their MPI library first. An MPICH that was built without
 * libfabric ignores all that it is told, so nothing else would show that it has left braid out.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/run/run.h"

#define ANSWER_SIZE 65536
#define PATIENCE_S 20
/* A line may list thousands of input files, but names its programs early. */
#define PROGRAMS_MAX 16

static bool is_other_program(const char *file)
{
	struct stat status, self;

	return !stat(file, &status) && S_ISREG(status.st_mode) && !access(file, X_OK) &&
	       (stat("/proc/self/exe", &self) || status.st_ino != self.st_ino ||
		status.st_dev != self.st_dev);
}

char *program_find_in(const char *path, const char *name)
{
	if (strchr(name, '/'))
		return is_other_program(name) ? command_format("%s", name) : NULL;
	for (; path; path = strchr(path, ':') ? strchr(path, ':') + 1 : NULL) {
		int length = (int)strcspn(path, ":");
		char *file =
			command_format("%.*s/%s", length ? length : 1, length ? path : ".", name);

		if (is_other_program(file))
			return file;
		free(file);
	}
	return NULL;
}

char *program_find(const char *name)
{
	return program_find_in(getenv("PATH"), name);
}

void program_become(const char *file, char **line)
{
	execvp(file, line);
	/* As a shell would. */
	err(errno == ENOENT ? 127 : 126, "cannot run %s", *line);
}

/* What `tell` prints in a child process. It is valid until the next call. */
static const char *ask(void (*tell)(const char *), const char *subject)
{
	static char answer[ANSWER_SIZE];
	FILE *output = tmpfile();
	pid_t child = output ? fork() : -1;
	ssize_t size = 0;

	if (!child) {
		dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
		dup2(fileno(output), STDOUT_FILENO);
		dup2(fileno(output), STDERR_FILENO);
		alarm(PATIENCE_S);
		tell(subject);
		fflush(stdout);
		_exit(EXIT_SUCCESS);
	}
	if (child > 0 && waitpid(child, NULL, 0) > 0)
		size = pread(fileno(output), answer, sizeof(answer) - 1, 0);
	if (output)
		fclose(output);
	answer[size > 0 ? size : 0] = '\0';
	return answer;
}

static void tell_libraries(const char *program)
{
	execlp("ldd", "ldd", program, NULL);
}

static void tell_launcher_version(const char *launcher)
{
	execlp(launcher, launcher, "--version", NULL);
}

/* MPI allows this one call before MPI_Init. */
static void tell_library_version(const char *library)
{
	static char version[ANSWER_SIZE];
	void *handle = dlopen(library, RTLD_LAZY);
	int (*get)(char *, int *) = handle ? dlsym(handle, "MPI_Get_library_version") : NULL;

	if (get && !get(version, &(int){0}))
		puts(version);
}

/* The device follows the label, up to one of `ends`. */
static void check_device(const char *subject, const char *version, const char *label,
			 const char *ends)
{
	const char *device = strstr(version, label);

	if (!device)
		return;
	device += strlen(label);
	device += strspn(device, " \t");

	int length = (int)strcspn(device, ends);
	if (memchr(device, ':', length) && !memmem(device, length, "ofi", 3))
		command_refuse("%s belongs to an MPI with the device %.*s, which cannot use braid: "
			       "it must be built with ch4:ofi",
			       subject, length, device);
}

/* Returns whether the program is linked with an MPI. */
static bool check_libraries(const char *program, bool *uses_shmem)
{
	const char *libraries = ask(tell_libraries, program);
	const char *mpich = strstr(libraries, "\tlibmpich.so");
	char library[PATH_MAX];

	*uses_shmem |= strstr(libraries, "\tliboshmem.so") != NULL;
	mpich = mpich ? mpich : strstr(libraries, "\tlibmpi.so.12 ");
	if (!mpich)
		return strstr(libraries, "\tlibmpi");
	if (sscanf(mpich, "%*s => %4095[^(\n]", library) == 1) {
		library[strlen(library) - 1] = '\0';
		check_device(program, ask(tell_library_version, library), " Device:", "\n");
	}
	return true;
}

/* Sandia OpenSHMEM, which does use braid, has an oshrun too. That one is a script. */
static bool is_open_mpis_oshrun(const char *launcher)
{
	const char *name = basename(launcher);
	char *path =
		strstr(name, "shrun") || strstr(name, "shmemrun") ? program_find(launcher) : NULL;
	FILE *file = path ? fopen(path, "re") : NULL;
	bool is_binary = file && fgetc(file) != '#';

	if (file)
		fclose(file);
	free(path);
	return is_binary;
}

void program_check(char **line)
{
	char **launcher = line_find_launcher(line);
	const char *name = launcher ? basename(*launcher) : "";
	bool has_mpi = false, uses_shmem = launcher && is_open_mpis_oshrun(*launcher);

	for (int count = 0; *line && count < PROGRAMS_MAX; line++) {
		char *program = line == launcher ? NULL : program_find(*line);

		if (program)
			has_mpi |= check_libraries(program, &uses_shmem);
		count += program != NULL;
		free(program);
	}
	/* A script or an interpreter hides its library, which is most likely the launcher's own. */
	if (!has_mpi && !strncmp(name, "mpi", 3))
		check_device(*launcher, ask(tell_launcher_version, *launcher),
			     "--with-device=", "' \n");
	if (uses_shmem)
		warnx("Open MPI's OpenSHMEM has only UCX: braid will carry this job's MPI calls, and not its puts and gets");
}
