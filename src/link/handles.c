#include "link/handles.h"

#include <errno.h>
#include <stdlib.h>

#include "base/host.h"
#include "base/log.h"

/*
 * ibv_create_ah may block while the kernel seeks a neighbour, so a failed one is not tried again
 * until this many times as long has passed.
 */
#define RETRY_TIME_FACTOR 16

/* It has no padding, so that it can be hashed and compared. */
struct ends {
	struct braid_ip gid;
	uint16_t lid;
	uint8_t port_number, gid_index, service_level, traffic_class;
};

struct handle {
	struct ibv_ah *ah;
	unsigned users;
	bool is_shared; /* not so if another handle of the NIC has the same hash */
	struct ends ends;
};

static uint64_t key_of(const struct ends *ends)
{
	return braid_hash(BRAID_HASH_START, ends, sizeof(*ends));
}

static bool joins(const struct handle *handle, const struct ends *ends)
{
	return !memcmp(&handle->ends, ends, sizeof(*ends));
}

static struct handle *hold_shared(struct braid_nic *nic, const struct ends *ends)
{
	pthread_mutex_lock(&nic->handles_mutex);

	struct handle *handle = braid_map_get(&nic->handles, key_of(ends));
	if (handle && joins(handle, ends))
		handle->users++;
	else
		handle = NULL;
	pthread_mutex_unlock(&nic->handles_mutex);
	return handle;
}

/* False if memory is short. */
static bool share(struct braid_nic *nic, struct handle *handle)
{
	uint64_t key = key_of(&handle->ends);

	pthread_mutex_lock(&nic->handles_mutex);

	bool is_taken = braid_map_get(&nic->handles, key);
	bool is_shared = !is_taken && !braid_map_put(&nic->handles, key, handle);
	handle->is_shared = is_shared;
	pthread_mutex_unlock(&nic->handles_mutex);
	return is_taken || is_shared;
}

static void release(struct braid_nic *nic, struct handle *handle)
{
	pthread_mutex_lock(&nic->handles_mutex);

	bool is_last = !--handle->users;
	if (is_last && handle->is_shared)
		braid_map_remove(&nic->handles, key_of(&handle->ends));
	pthread_mutex_unlock(&nic->handles_mutex);
	if (!is_last)
		return;
	if (handle->ah)
		ibv_destroy_ah(handle->ah);
	free(handle);
}

/* NULL, with errno, if none can be made. */
static struct handle *hold(const struct braid_rail *rail, const struct braid_locator *remote,
			   const struct ends *ends)
{
	struct handle *handle = hold_shared(rail->nic, ends);

	if (handle || !(handle = malloc(sizeof(*handle))))
		return handle;

	/* This may block, so the mutex that other workers need is not held. */
	struct ibv_ah_attr path = braid_rail_path_to(rail, remote);
	*handle = (struct handle){ibv_create_ah(rail->nic->protection, &path), .users = 1,
				  .ends = *ends};
	if (handle->ah && share(rail->nic, handle))
		return handle;

	int error = handle->ah ? ENOMEM : errno;
	release(rail->nic, handle);
	errno = error;
	return NULL;
}

/* The first failure for a port is logged. NULL if memory is short. */
static uint64_t *note_first_failure(struct braid_handles *handles, const struct braid_rail *rail,
				    const struct ends *ends)
{
	char local_gid[INET6_ADDRSTRLEN], remote_gid[INET6_ADDRSTRLEN];
	const char *reason = strerror(errno);
	uint64_t *retry_at_ns = malloc(sizeof(*retry_at_ns));

	if (!retry_at_ns || braid_map_put(&handles->retry_times, key_of(ends), retry_at_ns)) {
		free(retry_at_ns);
		return NULL;
	}
	braid_warn("%s has no address handle from GID %s to GID %s: %s\n", rail->name,
		   braid_ip_format(&rail->locator.ip, local_gid),
		   braid_ip_format(&ends->gid, remote_gid), reason);
	return retry_at_ns;
}

static struct handle *hold_when_due(struct braid_handles *handles, const struct braid_rail *rail,
				    const struct braid_locator *remote, const struct ends *ends)
{
	uint64_t *retry_at_ns = braid_map_get(&handles->retry_times, key_of(ends));
	uint64_t start_ns = braid_host_now_ns();

	if (retry_at_ns && start_ns < *retry_at_ns)
		return NULL;

	struct handle *handle = hold(rail, remote, ends);
	if (!handle && (retry_at_ns || (retry_at_ns = note_first_failure(handles, rail, ends))))
		*retry_at_ns = start_ns + RETRY_TIME_FACTOR * (braid_host_now_ns() - start_ns);
	return handle;
}

struct ibv_ah *braid_handles_get(struct braid_handles *handles, const struct braid_rail *rail,
				 const struct braid_locator *remote)
{
	struct ends ends = {remote->ip,	     remote->lid,	  rail->port_number,
			    rail->gid_index, rail->service_level, rail->traffic_class};
	uint64_t key = key_of(&ends);
	struct handle *handle;

	/* Ends: each step passes one handle that has the same hash. */
	for (; (handle = braid_map_get(&handles->held, key)); key++)
		if (joins(handle, &ends))
			return handle->ah;
	handle = hold_when_due(handles, rail, remote, &ends);
	if (handle && braid_map_put(&handles->held, key, handle)) {
		release(rail->nic, handle);
		return NULL;
	}
	return handle ? handle->ah : NULL;
}

void braid_handles_release(struct braid_handles *handles, struct braid_nic *nic)
{
	for (size_t i = 0; i < handles->held.capacity; i++)
		if (handles->held.slots[i].value)
			release(nic, handles->held.slots[i].value);
	for (size_t i = 0; i < handles->retry_times.capacity; i++)
		free(handles->retry_times.slots[i].value);
	braid_map_destroy(&handles->held);
	braid_map_destroy(&handles->retry_times);
}
