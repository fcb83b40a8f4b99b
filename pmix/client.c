/* Joins the launcher's PMIx server, only when asked to, and publishes this rank's records. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/list.h"
#include "base/log.h"
#include "pmix/library.h"

#define SONAME "libpmix.so.2"

/* Of an endpoint that was enabled before the join. */
struct kept_record {
	struct braid_list link;
	uint32_t index;
	size_t size;
	char bytes[];
};

struct braid_pmix_library braid_libpmix;
pmix_proc_t braid_pmix_self;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint32_t job_size;
static atomic_bool has_joined;
static struct braid_list kept_records = {&kept_records, &kept_records};
static bool has_failed;
/* Set if we, not an MPI runtime, keep PMIx initialised. A forked child must not finalise it. */
static pid_t owning_process;
static atomic_bool needs_commit;
static atomic_uint endpoint_count;

/* By soname, the loader gives the copy that is already mapped, if there is one. */
static bool find_library(int mode)
{
	if (braid_libpmix.get_nb)
		return true;

	void *handle = dlopen(SONAME, RTLD_NOW | mode);
	if (!handle)
		return false;
	braid_libpmix.init = dlsym(handle, "PMIx_Init");
	braid_libpmix.initialized = dlsym(handle, "PMIx_Initialized");
	braid_libpmix.finalize = dlsym(handle, "PMIx_Finalize");
	braid_libpmix.put = dlsym(handle, "PMIx_Put");
	braid_libpmix.commit = dlsym(handle, "PMIx_Commit");
	braid_libpmix.get = dlsym(handle, "PMIx_Get");
	braid_libpmix.get_nb = dlsym(handle, "PMIx_Get_nb");
	braid_libpmix.get_version = dlsym(handle, "PMIx_Get_version");
	return braid_libpmix.get_nb;
}

static bool load_library(void)
{
	/* Global, because the plug-ins of some builds expect libpmix's symbols there. */
	bool is_loaded = find_library(RTLD_NOLOAD) || find_library(RTLD_GLOBAL);

	if (!is_loaded)
		braid_warn("PMIx is not used: %s\n", dlerror());
	return is_loaded;
}

static bool read_job(void)
{
	pmix_proc_t whole_job = braid_pmix_self;
	pmix_value_t *size = NULL;

	whole_job.rank = PMIX_RANK_WILDCARD;
	if (braid_libpmix.get(&whole_job, PMIX_JOB_SIZE, NULL, 0, &size) != PMIX_SUCCESS)
		return false;
	job_size = size->data.uint32;
	free(size);
	return true;
}

static bool connect_to_server(void)
{
	bool belongs_to_runtime = braid_libpmix.initialized();
	pmix_status_t status = braid_libpmix.init(&braid_pmix_self, NULL, 0);
	bool is_usable = status == PMIX_SUCCESS && read_job();

	if (!is_usable)
		braid_warn("PMIx is not used: its server did not answer (status %d)\n", status);
	/* Even a failed Init takes a reference, and one left at exit fails the whole job. */
	if (belongs_to_runtime || !is_usable)
		braid_libpmix.finalize(NULL, 0);
	else
		owning_process = getpid();
	return is_usable;
}

static int publish(uint32_t index, const void *record, size_t size)
{
	pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)record, size}};
	pmix_key_t key;

	braid_pmix_name_key(key, index);
	if (braid_libpmix.put(PMIX_GLOBAL, key, &value) != PMIX_SUCCESS)
		return -EIO;
	if (owning_process)
		return braid_libpmix.commit() == PMIX_SUCCESS ? 0 : -EIO;
	/* A commit now would release the runtime's own data half-written, and abort its peers. */
	atomic_store(&needs_commit, true);
	return 0;
}

static void report_unpublished(int error)
{
	if (error)
		braid_notice(
			"PMIx did not take the record of this process, so peers cannot find it by rank: %s",
			strerror(-error));
}

static void publish_kept(void)
{
	struct kept_record *kept;

	while ((kept = braid_list_pop(&kept_records, struct kept_record, link))) {
		report_unpublished(publish(kept->index, kept->bytes, kept->size));
		free(kept);
	}
}

/* A runtime may have finalised PMIx since we joined. */
static bool is_client(void)
{
	return has_joined && braid_libpmix.initialized();
}

bool braid_pmix_identify(struct braid_job *job)
{
	const char *namespace = getenv("PMIX_NAMESPACE"), *rank = getenv("PMIX_RANK");

	if (!namespace || !rank)
		return false;

	uint64_t hash = braid_hash(BRAID_HASH_START, namespace, strlen(namespace));
	*job = (struct braid_job){.hash = (uint32_t)(hash ^ hash >> 32) | 1,
				  .rank = strtoul(rank, NULL, 10)};
	return true;
}

bool braid_pmix_is_in_use(void)
{
	pthread_mutex_lock(&mutex);

	bool is_in_use = find_library(RTLD_NOLOAD) && braid_libpmix.initialized();
	pthread_mutex_unlock(&mutex);
	return is_in_use;
}

bool braid_pmix_join(struct braid_job *job)
{
	if (!braid_pmix_identify(job))
		return false;
	pthread_mutex_lock(&mutex);
	if (!has_failed && !is_client()) {
		has_joined = load_library() && connect_to_server();
		has_failed = !has_joined;
	}
	if (has_joined)
		publish_kept();
	job->size = job_size;
	pthread_mutex_unlock(&mutex);
	return has_joined;
}

bool braid_pmix_has_joined(void)
{
	return has_joined;
}

uint32_t braid_pmix_job_size(void)
{
	return has_joined ? job_size : 0;
}

void braid_pmix_host_of(uint32_t rank, char *name, size_t size)
{
	/* The rank may never have started, so nobody is to ask it. */
	pmix_info_t only_at_hand = {.key = PMIX_OPTIONAL,
				    .value = {.type = PMIX_BOOL, .data.flag = true}};
	pmix_proc_t process = braid_pmix_self;
	pmix_value_t *host = NULL;

	process.rank = rank;
	*name = '\0';
	if (braid_libpmix.get(&process, PMIX_HOSTNAME, &only_at_hand, 1, &host) != PMIX_SUCCESS)
		return;
	if (host->type == PMIX_STRING) {
		braid_append(name, size, "%s", host->data.string);
		free(host->data.string);
	}
	free(host);
}

const char *braid_pmix_version(void)
{
	pthread_mutex_lock(&mutex);

	const char *version = load_library() ? braid_libpmix.get_version() : NULL;
	pthread_mutex_unlock(&mutex);
	return version;
}

void braid_pmix_leave(void)
{
	if (owning_process == getpid())
		braid_libpmix.finalize(NULL, 0);
	owning_process = 0;
}

uint32_t braid_pmix_next_index(void)
{
	return atomic_fetch_add(&endpoint_count, 1);
}

void braid_pmix_put(uint32_t index, const void *record, size_t size)
{
	struct kept_record *kept;
	int error = -ENOMEM;

	pthread_mutex_lock(&mutex);
	if (is_client()) {
		error = publish(index, record, size);
	} else if ((kept = malloc(sizeof(*kept) + size))) {
		*kept = (struct kept_record){.index = index, .size = size};
		memcpy(kept->bytes, record, size);
		braid_list_append(&kept_records, &kept->link);
		error = 0;
	}
	pthread_mutex_unlock(&mutex);
	report_unpublished(error);
}

void braid_pmix_retire(uint32_t index)
{
	pthread_mutex_lock(&mutex);
	braid_list_each_safe (struct kept_record, kept, &kept_records, link) {
		if (kept->index == index) {
			braid_list_remove(&kept->link);
			free(kept);
		}
	}
	pthread_mutex_unlock(&mutex);
	braid_pmix_await_refresh();
}

void braid_pmix_commit(void)
{
	if (atomic_load_explicit(&needs_commit, memory_order_relaxed) &&
	    atomic_exchange(&needs_commit, false) && braid_libpmix.commit() != PMIX_SUCCESS)
		braid_warn("PMIx refused a commit: peers may not find this process by rank\n");
}
