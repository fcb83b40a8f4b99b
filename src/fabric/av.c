/*
 * Address vectors. An insert is only a copy: an endpoint makes its peer on first use. Both types
 * give indices, and the lowest free one is used first, as FI_AV_TABLE requires.
 */
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/log.h"
#include "channel/wire.h"
#include "fabric/objects.h"
#include "fabric/unsupported.h"
#include "pmix/client.h"

#define INSERT_FLAGS (FI_MORE | FI_SYNC_ERR)

/* One call of the insert family. */
struct insertion {
	struct braid_av *av;
	fi_addr_t *results;
	int *errors;
	size_t count;
	int inserted;
};

static struct braid_av *av_of(struct fid_av *fid)
{
	return container_of(fid, struct braid_av, fid);
}

static bool has_entry(const struct braid_av *av, fi_addr_t index)
{
	return index < av->count && av->addresses[index].bytes[0];
}

static int store(struct braid_av *av, const void *address, fi_addr_t *index)
{
	while (has_entry(av, av->lowest_gap))
		av->lowest_gap++;
	if (av->lowest_gap == av->capacity) {
		size_t capacity = braid_max(2 * av->capacity, 64);
		struct braid_address *addresses =
			realloc(av->addresses, capacity * sizeof(*addresses));

		if (!addresses)
			return -FI_ENOMEM;
		av->addresses = addresses;
		av->capacity = capacity;
	}
	*index = av->lowest_gap++;
	av->count = braid_max(av->count, av->lowest_gap);
	memcpy(&av->addresses[*index], address, sizeof(struct braid_address));
	return 0;
}

static struct insertion start_insertion(struct fid_av *fid, fi_addr_t *results, uint64_t flags,
					void *context)
{
	/* A runtime that inserts has finished publishing, so its data may now be committed. */
	braid_pmix_commit();
	braid_lock_for_control(&av_of(fid)->domain->lock);
	return (struct insertion){av_of(fid), results, flags & FI_SYNC_ERR ? context : NULL, 0, 0};
}

static void insert_one(struct insertion *insertion, const void *address, int error)
{
	fi_addr_t index = FI_ADDR_NOTAVAIL;

	if (!error)
		error = store(insertion->av, address, &index);
	if (insertion->results)
		insertion->results[insertion->count] = index;
	if (insertion->errors)
		insertion->errors[insertion->count] = -error;
	insertion->count++;
	insertion->inserted += !error;
}

static int end_insertion(const struct insertion *insertion)
{
	braid_lock_stand_down(&insertion->av->domain->lock);
	return insertion->inserted;
}

static int insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *results,
		  uint64_t flags, void *context)
{
	if (flags & ~INSERT_FLAGS)
		return -FI_EBADFLAGS;

	struct insertion insertion = start_insertion(fid, results, flags, context);
	bool has_complained = false;
	struct braid_record record;

	for (size_t i = 0; i < count; i++) {
		const uint8_t *address = (const uint8_t *)addresses + i * BRAID_ADDRESS_SIZE;
		int error = braid_record_decode(&record, address, BRAID_ADDRESS_SIZE);

		if (error == -FI_ENOPROTOOPT && !has_complained)
			braid_notice(
				"an address has wire version %u, and this process version %u; they cannot talk",
				address[0], BRAID_WIRE_VERSION);
		else if (error && !has_complained)
			braid_notice("an inserted address is not one that braid's fi_getname gave");
		has_complained |= error != 0;
		insert_one(&insertion, address, error ? -FI_EINVAL : 0);
	}
	return end_insertion(&insertion);
}

static bool parse_number(const char *text, uint64_t *number)
{
	size_t digits = strspn(text, "0123456789");

	*number = strtoull(text, NULL, 10);
	return digits && digits <= 10 && !text[digits];
}

static int insert_ranks(struct fid_av *fid, const char *node, size_t node_count,
			const char *service, size_t service_count, fi_addr_t *results,
			uint64_t flags, void *context)
{
	uint64_t first_rank, first_index = 0;
	struct braid_job job = {0};

	if (flags & ~INSERT_FLAGS)
		return -FI_EBADFLAGS;
	if (!node || strncasecmp(node, "rank", 4) != 0 || !parse_number(node + 4, &first_rank) ||
	    (service && !parse_number(service, &first_index)) ||
	    first_index + service_count > UINT16_MAX + 1) {
		braid_notice(
			"cannot insert node \"%s\", service \"%s\": a node is rank<N>, and a service is an endpoint's number from 0 to %u",
			node ? node : "", service ? service : "", UINT16_MAX);
		return -FI_EINVAL;
	}
	if (!braid_pmix_join(&job))
		braid_notice(
			"cannot insert %s: peers have ranks only under a PMIx launcher, such as mpirun or srun --mpi=pmix",
			node);
	else if (first_rank + node_count > job.size)
		braid_notice("cannot insert rank%" PRIu64 ": this job has %u ranks",
			     braid_max(first_rank, job.size), job.size);

	struct insertion insertion = start_insertion(fid, results, flags, context);
	struct braid_record record = {.job = job.hash};
	struct braid_address address;

	for (uint64_t rank = first_rank; rank < first_rank + node_count; rank++)
		for (size_t i = 0; i < service_count; i++) {
			record.rank = rank;
			record.index = first_index + i;
			braid_record_to_address(&record, &address);
			insert_one(&insertion, &address, rank < job.size ? 0 : -FI_EADDRNOTAVAIL);
		}
	return end_insertion(&insertion);
}

static int insert_rank(struct fid_av *fid, const char *node, const char *service, fi_addr_t *result,
		       uint64_t flags, void *context)
{
	return insert_ranks(fid, node, 1, service, 1, result, flags, context);
}

/* The peer itself stays, with its operations: the same address may be inserted again. */
static int remove_entries(struct fid_av *fid, fi_addr_t *indices, size_t count, uint64_t flags)
{
	struct braid_av *av = av_of(fid);
	int error = 0;

	if (flags)
		return -FI_EBADFLAGS;
	braid_lock_for_control(&av->domain->lock);
	for (size_t i = 0; i < count; i++) {
		fi_addr_t index = indices[i];

		if (!has_entry(av, index)) {
			error = -FI_EINVAL;
			continue;
		}
		av->addresses[index] = (struct braid_address){0};
		av->lowest_gap = braid_min(av->lowest_gap, index);
		braid_list_each (struct braid_endpoint, endpoint, &av->domain->endpoints, link)
			if (endpoint->av == av && index < endpoint->peer_capacity)
				endpoint->peers[index] = NULL;
	}
	braid_lock_stand_down(&av->domain->lock);
	return error;
}

static int look_up(struct fid_av *fid, fi_addr_t index, void *address, size_t *size)
{
	struct braid_av *av = av_of(fid);

	braid_lock_for_control(&av->domain->lock);

	bool is_found = has_entry(av, index);
	if (is_found) {
		braid_copy(address, &av->addresses[index], braid_min(*size, BRAID_ADDRESS_SIZE));
		*size = BRAID_ADDRESS_SIZE;
	}
	braid_lock_stand_down(&av->domain->lock);
	return is_found ? 0 : -FI_EINVAL;
}

static const char *format_address(struct fid_av *fid BRAID_UNUSED, const void *address, char *text,
				  size_t *size)
{
	char whole[BRAID_TEXT_SIZE] = "braid://";
	struct braid_record record;

	if (braid_record_decode(&record, address, BRAID_ADDRESS_SIZE))
		braid_append(whole, sizeof(whole), "invalid");
	else if (record.job)
		braid_append(whole, sizeof(whole), "rank%u:%u", record.rank, record.index);
	else /* The id admits frames, so it stays out of logs. */
		braid_append(whole, sizeof(whole), "%08x",
			     (uint32_t)braid_hash(BRAID_HASH_START, address, BRAID_ADDRESS_SIZE));
	*size = snprintf(text, *size, "%s", whole) + 1;
	return text;
}

int braid_av_resolve(struct braid_endpoint *endpoint, fi_addr_t index, struct braid_peer **peer)
{
	const struct braid_av *av = endpoint->av;
	struct braid_record record;

	if (!has_entry(av, index))
		return -FI_EINVAL;
	if (index >= endpoint->peer_capacity) {
		struct braid_peer **peers = calloc(av->capacity, sizeof(struct braid_peer *));

		if (!peers)
			return -FI_ENOMEM;
		braid_copy(peers, endpoint->peers,
			   endpoint->peer_capacity * sizeof(struct braid_peer *));
		free(endpoint->peers);
		endpoint->peers = peers;
		endpoint->peer_capacity = av->capacity;
	}
	if (braid_record_decode(&record, &av->addresses[index], BRAID_ADDRESS_SIZE) ||
	    (!record.id && record.job != endpoint->engine.hub.self.job))
		return -FI_EINVAL;
	*peer = endpoint->peers[index] = braid_engine_peer(&endpoint->engine, &record);
	return *peer ? 0 : -FI_ENOMEM;
}

static int close_av(struct fid *fid)
{
	struct braid_av *av = container_of(fid, struct braid_av, fid.fid);
	int error = braid_domain_release(av->domain, &av->users);

	if (!error) {
		free(av->addresses);
		free(av);
	}
	return error;
}

int braid_av_open(struct fid_domain *domain, struct fi_av_attr *attributes, struct fid_av **opened,
		  void *context)
{
	static struct fi_ops generic_ops = BRAID_CLOSABLE(close_av);
	static struct fi_ops_av ops = {.size = sizeof(ops),
				       .insert = insert,
				       .insertsvc = insert_rank,
				       .insertsym = insert_ranks,
				       .remove = remove_entries,
				       .lookup = look_up,
				       .straddr = format_address,
				       BRAID_UNSUPPORTED(fi_ops_av, av_set)};

	if (!attributes || attributes->type > FI_AV_TABLE)
		return -FI_EINVAL;
	/* MPICH takes success with a name to mean that the table is shared and already full. */
	if (attributes->name || attributes->rx_ctx_bits || attributes->flags & ~FI_SYMMETRIC)
		return -FI_ENOSYS;

	struct braid_av *av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	if (attributes->type == FI_AV_UNSPEC)
		attributes->type = FI_AV_TABLE;
	av->fid = (struct fid_av){{FI_CLASS_AV, context, &generic_ops}, &ops};
	av->domain = container_of(domain, struct braid_domain, fid);
	braid_domain_hold(av->domain);
	*opened = &av->fid;
	return 0;
}
