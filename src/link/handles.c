#include "link/handles.h"

#include <errno.h>
#include <stdlib.h>

/* It has no padding, so that it can be hashed and compared. */
struct ends {
	struct braid_ip gid;
	uint16_t lid;
	uint8_t port_number, gid_index, service_level, traffic_class;
};

struct braid_handle {
	struct ibv_ah *ah;
	struct braid_nic *nic;
	unsigned users;
	bool is_listed; /* one whose hash is taken by another is not shared */
	struct ends ends;
};

static uint64_t key_of(const struct ends *ends)
{
	return braid_hash(BRAID_HASH_START, ends, sizeof(*ends));
}

static struct braid_handle *hold_listed(struct braid_nic *nic, const struct ends *ends)
{
	pthread_mutex_lock(&nic->handles_mutex);

	struct braid_handle *handle = braid_map_get(&nic->handles, key_of(ends));
	if (handle && !memcmp(&handle->ends, ends, sizeof(*ends)))
		handle->users++;
	else
		handle = NULL;
	pthread_mutex_unlock(&nic->handles_mutex);
	return handle;
}

/* False if memory is short. */
static bool list(struct braid_handle *handle)
{
	struct braid_nic *nic = handle->nic;
	uint64_t key = key_of(&handle->ends);

	pthread_mutex_lock(&nic->handles_mutex);

	bool is_taken = braid_map_get(&nic->handles, key);
	bool is_listed = !is_taken && !braid_map_put(&nic->handles, key, handle);
	handle->is_listed = is_listed;
	pthread_mutex_unlock(&nic->handles_mutex);
	return is_taken || is_listed;
}

struct braid_handle *braid_handle_hold(const struct braid_rail *rail,
				       const struct braid_locator *remote)
{
	struct ends ends = {remote->ip,	     remote->lid,	  rail->port_number,
			    rail->gid_index, rail->service_level, rail->traffic_class};
	struct braid_handle *handle = hold_listed(rail->nic, &ends);

	if (handle || !(handle = malloc(sizeof(*handle))))
		return handle;

	/* It may block while the kernel seeks a neighbour, so other workers' mutex is not held. */
	struct ibv_ah_attr path = braid_rail_path_to(rail, remote);
	*handle = (struct braid_handle){ibv_create_ah(rail->nic->protection, &path), rail->nic,
					.users = 1, .ends = ends};
	if (handle->ah && list(handle))
		return handle;

	int error = handle->ah ? ENOMEM : errno;
	braid_handle_release(handle);
	errno = error;
	return NULL;
}

void braid_handle_release(struct braid_handle *handle)
{
	if (!handle)
		return;

	struct braid_nic *nic = handle->nic;
	pthread_mutex_lock(&nic->handles_mutex);

	bool is_last = !--handle->users;
	if (is_last && handle->is_listed)
		braid_map_remove(&nic->handles, key_of(&handle->ends));
	pthread_mutex_unlock(&nic->handles_mutex);
	if (!is_last)
		return;
	if (handle->ah)
		ibv_destroy_ah(handle->ah);
	free(handle);
}

struct ibv_ah *braid_handle_ah(const struct braid_handle *handle)
{
	return handle->ah;
}
