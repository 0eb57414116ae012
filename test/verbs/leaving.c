/* SPDX-License-Identifier: BSD-3-Clause */

/* A receiver that leaves with its last completion, while its ACK is lost or has not left. */

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>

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

struct onlooker {
	struct rte_rdma_cq *cq;
	unsigned int looks, completions;
};

/* What a thread beside the engine's would find, just before the port gets the frames. */
static uint16_t
look_into_the_cq(uint16_t port __rte_unused, uint16_t queue __rte_unused,
		 struct rte_mbuf **frames __rte_unused, uint16_t n, void *arg)
{
	struct onlooker *onlooker = arg;
	struct rte_rdma_wc wc;

	onlooker->looks++;
	onlooker->completions += rte_rdma_poll_cq_burst(onlooker->cq, &wc, 1);
	return n;
}

static void
a_completion_is_not_seen_before_its_ack_has_left(void **state)
{
	const struct rte_eth_rxtx_callback *callback;
	struct test_net *net = *state;
	struct onlooker onlooker = {0};
	struct rte_ring *rings[2];
	struct rte_mbuf *frame;
	struct test_end *a;
	int ports[2];

	need_simulation(net);
	rings[0] = rte_ring_create("to_a", 1024, SOCKET_ID_ANY, 0);
	rings[1] = rte_ring_create("to_b", 1024, SOCKET_ID_ANY, 0);
	ports[0] = rte_eth_from_rings("a", &rings[0], 1, &rings[1], 1, 0);
	ports[1] = rte_eth_from_rings("b", &rings[1], 1, &rings[0], 1, 0);
	net = test_net_of("rdma_soft_a,port=net_ring_a,ip=192.0.2.1/24",
			  "rdma_soft_b,port=net_ring_b,ip=192.0.2.2/24");
	a = test_pair(net, RC, 2 * SIZE);
	check_send(a, SIZE);
	test_settle(net);

	onlooker.cq = a->peer->recv_cq;
	callback = rte_eth_add_tx_callback(ports[1], 0, look_into_the_cq, &onlooker);
	test_post_recv(a->peer, 0, 0, SIZE);
	test_post_simple(a, WR(SEND), SIZE);
	rte_rdma_engine_poll(rte_rdma_engine_get(net->a.dev_id, 0));
	rte_rdma_engine_poll(rte_rdma_engine_get(net->b.dev_id, 0));
	assert_int_equal(rte_eth_remove_tx_callback(ports[1], 0, callback), 0);
	rte_free((void *)(uintptr_t)callback);
	assert_int_equal(onlooker.looks, 1);
	assert_int_equal(onlooker.completions, 0);
	test_received(a->peer, SUCCESS);
	test_sent(a, SUCCESS);

	test_net_close(net);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(rte_eth_dev_close(ports[i]), 0);
		while (rte_ring_dequeue(rings[i], (void **)&frame) == 0)
			rte_pktmbuf_free(frame);
		rte_ring_free(rings[i]);
	}
}

static const struct CMUnitTest tests[] = {
	VERBS_TEST(a_completion_is_not_seen_before_its_ack_has_left),
	VERBS_TEST(a_lost_ack_is_repeated_by_a_qp_that_leaves),
	VERBS_TEST(a_lost_ack_is_repeated_by_a_device_that_closes),
};
VERBS_GROUP(leaving_tests, tests);
