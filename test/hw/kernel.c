/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The rxe device of $RDMADEV_TEST_DEVICE with the kernel behind it: its connection manager, mbufs,
 * and changes to its interface. It runs `ip` and `rdma` on eth0, so it is for a throwaway guest
 * only. It deletes the device, and makes it anew.
 */

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rte_mbuf.h>

#include <test_cm_event.h>

#define DEPTH 16

static const char *ibdev;

static pid_t
start(const char *command)
{
	char *argv[] = {"sh", "-c", (char *)(uintptr_t)command, NULL};
	pid_t pid;

	assert_int_equal(posix_spawnp(&pid, "sh", NULL, NULL, argv, environ), 0);
	return pid;
}

static void
finish(pid_t pid)
{
	int status;

	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
}

static bool
has_address(const struct test_host *host, const char *text, struct rte_rdma_gid_attr *found)
{
	const struct rte_rdma_gid_attr *entry;
	union rte_rdma_gid gid;

	assert_int_equal(rte_rdma_gid_parse(text, &gid), 0);
	entry = rte_rdma_find_gid(host->dev_id, &gid, RTE_RDMA_GID_TYPE_ROCE_V2, NULL);
	if (entry == NULL)
		return false;
	*found = *entry;
	rte_rdma_put_gid_attr(entry);
	return true;
}

static void
addresses_reach_the_cache(void **state __rte_unused)
{
	struct test_net *net = test_net_from_environment();
	struct rte_rdma_gid_attr entry = {0};
	unsigned int events;

	assert_false(has_address(&net->a, "198.51.100.7", &entry));
	finish(start("ip address add 198.51.100.7/25 dev eth0"));
	test_until(net, has_address(&net->a, "198.51.100.7", &entry) &&
				test_events(&net->a, RTE_RDMA_EVENT_GID_CHANGE, NULL) > 0);
	assert_int_equal(entry.prefix_len, 96 + 25);
	assert_int_equal(entry.netdev.vlan_id, RTE_RDMA_NO_VLAN);
	assert_int_not_equal(entry.netdev.ifindex, 0);
	events = test_events(&net->a, RTE_RDMA_EVENT_GID_CHANGE, NULL);
	finish(start("ip address delete 198.51.100.7/25 dev eth0"));
	test_until(net, !has_address(&net->a, "198.51.100.7", &entry) &&
				test_events(&net->a, RTE_RDMA_EVENT_GID_CHANGE, NULL) > events);
	test_net_close(net);
}

static struct sockaddr *
address_of(const struct test_host *host, uint16_t port)
{
	static struct sockaddr_storage address;
	char text[RTE_RDMA_GID_STRLEN];

	assert_int_equal(
		rte_rdma_cm_parse_addr(rte_rdma_gid_format(&host->gid, text), port, &address), 0);
	return (struct sockaddr *)&address;
}

static struct rte_rdma_cm_id *
routed_id(struct test_end *end, struct rte_rdma_cm_channel *channel, uint16_t port)
{
	struct rte_rdma_cm_id_attr attr = RTE_RDMA_INIT(attr);
	struct rte_rdma_cm_id *id;

	attr.port_space = end->init.qp_type == RTE_RDMA_QPT_UD ? RTE_RDMA_CM_PS_UDP : 0;
	id = rte_rdma_cm_create_id(channel, &attr);
	assert_int_equal(rte_rdma_cm_set_option(id, RTE_RDMA_CM_OPT_TOS, 0x20), 0);
	assert_int_equal(rte_rdma_cm_resolve_addr(id, NULL, address_of(end->host, port), 0), 0);
	test_cm_event(end->host->net, channel, ADDR_RESOLVED);
	assert_int_equal(rte_rdma_cm_resolve_route(id, 0), 0);
	test_cm_event(end->host->net, channel, ROUTE_RESOLVED);
	assert_int_equal(rte_rdma_cm_attach_qp(id, end->qp), 0);
	return id;
}

static void
connections_carry_private_data_and_mbufs(void **state __rte_unused)
{
	struct test_net *net = test_net_from_environment();
	struct rte_rdma_cm_channel *client = rte_rdma_cm_open(net->a.dev_id, NULL);
	struct rte_rdma_cm_channel *server = rte_rdma_cm_open(net->a.dev_id, NULL);
	struct rte_rdma_cm_conn_param param =
		RTE_RDMA_INIT(param, .private_data = "hello", .private_data_len = 6,
			      .retry_count = 7, .rnr_retry_count = 7);
	struct rte_mempool *pool =
		rte_pktmbuf_pool_create("kernel", 255, 0, 0, 2048, SOCKET_ID_ANY);
	struct rte_rdma_qp_init_attr init = {
		.flags = RTE_RDMA_QP_RECV_MBUF, .recv_pool = pool, .cap.max_recv_wr = 4};
	struct test_end *a = test_end_new(&net->a, RTE_RDMA_QPT_RC, 64, NULL);
	struct test_end *b = test_end_new(&net->a, RTE_RDMA_QPT_RC, 64, &init);
	struct rte_rdma_cm_id *listener = rte_rdma_cm_create_id(server, NULL), *id;
	struct rte_rdma_cm_event event;

	id = routed_id(test_end_new(&net->a, RTE_RDMA_QPT_RC, 64, NULL), client, 7001);
	assert_int_equal(rte_rdma_cm_connect(id, &param), 0);
	assert_int_equal(test_cm_event(net, client, REJECTED).status,
			 RTE_RDMA_CM_REJECT_NO_LISTENER);

	assert_int_equal(rte_rdma_cm_bind(listener, address_of(&net->a, 7001)), 0);
	assert_int_equal(rte_rdma_cm_listen(listener, 0), 0);
	id = routed_id(test_end_new(&net->a, RTE_RDMA_QPT_RC, 64, NULL), client, 7001);
	assert_int_equal(rte_rdma_cm_connect(id, &param), 0);
	assert_int_equal(
		rte_rdma_cm_reject(test_cm_event(net, server, CONNECT_REQUEST).id, "no", 3), 0);
	assert_string_equal((char *)test_cm_event(net, client, REJECTED).private_data, "no");

	id = routed_id(a, client, 7001);
	assert_int_equal(rte_rdma_cm_connect(id, &param), 0);
	event = test_cm_event(net, server, CONNECT_REQUEST);
	assert_string_equal((char *)event.private_data, "hello");
	assert_int_equal(rte_rdma_cm_attach_qp(event.id, b->qp), 0);
	assert_int_equal(rte_rdma_cm_accept(event.id, &param), 0);
	assert_string_equal((char *)test_cm_event(net, client, ESTABLISHED).private_data, "hello");
	test_cm_event(net, server, ESTABLISHED);

	for (uint32_t i = 0; i < 20; i++) {
		struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);
		uint8_t expected[1500];

		test_fill(expected, sizeof(expected), i);
		memcpy(rte_pktmbuf_append(mbuf, sizeof(expected)), expected, sizeof(expected));
		test_post(a,
			  &(struct rte_rdma_send_wr){0,
						     {.mbufs = &mbuf},
						     1,
						     RTE_RDMA_WR_SEND,
						     RTE_RDMA_SEND_MBUF | RTE_RDMA_SEND_SIGNALED});
		test_sent(a, SUCCESS);
		mbuf = test_received(b, SUCCESS).mbuf;
		assert_int_equal(mbuf->pkt_len, sizeof(expected));
		assert_memory_equal(rte_pktmbuf_mtod(mbuf, void *), expected, sizeof(expected));
		rte_pktmbuf_free(mbuf);
	}
	assert_int_equal(rte_rdma_cm_disconnect(id), 0);
	test_cm_event(net, server, DISCONNECTED);
	assert_int_equal(rte_rdma_cm_disconnect(event.id), 0);
	test_cm_event(net, client, DISCONNECTED);
	test_net_close(net);
	assert_true(rte_mempool_full(pool));
	rte_mempool_free(pool);
}

static void
a_datagram_qp_is_looked_up_and_joins_a_group(void **state __rte_unused)
{
	struct test_net *net = test_net_from_environment();
	struct rte_rdma_cm_channel *channel = rte_rdma_cm_open(net->a.dev_id, NULL);
	struct rte_rdma_cm_id_attr attr = RTE_RDMA_INIT(attr, .port_space = RTE_RDMA_CM_PS_UDP);
	struct rte_rdma_cm_id *listener = rte_rdma_cm_create_id(channel, &attr), *id;
	struct test_end *a = test_end_new(&net->a, RTE_RDMA_QPT_UD, 64, NULL);
	struct test_end *b = test_end_new(&net->a, RTE_RDMA_QPT_UD, 64, NULL);
	struct rte_rdma_sge sge = test_sge(a, 0, 8);
	struct rte_rdma_send_wr wr = {0, {&sge}, 1, RTE_RDMA_WR_SEND};
	struct sockaddr_storage group;
	struct rte_rdma_cm_event event;

	assert_int_equal(rte_rdma_cm_bind(listener, address_of(&net->a, 7002)), 0);
	assert_int_equal(rte_rdma_cm_listen(listener, 0), 0);
	id = routed_id(a, channel, 7002);
	assert_int_equal(rte_rdma_cm_connect(id, NULL), 0);
	event = test_cm_event(net, channel, CONNECT_REQUEST);
	assert_int_equal(rte_rdma_cm_attach_qp(event.id, b->qp), 0);
	assert_int_equal(rte_rdma_cm_accept(event.id, NULL), 0);
	event = test_cm_event(net, channel, ESTABLISHED);
	wr.ud.ah = rte_rdma_create_ah(net->a.pd, &event.ah_attr);
	wr.ud.qpn = event.qp_num;
	wr.ud.qkey = event.qkey;
	test_post_recv(b, 0, 0, 64);
	test_post(a, &wr);
	assert_int_equal(test_received(b, SUCCESS).src_qp, a->init.qp_num);

	id = rte_rdma_cm_create_id(channel, &attr);
	assert_int_equal(rte_rdma_cm_bind(id, address_of(&net->a, 0)), 0);
	assert_int_equal(
		rte_rdma_cm_attach_qp(id, test_end_new(&net->a, RTE_RDMA_QPT_UD, 64, NULL)->qp), 0);
	assert_int_equal(rte_rdma_cm_parse_addr("233.252.0.9", 0, &group), 0);
	assert_int_equal(rte_rdma_cm_join_multicast(id, (struct sockaddr *)&group, 0, &group), 0);
	event = test_cm_event(net, channel, MULTICAST_JOIN);
	assert_ptr_equal(event.join_context, &group);
	assert_int_equal(event.qp_num, RTE_RDMA_MULTICAST_QPN);
	assert_int_equal(event.ah_attr.grh.dgid.raw[15], 9);
	assert_int_equal(rte_rdma_cm_leave_multicast(id, (struct sockaddr *)&group), 0);
	test_net_close(net);
}

struct traffic {
	struct test_end *end;
	uint64_t posted, completed, failed;
};

/* Keep the queue full until a request fails; each must complete once, and in order. */
static void
step_traffic(struct traffic *traffic)
{
	struct rte_rdma_sge sge = test_sge(traffic->end, 0, 1024);
	struct rte_rdma_send_wr wr = test_wr(traffic->end, RTE_RDMA_WR_RDMA_WRITE, &sge);
	struct rte_rdma_wc wc;

	while (traffic->failed == 0 && traffic->posted - traffic->completed < DEPTH) {
		wr.wr_id = traffic->posted++;
		test_post(traffic->end, &wr);
	}
	while (rte_rdma_poll_cq_burst(traffic->end->send_cq, &wc, 1) == 1) {
		assert_int_equal(wc.wr_id, traffic->completed++);
		if (traffic->failed > 0)
			assert_int_equal(wc.status, RTE_RDMA_WC_WR_FLUSH_ERR);
		traffic->failed += wc.status != RTE_RDMA_WC_SUCCESS;
	}
	usleep(1000);
}

static bool
has_ended(struct traffic *traffic)
{
	step_traffic(traffic);
	return traffic->failed > 0 && traffic->completed == traffic->posted;
}

static struct traffic
start_traffic(struct test_net *net)
{
	struct traffic traffic = {test_end_new(&net->a, RTE_RDMA_QPT_RC, 1024, NULL)};

	traffic.end->attr.timeout = 16;
	traffic.end->attr.retry_cnt = 3;
	test_connect(traffic.end, test_end_new(&net->b, RTE_RDMA_QPT_RC, 1024, NULL));
	test_until(net, (step_traffic(&traffic), traffic.completed > 2 * DEPTH));
	assert_int_equal(traffic.failed, 0);
	test_post_recv(traffic.end, 77, 0, 64);
	return traffic;
}

static enum rte_rdma_port_state
port_state(const struct test_host *host)
{
	enum rte_rdma_port_state state;

	assert_int_equal(rte_rdma_get_cached_port_state(host->dev_id, host->port, &state), 0);
	return state;
}

static void
a_link_that_goes_down_flushes_the_work(void **state __rte_unused)
{
	struct test_net *net = test_net_from_environment();
	struct traffic traffic = start_traffic(net);
	/* Traffic to an own address takes lo, so that goes down too. */
	pid_t pid = start("echo 1 >/proc/sys/net/ipv6/conf/eth0/keep_addr_on_down && "
			  "ip link set eth0 down && ip link set lo down");

	test_until(net, has_ended(&traffic));
	finish(pid);
	assert_int_equal(test_received(traffic.end, WR_FLUSH_ERR).wr_id, 77);
	test_until(net, test_events(&net->a, RTE_RDMA_EVENT_PORT_ERR, NULL) > 0);
	assert_int_equal(port_state(&net->a), RTE_RDMA_PORT_DOWN);
	finish(start("ip link set lo up && ip link set eth0 up"));
	test_until(net, test_events(&net->a, RTE_RDMA_EVENT_PORT_ACTIVE, NULL) > 0);
	assert_int_equal(port_state(&net->a), RTE_RDMA_PORT_ACTIVE);
	test_net_close(net);
}

static void
a_deleted_device_flushes_the_work(void **state __rte_unused)
{
	struct test_net *net = test_net_from_environment();
	struct traffic traffic = start_traffic(net);
	char command[128];
	pid_t pid;

	snprintf(command, sizeof(command), "rdma link delete %s", ibdev);
	pid = start(command);
	test_until(net, has_ended(&traffic));
	assert_int_equal(test_received(traffic.end, WR_FLUSH_ERR).wr_id, 77);
	test_until(net, test_events(&net->a, RTE_RDMA_EVENT_DEVICE_FATAL, NULL) == 1);
	assert_int_equal(port_state(&net->a), RTE_RDMA_PORT_DOWN);
	test_post_simple(traffic.end, RTE_RDMA_WR_SEND, 8);
	test_sent(traffic.end, WR_FLUSH_ERR);
	assert_true(test_stays_empty(net, traffic.end->send_cq));
	/* The kernel waits for this. */
	test_net_close(net);
	finish(pid);
	snprintf(command, sizeof(command), "rdma link add %s type rxe netdev eth0", ibdev);
	finish(start(command));
}

int
main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		/* First, since librdmacm never lets go of a device that it has used. */
		cmocka_unit_test(a_deleted_device_flushes_the_work),
		cmocka_unit_test(connections_carry_private_data_and_mbufs),
		cmocka_unit_test(a_datagram_qp_is_looked_up_and_joins_a_group),
		cmocka_unit_test(addresses_reach_the_cache),
		cmocka_unit_test(a_link_that_goes_down_flushes_the_work),
	};

	if (argc != 2 || getenv("RDMADEV_TEST_DEVICE") == NULL) {
		fprintf(stderr, "usage: RDMADEV_TEST_DEVICE=DEVARGS %s IBDEV-TO-DELETE\n", argv[0]);
		return EXIT_FAILURE;
	}
	ibdev = argv[1];
	test_eal_start(64);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
