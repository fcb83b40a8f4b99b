/* Says in words what an engine waits for, and on which peer. */
#include <inttypes.h>

#include "base/log.h"
#include "ops/state.h"

#define PEERS_SHOWN 64

struct page {
	char *text;
	size_t capacity;
	const struct braid_peer *peer; /* its heading is owed; NULL once it is written */
	bool has_lines;
};

static void write_heading(struct page *page)
{
	if (page->peer) {
		braid_append(page->text, page->capacity, "  peer ");
		braid_record_describe(braid_channel_record(&page->peer->channel), page->text,
				      page->capacity);
		braid_append(page->text, page->capacity, "\n");
	} else if (!page->has_lines) {
		braid_append(page->text, page->capacity, "  any peer\n");
	}
	page->peer = NULL;
	page->has_lines = true;
}

static void write_line(struct page *page, size_t count, const char *what, uint64_t flags,
		       uint64_t tag, size_t size)
{
	write_heading(page);
	braid_append(page->text, page->capacity, "    %s: %zu (first: ", what, count);
	if (flags & FI_TAGGED)
		braid_append(page->text, page->capacity, "tag 0x%" PRIx64 ", ", tag);
	else if (flags & (FI_RMA | FI_ATOMIC))
		braid_append(page->text, page->capacity, flags & FI_RMA ? "RMA, " : "atomic, ");
	braid_append(page->text, page->capacity, "%zu bytes)\n", size);
}

static void list_sends(struct page *page, struct braid_list *list, const char *what)
{
	const struct braid_send *first = braid_list_first(list, struct braid_send, link);

	if (first)
		write_line(page, braid_list_length(list), what, first->flags, first->envelope.tag,
			   first->buffer.length);
}

static void write_receives(struct page *page, const struct braid_receive *first, size_t count,
			   const char *what)
{
	if (first)
		write_line(page, count, what, first->flags, first->posting.tag,
			   first->buffer.length);
}

static void list_receives(struct page *page, struct braid_list *list, const char *what)
{
	write_receives(page, braid_list_first(list, struct braid_receive, link),
		       braid_list_length(list), what);
}

static void list_posted(struct page *page, const struct braid_queues *queues)
{
	for (unsigned is_tagged = 0; is_tagged < 2; is_tagged++)
		write_receives(page,
			       braid_receive_of(braid_queues_first_posting(queues, is_tagged)),
			       braid_queues_count_postings(queues, is_tagged),
			       "receives that await a message");
}

static void list_unexpected(struct page *page, const struct braid_queues *queues)
{
	for (unsigned is_tagged = 0; is_tagged < 2; is_tagged++) {
		const struct braid_message *first = braid_queues_first_message(queues, is_tagged);

		if (first)
			write_line(page, braid_queues_count_messages(queues, is_tagged),
				   "messages from it that no receive has taken",
				   is_tagged ? FI_TAGGED : 0, first->info.tag, first->info.length);
	}
}

static bool describe_peer(struct page page, struct braid_peer *peer)
{
	list_posted(&page, &peer->queues);
	list_receives(&page, &peer->streaming, "receives whose data is being sent");
	list_receives(&page, &peer->pulling, "receives whose data is being read");
	list_sends(&page, &peer->fenced, "operations behind a fence");
	list_sends(&page, &peer->outbox,
		   peer->own_flow_limits ? "operations that the peer, being flooded, holds back"
					 : "operations that await room on the link");
	list_sends(&page, &peer->awaiting, "operations that await the peer's receive or reply");
	list_sends(&page, &peer->unconfirmed, "messages that await word of their arrival");
	list_sends(&page, &peer->streams, "operations whose data is being sent");
	list_unexpected(&page, &peer->queues);
	if (peer->access_count || peer->filling_receive || braid_channel_unread(&peer->channel))
		write_heading(&page);
	if (peer->access_count)
		braid_append(page.text, page.capacity, "    unfinished RMA and atomics: %u\n",
			     peer->access_count);
	if (page.has_lines)
		braid_channel_describe(&peer->channel, page.text, page.capacity);
	return page.has_lines;
}

void braid_engine_describe(struct braid_engine *engine, char *text, size_t capacity)
{
	struct page anyone = {.text = text, .capacity = capacity};
	size_t count = 0;

	list_posted(&anyone, braid_queues_of(engine->bound->matcher, NULL));
	braid_each_peer (peer, engine) {
		char unseen[1] = "";

		count += describe_peer(count < PEERS_SHOWN
					       ? (struct page){text, capacity, peer, false}
					       : (struct page){unseen, sizeof(unseen), peer, false},
				       peer);
	}
	if (count > PEERS_SHOWN)
		braid_append(text, capacity, "  and %zu more peers\n", count - PEERS_SHOWN);
	if (!count && !anyone.has_lines)
		braid_append(text, capacity, "  waits for nothing\n");
}
