/* SPDX-License-Identifier: BSD-3-Clause */

#include "memory_tests.h"

#define END_SIZE 65536

struct test_net *net;

int
open_net(void **state __rte_unused)
{
	net = test_net_simulated("", "");
	return 0;
}

int
close_net(void **state __rte_unused)
{
	test_net_close(net);
	return 0;
}

struct rte_rdma_mr *
register_area(void *area, size_t length, uint32_t more_access)
{
	struct rte_rdma_mr *mr = rte_rdma_reg_mr(net->b.pd, area, length,
						 TEST_ACCESS | RTE_RDMA_ACCESS_FLUSH_PERSISTENT |
							 RTE_RDMA_ACCESS_MW_BIND | more_access);

	assert_non_null(mr);
	return mr;
}

void
post_to(struct test_end *a, enum rte_rdma_wr_opcode opcode, const void *addr, uint32_t rkey,
	uint32_t length)
{
	struct rte_rdma_sge sge = test_sge(a, 0, length);
	struct rte_rdma_send_wr wr = test_wr(a, opcode, &sge);

	wr.remote.addr = (uintptr_t)addr;
	wr.remote.rkey = rkey;
	test_post(a, &wr);
}

void
expect_open(struct rte_rdma_mr *mr, uint8_t *addr, uint32_t length)
{
	static uint32_t seed;
	struct test_end *a = test_pair(net, RTE_RDMA_QPT_RC, END_SIZE);

	test_fill(a->buf, length, seed++);
	post_to(a, WR(RDMA_WRITE), addr, rte_rdma_mr_rkey(mr), length);
	test_sent(a, SUCCESS);
	assert_memory_equal(addr, a->buf, length);
	memset(a->buf, 0, length);
	post_to(a, WR(RDMA_READ), addr, rte_rdma_mr_rkey(mr), length);
	test_sent(a, SUCCESS);
	assert_memory_equal(addr, a->buf, length);
}

void
expect_closed(struct rte_rdma_mr *mr, uint8_t *addr, uint32_t length)
{
	struct test_end *a = test_pair(net, RTE_RDMA_QPT_RC, END_SIZE);

	test_fill(a->buf, length, 1);
	post_to(a, WR(RDMA_WRITE), addr, rte_rdma_mr_rkey(mr), length);
	test_sent(a, REM_ACCESS_ERR);
}

int
main(int argc, char **argv)
{
	test_eal_start(512);
	if (argc > 2)
		return run_alone(argv[2]);
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return (run_region_tests() | run_process_tests()) != 0;
}
