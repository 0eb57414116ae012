/* SPDX-License-Identifier: BSD-3-Clause */

/* A device that was never started, or an engine that nobody polls, is named in the log. */

#include <rte_mbuf.h>

#include "verbs_tests.h"

#define SIZE 64

/* A second on the virtual clock, with this done once in each millisecond. */
#define for_a_second(net) \
	for (uint64_t end_ = (net)->now + 1000 * TEST_MS; (net)->now < end_; (net)->now += TEST_MS)
#define assert_logged(text) test_expect_log(text, __FILE__, __LINE__)

static void
poll_in_vain(struct rte_rdma_cq *cq)
{
	struct rte_rdma_wc wc;

	for (int i = 0; i < 10; i++)
		assert_int_equal(rte_rdma_poll_cq_burst(cq, &wc, 1), 0);
}

static void
run_engine(uint16_t dev_id, uint16_t index)
{
	struct rte_mbuf *frame;

	if (rte_rdma_engine_output(rte_rdma_engine_get(dev_id, index), &frame, 1) != 0)
		rte_pktmbuf_free(frame);
}

static void
a_device_that_was_never_started_is_named(void **state)
{
	struct test_net *net = *state;
	struct rte_rdma_dev_conf conf = RTE_RDMA_INIT(conf, .clock_ns = &net->now);

	need_simulation(net);
	for (int polls_engine = 0; polls_engine < 2; polls_engine++) {
		struct test_host host = net->a;
		struct test_end *end;

		host.ends = NULL;
		host.dev_id = rte_rdma_dev_create("rdma_soft_idle,link=embedded,ip=192.0.2.9/24");
		assert_int_equal(rte_rdma_dev_configure(host.dev_id, &conf), 0);
		assert_int_equal(rte_rdma_dev_info_get(host.dev_id, &host.info), 0);
		host.pd = rte_rdma_alloc_pd(host.dev_id);
		end = test_end_new(&host, RC, SIZE, NULL);
		test_log();
		for_a_second(net)
		{
			if (polls_engine)
				run_engine(host.dev_id, 0);
			else
				poll_in_vain(end->recv_cq);
		}
		assert_int_equal(rte_rdma_dev_close(host.dev_id), 0);
		test_host_free(&host);
		assert_logged("rdma_soft_idle was never started");
	}
}

static void
an_engine_that_nobody_polls_is_named_once(void **state)
{
	struct test_net *net = *state;
	struct test_end *a;

	need_simulation(net);
	a = test_pair(net, RC, SIZE);
	check_write(a, 1);
	test_post_simple(a, WR(RDMA_WRITE), 1);
	test_log();
	for_a_second(net) poll_in_vain(a->send_cq);
	assert_logged("nobody polls engine 0");
	for_a_second(net) poll_in_vain(a->send_cq);
	test_sent(a, SUCCESS);
	assert_string_equal(test_log(), "");
}

static void
a_forgotten_second_engine_is_named(void **state)
{
	struct rte_rdma_qp_init_attr init = {.flags = RTE_RDMA_QP_ON_ENGINE, .engine = 1};
	struct test_net *net = *state;
	struct test_end *a;

	need_simulation(net);
	net = test_net_simulated(",queues=2", "");
	a = test_end_new(&net->a, RC, SIZE, &init);
	test_connect(a, test_end_new(&net->b, RC, SIZE, NULL));
	test_post_simple(a, WR(RDMA_WRITE), 1);
	test_log();
	for_a_second(net) run_engine(net->a.dev_id, 0);
	test_net_close(net);
	assert_logged("nobody polls engine 1");
}

static void
neither_a_pause_nor_a_stop_is_neglect(void **state)
{
	struct test_net *net = *state;
	struct test_end *a;

	need_simulation(net);
	a = test_pair(net, RC, SIZE);
	test_log();
	for (int pause = 0; pause < 10; pause++) {
		net->now += 10000 * TEST_MS;
		for (int i = 0; i < 100; i++)
			poll_in_vain(a->send_cq);
		test_step(net);
	}
	assert_int_equal(rte_rdma_dev_stop(net->a.dev_id), 0);
	for_a_second(net) poll_in_vain(a->send_cq);
	assert_string_equal(test_log(), "");
}

static const struct CMUnitTest tests[] = {
	VERBS_TEST(a_device_that_was_never_started_is_named),
	VERBS_TEST(an_engine_that_nobody_polls_is_named_once),
	VERBS_TEST(a_forgotten_second_engine_is_named),
	VERBS_TEST(neither_a_pause_nor_a_stop_is_neglect),
};
VERBS_GROUP(neglect_tests, tests);
