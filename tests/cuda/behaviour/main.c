/*
 * What a transport may rely on in CUDA's driver, and what it must beware of. The same tests run on
 * a real driver and on the stand-in, so that the two stay alike.
 */
#include "base/common.h"
#include "tests/cuda/behaviour/rig.h"

int main(int argc, char **argv)
{
	const struct tap_test *const tables[] = {pointer_tests, context_tests, copy_tests,
						 sharing_tests};

	return tap_main_of_tables(tables, BRAID_COUNT(tables), argc, argv);
}
