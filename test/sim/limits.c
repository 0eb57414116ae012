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

#define POOL 1023
#define SENDERS 10
#define MESSAGE (POOL / 5 * PACKET)

/* QPs that take mbufs, on a device whose frames arrive in a small pool. */
struct gathering {
	struct test_net *net;
	struct rte_mempool *pool;
	struct test_end *senders[SENDERS];
	uint32_t silenced[SENDERS]; /* Receiving QPs whose packets are lost. */
	bool loses_ends;	    /* No message can finish. */
};

/* As a port does, it receives into the pool, and loses what finds no mbuf there. */
static bool
receive_into_pool(struct test_host *from, uint8_t *frame, uint32_t length, void *arg)
{
	struct gathering *gathering = arg;
	struct roce_packet packet;
	struct rte_mbuf *mbuf;

	if (from != &gathering->net->a || roce_parse(frame, length, &packet) != ROCE_PACKET)
		return true;
	if (gathering->loses_ends && packet.bth->opcode == ROCE_SEND_LAST)
		return false;
	for (unsigned int i = 0; i < SENDERS; i++)
		if (roce_packet_qpn(&packet) == gathering->silenced[i])
			return false;
	mbuf = rte_pktmbuf_alloc(gathering->pool);
	assert_non_null(mbuf);
	memcpy(rte_pktmbuf_append(mbuf, length), frame, length);
	assert_int_equal(
		rte_rdma_engine_input(rte_rdma_engine_get(gathering->net->b.dev_id, 0), &mbuf, 1),
		0);
	return false;
}

static void
open_gathering(struct gathering *gathering, bool devices_own, bool named)
{
	struct rte_mempool *pool = rte_pktmbuf_pool_create("small", POOL, 0, 0, 2176, 0);
	struct test_net *net =
		test_net_simulated(",mtu=1500", devices_own ? ",mtu=1500,pool=small" : ",mtu=1500");
	struct rte_rdma_qp_init_attr init = {.flags = RTE_RDMA_QP_RECV_MBUF,
					     .recv_pool = named ? pool : NULL};

	*gathering = (struct gathering){.net = net, .pool = pool};
	net->filter = receive_into_pool;
	net->filter_arg = gathering;
	for (unsigned int i = 0; i < SENDERS; i++) {
		struct test_end *sender = test_end_new(&net->a, RTE_RDMA_QPT_RC, MESSAGE, NULL);

		sender->attr.rnr_retry = 7;
		test_connect(sender, test_end_new(&net->b, RTE_RDMA_QPT_RC, 1, &init));
		test_fill(sender->buf, MESSAGE, i);
		gathering->senders[i] = sender;
	}
}

static void
close_gathering(struct gathering *gathering)
{
	assert_int_equal(test_counter(&gathering->net->b, "no_mbuf"), 0);
	test_net_close(gathering->net);
	assert_true(rte_mempool_full(gathering->pool));
	rte_mempool_free(gathering->pool);
}

static void
post_messages(struct gathering *gathering, unsigned int first, unsigned int end)
{
	for (unsigned int i = first; i < end; i++)
		test_post_simple(gathering->senders[i], RTE_RDMA_WR_SEND, MESSAGE);
}

static void
expect_messages(struct gathering *gathering, unsigned int count)
{
	struct test_patience patience = test_patience(gathering->net);
	static uint8_t flat[MESSAGE];

	for (; count != 0; test_step(gathering->net)) {
		assert_false(test_out_of_patience(gathering->net, patience));
		for (unsigned int i = 0; i < SENDERS; i++) {
			const struct test_end *sender = gathering->senders[i];
			struct rte_rdma_wc wc;

			if (rte_rdma_poll_cq_burst(sender->peer->recv_cq, &wc, 1) == 0)
				continue;
			assert_int_equal(wc.status, RTE_RDMA_WC_SUCCESS);
			assert_int_equal(wc.byte_len, MESSAGE);
			assert_memory_equal(rte_pktmbuf_read(wc.mbuf, 0, MESSAGE, flat),
					    sender->buf, MESSAGE);
			rte_pktmbuf_free(wc.mbuf);
			count--;
		}
	}
}

void
unfinished_messages_leave_the_port_its_mbufs(void **state __rte_unused)
{
	for (unsigned int setup = 0; setup < 4; setup++) {
		struct gathering gathering;

		open_gathering(&gathering, setup & 1, setup & 2);
		for (unsigned int round = 0; round < 3; round++) {
			uint64_t refusals = test_counter(&gathering.net->b, "send_rnr_err");

			/* Two at once leave enough of the pool, so neither waits. */
			post_messages(&gathering, 0, 2);
			expect_messages(&gathering, 2);
			assert_int_equal(test_counter(&gathering.net->b, "send_rnr_err"), refusals);
			/* All together need twice the pool. */
			post_messages(&gathering, 0, SENDERS);
			expect_messages(&gathering, SENDERS);
			assert_true(test_counter(&gathering.net->b, "send_rnr_err") > refusals);
		}
		close_gathering(&gathering);
	}
}

static void
run_until_refused(struct gathering *gathering)
{
	struct test_net *net = gathering->net;
	const uint64_t before = test_counter(&net->b, "send_rnr_err");

	for (struct test_patience patience = test_patience(net);
	     test_counter(&net->b, "send_rnr_err") == before; test_step(net))
		assert_false(test_out_of_patience(net, patience));
}

void
senders_that_die_in_a_message_hold_up_no_other(void **state __rte_unused)
{
	const unsigned int dying = SENDERS - 2;
	struct gathering gathering;
	uint64_t start;

	open_gathering(&gathering, true, false);
	post_messages(&gathering, 0, dying);
	/* By then one of them has the lead. */
	run_until_refused(&gathering);
	for (unsigned int i = 0; i < dying; i++)
		gathering.silenced[i] = rte_rdma_qp_num(gathering.senders[i]->peer->qp);
	post_messages(&gathering, dying, SENDERS);
	expect_messages(&gathering, SENDERS - dying);
	/* Only the first had to wait for the dead. */
	start = gathering.net->now;
	for (unsigned int round = 0; round < 5; round++) {
		post_messages(&gathering, dying, SENDERS);
		expect_messages(&gathering, SENDERS - dying);
	}
	assert_in_range(gathering.net->now - start, 0, 100 * TEST_MS);
	close_gathering(&gathering);
}

/* One leader after another stalls at its last packet. */
void
the_port_keeps_its_last_mbufs(void **state __rte_unused)
{
	struct gathering gathering;
	struct test_end *other;

	open_gathering(&gathering, true, false);
	gathering.loses_ends = true;
	post_messages(&gathering, 0, SENDERS);
	test_run_for(gathering.net, 8000 * TEST_MS);
	assert_in_range(rte_mempool_avail_count(gathering.pool), 32, POOL / 8);
	other = test_pair(gathering.net, RTE_RDMA_QPT_RC, 8);
	test_post_simple(other, RTE_RDMA_WR_RDMA_WRITE, 8);
	test_sent(other, SUCCESS);
	/* The mbufs of those that have stalled come back with their QPs. */
	for (unsigned int i = 0; i < SENDERS; i++)
		test_set_state(gathering.senders[i]->peer, RTE_RDMA_QPS_RESET);
	assert_in_range(rte_mempool_avail_count(gathering.pool), POOL / 2, POOL);
	close_gathering(&gathering);
}
