/* Messages for people: the front end's log, and the few lines that a user must always see. */
#ifndef BRAID_BASE_LOG_H
#define BRAID_BASE_LOG_H

#include <stdarg.h>
#include <string.h>

#include "base/common.h"

enum braid_log_level {
	BRAID_LOG_WARN,
	BRAID_LOG_INFO
};

typedef void braid_log_fn(enum braid_log_level level, const char *function, int line,
			  const char *format, va_list arguments);

/* Until a front end has called this, and after NULL, warnings and information go nowhere. */
BRAID_EXPORT void braid_log_to(braid_log_fn *write);
/* It leaves errno as it is. */
BRAID_EXPORT void braid_log(enum braid_log_level level, const char *function, int line,
			    const char *format, ...) BRAID_PRINTF(4);

#define braid_warn(...) braid_log(BRAID_LOG_WARN, __func__, __LINE__, __VA_ARGS__)
#define braid_info(...) braid_log(BRAID_LOG_INFO, __func__, __LINE__, __VA_ARGS__)

/* One line at any log level. base/output.h says where it goes. */
BRAID_EXPORT void braid_notice(const char *format, ...) BRAID_PRINTF(1);

/* Adds to the string in `text`, and cuts what does not fit. */
BRAID_EXPORT void braid_append(char *text, size_t capacity, const char *format, ...)
	BRAID_PRINTF(3);

#endif
