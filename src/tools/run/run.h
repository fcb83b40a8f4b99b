/* Between the files of braid-run. */
#ifndef BRAID_TOOLS_RUN_H
#define BRAID_TOOLS_RUN_H

#include "tools/command.h"

struct wishes {
	bool keeps_own_shm;
	/* The settings come from a module, so a launcher's line may choose another transport. */
	bool is_module;
};

/* environment.c: changes the job's variables, and remembers the changes for --print-env. */
void environment_set(const char *name, const char *value);
void environment_unset(const char *name);
void environment_prepend(const char *name, const char *directory);
void environment_print(const char *syntax);

/* route.c */
/* Whether FI_BRAID_LINKS is set, which puts the traffic within a node on braid too. */
bool route_has_links(void);
/* Tells every runtime to use braid, whatever the environment says. */
void route_choose(bool is_braid_on_node, struct wishes wishes);
/* In an Open MPI rank: fits the launcher's own choices to the route, or refuses them. */
void route_settle(struct wishes wishes);

/* agent.c */
/* Has Open MPI start each rank through agent_run, with today's FI_* variables. */
void agent_appoint(struct wishes wishes);
/* The same, with the wishes of the last appointment. Does nothing if there was none. */
void agent_renew(void);
/* The line, with what its launcher needs to hear of the agent. */
char **agent_introduce(char **line);
/* Takes the words that agent_appoint put after the options, and becomes the rank. */
_Noreturn void agent_run(char **words, struct wishes wishes);

/* line.c */
/* The first word that names a known launcher, or NULL. */
char **line_find_launcher(char **line);
/* Whether the launcher's own options set FI_BRAID_LINKS. */
bool line_sets_links(char **line);
/* Exits if Hydra's or srun's options would take the job off braid. */
void line_check(char **line);

/* program.c */
/* The file that execvp would run, other than braid-run itself. NULL if there is none. */
char *program_find_in(const char *path, const char *name);
char *program_find(const char *name);
/* Exits if the line's MPI library cannot use libfabric. */
void program_check(char **line);
_Noreturn void program_become(const char *file, char **line);

#endif
