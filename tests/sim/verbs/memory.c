/* Protection domains, memory regions, fork protection, and every access the NIC makes to memory. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/cuda/stand_in/control.h"
#include "tests/sim/core/sanitizer.h"
#include "tests/sim/verbs/objects.h"

#undef ibv_reg_mr

#define SCRIBBLED_BYTES 64

static struct sim_queue revocable;

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	if (!sim_self()->host->needs_fork_protection)
		return IBV_FORK_UNNEEDED;
	return sim_self()->fork_protected ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

int ibv_fork_init(void)
{
	sim_self()->fork_protected = true;
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	if (SIM_REFUSES())
		return NULL;

	struct sim_pd *pd = sim_allocate(sizeof(*pd));

	pd->verbs.context = context;
	sim_context_of(context)->children++;
	return &pd->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *verbs)
{
	struct sim_pd *pd = (struct sim_pd *)verbs;

	SIM_REQUIRE(!pd->queues && !pd->mrs.count && !pd->ahs.count,
		    "freed a PD that still has %d queues, %zu regions and %zu address handles",
		    pd->queues, pd->mrs.count, pd->ahs.count);
	if (pd->underlying) {
		pd->underlying->queues--;
		--*pd->td_parents;
	}
	sim_context_of(verbs->context)->children--;
	sim_queue_free(&pd->mrs);
	sim_queue_free(&pd->ahs);
	sim_queue_free(&pd->revoked);
	free(pd);
	return 0;
}

size_t sim_ring_bytes(size_t entry_count, size_t entry_size)
{
	size_t size = 4096;

	while (size < entry_count * entry_size)
		size *= 2;
	return size;
}

bool sim_lock(size_t size)
{
	struct sim_process *self = sim_self();

	if (self->host->lockable_bytes &&
	    self->held[SIM_LOCKED_BYTES] + (long)size > self->host->lockable_bytes)
		return false;
	self->held[SIM_LOCKED_BYTES] += size;
	return true;
}

void sim_unlock(size_t size)
{
	sim_self()->held[SIM_LOCKED_BYTES] -= size;
}

static struct ibv_mr *add_region(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				 unsigned access)
{
	static uint32_t last_key;

	if (SIM_REFUSES())
		return NULL;
	/* A poll may need the cache, whose lock the caller holds. */
	sim_block(0, false);
	SIM_REQUIRE(ibv_is_fork_initialized() != IBV_FORK_DISABLED,
		    "registered memory without fork protection");
	SIM_REQUIRE(addr && length, "registered an empty range");
	SIM_REQUIRE(access & IBV_ACCESS_LOCAL_WRITE ||
			    !(access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)),
		    "remote write access needs local write access");
	sim_charge(sim_costs.registration_ns +
		   length * sim_costs.registration_ns_per_mib / SIM_MIB);
	if (sim_chance(sim_faults.mr_refusal) ||
	    ((struct sim_pd *)pd)->mrs.count >=
		    (size_t)sim_context_of(pd->context)->device->limits.max_mr ||
	    !sim_lock(length)) {
		sim_self()->counters[SIM_MR_REFUSALS]++;
		return sim_refuse(ENOMEM);
	}

	/* The two keys differ, so that one cannot pass for the other. */
	struct sim_mr *mr = sim_allocate(sizeof(*mr));
	last_key += 2;
	mr->verbs = (struct ibv_mr){.context = pd->context,
				    .pd = pd,
				    .addr = addr,
				    .length = length,
				    .lkey = last_key,
				    .rkey = last_key + 1};
	sim_self()->counters[SIM_MRS_CREATED]++;
	sim_self()->counters[SIM_RELAXED_MRS] += !!(access & IBV_ACCESS_RELAXED_ORDERING);
	sim_self()->held[SIM_REGISTERED_BYTES] += (long)length;
	mr->iova = iova;
	mr->access = access;
	mr->allocation_id = stand_in_look_behind(addr).id;
	SIM_REQUIRE(!mr->allocation_id ||
			    stand_in_look_behind((char *)addr + length - 1).id == mr->allocation_id,
		    "registered more than one allocation of a GPU");
	sim_self()->counters[SIM_GPU_MRS] += !!mr->allocation_id;
	sim_queue_push(&((struct sim_pd *)pd)->mrs, mr);
	return &mr->verbs;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	if (stand_in_look_behind(addr).id && !sim_context_of(pd->context)->device->has_peer_memory)
		return sim_refuse(EFAULT);
	return add_region(pd, addr, length, iova, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	if (!sim_context_of(pd->context)->device->takes_dmabufs)
		return sim_refuse(EOPNOTSUPP);
	SIM_REQUIRE(fcntl(fd, F_GETFD) >= 0, "registered a dmabuf that is closed");
	SIM_REQUIRE(offset == iova % getpagesize(),
		    "a dmabuf's offset and address differ within their page");
	return add_region(pd, (void *)iova, length, iova, access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

void sim_verbs_allow_revocation(void *memory)
{
	sim_queue_push(&revocable, memory);
}

static bool is_revocable(const struct ibv_mr *mr)
{
	for (size_t i = 0; i < revocable.count; i++)
		if (sim_queue_at(&revocable, i) == mr->addr)
			return true;
	return false;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	SIM_REQUIRE(!((struct sim_mr *)mr)->requests,
		    "deregistered memory that a posted request still uses");
	sim_self()->held[SIM_REGISTERED_BYTES] -= (long)mr->length;
	sim_unlock(mr->length);
	sim_queue_remove(&((struct sim_pd *)mr->pd)->mrs, mr);
	sim_write_place_through(mr);
	if (is_revocable(mr))
		sim_queue_push(&((struct sim_pd *)mr->pd)->revoked, mr);
	else
		free(mr);
	return 0;
}

static struct sim_mr *find_region(struct ibv_pd *pd, uint32_t key, bool remote)
{
	struct sim_mr *mr;

	for (size_t i = 0; (mr = sim_queue_at(&sim_pd_of(pd)->mrs, i)); i++)
		if (key == (remote ? mr->verbs.rkey : mr->verbs.lkey))
			return mr;
	sim_fail("%s %#x names no region of this PD", remote ? "rkey" : "lkey", key);
}

static char *translate(const struct sim_mr *mr, uint64_t address, size_t size, unsigned access)
{
	SIM_REQUIRE(address >= mr->iova && size <= mr->verbs.length &&
			    address - mr->iova <= mr->verbs.length - size,
		    "%zu bytes lie outside their region", size);
	SIM_REQUIRE((mr->access & access) == access, "a region lacks access %#x", access);

	char *memory = (char *)mr->verbs.addr + (address - mr->iova);
	if (!mr->allocation_id || !size)
		return memory;

	struct stand_in_place place = stand_in_look_behind(memory);
	SIM_REQUIRE(place.id == mr->allocation_id, "used a region whose GPU memory has been freed");
	return place.bytes;
}

char *sim_memory_for_peer(struct ibv_pd *pd, uint32_t rkey, uint64_t address, size_t size,
			  unsigned access)
{
	const struct ibv_mr *gone;

	for (size_t i = 0; (gone = sim_queue_at(&sim_pd_of(pd)->revoked, i)); i++)
		if (gone->rkey == rkey)
			return NULL;
	return translate(find_region(pd, rkey, true), address, size, access);
}

/* Memory that the NIC will write holds garbage, and is off limits until the request finishes. */
void sim_scatter_acquire(struct sim_scatter *scatter, struct ibv_pd *pd, const struct ibv_sge *list,
			 int count, bool written)
{
	scatter->count = count;
	scatter->written = written;
	for (int i = 0; i < count; i++) {
		struct sim_piece *piece = &scatter->pieces[i];

		SIM_REQUIRE(list[i].length, "an empty scatter entry means 2 GiB to some devices");
		piece->size = list[i].length;
		piece->mr = find_region(pd, list[i].lkey, false);
		piece->memory = translate(piece->mr, list[i].addr, piece->size,
					  written ? IBV_ACCESS_LOCAL_WRITE : 0);
		piece->mr->requests++;
		scatter->size += piece->size;
		if (!written)
			continue;
		/* Reads that only flush writes may share one word. */
		if (piece->size <= sizeof(uint64_t))
			SIM_PERMIT(piece->memory, piece->size);
		memset(piece->memory, 0xa7,
		       piece->size < SCRIBBLED_BYTES ? piece->size : SCRIBBLED_BYTES);
		SIM_FORBID(piece->memory, piece->size);
	}
}

void sim_scatter_release(struct sim_scatter *scatter)
{
	for (int i = 0; i < scatter->count; i++) {
		struct sim_piece *piece = &scatter->pieces[i];

		if (!piece->mr)
			continue;
		if (scatter->written)
			SIM_PERMIT(piece->memory, piece->size);
		piece->mr->requests--;
		piece->mr = NULL;
	}
}

void sim_scatter_read(const struct sim_scatter *scatter, char *bytes)
{
	for (int i = 0; i < scatter->count; i++) {
		memcpy(bytes, scatter->pieces[i].memory, scatter->pieces[i].size);
		bytes += scatter->pieces[i].size;
	}
}

void sim_scatter_write(const struct sim_scatter *scatter, size_t offset, const char *bytes,
		       size_t size)
{
	for (const struct sim_piece *piece = scatter->pieces; size; piece++) {
		if (offset >= piece->size) {
			offset -= piece->size;
			continue;
		}

		size_t part = size < piece->size - offset ? size : piece->size - offset;
		memcpy(piece->memory + offset, bytes, part);
		bytes += part;
		size -= part;
		offset = 0;
	}
}

void sim_scatter_tear(const struct sim_scatter *scatter, const char *bytes, size_t size)
{
	for (int i = 0; i < scatter->count; i++)
		SIM_PERMIT(scatter->pieces[i].memory, scatter->pieces[i].size);
	sim_scatter_write(scatter, 0, bytes, size);
	for (int i = 0; i < scatter->count; i++)
		SIM_FORBID(scatter->pieces[i].memory, scatter->pieces[i].size);
}
