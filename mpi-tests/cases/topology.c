/* What ranks learn about each other: who shares a node, and who is a neighbour in a graph. */
#include <stdlib.h>
#include <string.h>

#include "mpi-tests/cases/cases.h"

#define SEGMENT_SIZE 4096

static int ranks_on_this_host(void)
{
	char own[MPI_MAX_PROCESSOR_NAME] = "";
	char(*names)[sizeof(own)] = allocate(job.ranks, sizeof(own));
	int length, count = 0;

	MPI_Get_processor_name(own, &length);
	MPI_Allgather(own, sizeof(own), MPI_CHAR, names, sizeof(own), MPI_CHAR, job.world);
	for (int rank = 0; rank < job.ranks; rank++)
		count += strcmp(names[rank], own) == 0;
	free(names);
	return count;
}

static void shared_window(void)
{
	int rank, ranks, unit;
	MPI_Comm node;
	MPI_Win window;
	MPI_Aint size;
	uint8_t *segment, expected[SEGMENT_SIZE];

	MPI_Comm_split_type(job.world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
	MPI_Comm_rank(node, &rank);
	MPI_Comm_size(node, &ranks);
	EXPECT_EQ(ranks, ranks_on_this_host());

	MPI_Win_allocate_shared(SEGMENT_SIZE, 1, MPI_INFO_NULL, node, &segment, &window);
	MPI_Win_fence(0, window);
	pattern_fill(segment, SEGMENT_SIZE, message_seed(rank, 0));
	MPI_Win_fence(0, window);
	for (int owner = 0; owner < ranks; owner++) {
		MPI_Win_shared_query(window, owner, &size, &unit, &segment);
		pattern_fill(expected, SEGMENT_SIZE, message_seed(owner, 0));
		EXPECT_EQ(memcmp(segment, expected, SEGMENT_SIZE), 0);
	}
	MPI_Win_free(&window);
	MPI_Comm_free(&node);
}

#define DEGREE 3

static int compare_ranks(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static void expect_same_ranks(int *actual, const int *sorted)
{
	qsort(actual, DEGREE, sizeof(int), compare_ranks);
	for (int i = 0; i < DEGREE; i++)
		EXPECT_EQ(actual[i], sorted[i]);
}

/* Each rank names edges to itself and to both neighbours, so local and remote edges race. */
static void graphs(void)
{
	int neighbours[DEGREE] = {job.rank, (job.rank + 1) % job.ranks,
				  (job.rank + job.ranks - 1) % job.ranks};
	int weights[DEGREE] = {1, 1, 1};

	qsort(neighbours, DEGREE, sizeof(int), compare_ranks);
	for (int i = 0; i < 10 + scaled(200); i++) {
		int sources[DEGREE] = {-1, -1, -1}, destinations[DEGREE] = {-1, -1, -1};
		int in_weights[DEGREE], out_weights[DEGREE], in_degree, out_degree, is_weighted;
		MPI_Comm graph;

		MPI_Dist_graph_create(job.world, 1, &job.rank, (int[]){DEGREE}, neighbours, weights,
				      MPI_INFO_NULL, 0, &graph);
		MPI_Dist_graph_neighbors_count(graph, &in_degree, &out_degree, &is_weighted);
		EXPECT_EQ(in_degree, DEGREE);
		EXPECT_EQ(out_degree, DEGREE);
		if (in_degree == DEGREE && out_degree == DEGREE) {
			MPI_Dist_graph_neighbors(graph, DEGREE, sources, in_weights, DEGREE,
						 destinations, out_weights);
			expect_same_ranks(sources, neighbours);
			expect_same_ranks(destinations, neighbours);
		}
		MPI_Comm_free(&graph);
	}
}

const struct test_case node_cases[] = {
	{"shared_window", .everyone = shared_window},
	{0},
};

const struct test_case graph_cases[] = {
	{"distributed_graphs", .everyone = graphs},
	{0},
};
