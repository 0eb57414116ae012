/* SPDX-License-Identifier: BSD-3-Clause */

/* A receiver that leaves with its last completion, and whose ACK is lost. */

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "verbs_tests.h"

#define SIZE 64
#define PAIRS 200

static struct test_end *
receive_and_lose_the_ack(struct test_net *net)
{
	struct test_end *a = test_pair(net, RC, 2 * SIZE);

	check_send(a, SIZE);
	watch_wire(net)->drop = 2;
	test_post_recv(a->peer, 0, 0, SIZE);
	test_post_simple(a, WR(SEND), SIZE);
	test_received(a->peer, SUCCESS);
	return a;
}

static void
a_lost_ack_is_repeated_by_a_qp_that_leaves(void **state)
{
	struct test_net *net = *state;
	struct test_end *a;

	need_simulation(net);
	a = receive_and_lose_the_ack(net);
	assert_int_equal(rte_rdma_destroy_qp(a->peer->qp), 0);
	test_sent(a, SUCCESS);
	test_settle(net);

	a = receive_and_lose_the_ack(net);
	test_set_state(a->peer, RTE_RDMA_QPS_RESET);
	test_sent(a, SUCCESS);
	test_settle(net);

	a = receive_and_lose_the_ack(net);
	test_set_state(a->peer, RTE_RDMA_QPS_ERR);
	test_sent(a, SUCCESS);
}

static void
a_lost_ack_is_repeated_by_a_device_that_closes(void **state)
{
	char fabric[] = "/tmp/rdmadev-leaving-XXXXXX", devargs[2][128];
	struct rte_rdma_qp_init_attr init = {.cap = {1, 1, 1, 1}};
	struct test_end *senders[PAIRS];
	struct test_net *net = *state;
	struct rte_rdma_wc wc;

	need_simulation(net);
	assert_non_null(mkdtemp(fabric));
	for (int i = 0; i < 2; i++)
		snprintf(devargs[i], sizeof(devargs[i]),
			 "rdma_soft_leaving%d,link=host,fabric=%s,loss=0.05", i, fabric);
	net = test_net_of(devargs[0], devargs[1]);
	for (int i = 0; i < PAIRS; i++) {
		senders[i] = test_end_new(&net->a, RC, SIZE, &init);
		test_connect(senders[i], test_end_new(&net->b, RC, SIZE, &init));
		test_post_recv(senders[i]->peer, 0, 0, SIZE);
		test_post_simple(senders[i], WR(SEND), SIZE);
	}
	for (int i = 0; i < PAIRS; i++)
		test_received(senders[i]->peer, SUCCESS);
	assert_int_equal(rte_rdma_dev_close(net->b.dev_id), 0);
	for (int i = 0; i < PAIRS; i++) {
		test_until(net, rte_rdma_poll_cq_burst(senders[i]->send_cq, &wc, 1) == 1);
		assert_int_equal(wc.status, RTE_RDMA_WC_SUCCESS);
	}
	test_net_close(net);
	assert_int_equal(rmdir(fabric), 0);
}

static const struct CMUnitTest tests[] = {
	VERBS_TEST(a_lost_ack_is_repeated_by_a_qp_that_leaves),
	VERBS_TEST(a_lost_ack_is_repeated_by_a_device_that_closes),
};
VERBS_GROUP(leaving_tests, tests);
