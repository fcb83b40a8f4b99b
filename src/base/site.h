/* The site file, braid.conf, whose settings hold wherever the environment has none. */
#ifndef BRAID_BASE_SITE_H
#define BRAID_BASE_SITE_H

#include <linux/limits.h>

#include "base/settings.h"

struct braid_site {
	char path[PATH_MAX];
	bool exists;
	char complaint[PATH_MAX + 2 * BRAID_TEXT_SIZE]; /* empty if all is well */
	struct {
		char *text;    /* NULL if the file does not set it */
		unsigned line; /* from 1 */
	} values[BRAID_SETTING_COUNT];
};

/* That of this installation, which a process reads once. */
const struct braid_site *braid_site(void);
/* Fills in the rest of a site that is all zeroes but for its path. */
void braid_site_read(struct braid_site *site);

#endif
