#include "base/log.h"

#include <stdio.h>

#include "base/output.h"

static braid_log_fn *_Atomic writer;

void braid_log_to(braid_log_fn *write)
{
	writer = write;
}

void braid_log(enum braid_log_level level, const char *function, int line, const char *format, ...)
{
	braid_log_fn *write = writer;
	int saved_errno = errno;
	va_list arguments;

	va_start(arguments, format);
	if (write)
		write(level, function, line, format, arguments);
	va_end(arguments);
	errno = saved_errno;
}

void braid_notice(const char *format, ...)
{
	char text[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	braid_output_line(text, NULL);
}

void braid_append(char *text, size_t capacity, const char *format, ...)
{
	size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + used, capacity - used, format, arguments);
	va_end(arguments);
}
