/* SPDX-License-Identifier: BSD-3-Clause */

#include <rte_eal.h>

#include "cm_tests.h"

int
main(int argc, char **argv)
{
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	rig_start_eal(256);

	int failed = run_capture_tests();

	failed += run_connection_tests();
	failed += run_fault_tests();
	failed += run_address_tests();
	failed += run_channel_tests();
	return rte_eal_cleanup() != 0 || failed != 0;
}
