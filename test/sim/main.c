/* SPDX-License-Identifier: BSD-3-Clause */

/* The simulator's scenarios; an argument picks those whose names match it. */

#include "fabric.h"
#include "scenarios.h"

/* A scenario that failed has left its devices. */
static int
close_devices(void **state __rte_unused)
{
	int dev_id;

	RTE_RDMA_FOREACH_DEV(dev_id)
	rte_rdma_dev_close(dev_id);
	return 0;
}

#define SIM_TEST(name) cmocka_unit_test_teardown(name, close_devices),

int
main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {SIM_SCENARIOS(SIM_TEST)};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	sim_start();
	return cmocka_run_group_tests_name("sim", tests, NULL, NULL);
}
