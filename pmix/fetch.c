/* Fetches of records, none of which makes its caller wait. */
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/list.h"
#include "base/log.h"
#include "pmix/library.h"

/* One attempt; the channel repeats attempts until FI_BRAID_TIMEOUT. */
#define FETCH_TIMEOUT_S 1
#define RECORD_SIZE_LIMIT 4096
/* PMIx 3 neither has nor minds it. */
#ifndef PMIX_GET_REFRESH_CACHE
#define PMIX_GET_REFRESH_CACHE "pmix.get.refresh"
#endif

struct braid_pmix_fetch {
	struct braid_list link;
	int references; /* the caller's and PMIx's */
	bool is_finished;
	/* PMIx borrows these three until it calls back. */
	pmix_proc_t owner;
	pmix_key_t key;
	pmix_info_t options[2];
	size_t size;
	void *record;
};

/*
 * Guards the refresher, and each fetch's `references` and `is_finished`. A program's race detector
 * could not see atomics.
 */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* From PMIx 5, a PMIx_Get_nb that refreshes waits for the server, with no timeout. */
static struct {
	pthread_cond_t has_work;
	struct braid_list queue;
	struct braid_thread thread;
	bool has_started;
	atomic_bool is_asking;
} refresher = {.has_work = PTHREAD_COND_INITIALIZER};

void braid_pmix_end_fetch(struct braid_pmix_fetch *fetch)
{
	pthread_mutex_lock(&mutex);

	bool is_held = --fetch->references;
	pthread_mutex_unlock(&mutex);
	if (is_held)
		return;
	free(fetch->record);
	free(fetch);
}

/* Runs on PMIx's thread. The standard leaves `value` to the library to release. */
static void finish_fetch(pmix_status_t status, pmix_value_t *value, void *argument)
{
	struct braid_pmix_fetch *fetch = argument;

	if (status == PMIX_SUCCESS && value && value->type == PMIX_BYTE_OBJECT &&
	    value->data.bo.size && value->data.bo.size <= RECORD_SIZE_LIMIT) {
		fetch->size = value->data.bo.size;
		fetch->record = malloc(fetch->size);
		if (fetch->record)
			memcpy(fetch->record, value->data.bo.bytes, fetch->size);
	}
	pthread_mutex_lock(&mutex);
	fetch->is_finished = true;
	pthread_mutex_unlock(&mutex);
	braid_pmix_end_fetch(fetch);
}

static bool ask(struct braid_pmix_fetch *fetch, size_t option_count)
{
	return braid_libpmix.get_nb(&fetch->owner, fetch->key, fetch->options, option_count,
				    finish_fetch, fetch) == PMIX_SUCCESS;
}

static void *refresh_for_ever(void *argument BRAID_UNUSED)
{
	for (;;) {
		struct braid_pmix_fetch *fetch;

		pthread_mutex_lock(&mutex);
		refresher.is_asking = false;
		while (!(fetch = braid_list_pop(&refresher.queue, struct braid_pmix_fetch, link)))
			pthread_cond_wait(&refresher.has_work, &mutex);

		bool is_wanted = fetch->references > 1;
		refresher.is_asking = is_wanted;
		pthread_mutex_unlock(&mutex);
		if (!is_wanted || !ask(fetch, 2))
			finish_fetch(PMIX_ERROR, NULL, fetch);
	}
	return NULL;
}

static bool hand_to_refresher(struct braid_pmix_fetch *fetch)
{
	pthread_mutex_lock(&mutex);
	if (!refresher.has_started) {
		braid_list_init(&refresher.queue);
		refresher.has_started = braid_host_start_thread(&refresher.thread, "braid-pmix",
								refresh_for_ever, NULL);
	}

	bool is_taken = refresher.has_started;
	if (is_taken)
		braid_list_append(&refresher.queue, &fetch->link);
	pthread_cond_signal(&refresher.has_work);
	pthread_mutex_unlock(&mutex);
	return is_taken;
}

void braid_pmix_await_refresh(void)
{
	for (int naps = 0; naps < 1000 && refresher.is_asking; naps++)
		braid_host_nap(BRAID_MS);
}

struct braid_pmix_fetch *braid_pmix_start_fetch(uint32_t rank, uint32_t index, bool refresh)
{
	struct braid_pmix_fetch *fetch = calloc(1, sizeof(*fetch));

	if (!fetch)
		return NULL;
	fetch->references = 2;
	fetch->owner = braid_pmix_self;
	fetch->owner.rank = rank;
	braid_pmix_name_key(fetch->key, index);
	fetch->options[0] = (pmix_info_t){
		.key = PMIX_TIMEOUT, .value = {.type = PMIX_INT, .data.integer = FETCH_TIMEOUT_S}};
	fetch->options[1] = (pmix_info_t){.key = PMIX_GET_REFRESH_CACHE,
					  .value = {.type = PMIX_BOOL, .data.flag = true}};
	if (refresh ? hand_to_refresher(fetch) : ask(fetch, 1))
		return fetch;
	free(fetch);
	return NULL;
}

ssize_t braid_pmix_fetch_result(struct braid_pmix_fetch *fetch, void *record, size_t capacity)
{
	pthread_mutex_lock(&mutex);

	bool is_finished = fetch->is_finished;
	pthread_mutex_unlock(&mutex);
	if (!is_finished)
		return -EAGAIN;
	if (!fetch->record)
		return -ENODATA;

	size_t size = braid_min(fetch->size, capacity);
	memcpy(record, fetch->record, size);
	return (ssize_t)size;
}
