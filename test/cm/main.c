/* SPDX-License-Identifier: BSD-3-Clause */

#include <rte_eal.h>

#include "cm_tests.h"

/* Only the channels' tests have threads. */
#ifdef __has_feature
#define UNDER_THREAD_SANITIZER __has_feature(thread_sanitizer)
#else
#define UNDER_THREAD_SANITIZER 0
#endif

int
main(int argc, char **argv)
{
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	test_eal_start(256);

	int failed = run_channel_tests();

#if !UNDER_THREAD_SANITIZER
	failed += run_capture_tests();
	failed += run_connection_tests();
	failed += run_fault_tests();
	failed += run_address_tests();
#endif
	return rte_eal_cleanup() != 0 || failed != 0;
}
