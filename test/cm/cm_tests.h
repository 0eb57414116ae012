/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef CM_TESTS_H
#define CM_TESTS_H

#include <errno.h>
#include <rte_common.h>

#include "rig.h"

#define RC RTE_RDMA_QPT_RC
#define UC RTE_RDMA_QPT_UC
#define UD RTE_RDMA_QPT_UD
#define assert_ok(call) assert_int_equal(call, 0)

int run_address_tests(void);
int run_capture_tests(void);
int run_channel_tests(void);
int run_connection_tests(void);
int run_fault_tests(void);

#endif /* CM_TESTS_H */
