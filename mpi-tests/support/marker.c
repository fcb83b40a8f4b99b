#include "mpi-tests/support/marker.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The job's name keeps it from taking a marker that a killed job left. */
static const char *marker_path(const char *name, int number)
{
	static char path[PATH_MAX];
	const char *job = getenv("PMIX_NAMESPACE");

	snprintf(path, sizeof(path), ".marker.%s.%s.%d", job ? job : "", name, number);
	return path;
}

/* Renamed into place: on the lab's shared directory, creat fails if the file is taken at once. */
void marker_set(const char *name, int number)
{
	const char *path = marker_path(name, number);
	char draft[PATH_MAX + 8];

	snprintf(draft, sizeof(draft), "%s.draft", path);
	int file = creat(draft, 0600);
	if (file < 0 || close(file) != 0 || rename(draft, path) != 0)
		err(1, "%s", path);
}

bool marker_take(const char *name, int number)
{
	double deadline = seconds_now() + HANG_LIMIT_S;

	while (unlink(marker_path(name, number)) != 0) {
		if (seconds_now() > deadline)
			return false;
		usleep(20000);
	}
	return true;
}
