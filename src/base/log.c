#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct fi_provider braid_provider = {
	.name = "braid",
	.version = FI_VERSION(BRAID_VERSION_MAJOR, BRAID_VERSION_MINOR),
};

void braid_notice(const char *format, ...)
{
	char line[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	fprintf(stderr, "braid: %s\n", line);
}

void braid_append(char *text, size_t capacity, const char *format, ...)
{
	size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + used, capacity - used, format, arguments);
	va_end(arguments);
}
