/* What braid's own components for Open MPI promise beyond MPI. These fail on any other route. */
#include <err.h>
#include <string.h>

#include "mpi-tests/cases/cases.h"
#include "mpi-tests/support/marker.h"
#include "mpi-tests/support/window.h"

#define OWNER 0

struct pair {
	double value;
	int rank;
};

/* It counts from when it is opened. */
struct counter {
	MPI_T_pvar_session session;
	MPI_T_pvar_handle handle;
};

static struct counter open_counter(const char *name)
{
	struct counter counter;
	int index;

	MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
	if (MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index))
		errx(1, "MPI_T has no %s", name);
	MPI_T_pvar_session_create(&counter.session);
	MPI_T_pvar_handle_alloc(counter.session, index, NULL, &counter.handle, &(int){0});
	return counter;
}

static unsigned long long close_counter(struct counter counter)
{
	unsigned long long value = 0;

	EXPECT_EQ(MPI_T_pvar_read(counter.session, counter.handle, &value), MPI_SUCCESS);
	MPI_T_pvar_handle_free(counter.session, &counter.handle);
	MPI_T_pvar_session_free(&counter.session);
	return value;
}

static void counters(void)
{
	struct counter frames = open_counter("pml_braid_messages");
	struct counter bytes = open_counter("pml_braid_bytes");
	char data[500] = {0};

	MPI_Sendrecv_replace(data, sizeof(data), MPI_BYTE, rank_ahead(), 0, rank_behind(), 0,
			     job.world, MPI_STATUS_IGNORE);
	MPI_Barrier(job.world);
	EXPECT_EQ(close_counter(frames) > 0, true);
	EXPECT_EQ(close_counter(bytes) >= sizeof(data), true);
}

/* The next communicator gets the id of the one that was freed. */
static void freed_communicator_keeps_no_message(void)
{
	MPI_Comm copy;
	int is_found;

	MPI_Comm_dup(job.world, &copy);
	MPI_Send(NULL, 0, MPI_BYTE, rank_ahead(), 0, copy);
	MPI_Probe(rank_behind(), 0, copy, MPI_STATUS_IGNORE);
	MPI_Comm_free(&copy);
	MPI_Comm_dup(job.world, &copy);
	MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, copy, &is_found, MPI_STATUS_IGNORE);
	EXPECT_EQ(is_found, false);
	MPI_Comm_free(&copy);
}

static struct window open_zeroed(enum flavor flavor, size_t size)
{
	struct window window = window_open(flavor, size);

	memset(window.memory.data, 0, size);
	MPI_Barrier(job.world);
	return window;
}

/* Only an exclusive lock makes this atomic. */
static void increment(const struct window *window, int target)
{
	int64_t value;

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->handle);
	MPI_Get(&value, 1, MPI_INT64_T, target, window->starts[target], 1, MPI_INT64_T,
		window->handle);
	MPI_Win_flush(target, window->handle);
	value++;
	MPI_Put(&value, 1, MPI_INT64_T, target, window->starts[target], 1, MPI_INT64_T,
		window->handle);
	MPI_Win_unlock(target, window->handle);
}

static void raise_maximum(const struct window *window, double value)
{
	struct pair own = {value, job.rank};

	MPI_Win_lock(MPI_LOCK_SHARED, OWNER, 0, window->handle);
	MPI_Accumulate(&own, 1, MPI_DOUBLE_INT, OWNER,
		       window->starts[OWNER] + (MPI_Aint)sizeof(own), 1, MPI_DOUBLE_INT, MPI_MAXLOC,
		       window->handle);
	MPI_Win_unlock(OWNER, window->handle);
}

static void lock_unattended(enum flavor flavor)
{
	struct window window = open_zeroed(flavor, 2 * sizeof(struct pair));
	const struct pair *maximum = (struct pair *)window.memory.data + 1;
	int rounds = scaled(100) + 1;

	for (int round = 1; job.rank != OWNER && round <= rounds; round++) {
		increment(&window, OWNER);
		raise_maximum(&window, round * job.ranks + job.rank);
	}
	if (job.rank != OWNER)
		marker_set("locked", job.rank);
	for (int rank = 1; job.rank == OWNER && rank < job.ranks; rank++)
		if (!marker_take("locked", rank))
			job_fault("rank %d could not finish in %d s without us", rank,
				  HANG_LIMIT_S);
	if (job.rank == OWNER) {
		EXPECT_EQ(*(int64_t *)window.memory.data, rounds * (job.ranks - 1));
		EXPECT_EQ(maximum->value, (rounds + 1) * job.ranks - 1);
		EXPECT_EQ(maximum->rank, job.ranks - 1);
	}
	window_close(&window, window.memory.size);
}

static void locks_while_target_computes(void)
{
	for (enum flavor flavor = CREATED; flavor <= DYNAMIC; flavor++)
		lock_unattended(flavor);
}

static int64_t peek(const struct window *window, int target)
{
	int64_t value;

	MPI_Get(&value, 1, MPI_INT64_T, target, 0, 1, MPI_INT64_T, window->handle);
	MPI_Win_flush(target, window->handle);
	return value;
}

/* The other ranks take the lock again and again, until the last has had it once. */
static void spinners_let_a_writer_in(void)
{
	const int types[] = {MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE};

	for (int i = 0; i < COUNT_OF(types); i++) {
		struct window window = open_zeroed(CREATED, sizeof(int64_t));

		if (job.rank == job.ranks - 1)
			increment(&window, OWNER);
		for (bool is_set = false; !is_set;) {
			MPI_Win_lock(types[i], OWNER, 0, window.handle);
			is_set = peek(&window, OWNER);
			MPI_Win_unlock(OWNER, window.handle);
		}
		window_close(&window, window.memory.size);
	}
}

/* If readers waited for the writers in line, two of them could wait for each other here. */
static void lock_all_among_writers(void)
{
	struct window window = open_zeroed(CREATED, sizeof(int64_t));
	int rounds = scaled(100) + 1;

	for (int round = 0; round < rounds; round++) {
		increment(&window, (job.rank + round) % job.ranks);
		MPI_Win_lock_all(0, window.handle);
		for (int rank = 0; rank < job.ranks; rank++)
			EXPECT_EQ(peek(&window, rank), peek(&window, rank));
		MPI_Win_unlock_all(window.handle);
	}
	MPI_Barrier(job.world);
	EXPECT_EQ(*(int64_t *)window.memory.data, rounds);
	window_close(&window, window.memory.size);
}

static int class_of_put(const struct window *window, MPI_Aint displacement)
{
	int class;

	MPI_Error_class(MPI_Put("ab", 2, MPI_CHAR, rank_ahead(),
				window->starts[rank_ahead()] + displacement, 2, MPI_CHAR,
				window->handle),
			&class);
	return class;
}

static void wrong_accesses_are_refused(void)
{
	struct window window = window_open(CREATED, 64);

	MPI_Win_set_errhandler(window.handle, MPI_ERRORS_RETURN);
	EXPECT_EQ(class_of_put(&window, 0), MPI_ERR_RMA_SYNC);
	MPI_Win_lock_all(0, window.handle);
	EXPECT_EQ(class_of_put(&window, 63 + 2 * GUARD_SIZE), MPI_ERR_RMA_RANGE);
	EXPECT_EQ(class_of_put(&window, INTPTR_MAX / 2), MPI_ERR_RMA_RANGE);
	MPI_Win_unlock_all(window.handle);
	window_close(&window, 0);
}

static void mapped_window_needs_no_frame(void)
{
	struct window window = open_zeroed(ALLOCATED, sizeof(int64_t));
	struct counter frames = open_counter("pml_braid_messages");

	increment(&window, rank_ahead());
	MPI_Win_lock_all(0, window.handle);
	window_take_ticket(&window, rank_ahead());
	MPI_Win_unlock_all(window.handle);
	EXPECT_EQ(close_counter(frames), 0);
	MPI_Barrier(job.world);
	EXPECT_EQ(*(int64_t *)window.memory.data, 2);
	window_close(&window, window.memory.size);
}

/* Under a lock, each would take four accesses, and wait for three. */
static void a_pair_takes_one_access(void)
{
	struct window window = open_zeroed(CREATED, sizeof(struct pair));
	struct pair own = {1, job.rank};
	const int rounds = 100;

	MPI_Win_lock_all(MPI_MODE_NOCHECK, window.handle);
	struct counter frames = open_counter("pml_braid_messages");
	for (int round = 0; job.rank == job.ranks - 1 && round < rounds; round++)
		MPI_Accumulate(&own, 1, MPI_DOUBLE_INT, OWNER, window.starts[OWNER], 1,
			       MPI_DOUBLE_INT, MPI_MAXLOC, window.handle);
	MPI_Win_unlock_all(window.handle);
	EXPECT_EQ(close_counter(frames) < 2 * rounds, true);
	MPI_Barrier(job.world);
	EXPECT_EQ(((struct pair *)window.memory.data)->value, job.rank == OWNER);
	window_close(&window, window.memory.size);
}

const struct test_case component_cases[] = {
	{"counters", .everyone = counters},
	{"freed_communicator_keeps_no_message", .everyone = freed_communicator_keeps_no_message},
	{"locks_while_target_computes", .everyone = locks_while_target_computes},
	{"spinners_let_a_writer_in", .everyone = spinners_let_a_writer_in},
	{"lock_all_among_writers", .everyone = lock_all_among_writers},
	{"wrong_accesses_are_refused", .everyone = wrong_accesses_are_refused},
	{"a_pair_takes_one_access", .everyone = a_pair_takes_one_access},
	{0},
};

const struct test_case mapped_cases[] = {
	{"mapped_window_needs_no_frame", .everyone = mapped_window_needs_no_frame},
	{0},
};
