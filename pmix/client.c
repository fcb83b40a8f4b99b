/*
 * libpmix is found at run time, never linked: a second copy beside the MPI library's crashes.
 * For the same reason this file uses no PMIx macro that expands to a library call.
 */
#include "pmix/client.h"

#include <dlfcn.h>
#include <pmix.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

#define SONAME "libpmix.so.2"
/* One attempt; the channel repeats attempts until FI_BRAID_TIMEOUT. */
#define FETCH_TIMEOUT_S 1
#define RECORD_SIZE_LIMIT 4096

struct braid_pmix_fetch {
	atomic_int references; /* the caller's and PMIx's */
	atomic_bool is_finished;
	/* PMIx borrows these three until it calls back. */
	pmix_proc_t owner;
	pmix_key_t key;
	pmix_info_t options[2];
	size_t size;
	void *record;
};

static struct {
	__typeof__(PMIx_Init) *init;
	__typeof__(PMIx_Initialized) *initialized;
	__typeof__(PMIx_Finalize) *finalize;
	__typeof__(PMIx_Put) *put;
	__typeof__(PMIx_Commit) *commit;
	__typeof__(PMIx_Get) *get;
	__typeof__(PMIx_Get_nb) *get_nb;
	__typeof__(PMIx_Get_version) *get_version;
} library;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pmix_proc_t self;
static struct braid_job joined;
static bool has_failed;
/* Set if we, not an MPI runtime, keep PMIx initialised. A forked child must not finalise it. */
static pid_t owning_process;
static atomic_bool needs_commit;
static atomic_uint endpoint_count;

static bool load_library(void)
{
	/* By soname, the loader gives the copy that is already mapped, if there is one. */
	void *handle = dlopen(SONAME, RTLD_NOW | RTLD_NOLOAD);

	/* Global, because the plug-ins of some builds expect libpmix's symbols there. */
	if (!handle)
		handle = dlopen(SONAME, RTLD_NOW | RTLD_GLOBAL);
	if (!handle) {
		braid_warn("PMIx is not used: %s\n", dlerror());
		return false;
	}
	library.init = dlsym(handle, "PMIx_Init");
	library.initialized = dlsym(handle, "PMIx_Initialized");
	library.finalize = dlsym(handle, "PMIx_Finalize");
	library.put = dlsym(handle, "PMIx_Put");
	library.commit = dlsym(handle, "PMIx_Commit");
	library.get = dlsym(handle, "PMIx_Get");
	library.get_nb = dlsym(handle, "PMIx_Get_nb");
	library.get_version = dlsym(handle, "PMIx_Get_version");
	return library.get_version && library.init && library.initialized && library.finalize &&
	       library.put && library.commit && library.get && library.get_nb;
}

static bool read_job(void)
{
	pmix_proc_t whole_job = self;
	pmix_value_t *size = NULL;

	whole_job.rank = PMIX_RANK_WILDCARD;
	if (library.get(&whole_job, PMIX_JOB_SIZE, NULL, 0, &size) != PMIX_SUCCESS)
		return false;

	uint64_t hash = braid_hash(BRAID_HASH_START, self.nspace, strlen(self.nspace));
	joined = (struct braid_job){.hash = (uint32_t)(hash ^ hash >> 32) | 1,
				    .rank = self.rank,
				    .size = size->data.uint32};
	free(size);
	return true;
}

static bool connect_to_server(void)
{
	bool belongs_to_runtime = library.initialized();
	pmix_status_t status = library.init(&self, NULL, 0);
	bool is_usable = status == PMIX_SUCCESS && read_job();

	if (!is_usable)
		braid_warn("PMIx is not used: its server did not answer (status %d)\n", status);
	/* Even a failed Init takes a reference, and one left at exit fails the whole job. */
	if (belongs_to_runtime || !is_usable)
		library.finalize(NULL, 0);
	else
		owning_process = getpid();
	return is_usable;
}

bool braid_pmix_join(struct braid_job *job)
{
	if (!getenv("PMIX_NAMESPACE") || !getenv("PMIX_RANK"))
		return false;
	pthread_mutex_lock(&mutex);
	/* A runtime may have finalised PMIx since we last joined. */
	if (!has_failed && !(joined.hash && library.initialized()))
		has_failed = !load_library() || !connect_to_server();
	bool has_joined = !has_failed;
	*job = joined;
	pthread_mutex_unlock(&mutex);
	return has_joined;
}

const char *braid_pmix_version(void)
{
	pthread_mutex_lock(&mutex);

	const char *version = library.get_version || load_library() ? library.get_version() : NULL;
	pthread_mutex_unlock(&mutex);
	return version;
}

void braid_pmix_leave(void)
{
	if (owning_process == getpid())
		library.finalize(NULL, 0);
	owning_process = 0;
}

uint32_t braid_pmix_next_index(void)
{
	return atomic_fetch_add(&endpoint_count, 1);
}

static void name_key(pmix_key_t key, uint32_t index)
{
	snprintf(key, sizeof(pmix_key_t), "braid.endpoint.%u", index);
}

int braid_pmix_put(uint32_t index, const void *record, size_t size)
{
	pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)record, size}};
	pmix_key_t key;

	name_key(key, index);
	if (library.put(PMIX_GLOBAL, key, &value) != PMIX_SUCCESS)
		return -FI_EIO;
	if (owning_process)
		return library.commit() == PMIX_SUCCESS ? 0 : -FI_EIO;
	/* A commit now would release the runtime's own data half-written, and abort its peers. */
	atomic_store(&needs_commit, true);
	return 0;
}

void braid_pmix_commit(void)
{
	if (atomic_load_explicit(&needs_commit, memory_order_relaxed) &&
	    atomic_exchange(&needs_commit, false) && library.commit() != PMIX_SUCCESS)
		braid_warn("PMIx refused a commit: peers may not find this process by rank\n");
}

void braid_pmix_end_fetch(struct braid_pmix_fetch *fetch)
{
	if (atomic_fetch_sub(&fetch->references, 1) > 1)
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
	/* Pairs with the acquire in braid_pmix_fetch_result. */
	atomic_store_explicit(&fetch->is_finished, true, memory_order_release);
	braid_pmix_end_fetch(fetch);
}

struct braid_pmix_fetch *braid_pmix_start_fetch(uint32_t rank, uint32_t index, bool refresh)
{
	struct braid_pmix_fetch *fetch = calloc(1, sizeof(*fetch));

	if (!fetch)
		return NULL;
	atomic_init(&fetch->references, 2);
	fetch->owner = self;
	fetch->owner.rank = rank;
	name_key(fetch->key, index);
	fetch->options[0] = (pmix_info_t){
		.key = PMIX_TIMEOUT, .value = {.type = PMIX_INT, .data.integer = FETCH_TIMEOUT_S}};
	fetch->options[1] = (pmix_info_t){.key = PMIX_GET_REFRESH_CACHE,
					  .value = {.type = PMIX_BOOL, .data.flag = true}};
	if (library.get_nb(&fetch->owner, fetch->key, fetch->options, refresh ? 2 : 1, finish_fetch,
			   fetch) != PMIX_SUCCESS) {
		free(fetch);
		return NULL;
	}
	return fetch;
}

ssize_t braid_pmix_fetch_result(struct braid_pmix_fetch *fetch, void *record, size_t capacity)
{
	if (!atomic_load_explicit(&fetch->is_finished, memory_order_acquire))
		return -FI_EAGAIN;
	if (!fetch->record)
		return -FI_ENODATA;

	size_t size = braid_min(fetch->size, capacity);
	memcpy(record, fetch->record, size);
	return (ssize_t)size;
}
