#include "base/output.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/host.h"
#include "base/identity.h"
#include "base/log.h"
#include "base/settings.h"

/* A pipe keeps a write of up to this size whole. */
#define LINE_SIZE PIPE_BUF

/* A flag, and no mutex, guards it: a child of fork may print, and could find a mutex taken. */
static char pattern[PATH_MAX + BRAID_LOG_FILE_SIZE];
static atomic_bool is_chosen, has_pattern;

/* The first choice holds, and a relative one is from the directory of that moment. */
void braid_output_to(const char *wanted)
{
	char directory[PATH_MAX] = "";

	braid_identity();
	if (!*wanted || atomic_exchange(&is_chosen, true))
		return;
	if (*wanted != '/' && getcwd(directory, sizeof(directory))) {
		for (const char *at = directory; *at; at++)
			braid_append(pattern, sizeof(pattern), *at == '%' ? "%c%%" : "%c", *at);
		braid_append(pattern, sizeof(pattern), "/");
	}
	braid_append(pattern, sizeof(pattern), "%s", wanted);
	atomic_store(&has_pattern, true);
}

/* A name must not end its line or its field, nor lead to another directory. */
static void make_plain(char *text, const char *also)
{
	for (; *text; text++)
		if ((unsigned char)*text < ' ' || *text == 0x7f || strchr(also, *text))
			*text = '?';
}

static void expand(char path[PATH_MAX], const char *host, const struct braid_identity *self)
{
	for (const char *at = pattern; *at; at++) {
		if (*at != '%' || *++at == '%')
			braid_append(path, PATH_MAX, "%c", *at);
		else if (*at == 'h')
			braid_append(path, PATH_MAX, "%s", host);
		else if (*at == 'j')
			braid_append(path, PATH_MAX, "%s", *self->job ? self->job : "none");
		else if (*at == 'r' && self->rank != BRAID_NO_RANK)
			braid_append(path, PATH_MAX, "%u", self->rank);
		else
			braid_append(path, PATH_MAX, "%d", getpid());
	}
}

/* Lines are rare, so no descriptor is kept, and a rank that says nothing leaves no file. */
static bool append_to(const char *path, const char *line)
{
	int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666);
	bool is_written = file >= 0 && write(file, line, strlen(line)) == (ssize_t)strlen(line);
	int error = errno;

	if (file >= 0)
		close(file);
	errno = error;
	return is_written;
}

static void make_stamp(char *stamp, size_t size, const char *host,
		       const struct braid_identity *self)
{
	struct timespec now;
	char date[32];

	clock_gettime(CLOCK_REALTIME, &now);
	strftime(date, sizeof(date), "%FT%T", gmtime_r(&now.tv_sec, &(struct tm){0}));
	snprintf(stamp, size, "host=%s", host);
	if (self->rank != BRAID_NO_RANK)
		braid_append(stamp, size, " rank=%u", self->rank);
	braid_append(stamp, size, " pid=%d", getpid());
	if (*self->job)
		braid_append(stamp, size, " job=%s", self->job);
	braid_append(stamp, size, " time=%s.%03dZ", date, (int)(now.tv_nsec / BRAID_MS));
}

void braid_output_line(const char *text, const char *fields)
{
	static atomic_bool has_complained;
	char host[BRAID_NAME_SIZE], stamp[256], line[LINE_SIZE], path[PATH_MAX] = "";
	struct braid_identity self = braid_identity();

	braid_host_name(host, sizeof(host));
	make_plain(host, " /");
	make_plain(self.job, " /");
	make_stamp(stamp, sizeof(stamp), host, &self);
	snprintf(line, sizeof(line) - 1, fields ? "braid: %s %s %s" : "braid: %s (%s%s)", text,
		 stamp, fields ? fields : "");
	make_plain(line, "");
	braid_append(line, sizeof(line), "\n");
	if (atomic_load(&has_pattern)) {
		expand(path, host, &self);
		if (append_to(path, line))
			return;
		make_plain(path, "");
		if (!atomic_exchange(&has_complained, true))
			dprintf(STDERR_FILENO,
				"braid: FI_BRAID_LOG_FILE: cannot write to %s: %s (%s)\n", path,
				strerror(errno), stamp);
	}
	/* Since glibc 2.37, fprintf writes 128 bytes at a time, and the ranks' lines would mix. */
	fputs(line, stderr);
}
