#include "base/check.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef BRAID_CHECKED
bool braid_skips_fast_paths;

void braid_assertion_failed(const char *file, int line, const char *condition)
{
	fprintf(stderr, "braid: %s:%d: assertion failed: %s\n", file, line, condition);
	abort();
}
#endif
