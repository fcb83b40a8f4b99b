/* What a process learns of itself and its neighbours from the environment and from /proc. */
#include "base/inquiry.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/identity.h"
#include "base/site.h"
#include "tests/sim/model/heap.h"
#include "tests/sim/model/launcher.h"
#include "tests/sim/model/ticker.h"

static struct braid_identity identity_of(const struct sim_process *process)
{
	bool has_rank = sim_launcher.has_pmix || sim_launcher.numbers_ranks;

	return (struct braid_identity){.rank = has_rank ? (uint32_t)process->rank : BRAID_NO_RANK,
				       .job_size = has_rank ? sim_process_count() : 0,
				       .user = process->user,
				       .is_group_sure = has_rank};
}

struct braid_identity braid_identity(void)
{
	return identity_of(sim_self());
}

void braid_name_mpi_call(char name[BRAID_CALL_SIZE])
{
	snprintf(name, BRAID_CALL_SIZE, "%s", sim_self()->mpi_call ? sim_self()->mpi_call : "");
}

const struct braid_site *braid_site(void)
{
	static const struct braid_site none;

	return &none;
}

ssize_t braid_inquiry_list(struct braid_listening **list)
{
	ssize_t count = 0;

	*list = NULL;
	for (size_t rank = 0; rank < sim_process_count(); rank++) {
		const struct sim_process *process = sim_process_at(rank);

		if (process->host != sim_self()->host || process->killed ||
		    !process->held[SIM_TICKER])
			continue;

		struct braid_listening *longer =
			sim_heap_resize(*list, (count + 1) * sizeof(**list), 0);
		if (!longer)
			break;
		(*list = longer)[count++] =
			(struct braid_listening){.user = process->user,
						 .process = rank + 1,
						 .rank = identity_of(process).rank};
	}
	return count;
}

bool braid_process_is_stopped(uint32_t process)
{
	return sim_process_at(process - 1)->stopped_until_ns > sim_now();
}
