/* Messages for people: libfabric's log, and the few lines that a user must always see. */
#ifndef BRAID_BASE_LOG_H
#define BRAID_BASE_LOG_H

#include <errno.h>

#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include "base/common.h"

/* libfabric's handle for our log and settings. fi_prov_ini fills in the entry points. */
extern struct fi_provider braid_provider;

#define braid_warn(...) FI_WARN(&braid_provider, FI_LOG_CORE, __VA_ARGS__)
#define braid_info(...) FI_INFO(&braid_provider, FI_LOG_CORE, __VA_ARGS__)

/* One line on stderr at any log level, in one write so that the lines of ranks do not mix. */
void braid_notice(const char *format, ...) BRAID_PRINTF(1);

/* Adds to the string in `text`, and cuts what does not fit. */
void braid_append(char *text, size_t capacity, const char *format, ...) BRAID_PRINTF(3);

#endif
