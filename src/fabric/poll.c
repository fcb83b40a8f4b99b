/*
 * Poll sets: one poll of the worker that its members share, and a list of the queues and counters
 * that have news. An empty set does not keep its domain open, since Chapel forgets to close one.
 */
#include "base/map.h"
#include "fabric/objects.h"
#include "fabric/unsupported.h"

struct poll_set {
	struct fid_poll fid;
	struct braid_domain *domain; /* NULL once that has closed */
	struct braid_list link;
	struct braid_seat seat;
	struct braid_list members;
	struct braid_map by_object; /* under the domain's mutex */
};

struct member {
	struct braid_list link;
	struct fid *object;
	unsigned *users;
};

static bool has_news(struct fid *object)
{
	if (object->fclass == FI_CLASS_CQ)
		return container_of(object, struct braid_cq, fid.fid)->first;
	return braid_cntr_take_news(container_of(object, struct braid_cntr, fid.fid));
}

static int poll_members(struct fid_poll *fid, void **contexts, int limit)
{
	struct poll_set *set = container_of(fid, struct poll_set, fid);
	int count = 0;
	struct braid_worker *worker = braid_seat_enter(&set->seat);
	bool is_idle = braid_progress(worker);

	braid_list_each (struct member, member, &set->members, link)
		if (count < limit && has_news(member->object))
			contexts[count++] = member->object->context;
	braid_leave(worker);
	if (is_idle)
		braid_rest(worker);
	return count;
}

/* NULL unless it is a queue or a counter of this domain. */
static unsigned *users_of(struct fid *object, const struct braid_domain *domain)
{
	struct braid_cntr *cntr = container_of(object, struct braid_cntr, fid.fid);
	struct braid_cq *cq = container_of(object, struct braid_cq, fid.fid);

	if (object->fclass == FI_CLASS_CQ && cq->domain == domain)
		return &cq->users;
	return object->fclass == FI_CLASS_CNTR && cntr->domain == domain ? &cntr->users : NULL;
}

/* Call it with the domain's mutex, as for `dismiss`. */
static int admit(struct poll_set *set, struct fid *object, unsigned *users)
{
	struct member *member = malloc(sizeof(*member));

	if (!member || braid_map_put(&set->by_object, (uintptr_t)object, member)) {
		free(member);
		return -FI_ENOMEM;
	}
	*member = (struct member){.object = object, .users = users};
	++*users;
	braid_seat_join(&set->seat,
			object->fclass == FI_CLASS_CQ
				? &container_of(object, struct braid_cq, fid.fid)->seat
				: &container_of(object, struct braid_cntr, fid.fid)->seat);

	struct braid_worker *worker = braid_seat_enter_for_control(&set->seat);
	braid_list_append(&set->members, &member->link);
	braid_leave_control(worker);
	return 0;
}

static void dismiss(struct poll_set *set, struct member *member)
{
	struct braid_worker *worker = braid_seat_enter_for_control(&set->seat);

	braid_list_remove(&member->link);
	braid_leave_control(worker);
	braid_map_remove(&set->by_object, (uintptr_t)member->object);
	--*member->users;
	free(member);
}

static int add_member(struct fid_poll *fid, struct fid *object, uint64_t flags)
{
	struct poll_set *set = container_of(fid, struct poll_set, fid);
	unsigned *users = object ? users_of(object, set->domain) : NULL;

	if (flags || !users)
		return -FI_EINVAL;
	braid_domain_lock(set->domain, &set->domain->mutex);

	int error =
		braid_map_get(&set->by_object, (uintptr_t)object) ? 0 : admit(set, object, users);
	braid_domain_unlock(set->domain, &set->domain->mutex);
	return error;
}

static int remove_member(struct fid_poll *fid, struct fid *object, uint64_t flags)
{
	struct poll_set *set = container_of(fid, struct poll_set, fid);

	if (flags)
		return -FI_EINVAL;
	braid_domain_lock(set->domain, &set->domain->mutex);

	struct member *member = braid_map_get(&set->by_object, (uintptr_t)object);
	int error = member ? 0 : -FI_EINVAL;
	if (member)
		dismiss(set, member);
	braid_domain_unlock(set->domain, &set->domain->mutex);
	return error;
}

static void leave_domain(struct poll_set *set)
{
	struct braid_domain *domain = set->domain;

	braid_domain_lock(domain, &domain->mutex);
	braid_list_each_safe (struct member, member, &set->members, link)
		dismiss(set, member);
	braid_list_remove(&set->link);
	braid_worker_release(set->seat.held);
	braid_domain_unlock(domain, &domain->mutex);
	braid_map_destroy(&set->by_object);
	set->domain = NULL;
}

void braid_poll_disown_sets(struct braid_domain *domain)
{
	braid_list_each_safe (struct poll_set, set, &domain->poll_sets, link)
		leave_domain(set);
}

static int close_set(struct fid *fid)
{
	struct poll_set *set = container_of(fid, struct poll_set, fid.fid);

	if (set->domain)
		leave_domain(set);
	free(set);
	return 0;
}

static int join_domain(struct poll_set *set, struct braid_domain *domain)
{
	set->domain = domain;
	braid_domain_lock(domain, &domain->mutex);

	int error = braid_domain_open_seat(domain, &set->seat);
	if (!error)
		braid_list_append(&domain->poll_sets, &set->link);
	braid_domain_unlock(domain, &domain->mutex);
	return error;
}

int braid_poll_open(struct fid_domain *domain, struct fi_poll_attr *attributes,
		    struct fid_poll **opened)
{
	static struct fi_ops generic_ops =
		BRAID_GENERIC_OPS(close_set, BRAID_NO_BIND, BRAID_NO_CONTROL);
	static struct fi_ops_poll ops = {sizeof(ops), poll_members, add_member, remove_member};

	if (attributes && attributes->flags)
		return -FI_EINVAL;

	struct poll_set *set = calloc(1, sizeof(*set));
	if (!set || join_domain(set, container_of(domain, struct braid_domain, fid))) {
		free(set);
		return -FI_ENOMEM;
	}
	set->fid = (struct fid_poll){{FI_CLASS_POLL, NULL, &generic_ops}, &ops};
	braid_list_init(&set->members);
	*opened = &set->fid;
	return 0;
}
