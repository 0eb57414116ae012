/* SPDX-License-Identifier: BSD-3-Clause */

/* RSS contexts. */

#include <netinet/in.h>

#include <rte_launch.h>

#include "fixture.h"

#define IPV4_TYPES (RTE_RDMA_RSS_IPV4 | RTE_RDMA_RSS_TCP_IPV4 | RTE_RDMA_RSS_UDP_IPV4)
#define MAX_TARGETS 128

static struct test_end *indirection, *targets[MAX_TARGETS];
static unsigned int nb_targets;

/* The targets have consecutive numbers, and are dealt out to the engines. */
static void
open_range(uint8_t log2_count, uint32_t depth, const char *args)
{
	struct rte_rdma_qp_init_attr attr = {.qp_type = RTE_RDMA_QPT_RAW_PACKET,
					     .cap.max_recv_wr = depth};
	struct test_host *host = open_host(0, 1, args);

	indirection = open_end(host, attr);
	steer(indirection, NULL, 0);
	assert_int_equal(rte_rdma_reserve_qpn_range(host->dev_id, log2_count, &attr.qp_num), 0);
	attr.flags = RTE_RDMA_QP_RECV_MBUF | RTE_RDMA_QP_CHOSEN_QPN | RTE_RDMA_QP_ON_ENGINE;
	nb_targets = 1u << log2_count;
	for (unsigned int i = 0; i < nb_targets; i++, attr.qp_num++) {
		attr.engine = i % host->info.nb_engines;
		targets[i] = open_end(host, attr);
	}
}

static int
set_context(struct rte_rdma_rss_conf conf)
{
	conf.size = sizeof(conf);
	return rte_rdma_set_rss(indirection->qp, &conf);
}

static struct rte_rdma_rss_conf
whole_range(void)
{
	return (struct rte_rdma_rss_conf){.hash_types = IPV4_TYPES,
					  .table_size = nb_targets,
					  .base_qpn = targets[0]->init.qp_num};
}

static bool
poll_targets(struct rte_rdma_wc *wc)
{
	for (unsigned int i = 0; i < nb_targets; i++)
		if (rte_rdma_poll_cq_burst(targets[i]->recv_cq, wc, 1) == 1)
			return true;
	return false;
}

/* A hash of 0 stands for none. */
static void
expect_landing(struct rte_mbuf *frame, unsigned int target, uint32_t hash)
{
	struct rte_rdma_wc wc;

	/* What a port with RSS of its own would leave. */
	frame->ol_flags |= RTE_MBUF_F_RX_RSS_HASH;
	frame->hash.rss = 0xdeadbeef;
	inject(&net.a, 0, frame);
	test_until(&net, poll_targets(&wc));
	assert_int_equal(wc.qp_num, targets[target]->init.qp_num);
	assert_int_equal(wc.wc_flags & RTE_RDMA_WC_WITH_RSS_HASH,
			 hash ? RTE_RDMA_WC_WITH_RSS_HASH : 0);
	assert_int_equal(wc.mbuf->ol_flags, hash ? RTE_MBUF_F_RX_RSS_HASH : 0);
	assert_int_equal(wc.mbuf->packet_type, 0);
	if (hash != 0) {
		assert_int_equal(wc.rss_hash, hash);
		assert_int_equal(wc.mbuf->hash.rss, hash);
	}
	rte_pktmbuf_free(wc.mbuf);
}

#define FRAME(...) make_frame((struct frame){__VA_ARGS__})

static void
the_sample_hash_picks_entry_120_of_128(void **state __rte_unused)
{
	uint8_t bytes[64];

	open_range(7, 4, "");
	assert_int_equal(set_context(whole_range()), 0);
	expect_landing(FRAME(0), 120, SAMPLE_L4_HASH);
	expect_landing(FRAME(.vlan_id = 100), 120, SAMPLE_L4_HASH);
	expect_landing(make_chain(bytes, write_frame(bytes, (struct frame){0}), 9), 120,
		       SAMPLE_L4_HASH);
	expect_landing(FRAME(.protocol = IPPROTO_SCTP), SAMPLE_L3_HASH % 128, SAMPLE_L3_HASH);
}

static void
udp_has_its_own_range_and_the_rest_a_default(void **state __rte_unused)
{
	struct rte_rdma_rss_conf conf = {.hash_types = IPV4_TYPES, .table_size = 4};

	open_range(4, 4, "");
	conf.base_qpn = targets[4]->init.qp_num;
	conf.base_qpn_udp = targets[8]->init.qp_num;
	conf.default_qpn = targets[15]->init.qp_num;
	assert_int_equal(set_context(conf), 0);
	expect_landing(FRAME(0), 4 + SAMPLE_L4_HASH % 4, SAMPLE_L4_HASH);
	expect_landing(FRAME(.protocol = IPPROTO_UDP), 8 + SAMPLE_L4_HASH % 4, SAMPLE_L4_HASH);

	conf.hash_types = RTE_RDMA_RSS_IPV4;
	assert_int_equal(set_context(conf), 0);
	expect_landing(FRAME(.protocol = IPPROTO_UDP), 4 + SAMPLE_L3_HASH % 4, SAMPLE_L3_HASH);
	conf.hash_types = RTE_RDMA_RSS_UDP_IPV4 | RTE_RDMA_RSS_IPV6;
	assert_int_equal(set_context(conf), 0);
	expect_landing(FRAME(0), 15, 0);
}

static void
tables_keys_and_xor(void **state __rte_unused)
{
	const uint32_t sum = 0x420995bb ^ 0xa18e6450 ^ 2794 ^ 1766;
	const uint32_t xor_hash = sum ^ sum >> 8 ^ sum >> 16 ^ sum >> 24;
	/* With only this bit set, the hash is the source address with its bits reversed. */
	const uint8_t key[RTE_RDMA_RSS_KEY_LEN] = {[3] = 1};
	uint32_t table[8];
	struct rte_rdma_rss_conf conf = {.hash_types = IPV4_TYPES, .table = table, .table_size = 8};

	open_range(2, 4, "");
	for (unsigned int i = 0; i < RTE_DIM(table); i++)
		table[i] = targets[(i + 1) % 3]->init.qp_num;
	assert_int_equal(set_context(conf), 0);
	expect_landing(FRAME(0), (SAMPLE_L4_HASH % 8 + 1) % 3, SAMPLE_L4_HASH);

	conf.key = key;
	conf.key_len = sizeof(key);
	assert_int_equal(set_context(conf), 0);
	expect_landing(FRAME(0), (0xdda99042 % 8 + 1) % 3, 0xdda99042);

	conf.hash_fn = RTE_RDMA_RSS_XOR;
	assert_int_equal(set_context(conf), 0);
	expect_landing(FRAME(0), (xor_hash % 8 + 1) % 3, xor_hash);
}

static void
expect_refusal(struct rte_rdma_rss_conf conf, const char *member)
{
	test_log();
	assert_true(set_context(conf) < 0);
	assert_logged(member);
	expect_landing(FRAME(0), SAMPLE_L4_HASH % 16, SAMPLE_L4_HASH);
}

static void
a_bad_context_is_refused_and_the_old_one_stays(void **state __rte_unused)
{
	static const uint8_t key[52];
	struct rte_rdma_rss_conf conf;
	uint32_t table[2];

	open_range(4, 4, "");
	assert_int_equal(set_context(whole_range()), 0);
	conf = whole_range();
	conf.table_size = 3;
	expect_refusal(conf, "table_size");
	conf.table_size = 32;
	expect_refusal(conf, "not a raw packet QP");
	conf.table_size = 2;
	conf.table = table;
	table[0] = targets[0]->init.qp_num;
	table[1] = open_end(&net.a, (struct rte_rdma_qp_init_attr){.qp_type = RTE_RDMA_QPT_UD})
			   ->init.qp_num;
	expect_refusal(conf, "table");
	conf = whole_range();
	conf.key = key;
	conf.key_len = sizeof(key);
	expect_refusal(conf, "key_len");
	conf = whole_range();
	conf.hash_types = 1 << 6;
	expect_refusal(conf, "hash_types");
	assert_int_equal(rte_rdma_destroy_qp(targets[3]->qp), -EBUSY);
}

static void
the_hash_crosses_engines_with_its_frame(void **state __rte_unused)
{
	open_range(4, 4, "queues=3");
	assert_int_equal(set_context(whole_range()), 0);
	expect_landing(FRAME(0), SAMPLE_L4_HASH % 16, SAMPLE_L4_HASH);
	assert_int_equal(test_counter(&net.a, "crossed_frames"), 1);
}

static bool stop;

static int
poll_engine(void *engine)
{
	while (!__atomic_load_n(&stop, __ATOMIC_RELAXED))
		if (rte_rdma_engine_poll(engine) == 0)
			sched_yield();
	return 0;
}

static void
no_frame_is_lost_while_the_context_changes(void **state __rte_unused)
{
	enum {
		ROUNDS = 40,
		FRAMES = 200
	};
	struct test_patience patience = test_patience(&net);
	unsigned int wrong = 0;

	open_range(3, FRAMES, "queues=2");
	assert_int_equal(set_context(whole_range()), 0);
	stop = false;
	for (unsigned int i = 0; i < 2; i++)
		rte_eal_remote_launch(poll_engine, rte_rdma_engine_get(net.a.dev_id, i), i + 1);
	for (unsigned int round = 0; round < ROUNDS; round++) {
		struct rte_rdma_rss_conf conf = whole_range();
		bool seen[FRAMES] = {false};
		struct rte_rdma_wc wc;

		for (uint32_t i = 0; i < FRAMES; i++) {
			inject(&net.a, 0, FRAME(.flow = i, .serial = i));
			conf.hash_fn = i / 50 % 2;
			conf.table_size = 8 >> round % 4;
			wrong += i % 50 == 25 && set_context(conf) != 0;
		}
		for (unsigned int got = 0; got < FRAMES && !test_out_of_patience(&net, patience);) {
			if (!poll_targets(&wc)) {
				sched_yield();
				continue;
			}
			got += !seen[serial_of(wc.mbuf)];
			wrong += seen[serial_of(wc.mbuf)];
			seen[serial_of(wc.mbuf)] = true;
			rte_pktmbuf_free(wc.mbuf);
		}
	}
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	rte_eal_mp_wait_lcore();
	assert_int_equal(wrong, 0);
	assert_int_equal(test_counter(&net.a, "rcvd_pkts"), ROUNDS * FRAMES);
}

int
run_rss_tests(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_sample_hash_picks_entry_120_of_128),
		TEST(udp_has_its_own_range_and_the_rest_a_default),
		TEST(tables_keys_and_xor),
		TEST(a_bad_context_is_refused_and_the_old_one_stays),
		TEST(the_hash_crosses_engines_with_its_frame),
		TEST(no_frame_is_lost_while_the_context_changes),
	};

	return cmocka_run_group_tests_name("rss", tests, NULL, NULL);
}
