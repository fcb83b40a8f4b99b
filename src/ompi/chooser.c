/*
 * The chooser: the one component that braid-run shows to every Open MPI. Only a rank knows which
 * libmpi it has, so the route is chosen here, before the frameworks read their selections. It uses
 * nothing of Open MPI but the head of a component, which is versioned and which the loader checks.
 */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fingerprint.h"
#include "ompi/choice.h"

/* Open MPI then unloads the component, and prints nothing. */
#define NOT_AVAILABLE (-16)

/* Version 2.1.0 of the head. Each name is followed by a major, a minor and a release number. */
struct component {
	int head_version[3];
	char project[16];
	int project_version[3];
	char framework[32];
	int framework_version[3];
	char name[64];
	int version[3];
	int (*open)(void), (*close)(void), (*query)(void), (*register_parameters)(void);
	char rest[512];
};

BRAID_EXPORT extern struct component mca_hook_braid_component;

static int match_libmpi(struct dl_phdr_info *library, size_t size BRAID_UNUSED, void *fingerprint)
{
	return !strncmp(basename(library->dlpi_name), "libmpi.so", strlen("libmpi.so")) &&
	       braid_fingerprint(library->dlpi_name, fingerprint);
}

static void load_components(const char *folder)
{
	char *file;

	if (asprintf(&file, "%s/" BRAID_COMPONENTS_FILE, folder) < 0)
		return;
	if (!access(file, F_OK)) {
		void *components = dlopen(file, RTLD_NOW);
		__typeof__(braid_take_over) *take_over =
			components ? dlsym(components, "braid_take_over") : NULL;

		if (take_over)
			take_over(folder);
		else
			fprintf(stderr, "braid: using libfabric, since %s\n", dlerror());
	}
	free(file);
}

static int choose(void)
{
	char fingerprint[BRAID_FINGERPRINT_SIZE], *folder;
	Dl_info self;

	if (!dladdr(&mca_hook_braid_component, &self) ||
	    !dl_iterate_phdr(match_libmpi, fingerprint) ||
	    asprintf(&folder, "%.*s%s", (int)(basename(self.dli_fname) - self.dli_fname),
		     self.dli_fname, fingerprint) < 0)
		return NOT_AVAILABLE;
	load_components(folder);
	free(folder);
	return NOT_AVAILABLE;
}

struct component mca_hook_braid_component = {
	.head_version = {2, 1, 0},
	.project = "ompi",
	.framework = "hook",
	.framework_version = {1, 0, 0},
	.name = "braid",
	.version = {BRAID_VERSION_MAJOR, BRAID_VERSION_MINOR, 0},
	.register_parameters = choose,
};
