/* Open MPI's and libfabric's selections list the names to use, or after a ^ those to leave out. */
#ifndef BRAID_BASE_SELECTION_H
#define BRAID_BASE_SELECTION_H

#include <stdbool.h>
#include <string.h>

static inline bool braid_selection_allows(const char *selection, const char *name)
{
	bool is_exclusion = *selection == '^' || !*selection, is_listed = false;

	for (const char *item = selection; *(item += strspn(item, "^, "));) {
		size_t length = strcspn(item, ", ");

		is_listed |= length == strlen(name) && !strncmp(item, name, length);
		item += length;
	}
	return is_listed != is_exclusion;
}

#endif
