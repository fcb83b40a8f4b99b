/* Reads a NIC's asynchronous events. Each is acknowledged at once, or a destroy would block. */
#include "base/log.h"
#include "rail/rail.h"

void braid_nic_read_events(struct braid_nic *nic)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(nic->context, &event)) {
		struct braid_qp_events *events;

		switch (event.event_type) {
		case IBV_EVENT_QP_FATAL:
		case IBV_EVENT_QP_REQ_ERR:
		case IBV_EVENT_QP_ACCESS_ERR:
		case IBV_EVENT_QP_LAST_WQE_REACHED:
			events = event.element.qp->qp_context;
			if (!events)
				break;
			events->has_failed = true;
			if (event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED)
				events->has_drained = true;
			break;
		case IBV_EVENT_DEVICE_FATAL:
		case IBV_EVENT_PORT_ERR:
		case IBV_EVENT_PORT_ACTIVE:
		case IBV_EVENT_LID_CHANGE:
		case IBV_EVENT_GID_CHANGE:
		case IBV_EVENT_PKEY_CHANGE:
			nic->has_port_news = true;
			break;
		case IBV_EVENT_CQ_ERR:
		case IBV_EVENT_SRQ_ERR:
			/* The channel finds another path when this one falls silent. */
			braid_warn("%s reports fault event %d\n", nic->name, event.event_type);
			break;
		default:
			break;
		}
		ibv_ack_async_event(&event);
	}
}
