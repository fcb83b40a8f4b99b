/* Between the files of braid-run. */
#ifndef BRAID_TOOLS_RUN_H
#define BRAID_TOOLS_RUN_H

#include "tools/command.h"

/* launcher.c */
/* Exits if the launcher's own arguments would take the job off braid. */
void launcher_check(char **line);
/* The line, with whatever its launcher needs to pass braid's variables to other hosts. */
char **launcher_forward(char **line);

#endif
