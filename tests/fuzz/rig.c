#include "tests/fuzz/rig.h"

#include <stdlib.h>

uint64_t now_ns;
struct braid_shared shared;
struct braid_engine engine;
struct braid_hub *hub;
struct braid_matcher matcher;
struct braid_mr_table mrs;
struct braid_bindings bindings;
struct braid_carrier carrier;
const struct braid_record peer_record = {
	.id = PEER_ID,
	.locator_count = 1,
	.locators = {{.ip = {{[10] = 0xff, 0xff, 192, 0, 2, 1}}, .mtu = 1472}}};

static struct braid_attention attention;

WRAP(uint64_t, braid_host_now_ns, void)
{
	return now_ns;
}

WRAP(int, braid_host_random, uint64_t *value)
{
	*value = OWN_ID;
	return 0;
}

WRAP(void, braid_notice, const char *format BRAID_UNUSED, ...)
{
}

static int aim(struct braid_carrier *own, const struct braid_locator *remote,
	       unsigned flow BRAID_UNUSED, struct braid_route *route)
{
	*route = (struct braid_route){.carrier = own,
				      .mtu = braid_min(own->locator.mtu, remote->mtu)};
	return 0;
}

/* Reading what is sent shows up a response from outside a region. */
static unsigned send_nowhere(struct braid_route *route, const struct braid_packet *packets,
			     unsigned count)
{
	static volatile char copy[BRAID_PACKET_MAX];

	for (const struct braid_packet *packet = packets; packet < packets + count; packet++) {
		if (packet->head.iov_len + packet->tail.iov_len > route->mtu)
			abort();
		braid_copy((char *)copy, packet->head.iov_base, packet->head.iov_len);
		braid_copy((char *)copy, packet->tail.iov_base, packet->tail.iov_len);
	}
	return count;
}

static unsigned find_nothing(struct braid_carrier *own BRAID_UNUSED)
{
	return 0;
}

static void do_nothing(struct braid_carrier *own BRAID_UNUSED)
{
}

WRAP(int, braid_udp_open, const struct braid_rail *rail,
     struct braid_udp_options options BRAID_UNUSED, struct braid_carrier **opened)
{
	static const struct braid_carrier_ops ops = {.link = "udp",
						     .aim = aim,
						     .send = send_nowhere,
						     .follow_rail = do_nothing,
						     .close = do_nothing};

	carrier = (struct braid_carrier){.ops = &ops,
					 .poll = find_nothing,
					 .rail = rail,
					 .name = "none",
					 .locator = rail->locator,
					 .socket = -1,
					 .capacity = 64};
	*opened = &carrier;
	return 0;
}

static void free_request(struct braid_request *request)
{
	free(request);
}

struct braid_request *rig_request(unsigned flags, struct iovec block)
{
	struct braid_request *request = calloc(1, sizeof(*request));

	request->hook = free_request;
	request->flags = flags;
	braid_buffer_init(&request->buffer, &block, 1);
	return request;
}

/* Each message takes all that is left of the buffer, if it is long enough for that. */
static struct braid_request *divide(struct braid_request *whole, size_t length, bool *is_spent)
{
	*is_spent = length >= whole->buffer.length;
	return rig_request(0, whole->buffer.segments[0]);
}

void rig_open(unsigned links, const struct braid_hub_config *config)
{
	now_ns = BRAID_SECOND;
	braid_matcher_init(&matcher, divide);
	braid_mr_table_init(&mrs);
	bindings = (struct braid_bindings){.matcher = &matcher,
					   .rights = BRAID_MAY_READ | BRAID_MAY_WRITE};
	shared.settings = (struct braid_settings){.links = links, .timeout_ns = BRAID_SECOND};
	shared.rails.settings = &shared.settings;
	shared.rails.watch = -1;
	shared.rails.count = 1;
	shared.rails.rails[0] =
		(struct braid_rail){.locator = peer_record.locators[0], .is_up = true};
	engine = (struct braid_engine){0};
	if (braid_engine_open(&engine, &shared, &mrs, config, &bindings))
		abort();
	hub = braid_engine_hub(&engine);
	braid_hub_attend(hub, &attention);
}

void rig_poll(void)
{
	braid_hub_expire_clock(hub);
	braid_sender_poll(braid_engine_sender(&engine));
}

void rig_close(void)
{
	braid_engine_start_closing(&engine);
	braid_engine_close(&engine);
	braid_matcher_destroy(&matcher);
	braid_mr_table_destroy(&mrs);
}
