/* SPDX-License-Identifier: BSD-3-Clause */

/* Raw packet QPs: frames out, frames in, steering and checksums. */

#include <rte_ether.h>
#include <rte_ip.h>

#include "fixture.h"

#define RAW .qp_type = RTE_RDMA_QPT_RAW_PACKET
#define SEND .opcode = RTE_RDMA_WR_SEND
#define L3 RTE_ETHER_HDR_LEN
#define L4 (L3 + 20)

static const uint8_t third_mac[6] = {2, 0, 0, 0, 0, 0x33};
static const uint8_t group_mac[6] = {1, 0, 0x5e, 0, 0, 9};

static struct test_end *
open_raw(uint32_t flags)
{
	if (net.a.rings.nb_queues == 0)
		open_host(0, 1, "");
	return open_end(&net.a, (struct rte_rdma_qp_init_attr){RAW, .flags = flags});
}

static void
send_mbufs(struct test_end *end, struct rte_mbuf **mbufs, uint8_t n, uint16_t flags)
{
	post(end, (struct rte_rdma_send_wr){SEND, .mbufs = mbufs, .num_sge = n,
					    .send_flags = RTE_RDMA_SEND_MBUF | flags});
	test_sent(end, SUCCESS);
}

static void
gathered_and_inline_frames_leave_unchanged(void **state __rte_unused)
{
	struct test_end *end = open_raw(0);
	uint8_t *bytes = end->buf;

	for (uint16_t len = 60; len <= 1514; len += len < 130 ? 1 : 173) {
		const struct rte_rdma_sge list[] = {test_sge(end, 0, 5), test_sge(end, 5, len - 5)};

		write_frame(bytes, (struct frame){.len = len, .serial = len});
		post(end, (struct rte_rdma_send_wr){
				  SEND, .wr_id = len, .sg_list = list, .num_sge = 2,
				  .send_flags = len < 128 && len % 2 ? RTE_RDMA_SEND_INLINE : 0});
		expect_bytes(next_transmitted(end->host), bytes, len);
		assert_int_equal(test_sent(end, SUCCESS).wr_id, len);
	}
}

static void
an_mbuf_leaves_without_a_copy(void **state __rte_unused)
{
	struct test_end *end = open_raw(0);
	struct rte_mbuf *frame = make_frame((struct frame){0});

	send_mbufs(end, &frame, 1, 0);
	assert_ptr_equal(next_transmitted(end->host), frame);
	rte_pktmbuf_free(frame);
}

/* The burst's length divides no ring's, so runs meet each ring's end at every place. */
static void
bursts_are_forwarded_in_order_across_the_ends_of_the_rings(void **state __rte_unused)
{
	enum {
		BURST = 7
	};
	struct test_end *end = open_raw(RTE_RDMA_QP_RECV_MBUF);

	steer(end, NULL, 0);
	for (uint32_t first = 0; first < 3 * BURST * DEPTH; first += BURST) {
		struct rte_rdma_send_wr wrs[BURST];
		struct rte_mbuf *frames[BURST];
		struct rte_rdma_wc wcs[BURST];
		uint16_t n = 0;

		for (unsigned int i = 0; i < BURST; i++) {
			frames[i] = make_frame((struct frame){.len = 64 + i});
			inject(end->host, 0, frames[i]);
		}
		test_until(&net, (n += rte_rdma_poll_cq_burst(end->recv_cq, wcs + n, BURST - n)) ==
					 BURST);
		for (unsigned int i = 0; i < BURST; i++) {
			const struct rte_rdma_wc wanted = {.opcode = RTE_RDMA_WC_RECV,
							   .wc_flags = RTE_RDMA_WC_WITH_MBUF,
							   .byte_len = 64 + i,
							   .qp_num = end->init.qp_num,
							   .mbuf = frames[i]};

			assert_memory_equal(&wcs[i], &wanted, sizeof(wanted));
			wrs[i] = (struct rte_rdma_send_wr){SEND, .wr_id = first + i,
							   .mbufs = &frames[i], .num_sge = 1,
							   .send_flags = RTE_RDMA_SEND_MBUF};
		}
		wrs[BURST - 1].send_flags |= RTE_RDMA_SEND_SIGNALED;
		assert_int_equal(rte_rdma_post_send_burst(end->qp, wrs, BURST), BURST);
		for (unsigned int i = 0; i < BURST; i++)
			assert_ptr_equal(next_transmitted(end->host), frames[i]);
		rte_pktmbuf_free_bulk(frames, BURST);
		assert_int_equal(test_sent(end, SUCCESS).wr_id, first + BURST - 1);
	}
}

static void
chained_and_several_mbufs_make_one_frame(void **state __rte_unused)
{
	struct test_end *end = open_raw(0);
	uint8_t bytes[900];
	struct rte_mbuf *parts[2];

	write_frame(bytes, (struct frame){.len = sizeof(bytes)});
	parts[0] = make_chain(bytes, sizeof(bytes), 100);
	send_mbufs(end, parts, 1, 0);
	expect_bytes(next_transmitted(end->host), bytes, sizeof(bytes));
	parts[0] = make_chain(bytes, 300, 7);
	parts[1] = make_chain(bytes + 300, 600, 600);
	send_mbufs(end, parts, 2, 0);
	expect_bytes(next_transmitted(end->host), bytes, sizeof(bytes));
}

static void
a_bad_frame_fails_and_flushes_the_next(void **state __rte_unused)
{
	static const struct {
		uint32_t len, key_damage;
		uint8_t status;
	} cases[] = {{13, 0, RTE_RDMA_WC_LOC_LEN_ERR},
		     {20000, 0, RTE_RDMA_WC_LOC_LEN_ERR},
		     {64, 1 << 20, RTE_RDMA_WC_LOC_PROT_ERR}};

	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		struct test_end *end = open_raw(0);
		struct rte_rdma_sge bad = test_sge(end, 0, cases[i].len);

		bad.lkey ^= cases[i].key_damage;
		post(end, test_wr(end, RTE_RDMA_WR_SEND, &bad));
		post_mbuf(end, make_frame((struct frame){0}), 0);
		test_wc_at(&net, end->send_cq, cases[i].status, __FILE__, __LINE__);
		test_sent(end, WR_FLUSH_ERR);
	}
	assert_int_equal(test_counter(&net.a, "sent_pkts"), 0);
}

static void
a_full_port_delays_frames_and_loses_none(void **state __rte_unused)
{
	struct test_end *end = open_raw(0);
	uint32_t posted = 0, completed = 0, total = 3000;
	struct rte_rdma_wc wc;

	for (uint32_t serial = 0; serial < total; serial++) {
		struct rte_mbuf *frame;

		do {
			for (; posted < total && posted - completed < DEPTH; posted++) {
				frame = make_frame((struct frame){.serial = posted});
				post_mbuf(end, frame, 0);
			}
			step();
			while (rte_rdma_poll_cq_burst(end->send_cq, &wc, 1) == 1)
				completed++;
		} while (serial == 0 && !rte_ring_full(end->host->rings.tx[0]));
		frame = next_transmitted(end->host);
		assert_int_equal(serial_of(frame), serial);
		rte_pktmbuf_free(frame);
	}
}

static void
checksums_are_filled_in_on_request(void **state __rte_unused)
{
	struct test_end *end = open_raw(0);
	uint8_t bytes[333] __rte_aligned(2);

	for (unsigned int i = 0; i < 16; i++) {
		bool ip = i & 1, l4 = i & 2, udp = i & 4, chained = i & 8;
		struct rte_ipv4_hdr *header = (struct rte_ipv4_hdr *)(bytes + L3);
		uint16_t *l4_sum = (uint16_t *)(bytes + L4 + (udp ? 6 : 16));
		struct rte_mbuf *frame;

		write_frame(bytes, (struct frame){.len = sizeof(bytes),
						  .protocol = udp ? IPPROTO_UDP : 0});
		header->hdr_checksum = *l4_sum = 0x5555;
		frame = make_chain(bytes, sizeof(bytes), chained ? 45 : sizeof(bytes));
		send_mbufs(end, &frame, 1,
			   (ip ? RTE_RDMA_SEND_IP_CSUM : 0) | (l4 ? RTE_RDMA_SEND_L4_CSUM : 0));
		if (ip) {
			header->hdr_checksum = 0;
			header->hdr_checksum = rte_ipv4_cksum(header);
		}
		if (l4) {
			*l4_sum = 0;
			*l4_sum = rte_ipv4_udptcp_cksum(header, bytes + L4);
		}
		expect_bytes(next_transmitted(end->host), bytes, sizeof(bytes));
	}
}

static void
checksums_are_verified_on_request(void **state __rte_unused)
{
	static const struct {
		uint16_t damaged_at;
		uint64_t flags;
	} cases[] = {{8, RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_GOOD},
		     {L3 + 8, RTE_MBUF_F_RX_IP_CKSUM_BAD | RTE_MBUF_F_RX_L4_CKSUM_GOOD},
		     {400, RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_BAD}};
	struct test_end *end = open_raw(RTE_RDMA_QP_RECV_MBUF | RTE_RDMA_QP_RECV_CSUM);
	uint8_t bytes[401] __rte_aligned(2);
	struct rte_ipv4_hdr *header = (struct rte_ipv4_hdr *)(bytes + L3);
	uint16_t *tcp_sum = (uint16_t *)(bytes + L4 + 16);

	steer(end, NULL, 0);
	for (unsigned int i = 0; i < 2 * RTE_DIM(cases); i++) {
		struct rte_rdma_wc wc;

		write_frame(bytes, (struct frame){.len = sizeof(bytes)});
		*tcp_sum = 0;
		*tcp_sum = rte_ipv4_udptcp_cksum(header, bytes + L4);
		header->hdr_checksum = rte_ipv4_cksum(header);
		bytes[cases[i / 2].damaged_at] ^= 4;
		inject(end->host, 0, make_chain(bytes, sizeof(bytes), i % 2 ? 33 : sizeof(bytes)));
		wc = test_received(end, SUCCESS);
		assert_int_equal(wc.mbuf->ol_flags, cases[i / 2].flags);
		assert_int_equal(!!(wc.wc_flags & RTE_RDMA_WC_IP_CSUM_OK), i / 2 == 0);
		expect_bytes(wc.mbuf, bytes, sizeof(bytes));
	}
}

static void
posted_buffers_take_frames_that_fit(void **state __rte_unused)
{
	struct test_end *end = open_raw(0);
	uint8_t bytes[200];
	struct rte_rdma_wc wc;

	steer(end, OTHER_MAC, 0);
	inject(end->host, 0, make_frame((struct frame){0}));
	test_until(&net, test_counter(end->host, "out_of_buffer") == 1);

	test_post_recv(end, 1000, 1000, sizeof(bytes));
	inject(end->host, 0, make_frame((struct frame){.len = sizeof(bytes) + 1}));
	write_frame(bytes, (struct frame){.len = sizeof(bytes), .serial = 7});
	inject(end->host, 0, make_chain(bytes, sizeof(bytes), 5));
	wc = test_received(end, SUCCESS);
	assert_true(wc.wr_id == 1000 && wc.byte_len == sizeof(bytes) && wc.wc_flags == 0);
	assert_memory_equal(end->buf + 1000, bytes, sizeof(bytes));
	assert_int_equal(end->buf[1000 + sizeof(bytes)], 0);
	assert_int_equal(test_counter(end->host, "resp_local_length_error"), 1);
}

static void
frames_arrive_in_the_pool_that_was_named(void **state __rte_unused)
{
	struct rte_mempool *small = rte_pktmbuf_pool_create("small", 7, 0, 0, 128 + 200, 0);
	struct test_host *host = open_host(0, 1, "");
	struct test_end *end =
		open_end(host, (struct rte_rdma_qp_init_attr){RAW, .flags = RTE_RDMA_QP_RECV_MBUF,
							      .recv_pool = small});
	uint8_t bytes[1500];

	steer(end, NULL, 0);
	for (uint16_t len = 60; len <= 1400; len += 134) {
		struct rte_mbuf *got;

		write_frame(bytes, (struct frame){.len = len});
		inject(host, 0, make_chain(bytes, len, len));
		got = test_received(end, SUCCESS).mbuf;
		assert_ptr_equal(got->pool, small);
		expect_bytes(got, bytes, len);
	}
	inject(host, 0, make_frame((struct frame){.len = 1401}));
	test_until(&net, test_counter(host, "out_of_buffer") == 1);
	/* One that nobody polls goes back at the close. */
	inject(host, 0, make_frame((struct frame){0}));
	test_until(&net, !rte_mempool_full(small));
	test_host_close_on_rings(host);
	assert_true(rte_mempool_full(small));
	rte_mempool_free(small);
}

/* A bit for each end that gets the frame. */
static unsigned int
receivers_of(struct test_end **ends, unsigned int n, struct frame frame)
{
	uint64_t before = test_counter(&net.a, "rx_frames");
	unsigned int receivers = 0;
	uint8_t bytes[64];
	struct rte_rdma_wc wc;

	write_frame(bytes, frame);
	inject(&net.a, 0, make_frame(frame));
	test_until(&net, test_counter(&net.a, "rx_frames") > before);
	for (unsigned int i = 0; i < n; i++) {
		while (rte_rdma_poll_cq_burst(ends[i]->recv_cq, &wc, 1) == 1) {
			assert_false(receivers & 1u << i);
			receivers |= 1u << i;
			assert_int_equal(rte_mbuf_refcnt_read(wc.mbuf), 1);
			expect_bytes(wc.mbuf, bytes, sizeof(bytes));
		}
	}
	return receivers;
}

#define RECEIVERS(...) receivers_of(ends, RTE_DIM(ends), (struct frame){__VA_ARGS__})

static void
the_most_exact_rule_takes_a_unicast_frame(void **state __rte_unused)
{
	struct rte_rdma_flow *tagged, *any_vlan, *promiscuous;
	struct test_end *ends[4];

	for (unsigned int i = 0; i < RTE_DIM(ends); i++)
		ends[i] = open_raw(RTE_RDMA_QP_RECV_MBUF);
	any_vlan = steer(ends[0], OTHER_MAC, 0);
	tagged = steer(ends[1], OTHER_MAC, 100);
	steer(ends[2], third_mac, RTE_RDMA_NO_VLAN);
	assert_int_equal(RECEIVERS(0), 1 << 0);
	assert_int_equal(RECEIVERS(.vlan_id = 100), 1 << 1);
	assert_int_equal(RECEIVERS(.vlan_id = 0xa000 | 100), 1 << 1);
	assert_int_equal(RECEIVERS(.vlan_id = 101), 1 << 0);
	assert_int_equal(RECEIVERS(third_mac), 1 << 2);
	assert_int_equal(RECEIVERS(third_mac, .vlan_id = 100), 0);

	promiscuous = steer(ends[3], NULL, 0);
	assert_int_equal(RECEIVERS(third_mac, .vlan_id = 100), 1 << 3);
	assert_int_equal(rte_rdma_destroy_flow(tagged), 0);
	assert_int_equal(RECEIVERS(.vlan_id = 100), 1 << 0);
	assert_int_equal(rte_rdma_destroy_flow(any_vlan), 0);
	assert_int_equal(RECEIVERS(0), 1 << 3);
	assert_int_equal(rte_rdma_destroy_flow(promiscuous), 0);
	assert_int_equal(RECEIVERS(0), 0);
}

static void
a_burst_is_sorted_frame_by_frame(void **state __rte_unused)
{
	const struct frame kinds[] = {{0}, {.vlan_id = 100}, {.vlan_id = 101}, {third_mac}};
	struct test_end *ends[RTE_DIM(kinds)];

	for (unsigned int i = 0; i < RTE_DIM(ends); i++) {
		ends[i] = open_raw(RTE_RDMA_QP_RECV_MBUF);
		steer(ends[i], i < 3 ? OTHER_MAC : third_mac, kinds[i].vlan_id);
	}
	for (uint32_t pass = 0; pass < 2; pass++) {
		for (uint32_t serial = 0; serial < 200; serial++) {
			unsigned int kind = serial * serial / 97 % RTE_DIM(kinds);
			struct frame frame = kinds[kind];
			uint8_t bytes[64];

			frame.serial = serial;
			if (pass == 0)
				inject(&net.a, 0, make_frame(frame));
			else
				expect_bytes(test_received(ends[kind], SUCCESS).mbuf, bytes,
					     write_frame(bytes, frame));
		}
	}
}

static void
each_listener_gets_one_copy_of_a_group_frame(void **state __rte_unused)
{
	const struct rte_rdma_flow_attr all =
		RTE_RDMA_INIT(all, .type = RTE_RDMA_FLOW_ALL_MULTICAST, .port_num = 1);
	struct test_end *ends[3];

	for (unsigned int i = 0; i < RTE_DIM(ends); i++)
		ends[i] = open_raw(RTE_RDMA_QP_RECV_MBUF);
	steer(ends[0], group_mac, 0);
	steer(ends[0], group_mac, 0);
	steer(ends[1], group_mac, 5);
	assert_int_equal(RECEIVERS(group_mac), 1);
	assert_non_null(rte_rdma_create_flow(ends[0]->qp, &all));
	assert_non_null(rte_rdma_create_flow(ends[2]->qp, &all));
	assert_int_equal(RECEIVERS(group_mac), 1 | 4);
	assert_int_equal(RECEIVERS(group_mac, .vlan_id = 5), 1 | 2 | 4);
	assert_int_equal(RECEIVERS(0), 0);
}

static void
a_loopback_frame_stays_in_the_device(void **state __rte_unused)
{
	struct test_end *end = open_raw(RTE_RDMA_QP_RECV_MBUF);
	struct rte_mbuf *frame = make_frame((struct frame){0});

	steer(end, OTHER_MAC, 0);
	send_mbufs(end, &frame, 1, RTE_RDMA_SEND_LOOPBACK);
	assert_ptr_equal(test_received(end, SUCCESS).mbuf, frame);
	rte_pktmbuf_free(frame);
}

static void
a_looped_frame_that_fails_its_own_qp_is_sent_once(void **state __rte_unused)
{
	const struct rte_rdma_sge unregistered = {.addr = 4096, .length = 2048, .lkey = 0x1234};
	struct test_end *end = open_raw(0);
	struct rte_mbuf *frame = make_frame((struct frame){0});

	steer(end, OTHER_MAC, 0);
	test_qp_post_recv(end->qp, 0, unregistered);
	post_mbuf(end, frame, RTE_RDMA_SEND_LOOPBACK);
	test_received(end, LOC_PROT_ERR);
	test_sent(end, WR_FLUSH_ERR);
	assert_int_equal(test_counter(end->host, "sent_pkts"), 1);
}

static void
a_promiscuous_qp_leaves_roce_alone(void **state __rte_unused)
{
	const struct rte_rdma_qp_init_attr rc = {.qp_type = RTE_RDMA_QPT_RC};
	struct test_end *raw = open_raw(RTE_RDMA_QP_RECV_MBUF), *near = open_end(raw->host, rc);
	struct test_end *far = open_end(open_host(1, 1, ""), rc);
	struct rte_rdma_wc wc;

	steer(raw, NULL, 0);
	test_connect(near, far);
	test_post_recv(near, 0, 0, 64);
	post(far, (struct rte_rdma_send_wr){SEND});
	test_sent(far, SUCCESS);
	while (rte_rdma_poll_cq_burst(raw->recv_cq, &wc, 1) == 1) {
		assert_int_not_equal(rte_pktmbuf_mtod(wc.mbuf, struct rte_ether_hdr *)->ether_type,
				     RTE_BE16(RTE_ETHER_TYPE_IPV4));
		rte_pktmbuf_free(wc.mbuf);
	}
}

int
run_raw_tests(void)
{
	const struct CMUnitTest tests[] = {
		TEST(gathered_and_inline_frames_leave_unchanged),
		TEST(an_mbuf_leaves_without_a_copy),
		TEST(bursts_are_forwarded_in_order_across_the_ends_of_the_rings),
		TEST(chained_and_several_mbufs_make_one_frame),
		TEST(a_bad_frame_fails_and_flushes_the_next),
		TEST(a_full_port_delays_frames_and_loses_none),
		TEST(checksums_are_filled_in_on_request),
		TEST(checksums_are_verified_on_request),
		TEST(posted_buffers_take_frames_that_fit),
		TEST(frames_arrive_in_the_pool_that_was_named),
		TEST(the_most_exact_rule_takes_a_unicast_frame),
		TEST(a_burst_is_sorted_frame_by_frame),
		TEST(each_listener_gets_one_copy_of_a_group_frame),
		TEST(a_loopback_frame_stays_in_the_device),
		TEST(a_looped_frame_that_fails_its_own_qp_is_sent_once),
		TEST(a_promiscuous_qp_leaves_roce_alone),
	};

	return cmocka_run_group_tests_name("raw", tests, NULL, NULL);
}
