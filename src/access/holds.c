/* The MRs that an endpoint has served. */
#include "access/internal.h"

int braid_hold_find(struct braid_accessor *accessor, uint64_t key, struct braid_hold **hold)
{
	if ((*hold = braid_map_get(&accessor->holds, key)))
		return 0;

	struct braid_mr *mr = braid_mr_table_hold(accessor->mrs, key);
	if (!mr)
		return -ENOKEY;
	*hold = malloc(sizeof(**hold));
	if (!*hold || braid_map_put(&accessor->holds, key, *hold)) {
		mr->holder_count--;
		free(*hold);
		return -ENOMEM;
	}
	**hold = (struct braid_hold){.mr = mr, .users = 1};
	braid_list_init(&(*hold)->grants);
	return 0;
}

void braid_hold_release(struct braid_hold *hold)
{
	if (--hold->users)
		return;
	BRAID_ASSERT(braid_list_is_empty(&hold->grants));
	hold->mr->holder_count--;
	free(hold);
}

void braid_accessor_let_go(struct braid_accessor *accessor, const struct braid_mr *mr)
{
	struct braid_hold *hold = braid_map_get(&accessor->holds, mr->key);

	if (!hold || hold->mr != mr)
		return;
	braid_map_remove(&accessor->holds, mr->key);
	braid_keys_revoke(hold);
	braid_hold_release(hold);
}

void braid_holds_destroy(struct braid_accessor *accessor)
{
	for (size_t i = 0; i < accessor->holds.capacity; i++)
		if (accessor->holds.slots[i].value)
			braid_hold_release(accessor->holds.slots[i].value);
	braid_map_destroy(&accessor->holds);
}
