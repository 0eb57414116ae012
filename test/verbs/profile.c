/* SPDX-License-Identifier: BSD-3-Clause */

/* What a device says of itself, and that its queues keep to it. */

#include "verbs_tests.h"

static void
the_port_profile_follows_the_node_type(void **state)
{
	const struct test_host *host = &((struct test_net *)*state)->a;
	bool is_rnic = host->info.node_type == RTE_RDMA_NODE_RNIC;

	assert_true(is_rnic || host->info.node_type == RTE_RDMA_NODE_IB_CA);
	assert_int_equal(rte_rdma_protocol_iwarp(host->dev_id, host->port), is_rnic);
	assert_int_equal(rte_rdma_cap_iw_cm(host->dev_id, host->port), is_rnic);
	assert_int_equal(rte_rdma_cap_read_multi_sge(host->dev_id, host->port), !is_rnic);
	assert_int_equal(host->info.max_sge_rd == 1, is_rnic);
	assert_int_equal(host->port_attr.link_layer == RTE_RDMA_LINK_LAYER_ETHERNET,
			 is_rnic || rte_rdma_protocol_roce(host->dev_id, host->port));
}

/* On iWARP the limit of a READ is one entry, though the QP takes more for a SEND. */
static void
a_read_takes_no_more_entries_than_its_limit(void **state)
{
	struct test_net *net = *state;
	struct test_end *a = test_pair(net, RC, UINT8_MAX);
	uint32_t limit = RTE_MIN(a->init.cap.max_send_sge, net->a.info.max_sge_rd);
	struct rte_rdma_sge list[UINT8_MAX];
	struct rte_rdma_send_wr wr = test_wr(a, WR(RDMA_READ), list);

	assert_true(!is_iwarp(net) || limit < a->init.cap.max_send_sge);
	for (size_t i = 0; i < RTE_DIM(list); i++)
		list[i] = test_sge(a, i, 1);
	test_fill(a->peer->buf, limit, 1);
	wr.num_sge = limit + 1;
	assert_int_equal(rte_rdma_post_send_burst(a->qp, &wr, 1), 0);
	assert_int_equal(rte_errno, EINVAL);
	wr.num_sge = limit;
	test_post(a, &wr);
	test_sent(a, SUCCESS);
	assert_memory_equal(a->buf, a->peer->buf, limit);
}

/* An iWARP device may have either kind; siw has neither. */
static void
immediate_data_is_taken_or_refused_by_name(void **state)
{
	static const uint8_t opcodes[] = {WR(SEND_WITH_IMM), WR(RDMA_WRITE_WITH_IMM)};
	struct test_net *net = *state;
	struct test_end *a = test_pair(net, RC, 64);
	struct rte_rdma_sge sge = test_sge(a, 0, 8);

	for (size_t i = 0; i < RTE_DIM(opcodes); i++) {
		struct rte_rdma_send_wr wrs[] = {test_wr(a, WR(RDMA_WRITE), &sge),
						 test_wr(a, opcodes[i], &sge)};
		uint16_t posted;

		test_post_recv(a->peer, 0, 0, 64);
		test_log();
		posted = rte_rdma_post_send_burst(a->qp, wrs, 2);
		if (posted < 2) {
			assert_int_equal(rte_errno, ENOTSUP);
			assert_true(posted == 1 && is_iwarp(net));
			test_expect_log("with immediate data", __FILE__, __LINE__);
		}
		for (uint16_t done = 0; done < posted; done++)
			test_sent(a, SUCCESS);
	}
}

static const struct CMUnitTest tests[] = {
	VERBS_TEST(the_port_profile_follows_the_node_type),
	VERBS_TEST(a_read_takes_no_more_entries_than_its_limit),
	VERBS_TEST(immediate_data_is_taken_or_refused_by_name),
};
VERBS_GROUP(profile_tests, tests);
