/* Prints names that anyone may have chosen, so that they stay text. */
#ifndef BRAID_TOOLS_TEXT_H
#define BRAID_TOOLS_TEXT_H

#include <stdio.h>

#include "base/common.h"

/*
 * As UTF-8, whatever the user's locale; a byte that is not becomes U+FFFD. `escape` gives false for
 * a letter that it has not printed in its own way.
 */
void text_put(FILE *out, const char *text, bool (*escape)(FILE *out, unsigned letter));
/* A whole line, in which nothing can command a terminal. */
void text_line(FILE *out, const char *format, ...) BRAID_PRINTF(2);

#endif
