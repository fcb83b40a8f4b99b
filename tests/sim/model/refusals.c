#include "tests/sim/model/refusals.h"

#include <errno.h>

#define MOST_PLACES 1024

struct sim_refusal sim_refusal;

bool sim_refuses_at(const void *place)
{
	static const void *places[MOST_PLACES];
	unsigned number = 0;

	while (number <= sim_refusal.place && places[number] && places[number] != place)
		number++;
	if (number > sim_refusal.place)
		return false;
	places[number] = place;
	if (number < sim_refusal.place)
		return false;
	if (sim_refusal.spared_calls) {
		sim_refusal.spared_calls--;
		return false;
	}
	SIM_TRACE("a call at place %ld is refused", number);
	sim_refusal.calls--;
	sim_self()->counters[SIM_REFUSED_CALLS]++;
	errno = ENOMEM;
	return true;
}
