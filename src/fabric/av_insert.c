/* The insert calls: peers by address, by rank, or by host and port. None contacts a peer. */
#include <ctype.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>
#include <strings.h>

#include "base/log.h"
#include "fabric/address.h"
#include "fabric/av.h"

/* One call of the insert family. */
struct insertion {
	struct braid_av *av;
	fi_addr_t *results;
	int *errors;
	void *context;
	size_t count;
	int inserted;
	int event_error;
};

static int start(struct insertion *insertion, struct fid_av *fid, fi_addr_t *results,
		 uint64_t flags, void *context)
{
	struct braid_av *av = container_of(fid, struct braid_av, fid);

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	if (av->reports_insertions && !av->eq)
		return -FI_ENOEQ;
	/* A runtime that inserts has finished publishing, so its data may now be committed. */
	braid_publish();
	*insertion = (struct insertion){.av = av,
					.results = results,
					.errors = flags & FI_SYNC_ERR ? context : NULL,
					.context = context};
	return 0;
}

static void post_event(struct insertion *insertion, uint64_t data, int error)
{
	struct braid_av *av = insertion->av;
	struct fi_eq_entry entry = {&av->fid.fid, insertion->context, data};

	if (av->reports_insertions && braid_eq_post(av->eq, FI_AV_COMPLETE, entry, error))
		insertion->event_error = -FI_ENOMEM;
}

/* The mutex is not held between addresses, since looking up a host may take long. */
static void insert_address(struct insertion *insertion, const void *native, int error)
{
	struct braid_domain *domain = insertion->av->domain;
	struct braid_address address;
	fi_addr_t index;

	if (!error) {
		memcpy(&address, native, sizeof(address));
		braid_domain_lock(domain, &domain->mutex);
		error = braid_av_store(insertion->av, &address, &index);
		braid_domain_unlock(domain, &domain->mutex);
	}
	if (error)
		post_event(insertion, insertion->count, -error);
	if (insertion->results)
		insertion->results[insertion->count] = error ? FI_ADDR_NOTAVAIL : index;
	if (insertion->errors)
		insertion->errors[insertion->count] = -error;
	insertion->count++;
	insertion->inserted += !error;
}

static void insert_contact(struct insertion *insertion, const struct braid_contact *contact,
			   int error)
{
	struct braid_address address;

	if (!error && contact->has_bootstrap && braid_ip_is_wildcard(&contact->bootstrap.ip))
		error = -FI_EADDRNOTAVAIL;
	if (!error)
		address = braid_contact_address(contact);
	insert_address(insertion, &address, error);
}

static int finish(struct insertion *insertion)
{
	post_event(insertion, insertion->inserted, 0);
	return insertion->av->reports_insertions ? insertion->event_error : insertion->inserted;
}

static void complain(uint32_t format, const uint8_t *address, int error)
{
	if (error == -FI_ENOPROTOOPT)
		braid_notice(
			"an address has wire version %u, and this process version %u; they cannot talk",
			address[0], BRAID_WIRE_VERSION);
	else if (format == BRAID_NATIVE_FORMAT)
		braid_notice("an inserted address is not one that braid's fi_getname gave");
	else
		braid_notice("an inserted address is not a valid %s",
			     format == FI_ADDR_STR ? "fi_sockaddr://HOST:PORT" : "socket address");
}

int braid_av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *results,
		    uint64_t flags, void *context)
{
	struct insertion insertion;
	int error = start(&insertion, fid, results, flags, context);

	if (error || (count && !addresses))
		return error ? error : -FI_EINVAL;

	uint32_t format = insertion.av->domain->address_format;
	/*
	 * The manual passes strings as an array of pointers, but most programs pack them. A
	 * pointer's bytes never spell the start of a URL, which tells the two apart.
	 */
	bool has_pointers =
		format == FI_ADDR_STR && count && strncmp(addresses, "fi_socka", 8) != 0;
	const uint8_t *next = addresses;
	bool has_complained = false;
	struct braid_contact contact;

	for (size_t i = 0; i < count; i++) {
		const uint8_t *address =
			has_pointers ? ((const uint8_t *const *)addresses)[i] : next;
		size_t size = SIZE_MAX;

		error = address ? braid_address_read(format, address, &size, &contact) : -FI_EINVAL;
		next += has_pointers ? 0 : size;
		if (error && !has_complained)
			complain(format, address, error);
		has_complained |= error != 0;
		if (error || contact.has_bootstrap)
			insert_contact(&insertion, &contact, error ? -FI_EINVAL : 0);
		else
			insert_address(&insertion, address, 0);
	}
	return finish(&insertion);
}

static bool parse_number(const char *text, uint64_t *number)
{
	size_t digits = strspn(text, "0123456789");

	*number = strtoull(text, NULL, 10);
	return digits && digits <= 10 && !text[digits];
}

static void insert_ranks(struct insertion *insertion, uint64_t first_rank, size_t rank_count,
			 uint64_t first_index, size_t index_count)
{
	uint32_t job, job_size;

	if (!braid_join_job(&job, &job_size))
		braid_notice(
			"cannot insert rank%" PRIu64
			": peers have ranks only under a PMIx launcher, such as mpirun or srun --mpi=pmix",
			first_rank);
	else if (first_rank + rank_count > job_size)
		braid_notice("cannot insert rank%" PRIu64 ": this job has %u ranks",
			     braid_max(first_rank, job_size), job_size);

	braid_publish();

	struct braid_contact contact = {.job = job};
	for (uint64_t rank = first_rank; rank < first_rank + rank_count; rank++)
		for (size_t i = 0; i < index_count; i++) {
			contact.rank = rank;
			contact.index = first_index + i;
			insert_contact(insertion, &contact,
				       rank < job_size ? 0 : -FI_EADDRNOTAVAIL);
		}
}

/*
 * The node after `node` by `step`: a later IP address, or a name with a higher number at its end.
 */
static bool step_node(const char *node, size_t step, char next[NI_MAXHOST])
{
	size_t stem = strlen(node);
	struct braid_ip ip;

	if (!step)
		return snprintf(next, NI_MAXHOST, "%s", node) < NI_MAXHOST;
	if (braid_ip_parse(node, &ip)) {
		for (unsigned i = sizeof(ip.bytes); i-- && step; step >>= 8)
			ip.bytes[i] = step += ip.bytes[i];
		return braid_ip_format(&ip, next);
	}
	while (stem && isdigit((unsigned char)node[stem - 1]))
		stem--;
	return node[stem] &&
	       snprintf(next, NI_MAXHOST, "%.*s%0*llu", (int)stem, node, (int)strlen(node + stem),
			strtoull(node + stem, NULL, 10) + step) < NI_MAXHOST;
}

static void insert_hosts(struct insertion *insertion, const char *first_node, size_t node_count,
			 const char *service, size_t port_count)
{
	uint32_t format = insertion->av->domain->address_format;
	struct braid_contact contact;
	bool has_complained = false;
	char node[NI_MAXHOST];

	for (size_t n = 0; n < node_count; n++) {
		bool is_found = step_node(first_node, n, node) &&
				!braid_address_resolve(format, node, service, 0, &contact) &&
				contact.bootstrap.port &&
				contact.bootstrap.port + port_count <= UINT16_MAX + 1;

		if (!is_found && !has_complained)
			braid_notice(
				"cannot insert node \"%s\", service \"%s\": give rank<N> and an endpoint's number, or a host and a port",
				first_node, service ? service : "");
		has_complained |= !is_found;
		for (size_t i = 0; i < port_count; i++) {
			insert_contact(insertion, &contact, is_found ? 0 : -FI_EINVAL);
			if (is_found)
				contact.bootstrap.port++;
		}
	}
}

int braid_av_insert_range(struct fid_av *fid, const char *node, size_t node_count,
			  const char *service, size_t service_count, fi_addr_t *results,
			  uint64_t flags, void *context)
{
	uint64_t first_rank, first_index = 0;
	struct insertion insertion;
	int error = start(&insertion, fid, results, flags, context);

	if (error || !node)
		return error ? error : -FI_EINVAL;
	if (strncasecmp(node, "rank", 4) != 0 || !parse_number(node + 4, &first_rank)) {
		insert_hosts(&insertion, node, node_count, service, service_count);
		if (!insertion.inserted && insertion.count && !insertion.av->reports_insertions)
			return -FI_EINVAL;
	} else if ((!service || parse_number(service, &first_index)) &&
		   first_index + service_count <= UINT16_MAX + 1) {
		insert_ranks(&insertion, first_rank, node_count, first_index, service_count);
	} else {
		braid_notice(
			"cannot insert %s, service \"%s\": a rank's endpoints are numbered from 0 to %u",
			node, service ? service : "", UINT16_MAX);
		return -FI_EINVAL;
	}
	return finish(&insertion);
}

int braid_av_insert_named(struct fid_av *fid, const char *node, const char *service,
			  fi_addr_t *result, uint64_t flags, void *context)
{
	return braid_av_insert_range(fid, node, 1, service, 1, result, flags, context);
}
