/* SPDX-License-Identifier: BSD-3-Clause */

/* What a device does when it runs out of room. */

#include <rte_mbuf.h>

#include <roce_wire.h>

#include "fabric.h"
#include "scenarios.h"

#define PACKET 1024

struct loss {
	uint32_t psn;
	bool happened;
};

static bool
lose_once(struct test_host *from __rte_unused, uint8_t *frame, uint32_t length, void *arg)
{
	struct loss *loss = arg;
	struct roce_packet packet;

	if (loss->happened || roce_parse(frame, length, &packet) != ROCE_PACKET ||
	    packet.payload_len == 0 || roce_packet_psn(&packet) != loss->psn)
		return true;
	loss->happened = true;
	return false;
}

void
a_full_hold_costs_only_retransmissions(void **state __rte_unused)
{
	static const enum rte_rdma_wr_opcode opcodes[] = {RTE_RDMA_WR_RDMA_WRITE,
							  RTE_RDMA_WR_RDMA_READ};
	const uint32_t size = 60 * PACKET;

	for (size_t i = 0; i < RTE_DIM(opcodes); i++) {
		struct test_net *net = test_net_simulated(",mtu=1500,hold=20", ",mtu=1500,hold=20");
		struct test_end *end = test_pair(net, RTE_RDMA_QPT_RC, size);
		struct loss loss = {.psn = (end->attr.sq_psn + 3) & ROCE_24_BITS};
		struct test_end *to = opcodes[i] == RTE_RDMA_WR_RDMA_READ ? end : end->peer;

		net->filter = lose_once;
		net->filter_arg = &loss;
		test_fill(to->peer->buf, size, 1);
		test_post_simple(end, opcodes[i], size);
		test_sent(end, SUCCESS);
		assert_memory_equal(end->buf, end->peer->buf, size);
		assert_in_range(test_counter(to->host, "rx_hold_full"), 1, 60 - 4 - 20);
		assert_int_equal(test_counter(end->host, "local_ack_timeout_err"), 0);
		test_net_close(net);
	}
}

/* The messages interleave, and together they need twice the receiver's pool. */
void
unfinished_messages_leave_the_port_its_mbufs(void **state __rte_unused)
{
	enum {
		POOL = 1023,
		QPS = 10,
		SIZE = POOL / 5 * PACKET
	};
	struct rte_mempool *pool = rte_pktmbuf_pool_create("small", POOL, 0, 0, 2176, 0);
	struct test_net *net = test_net_simulated(",mtu=1500", ",mtu=1500,pool=small");
	/* With a pool named, frames from the link's are copied to it. */
	struct rte_rdma_qp_init_attr init = {.flags = RTE_RDMA_QP_RECV_MBUF, .recv_pool = pool};
	static uint8_t flat[SIZE];
	struct test_end *senders[QPS];
	unsigned int arrived = 0;

	for (unsigned int i = 0; i < QPS; i++) {
		senders[i] = test_end_new(&net->a, RTE_RDMA_QPT_RC, SIZE, NULL);
		senders[i]->attr.rnr_retry = 7;
		test_connect(senders[i], test_end_new(&net->b, RTE_RDMA_QPT_RC, 1, &init));
		test_fill(senders[i]->buf, SIZE, i);
	}
	for (unsigned int round = 0; round < 3; round++) {
		for (unsigned int i = 0; i < QPS; i++)
			test_post_simple(senders[i], RTE_RDMA_WR_SEND, SIZE);
		for (struct test_patience patience = test_patience(net);
		     arrived < (round + 1) * QPS; test_step(net)) {
			assert_false(test_out_of_patience(net, patience));
			for (unsigned int i = 0; i < QPS; i++) {
				struct rte_rdma_wc wc;

				if (rte_rdma_poll_cq_burst(senders[i]->peer->recv_cq, &wc, 1) == 0)
					continue;
				assert_int_equal(wc.status, RTE_RDMA_WC_SUCCESS);
				assert_int_equal(wc.byte_len, SIZE);
				assert_memory_equal(rte_pktmbuf_read(wc.mbuf, 0, SIZE, flat),
						    senders[i]->buf, SIZE);
				rte_pktmbuf_free(wc.mbuf);
				arrived++;
			}
			assert_in_range(rte_mempool_avail_count(pool), POOL / 4, POOL);
		}
	}
	assert_int_not_equal(test_counter(&net->b, "send_rnr_err"), 0);
	assert_int_equal(test_counter(&net->b, "no_mbuf"), 0);
	test_net_close(net);
	assert_true(rte_mempool_full(pool));
	rte_mempool_free(pool);
}
