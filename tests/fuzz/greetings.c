/*
 * A process of the same user greets an endpoint at its real socket, and hands it a ring.
 *
 * An input is a byte of `enum flaw`, the greeting's length in two bytes, the greeting, and then
 * what the ring holds.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "link/shm_socket.h"
#include "tests/fuzz/rig.h"

enum flaw {
	HAS_OWN_HEAD = 1, /* or else it gets the right version and address */
	IS_UNSEALED = 2,
	HAS_SHORT_SEGMENT = 4,
	HAS_SHORT_RING = 8,
};

static int make_file(size_t size, bool is_sealed)
{
	int file = memfd_create("fuzz", MFD_ALLOW_SEALING);

	REQUIRE(!ftruncate(file, (off_t)size) &&
		(!is_sealed || !fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK)));
	return file;
}

void fuzz_greeting(const uint8_t *bytes, size_t size)
{
	const size_t ring_size = braid_ring_mapping_size(64 * BRAID_KIB);
	struct braid_shm_greeting greeting = {0};

	if (size < 3)
		return;

	unsigned flaws = bytes[0];
	size_t length = braid_min(braid_min(bytes[1] | bytes[2] << 8, size - 3), sizeof(greeting));
	int files[] = {
		make_file(flaws & HAS_SHORT_SEGMENT ? 4096 : sizeof(struct braid_shm_segment),
			  true),
		make_file(flaws & HAS_SHORT_RING ? 4096 : ring_size, !(flaws & IS_UNSEALED))};

	rig_open(BRAID_LINK_SHM, &(struct braid_hub_config){0});
	memcpy(&greeting, bytes + 3, length);
	if (!(flaws & HAS_OWN_HEAD)) {
		greeting.version = BRAID_SHM_VERSION;
		greeting.to = hub->masked_id;
	}
	/* After the words that its reader writes, so that a short input reaches the frames. */
	REQUIRE(pwrite(files[1], bytes + 3 + length, size - 3 - length,
		       sizeof(struct braid_ring)) >= 0);

	int connection = braid_shm_dial(NULL, hub->masked_id);
	REQUIRE(!braid_shm_greet(connection, &greeting, length - BRAID_SHM_GREETING_FIXED_SIZE,
				 files));
	for (int i = 0; i < 3; i++) {
		now_ns += 2 * BRAID_MS;
		rig_poll();
	}
	rig_close();
	close(connection);
	close(files[0]);
	close(files[1]);
}
