/* Holds frames that came early or in pieces. The table exists only while it has something in it. */
#include "reliable/internal.h"

static struct braid_early_frame **slot_of(const struct braid_inbound *in, uint32_t sequence)
{
	return &in->early[sequence % BRAID_WINDOW_MAX];
}

static uint64_t units_of(size_t offset, size_t size)
{
	size_t count = braid_round_up(size, BRAID_PIECE_UNIT) / BRAID_PIECE_UNIT;

	return ((1ULL << count) - 1) << offset / BRAID_PIECE_UNIT;
}

static bool is_valid(const struct braid_piece *piece, size_t size)
{
	size_t end = piece->offset + size;

	return piece->frame_size <= BRAID_FRAME_MAX && piece->frame_kind < BRAID_PACKET_PIECE &&
	       piece->offset % BRAID_PIECE_UNIT == 0 &&
	       (end == piece->frame_size ||
		(end < piece->frame_size && size % BRAID_PIECE_UNIT == 0));
}

static struct braid_early_frame *find_or_add(struct braid_inbound *in, uint32_t sequence,
					     const struct braid_piece *piece)
{
	if (!in->early)
		in->early = calloc(BRAID_WINDOW_MAX, sizeof(struct braid_early_frame *));
	if (!in->early)
		return NULL;

	struct braid_early_frame **slot = slot_of(in, sequence);
	if (!*slot && (*slot = malloc(sizeof(**slot) + piece->frame_size))) {
		(*slot)->missing_units = units_of(0, piece->frame_size);
		(*slot)->size = piece->frame_size;
		(*slot)->kind = piece->frame_kind;
		in->early_count++;
	}
	return *slot;
}

bool braid_reorder_hold(struct braid_inbound *in, const struct braid_header *header,
			const char *body, size_t size)
{
	struct braid_piece piece = {.frame_size = size, .frame_kind = header->kind};

	if (header->kind == BRAID_PACKET_PIECE) {
		if (size < sizeof(piece))
			return false;
		memcpy(&piece, body, sizeof(piece));
		body += sizeof(piece);
		size -= sizeof(piece);
	}

	struct braid_early_frame *early =
		is_valid(&piece, size) ? find_or_add(in, header->sequence, &piece) : NULL;
	if (!early || early->size != piece.frame_size)
		return false;
	memcpy(early->body + piece.offset, body, size);
	early->missing_units &= ~units_of(piece.offset, size);
	return true;
}

static struct braid_early_frame *take(struct braid_inbound *in, uint32_t sequence)
{
	struct braid_early_frame *early = *slot_of(in, sequence);

	*slot_of(in, sequence) = NULL;
	in->early_count -= early != NULL;
	if (!in->early_count) {
		free(in->early);
		in->early = NULL;
	}
	return early;
}

static bool is_complete(const struct braid_inbound *in, uint32_t sequence)
{
	const struct braid_early_frame *early = in->early ? *slot_of(in, sequence) : NULL;

	return early && !early->missing_units;
}

struct braid_early_frame *braid_reorder_take(struct braid_inbound *in, uint32_t sequence)
{
	return is_complete(in, sequence) ? take(in, sequence) : NULL;
}

void braid_reorder_drop(struct braid_inbound *in, uint32_t sequence)
{
	if (in->early)
		free(take(in, sequence));
}

size_t braid_reorder_list(const struct braid_inbound *in, uint8_t bitmap[BRAID_WINDOW_MAX / 8])
{
	size_t size = 0;

	for (uint32_t at = 0, seen = 0; seen < in->early_count && at < BRAID_WINDOW_MAX; at++) {
		if (at % 8 == 0)
			bitmap[size++] = 0;
		seen += *slot_of(in, in->expected + at) != NULL;
		bitmap[at / 8] |= is_complete(in, in->expected + at) << at % 8;
	}
	return size;
}

void braid_reorder_discard(struct braid_inbound *in)
{
	for (uint32_t at = 0; at < BRAID_WINDOW_MAX && in->early; at++)
		braid_reorder_drop(in, at);
}
