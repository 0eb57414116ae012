/* SPDX-License-Identifier: BSD-3-Clause */

/* A device inside the application's own loop, and inside a graph. */

#include <netinet/in.h>
#include <netinet/ip_icmp.h>

#include <rte_ethdev.h>
#include <rte_graph.h>
#include <rte_graph_worker.h>
#include <rte_icmp.h>
#include <rte_ip.h>

#include <rte_rdma_graph.h>

#include "fixture.h"

#define WRITE_LEN 50000

static struct test_end *inside, *outside;
static uint32_t passed;

static void
open_pair(void)
{
	const struct rte_rdma_qp_init_attr attr = {.qp_type = RTE_RDMA_QPT_RC};

	inside = open_end(open_host(0, 1, "embedded=1"), attr);
	outside = open_end(open_host(1, 1, ""), attr);
	test_connect(inside, outside);
	passed = 0;
}

static void
start_write(struct test_end *from, uint32_t offset)
{
	const struct rte_rdma_sge sge = test_sge(from, offset, WRITE_LEN);
	struct rte_rdma_send_wr wr = test_wr(from, RTE_RDMA_WR_RDMA_WRITE, &sge);

	test_fill(from->buf + offset, WRITE_LEN, offset);
	wr.remote.addr += offset;
	test_post(from, &wr);
}

/* The application's own frames must come back whole and in order. */
static void
take_passed(struct rte_mbuf **frames, uint16_t n)
{
	for (uint16_t i = 0; i < n; i++) {
		const struct rte_ether_hdr *eth =
			rte_pktmbuf_mtod(frames[i], struct rte_ether_hdr *);
		uint8_t bytes[64];

		if (eth->ether_type != RTE_BE16(RTE_ETHER_TYPE_IPV4)) {
			rte_pktmbuf_free(frames[i]);
			continue;
		}
		write_frame(bytes, (struct frame){net.a.port_attr.mac, .protocol = IPPROTO_UDP,
						  .serial = passed++});
		expect_bytes(frames[i], bytes, sizeof(bytes));
	}
}

/* WRITEs cross in both directions, among other frames, while `run_application` is the only poll. */
static void
exchange(void (*run_application)(void))
{
	uint32_t injected = 0, completed = 0;
	struct test_patience patience = test_patience(&net);
	struct rte_rdma_wc wc;

	start_write(inside, 0);
	start_write(outside, WRITE_LEN);
	while (completed < 2 || passed < injected) {
		assert_false(test_out_of_patience(&net, patience));
		if (completed < 2)
			inject(&net.a, 0,
			       make_frame((struct frame){net.a.port_attr.mac,
							 .protocol = IPPROTO_UDP,
							 .serial = injected++}));
		poll_host(&net.b);
		move_frames(&net.b, &net.a);
		run_application();
		move_frames(&net.a, &net.b);
		if (rte_rdma_poll_cq_burst(inside->send_cq, &wc, 1) == 1 ||
		    rte_rdma_poll_cq_burst(outside->send_cq, &wc, 1) == 1) {
			assert_int_equal(wc.status, RTE_RDMA_WC_SUCCESS);
			completed++;
		}
	}
	assert_memory_equal(net.a.memory, net.b.memory, 2 * WRITE_LEN);
}

static void
run_own_loop(void)
{
	struct rte_rdma_engine *engine = net.a.engine;
	struct rte_mbuf *frames[200];
	uint16_t n =
		rte_ring_dequeue_burst(net.a.rings.rx[0], (void **)frames, RTE_DIM(frames), NULL);

	take_passed(frames, rte_rdma_engine_input(engine, frames, n));
	n = rte_rdma_engine_output(engine, frames, 5);
	assert_in_range(n, 0, 5);
	assert_int_equal(rte_ring_enqueue_burst(net.a.rings.tx[0], (void **)frames, n, NULL), n);
}

static void
the_application_keeps_its_port_and_its_frames(void **state __rte_unused)
{
	struct rte_eth_dev_owner owner;
	struct rte_eth_link link;

	open_pair();
	exchange(run_own_loop);
	assert_int_equal(rte_eth_dev_owner_get(net.a.rings.port_id, &owner), 0);
	assert_int_equal(owner.id, RTE_ETH_DEV_NO_OWNER);
	assert_int_equal(rte_rdma_dev_stop(net.a.dev_id), 0);
	assert_int_equal(rte_eth_link_get_nowait(net.a.rings.port_id, &link), 0);
	assert_true(link.link_status);
}

static void
roce_for_another_address_is_handed_back(void **state __rte_unused)
{
	struct rte_mbuf *frame, *given;
	struct rte_rdma_engine *engine;

	open_pair();
	exchange(run_own_loop);
	start_write(inside, 0);
	engine = net.a.engine;
	assert_int_equal(rte_rdma_engine_output(engine, &frame, 1), 1);
	given = frame;
	assert_int_equal(rte_rdma_engine_input(engine, &frame, 1), 1);
	assert_ptr_equal(frame, given);
	rte_pktmbuf_free(frame);
}

static struct rte_mbuf *
make_ping(void)
{
	struct rte_mbuf *frame =
		make_frame((struct frame){net.a.port_attr.mac, .protocol = IPPROTO_ICMP});
	struct rte_ipv4_hdr *ip = rte_pktmbuf_mtod_offset(frame, void *, RTE_ETHER_HDR_LEN);
	struct rte_icmp_hdr *icmp = (struct rte_icmp_hdr *)(ip + 1);

	ip->src_addr = RTE_BE32(RTE_IPV4(192u, 0, 2, 2));
	ip->dst_addr = RTE_BE32(RTE_IPV4(192u, 0, 2, 1));
	ip->hdr_checksum = 0;
	ip->hdr_checksum = rte_ipv4_cksum(ip);
	memset(icmp, 0, rte_be_to_cpu_16(ip->total_length) - sizeof(*ip));
	icmp->icmp_type = ICMP_ECHO;
	icmp->icmp_cksum = ~rte_raw_cksum(icmp, sizeof(*icmp));
	return frame;
}

static void
waiting_responses_displace_no_raw_frame(void **state __rte_unused)
{
	const struct rte_rdma_qp_init_attr attr = {.qp_type = RTE_RDMA_QPT_RAW_PACKET};
	struct test_end *raw = open_end(open_host(0, 1, "embedded=1"), attr);
	struct rte_rdma_engine *engine = net.a.engine;
	const uint32_t nb_raw = 32;
	struct rte_mbuf *pings[64];

	/* Frames that go as they are, then chains, which are copied. */
	for (uint16_t segment = 64; segment >= 32; segment /= 2) {
		uint8_t bytes[64];

		for (unsigned int i = 0; i < RTE_DIM(pings); i++)
			pings[i] = make_ping();
		assert_int_equal(rte_rdma_engine_input(engine, pings, RTE_DIM(pings)), 0);
		for (uint32_t i = 0; i < nb_raw; i++) {
			struct rte_mbuf *frame = make_chain(
				bytes, write_frame(bytes, (struct frame){.serial = i}), segment);

			post_mbuf(raw, frame, 0);
		}
		for (uint32_t i = 0; i < nb_raw; i++)
			test_sent(raw, SUCCESS);
		assert_int_equal(test_counter(&net.a, "tx_control_drops"), 0);
		for (unsigned int i = 0; i < RTE_DIM(pings); i++)
			rte_pktmbuf_free(next_transmitted(&net.a));
		for (uint32_t i = 0; i < nb_raw; i++)
			expect_bytes(next_transmitted(&net.a), bytes,
				     write_frame(bytes, (struct frame){.serial = i}));
	}
}

static uint16_t
port_rx(struct rte_graph *graph, struct rte_node *node, void **unused __rte_unused,
	uint16_t none __rte_unused)
{
	void *frames[RTE_GRAPH_BURST_SIZE];
	uint16_t n = rte_ring_dequeue_burst(net.a.rings.rx[0], frames, RTE_DIM(frames), NULL);

	if (n > 0)
		rte_node_enqueue(graph, node, 0, frames, n);
	return n;
}

static uint16_t
port_tx(struct rte_graph *graph __rte_unused, struct rte_node *node __rte_unused, void **frames,
	uint16_t n)
{
	assert_int_equal(rte_ring_enqueue_burst(net.a.rings.tx[0], frames, n, NULL), n);
	return n;
}

static uint16_t
application(struct rte_graph *graph __rte_unused, struct rte_node *node __rte_unused, void **frames,
	    uint16_t n)
{
	take_passed((struct rte_mbuf **)frames, n);
	return n;
}

static struct rte_node_register rx_node = {.name = "test_rx",
					   .flags = RTE_NODE_SOURCE_F,
					   .process = port_rx,
					   .nb_edges = 1,
					   .next_nodes = {"rdma_input-test"}};
static struct rte_node_register tx_node = {.name = "test_tx", .process = port_tx};
static struct rte_node_register application_node = {.name = "test_app", .process = application};
RTE_NODE_REGISTER(rx_node)
RTE_NODE_REGISTER(tx_node)
RTE_NODE_REGISTER(application_node)

static struct rte_graph *graph;

static void
run_graph(void)
{
	rte_graph_walk(graph);
}

static struct rte_rdma_graph_conf
graph_conf(const struct test_host *host)
{
	struct rte_rdma_graph_conf conf =
		RTE_RDMA_INIT(conf, .engine = host->engine, .name = "test", .pass_next = "test_app",
			      .output_next = "test_tx");

	return conf;
}

static void
a_graph_runs_the_device(void **state __rte_unused)
{
	const char *patterns[] = {"test_*", "rdma_*-test"};
	struct rte_graph_param param = {.nb_node_patterns = 2, .node_patterns = patterns};

	/* The second time, the same nodes serve a new device. */
	for (unsigned int i = 0; i < 2; i++) {
		struct rte_rdma_graph_conf conf;
		rte_graph_t id;

		open_pair();
		conf = graph_conf(&net.a);
		assert_int_equal(rte_rdma_graph_add_nodes(&conf), 0);
		id = rte_graph_create("test", &param);
		assert_int_not_equal(id, RTE_GRAPH_ID_INVALID);
		graph = rte_graph_lookup("test");
		exchange(run_graph);
		assert_int_equal(rte_graph_destroy(id), 0);
		tear_down(NULL);
	}
}

static void
bad_nodes_are_refused_by_name(void **state __rte_unused)
{
	struct rte_rdma_graph_conf conf;

	open_pair();
	test_log();
	conf = graph_conf(&net.b);
	assert_int_equal(rte_rdma_graph_add_nodes(&conf), -EINVAL);
	assert_logged("embedded");
	conf = graph_conf(&net.a);
	conf.output_next = "nowhere";
	assert_int_equal(rte_rdma_graph_add_nodes(&conf), -ENOENT);
	assert_logged("output_next");
	conf.name = "";
	assert_int_equal(rte_rdma_graph_add_nodes(&conf), -EINVAL);
	assert_logged("name");
}

int
run_embedded_tests(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_application_keeps_its_port_and_its_frames),
		TEST(roce_for_another_address_is_handed_back),
		TEST(waiting_responses_displace_no_raw_frame),
		TEST(a_graph_runs_the_device),
		TEST(bad_nodes_are_refused_by_name),
	};

	return cmocka_run_group_tests_name("embedded", tests, NULL, NULL);
}
