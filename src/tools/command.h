/* What the three commands share. */
#ifndef BRAID_TOOLS_COMMAND_H
#define BRAID_TOOLS_COMMAND_H

#include <err.h>

#include "base/common.h"

#define EXIT_USAGE 2

/* Answers --help and --version, and then exits. It returns for any other argument. */
void command_take_common_option(const char *argument, const char *help);
_Noreturn void command_refuse(const char *format, ...) BRAID_PRINTF(1);
/* These exit if memory is short. */
void *command_allocate(size_t count, size_t size);
char *command_format(const char *format, ...) BRAID_PRINTF(1);
void *command_make_room(void *array, size_t count, size_t size);
/* Adds an element to an array that has only ever grown by this, and gives its address. */
#define COMMAND_EXTEND(array, count) \
	((array) = command_make_room(array, count, sizeof(__typeof__(*(array)))), \
	 &(array)[(count)++])

/* Where this command lies. */
const char *command_directory(void);
/* That of the provider which was built or installed with this command, or NULL if it is gone. */
const char *command_provider_directory(void);
/* The same, but exits if it is gone. */
const char *command_need_provider_directory(void);
/* That of the chooser of Open MPI's components, or NULL if none were built. */
const char *command_chooser_directory(void);
/* A search path, which may be NULL, with the directory in front. */
char *command_put_first(const char *directory, const char *path);

#endif
