/* SPDX-License-Identifier: BSD-3-Clause */

/* Several engines in one device. */

#include <rte_launch.h>

#include "fixture.h"

#define NB_QPS 8
#define MESSAGES 24
#define MESSAGE_LEN 1300
#define UDP_SOURCE_AT 34
#define DEST_QPN_AT 47

static struct test_end *senders[NB_QPS], *receivers[NB_QPS];
static uint16_t source_ports[NB_QPS];
static bool stop;

static void
open_pairs(uint16_t port_queues, const char *args)
{
	const struct rte_rdma_qp_init_attr attr = {.qp_type = RTE_RDMA_QPT_RC};

	open_host(0, port_queues, args);
	open_host(1, port_queues, args);
	test_fill(net.a.memory, MEMORY_LEN, 5);
	for (unsigned int i = 0; i < NB_QPS; i++) {
		senders[i] = open_end(&net.a, attr);
		receivers[i] = open_end(&net.b, attr);
	}
	for (unsigned int i = 0; i < NB_QPS; i++)
		test_connect(senders[i], receivers[NB_QPS - 1 - i]);
}

static void
post_all(void)
{
	for (uint32_t i = 0; i < NB_QPS * MESSAGES; i++) {
		uint32_t offset = i * MESSAGE_LEN;
		const struct rte_rdma_sge sge = test_sge(senders[i % NB_QPS], offset, MESSAGE_LEN);

		test_post_recv(receivers[NB_QPS - 1 - i % NB_QPS], offset, offset, MESSAGE_LEN);
		post(senders[i % NB_QPS], test_wr(senders[i % NB_QPS], RTE_RDMA_WR_SEND, &sge));
	}
}

static unsigned int
take_successes(void)
{
	unsigned int successes = 0;
	struct rte_rdma_wc wc;

	for (unsigned int i = 0; i < NB_QPS; i++)
		while (rte_rdma_poll_cq_burst(senders[i]->send_cq, &wc, 1) == 1 ||
		       rte_rdma_poll_cq_burst(receivers[i]->recv_cq, &wc, 1) == 1)
			successes += wc.status == RTE_RDMA_WC_SUCCESS;
	return successes;
}

static void
expect_all_delivered(void)
{
	unsigned int done = 0;

	post_all();
	test_until(&net, (done += take_successes()) == 2 * NB_QPS * MESSAGES);
	assert_memory_equal(net.a.memory, net.b.memory, NB_QPS * MESSAGES * MESSAGE_LEN);
}

static void
qps_are_spread_or_placed(void **state __rte_unused)
{
	struct rte_rdma_qp_init_attr attr = {
		.qp_type = RTE_RDMA_QPT_UD, .flags = RTE_RDMA_QP_ON_ENGINE, .engine = 2};
	unsigned int load[4] = {0};

	open_pairs(4, "queues=4");
	for (unsigned int i = 0; i < NB_QPS; i++)
		load[senders[i]->init.engine]++;
	assert_memory_equal(load, ((unsigned int[]){2, 2, 2, 2}), sizeof(load));
	assert_int_equal(open_end(&net.a, attr)->init.engine, 2);
	assert_int_equal(open_end(&net.a, attr)->init.engine, 2);
}

static void
frames_may_land_on_any_queue(void **state __rte_unused)
{
	open_pairs(4, "queues=4");
	wire.scatter = true;
	expect_all_delivered();
	assert_true(test_counter(&net.b, "crossed_frames") > 0);
}

static void
a_ports_rss_brings_each_frame_to_its_engine(void **state __rte_unused)
{
	for (uint16_t queues = 3; queues <= 4; queues++) {
		open_pairs(queues, queues == 3 ? "queues=3" : "queues=4");
		wire.hashes = true;
		expect_all_delivered();
		assert_int_equal(test_counter(&net.a, "crossed_frames"), 0);
		assert_int_equal(test_counter(&net.b, "crossed_frames"), 0);
		tear_down(NULL);
	}
}

static void
a_port_with_one_queue_serves_four_engines(void **state __rte_unused)
{
	open_pairs(1, "queues=4");
	expect_all_delivered();
}

static void
a_frame_that_finds_the_inbox_full_is_counted(void **state __rte_unused)
{
	const struct rte_rdma_qp_init_attr attr = {
		.qp_type = RTE_RDMA_QPT_RAW_PACKET, .flags = RTE_RDMA_QP_ON_ENGINE, .engine = 1};

	receivers[0] = open_end(open_host(0, 1, "queues=2"), attr);
	steer(receivers[0], OTHER_MAC, 0);
	do {
		inject(&net.a, 0, make_frame((struct frame){0}));
		while (!rte_ring_empty(net.a.rings.rx[0]))
			rte_rdma_engine_poll(net.a.engine);
	} while (test_counter(&net.a, "cross_drops") == 0 &&
		 test_counter(&net.a, "crossed_frames") != 0);
	assert_int_equal(test_counter(&net.a, "cross_drops"), 1);
}

static void
leave_a_packet_type(const struct rte_mbuf *frame)
{
	static uint32_t next;

	((struct rte_mbuf *)(uintptr_t)frame)->packet_type = next++ % 5;
}

/* The device marks its own frames there, and a port may fill a freed mbuf without writing it. */
static void
the_packet_type_that_a_port_leaves_means_nothing(void **state __rte_unused)
{
	open_pairs(1, "queues=4");
	wire.watch = leave_a_packet_type;
	expect_all_delivered();
	for (int i = 0; i < 2; i++) {
		assert_int_equal(test_counter(i == 0 ? &net.a : &net.b, "looped_frames"), 0);
		assert_int_equal(test_counter(i == 0 ? &net.a : &net.b, "rx_unknown_qp"), 0);
	}
}

static void
note_source_port(const struct rte_mbuf *frame)
{
	const uint8_t *b = rte_pktmbuf_mtod(frame, const uint8_t *);
	uint32_t qpn = b[DEST_QPN_AT] << 16 | b[DEST_QPN_AT + 1] << 8 | b[DEST_QPN_AT + 2];
	uint16_t port = b[UDP_SOURCE_AT] << 8 | b[UDP_SOURCE_AT + 1];

	for (unsigned int i = 0; i < NB_QPS && frame->pkt_len > 200; i++) {
		if (qpn != receivers[i]->init.qp_num)
			continue;
		assert_true(source_ports[i] == 0 || source_ports[i] == port);
		source_ports[i] = port;
	}
}

static void
each_qp_keeps_a_udp_source_port_of_its_own(void **state __rte_unused)
{
	unsigned int repeats = 0;

	open_pairs(2, "queues=2");
	wire.watch = note_source_port;
	expect_all_delivered();
	for (unsigned int i = 0; i < NB_QPS; i++) {
		assert_true(source_ports[i] >= 0xc000);
		repeats += source_ports[i] == source_ports[(i + 1) % NB_QPS];
	}
	/* They come from a hash, so two may meet by chance. */
	assert_true(repeats <= 2);
}

static int
poll_both_devices(void *index)
{
	while (!__atomic_load_n(&stop, __ATOMIC_RELAXED)) {
		for (unsigned int i = 0; i < 2; i++)
			rte_rdma_engine_poll(rte_rdma_engine_get((i == 0 ? &net.a : &net.b)->dev_id,
								 (uintptr_t)index));
		sched_yield();
	}
	return 0;
}

static void
five_lcores_share_two_cpus(void **state __rte_unused)
{
	enum {
		ROUNDS = 8
	};
	struct test_patience patience = test_patience(&net);
	unsigned int done = 0, intact = 0;

	open_pairs(4, "queues=4");
	wire.scatter = true;
	for (uintptr_t i = 0; i < 4; i++)
		rte_eal_remote_launch(poll_both_devices, (void *)i, i + 1);
	for (unsigned int round = 1; round <= ROUNDS && !test_out_of_patience(&net, patience);
	     round++) {
		test_fill(net.a.memory, MEMORY_LEN, round);
		post_all();
		while (done < round * 2 * NB_QPS * MESSAGES &&
		       !test_out_of_patience(&net, patience)) {
			move_frames(&net.a, &net.b);
			move_frames(&net.b, &net.a);
			done += take_successes();
			sched_yield();
		}
		intact += !memcmp(net.a.memory, net.b.memory, NB_QPS * MESSAGES * MESSAGE_LEN);
	}
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	rte_eal_mp_wait_lcore();
	assert_int_equal(done, ROUNDS * 2 * NB_QPS * MESSAGES);
	assert_int_equal(intact, ROUNDS);
}

int
run_queue_tests(void)
{
	const struct CMUnitTest tests[] = {
		TEST(qps_are_spread_or_placed),
		TEST(frames_may_land_on_any_queue),
		TEST(a_ports_rss_brings_each_frame_to_its_engine),
		TEST(a_port_with_one_queue_serves_four_engines),
		TEST(a_frame_that_finds_the_inbox_full_is_counted),
		TEST(the_packet_type_that_a_port_leaves_means_nothing),
		TEST(each_qp_keeps_a_udp_source_port_of_its_own),
		TEST(five_lcores_share_two_cpus),
	};

	return cmocka_run_group_tests_name("queues", tests, NULL, NULL);
}
