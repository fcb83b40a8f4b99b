/* Listing, opening and querying devices, and their asynchronous events. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/sim/model/ticker.h"
#include "tests/sim/verbs/objects.h"

#undef ibv_query_port

/* libibverbs looks for the extended calls in front of a context. */
#define EXTENSION_SIZE offsetof(struct verbs_context, context)

/* Registration costs what UCX takes it to. */
struct sim_costs sim_costs = {.doorbell_ns = 400,
			      .command_ns = 200 * BRAID_US,
			      .registration_ns = 16 * BRAID_US,
			      .registration_ns_per_mib = 63 * BRAID_US};

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	if (SIM_REFUSES())
		return NULL;

	const struct sim_queue *devices = &sim_self()->host->devices;
	struct ibv_device **list = sim_allocate((devices->count + 1) * sizeof(void *));
	struct sim_device *device;
	int count = 0;

	for (size_t i = 0; (device = sim_queue_at(devices, i)); i++)
		if (!device->first_port)
			list[count++] = &device->verbs;
	if (num_devices)
		*num_devices = count;
	sim_self()->held[SIM_DEVICE_LIST]++;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	sim_self()->held[SIM_DEVICE_LIST]--;
	free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

static int open_event_file(const struct sim_device *device)
{
	static int shared = -1;

	if (!device->saves_descriptors)
		return eventfd(0, EFD_CLOEXEC);
	return shared = shared < 0 ? eventfd(0, EFD_CLOEXEC) : shared;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	if (SIM_REFUSES())
		return NULL;

	struct verbs_context *extension = sim_allocate(EXTENSION_SIZE + sizeof(struct sim_context));
	struct sim_context *context = (struct sim_context *)&extension->context;

	context->verbs = (struct ibv_context){
		.device = device,
		.ops = {.poll_cq = sim_poll_cq,
			.req_notify_cq = sim_req_notify_cq,
			.post_send = sim_post_send,
			.post_recv = sim_post_recv,
			.post_srq_recv = sim_post_srq_recv},
		.cmd_fd = -1,
		.async_fd = open_event_file((struct sim_device *)device),
		.num_comp_vectors = 1,
	};
	context->device = (struct sim_device *)device;
	sim_extend_context(extension, context->device);
	context->owner = sim_self();
	context->owner->held[SIM_DEVICE_CONTEXT]++;
	sim_queue_push(&context->device->contexts, context);
	return &context->verbs;
}

int ibv_close_device(struct ibv_context *verbs)
{
	struct sim_context *context = sim_context_of(verbs);

	SIM_REQUIRE(!context->children, "closed a device that still has a PD or a CQ");
	SIM_REQUIRE(!context->unacked_events, "closed a device with an unacked event");
	if (!context->device->saves_descriptors)
		close(verbs->async_fd);
	sim_queue_free(&context->events);
	sim_queue_remove(&context->device->contexts, context);
	context->owner->held[SIM_DEVICE_CONTEXT]--;
	free((char *)context - EXTENSION_SIZE);
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	if (SIM_REFUSES())
		return ENOMEM;

	const struct sim_device *device = sim_context_of(context)->device;

	*device_attr = device->limits;
	if (device->soft)
		device_attr->vendor_id = SIM_PICK(0, 0xffffff);
	return 0;
}

/* The inline wrapper in verbs.h passes a whole ibv_port_attr under the older type's name. */
int ibv_query_port(struct ibv_context *context, uint8_t port_num,
		   struct _compat_ibv_port_attr *port_attr)
{
	if (SIM_REFUSES())
		return ENOMEM;
	sim_verbs_block();

	const struct sim_device *device = sim_port_of(sim_context_of(context), port_num);

	if (!device || sim_context_of(context)->is_dead)
		return EINVAL;
	*(struct ibv_port_attr *)port_attr = device->port;
	return 0;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): libibverbs chose the name. */
int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	if (SIM_REFUSES())
		return ENOMEM;

	const struct sim_device *device = sim_port_of(sim_context_of(context), port_num);

	if (!device || gid_index >= SIM_GID_SLOTS || flags || entry_size < sizeof(*entry))
		return EINVAL;
	if (sim_gid_is_empty(&device->gids[gid_index].gid))
		return ENODATA;
	*entry = device->gids[gid_index];
	entry->gid_index = gid_index;
	entry->port_num = port_num;
	return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	if (SIM_REFUSES())
		return -1;

	const struct sim_device *device = sim_port_of(sim_context_of(context), port_num);

	if (!device || index < 0 || index >= SIM_PKEY_SLOTS)
		return -1;
	*pkey = htons(device->pkeys[index]);
	return 0;
}

static void update_descriptor(struct sim_context *context)
{
	eventfd_t count;

	if (context->is_readable == (context->events.count > 0))
		return;
	context->is_readable = !context->is_readable;
	if (context->is_readable) {
		eventfd_write(context->verbs.async_fd, 1);
		sim_note_readable(context->verbs.async_fd);
	} else {
		eventfd_read(context->verbs.async_fd, &count);
	}
}

static void raise_event(struct sim_context *context, struct ibv_async_event event)
{
	SIM_TRACE("rank %ld gets verbs event %ld", context->owner->rank, event.event_type);
	sim_queue_push(&context->events,
		       memcpy(sim_allocate(sizeof(event)), &event, sizeof(event)));
	update_descriptor(context);
	sim_stir(context->owner);
}

void sim_event_raise(struct sim_context *context, enum ibv_event_type type, void *object)
{
	raise_event(context, (struct ibv_async_event){.element.qp = object, .event_type = type});
}

void sim_event_announce(const struct sim_device *port, enum ibv_event_type type)
{
	struct ibv_async_event event = {.event_type = type};
	struct sim_context *context;

	event.element.port_num = port->first_port ? 2 : 1;
	for (size_t i = 0; (context = sim_queue_at(&sim_device_of(port)->contexts, i)); i++)
		raise_event(context, event);
}

static struct sim_qp *qp_of(const struct ibv_async_event *event)
{
	bool is_of_qp = event->event_type == IBV_EVENT_QP_FATAL ||
			event->event_type == IBV_EVENT_QP_ACCESS_ERR ||
			event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED;

	return is_of_qp ? (struct sim_qp *)event->element.qp : NULL;
}

/* The kernel withdraws the unread events of an object that is destroyed. */
void sim_event_forget(struct sim_context *context, const void *object)
{
	struct sim_queue *events = &context->events;

	for (size_t i = events->count; i-- > 0;)
		if (((struct ibv_async_event *)sim_queue_at(events, i))->element.qp == object)
			free(sim_queue_take(events, i));
	update_descriptor(context);
}

/*
 * An acknowledgement names no context, so other events than a queue pair's are matched to theirs in
 * order.
 */
static struct sim_queue awaiting_port_ack;

int ibv_get_async_event(struct ibv_context *verbs, struct ibv_async_event *event)
{
	if (SIM_REFUSES())
		return -1;

	struct sim_context *context = sim_context_of(verbs);
	struct ibv_async_event *oldest = sim_queue_take(&context->events, 0);

	if (!oldest) {
		SIM_REQUIRE(context->known_nonblocking ||
				    fcntl(verbs->async_fd, F_GETFL) & O_NONBLOCK,
			    "ibv_get_async_event would block");
		context->known_nonblocking = true;
		errno = EAGAIN;
		return -1;
	}
	*event = *oldest;
	free(oldest);
	update_descriptor(context);
	context->unacked_events++;

	struct sim_qp *qp = qp_of(event);
	if (!qp) {
		sim_queue_push(&awaiting_port_ack, context);
		return 0;
	}
	qp->unacked_events++;
	if (event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED)
		qp->may_hold_shared_buffer = false;
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	struct sim_qp *qp = qp_of(event);
	struct sim_context *context = qp ? qp->context : sim_queue_take(&awaiting_port_ack, 0);

	SIM_REQUIRE(context && (!qp || qp->unacked_events), "acked an event twice");
	context->unacked_events--;
	if (qp)
		qp->unacked_events--;
}
