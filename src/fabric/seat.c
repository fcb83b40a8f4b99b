#include "fabric/seat.h"

__attribute__((noinline)) struct braid_worker *braid_seat_enter_slowly(struct braid_seat *seat)
{
	struct braid_worker *known = braid_seat_worker(seat), *worker = braid_enter_slowly(known);

	if (unlikely(worker != known))
		atomic_store_explicit(&seat->worker, worker, memory_order_release);
	return worker;
}

__attribute__((noinline)) struct braid_worker *braid_seat_try_slowly(struct braid_seat *seat)
{
	return unlikely(braid_context_is_inherited(seat->context)) ? NULL
								   : braid_seat_enter_slowly(seat);
}
