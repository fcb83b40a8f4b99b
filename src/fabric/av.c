/*
 * Address vectors. An insert is only a copy: an endpoint makes its peer on first use. Both types
 * give indices, and the lowest free one is used first, as FI_AV_TABLE requires.
 */
#include <stdio.h>

#include "base/log.h"
#include "fabric/address.h"
#include "fabric/av.h"
#include "fabric/unsupported.h"

/* The other bits must hold any index. */
#define CONTEXT_BITS_MAX 32

static struct braid_av *av_of(struct fid_av *fid)
{
	return container_of(fid, struct braid_av, fid);
}

static bool has_entry(const struct braid_av *av, fi_addr_t index)
{
	return index < av->count && av->addresses[index].bytes[0];
}

bool braid_av_read(const struct braid_av *av, fi_addr_t index, struct braid_contact *contact)
{
	return has_entry(av, index) && !braid_contact_read(contact, &av->addresses[index]);
}

void braid_av_list(const struct braid_bindings *bound,
		   void (*take)(void *argument, const struct braid_address *address),
		   void *argument)
{
	struct braid_av *av = braid_owner_of(bound)->av;

	pthread_mutex_lock(&av->mutex);
	for (fi_addr_t index = 0; index < av->count; index++)
		if (has_entry(av, index))
			take(argument, &av->addresses[index]);
	pthread_mutex_unlock(&av->mutex);
}

static int make_room(struct braid_av *av)
{
	size_t capacity = av->capacity + av->capacity / 4 + 64;
	struct braid_address *addresses = realloc(av->addresses, capacity * sizeof(*addresses));

	if (!addresses)
		return -FI_ENOMEM;
	av->addresses = addresses;
	av->capacity = capacity;
	return 0;
}

/* A removed entry holds its node of a skew heap, so a removal needs no memory. */
struct gap {
	uint64_t zero;
	fi_addr_t left, right; /* FI_ADDR_NOTAVAIL for none, which is the highest of all */
};

static struct gap *gap_at(const struct braid_av *av, fi_addr_t index)
{
	return (struct gap *)&av->addresses[index];
}

static fi_addr_t merge_gaps(const struct braid_av *av, fi_addr_t a, fi_addr_t b)
{
	fi_addr_t root, *place = &root;

	while (a != FI_ADDR_NOTAVAIL && b != FI_ADDR_NOTAVAIL) {
		struct gap *lower = gap_at(av, *place = braid_min(a, b));

		b = braid_max(a, b);
		a = lower->right;
		lower->right = lower->left;
		place = &lower->left;
	}
	*place = braid_min(a, b);
	return root;
}

static void erase(struct braid_av *av, fi_addr_t index)
{
	struct braid_contact contact = {0};

	braid_av_read(av, index, &contact);
	braid_domain_lock(av->domain, &av->mutex);
	*gap_at(av, index) = (struct gap){0, FI_ADDR_NOTAVAIL, FI_ADDR_NOTAVAIL};
	av->lowest_gap = merge_gaps(av, av->lowest_gap, index);
	braid_domain_unlock(av->domain, &av->mutex);
	if (braid_domain_is_inherited(av->domain))
		return;
	braid_list_each (struct braid_owner, owner, &av->owners, av_link) {
		struct braid_worker *worker = braid_seat_enter_for_control(owner->seat);

		braid_peer_forget(owner->endpoint, index, &contact);
		braid_leave_control(worker);
	}
}

static int take_place(struct braid_av *av, fi_addr_t *index)
{
	if (av->lowest_gap != FI_ADDR_NOTAVAIL) {
		const struct gap *gap = gap_at(av, *index = av->lowest_gap);

		av->lowest_gap = merge_gaps(av, gap->left, gap->right);
	} else if (av->count == av->capacity && make_room(av)) {
		return -FI_ENOMEM;
	} else {
		*index = av->count++;
	}
	return 0;
}

int braid_av_store(struct braid_av *av, const struct braid_address *address, fi_addr_t *index)
{
	braid_domain_lock(av->domain, &av->mutex);

	int error = take_place(av, index);
	if (!error)
		av->addresses[*index] = *address;
	braid_domain_unlock(av->domain, &av->mutex);
	if (!error && (error = braid_av_announce(av, *index)))
		erase(av, *index);
	return error;
}

/* Without the bits that choose a receive context. */
static fi_addr_t index_of(const struct braid_av *av, fi_addr_t address)
{
	return address & (UINT64_MAX >> av->context_bits);
}

static int remove_entries(struct fid_av *fid, fi_addr_t *addresses, size_t count, uint64_t flags)
{
	struct braid_av *av = av_of(fid);
	int error = 0;

	if (flags)
		return -FI_EBADFLAGS;
	braid_domain_lock(av->domain, &av->domain->mutex);
	for (size_t i = 0; i < count; i++) {
		if (has_entry(av, index_of(av, addresses[i])))
			erase(av, index_of(av, addresses[i]));
		else
			error = -FI_EINVAL;
	}
	braid_domain_unlock(av->domain, &av->domain->mutex);
	return error;
}

static int look_up(struct fid_av *fid, fi_addr_t index, void *address, size_t *size)
{
	struct braid_av *av = av_of(fid);
	uint32_t format = av->domain->address_format;
	struct braid_contact contact;

	braid_domain_lock(av->domain, &av->mutex);

	bool is_found = braid_av_read(av, index_of(av, index), &contact);
	braid_domain_unlock(av->domain, &av->mutex);
	if (!is_found)
		return -FI_EINVAL;
	/* One that was inserted by rank has no host and port. */
	if (format != BRAID_NATIVE_FORMAT && !contact.has_bootstrap)
		return -FI_EADDRNOTAVAIL;
	braid_address_hand_over(format, &contact, address, size);
	return 0;
}

static const char *format_address(struct fid_av *fid, const void *address, char *text, size_t *size)
{
	char whole[BRAID_FORMATTED_SIZE_MAX] = "braid://";
	struct braid_contact contact;

	if (braid_address_read(av_of(fid)->domain->address_format, address, &(size_t){SIZE_MAX},
			       &contact))
		braid_append(whole, sizeof(whole), "invalid");
	else if (contact.has_bootstrap)
		braid_address_write(FI_ADDR_STR, &contact, whole);
	else if (contact.job)
		braid_append(whole, sizeof(whole), "rank%u:%u", contact.rank, contact.index);
	else /* The id admits frames, so it stays out of logs. */
		braid_append(whole, sizeof(whole), "%08x",
			     (uint32_t)braid_hash(BRAID_HASH_START, address, BRAID_ADDRESS_SIZE));
	*size = snprintf(text, *size, "%s", whole) + 1;
	return text;
}

static int name(struct braid_owner *owner, fi_addr_t index, struct braid_peer **peer)
{
	struct braid_av *av = owner->av;
	struct braid_address address;

	pthread_mutex_lock(&av->mutex);

	size_t count = has_entry(av, index) ? av->count : 0;
	if (count)
		address = av->addresses[index];
	pthread_mutex_unlock(&av->mutex);
	return count ? braid_peer_name(owner->endpoint, index, &address, sizeof(address), count,
				       peer)
		     : -FI_EINVAL;
}

/* As a source, an address means all the transmit contexts of its endpoint. */
int braid_av_resolve(struct braid_owner *owner, fi_addr_t address, bool is_source,
		     struct braid_peer **peer)
{
	fi_addr_t index = index_of(owner->av, address);
	uint64_t context =
		index == address || is_source ? 0 : address >> (64 - owner->av->context_bits);

	if (context >= BRAID_SIBLINGS_MAX)
		return -FI_EINVAL;
	if (context && (*peer = braid_map_get(&owner->bound.named_siblings,
					      braid_sibling_key(index, context))))
		return 0;

	int error = (*peer = braid_peer_named(&owner->bound, index)) ? 0 : name(owner, index, peer);
	return error || !context ? error
				 : braid_peer_sibling(owner->endpoint, index, context, peer);
}

static int bind_eq(struct fid *fid, struct fid *object, uint64_t flags)
{
	struct braid_av *av = container_of(fid, struct braid_av, fid.fid);

	if (flags)
		return -FI_EINVAL;
	braid_domain_lock(av->domain, &av->domain->mutex);

	int error = braid_eq_hold(&av->eq, object);
	braid_domain_unlock(av->domain, &av->domain->mutex);
	return error;
}

static int close_av(struct fid *fid)
{
	struct braid_av *av = container_of(fid, struct braid_av, fid.fid);
	int error = braid_domain_release(av->domain, &av->users, NULL);

	if (!error) {
		braid_eq_release(av->eq);
		free(av->index.slots);
		free(av->addresses);
		pthread_mutex_destroy(&av->mutex);
		free(av);
	}
	return error;
}

int braid_av_open(struct fid_domain *domain, struct fi_av_attr *attributes, struct fid_av **opened,
		  void *context)
{
	static struct fi_ops generic_ops = BRAID_GENERIC_OPS(close_av, bind_eq, BRAID_NO_CONTROL);
	static struct fi_ops_av ops = {.size = sizeof(ops),
				       .insert = braid_av_insert,
				       .insertsvc = braid_av_insert_named,
				       .insertsym = braid_av_insert_range,
				       .remove = remove_entries,
				       .lookup = look_up,
				       .straddr = format_address,
				       BRAID_UNSUPPORTED(fi_ops_av, av_set)};

	if (!attributes || attributes->type > FI_AV_TABLE || attributes->rx_ctx_bits < 0 ||
	    attributes->rx_ctx_bits > CONTEXT_BITS_MAX)
		return -FI_EINVAL;
	/* MPICH takes success with a name to mean that the table is shared and already full. */
	if (attributes->name || attributes->flags & ~(FI_SYMMETRIC | FI_EVENT))
		return -FI_ENOSYS;

	struct braid_av *av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	if (attributes->type == FI_AV_UNSPEC)
		attributes->type = FI_AV_TABLE;
	av->fid = (struct fid_av){{FI_CLASS_AV, context, &generic_ops}, &ops};
	av->domain = container_of(domain, struct braid_domain, fid);
	av->lowest_gap = FI_ADDR_NOTAVAIL;
	av->context_bits = attributes->rx_ctx_bits;
	braid_list_init(&av->owners);
	pthread_mutex_init(&av->mutex, NULL);
	av->reports_insertions = attributes->flags & FI_EVENT;
	braid_domain_hold(av->domain, NULL);
	*opened = &av->fid;
	return 0;
}
