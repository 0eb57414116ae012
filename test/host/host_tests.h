/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef HOST_TESTS_H
#define HOST_TESTS_H

/* A new empty folder, whose name lasts until the next call. */
const char *make_folder(void);
int run_fabric_tests(void);

#endif /* HOST_TESTS_H */
