/* Thousands of connections at once between two endpoints' domains. */
#include <stdlib.h>
#include <sys/resource.h>

#include "tests/provider/support/connection.h"

/* Returns whether the event was that of a new connection. */
static bool take_event(struct node *node)
{
	struct fi_eq_cm_entry entry;
	uint32_t type;
	ssize_t size = fi_eq_read(node->eq, &type, &entry, sizeof(entry), 0);

	if (size == -FI_EAGAIN)
		return false;
	CHECK(size > 0);
	if (type == FI_CONNREQ)
		CHECK_EQ(fi_accept(endpoint_for((struct cm_event){entry.fid, entry.info, 0, {0}},
						NULL),
				   NULL, 0),
			 0);
	return type == FI_CONNECTED;
}

static void connect_at_once(unsigned count)
{
	struct rlimit files;
	unsigned connected = 0;

	/* Each caller has a socket until it is answered. */
	CHECK_EQ(getrlimit(RLIMIT_NOFILE, &files), 0);
	files.rlim_cur = files.rlim_max;
	if (files.rlim_cur < count + 100 || setrlimit(RLIMIT_NOFILE, &files))
		tap_skip("the hard limit on descriptors is too low");
	listen_at("127.0.0.1");
	node_prepare();
	for (unsigned i = 0; i < count; i++) {
		struct fid_ep *client;

		CHECK_EQ(fi_endpoint(sender->domain, sender->info, &client, NULL), 0);
		bind_connected(sender, client, NULL);
		CHECK_EQ(fi_connect(client, &listener_name, NULL, 0), 0);
	}
	AWAIT((connected += take_event(receiver) + take_event(sender)) == 2 * count);
}

static void ten_thousand_connections_at_once(void)
{
	connect_at_once(10000);
}

/* A mapping of the peer's segment for each of them would take 7.5 GiB at either end. */
static void connections_to_one_peer_share_its_segment(void)
{
	CHECK_EQ(setrlimit(RLIMIT_AS, &(struct rlimit){6144 * MIB, 6144 * MIB}), 0);
	connect_at_once(5000);
}

const struct tap_test udp_crowd_tests[] = {TAP_TEST(ten_thousand_connections_at_once), {0}};
const struct tap_test shm_crowd_tests[] = {TAP_TEST(connections_to_one_peer_share_its_segment),
					   {0}};
