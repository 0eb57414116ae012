/* SPDX-License-Identifier: BSD-3-Clause */

/* What the software HCA advertises can be had, however little memory the EAL was given. */

#include <rte_malloc.h>

#include "verbs_tests.h"

static void *taken; /* A list. */

static int
set_up_and_fill_the_eal(void **state)
{
	verbs_set_up(state);
	/* The link's own pool is made on first use. */
	check_send(test_pair(*state, RC, 64), 1);
	for (size_t size = 1 << 30; size >= RTE_CACHE_LINE_SIZE; size /= 2) {
		for (void **block; (block = rte_malloc(NULL, size, 0)) != NULL; taken = block)
			*block = taken;
	}
	return 0;
}

static int
tear_down_and_empty_the_eal(void **state)
{
	for (void *next; taken != NULL; taken = next) {
		next = *(void **)taken;
		rte_free(taken);
	}
	return verbs_tear_down(state);
}

static void
the_largest_queues_can_be_had(void **state)
{
	struct test_net *net = *state;
	const struct rte_rdma_dev_info *info = &net->a.info;
	struct rte_rdma_srq_attr srq =
		RTE_RDMA_INIT(srq, .max_wr = info->max_srq_wr, .max_sge = info->max_srq_sge);
	struct rte_rdma_qp_init_attr sender = {.cap = {info->max_qp_wr, info->max_qp_wr,
						       info->max_sge, info->max_sge,
						       info->max_inline_data}};
	struct rte_rdma_qp_init_attr receiver = {0};
	struct test_end *a;

	need_software_hca(net);
	sender.send_cq = test_cq_new(&net->a, info->max_cqe);
	receiver.srq = rte_rdma_create_srq(net->b.pd, &srq);
	assert_non_null(receiver.srq);
	a = test_end_new(&net->a, RC, 4096, &sender);
	test_connect(a, test_end_new(&net->b, RC, 4096, &receiver));
	check_send(a, 3000);
	assert_int_equal(rte_rdma_resize_cq(a->send_cq, 16), 0);
	check_send(a, 3000);
}

/* `made` must succeed until there are `limit`, of which the set-up has made `before`. */
#define assert_exactly(limit, before, made)                 \
	do {                                                \
		uint32_t count_ = before;                   \
		while (count_ <= (limit) && (made) != NULL) \
			count_++;                           \
		assert_int_equal(count_, limit);            \
		assert_int_equal(rte_errno, ENOSPC);        \
	} while (0)

static void
every_advertised_object_can_be_had(void **state)
{
	struct test_net *net = *state;
	struct test_host *host = &net->a;
	const struct rte_rdma_dev_info *info = &host->info;
	struct rte_rdma_ah_attr path = test_path(host, &net->b);
	struct rte_rdma_srq_attr srq = RTE_RDMA_INIT(srq, .max_wr = 1, .max_sge = 1);
	struct rte_rdma_cq_attr cq = RTE_RDMA_INIT(cq, .cqe = 1);
	struct rte_rdma_qp_init_attr qp = RTE_RDMA_INIT(qp, .qp_type = RC, .cap = {1, 1, 1, 1});

	need_simulation(net);
	qp.send_cq = qp.recv_cq = test_cq_new(host, 1);
	assert_exactly(info->max_qp, 1, rte_rdma_create_qp(host->pd, &qp));
	assert_exactly(info->max_srq, 0, rte_rdma_create_srq(host->pd, &srq));
	assert_exactly(info->max_cq, 3, rte_rdma_create_cq(host->dev_id, &cq));
	assert_exactly(info->max_mr, 1, rte_rdma_reg_mr(host->pd, net, sizeof(*net), 0));
	assert_exactly(info->max_mw, 0, rte_rdma_alloc_mw(host->pd, RTE_RDMA_MW_TYPE_1));
	assert_exactly(info->max_ah, 0, rte_rdma_create_ah(host->pd, &path));
	assert_exactly(info->max_pd, 1, rte_rdma_alloc_pd(host->dev_id));
}

#define CAPACITY_TEST(name) \
	cmocka_unit_test_setup_teardown(name, set_up_and_fill_the_eal, tear_down_and_empty_the_eal)

static const struct CMUnitTest tests[] = {CAPACITY_TEST(the_largest_queues_can_be_had)};
VERBS_GROUP(capacity_tests, tests);

static const struct CMUnitTest slow[] = {CAPACITY_TEST(every_advertised_object_can_be_had)};
VERBS_GROUP(slow_capacity_tests, slow);
