/* SPDX-License-Identifier: BSD-3-Clause */

/* Packets that arrive together take paths of their own, which must be as strict as the others. */

#include <rte_mbuf.h>

#include <roce_wire.h>

#include "port_tests.h"

#define PACKETS 20

/* Lets the first PACKETS frames with payload through, one of them spoilt, and then no more. */
struct spoiler {
	unsigned int seen, victim;
	bool drops;
};

static bool
spoil(struct test_host *from __rte_unused, uint8_t *frame, uint32_t length, void *arg)
{
	struct spoiler *spoiler = arg;
	struct roce_packet packet;

	if (roce_parse(frame, length, &packet) != ROCE_PACKET || packet.payload_len == 0)
		return true;
	if (spoiler->seen++ != spoiler->victim)
		return spoiler->seen <= PACKETS;
	roce_packet_payload(&packet)[packet.payload_len / 2] ^= 0x10;
	return !spoiler->drops;
}

static struct test_end *
warm_pair(struct test_net *net, enum rte_rdma_mtu mtu, size_t size)
{
	struct test_end *a = test_end_new(&net->a, RTE_RDMA_QPT_RC, size, NULL);
	struct test_end *b = test_end_new(&net->b, RTE_RDMA_QPT_RC, size, NULL);

	a->attr.path_mtu = b->attr.path_mtu = mtu;
	test_connect(a, b);
	move_and_check(a, 1);
	return a;
}

/* PACKETS packets of `part` bytes, as one message or as many. */
static void
post_packets(struct test_end *end, uint8_t opcode, uint32_t part, unsigned int messages)
{
	const uint32_t length = part * PACKETS / messages;
	struct rte_rdma_send_wr wrs[PACKETS];
	struct rte_rdma_sge sges[PACKETS];

	for (unsigned int i = 0; i < messages; i++) {
		sges[i] = test_sge(end, (size_t)i * length, length);
		wrs[i] = test_wr(end, opcode, &sges[i]);
		wrs[i].remote.addr += (size_t)i * length;
		if (opcode == RTE_RDMA_WR_SEND)
			test_post_recv(end->peer, i, (size_t)i * length, length);
	}
	assert_int_equal(rte_rdma_post_send_burst(end->qp, wrs, messages), messages);
}

static void
check_spoilt_run(struct test_end *end, uint8_t opcode, uint32_t part, unsigned int messages,
		 struct spoiler spoiler)
{
	struct test_end *to = opcode == RTE_RDMA_WR_RDMA_READ ? end : end->peer, *from = to->peer;
	const size_t size = (size_t)part * PACKETS, good = (size_t)part * spoiler.victim;
	const uint64_t errors = test_counter(to->host, "rx_icrc_errors");
	struct test_net *net = end->host->net;

	test_fill(from->buf, size, spoiler.victim);
	memset(to->buf, 0, size);
	net->filter = spoil;
	net->filter_arg = &spoiler;
	post_packets(end, opcode, part, messages);
	test_until(net, spoiler.seen >= PACKETS);
	assert_memory_equal(to->buf, from->buf, good);
	assert_true(test_is_zero(to->buf + good, size - good));
	assert_int_equal(test_counter(to->host, "rx_icrc_errors") - errors, !spoiler.drops);

	net->filter = NULL;
	for (unsigned int i = 0; i < messages; i++) {
		test_sent(end, SUCCESS);
		if (opcode == RTE_RDMA_WR_SEND) {
			struct rte_rdma_wc wc = test_received(to, SUCCESS);

			assert_int_equal(wc.wr_id, i);
			assert_int_equal(wc.byte_len, size / messages);
			assert_int_equal(wc.qp_num, rte_rdma_qp_num(to->qp));
		}
	}
	assert_memory_equal(to->buf, from->buf, size);
}

static void
nothing_is_placed_from_a_bad_or_missing_packet_on(void **state __rte_unused)
{
	static const uint8_t opcodes[] = {RTE_RDMA_WR_RDMA_WRITE, RTE_RDMA_WR_SEND,
					  RTE_RDMA_WR_RDMA_READ};
	static const struct {
		enum rte_rdma_mtu mtu;
		uint32_t part;
		unsigned int messages;
	} shapes[] = {
		{RTE_RDMA_MTU_4096, 4096, 1},	    {RTE_RDMA_MTU_1024, 1024, 1},
		{RTE_RDMA_MTU_1024, 1024, 4},	    {RTE_RDMA_MTU_256, 256, 1},
		{RTE_RDMA_MTU_4096, 2001, PACKETS}, {RTE_RDMA_MTU_1024, 64, PACKETS},
		{RTE_RDMA_MTU_1024, 33, PACKETS},
	};

	for (size_t op = 0; op < RTE_DIM(opcodes); op++) {
		for (size_t i = 0; i < RTE_DIM(shapes); i++) {
			struct test_net *net;

			/* So many READs are not all under way at once. */
			if (opcodes[op] == RTE_RDMA_WR_RDMA_READ && shapes[i].messages == PACKETS)
				continue;
			net = test_net_simulated("", "");
			/* A new pair each time, since a loss shrinks the window. */
			for (unsigned int k = 0; k < 2 * PACKETS; k++)
				check_spoilt_run(warm_pair(net, shapes[i].mtu,
							   (size_t)shapes[i].part * PACKETS),
						 opcodes[op], shapes[i].part, shapes[i].messages,
						 (struct spoiler){0, k / 2, k % 2});
			test_net_close(net);
		}
	}
}

static void
a_run_stops_at_the_end_of_its_receive(void **state __rte_unused)
{
	const uint32_t size = 1024 * PACKETS, capacity = 1024 * 7 + 100;
	struct test_net *net = test_net_simulated("", "");
	struct test_end *end = warm_pair(net, RTE_RDMA_MTU_1024, size);

	test_fill(end->buf, size, 1);
	test_post_recv(end->peer, 1, 0, capacity);
	test_post_simple(end, RTE_RDMA_WR_SEND, size);
	test_sent(end, REM_INV_REQ_ERR);
	test_received(end->peer, LOC_LEN_ERR);
	assert_true(test_is_zero(end->peer->buf + capacity, size - capacity));
	test_net_close(net);
}

static void
a_run_moves_nothing_once_its_region_has_gone(void **state __rte_unused)
{
	const uint32_t size = 1024 * 200;

	for (int reads = 0; reads < 2; reads++) {
		struct test_net *net = test_net_simulated("", "");
		struct test_end *end = warm_pair(net, RTE_RDMA_MTU_1024, size);
		struct test_end *to = reads ? end : end->peer;

		test_fill(to->peer->buf, size, 1);
		test_post_simple(end, reads ? RTE_RDMA_WR_RDMA_READ : RTE_RDMA_WR_RDMA_WRITE, size);
		test_until(net, to->buf[4096] != 0);
		assert_int_equal(rte_rdma_dereg_mr(to->mr), 0);
		memset(to->buf, 0, size);
		if (reads)
			test_sent(end, LOC_PROT_ERR);
		else
			test_sent(end, REM_ACCESS_ERR);
		assert_true(test_is_zero(to->buf, size));
		test_net_close(net);
	}
}

static bool
keep_frame(struct test_host *from __rte_unused, uint8_t *frame, uint32_t length, void *mbuf)
{
	rte_pktmbuf_reset(mbuf);
	memcpy(rte_pktmbuf_append(mbuf, length), frame, length);
	return true;
}

static void
a_receiver_leaves_a_small_pool_most_of_its_mbufs(void **state __rte_unused)
{
	struct rte_mempool *pool = rte_pktmbuf_pool_create("small", 128, 0, 0, 8192, SOCKET_ID_ANY);
	struct test_net *net = test_net_simulated("", ",pool=small");
	struct test_end *end = test_pair(net, RTE_RDMA_QPT_UC, 64);
	struct rte_mbuf *model = rte_pktmbuf_alloc(pool), *frames[8];

	net->filter = keep_frame;
	net->filter_arg = model;
	test_post_simple(end, RTE_RDMA_WR_RDMA_WRITE, 64);
	test_sent(end, SUCCESS);
	test_settle(net);
	for (int round = 0; round < 100; round++) {
		for (size_t i = 0; i < RTE_DIM(frames); i++) {
			frames[i] = rte_pktmbuf_copy(model, pool, 0, UINT32_MAX);
			assert_non_null(frames[i]);
		}
		assert_int_equal(rte_rdma_engine_input(rte_rdma_engine_get(net->b.dev_id, 0),
						       frames, RTE_DIM(frames)),
				 0);
	}
	assert_in_range(rte_mempool_avail_count(pool), 90, 127);
	rte_pktmbuf_free(model);
	test_net_close(net);
	assert_true(rte_mempool_full(pool));
	rte_mempool_free(pool);
}

int
run_burst_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_is_placed_from_a_bad_or_missing_packet_on),
		cmocka_unit_test(a_run_stops_at_the_end_of_its_receive),
		cmocka_unit_test(a_run_moves_nothing_once_its_region_has_gone),
		cmocka_unit_test(a_receiver_leaves_a_small_pool_most_of_its_mbufs),
	};

	return cmocka_run_group_tests_name("bursts", tests, NULL, NULL);
}
