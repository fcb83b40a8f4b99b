/* Single copy between processes, by cross-memory attach. */
#include "base/log.h"
#include "link/shm.h"

/* Well below the 2 GiB that one call can move. */
#define READ_SIZE_MAX (256 * BRAID_MIB)

/*
 * The peer's proof is read last, in the same call. It shows that the process id still means that
 * peer, and that the peer had not closed and taken its buffer back while we read.
 */
static bool read_range(struct braid_shm_peer *peer, const struct braid_buffer *source,
		       const struct braid_buffer *target, size_t offset, size_t size)
{
	struct iovec local[BRAID_IOV_LIMIT + 1], remote[BRAID_IOV_LIMIT + 1];
	unsigned local_count = braid_buffer_runs(target, offset, size, local);
	unsigned remote_count = braid_buffer_runs(source, offset, size, remote);
	uint64_t proof = 0;

	local[local_count++] = (struct iovec){&proof, sizeof(proof)};
	remote[remote_count++] =
		(struct iovec){(void *)(uintptr_t)peer->proof_address, sizeof(proof)};

	ssize_t got = process_vm_readv(peer->process, local, local_count, remote, remote_count, 0);
	if (got < 0 && errno != EFAULT) {
		braid_info("cross-process copy is refused (%s): copying twice\n", strerror(errno));
		peer->process = 0;
	}
	return got == (ssize_t)(size + sizeof(proof)) && proof == peer->id;
}

static void read_own(const struct braid_buffer *source, const struct braid_buffer *target,
		     size_t length)
{
	struct iovec runs[BRAID_IOV_LIMIT];
	unsigned count = braid_buffer_runs(source, 0, length, runs);

	for (size_t i = 0, offset = 0; i < count; offset += runs[i++].iov_len)
		braid_buffer_write(target, offset, runs[i].iov_base, runs[i].iov_len);
}

bool braid_shm_pull(struct braid_shm_peer *peer, const struct braid_source *source,
		    const struct braid_buffer *target, size_t length)
{
	struct braid_buffer remote;

	braid_source_to_buffer(source, &remote);
	if (peer->id == peer->shm->id) {
		read_own(&remote, target, length);
	} else {
		for (size_t offset = 0; offset < length; offset += READ_SIZE_MAX)
			if (!peer->process ||
			    !read_range(peer, &remote, target, offset,
					braid_min(READ_SIZE_MAX, length - offset)))
				return false;
	}
	peer->stats->read_bytes += length;
	return true;
}
