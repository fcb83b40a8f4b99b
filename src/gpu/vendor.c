#include "gpu/vendor.h"

const struct braid_vendor *braid_find_vendor(bool may_start)
{
	static const struct braid_vendor *const vendors[] = {&braid_cuda};

	for (size_t i = 0; i < BRAID_COUNT(vendors); i++)
		if (vendors[i]->attach(may_start))
			return vendors[i];
	return NULL;
}
