/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef MEMORY_TESTS_H
#define MEMORY_TESTS_H

/* What the software HCA does about memory that goes away under a region. */

#include <test_harness.h>

#include "losses.h"

#define WR(opcode) RTE_RDMA_WR_##opcode
#define MEMORY_TEST(name) cmocka_unit_test_setup_teardown(name, open_net, close_net)

extern struct test_net *net;

int open_net(void **state);
int close_net(void **state);
/* On host b, with every right. */
struct rte_rdma_mr *register_area(void *area, size_t length, uint32_t more_access);
/* Post a request of a's to the address on b. */
void post_to(struct test_end *a, enum rte_rdma_wr_opcode opcode, const void *addr, uint32_t rkey,
	     uint32_t length);
void expect_open(struct rte_rdma_mr *mr, uint8_t *addr, uint32_t length);
void expect_closed(struct rte_rdma_mr *mr, uint8_t *addr, uint32_t length);

int run_region_tests(void);
int run_process_tests(void);
/* What a new process does for the test of this name. */
int run_alone(const char *name);

#endif /* MEMORY_TESTS_H */
