/* braid-run: sets what each MPI runtime needs to use braid, and becomes the launcher. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "tools/run/run.h"

static const char help[] =
	"Usage: braid-run [--own-shm] LAUNCHER ARGUMENT...\n"
	"       braid-run [--own-shm] --print-env[=sh|tcl|lua]\n"
	"Runs an mpirun, mpiexec or srun line on braid, under Open MPI, MPICH or Intel MPI.\n"
	"\n"
	"  --own-shm     MPICH and Intel MPI keep their own shared memory within a node\n"
	"  --print-env   prints the settings instead, for a shell or a module file\n"
	"  --help, --version\n"
	"\n"
	"Example: braid-run mpirun -n 4 ./app\n";

static struct variable {
	const char *name, *value, *value_with_own_shm;
} variables[] = {
	{"FI_PROVIDER_PATH", NULL, NULL},
	{"FI_PROVIDER", "braid", NULL},
	/* Each outranks the site's files, in which Debian turns libfabric off. */
	{"OMPI_MCA_pml", "cm", NULL},
	{"OMPI_MCA_mtl", "ofi", NULL},
	{"OMPI_MCA_btl", "self,ofi", NULL},
	{"OMPI_MCA_opal_common_ofi_provider_include", "braid", NULL},
	/* Open MPI 4.1 then prefers osc/pt2pt, which 5 lacks. docs/runtimes.md has the reasons. */
	{"OMPI_MCA_osc", "^ucx", NULL},
	{"OMPI_MCA_osc_rdma_priority", "5", NULL},
	{"OMPI_MCA_osc_rdma_acc_use_amo", "0", NULL},
	{"MPIR_CVAR_CH4_NETMOD", "ofi", NULL},
	{"MPIR_CVAR_NOLOCAL", "1", "0"},
	{"I_MPI_FABRICS", "ofi", "shm:ofi"},
	{"I_MPI_OFI_PROVIDER", "braid", NULL},
};

/* Other names for the choice of provider, which would compete with ours. */
static const char *const rivals[] = {
	"OMPI_MCA_mtl_ofi_provider_include", "OMPI_MCA_btl_ofi_provider_include",
	"OMPI_MCA_mtl_ofi_provider_exclude", "OMPI_MCA_opal_common_ofi_provider_exclude",
	"MPIR_CVAR_OFI_USE_PROVIDER"};

static void print_variables(const char *syntax)
{
	/* The parts around the name and the value, and how to write a character that is special. */
	static const struct {
		const char *name, *parts[3], *special, *escape[2];
	} syntaxes[] = {{"sh", {"export ", "='", "'"}, "'", {"'\\", "'"}},
			{"tcl", {"setenv ", " \"", "\""}, "\"\\$[", {"\\", ""}},
			{"lua", {"setenv(\"", "\", \"", "\")"}, "\"\\", {"\\", ""}}};
	size_t chosen = 0;

	while (strcasecmp(syntax, syntaxes[chosen].name) != 0)
		if (++chosen == BRAID_COUNT(syntaxes))
			command_refuse("--print-env takes sh, tcl or lua, not %s", syntax);
	for (size_t i = 0; i < BRAID_COUNT(variables); i++) {
		printf("%s%s%s", syntaxes[chosen].parts[0], variables[i].name,
		       syntaxes[chosen].parts[1]);
		for (const char *at = variables[i].value; *at; at++)
			if (strchr(syntaxes[chosen].special, *at))
				printf("%s%c%s", syntaxes[chosen].escape[0], *at,
				       syntaxes[chosen].escape[1]);
			else
				putchar(*at);
		puts(syntaxes[chosen].parts[2]);
	}
}

static void keep_own_shm(void)
{
	for (size_t i = 0; i < BRAID_COUNT(variables); i++)
		if (variables[i].value_with_own_shm)
			variables[i].value = variables[i].value_with_own_shm;
}

static void set_variables(void)
{
	for (size_t i = 0; i < BRAID_COUNT(rivals); i++)
		unsetenv(rivals[i]);
	for (size_t i = 0; i < BRAID_COUNT(variables); i++)
		if (setenv(variables[i].name, variables[i].value, true))
			err(EXIT_FAILURE, "cannot set %s", variables[i].name);
}

int main(int argc BRAID_UNUSED, char **argv)
{
	const char *syntax = NULL;
	char **line = argv + 1;

	for (; *line && **line == '-'; line++) {
		command_take_common_option(*line, help);
		if (!strcmp(*line, "--")) {
			line++;
			break;
		}
		if (!strcmp(*line, "--own-shm"))
			keep_own_shm();
		else if (!strcmp(*line, "--print-env"))
			syntax = "sh";
		else if (!strncmp(*line, "--print-env=", strlen("--print-env=")))
			syntax = strchr(*line, '=') + 1;
		else
			command_refuse("there is no option %s; the launcher comes first, as in: "
				       "braid-run mpirun -n 4 ./app",
				       *line);
	}
	if (!syntax && !*line)
		command_refuse("expected a launcher, as in: braid-run mpirun -n 4 ./app");
	variables[0].value = command_provider_path();
	if (syntax) {
		print_variables(syntax);
		return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
	}
	set_variables();
	launcher_check(line);
	line = launcher_forward(line);
	execvp(*line, line);
	/* As a shell would. */
	err(errno == ENOENT ? 127 : 126, "cannot run %s", *line);
}
