/*
 * What the next polls have to do, so that idle peers cost them nothing. The poller empties the two
 * lists, and any module puts its peer on them.
 */
#ifndef BRAID_BASE_AGENDA_H
#define BRAID_BASE_AGENDA_H

#include "base/list.h"

struct braid_agenda {
	struct braid_list ready; /* tasks with something to send */
	struct braid_list timed; /* peers with a timer running */
};

struct braid_task {
	struct braid_agenda *agenda;
	struct braid_list ready_link;
	struct braid_list *timed_link; /* the owner's, whose timers may outlast the task */
};

static inline void braid_task_make_ready(struct braid_task *task)
{
	braid_list_enlist(&task->agenda->ready, &task->ready_link);
}

static inline void braid_task_ask_for_ticks(struct braid_task *task)
{
	braid_list_enlist(&task->agenda->timed, task->timed_link);
}

static inline bool braid_task_is_idle(const struct braid_task *task)
{
	return !braid_list_is_linked(&task->ready_link) && !braid_list_is_linked(task->timed_link);
}

#endif
