/* Between the files of braid-run. */
#ifndef BRAID_TOOLS_RUN_H
#define BRAID_TOOLS_RUN_H

#include "tools/command.h"

/* main.c: the job's environment. */
void variable_set(const char *name, const char *value);
void variable_unset(const char *name);

/* route.c: tells every runtime to use braid, between nodes and, if asked, within them. */
void route_choose(bool is_braid_on_node);

/* launcher.c */
/* Exits if the launcher's own arguments would take the job off braid. */
void launcher_check(char **line);
/* The line, with whatever its launcher needs to pass braid's variables to other hosts. */
char **launcher_forward(char **line);

#endif
