#include "link/handles.h"

#include <errno.h>
#include <stdlib.h>

#include "base/errand.h"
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

struct order {
	const struct braid_rail *rail;
	struct braid_errand *errand;
	bool has_failed_before;
	/* The errand's, until it is over. */
	struct braid_nic *nic;
	struct ends ends;
	struct ibv_ah_attr path;
	struct handle *handle;
	int error;
	uint64_t retry_at_ns;
};

static uint64_t key_of(const struct ends *ends)
{
	return braid_hash(BRAID_HASH_START, ends, sizeof(*ends));
}

static bool are_equal(const struct ends *a, const struct ends *b)
{
	return !memcmp(a, b, sizeof(*a));
}

static struct handle *hold_shared(struct braid_nic *nic, const struct ends *ends)
{
	pthread_mutex_lock(&nic->handles_mutex);

	struct handle *handle = braid_map_get(&nic->handles, key_of(ends));
	if (handle && are_equal(&handle->ends, ends))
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

/* This may block, so the mutex that other workers need is not held. */
static void make_handle(void *argument)
{
	struct order *order = argument;
	uint64_t start_ns = braid_host_now_ns();

	/* Another carrier may have made it since the errand was started. */
	if ((order->handle = hold_shared(order->nic, &order->ends)))
		return;

	struct handle *handle = malloc(sizeof(*handle));
	if (handle)
		*handle = (struct handle){ibv_create_ah(order->nic->protection, &order->path),
					  .users = 1, .ends = order->ends};
	if (handle && handle->ah && share(order->nic, handle)) {
		order->handle = handle;
		return;
	}
	order->error = handle && !handle->ah ? errno : ENOMEM;
	order->retry_at_ns = start_ns + RETRY_TIME_FACTOR * (braid_host_now_ns() - start_ns);
	if (handle)
		release(order->nic, handle);
}

static void note_failure(struct order *order)
{
	char local_gid[INET6_ADDRSTRLEN], remote_gid[INET6_ADDRSTRLEN];

	if (!order->has_failed_before)
		braid_warn("%s has no address handle from GID %s to GID %s: %s\n",
			   order->rail->name, braid_ip_format(&order->rail->locator.ip, local_gid),
			   braid_ip_format(&order->ends.gid, remote_gid), strerror(order->error));
	order->has_failed_before = true;
}

static int fill(struct order *order, struct braid_attention *attention)
{
	if (!order->errand && !order->handle &&
	    !(order->handle = hold_shared(order->nic, &order->ends)) &&
	    braid_host_now_ns() >= order->retry_at_ns)
		order->errand = braid_errand_start(attention, make_handle, order);
	/* Nobody waits for another try, since it will most likely fail too. */
	if (!braid_errand_is_over(&order->errand))
		return order->has_failed_before ? -EHOSTUNREACH : -EAGAIN;
	if (order->handle)
		return 0;
	note_failure(order);
	return -EHOSTUNREACH;
}

int braid_handles_get(struct braid_handles *handles, uint64_t key,
		      struct braid_attention *attention, struct ibv_ah **ah)
{
	struct handle *handle = braid_map_get(&handles->held, key);

	if (!handle) {
		struct order *order = braid_map_get(&handles->orders, key);
		int error = fill(order, attention);

		if (error)
			return error;
		handle = order->handle;
		if (!braid_map_put(&handles->held, key, handle)) {
			braid_map_remove(&handles->orders, key);
			free(order);
		}
	}
	*ah = handle->ah;
	return 0;
}

/* NULL if the key is free. */
static const struct ends *ends_at(const struct braid_handles *handles, uint64_t key)
{
	const struct handle *handle = braid_map_get(&handles->held, key);
	const struct order *order = handle ? NULL : braid_map_get(&handles->orders, key);

	return handle ? &handle->ends : order ? &order->ends : NULL;
}

bool braid_handles_order(struct braid_handles *handles, const struct braid_rail *rail,
			 const struct braid_locator *remote, uint64_t *key)
{
	struct ends ends = {remote->ip,	     remote->lid,	  rail->port_number,
			    rail->gid_index, rail->service_level, rail->traffic_class};
	const struct ends *taken;

	/* Ends: each step passes one handle that has the same hash. */
	for (*key = key_of(&ends); (taken = ends_at(handles, *key)); ++*key)
		if (are_equal(taken, &ends))
			return true;

	struct order *order = malloc(sizeof(*order));
	if (!order || braid_map_put(&handles->orders, *key, order)) {
		free(order);
		return false;
	}
	*order = (struct order){.rail = rail,
				.nic = rail->nic,
				.ends = ends,
				.path = braid_rail_path_to(rail, remote)};
	return true;
}

void braid_handles_release(struct braid_handles *handles, struct braid_nic *nic)
{
	for (size_t i = 0; i < handles->held.capacity; i++)
		if (handles->held.slots[i].value)
			release(nic, handles->held.slots[i].value);
	for (size_t i = 0; i < handles->orders.capacity; i++) {
		struct order *order = handles->orders.slots[i].value;

		if (!order)
			continue;
		braid_errand_cancel(&order->errand);
		if (order->handle)
			release(nic, order->handle);
		free(order);
	}
	braid_map_destroy(&handles->held);
	braid_map_destroy(&handles->orders);
}
