/* Each file's cases. A table ends with an entry that has no name. */
#ifndef BRAID_MPI_TESTS_CASES_H
#define BRAID_MPI_TESTS_CASES_H

#include "mpi-tests/support/transfer.h"

extern const struct test_case traffic_cases[], size_cases[], matching_cases[], mode_cases[],
	probe_cases[], error_cases[], datatype_cases[], progress_cases[], collective_cases[],
	epoch_cases[], datatype_window_cases[], dynamic_cases[], accumulate_cases[],
	unattended_cases[], thread_cases[], thread_window_cases[], self_swap_cases[], spawn_cases[],
	offset_cases[], offset_window_cases[], node_cases[], graph_cases[], ending_cases[],
	long_truncation_cases[], component_cases[], pair_cases[], mapped_cases[];

/* The whole life of a process that the spawn case started. */
void spawned_main(MPI_Comm parent);

#endif
