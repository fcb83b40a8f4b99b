#include "tests/sim/model/notices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/output.h"
#include "tests/sim/model/sockets.h"

#define LINE_SIZE 1024

void braid_output_to(const char *pattern)
{
	(void)pattern;
}

void braid_output_line(const char *text, const char *fields)
{
	char *line = sim_allocate(LINE_SIZE);

	snprintf(line, LINE_SIZE, "%s%s%s", text, fields ? " " : "", fields ? fields : "");
	sim_remark("braid: %s", line);
	sim_queue_push(&sim_self()->notices, line);
}

unsigned sim_count_notices(const struct sim_process *process, const char *phrase)
{
	const char *line;
	unsigned count = 0;

	for (size_t i = 0; (line = sim_queue_at(&process->notices, i)); i++)
		count += strstr(line, phrase) != NULL;
	return count;
}

uint64_t sim_statistic(const struct sim_process *process, const char *link, const char *key)
{
	char link_field[32], key_field[32];
	const char *line;
	uint64_t sum = 0;

	snprintf(link_field, sizeof(link_field), " link=%s ", link);
	snprintf(key_field, sizeof(key_field), " %s=", key);
	for (size_t i = 0; (line = sim_queue_at(&process->notices, i)); i++) {
		const char *field = strstr(line, key_field);

		if (field && strstr(line, link_field))
			sum += strtoull(field + strlen(key_field), NULL, 10);
	}
	return sum;
}
