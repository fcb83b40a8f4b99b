/*
 * The log, which follows FI_LOG_LEVEL as it does under libfabric; the counters for MPI_T; and what
 * tags mean, for braid-info.
 */
#include "ompi/front.h"

#include <opal/mca/base/mca_base_pvar.h>

#include "base/log.h"

static bool logs_information;

static void write_log(enum braid_log_level level, const char *function, int line,
		      const char *format, va_list arguments)
{
	char text[1024];

	if (level == BRAID_LOG_INFO && !logs_information)
		return;
	vsnprintf(text, sizeof(text), format, arguments);
	braid_notice("%s():%d<%s> %.*s", function, line, level == BRAID_LOG_INFO ? "info" : "warn",
		     (int)strcspn(text, "\n"), text);
}

void pml_start_logging(void)
{
	const char *level = getenv("FI_LOG_LEVEL");

	if (!level || !*level)
		return;
	logs_information = !strcasecmp(level, "info") || !strcasecmp(level, "debug");
	braid_log_to(write_log);
}

static const struct counter {
	const char *name, *description;
	size_t offset;
} counters[] = {
	{"messages", "Frames sent", offsetof(struct braid_link_stats, messages)},
	{"bytes", "Bytes sent, read and written", offsetof(struct braid_link_stats, bytes)},
	{"resends", "Frames sent again", offsetof(struct braid_link_stats, resends)},
	{"read_bytes", "Bytes read straight from a peer's memory",
	 offsetof(struct braid_link_stats, read_bytes)},
	{"written_bytes", "Bytes written straight to a peer's memory",
	 offsetof(struct braid_link_stats, written_bytes)},
	{"dropped", "Packets that were not of this job, or malformed",
	 offsetof(struct braid_link_stats, dropped)},
};

static int read_counter(const struct mca_base_pvar_t *variable, void *value,
			void *object BRAID_UNUSED)
{
	const struct counter *counter = variable->ctx;
	struct braid_link_stats totals =
		pml.endpoint ? braid_endpoint_totals(pml.endpoint) : (struct braid_link_stats){0};

	memcpy(value, (const char *)&totals + counter->offset, sizeof(uint64_t));
	return OMPI_SUCCESS;
}

int pml_register_counters(void)
{
	for (size_t i = 0; i < BRAID_COUNT(counters); i++)
		mca_base_component_pvar_register(
			&mca_pml_braid_component.pmlm_version, counters[i].name,
			counters[i].description, OPAL_INFO_LVL_4, MCA_BASE_PVAR_CLASS_COUNTER,
			MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
			MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, read_counter,
			NULL, NULL, (void *)&counters[i]);
	return OMPI_SUCCESS;
}

/* Open MPI's own traffic, which is nearly all collectives, has negative tags. */
void pml_explain_tag(struct braid_wait *wait)
{
	wait->is_mpi = true;
	wait->is_collective = (int32_t)wait->tag < 0;
	wait->communicator = wait->tag >> 32;
	wait->mpi_tag = wait->ignore ? BRAID_ANY_MPI_TAG : (int32_t)wait->tag;
}
