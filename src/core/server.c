/* A listener with a thread of its own. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/output.h"
#include "bootstrap/listener.h"
#include "core/connection.h"

struct braid_server {
	struct braid_server_config config;
	struct braid_settings settings;
	pid_t process; /* a child of fork must leave the thread and the socket alone */
	struct braid_ticker *thread;
	pthread_mutex_t mutex; /* guards the listener */
	struct braid_listener listener;
};

struct request {
	struct braid_connreq connreq;
	max_align_t handle[];
};

static struct braid_server *server_of(struct braid_listener *listener)
{
	return container_of(listener, struct braid_server, listener);
}

static struct braid_connreq *connreq_of(void *handle)
{
	return &container_of(handle, struct request, handle)->connreq;
}

static struct braid_connreq *create(struct braid_listener *listener)
{
	struct request *request =
		calloc(1, sizeof(*request) + server_of(listener)->config.handle_size);

	return request ? &request->connreq : NULL;
}

static void destroy(struct braid_connreq *connreq)
{
	free(container_of(connreq, struct request, connreq));
}

static bool offer(struct braid_listener *listener, struct braid_connreq *connreq,
		  const struct braid_client *client, struct iovec data)
{
	const struct braid_server_config *config = &server_of(listener)->config;

	return config->offer(config->owner, container_of(connreq, struct request, connreq)->handle,
			     &client->address, data);
}

struct braid_server *braid_server_open(const struct braid_server_config *config)
{
	static const struct braid_listener_upcalls upcalls = {create, destroy, offer};
	struct braid_server *server = malloc(sizeof(*server));

	if (!server)
		return NULL;
	*server = (struct braid_server){
		.config = *config, .settings = *config->settings, .process = getpid()};
	pthread_mutex_init(&server->mutex, NULL);
	braid_listener_init(&server->listener, config->secret, &upcalls);
	return server;
}

int braid_server_bind(struct braid_server *server, struct braid_ip_port *address)
{
	return braid_listener_open(&server->listener, address, &server->settings);
}

static void serve(void *argument, struct braid_nap *nap)
{
	struct braid_server *server = argument;

	pthread_mutex_lock(&server->mutex);
	braid_listener_poll(&server->listener);
	pthread_mutex_unlock(&server->mutex);
	nap->duration_ns = BRAID_SECOND;
	braid_nap_watch(nap, braid_listener_socket(&server->listener));
}

int braid_server_listen(struct braid_server *server)
{
	if (!server->thread)
		server->thread = braid_host_start_ticker(serve, NULL, server);
	return server->thread ? 0 : -ENOMEM;
}

void braid_server_set_backlog(struct braid_server *server, unsigned backlog)
{
	pthread_mutex_lock(&server->mutex);
	braid_listener_set_backlog(&server->listener, backlog);
	pthread_mutex_unlock(&server->mutex);
}

int braid_server_take(struct braid_server *server, void *handle, struct braid_client **client,
		      struct braid_ip_port *address)
{
	struct braid_client *copy = malloc(sizeof(*copy));

	if (!copy)
		return -ENOMEM;
	pthread_mutex_lock(&server->mutex);

	const struct braid_client *taken =
		braid_listener_take(&server->listener, connreq_of(handle));
	if (taken)
		*copy = *taken;
	pthread_mutex_unlock(&server->mutex);
	if (!taken) {
		free(copy);
		return -EINVAL;
	}
	*client = copy;
	*address = copy->address;
	return 0;
}

void braid_server_refuse(struct braid_server *server, void *handle, struct iovec data)
{
	pthread_mutex_lock(&server->mutex);
	braid_listener_refuse(&server->listener, connreq_of(handle), data);
	pthread_mutex_unlock(&server->mutex);
}

bool braid_server_close(struct braid_server *server)
{
	if (server->process != getpid())
		return false;
	if (server->thread)
		braid_host_stop_ticker(server->thread);
	braid_listener_close(&server->listener);
	if (braid_listener_dropped(&server->listener) && server->settings.prints_stats) {
		char fields[BRAID_TEXT_SIZE] = "";

		braid_append(fields, sizeof(fields),
			     "link=" BRAID_BOOTSTRAP_STATS_NAME " messages=0 dropped=%" PRIu64,
			     braid_listener_dropped(&server->listener));
		braid_output_line("stats", fields);
	}
	pthread_mutex_destroy(&server->mutex);
	free(server);
	return true;
}
