/* SPDX-License-Identifier: BSD-3-Clause */

/* mbuf verbs on RC, UC and UD. */

#include "fixture.h"

#define GRH_LEN 40

static struct test_end *sender, *receiver;
static struct rte_rdma_ah *ah;
static uint8_t message[40000];

static void
open_pair(uint8_t type, struct rte_rdma_qp_init_attr receiving)
{
	struct rte_rdma_ah_attr path;

	if (net.a.rings.nb_queues == 0) {
		open_host(0, 1, "");
		open_host(1, 1, "");
	}
	receiving.qp_type = type;
	sender = open_end(&net.a, (struct rte_rdma_qp_init_attr){.qp_type = type});
	receiver = open_end(&net.b, receiving);
	path = test_path_to(net.b.gid);
	ah = type == RTE_RDMA_QPT_UD ? rte_rdma_create_ah(net.a.pd, &path) : NULL;
	if (type != RTE_RDMA_QPT_UD)
		test_connect(sender, receiver);
}

#define TAKES_MBUFS(...) \
	((struct rte_rdma_qp_init_attr){.flags = RTE_RDMA_QP_RECV_MBUF, __VA_ARGS__})

/* Post `len` bytes of `message` as this many packets, each a chain of such segments. */
static void
post_message(uint8_t opcode, uint32_t len, uint8_t packets, uint16_t segment)
{
	struct rte_mbuf *mbufs[8];
	struct rte_rdma_send_wr wr = test_wr(sender, opcode, NULL);

	wr.send_flags |= RTE_RDMA_SEND_MBUF;
	wr.mbufs = mbufs;
	wr.num_sge = packets;
	for (uint32_t i = 0; i < packets; i++) {
		uint32_t from = len * i / packets, to = len * (i + 1) / packets;

		mbufs[i] = make_chain(message + from, to - from, segment);
	}
	if (ah != NULL) {
		wr.ud.ah = ah;
		wr.ud.qpn = receiver->init.qp_num;
		wr.ud.qkey = TEST_QKEY;
	}
	post(sender, wr);
}

static void
expect_message(uint32_t len)
{
	struct rte_rdma_wc wc = test_received(receiver, SUCCESS);
	uint32_t grh_len = ah != NULL ? GRH_LEN : 0;

	assert_true(wc.wc_flags & RTE_RDMA_WC_WITH_MBUF);
	assert_int_equal(wc.byte_len, grh_len + len);
	assert_non_null(rte_pktmbuf_adj(wc.mbuf, grh_len));
	expect_bytes(wc.mbuf, message, len);
}

static void
send_every_shape(uint8_t type, struct rte_mempool *recv_pool)
{
	static const uint32_t lengths[] = {0, 1, 2, 3, 5, 64, 1023, 1024, 1025, 2049, 9001, 40000};
	static const uint16_t segments[] = {2048, 333};

	open_pair(type, TAKES_MBUFS(.recv_pool = recv_pool));
	for (const uint32_t *len = lengths; len != lengths + RTE_DIM(lengths); len++) {
		for (unsigned int shape = 0; shape < 4 && (ah == NULL || *len <= 1024); shape++) {
			test_fill(message, *len, shape);
			post_message(RTE_RDMA_WR_SEND, *len, shape / 2 ? 7 : 1,
				     segments[shape % 2]);
			expect_message(*len);
			test_sent(sender, SUCCESS);
		}
	}
}

static void
sends_of_every_shape_arrive_as_mbufs(void **state __rte_unused)
{
	struct rte_mempool *small = rte_pktmbuf_pool_create("small", 255, 0, 0, 128 + 500, 0);

	for (unsigned int type = RTE_RDMA_QPT_RC; type <= RTE_RDMA_QPT_UD; type++) {
		send_every_shape(type, NULL);
		send_every_shape(type, small);
	}
	test_host_close_on_rings(&net.b);
	assert_true(rte_mempool_full(small));
	rte_mempool_free(small);
}

static void
mbufs_are_written_and_fill_posted_buffers(void **state __rte_unused)
{
	for (unsigned int type = RTE_RDMA_QPT_RC; type <= RTE_RDMA_QPT_UC; type++) {
		open_pair(type, (struct rte_rdma_qp_init_attr){0});
		test_fill(message, sizeof(message), type);
		test_post_recv(receiver, 100000, 100000, sizeof(message));
		post_message(RTE_RDMA_WR_RDMA_WRITE, 30001, 8, 700);
		post_message(RTE_RDMA_WR_SEND, 5003, 3, 1500);
		assert_int_equal(test_received(receiver, SUCCESS).byte_len, 5003);
		assert_memory_equal(net.b.memory, message, 30001);
		assert_int_equal(net.b.memory[30001], 0);
		assert_memory_equal(net.b.memory + 100000, message, 5003);
	}
}

static void
an_mbuf_is_freed_on_completion_and_not_before(void **state __rte_unused)
{
	struct rte_mbuf *mbuf;

	open_pair(RTE_RDMA_QPT_RC, (struct rte_rdma_qp_init_attr){0});
	mbuf = make_chain(message, 1500, 1500);
	rte_mbuf_refcnt_update(mbuf, 1);
	post_mbuf(sender, mbuf, 0);
	test_until(&net, test_counter(&net.a, "rcvd_rnr_err") >= 3);
	assert_true(rte_mbuf_refcnt_read(mbuf) >= 2);
	test_post_recv(receiver, 0, 0, 1500);
	test_sent(sender, SUCCESS);
	assert_int_equal(rte_mbuf_refcnt_read(mbuf), 1);
	expect_bytes(mbuf, message, 1500);
}

static const void *payload;
static unsigned int frames_with_payload;

static void
look_for_payload(const struct rte_mbuf *frame)
{
	for (; frame != NULL; frame = frame->next)
		frames_with_payload += rte_pktmbuf_mtod(frame, void *) == payload;
}

static void
a_large_payload_is_copied_on_neither_side(void **state __rte_unused)
{
	struct rte_mbuf *mbuf;

	open_pair(RTE_RDMA_QPT_RC, TAKES_MBUFS());
	mbuf = make_chain(message, 1024, 1024);
	payload = rte_pktmbuf_mtod(mbuf, void *);
	frames_with_payload = 0;
	wire.watch = look_for_payload;
	post_mbuf(sender, mbuf, 0);
	mbuf = test_received(receiver, SUCCESS).mbuf;
	assert_true(frames_with_payload > 0);
	/* The wire's mbufs are of this pool, and a copy would be of the device's. */
	assert_ptr_equal(mbuf->pool, pool);
	expect_bytes(mbuf, message, 1024);
}

static void
a_slow_receiver_on_a_lossy_wire_gets_all_in_order(void **state __rte_unused)
{
	enum {
		BATCH = 100
	};

	open_pair(RTE_RDMA_QPT_RC, TAKES_MBUFS(.cap.max_recv_wr = 8));
	test_fill(message, sizeof(message), 9);
	post_message(RTE_RDMA_WR_SEND, 0, 1, 1);
	expect_message(0);
	wire.lose_one_in = 50;
	for (uint32_t i = 0; i < BATCH; i++)
		post_message(RTE_RDMA_WR_SEND, 41 * i, 1 + i % 3, 900);
	test_until(&net, test_counter(&net.b, "send_rnr_err") > 0);
	for (uint32_t i = 0; i < BATCH; i++)
		expect_message(41 * i);
	assert_true(wire.lost > 0);
}

/* The count of mbufs in the teardown is the check. */
static void
flush_reset_destroy_and_close_free_what_is_queued(void **state __rte_unused)
{
	for (unsigned int ending = 0; ending < 4; ending++) {
		struct rte_rdma_qp_attr attr = RTE_RDMA_INIT(
			attr, .qp_state = ending ? RTE_RDMA_QPS_RESET : RTE_RDMA_QPS_ERR);
		uint64_t stalls;

		open_pair(RTE_RDMA_QPT_RC, TAKES_MBUFS(.cap.max_recv_wr = 4));
		stalls = test_counter(&net.b, "send_rnr_err");
		for (unsigned int i = 0; i < 20; i++)
			post_message(RTE_RDMA_WR_SEND, 3000, 2, 1000);
		test_until(&net, test_counter(&net.b, "send_rnr_err") > stalls);
		post_message(RTE_RDMA_WR_SEND, 3000, 2, 1000);
		for (unsigned int side = 0; side < 2 && ending < 3; side++) {
			struct rte_rdma_qp *qp = side ? receiver->qp : sender->qp;

			assert_int_equal(ending == 2 ?
						 rte_rdma_destroy_qp(qp) :
						 rte_rdma_modify_qp(qp, &attr, RTE_RDMA_QP_STATE),
					 0);
		}
	}
}

int
run_mbuf_tests(void)
{
	const struct CMUnitTest tests[] = {
		TEST(sends_of_every_shape_arrive_as_mbufs),
		TEST(mbufs_are_written_and_fill_posted_buffers),
		TEST(an_mbuf_is_freed_on_completion_and_not_before),
		TEST(a_large_payload_is_copied_on_neither_side),
		TEST(a_slow_receiver_on_a_lossy_wire_gets_all_in_order),
		TEST(flush_reset_destroy_and_close_free_what_is_queued),
	};

	return cmocka_run_group_tests_name("mbufs", tests, NULL, NULL);
}
